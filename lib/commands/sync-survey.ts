// How a sync begins: what the lake and the source say of the chosen tables, before anything is read of them.
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import { minuteMs } from "../core/runtime.ts";
import { type Heads, listHeads } from "../log/heads.ts";
import { emptyRegistry } from "../log/registry.ts";
import type { Summary, TableSummary } from "../log/summary.ts";
import { type App, loadDestinations } from "./app.ts";
import { type Records, readRecords } from "./registration.ts";
import { isNotDue } from "./schedule.ts";
import { isPattern, type Selection } from "./table-selection.ts";
import { surveySource, type Table, tableOf } from "./tables.ts";

export interface SyncSurvey extends Records {
  tables: Table[];
  /** Absent when every table must be looked at: they were all named, or the listing failed. */
  heads?: Heads;
  /** Of the whole source or the lake. */
  error?: ErrorReport;
  /** That error for the summary, if it says anything of the source. */
  failure?: Summary["failure"];
}

/** Never throws. A table that `isAsked` for is observed whatever its schedule. */
export async function surveyForSync(
  app: App,
  selection: Selection,
  isAsked: (table: Table) => boolean,
): Promise<SyncSurvey> {
  const { store, runtime, held } = app.lake;
  const { source, selectors } = selection;
  const listing =
    selectors && !selectors.some(isPattern) ? undefined : listHeads(store, source.name).catch(() => undefined);
  // Its failure is met once the lake has been read.
  const login = source.source.connect();
  login.catch(() => {});
  let records: Records | undefined;
  try {
    records = await readRecords(store, source.name, listing);
    held?.forgetOvertaken(source.name, records.summary.values());
    const [heads] = await Promise.all([listing, login]);
    // While the source answers.
    if (isLikelyBusy(records.summary, runtime.nowMs())) warmUp(app);
    const passesOver = (table: Table): boolean => !isAsked(table) && isNotDue(table, heads);
    return { ...(await surveySource(app, selection, records, passesOver)), heads };
  } catch (error) {
    return { ...failedSurvey(app, selection, records, error), heads: await listing };
  }
}

/** Its tables are only reported: without a catalog, nobody can say what may be read of them. */
function failedSurvey(app: App, { source, selectors }: Selection, records: Records | undefined, cause: unknown) {
  const survey = { atMs: app.lake.runtime.nowMs(), error: asTidemarkError(cause) };
  const error = survey.error.toJSON();
  if (!records) return { summary: new Map(), registry: emptyRegistry, tables: [], error };
  // A mistyped name, or a run in the wrong folder, says nothing of the source.
  const isSlip =
    hasCode(cause, "UNKNOWN_TABLE", "BAD_USAGE") || (hasCode(cause, "BAD_CONFIG") && !source.configuration.isFromFile);
  const failure = isSlip ? undefined : { at: new Date(survey.atMs).toISOString(), error };
  const known = selectors ? [] : [...records.summary.values()].filter(({ sequence }) => sequence > 0);
  return { ...records, tables: known.map((entry) => tableOf(app, source, entry, records, survey)), error, failure };
}

function isLikelyBusy(summary: Summary, nowMs: number): boolean {
  const hasJustMoved = ({ watermarkAt = "" }: TableSummary): boolean => nowMs - Date.parse(watermarkAt) < 10 * minuteMs;
  return summary.size === 0 || [...summary.values()].some(hasJustMoved);
}

/** A failure is met again when the code is needed. */
function warmUp({ lake }: App): void {
  lake.parquet.warmUp();
  loadDestinations().catch(() => {});
}
