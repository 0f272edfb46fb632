// Which tables take part in a round, how much it reads of each, and when it is taken again.
import { isDeepStrictEqual } from "node:util";
import { dayMs } from "../../core/runtime.ts";
import type { Observation } from "../../core/source.ts";
import { awaitsPurge, isBeingRewritten, type TableState } from "../../log/manifest.ts";
import type { TableSummary } from "../../log/summary.ts";
import type { Absence, SyncPointContents } from "../../log/sync-points.ts";
import { planExtraction, planPull } from "./extraction.ts";
import type { BudgetLeft, Ending, Facts } from "./types.ts";

/** What one table may take of a round that others wait for. */
const share = { rows: 200_000, patienceMs: 10_000 };

/** A source that changes faster than it can be read must not keep a sync for ever. */
const mostRounds = 4;

/** Why a table in this state cannot take part. Undefined if it can. */
export function absenceOf(state: TableState | undefined): Absence | undefined {
  if (state?.stopped) return state.stopped === "paused" ? "paused" : "failed";
  if (!state || state.load) return "loading";
  if (state.schema.key.length === 0) return "no-key";
  return state.window || isBeingRewritten(state) || awaitsPurge(state) ? "catching-up" : undefined;
}

export interface PlannedRead {
  rows: number;
  pages: number;
  patienceMs?: number;
  /** The table is read even if it has not changed, and its window is committed even if that is empty. */
  isDue: boolean;
}

/** Undefined unless a pull is all that the table's extraction may need. With `isShort` it gets only its share. */
export function planRoundRead(
  state: TableState | undefined,
  facts: Facts,
  budget: BudgetLeft,
  isShort: boolean,
): PlannedRead | undefined {
  if (!state || absenceOf(state) || !facts.source?.observation.allowsRounds) return undefined;
  // Each round has a window and rows of its own.
  const tally = { ...facts.tally, hasOpenedWindow: false, rowsRead: undefined, refusedClaims: [] };
  const left = isShort ? { ...budget, rows: Math.min(budget.rows, share.rows) } : budget;
  const next = planExtraction(state, { ...facts, tally }, left);
  const pull = next.kind === "caught-up" ? planPull(state, facts.source.observation, tally, left) : next;
  if (pull.kind !== "pull") return undefined;
  const isDue = next === pull && !facts.source.predatesCommit;
  return { rows: pull.rows, pages: pull.pages, patienceMs: isShort ? share.patienceMs : undefined, isDue };
}

/** If so, the rows that the lake has of the table have been the source's all the time since they were read. */
export function isStillAtRest(before: Observation, now: Observation): boolean {
  const shapeOf = ({ columns, key, filter, identity }: Observation) => [columns, key, filter, identity];
  return !now.hasChanges && !now.broken && isDeepStrictEqual(shapeOf(before), shapeOf(now));
}

/** Whether a run has left its table with nothing to read or to publish. */
export function hasCaughtUp(ending: Ending): boolean {
  return ending.kind === "done" || (ending.kind === "unfinished" && ending.isCurrent === true);
}

/** Whether another round would take in a table that the last one lacks. */
export function isRoundDue(
  tables: { absence?: Absence; ending: Ending }[],
  roundsTaken: number,
  isOutOfTime: boolean,
): boolean {
  const mayJoin = tables.some(({ absence, ending }) => absence === "catching-up" && hasCaughtUp(ending));
  return mayJoin && roundsTaken < mostRounds && !isOutOfTime;
}

/** All that decides whether a table is in a sync point. */
export interface Standing {
  /** Absent when the source or the configuration refuses the table. */
  observation?: Observation;
  /** Absent until the table has had a run, which a table at rest does not need. */
  run?: { ending: Ending; state?: TableState };
  /** The manifest that it had to publish when the round ended, if it took part. */
  joinedAt?: number;
  publishedThrough?: number;
}

/** Why a table of the round's mode is not in its sync point. Undefined if it is. */
export function absenceAfterRound({ observation, run, joinedAt, publishedThrough }: Standing): Absence | undefined {
  if (run?.ending.kind === "paused") return "paused";
  if (run?.ending.kind === "postponed") return "postponed";
  if (!observation || run?.ending.kind === "failed") return "failed";
  if (!observation.allowsRounds) return "no-snapshot-isolation";
  if (observation.key.length === 0) return "no-key";
  const isIn = joinedAt !== undefined && publishedThrough === joinedAt;
  return (run && absenceOf(run.state)) ?? (isIn ? undefined : "catching-up");
}

/** A table as a sync leaves it. */
export interface Outcome {
  table: string;
  path: string;
  absence?: Absence;
  version?: number;
  /** The newest that its Delta table shows. */
  manifest?: number;
}

/** Whether the reason holds until someone changes the configuration or the database. */
export function isLasting(absence?: Absence): boolean {
  return absence === "other-mode" || absence === "no-snapshot-isolation" || absence === "no-key";
}

/** Whether the schedule keeps the table out, so that syncs do not look at it. */
export function isScheduled(absence?: Absence): boolean {
  return absence === "not-due" || absence === "postponed";
}

/**
 * Whether a sync of some tables would take others from the readers of the newest sync point. The next sync of all
 * records one instead. Tables that no sync comes to any more must not hold it back for ever.
 */
export function wouldDropOthers(
  last: Pick<SyncPointContents, "tables"> | undefined,
  tables: (Outcome & { entry?: TableSummary })[],
  nowMs: number,
): boolean {
  const named = new Set(last?.tables.map(({ table }) => table));
  return tables.some(({ table, absence, entry }) => {
    const lastExpectedMs = entry?.nextSync?.atMs ?? entry?.checkedAtMs ?? 0;
    return absence === "not-selected" && named.has(table) && nowMs < lastExpectedMs + dayMs;
  });
}

/** A table that drops out for a while is no news, as long as it stays at the version that the last sync point names. */
export function isSyncPointDue(
  last: Pick<SyncPointContents, "tables" | "leftOut"> | undefined,
  tables: Outcome[],
): boolean {
  if (!last || last.tables.length + last.leftOut.length !== tables.length) return true;
  const named = new Map(last.tables.map((it) => [it.table, it]));
  const reasons = new Map(last.leftOut.map(({ table, reason }) => [table, reason]));
  return tables.some(({ table, path, absence, version, manifest }) => {
    const before = named.get(table);
    const isUnmoved = before?.path === path && before.manifest === manifest && !before.isPurged;
    if (!absence) return !isUnmoved || before.version !== version;
    return isLasting(absence) ? reasons.get(table) !== absence : !isUnmoved && !reasons.has(table);
  });
}
