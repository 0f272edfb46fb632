import { mapAtOnce } from "../core/at-once.ts";
import { unlimited } from "../core/budget.ts";
import type { ErrorReport } from "../core/errors.ts";
import type { Waiting } from "../core/listing.ts";
import type { SourceColumn } from "../core/schema.ts";
import { describeMigration } from "../engine/plan/migration.ts";
import { hasOtherFilter } from "../engine/plan/reload.ts";
import type { Step } from "../engine/plan/types.ts";
import { canMove } from "../engine/plan.ts";
import type { RunResult } from "../engine/run.ts";
import { listHeads } from "../log/heads.ts";
import { expectedRows, type ReloadReason } from "../log/manifest.ts";
import type { Postponed } from "../log/summary.ts";
import type { App } from "./app.ts";
import { isNotDue, whyNotDue } from "./schedule.ts";
import { freshnessOf } from "./summary-entry.ts";
import type { TableSelector } from "./table-selection.ts";
import { runOn, sourceTables, type Table } from "./tables.ts";

export interface TablePlan {
  table: string;
  /** The first thing that a sync would do. */
  action:
    | "none"
    | "load"
    | "reload"
    | "change-columns"
    | "rewrite"
    | "move"
    | "pull"
    | "publish"
    | "rebuild"
    | "verify"
    | "maintain"
    | "wait"
    | "not-due"
    | "postponed"
    | "paused"
    | "fail";
  reason?: ReloadReason;
  detail?: string;
  /** To read from the source, by its own estimate. */
  rows?: number;
  /** With `not-due`. */
  nextSyncAt?: string;
  postponed?: Postponed;
  gains: string[];
  loses: string[];
  waiting: Waiting[];
  error?: ErrorReport;
}

/** Says what the next scheduled sync would do, or one `now`. It answers the planner's questions, and writes nothing. */
export async function planTables(app: App, selectors?: TableSelector[], { now = false } = {}): Promise<TablePlan[]> {
  const tables = await sourceTables(app, selectors, { isTrial: true });
  const scheduled = new Set(tables.flatMap(({ ref, summary }) => (summary?.nextSync ? ref.source : [])));
  const heads = new Map(
    await mapAtOnce([...scheduled], async (it) => [it, await listHeads(app.lake.store, it)] as const),
  );
  const plans = await mapAtOnce(tables, async (table): Promise<TablePlan> => {
    const waiting = table.survey?.waiting ?? [];
    if (!now && table.summary && isNotDue(table, heads.get(table.ref.source))) {
      const { nextSyncAt, postponed } = freshnessOf(table.summary, app.lake.runtime.nowMs());
      return { table: table.name, action: whyNotDue(table), nextSyncAt, postponed, gains: [], loses: [], waiting };
    }
    const run = await runOn(table, { kind: "sync", now }, { budget: { ...unlimited, isTrial: true } });
    return { table: table.name, ...actionOf(table, run), ...columnChanges(run), waiting };
  });
  return plans.sort((a, b) => (a.table < b.table ? -1 : 1));
}

type Action = Omit<TablePlan, "table" | "gains" | "loses" | "waiting">;

function actionOf(table: Table, { ending, untaken, head, observation, tally }: RunResult): Action {
  const { lake, survey, summary } = table;
  if (ending.kind === "paused") return { action: "paused" };
  // Once a move has begun, the old folder has no head to read.
  if (lake.move && (head ? canMove(head.state) : summary?.sequence)) {
    return { action: "move", detail: `from ${lake.folder} to ${lake.move.to}` };
  }
  if (ending.kind === "failed") {
    const waits = survey?.error && survey.waiting?.length;
    return { action: waits ? "wait" : "fail", error: ending.error };
  }
  const rows = observation?.estimatedRows;
  if ("postponed" in ending && ending.postponed) return { action: "postponed", postponed: ending.postponed };
  if (untaken?.kind === "begin") {
    const { reason, detail } = untaken.reload ?? {};
    return { action: reason ? "reload" : "load", reason, detail, rows };
  }
  if (untaken?.kind === "start-rewrite") {
    const { columns, newHashKeyId } = untaken.exposure;
    const names = columns.map(({ name }) => name).join(", ");
    // The new hashes can only come from the source.
    if (newHashKeyId) return { action: "rewrite", detail: "the old hashes go, and then the table reloads", rows };
    const detail = `${names} would be hidden in every file`;
    if (!head || !hasOtherFilter(head.state, untaken.observation)) return { action: "rewrite", detail };
    return { action: "rewrite", reason: "filter-changed", detail: `${detail}, and the table reloads`, rows };
  }
  if (untaken?.kind === "evolve" && head && untaken.evolution.migrated.length > 0) {
    return { action: "rewrite", detail: describeMigration(head.state.schema, untaken.evolution.migrated) };
  }
  if (untaken?.kind === "halt") return { action: "fail", detail: "it would stop, after too many reloads in a row" };
  if (untaken?.kind === "rebuild") return { action: "rebuild", detail: tally.damage?.message };
  if (untaken?.kind === "verify") return { action: "verify", rows };
  if (untaken?.kind === "find-deletes") return { action: "verify", detail: "its keys alone, to find deleted rows" };
  const { publication } = tally.published ?? {};
  if (!untaken && publication?.kind === "unfinished") return { action: "publish", detail: publication.pending };
  if (!untaken || !head) return { action: ending.kind === "done" ? "none" : "publish" };
  const { state } = head;
  const action = actionsOfSteps[untaken.kind];
  if (action) return { action };
  if (state.load) {
    const { reason, detail } = state.generation;
    return { action: reason ? "reload" : "load", reason, detail, rows: expectedRows(state) - state.load.rows };
  }
  return { action: "pull" };
}

const actionsOfSteps: Partial<Record<Step["kind"], TablePlan["action"]>> = {
  evolve: "change-columns",
  rewrite: "rewrite",
  purge: "rewrite",
  maintain: "maintain",
};

function columnChanges({ head, observation, untaken }: RunResult): Pick<TablePlan, "gains" | "loses"> {
  if (!head || !observation) return { gains: [], loses: [] };
  // A column that is renamed without a reload keeps its values, and under `rename` even its name in the lake.
  const by = untaken?.kind === "evolve" ? "id" : "name";
  const only = (these: SourceColumn[], those: SourceColumn[]): string[] =>
    these.filter((column) => !those.some((other) => other[by] === column[by])).map(({ name }) => name);
  const [before, after] = [head.state.schema.columns, observation.columns];
  return { gains: only(after, before), loses: only(before, after) };
}
