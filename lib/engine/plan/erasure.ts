import { isDeepStrictEqual } from "node:util";
import { type ErrorReport, shellWord } from "../../core/errors.ts";
import { fieldsOf, type Key, keyColumns } from "../../core/schema.ts";
import { placesIn, type TableState } from "../../log/manifest.ts";
import { planRecovery } from "./extraction.ts";
import { planRequestedReload, reloadLoop } from "./reload.ts";
import { isOutdatedBy, settingsOutdated } from "./rewrite.ts";
import { type BudgetLeft, type Decision, type ErasureRequest, type Facts, refuse } from "./types.ts";

/** An erasure reads its keys' rows, so the state must first describe the table as it is. */
export function planErasure(state: TableState, facts: Facts, request: ErasureRequest, budget: BudgetLeft): Decision {
  const { name, source, tally } = facts;
  if (state.stopped) return refuse(state.stopped === "paused" ? mustBeResumed(name) : reloadLoop(state));
  if (!source) return { kind: "observe", inFull: true };
  if (isOutdatedBy(state, source.observation)) return refuse(settingsOutdated(state));
  const recovery = planRecovery(state, source, tally, budget);
  if (recovery?.kind === "deferred" || recovery?.kind === "caught-up") return refuse(hasChanged(name));
  if (recovery) return recovery;
  const [typed, present] = [request.columns, keyColumns(state.schema)].map((key) => key.flatMap(fieldsOf));
  if (!isDeepStrictEqual(typed, present)) return refuse(hasChanged(name));

  // Every manifest of the load repeats the ends of its ranges, and no other key can stand in for one.
  const ends = placesIn({ ...state, window: undefined });
  return ends.some(isAmong(request)) ? planRequestedReload(state, source, false) : { kind: "erase", request };
}

/** Whether a place may begin with one of the keys, under any collation. */
export function isAmong({ keys }: ErasureRequest): (place: Key | undefined) => boolean {
  const spellings = new Set(keys.map(({ texts }) => looseSpelling(texts)));
  return (place) => place !== undefined && spellings.has(looseSpelling(place.slice(0, keys[0].texts.length)));
}

/** Without all that a collation may overlook. */
export function looseSpelling(key: Key): string {
  const loose = (text: string): string =>
    text
      .toUpperCase()
      .toLowerCase()
      .normalize("NFKD")
      .replace(/\p{M}| +$/gu, "");
  return JSON.stringify(key.map(loose));
}

function mustBeResumed(table: string): ErrorReport {
  return {
    code: "TABLE_PAUSED",
    message: `${table} is paused, so nothing was erased.`,
    remedy: `Run \`tidemark resume ${shellWord(table)}\`, and erase again.`,
  };
}

function hasChanged(table: string): ErrorReport {
  return {
    code: "SYNC_NEEDED",
    message: `The columns of ${table} have changed at the source, so nothing was erased.`,
    remedy: `Run \`tidemark sync ${shellWord(table)}\`, and erase again.`,
  };
}
