// When a table is due under `every`, and which work waits for the hours of `heavyWork`.
import { tickLimits } from "../../core/budget.ts";
import { gapMs, nextStartMs } from "../../core/hours.ts";
import type { Observation } from "../../core/source.ts";
import { awaitsPurge, isBeingRewritten, type TableState } from "../../log/manifest.ts";
import type { Postponed, TableSummary } from "../../log/summary.ts";
import { describeMigration } from "./migration.ts";
import type { Decision, Ending } from "./types.ts";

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
  return untilMs > nowMs ? { ...work, until: new Date(untilMs).toISOString() } : undefined;
}

function heavyWorkIn(step: Decision, state?: TableState, estimatedRows = 0): Omit<Postponed, "until"> | undefined {
  if (step.kind === "verify") return { work: "verify" };
  if (!state) return step.kind === "begin" && estimatedRows > tickLimits.rows ? { work: "load" } : undefined;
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

// Ticks come a little early or late, and one that only just missed a table would add a whole tick to its interval.
const mostSlackMs = 30_000;

/** By our clock: when a table that a sync has left like this is next looked at. Undefined means at every sync. */
export function nextSyncAtMs(ending: Ending, entry: TableSummary, everyMs?: number): number | undefined {
  const { checkedAtMs, clockOffsetMs = 0, postponed, watermarkAt, retentionMs } = entry;
  const heavyAtMs = postponed ? Date.parse(postponed.until) - clockOffsetMs : Number.POSITIVE_INFINITY;
  // Finding the same again can take a scan of the table.
  if (ending.kind === "postponed") return heavyAtMs;
  if (ending.kind !== "done" || !everyMs) return undefined;
  const dueAtMs = checkedAtMs + everyMs - Math.min(everyMs / 10, mostSlackMs);
  return Math.min(dueAtMs, heavyAtMs, latestPullMs(watermarkAt, retentionMs) - clockOffsetMs);
}

/** `fingerprint` is of the table's settings as they are now, and `announced` is its newest manifest that is known. */
export function isDue(entry: TableSummary, nowMs: number, fingerprint: string, announced = 0): boolean {
  const { nextSync, sequence, checkedAtMs } = entry;
  if (nextSync?.fingerprint !== fingerprint || announced > sequence) return true;
  const hasClockGoneBack = nowMs < checkedAtMs - mostSlackMs;
  return nowMs >= nextSync.atMs || hasClockGoneBack;
}

/** How long the schedule lets a table go without a sync. Its lag counts against it only beyond that. */
export function intervalMsOf({ table, tracksChanges }: Observation): number | undefined {
  const { everyMs = 0, heavyWork } = table.settings;
  // Where nothing tracks changes, only a comparison brings them.
  return Math.max(everyMs, heavyWork && !tracksChanges ? gapMs(heavyWork) : 0) || undefined;
}

/** Leaves half of the retention period for an outage. */
function latestPullMs(watermarkAt?: string, retentionMs?: number): number {
  return watermarkAt && retentionMs ? Date.parse(watermarkAt) + retentionMs / 2 : Number.POSITIVE_INFINITY;
}
