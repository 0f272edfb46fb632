import { resolve as resolvePath } from "node:path";
import {
  defaultSource,
  type Environment,
  loadConfiguration,
  type SourceConfiguration,
} from "../config/configuration.ts";
import { longestGapMs, scheduleOf } from "../config/schedule.ts";
import { findTables, parseTablePattern } from "../config/table-names.ts";
import { invariant, shellWord } from "../core/errors.ts";
import { isResolved, type Listing, type Resolution } from "../core/listing.ts";
import type { Runtime } from "../core/runtime.ts";
import { type TableName, tableId } from "../core/schema.ts";
import type { CaptureModeName } from "../core/settings.ts";
import type { Store } from "../core/store.ts";
import { systemRuntime } from "../core/system-runtime.ts";
import { emptyRegistry, type RegisteredTable } from "../log/registry.ts";
import { otherSourceFolders } from "../log/summary.ts";
import { openParquet } from "../parquet/parquet.ts";
import { type Examination, type ExamineRequest, examineDatabase } from "../sqlserver/advice/examine.ts";
import { type Finding, problemFrom } from "../sqlserver/advice/finding.ts";
import type { Principal } from "../sqlserver/advice/principal.ts";
import { administratorScript } from "../sqlserver/advice/script.ts";
import type { Suggestion } from "../sqlserver/advice/suggest-mode.ts";
import { locateLake } from "../store/lake-location.ts";
import { type AppOptions, appSource, openLakeStore } from "./app.ts";
import {
  isAtHome,
  type Records,
  readRecords,
  refuseOtherDatabase,
  requireGoverningFile,
  resolveSource,
  tablesIn,
} from "./registration.ts";
import { unsyncedTables } from "./remove.ts";

export interface Diagnosis {
  /** False when there is a problem. Warnings do not count. */
  healthy: boolean;
  findings: (Omit<Finding, "setup"> & { source?: string })[];
  tables: TableAdvice[];
  /** Empty when an administrator has nothing to do. */
  script: string;
}

export interface TableAdvice {
  source: string;
  table: string;
  /** Absent when the table is not chosen. */
  mode?: CaptureModeName;
  suggested?: Suggestion["settings"];
  reason?: string;
  isUntracked?: boolean;
}

export interface DoctorOptions extends AppOptions {
  principal?: Principal;
  /** Names or patterns of tables to set up even if that could hurt the application. */
  force?: string[];
}

/** Checks everything that a sync needs. No failed check keeps another from running, so it does not open an `App`. */
export async function doctor(env: Environment, options: DoctorOptions): Promise<Diagnosis> {
  const findings: Diagnosis["findings"] = [];
  const attempt = <T>(check: Promise<T>, source?: string): Promise<T | undefined> =>
    check.catch((error) => void findings.push({ source, ...problemFrom(error) }));

  const configuration = await attempt(loadConfiguration(env, options.cwd ?? process.cwd()));
  findings.push(...hashKeyFindings(configuration?.hashKey));
  const gapMs = (await attempt(longestGapMs(scheduleOf(env)))) ?? 0;
  const store = await attempt(openAndTryLake(env, options));
  if (store && configuration) findings.push(...((await attempt(strayFindings(store, configuration.sources))) ?? []));

  const forced = (options.force ?? []).map((text) => ({ text, pattern: parseTablePattern(text) }));
  const isForced = (table: TableName): boolean => forced.some(({ pattern }) => findTables(pattern, [table]).length > 0);
  const examined: (Examination & { source: string })[] = [];
  for (const source of sourcesToExamine(env, configuration?.sources)) {
    const records = store && (await attempt(readRecords(store, source.name), source.name));
    const { registry = emptyRegistry, summary = new Map() } = records ?? {};
    const isInLake = records && configuration?.sources.length;
    // Without the file, advice on the tables would be to let in what it hides.
    const lacksFile =
      isInLake &&
      !(await attempt(
        requireGoverningFile(store, source, registry).then(() => true),
        source.name,
      ));
    let unsynced: RegisteredTable[] = [];
    const resolveListing = async (listing: Listing): Promise<Resolution[]> => {
      if (source.nothingChosen) throw source.nothingChosen;
      const resolved = await source.resolve({ listing, registry, known: tablesIn(summary) });
      unsynced = unsyncedTables(resolved.registry, resolved.tables, listing);
      return resolved.tables;
    };
    const resolve = configuration && !lacksFile ? resolveListing : undefined;
    const examination = await attempt(examine(source, options, { resolve, gapMs, isForced }), source.name);
    findings.push(...(await notifyFindings(source, examination)).map((it) => ({ source: source.name, ...it })));
    if (!examination) continue;
    if (isInLake && examination.chosen.length > 0 && registry.tables.length > 0 && !isAtHome(registry, source)) {
      const isOwn = await attempt(requireOwnDatabase(store, source, records, options), source.name);
      // What it lacks says nothing of the lake's own database.
      if (!isOwn) continue;
    }
    examined.push({ ...examination, source: source.name });
    const own = [
      ...examination.findings,
      ...examination.chosen.flatMap(heldBackFindings),
      ...unsynced.map(unsyncedFinding),
      ...(store ? polarsFindings(lakePathOf(env, options), examination.chosen) : []),
    ];
    findings.push(...own.map(({ setup: _, ...finding }) => ({ source: source.name, ...finding })));
  }
  const chosen = examined.flatMap((examination) => examination.chosen.map(({ name }) => name));
  findings.push(...forced.filter(({ pattern }) => findTables(pattern, chosen).length === 0).map(nothingToForce));

  // A connection string that names the only source fails once as configuration and once as a connection.
  const distinct = findings.filter(
    (finding) => finding.code !== "BAD_SETTING" || finding === findings.find((f) => f.message === finding.message),
  );
  return {
    healthy: findings.every(({ severity }) => severity !== "problem"),
    findings: distinct,
    tables: examined.flatMap(adviceOnTables),
    script: administratorScript(examined),
  };
}

function sourcesToExamine(env: Environment, configured?: SourceConfiguration[]): SourceConfiguration[] {
  if (configured?.length) return configured;
  // A file that cannot be read may well name other settings than TIDEMARK_SQL.
  return configured || env.TIDEMARK_SQL ? [defaultSource("TIDEMARK_SQL", env)] : [];
}

async function examine(
  configuration: SourceConfiguration,
  { principal, ...options }: DoctorOptions,
  request: ExamineRequest,
): Promise<Examination> {
  const { database, source } = appSource(configuration, undefined, options);
  try {
    return await examineDatabase(database(), { ...request, principal });
  } finally {
    await source.close();
  }
}

async function requireOwnDatabase(
  store: Store,
  configuration: SourceConfiguration,
  records: Records,
  options: AppOptions,
): Promise<true> {
  const lake = { store, parquet: openParquet(), runtime: options.runtime ?? systemRuntime };
  const source = appSource(configuration, undefined, options);
  try {
    refuseOtherDatabase((await resolveSource(lake, source, records)).tables);
    return true;
  } finally {
    await Promise.all([source.source.close(), lake.parquet.close()]);
  }
}

async function openAndTryLake(env: Environment, options: AppOptions): Promise<Store> {
  const store = await openLakeStore(env, options);
  await tryEachRight(store, options.runtime ?? systemRuntime);
  return store;
}

/** A role or a SAS can lack any one of these. */
async function tryEachRight(store: Store, runtime: Runtime): Promise<void> {
  const path = `_doctor-${runtime.newId()}`;
  await store.createIfAbsent(path, Buffer.from("tidemark doctor"));
  try {
    invariant(await store.read(path), "the lake returns a file that was just written");
    await store.list(`${path}-folder`)[Symbol.asyncIterator]().next();
  } finally {
    await store.delete(path);
  }
}

/** A renamed source leaves its folder behind, where no later `exclude` or `hash` reaches. */
async function strayFindings(store: Store, sources: SourceConfiguration[]): Promise<Finding[]> {
  const names = sources.map(({ name }) => name);
  if (names.length === 0) return [];
  return (await otherSourceFolders(store, names)).map((folder) => ({
    severity: "warning",
    code: "SOURCE_NOT_CONFIGURED",
    message: `The lake's folder ${folder} belongs to no configured source, so nothing in it is updated, hidden or purged.`,
    remedy: `If its source was renamed, restore the name. Unless another app owns it, \`tidemark remove --source ${shellWord(folder)}\` deletes it.`,
    statements: [],
  }));
}

async function notifyFindings(source: SourceConfiguration, examination?: Examination): Promise<Finding[]> {
  if (!source.notify) return [];
  const { coverageFindings, settingFindings } = await import("./notifier.ts");
  const { chosen = [], outsideRounds = [] } = examination ?? {};
  const tables = chosen.map((table) => ({ table: tableId(table.name), isCovered: !outsideRounds.includes(table) }));
  return [...settingFindings(source.notify()), ...coverageFindings(tables)];
}

function unsyncedFinding({ name, folder }: RegisteredTable): Finding {
  return {
    severity: "warning",
    code: "TABLE_NOT_SYNCED",
    table: tableId(name),
    message: `Nothing syncs the lake's folder ${folder} any more, so its rows stay as they were.`,
    remedy: `To delete it, run \`tidemark remove ${shellWord(tableId(name))}\`.`,
    statements: [],
  };
}

/** A table that waits as a whole is a problem already. */
function heldBackFindings(table: Resolution): Finding[] {
  return (isResolved(table) ? table.waiting : []).map(({ message }) => ({
    severity: "warning",
    code: "APPROVAL_NEEDED",
    table: tableId(table.name),
    message,
    remedy: "Exclude or hash it, or let it in with `tidemark approve`.",
    statements: [],
  }));
}

function lakePathOf(env: Environment, { defaultLake }: AppOptions): string {
  if (!env.TIDEMARK_LAKE && !defaultLake) return "";
  const location = locateLake({ lake: env.TIDEMARK_LAKE, storage: env.TIDEMARK_STORAGE, defaultLake });
  return location.kind === "folder" ? resolvePath(location.path) : location.prefix;
}

const escapedInUrls = /[^!-~]|[#%]/;

function polarsFindings(lakePath: string, tables: Resolution[]): Finding[] {
  const hasDeletionVectors = (table: Resolution) => isResolved(table) && table.settings.deletionVectors !== false;
  if (!escapedInUrls.test(lakePath) || !tables.some(hasDeletionVectors)) return [];
  return [
    {
      severity: "warning",
      code: "PATH_MISLEADS_POLARS",
      message:
        "The lake's path has a space, or another character that a URL escapes. Polars 2.2.0 can then ignore deletion vectors, and show deleted and outdated rows with no error.",
      remedy:
        "If Polars reads the lake, move it to a path without one, or set `deletionVectors: false` for its tables.",
      statements: [],
    },
  ];
}

function nothingToForce({ text }: { text: string }): Finding {
  return {
    severity: "problem",
    code: "UNKNOWN_TABLE",
    message: `--force ${text} matches no table with a key that the configuration allows.`,
    remedy: "Write SCHEMA.TABLE or a pattern, without the source's name.",
    statements: [],
  };
}

function hashKeyFindings(key?: string): Finding[] {
  if (key === undefined || key.length >= 32) return [];
  return [
    {
      severity: "warning",
      code: "HASH_KEY_WEAK",
      message: "TIDEMARK_HASH_KEY is shorter than 32 characters. Whoever guesses it can test guesses at hashed values.",
      remedy:
        "Use the output of `openssl rand -hex 32`. A new key needs `tidemark approve`, and reloads the tables that hash.",
      statements: [],
    },
  ];
}

function adviceOnTables({ source, chosen, suggestions }: Examination & { source: string }): TableAdvice[] {
  const advice = new Map<string, TableAdvice>();
  const add = (table: TableName, facts: Partial<TableAdvice>) =>
    advice.set(tableId(table), { source, table: tableId(table), ...advice.get(tableId(table)), ...facts });
  for (const table of chosen) add(table.name, { mode: isResolved(table) ? table.settings.mode : table.mode });
  for (const { table, settings, ...why } of suggestions) add(table.name, { suggested: settings, ...why });
  return [...advice.values()];
}
