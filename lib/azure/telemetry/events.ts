import type { TableReport } from "../../commands/sync-report.ts";
import { tableId } from "../../core/schema.ts";
import type { TickResult } from "../../work/tick.ts";

/** Names, codes and numbers only: no message is sent, so no text from the source can be. */
export interface TelemetryEvent {
  name: "TableRun" | "SchemaChange" | "Tick" | "PoisonMessage";
  properties: Record<string, string | undefined>;
  measurements: Record<string, number | undefined>;
}

/** Ties an event to the request that the Functions host records for the same invocation. */
export interface InvocationIdentity {
  invocationId: string;
  functionName: string;
  /** In the W3C form: version, trace id, span id and flags. */
  traceParent?: string;
}

export interface Collector {
  send(event: TelemetryEvent, invocation: InvocationIdentity): void;
  flush(): Promise<void>;
}

export function tableEvents(report: TableReport): TelemetryEvent[] {
  const run = tableRunEvent(report);
  // A Direct Lake model that names a column which is gone, or has another type, fails its refresh and stops updating.
  if (!report.lostColumns) return [run];
  const { source, table } = run.properties;
  return [run, { name: "SchemaChange", properties: { source, table }, measurements: {} }];
}

function tableRunEvent(report: TableReport): TelemetryEvent {
  const { ref, outcome, reason, error, rows, bytes, durationMs, lagMs, overdueMs, retentionLeftMs, backlog } = report;
  return {
    name: "TableRun",
    properties: { source: ref.source, table: tableId(ref.table), outcome, reason, errorCode: error?.code },
    measurements: {
      rows,
      bytes,
      durationMs,
      lagMs,
      overdueMs,
      retentionLeftMs,
      backlog,
      waiting: report.waiting?.length,
      sinceProgressMs: report.sinceProgressMs,
      differs: report.differs && 1,
    },
  };
}

/** The heartbeat: one for each tick, however it ended. */
export function tickEvent({ tables, errors, notifyErrors = [] }: TickResult, durationMs: number): TelemetryEvent {
  const [error] = [...errors, ...notifyErrors];
  return {
    name: "Tick",
    properties: { outcome: error ? "failed" : "succeeded", errorCode: error?.code },
    measurements: {
      durationMs,
      tables: tables.length,
      failedTables: tables.filter(({ outcome }) => outcome === "failed").length,
      backlogTables: tables.filter(({ backlog }) => backlog > 0).length,
    },
  };
}

export function poisonMessageEvent(): TelemetryEvent {
  return { name: "PoisonMessage", properties: {}, measurements: {} };
}
