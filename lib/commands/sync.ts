import pLimit from "p-limit";
import { mapAtOnce, readAhead } from "../core/at-once.ts";
import { type Budget, type Claims, unlimited } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import { tableId } from "../core/schema.ts";
import type { Progress } from "../engine/events.ts";
import { deletePassed, highestAnnounced, isAsSummarized } from "../log/heads.ts";
import { readSummary, type SummaryUpdate, type TableSummary, updateSummary } from "../log/summary.ts";
import { syncPointModes } from "../log/sync-points.ts";
import { type App, type AppSource, requireSources } from "./app.ts";
import type { Coverage, Notifier, NotifyProblem } from "./notifier.ts";
import { requireGoverningFile } from "./registration.ts";
import { freshMs, Rounds } from "./rounds.ts";
import { isAskedFor } from "./schedule.ts";
import { afterSurvey, ifStillIdle } from "./summary-entry.ts";
import type { SyncPointReport } from "./sync-point.ts";
import type { TableReport } from "./sync-report.ts";
import { type SyncSurvey, surveyForSync } from "./sync-survey.ts";
import { TableOrder } from "./table-order.ts";
import { type Selection, selectSources, type TableSelector } from "./table-selection.ts";
import { TableSync } from "./table-sync.ts";
import { type Table, tableOf } from "./tables.ts";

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

/** What the parts of one source's sync share. */
interface SourceSync extends Selection, SyncSurvey {
  app: App;
  options: SyncOptions & Required<Pick<SyncOptions, "budget" | "takesRounds">>;
  notifier?: Notifier;
  isAsked(table: Table): boolean;
  /** Reports an error that is no table's own. */
  fail(error: unknown): void;
}

async function syncSource(app: App, selection: Selection, given: SyncOptions): Promise<SyncResult> {
  const { source, selectors } = selection;
  const options = { ...given, budget: given.budget ?? unlimited, takesRounds: given.takesRounds ?? true };
  const notifier = options.takesRounds ? await notifierOf(app, source, options) : undefined;
  const isAsked = (table: Table): boolean => options.now === true || isAskedFor(table, selectors);
  const survey = await surveyForSync(app, selection, isAsked);
  const { tables, failure } = survey;
  const errors = survey.error ? [{ source: source.name, error: survey.error }] : [];
  const fail = (error: unknown): void =>
    void errors.push({ source: source.name, error: asTidemarkError(error).toJSON() });
  const context = { ...selection, ...survey, app, options, notifier, isAsked, fail };

  // The error has been reported, and one from noting it would only hide it.
  if (tables.length === 0 && failure) await save(context, []).catch(() => {});
  // `status` finds tables through the summary, and should show a first load while it runs.
  const newcomers = tables.filter(({ summary, survey }) => survey?.observation && !summary);
  if (newcomers.length > 0) await save(context, newcomers.map(afterSurvey)).catch(fail);

  const synced = tables.length > 0 ? await syncTables(context) : { tables: [], syncPoints: [] };
  const notified = notifier?.finish(selectors ? [] : tables.map(coverageOf)) ?? Promise.resolve([]);
  return { ...synced, errors, notified };
}

/** Takes the rounds and the runs, and records how they ended. */
async function syncTables(context: SourceSync): Promise<Pick<SyncResult, "tables" | "syncPoints">> {
  const { app, source, selectors, summary, fail } = context;
  const { store, runtime } = app.lake;
  const order = new TableOrder("sync", context.options.budget);
  const syncs = order.sorted(smallestFirst(context.tables)).map((table) => tableSyncOf(context, table, order));
  const ids = new Set(syncs.map(({ table }) => tableId(table.ref.table)));
  const isChosen = ({ table }: TableSummary): boolean => ids.has(tableId(table));
  const groups = roundsOf(context, syncs, selectors ? [...summary.values()].filter((it) => !isChosen(it)) : []);
  const runIfNeeded = runnerOf(context);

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
      const { mode } = each.table.survey ?? {};
      await Promise.all([runs.get(each), mode && settling.get(mode)]);
      return resultOf(context, each);
    }),
  );

  const entries = results.flatMap(({ entry }) => entry ?? []);
  const syncPoints = Object.fromEntries(groups.map(({ mode, known }) => [mode, known]));
  const current = isQuiet() ? summary : await (await rereading)?.();
  await Promise.all([
    save(context, entries, { keep: selectors ? undefined : isChosen, syncPoints, current }).catch(fail),
    mapAtOnce([...results, ...groups], ({ announced }) => deletePassed(store, announced)),
  ]);
  return {
    tables: results.map(({ report }) => report).sort((a, b) => (a.table < b.table ? -1 : 1)),
    syncPoints: groups.flatMap(({ report }) => report ?? []),
  };
}

function tableSyncOf({ heads, selectors, options, isAsked }: SourceSync, table: Table, order: TableOrder): TableSync {
  const { budget, claims, takesRounds } = options;
  const { summary, lake } = table;
  const now = isAsked(table);
  const mustLook = now && (selectors || summary?.postponed);
  const idleEntry = heads && !mustLook ? ifStillIdle(table, highestAnnounced(heads, lake.folder)) : undefined;
  table.isIdleInLake = heads && summary?.idle && isAsSummarized(heads, lake.folder, summary.sequence);
  const isApart = !takesRounds || (now && !!selectors);
  const onProgress = (progress: Progress): void => options.onProgress?.(table.name, progress);
  return new TableSync(table, idleEntry, { budget, claims, order, now, isApart, onProgress });
}

/** One for each mode that the tables have. `others` are the source's tables that were not chosen. */
function roundsOf(context: SourceSync, syncs: TableSync[], others: TableSummary[]): Rounds[] {
  const { app, source, notifier, heads, summary, options } = context;
  const unselected = others.map((entry) => tableOf(app, source, entry, context));
  const shared = { app, source, budget: options.budget, syncs, unselected, notifier };
  return syncPointModes
    .filter((mode) => options.takesRounds && syncs.some(({ table }) => table.survey?.resolved?.settings.mode === mode))
    .map((mode) => new Rounds(shared, mode, summary.syncPoints?.[mode], heads?.syncPoints.get(mode)));
}

/** Gives a table its run, if it needs one, once its turn has come. */
function runnerOf({ source, options }: SourceSync): (each: TableSync) => Promise<void> {
  // A table needs no connection while it is busy with storage: about half of the time, and more with few rows.
  const [anyInTurn, largeInTurn] = [5, 2].map((share) => pLimit(source.configuration.maxConnections * share));
  return async (each) => {
    if (!each.needsRun) return;
    const rows = each.table.survey?.observation?.estimatedRows ?? Number.POSITIVE_INFINITY;
    const run = () => anyInTurn(() => each.run());
    await (Number.isFinite(options.budget.rows) || rows <= fewRows ? run() : largeInTurn(run));
    options.onRunEnd?.(each.table.name);
  };
}

/** Reports the table, and gives what is left to do for it in the lake. */
function resultOf({ heads, options }: SourceSync, each: TableSync) {
  const { survey, summary, lake } = each.table;
  const { report, entry } = each.result();
  if (!options.takesRounds && survey?.observation?.allowsRounds) report.awaitsRound = true;
  options.onReport?.(report);
  // A quiet table leaves the lake untouched.
  const hasMoved = survey?.observation && entry.sequence > (summary?.sequence ?? 0);
  const announced = (hasMoved && heads?.tables.get(lake.folder)) || [];
  // Another process may have made a table due meanwhile, which its old entry would undo.
  return { report, entry: survey?.isNotDue ? undefined : entry, announced };
}

async function save(context: SourceSync, entries: TableSummary[], more?: SummaryUpdate): Promise<void> {
  const { app, source, registry, failure } = context;
  // A run in the wrong folder must leave no trace, even if another failure has come before its refusal.
  const isAllowed = await requireGoverningFile(app.lake.store, source.configuration, registry).then(
    () => true,
    (error) => (hasCode(error, "BAD_CONFIG", "BAD_SETTING") ? false : Promise.reject(error)),
  );
  if (!isAllowed) return;
  await updateSummary(app.lake.store, source.name, entries, { ...more, registry, failure });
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

/** Tables that only need their changes go before loads, and small loads before large ones. */
function smallestFirst(tables: Table[]): Table[] {
  const weight = ({ summary, survey }: Table): number =>
    summary?.idle ? 0 : (survey?.observation?.estimatedRows ?? 0);
  return tables.toSorted((a, b) => weight(a) - weight(b));
}
