import { unlimited } from "../core/budget.ts";
import { TidemarkError } from "../core/errors.ts";
import type { Publication } from "../destinations/destination.ts";
import type { Goal } from "../engine/plan/types.ts";
import { tablePaused } from "../engine/plan.ts";
import type { RunResult } from "../engine/run.ts";
import type { App } from "./app.ts";
import { noteRun } from "./summary-entry.ts";
import { type TableSelector, theOnly } from "./table-selection.ts";
import { headOf, lakeTable, runOn, sourceTables, type Table } from "./tables.ts";

export type Request = Goal & { kind: "pause" | "resume" | "replay" | "reload" | "rebuild" };

/** Does what an operator asks of one table. Syncs carry out a replay or a reload, and finish a rebuild. */
export async function request(
  app: App,
  selector: TableSelector,
  goal: Request,
  budget = unlimited,
): Promise<Table & Pick<RunResult, "head" | "tally"> & { publication?: Publication }> {
  const table = (await inLakeAlone(app, selector, goal)) ?? theOnly(await sourceTables(app, [selector]));
  const run = await runOn(table, goal, { budget });
  if (run.ending.kind === "failed") throw TidemarkError.from(run.ending.error);
  // A rebuild is the remedy for the Delta table's errors.
  await noteRun(table, run, goal.kind === "rebuild" ? { error: undefined } : {});
  return { ...table, head: run.head, tally: run.tally, publication: run.tally.published?.publication };
}

/** Refuses at once what would otherwise be accepted as a job, only to fail. */
export async function unpausedTable(app: App, selector: TableSelector): Promise<Table> {
  const table = await lakeTable(app, selector);
  if ((await headOf(table))?.state.stopped === "paused") throw TidemarkError.from(tablePaused(table.name));
  return table;
}

export interface PauseReport {
  table: string;
  outcome: "paused" | "resumed";
  /** False when it already was as asked. */
  changed: boolean;
  message: string;
}

export async function pauseOrResume(app: App, selector: TableSelector, kind: "pause" | "resume"): Promise<PauseReport> {
  const { name: table, head, tally, summary } = await request(app, selector, { kind });
  const changed = tally.commits[kind] !== undefined;
  if (kind === "pause") {
    const already = head?.state.stopped === "paused" ? "was paused already" : "has already stopped after a reload loop";
    return { table, outcome: "paused", changed, message: `${table} ${changed ? "paused" : already}` };
  }
  const next = summary?.error?.code === "RELOAD_LOOP" ? "; the next sync tries the reload again" : "";
  return { table, outcome: "resumed", changed, message: `${table} ${changed ? `resumed${next}` : "was not paused"}` };
}

/** Undefined when the request needs the source, as a pause does for a table that has never been synced. */
async function inLakeAlone(app: App, selector: TableSelector, { kind }: Request): Promise<Table | undefined> {
  if (kind === "resume" || kind === "rebuild") return lakeTable(app, selector);
  const table = kind === "pause" ? await lakeTable(app, selector).catch(() => undefined) : undefined;
  return table && (await headOf(table)) && table;
}
