import { type ErrorReport, shellWord } from "../../core/errors.ts";
import { minuteMs } from "../../core/runtime.ts";
import { displayName, tableId } from "../../core/schema.ts";
import { isReplacedWhole, type Observation } from "../../core/source.ts";
import { keepsValues } from "../../core/widening.ts";
import { noHashKey } from "../../log/edits.ts";
import { hasDeltaTable, isEndedByErasure, type ReloadReason, type TableState } from "../../log/manifest.ts";
import { differs } from "../../verify/progress.ts";
import { addedWithValues } from "./migration.ts";
import { exposureOf, isOutdatedBy, settingsOutdated } from "./rewrite.ts";
import { type Evolution, schemaChange } from "./schema-change.ts";
import { type Decision, type Facts, refuse, type SourceFacts, type Step } from "./types.ts";

interface Cause {
  reason: ReloadReason;
  detail?: string;
  purges?: boolean;
}

type Invalidation =
  ({ kind: "reload" } & Cause) | { kind: "evolution"; evolution: Evolution } | (Step & { kind: "start-rewrite" });

/** Automatic reloads in a row, none of which lasted, before the table stops. */
const longestStreak = 5;
const lastingMs = 15 * minuteMs;

/** Undefined while the table is still what its state describes. Otherwise anything read meanwhile is void. */
export function planInvalidation(state: TableState, observation: Observation): Invalidation | undefined {
  const { broken, table } = observation;
  const { mode } = table.settings;
  // First, because only this state knows what a column was called that is renamed and hidden at once.
  const exposure = exposureOf(state, observation);
  if (exposure) return { kind: "start-rewrite", exposure, observation };
  if (isEndedByErasure(state)) return { kind: "reload", reason: "keys-erased" };
  if (state.schema.columns.some(({ hashKeyId }) => hashKeyId === noHashKey)) {
    return { kind: "reload", reason: "columns-concealed", detail: "the hash key changed" };
  }
  if (state.mode !== mode) return { kind: "reload", reason: "mode-changed", detail: `from ${state.mode} to ${mode}` };
  if (broken) {
    const detail = broken === "tracking-restarted" ? "truncated, or tracking was turned off and on" : undefined;
    return { kind: "reload", reason: broken, detail };
  }
  if (hasOtherFilter(state, observation)) {
    const detail = !state.filter ? "a filter was added" : observation.filter ? undefined : "the filter was removed";
    return { kind: "reload", reason: "filter-changed", detail };
  }
  const change = schemaChange(state, observation);
  if (change?.kind === "reload") return { ...change, reason: "schema-changed" };
  if (!filtersSameValues(state, observation)) {
    return { kind: "reload", reason: "filter-changed", detail: "it reads another column, or one of another type" };
  }
  return state.isRedacted ? { kind: "reload", reason: "columns-concealed", detail: "its key was hidden" } : change;
}

export function hasOtherFilter({ filter }: TableState, observation: Observation): boolean {
  return filter?.id !== observation.filter?.id;
}

/** The schema does not tell, because a filter may read a column that is excluded. */
function filtersSameValues({ filter }: TableState, observation: Observation): boolean {
  return (observation.filter?.columns ?? []).every((now, index) => {
    const before = filter?.columns[index];
    const hasSameType = before?.sqlType === now.sqlType && before.collation === now.collation;
    return before?.id === now.id && (hasSameType || keepsValues(before, now));
  });
}

/** Starts a generation, or stops the table if that would be one reload too many. */
export function planReload(state: TableState, { observation, isPartial }: SourceFacts, cause: Cause): Decision {
  if (isPartial) return { kind: "observe", inFull: true };
  const { reason, detail } = cause;
  const staysWhole = state.generation.isReplacedWhole && isReplacedWhole(observation);
  const losesTable = hasDeltaTable(state) && state.publishThrough > 0 && observation.key.length === 0 && !staysWhole;
  if (losesTable && !cause.purges) return refuse(lostKey(state, observation));
  const streak = streakAfter(state, observation, reason);
  if (streak > longestStreak) return { kind: "halt" };
  return { kind: "begin", reload: { reason, detail, streak, purges: cause.purges === true } };
}

export function planRequestedReload(
  state: TableState | undefined,
  source: SourceFacts | undefined,
  purges: boolean,
): Decision {
  if (!source) return { kind: "observe", inFull: true };
  if (!state) return { kind: "begin" };
  const { observation } = source;
  if (isOutdatedBy(state, observation)) return refuse(settingsOutdated(state));
  const exposure = exposureOf(state, observation);
  return exposure
    ? { kind: "start-rewrite", exposure, observation }
    : planReload(state, source, { reason: "requested", purges });
}

/** The catalog cannot tell what an added column holds: a default may have filled it and been dropped since. */
export function planEvolution(state: TableState, source: SourceFacts, evolution: Evolution): Decision {
  const { added } = evolution;
  if (added.length === 0 || source.addedColumns === "uniform") return { kind: "evolve", evolution, fill: source.fill };
  if (!source.addedColumns) return { kind: "check-added-columns", evolution };
  // A reload can stop and resume, which that one scan cannot.
  const detail =
    source.addedColumns === "varied" ? addedWithValues(added) : "checking an added column for values took too long";
  return planReload(state, source, { reason: "schema-changed", detail });
}

/** For a table whose catalog counts no rows though the lake has some. Loading nothing beats deleting every row. */
export function planUnseenTruncate(state: TableState, source: SourceFacts): Decision | undefined {
  if (source.isEmpty === undefined) return { kind: "check-emptiness" };
  if (!source.isEmpty) return undefined;
  return planReload(state, source, { reason: "truncated", detail: "the table was emptied without a trace" });
}

/** A reload is the only repair of a table with no key. One that began after the verified manifest will do. */
export function planReplacement(state: TableState, { source, tally }: Facts): Decision | undefined {
  const { isReplacedWhole, firstSequence } = state.generation;
  const last = tally.verifications.at(-1);
  const isDue =
    isReplacedWhole && last?.kind === "finished" && last.sequence >= firstSequence && differs(last.findings);
  return isDue && source ? planReload(state, source, { reason: "rows-differ" }) : undefined;
}

function streakAfter(state: TableState, observation: Observation, reason: ReloadReason): number {
  if (
    ["requested", "mode-changed", "filter-changed", "columns-concealed", "rows-differ", "keys-erased"].includes(reason)
  )
    return 0;
  const ageMs = Date.parse(observation.now.at) - Date.parse(state.generation.from.at);
  return !state.load && ageMs >= lastingMs ? 1 : state.generation.streak + 1;
}

function lostKey(state: TableState, observation: Observation): ErrorReport {
  const name = displayName(state.table);
  const lack = state.generation.isReplacedWhole
    ? `has no key in mode ${observation.table.settings.mode}`
    : "has lost its key";
  const [way, loss] = isReplacedWhole(observation)
    ? ["have it replaced whole whenever it differs", "its earlier versions"]
    : ["go on with change files alone", "its Delta table"];
  return {
    code: "NO_KEY",
    message: `${name} ${lack}, so its Delta table cannot be kept up to date.`,
    remedy: `Give it a key, or name unique columns with \`key\`. To ${way}, run \`tidemark replay ${shellWord(tableId(state.table))} --reload --purge\`, which deletes ${loss} and its history.`,
  };
}

export function reloadLoop(state: TableState): ErrorReport {
  const name = displayName(state.table);
  return {
    code: "RELOAD_LOOP",
    message: `${name} was reloaded ${longestStreak} times in a row, last for the reason "${state.generation.reason}", and has stopped.`,
    remedy: `Remove the cause (too short a retention, or a job that keeps truncating or altering it), then run \`tidemark resume ${shellWord(tableId(state.table))}\`.`,
  };
}
