// When a table is due under `every`, and which work waits for the hours of `heavyWork`.
import { tickLimits } from "../../core/budget.ts";
import { gapMs, nextStartMs } from "../../core/hours.ts";
import type { Observation } from "../../core/source.ts";
import { awaitsPurge, isBeingRewritten, type TableState } from "../../log/manifest.ts";
import type { Postponed, TableSummary } from "../../log/summary.ts";
import { describeMigration } from "./migration.ts";
import type { Decision, Ending } from "./types.ts";

// Ticks come a little early or late, and one that only just missed a table would add a whole tick to its wait.
const mostSlackMs = 30_000;

/** Undefined if the sync may take this step now. The hours are judged by the source's clock. */
export function postponement(
  step: Decision,
  state: TableState | undefined,
  { table, now, estimatedRows, retentionMs }: Observation,
): Postponed | undefined {
  const { heavyWork } = table.settings;
  const work = heavyWork && heavyWorkIn(step, state, estimatedRows);
  if (!work) return undefined;
  const nowMs = Date.parse(now.at);
  // No changes are pulled before a migration, and losing them would turn it into a reload.
  const latestMs = work.work === "rewrite" ? latestPullMs(state?.watermark.at, retentionMs) : Number.POSITIVE_INFINITY;
  const untilMs = Math.min(nextStartMs(heavyWork, nowMs) ?? nowMs, latestMs);
  const postponed = { ...work, until: new Date(untilMs).toISOString() };
  return earliestStartMs(postponed) > nowMs ? postponed : undefined;
}

/** By the source's clock. If that is a little slow, a daily sync at the start of the hours would miss them every day. */
export function earliestStartMs({ until }: Postponed): number {
  return Date.parse(until) - mostSlackMs;
}

function heavyWorkIn(step: Decision, state?: TableState, estimatedRows = 0): Omit<Postponed, "until"> | undefined {
  if (step.kind === "verify") return { work: "verify" };
  if (!state || isUnread(state)) {
    const loads = ["begin", "split", "read-range", "read-in-lanes"].includes(step.kind);
    return loads && estimatedRows > tickLimits.rows ? { work: "load" } : undefined;
  }
  // What has begun goes on to its end, and so does all that stands between hidden or erased values and their purge.
  if (state.load || isBeingRewritten(state) || awaitsPurge(state)) return undefined;
  if (step.kind === "evolve" && step.evolution.migrated.length > 0) {
    return { work: "rewrite", detail: describeMigration(state.schema, step.evolution.migrated) };
  }
  if (step.kind !== "begin" || !step.reload) return undefined;
  const { reason, detail } = step.reload;
  // The last one ends a comparison, whose findings are not kept.
  const isUrgent = ["keys-erased", "columns-concealed", "rows-differ"].includes(reason);
  return isUrgent ? undefined : { work: "reload", reason, detail };
}

/** A first load that is only on record, as a pause leaves it for a table that has never been synced. */
function isUnread(state: TableState): boolean {
  const { load, generation } = state;
  return !generation.reason && load?.rows === 0 && load.pending[0]?.slot === 1 && !awaitsPurge(state);
}

/** By our clock: when a table that a sync has left like this is next looked at. Undefined means at every sync. */
export function nextSyncAtMs(ending: Ending, entry: TableSummary, everyMs?: number): number | undefined {
  const { checkedAtMs, clockOffsetMs = 0, postponed, watermarkAt, retentionMs } = entry;
  const heavyAtMs = postponed ? earliestStartMs(postponed) - clockOffsetMs : Number.POSITIVE_INFINITY;
  // Finding the same again can take a scan of the table.
  if (ending.kind === "postponed") return heavyAtMs;
  if (ending.kind !== "done" || !everyMs) return undefined;
  const dueAtMs = Math.min(checkedAtMs + everyMs, latestPullMs(watermarkAt, retentionMs) - clockOffsetMs);
  return Math.min(dueAtMs - Math.min(everyMs / 10, mostSlackMs), heavyAtMs);
}

/** `fingerprint` is of the table's settings as they are now, and `announced` is its newest manifest that is known. */
export function isDue(entry: TableSummary, nowMs: number, fingerprint: string, announced = 0): boolean {
  const { nextSync, sequence, checkedAtMs } = entry;
  if (nextSync?.fingerprint !== fingerprint || announced > sequence) return true;
  const hasClockGoneBack = nowMs < checkedAtMs - mostSlackMs;
  return nowMs >= nextSync.atMs || hasClockGoneBack;
}

/** How long the schedule lets a table go without a sync. Its lag counts against it only beyond that. */
export function intervalMsOf({ table, tracksChanges, retentionMs }: Observation): number | undefined {
  const { everyMs = 0, heavyWork } = table.settings;
  const betweenSyncsMs = Math.min(everyMs, longestWaitMs(retentionMs));
  // Where nothing tracks changes, only a comparison brings them.
  return Math.max(betweenSyncsMs, heavyWork && !tracksChanges ? gapMs(heavyWork) : 0) || undefined;
}

function latestPullMs(watermarkAt?: string, retentionMs?: number): number {
  return watermarkAt ? Date.parse(watermarkAt) + longestWaitMs(retentionMs) : Number.POSITIVE_INFINITY;
}

/** Leaves half of the retention period for an outage. */
function longestWaitMs(retentionMs?: number): number {
  return retentionMs ? retentionMs / 2 : Number.POSITIVE_INFINITY;
}
