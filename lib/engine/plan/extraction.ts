import { minuteMs } from "../../core/runtime.ts";
import { displayName } from "../../core/schema.ts";
import { hasCaptured, type Observation } from "../../core/source.ts";
import { rowsWorthAThread } from "../../log/lane-work.ts";
import { expectedRows, type PendingRange, type TableState } from "../../log/manifest.ts";
import type { Tally } from "../events.ts";
import { planEvolution, planInvalidation, planReload } from "./reload.ts";
import { isOutdatedBy } from "./rewrite.ts";
import { type BudgetLeft, type Decision, type Facts, refuse, type SourceFacts, type Step } from "./types.ts";

/** How many ranges are cut ahead of the readers. More would only swell every manifest of the load. */
export const rangesAhead = 16;

// Each query nets the whole window again, but a failure loses all the pages of its query.
const pagesPerQuery = 32;

/** The step is due, but not for this run to take. */
export const deferred = { kind: "deferred" } as const;

type Extraction = Decision | typeof deferred | { kind: "caught-up" };

/** The next step that brings the change files towards the source. */
export function planExtraction(state: TableState | undefined, facts: Facts, budget: BudgetLeft): Extraction {
  const { source, tally } = facts;
  if (tally.gaveUp === "read") return deferred;
  if (!source) return { kind: "observe" };
  if (!state) return { kind: "begin" };
  if (isOutdatedBy(state, source.observation)) return deferred;

  const due = planRecovery(state, source, tally, budget) ?? planReading(state, source.observation, facts, budget);
  if (due.kind === "caught-up" || due.kind === "failed") return due;
  // Every run reads something first, or a short deadline would stop a table for good.
  if (tally.rowsRead !== undefined && budget.isOutOfTime) return deferred;
  return "claim" in due && due.claim && tally.refusedClaims.includes(due.claim) ? deferred : due;
}

/** A lane reads ranges until the run as a whole has something else to do, so that a due pull is never far off. */
export function planLane(state: TableState | undefined, facts: Facts, budget: BudgetLeft): Decision {
  const step = state?.stopped ? deferred : planExtraction(state, facts, { ...budget, lanes: 1 });
  if (step.kind === "observe" && !step.inFull) return step;
  if (!state || !facts.source || (step.kind !== "read-range" && step.kind !== "split")) return { kind: "done" };
  return freeRanges(state, facts.source.observation, facts)[0] ?? { kind: "done" };
}

/** For a table that is no longer what its state describes. */
export function planRecovery(
  state: TableState,
  source: SourceFacts,
  tally: Tally,
  budget: BudgetLeft,
): Extraction | undefined {
  const invalidation = planInvalidation(state, source.observation);
  if (invalidation?.kind === "reload") return planReload(state, source, invalidation);
  if (invalidation?.kind !== "evolution") return invalidation;
  const step = planEvolution(state, source, invalidation.evolution);
  const scannedRows = Math.max(source.observation.estimatedRows ?? 0, tally.rowsRead ?? 0);
  return step.kind === "check-added-columns" && scannedRows > budget.rows ? deferred : step;
}

function planReading(state: TableState, observation: Observation, facts: Facts, budget: BudgetLeft): Extraction {
  const { load, window, identity } = state;
  const { tally } = facts;
  const pull = planPull(state, observation, tally, budget);
  // With no key, a change that is pulled before the snapshot would come again in it.
  const mayPull = state.schema.key.length > 0 || !load?.pending.length;
  if (mayPull && (window || Date.parse(observation.now.at) >= pullDueAtMs(state, observation))) return pull;
  if (load?.pending.length) return planRanges(state, observation, facts, budget);
  // Until capture has passed the snapshot, replaying its changes would step rows back in time.
  if (load) return planCaptureWait(observation, load.readAt, tally.waitedMs, budget) ?? pull;

  // A harmless fork is recorded at once, while the source can still prove it harmless.
  const hasNewFork = observation.identity.fork !== undefined && observation.identity.fork !== identity.fork;
  return (observation.hasChanges || hasNewFork) && !tally.hasOpenedWindow ? pull : { kind: "caught-up" };
}

export function planPull({ window }: TableState, { table }: Observation, tally: Tally, budget: BudgetLeft): Extraction {
  const rows = Math.min(table.settings.rangeRows, budget.rows);
  const rowsLeft = budget.rows - (tally.rowsRead ?? 0);
  const affordable = budget.isOutOfTime ? 1 : Math.floor(rowsLeft / rows);
  const step = { kind: "pull", rows, pages: Math.min(Math.max(affordable, 1), pagesPerQuery) } as const;
  if (!Number.isFinite(budget.rows)) return { ...step, claim: "pull" };
  // A window that another run left open is a large one. A small pull is not worth a claim.
  return window && (!tally.hasOpenedWindow || rowsLeft <= 0) ? deferred : step;
}

function planRanges(state: TableState, observation: Observation, facts: Facts, budget: BudgetLeft): Extraction {
  if (Math.max(expectedRows(state), facts.tally.rowsRead ?? 0) > budget.rows) return deferred;
  const pending = state.load?.pending ?? [];
  const oversized = pending.filter((range) => isOversized(range, observation));
  const isSplitDue = oversized.length > 0 && pending.length - oversized.length < rangesAhead;
  if (isSplitDue && !facts.tally.refusedClaims.includes("split")) {
    return { kind: "split", range: oversized[0], rows: observation.table.settings.rangeRows, claim: "split" };
  }
  const free = freeRanges(state, observation, facts);
  // Without threads, further cores are of no use.
  const lanes = Math.min(budget.lanes, free.length, expectedRows(state) < rowsWorthAThread ? 2 : Infinity);
  return lanes > 1 ? { kind: "read-in-lanes", lanes } : (free[0] ?? deferred);
}

/** A step for each range that needs no further cut, and that nobody is known to be reading. */
function freeRanges({ load, generation }: TableState, observation: Observation, facts: Facts): Step[] {
  // Twice the planned size, so that a range that has grown a little is still one file.
  const rows = observation.table.settings.rangeRows * 2;
  return (load?.pending ?? [])
    .filter((range) => !isOversized(range, observation))
    .map((range) => ({ kind: "read-range", range, rows, claim: `range-${generation.number}-${range.slot}` }) as const)
    .filter(({ claim }) => !facts.tally.refusedClaims.includes(claim) && !facts.claimsInHand?.includes(claim));
}

function isOversized(range: PendingRange, { table }: Observation): boolean {
  return range.estimatedRows > table.settings.rangeRows;
}

/** Clean-up is database-wide, so even a quiet table, or one that is still loading, must move its watermark. */
export function pullDueAtMs(state: TableState, observation: Observation): number {
  return Date.parse(state.watermark.at) + (observation.retentionMs ?? Number.POSITIVE_INFINITY) / 4;
}

// Twice the interval at which an idle capture job shows that it is alive.
const patienceMs = 10 * minuteMs;
const longestPauseMs = 20_000;

/** Undefined once all that was committed by `time` has been captured. */
export function planCaptureWait(
  { now, table }: Observation,
  time: string | undefined,
  waitedMs: number,
  budget: Pick<BudgetLeft, "mayWait" | "isOutOfTime">,
): Decision | typeof deferred | undefined {
  if (time === undefined || hasCaptured(now, time)) return undefined;
  if (Math.max(waitedMs, Date.parse(now.at) - Date.parse(time)) > patienceMs) {
    return refuse({
      code: "CAPTURE_BEHIND",
      message: `The capture job is more than ${patienceMs / minuteMs} minutes behind the rows that were read from ${displayName(table.name)}.`,
      remedy:
        "Check that SQL Server Agent and the capture job are running, and look in sys.dm_cdc_errors. The next run tries again.",
    });
  }
  if (waitedMs > 0 && (!budget.mayWait || budget.isOutOfTime)) return deferred;
  return { kind: "wait", ms: Math.min(waitedMs + 100, longestPauseMs) };
}
