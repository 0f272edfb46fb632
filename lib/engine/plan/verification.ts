import { dayMs } from "../../core/runtime.ts";
import { hasTextKey } from "../../core/schema.ts";
import type { Observation } from "../../core/source.ts";
import type { Contents } from "../../destinations/destination.ts";
import { hasDeltaTable, type TableState } from "../../log/manifest.ts";
import type { Postponed } from "../../log/summary.ts";
import type { Tally } from "../events.ts";
import { hasRowCount, planDeleteSearch } from "./deletes.ts";
import { deferred } from "./extraction.ts";
import { planUnseenTruncate } from "./reload.ts";
import { earliestStartMs } from "./schedule.ts";
import type { BudgetLeft, Decision, SourceFacts } from "./types.ts";

/** `dueAtMs` is by the source's clock, and absent when the next sync must look again in any case. */
type NotDue = { kind: "not-due"; dueAtMs?: number; postponed?: Postponed };

/** Whether a sync must verify the published table, and commit what capture has missed. */
export function planScheduledVerification(
  state: TableState,
  source: SourceFacts,
  tally: Tally,
  published: Contents,
  budget: BudgetLeft,
  postpone: (step: Decision) => Postponed | undefined,
): Decision | typeof deferred | NotDue {
  const { observation } = source;
  const [outcome] = tally.verifications;
  if (outcome) return outcome.kind === "finished" ? { kind: "not-due" } : deferred;
  if (!hasDeltaTable(state)) return { kind: "not-due", dueAtMs: Number.POSITIVE_INFINITY };

  if (isVerifiedEveryRun(observation)) {
    // A snapshot that this run took whole is as good as a verification.
    if (tally.commits.begin) return { kind: "not-due", dueAtMs: 0 };
  } else if (countsDisagree(state, observation, published)) {
    if (observation.hasChanges && source.predatesCommit) return { kind: "observe" };
    const reload = observation.estimatedRows === 0 && !observation.hasChanges && planUnseenTruncate(state, source);
    if (reload) return reload;
  }
  const search = isVerifiedEveryRun(observation)
    ? undefined
    : planDeleteSearch(state, source, tally, published, budget);
  if (search) return search;
  // After a search that found deletes, counts that still disagree show newer ones, which are for the next sync.
  const hasNewerDeletes = tally.deletes === "found" && (observation.estimatedRows ?? published.rows) < published.rows;
  const judged = hasNewerDeletes ? { ...observation, estimatedRows: undefined } : observation;
  const dueAtMs = tally.deletes === "incomplete" ? 0 : verificationDueAtMs(state, judged, published);
  const isDue = Date.parse(observation.now.at) >= dueAtMs;
  const postponed = isDue ? postpone({ kind: "verify", repairs: true }) : undefined;
  if (!isDue || postponed) {
    const mayHideDeletes = hasNewerDeletes || (observation.missesDeletes && !hasRowCount(observation));
    const startsAtMs = postponed ? earliestStartMs(postponed) : dueAtMs;
    return { kind: "not-due", dueAtMs: mayHideDeletes ? undefined : startsAtMs, postponed };
  }
  if (!budget.mayWait || tally.refusedClaims.includes("verify")) return deferred;
  // A table that is only altered has most likely lost nothing.
  const unaltered = verificationDueAtMs(state, { ...judged, alteredAt: undefined }, published);
  const byChecksum = dueAtMs > 0 && Date.parse(observation.now.at) < unaltered;
  return { kind: "verify", repairs: true, claim: "verify", ...(byChecksum && { byChecksum }) };
}

export function isVerifiedEveryRun({ table, tracksChanges }: Observation): boolean {
  const { verifyEveryMs } = table.settings;
  return verifyEveryMs === undefined ? !tracksChanges : verifyEveryMs === 0;
}

// Suspicion brings a verification forward, but a table rests a second for each this many rows, or a busy one never would.
const rowsPerSecondOfRest = 10_000;

/** By the source's clock. Infinity when the table need not be verified. */
function verificationDueAtMs(state: TableState, observation: Observation, published: Contents): number {
  const { verification, generation } = state;
  const lastAtMs = Date.parse(verification?.at ?? generation.from.at);
  const isSinceLast = (sequence = 0): boolean =>
    observation.tellsUpdatesFromInserts && sequence > (verification?.sequence ?? generation.firstSequence);

  const { verifyEveryMs } = observation.table.settings;
  const isSuspect =
    // The catalog dates work on an index just as it does a conversion, so an operator's own schedule prevails.
    (isAltered(state, observation) && verifyEveryMs === undefined) ||
    // An update that replaced no row shows a key that was respelled in a way that only the server sees.
    (isSinceLast(published.unmatchedUpdateAt) && !observation.filter) ||
    (countsDisagree(state, observation, published) && !observation.hasChanges);
  // A respelling that comes in a replay, or as an insert that is delivered again, shows only as a row too many.
  const hasSpareRows = hasTextKey(state.schema) && published.rows > (observation.estimatedRows ?? published.rows);
  const waitsMs = [
    verifyEveryMs ?? (observation.blindSpot ?? state.blindSpot)?.verifyEveryMs,
    isSuspect ? Math.floor(published.rows / rowsPerSecondOfRest) * 1000 : undefined,
    // Such a delete may show the same, but far more often a row that came and went between two runs.
    isSinceLast(published.unmatchedDeleteAt) ? dayMs : undefined,
    // Under a filter, such an update is far more often a row that has entered it.
    isSinceLast(published.unmatchedUpdateAt) ? dayMs : undefined,
    hasSpareRows && isSinceLast(published.publishedThrough) ? dayMs : undefined,
  ];
  return lastAtMs + Math.min(...waitsMs.map((waitMs) => waitMs ?? Number.POSITIVE_INFINITY));
}

function isAltered(state: TableState, { alteredAt }: Observation): boolean {
  return alteredAt !== undefined && state.alteredAt !== undefined && alteredAt !== state.alteredAt;
}

/** Where capture can miss changes, the catalog's row count is a free hint that it has. */
function countsDisagree(state: TableState, observation: Observation, published: Contents): boolean {
  const { estimatedRows, blindSpot = state.blindSpot } = observation;
  // Under a filter the count is only an upper bound.
  if (estimatedRows === undefined || (observation.filter && published.rows <= estimatedRows)) return false;
  const { verification } = state;
  const wasOff = verification !== undefined && verification.estimatedRows !== verification.rows;
  // A key that was respelled leaves a row too many.
  const mayBeRespelled = !wasOff || (published.unmatchedDeleteAt ?? 0) > verification.sequence;
  if (hasTextKey(state.schema) && mayBeRespelled && published.rows > estimatedRows) return true;
  const isKnownToBeOff = wasOff && estimatedRows === verification.estimatedRows;
  return blindSpot !== undefined && estimatedRows !== published.rows && !isKnownToBeOff;
}
