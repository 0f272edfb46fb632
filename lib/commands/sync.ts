import pLimit from "p-limit";
import { mapAtOnce, readAhead } from "../core/at-once.ts";
import { type Budget, type Claims, unlimited } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import { minuteMs } from "../core/runtime.ts";
import { tableId } from "../core/schema.ts";
import type { Progress } from "../engine/events.ts";
import { deletePassed, isAsSummarized, listHeads } from "../log/heads.ts";
import { syncPointHeads } from "../log/paths.ts";
import { emptyRegistry } from "../log/registry.ts";
import { readSummary, type Summary, type SummaryUpdate, type TableSummary, updateSummary } from "../log/summary.ts";
import { syncPointModes } from "../log/sync-points.ts";
import { type App, type AppSource, loadDestinations, requireSources } from "./app.ts";
import type { Coverage, Notifier, NotifyProblem } from "./notifier.ts";
import { type Records, readRecords } from "./registration.ts";
import { freshMs, Rounds } from "./rounds.ts";
import { isAskedFor, isNotDue } from "./schedule.ts";
import { afterSurvey, ifStillIdle } from "./summary-entry.ts";
import type { SyncPointReport } from "./sync-point.ts";
import type { TableReport } from "./sync-report.ts";
import { TableOrder } from "./table-order.ts";
import { isPattern, type Selection, selectSources, type TableSelector } from "./table-selection.ts";
import { TableSync } from "./table-sync.ts";
import { surveySource, type Table, tableOf } from "./tables.ts";

export interface SyncOptions {
  /** The one source to sync. */
  source?: string;
  tables?: TableSelector[];
  /** Sets `every` and `heavyWork` aside, as they are for a table that a user names in full. */
  now?: boolean;
  budget?: Budget;
  claims?: Claims;
  /** False for a worker's turn on one table, which records no sync point. */
  takesRounds?: boolean;
  /** Once for each table. */
  onReport?(report: TableReport): void;
  onProgress?(table: string, progress: Progress): void;
  /** A later round may bring the table more. */
  onRunEnd?(table: string): void;
}

export interface SyncResult {
  tables: TableReport[];
  /** The newest of each source and mode. */
  syncPoints: SyncPointReport[];
  /** Failures of a whole source or of the lake. Tables that it already had are reported as failed too. */
  errors: { source: string; error: ErrorReport }[];
  /** Events may still be on their way when the sync returns. Await this once nothing else has to wait for it. */
  notified: Promise<NotifyProblem[]>;
}

const fewRows = 10_000;

/** Runs until the tables have caught up with the source as it was at the start, or the budget is spent. */
export async function sync(app: App, options: SyncOptions = {}): Promise<SyncResult> {
  const { source: only } = options;
  const selections = selectSources(requireSources(app), options.tables).filter(
    ({ source }) => source.name === (only ?? source.name),
  );
  const results = await Promise.all(selections.map((selection) => syncSource(app, selection, options)));
  return {
    tables: results.flatMap(({ tables }) => tables),
    syncPoints: results.flatMap(({ syncPoints }) => syncPoints),
    errors: results.flatMap(({ errors }) => errors),
    notified: Promise.all(results.map(({ notified }) => notified)).then((problems) => problems.flat()),
  };
}

async function syncSource(app: App, selection: Selection, options: SyncOptions): Promise<SyncResult> {
  const { store, runtime } = app.lake;
  const { source, selectors } = selection;
  const { budget = unlimited, claims, takesRounds = true } = options;
  const errors: SyncResult["errors"] = [];
  const fail = (error: unknown): void =>
    void errors.push({ source: source.name, error: asTidemarkError(error).toJSON() });
  let records: Records = { summary: new Map(), registry: emptyRegistry };
  const save = async (entries: TableSummary[], more?: SummaryUpdate, onError = fail): Promise<void> => {
    // A run in the wrong folder is refused, which is no failure of the lake's tables.
    if (records.registry.isGoverned && !source.configuration.isFromFile) return;
    await updateSummary(store, source.name, entries, { ...more, registry: records.registry }).catch(onError);
  };

  const notifier = takesRounds ? await notifierOf(app, source, options) : undefined;
  const finishNotifying = async () => notifier?.finish(selectors ? [] : tables.map(coverageOf)) ?? [];

  const isAsked = (table: Table): boolean => options.now === true || isAskedFor(table, selectors);
  let tables: Table[];
  let failure: Summary["failure"];
  let isLakeRead = false;
  // A table that is named is always looked at, and so is every table if the listing fails.
  const listing =
    selectors && !selectors.some(isPattern) ? undefined : listHeads(store, source.name).catch(() => undefined);
  // Its failure is met once the lake has been read.
  const login = source.source.connect();
  login.catch(() => {});
  try {
    records = await readRecords(store, source.name, listing);
    isLakeRead = true;
    const [listed] = await Promise.all([listing, login]);
    // While the source answers.
    if (isLikelyBusy(records.summary, runtime.nowMs())) warmUp(app);
    const passesOver = (table: Table): boolean => !isAsked(table) && isNotDue(table, listed);
    ({ tables, ...records } = await surveySource(app, selection, records, passesOver));
  } catch (error) {
    fail(error);
    // They are only reported: without a listing, nobody can say what may be read of them.
    const survey = { atMs: runtime.nowMs(), error: asTidemarkError(error) };
    // A mistyped name, or a run in the wrong folder, says nothing of the source.
    const isSlip =
      hasCode(error, "UNKNOWN_TABLE", "BAD_USAGE") ||
      (hasCode(error, "BAD_CONFIG") && !source.configuration.isFromFile);
    if (isLakeRead && !isSlip) failure = { at: new Date(survey.atMs).toISOString(), error: survey.error.toJSON() };
    const known = selectors ? [] : [...records.summary.values()].filter(({ sequence }) => sequence > 0);
    tables = known.map((entry) => tableOf(app, source, entry, records, survey));
  }
  const heads = await listing;
  // The error has been reported, and one from noting it would only hide it.
  if (tables.length === 0 && failure) await save([], { failure }, () => {});
  if (tables.length === 0) return { tables: [], syncPoints: [], errors, notified: finishNotifying() };

  // `status` finds tables through the summary, and should show a first load while it runs.
  const newcomers = tables.filter(({ summary, survey }) => survey?.observation && !summary);
  if (newcomers.length > 0) await save(newcomers.map(afterSurvey), { failure });

  const order = new TableOrder("sync", budget);
  const announced = ({ lake }: Table) => heads?.tables.get(lake.folder) ?? [];
  const syncs = order.sorted(smallestFirst(tables)).map((table) => {
    const now = isAsked(table);
    const mustLook = now && (selectors || table.summary?.postponed);
    const idleEntry = heads && !mustLook ? ifStillIdle(table, announced(table)[0]?.sequence) : undefined;
    const { summary, lake } = table;
    table.isIdleInLake = heads && summary?.idle && isAsSummarized(heads, lake.folder, summary.sequence);
    const onProgress = (progress: Progress): void => options.onProgress?.(table.name, progress);
    return new TableSync(table, idleEntry, {
      budget,
      claims,
      order,
      now,
      isApart: !takesRounds || (now && !!selectors),
      onProgress,
    });
  });
  // A table needs no connection while it is busy with storage: about half of the time, and more with few rows.
  const [anyInTurn, largeInTurn] = [5, 2].map((share) => pLimit(source.configuration.maxConnections * share));
  const inTurn = (each: TableSync): Promise<void> => {
    const rows = each.table.survey?.observation?.estimatedRows ?? Number.POSITIVE_INFINITY;
    const run = () => anyInTurn(() => each.run());
    return Number.isFinite(budget.rows) || rows <= fewRows ? run() : largeInTurn(run);
  };
  const runIfNeeded = async (each: TableSync): Promise<void> => {
    if (each.needsRun) await inTurn(each).then(() => options.onRunEnd?.(each.table.name));
  };
  const ids = new Set(tables.map(({ ref }) => tableId(ref.table)));
  const unselected = [...records.summary.values()].filter(({ table }) => selectors && !ids.has(tableId(table)));
  const context = { app, source, budget, syncs, unselected: unselected.map((it) => tableOf(app, source, it, records)) };
  const announcedPoints = (mode: string) => heads?.tables.get(syncPointHeads(mode)) ?? [];
  const groups = syncPointModes
    .filter((mode) => takesRounds && tables.some(({ survey }) => survey?.resolved?.settings.mode === mode))
    .map((mode) => {
      const announced = announcedPoints(mode)[0]?.sequence ?? 0;
      return new Rounds({ ...context, notifier, announced }, mode, records.summary.syncPoints?.[mode]);
    });

  // The first rounds come before any run, so that no load keeps them waiting for a connection.
  await Promise.all(groups.map((group) => group.take()));
  const runs = new Map(syncs.map((each) => [each, runIfNeeded(each)]));
  const settling = new Map(groups.map((group) => [group.mode, group.settle(runs, runIfNeeded).catch(fail)]));
  // If no table had a run, the file is replaced, whatever it now holds. Announcements tell of the commits that this hides.
  const isQuiet = (): boolean => !selectors && !syncs.some((it) => it.hasRun);
  const rereading = Promise.all(runs.values()).then(() =>
    isQuiet() ? undefined : readAhead(runtime, freshMs, () => readSummary(store, source.name)),
  );
  const results = await Promise.all(
    syncs.map(async (each) => {
      const { survey, summary } = each.table;
      await Promise.all([runs.get(each), survey?.mode && settling.get(survey.mode)]);
      const { report, entry } = each.result();
      if (!takesRounds && survey?.observation?.allowsRounds) report.awaitsRound = true;
      options.onReport?.(report);
      // A quiet table leaves the lake untouched.
      const hasMoved = survey?.observation && entry.sequence > (summary?.sequence ?? 0);
      return { report, entry, passed: hasMoved ? announced(each.table) : [] };
    }),
  );

  const keep = ({ table }: TableSummary): boolean => selectors !== undefined || ids.has(tableId(table));
  const syncPoints = Object.fromEntries(groups.map(({ mode, known }) => [mode, known]));
  const current = isQuiet() ? records.summary : await (await rereading)?.();
  await Promise.all([
    save(
      // Another process may have made a table due meanwhile, which its old entry would undo.
      results.flatMap(({ entry }, index) => (syncs[index].table.survey?.isNotDue ? [] : [entry])),
      { keep, syncPoints, failure, current },
    ),
    mapAtOnce(results, ({ passed }) => deletePassed(store, passed)),
    mapAtOnce(groups, ({ mode }) => deletePassed(store, announcedPoints(mode))),
  ]);
  const reports = results.map(({ report }) => report).sort((a, b) => (a.table < b.table ? -1 : 1));
  const recorded = groups.flatMap(({ report }) => report ?? []);
  return { tables: reports, syncPoints: recorded, errors, notified: finishNotifying() };
}

async function notifierOf(app: App, source: AppSource, options: SyncOptions): Promise<Notifier | undefined> {
  const setting = source.configuration.notify?.();
  if (!setting) return undefined;
  const { budget: { deadline } = unlimited, claims } = options;
  const { Notifier } = await import("./notifier.ts");
  return new Notifier(app.lake, source.name, { setting, deadline, claims });
}

function coverageOf({ name, survey }: Table): Coverage {
  const observation = survey?.observation;
  return { table: name, isCovered: !observation || (!!observation.allowsRounds && observation.key.length > 0) };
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

/** Tables that only need their changes go before loads, and small loads before large ones. */
function smallestFirst(tables: Table[]): Table[] {
  const weight = ({ summary, survey }: Table): number =>
    summary?.idle ? 0 : (survey?.observation?.estimatedRows ?? 0);
  return tables.toSorted((a, b) => weight(a) - weight(b));
}
