// Finds the tables that a command is about, and starts runs on them.
import { defaultSource } from "../config/configuration.ts";
import { mapAtOnce } from "../core/at-once.ts";
import type { Budget } from "../core/budget.ts";
import { asTidemarkError, isTransient, TidemarkError } from "../core/errors.ts";
import { isResolved, type Listing, type ResolvedTable, type Waiting } from "../core/listing.ts";
import { minuteMs } from "../core/runtime.ts";
import { type TableName, tableId } from "../core/schema.ts";
import type { CaptureModeName } from "../core/settings.ts";
import type { Observation, ObserveRequest } from "../core/source.ts";
import { emptyTally, type Tally, tallying } from "../engine/events.ts";
import { type Goal, refuse } from "../engine/plan/types.ts";
import { type RunOptions, type RunResult, runTable } from "../engine/run.ts";
import { Session, type TableJob } from "../engine/session.ts";
import type { Manifest } from "../log/manifest.ts";
import { clearFormerFolders } from "../log/move.ts";
import { olderFolders, type Registry } from "../log/registry.ts";
import { checksumOf } from "../log/sealed-json.ts";
import { discoverSources, type TableSummary } from "../log/summary.ts";
import { type TableLake, tableLake } from "../log/table-lake.ts";
import { type App, type AppSource, appSource, loadDestinations, requireSources } from "./app.ts";
import { hideInOlderFolders } from "./older-folders.ts";
import { type Records, readRecords, register, resolveSource } from "./registration.ts";
import {
  nameForUsers,
  type Selection,
  selectResolved,
  selectSources,
  selectTables,
  type TableRef,
  type TableSelector,
  theOnly,
} from "./table-selection.ts";

export interface Table {
  /** As a user would type it. */
  name: string;
  ref: TableRef;
  source: AppSource;
  lake: TableLake;
  summary?: TableSummary;
  /** Absent when the table was found in the lake alone. */
  survey?: Survey;
  syncPointAt?: string;
  /** The summary calls it idle, and the listing before the survey showed nothing newer. */
  isIdleInLake?: boolean;
}

/** What the source and the configuration said of a table. Without `resolved`, nothing of it can be read. */
interface Survey {
  atMs: number;
  resolved?: ResolvedTable;
  observation?: Observation;
  waiting?: Waiting[];
  error?: TidemarkError;
  mode?: CaptureModeName;
  /** Of all that makes it due before its time. */
  fingerprint?: string;
  /** Then it has not been observed. */
  isNotDue?: boolean;
}

/** Picks the tables that need no observation. */
type PassesOver = (table: Table) => boolean;

export function tableOf(
  app: App,
  source: AppSource,
  { table, folder }: { table: TableName; folder: string },
  { summary, registry }: Records,
  survey?: Survey,
): Table {
  const ref = { source: source.name, table };
  const entry = summary.get(tableId(table));
  return {
    name: nameForUsers(ref, app.sources.length),
    ref,
    source,
    lake: { ...tableLake(app.lake, source.name, table, folder), ...otherFolders(registry, folder) },
    summary: entry?.folder === folder ? entry : undefined,
    survey,
  };
}

function otherFolders(registry: Registry, folder: string): Partial<TableLake> {
  const { move, formerFolders } = registry.tables.find((table) => table.folder === folder) ?? {};
  return { move, formerFolders, olderFolders: olderFolders(registry, folder) };
}

/** Asks no source. */
export async function lakeTables(app: App, selectors?: TableSelector[]): Promise<Table[]> {
  return (await lakeContents(app, selectors)).tables;
}

/** With the failures of those tables' sources. */
export async function lakeContents(app: App, selectors?: TableSelector[]) {
  const sources = await sourcesInLake(app);
  const found = await Promise.all(
    selectSources(sources, selectors).map(async ({ source, selectors }) => {
      const records = await readRecords(app.lake.store, source.name);
      const entries = [...records.summary.values()];
      const selected = new Set(
        selectTables(
          selectors,
          entries.map(({ table }) => table),
        ),
      );
      const tables = entries
        .filter(({ table }) => selected.has(table))
        .map((entry) => tableOf({ ...app, sources }, source, entry, records));
      const { failure } = records.summary;
      return { tables, errors: failure ? [{ source: source.name, ...failure }] : [] };
    }),
  );
  const tables = found.flatMap(({ tables }) => tables).sort((a, b) => (a.name < b.name ? -1 : 1));
  return { tables, errors: found.flatMap(({ errors }) => errors) };
}

export async function lakeTable(app: App, selector: TableSelector): Promise<Table> {
  return theOnly(await lakeTables(app, [selector]));
}

/** Also finds a table that is left out, which the summary forgets. */
export async function registeredTable(app: App, ref: TableRef): Promise<Table> {
  const [{ source }] = selectSources(requireSources(app), [ref]);
  const records = await readRecords(app.lake.store, source.name);
  const { tables } = records.registry;
  const [table] = selectTables(
    [ref.table],
    tables.map(({ name }) => name),
  );
  const [{ folder }] = tables.filter(({ name }) => name === table);
  return tableOf(app, source, { table, folder }, records);
}

/** Without a connection string there is no database to name the source after, so the lake is asked. */
async function sourcesInLake(app: App): Promise<AppSource[]> {
  if (app.sources.length > 0) return app.sources;
  const names = await discoverSources(app.lake.store);
  return requireSources({ ...app, sources: names.map((name) => appSource(defaultSource(name))) });
}

/** With `isTrial` nothing is written, so the tables must not be synced. */
export async function sourceTables(app: App, selectors?: TableSelector[], { isTrial = false } = {}): Promise<Table[]> {
  const found = await mapAtOnce(selectSources(requireSources(app), selectors), async (selection) =>
    (isTrial ? survey : surveySource)(app, selection, await readRecords(app.lake.store, selection.source.name)),
  );
  return found.flatMap(({ tables }) => tables);
}

type Surveyed = Records & { tables: Table[] };

/** Brings the registry up to date too, except that a source of which nothing can be read does not get one. */
export function surveySource(
  app: App,
  selection: Selection,
  records: Records,
  passesOver?: PassesOver,
): Promise<Surveyed> {
  return register(app.lake.store, selection.source, records, async (before) => {
    const surveyed = await survey(app, selection, before, passesOver);
    const isInVain = before.registry.tables.length === 0 && surveyed.tables.every(obstacleTo);
    return isInVain ? { ...before, tables: surveyed.tables } : surveyed;
  });
}

/** Resolves the source's tables, and observes each against its bookmark in the summary. */
async function survey(app: App, selection: Selection, before: Records, passesOver?: PassesOver): Promise<Surveyed> {
  const atMs = app.lake.runtime.nowMs();
  const { listing, tables: all, ...records } = await resolveSource(app.lake, selection.source, before);
  const chosen = await selectResolved(selection, all, listing.tables, records.registry);
  if (chosen.length === 0) throw selection.source.configuration.nothingChosen ?? listing.nothingToSync;
  const requests: (ObserveRequest & { survey: Survey })[] = [];
  const tables = chosen.map((it) => {
    const chosenAs = isResolved(it)
      ? { resolved: it, mode: it.settings.mode, fingerprint: scheduleFingerprint(it, listing) }
      : { mode: it.mode, error: it.error };
    const survey: Survey = { atMs, ...chosenAs, waiting: it.waiting };
    const table = tableOf(app, selection.source, { table: it.name, folder: it.folder }, records, survey);
    survey.isNotDue = passesOver?.(table);
    if (isResolved(it) && !survey.isNotDue)
      requests.push({ table: it, bookmark: table.summary?.idle?.bookmark, survey });
    return { ...table, syncPointAt: survey.mode && records.summary.syncPoints?.[survey.mode]?.at };
  });
  const answers = await selection.source.source.observe(requests, listing);
  for (const [index, answer] of answers.entries()) {
    Object.assign(
      requests[index].survey,
      answer instanceof TidemarkError ? { error: answer } : { observation: answer },
    );
  }
  return { ...records, tables };
}

/** Undefined for a table with no schedule. An edit, such as one that hides a column, must not wait for the interval. */
function scheduleFingerprint({ settings, waiting }: ResolvedTable, listing: Listing): string | undefined {
  if (!settings.everyMs && !settings.heavyWork) return undefined;
  // This checksum is quick enough to test guesses at a filter's literal with.
  return checksumOf([{ ...settings, where: settings.where?.id }, waiting, listing.retentionMs]);
}

export function headOf(table: Table): Promise<Manifest | undefined> {
  const { lake, summary, survey } = table;
  // Its changes are about to be committed, and that meets any manifest which has come since.
  const isTrusted = wasJustIdle(table) && survey?.observation?.hasChanges;
  return lake.log.head(summary?.sequence, summary?.schemaSequence, isTrusted);
}

function wasJustIdle({ lake, survey, isIdleInLake }: Table): boolean {
  return isIdleInLake === true && lake.runtime.nowMs() - (survey?.atMs ?? 0) < minuteMs;
}

/** `isNew` says that it has just been found to have no manifest. */
export async function jobOf(table: Table, isNew = false): Promise<TableJob> {
  const { destinationOf } = await loadDestinations();
  const { name, lake, source, summary, survey, syncPointAt } = table;
  const { resolved } = survey ?? {};
  const { onLane, warmUpLanes } = source;
  const settings = resolved?.settings ?? source.configuration.lakeSettings(lake.table);
  const origin = resolved && { source: source.source, table: resolved };
  const lastSeen = { version: summary?.deltaVersion ?? -1, isIdle: isNew || wasJustIdle(table) };
  const knowledge = { hash: origin?.source.hash, observation: survey?.observation, lastSeen };
  const destination = destinationOf(lake, { ...settings, ...knowledge });
  return { name, lake, settings, origin, destination, syncPointAt, onLane, warmUpLanes };
}

type TableOptions = Pick<RunOptions, "budget" | "claims" | "onProgress" | "tally">;

/** For a round. It has the survey's observation, if that fits its head. */
export async function sessionOn(
  table: Table,
  options: TableOptions & { tally: Tally },
  known?: Manifest,
): Promise<Session> {
  const head = known ?? (await headOf(table));
  const observation = known ? undefined : observationFor(table, head);
  const emit = tallying(options.tally, options.onProgress);
  return new Session(await jobOf(table), options.budget, emit, head, observation && { observation });
}

/** Never throws: whatever goes wrong ends this table's run alone. It goes on from `session`, if a round has left one. */
export async function runOn(table: Table, goal: Goal, options: TableOptions, session?: Session): Promise<RunResult> {
  const { lake, summary, survey } = table;
  const obstacle = obstacleTo(table);
  try {
    const head = session ? session.newest : obstacle && !summary?.sequence ? undefined : await headOf(table);
    const job = session?.job ?? (await jobOf(table, !head));
    const seen = session
      ? { source: session.sourceFacts, hasJustCommitted: session.hasJustCommitted }
      : { observation: observationFor(table, head) };
    const known = { head, ...seen, obstacle, wasIdle: summary?.idle !== undefined };
    const filesUncheckedMs = head ? lake.runtime.nowMs() - (summary?.filesCheckedAtMs ?? 0) : 0;
    const run = await runTable(job, goal, {
      ...options,
      budget: withinConnections(table, options.budget),
      ...known,
      filesUncheckedMs,
    });
    lake.held?.noteRun(lake, run.head?.sequence);
    const { hasCheckedFiles, maintained, commits } = run.tally;
    const hasTidied = !options.budget.isTrial && (hasCheckedFiles || maintained || commits.purged);
    if (hasTidied) await clearFormerFolders(lake, options.budget.deadline);
    const observation = run.observation ?? survey?.observation;
    const reachesOlder = goal.kind === "hide" || (goal.kind === "sync" && observation);
    const { tally: _, ...forOlder } = options;
    return reachesOlder ? await hideInOlderFolders(job, observation, run, forOlder) : run;
  } catch (failure) {
    return { ending: refuse(obstacle ?? asTidemarkError(failure)), tally: options.tally ?? emptyTally() };
  }
}

/** A lane that waits for a connection would only hold its claim. Two can take turns at one. */
function withinConnections({ source }: Table, budget: Budget): Budget {
  return { ...budget, lanes: Math.min(budget.lanes, Math.max(source.configuration.maxConnections, 2)) };
}

/** What may pass is left to the run, which looks again. */
function obstacleTo({ survey }: Table): TidemarkError | undefined {
  return survey?.resolved && isTransient(survey.error) ? undefined : survey?.error;
}

/** The survey saves an observation if it was judged against this very head, and not long ago. */
function observationFor({ lake, summary, survey }: Table, head?: Manifest): Observation | undefined {
  const fits = head ? summary?.idle && summary.sequence === head.sequence : !summary?.idle;
  return fits && survey && lake.runtime.nowMs() - survey.atMs < minuteMs ? survey.observation : undefined;
}
