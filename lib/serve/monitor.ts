import { status, type TableStatus } from "../commands/status.ts";
import type { TableReport } from "../commands/sync-report.ts";
import type { ErrorCode } from "../core/errors.ts";
import { minuteMs } from "../core/runtime.ts";
import type { HttpResponse } from "../http/messages.ts";
import type { Instance } from "../work/tick.ts";
import { counter, gauge, type Metric, metricsText, metricsType, type Sample } from "./metrics.ts";
import type { ServiceEvent } from "./service.ts";

/** When Azure would end a tick. One is meant to end in four minutes. */
const longestTickMs = 10 * minuteMs;

/** Counts what the service does, and answers those who watch it. */
export class Monitor {
  readonly #instance: () => Promise<Instance>;
  readonly #ticks = { succeeded: 0, failed: 0 };
  readonly #tables = new Map<string, { rows: number; failures: number }>();
  #lastTick: { endedAtMs: number; durationMs: number; code?: ErrorCode } | undefined;
  #tickingSinceMs: number | undefined;

  constructor(instance: () => Promise<Instance>) {
    this.#instance = instance;
  }

  tickBegan(): void {
    this.#tickingSinceMs = performance.now();
  }

  record(told: ServiceEvent): void {
    if (told.event === "turn") this.#count(told.report);
    if (told.event !== "tick") return;
    for (const report of told.tables) this.#count(report);
    const code = told.errors[0]?.code;
    this.#ticks[code ? "failed" : "succeeded"]++;
    this.#lastTick = { endedAtMs: Date.now(), durationMs: told.durationMs, code };
    this.#tickingSinceMs = undefined;
  }

  /** It needs no key, so it names nothing and asks neither the source nor the lake. */
  health(): HttpResponse {
    const { code, endedAtMs } = this.#lastTick ?? {};
    const isStalled = performance.now() - (this.#tickingSinceMs ?? Number.POSITIVE_INFINITY) > longestTickMs;
    const state = isStalled ? "stalled" : code ? "failing" : endedAtMs ? "ok" : "starting";
    const lastTickAt = endedAtMs && new Date(endedAtMs).toISOString();
    return { status: isStalled || code ? 503 : 200, jsonBody: { state, code, lastTickAt } };
  }

  /** Tables are shown as the lake has them now, so their lag also grows while no tick succeeds. */
  async metrics(): Promise<HttpResponse> {
    const lake = await this.#instance()
      .then(({ app }) => status(app))
      .catch(() => undefined);
    const unsent = (lake?.syncPoints ?? []).map(
      ({ source, mode, notify }): Sample => [notify?.pending, { source, mode }],
    );
    const { endedAtMs, durationMs } = this.#lastTick ?? {};
    const ticks = Object.entries(this.#ticks).map(([outcome, count]): Sample => [count, { outcome }]);
    const metrics = [
      gauge("tidemark_status_up", "1 if the configuration and the lake could be read.", [[lake ? 1 : 0]]),
      ...this.#tableMetrics(lake?.tables ?? []),
      gauge("tidemark_notifications_pending", "Sync points whose events have yet to be delivered.", unsent),
      counter("tidemark_ticks_total", "Ticks. One fails with a whole source, the lake or the configuration.", ticks),
      gauge("tidemark_last_tick_timestamp_seconds", "When the last tick ended.", [[seconds(endedAtMs)]]),
      gauge("tidemark_last_tick_duration_seconds", "How long the last tick took.", [[seconds(durationMs)]]),
      gauge("process_resident_memory_bytes", "Resident memory.", [[process.memoryUsage.rss()]]),
    ];
    return { headers: { "content-type": metricsType }, body: metricsText(metrics) };
  }

  #tableMetrics(tables: TableStatus[]): Metric[] {
    const each = (value: (status: TableStatus) => number | undefined): Sample[] =>
      tables.map((status) => [value(status), { table: status.table }]);
    const lags = each(({ lagMs }) => seconds(lagMs));
    const overdue = each(({ overdueMs }) => seconds(overdueMs));
    const retentions = each(({ retentionLeftMs }) => seconds(retentionLeftMs));
    const states = tables.map(({ table, state }): Sample => [1, { table, state }]);
    const attention = tables.flatMap(({ table, attention = [] }) =>
      attention.map(({ reason }): Sample => [1, { table, reason }]),
    );
    const waiting = each(({ waiting = [] }) => waiting.length);
    const rows = each(({ table }) => this.#tables.get(table)?.rows ?? 0);
    const failures = each(({ table }) => this.#tables.get(table)?.failures ?? 0);
    return [
      gauge("tidemark_table_lag_seconds", "How old the rows that readers see may be.", lags),
      gauge("tidemark_table_overdue_seconds", "The lag beyond the table's own interval.", overdue),
      gauge("tidemark_table_retention_left_seconds", "Until the source may clean up unread changes.", retentions),
      gauge("tidemark_table_state", "1 for the state that the table is in.", states),
      gauge("tidemark_table_attention", "1 for each reason why the table needs attention.", attention),
      gauge("tidemark_table_waiting", "Things that wait for approval.", waiting),
      counter("tidemark_table_rows_total", "Rows read from the source.", rows),
      counter("tidemark_table_failures_total", "Syncs that failed.", failures),
    ];
  }

  #count({ table, rows, error }: TableReport): void {
    const counts = this.#tables.get(table) ?? { rows: 0, failures: 0 };
    this.#tables.set(table, { rows: counts.rows + rows, failures: counts.failures + (error ? 1 : 0) });
  }
}

function seconds(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : ms / 1000;
}
