// Holds a source against its registry: whether this is the database that the lake came from, and what may be read of it.
import type { SourceConfiguration } from "../config/configuration.ts";
import type { Approval, Slip } from "../config/consent.ts";
import { isSameObject } from "../config/folders.ts";
import { foldCase } from "../config/table-names.ts";
import { mapAtOnce } from "../core/at-once.ts";
import { hasCode, isTransient, TidemarkError } from "../core/errors.ts";
import { isResolved, type Listing, type Resolution } from "../core/listing.ts";
import { type TableName, tableId } from "../core/schema.ts";
import type { Store } from "../core/store.ts";
import { bookmarkOf } from "../engine/transitions.ts";
import type { Heads } from "../log/heads.ts";
import { folderName } from "../log/paths.ts";
import { foldersOf, hiddenNamesOf, type Registry, readRegistry, updateRegistry } from "../log/registry.ts";
import { registryFromManifests } from "../log/registry-upgrade.ts";
import { readSummary, type Summary } from "../log/summary.ts";
import { type Lake, tableLake } from "../log/table-lake.ts";
import type { AppSource } from "./app.ts";

/** What the lake has on a source. The summary's tables have the names that the registry gives their folders. */
export interface Records {
  registry: Registry;
  summary: Summary;
}

/** A listing that is under way anyway saves asking whether the summary's copy of the registry is the newest. */
export async function readRecords(store: Store, source: string, heads?: Promise<Heads | undefined>): Promise<Records> {
  const [stored, listed] = await Promise.all([readSummary(store, source), heads]);
  const copy = stored.registry;
  const registry =
    copy && copy.sequence === listed?.registry ? copy : await registryIn(store, folderName(source), copy);
  return { registry, summary: underPresentNames(stored, registry) };
}

async function registryIn(store: Store, sourceFolder: string, copy?: Registry): Promise<Registry> {
  return (await readRegistry(store, sourceFolder, copy)) ?? registryFromManifests(store, sourceFolder);
}

function underPresentNames(stored: Summary, { tables }: Registry): Summary {
  const owners = new Map(tables.flatMap((table) => foldersOf(table).map((folder) => [folder, table])));
  const { syncPoints, failure, writesBefore } = stored;
  const summary: Summary = Object.assign(new Map(), { syncPoints, failure, writesBefore });
  for (const entry of [...stored.values()].sort((a, b) => a.checkedAtMs - b.checkedAtMs)) {
    const { name, folder = entry.folder } = owners.get(entry.folder) ?? {};
    // One that has manifests and is not registered has been removed since.
    const table = name ?? (entry.sequence === 0 ? entry.table : undefined);
    if (table)
      summary.set(tableId(table), { ...entry, table, ...(folder !== entry.folder && { folder, idle: undefined }) });
  }
  return summary;
}

/** The tables that are being synced, and have a manifest. */
export function tablesIn(summary: Summary): TableName[] {
  return [...summary.values()].filter(({ sequence }) => sequence > 0).map(({ table }) => table);
}

export interface ResolvedSource extends Records {
  listing: Listing;
  tables: Resolution[];
}

/** Writes nothing. No row of these tables may go to the lake until `register` has written the registry that it gives. */
export async function resolveSource(
  lake: Lake,
  source: AppSource,
  records: Records,
  isApproved?: Approval,
): Promise<ResolvedSource> {
  const { configuration } = source;
  const { registry, summary } = records;
  const { database } = configuration.connection();
  const address = addressOf(configuration);
  await requireGoverningFile(lake.store, configuration, registry);

  const lakeTables = { registry, known: tablesIn(summary) };
  const listing = await source.source.list(configuration.listRequest(lakeTables));
  const { tables, registry: resolved } = await configuration.resolve({ ...lakeTables, listing, isApproved });
  // A lake that does not know its address may have moved too, and there a restore looks just the same.
  const continues = isAtHome(registry, configuration) || (await continuesHistory(lake, source, registry, tables));
  // Tables that cannot be asked have their own errors, which say more if they are the very ones that the lake knows.
  const isUntold = continues === undefined && !registry.address && hasKnownTable(registry, listing);
  const slip =
    continues || isUntold
      ? await otherSourceName(lake.store, configuration, registry)
      : otherDatabase(registry, `${database} at ${address}`);
  if (slip && !tables.some(({ name }) => isApproved?.(name, slip.waiting))) {
    const { waiting, error } = slip;
    return {
      ...records,
      listing,
      tables: tables.map(({ name, folder }) => ({ name, folder, error, waiting: [waiting] })),
    };
  }
  const next = {
    ...resolved,
    database,
    address: isUntold ? undefined : address,
    isGoverned: configuration.isFromFile || undefined,
  };
  return { listing, tables, registry: next, summary: underPresentNames(summary, next) };
}

export function isAtHome(registry: Registry, source: SourceConfiguration): boolean {
  return registry.address === addressOf(source) && isOfDatabase(registry, source.connection().database);
}

function addressOf(source: SourceConfiguration): string {
  const { server, instance, port } = source.connection();
  return foldCase(instance && !port ? `${server}\\${instance}` : `${server},${port}`);
}

export function refuseOtherDatabase(tables: Resolution[]): void {
  for (const table of tables) if (!isResolved(table) && hasCode(table.error, "OTHER_DATABASE")) throw table.error;
}

/** Writes the registry that `attempt` gives. It is asked again if another writer came first. */
export async function register<Result extends Records>(
  store: Store,
  { name }: AppSource,
  records: Records,
  attempt: (records: Records) => Promise<Result>,
): Promise<Result> {
  let result!: Result;
  const registry = await updateRegistry(store, folderName(name), records.registry, async (before) => {
    result = await attempt({ registry: before, summary: underPresentNames(records.summary, before) });
    const { isGoverned, database = "" } = result.registry;
    // Other sources are looked at only when one is new or has changed, so the later of two tells the other.
    if (isGoverned && !(before.isGoverned && isRegisteredFor(before, database))) {
      for (const [folder, other] of await othersOfDatabase(store, name, database)) {
        await updateRegistry(store, folder, other, (it) => ({ ...it, isGoverned }));
      }
    }
    return result.registry;
  });
  return { ...result, registry };
}

/** A run that finds no file would load the columns that the file hides. */
export async function requireGoverningFile(
  store: Store,
  source: SourceConfiguration,
  registry: Registry,
): Promise<void> {
  if (source.isFromFile) return;
  const { database } = source.connection();
  const others = isRegisteredFor(registry, database) ? [] : await othersOfDatabase(store, source.name, database);
  if (registry.isGoverned || others.some(([, other]) => other.isGoverned)) throw fileMissing(database);
}

/** The registries of the source's database, under any name, that a configuration file governs. */
export async function governedRegistries(store: Store, source: SourceConfiguration): Promise<Registry[]> {
  const others = await othersOfDatabase(store, source.name, source.connection().database);
  const own = await registryIn(store, folderName(source.name));
  return [own, ...others.map(([, other]) => other)].filter(({ isGoverned }) => isGoverned);
}

/** By their folders. */
async function othersOfDatabase(store: Store, source: string, database: string): Promise<[string, Registry][]> {
  const folders = (await store.topFolders()).filter((folder) => /^\w+$/.test(folder) && folder !== folderName(source));
  const others = await mapAtOnce(
    folders,
    async (folder): Promise<[string, Registry]> => [folder, await registryIn(store, folder)],
  );
  return others.filter(([, other]) => other.database && isOfDatabase(other, database));
}

function isRegisteredFor(registry: Registry, database: string): boolean {
  return registry.sequence > 0 && isOfDatabase(registry, database);
}

function isOfDatabase(registry: Registry, database: string): boolean {
  return foldCase(registry.database ?? database) === foldCase(database);
}

function hasKnownTable(registry: Registry, listing: Listing): boolean {
  return registry.tables.some((known) => listing.tables.some((table) => isSameObject(known, table)));
}

/**
 * As after a failover. Undefined when no table can be asked.
 * It goes by the manifests, because a summary may describe just the state that a copy is in.
 */
async function continuesHistory(
  lake: Lake,
  source: AppSource,
  registry: Registry,
  chosen: Resolution[],
): Promise<boolean | undefined> {
  const heads = await mapAtOnce(registry.tables, ({ name, folder }) =>
    tableLake(lake, source.name, name, folder)
      .log.head()
      .catch((error) => (hasCode(error, "MANIFEST_DAMAGED", "TABLE_MOVING") ? null : Promise.reject(error))),
  );
  if (heads.every((head) => head === undefined)) return true;
  const states = new Map(registry.tables.map(({ folder }, index) => [folder, heads[index]?.state]));
  const requests = chosen.filter(isResolved).flatMap((table) => {
    const state = states.get(table.folder);
    return state ? [{ table, bookmark: { ...bookmarkOf(state), isMidLoad: false } }] : [];
  });
  const answers = await source.source.observe(requests);
  const observed = answers.flatMap((answer) => (answer instanceof TidemarkError ? [] : [answer]));
  // Single tables may well have been truncated or replaced meanwhile.
  if (observed.some(({ broken }) => broken === "database-restored")) return false;
  if (observed.some(({ broken, mayBeCopy }) => !broken && !mayBeCopy)) return true;
  const passing = answers.find(isTransient);
  if (passing) throw passing;
  return observed.length > 0 ? false : undefined;
}

/** Another file that names the database otherwise would start a second folder, with all that the first one keeps out. */
async function otherSourceName(store: Store, source: SourceConfiguration, own: Registry): Promise<Slip | undefined> {
  if (own.address || own.tables.length > 0 || !source.isFromFile) return undefined;
  const { database } = source.connection();
  const inFile = source.fileSources.map(folderName);
  const [folder] =
    (await othersOfDatabase(store, source.name, database)).find(
      ([folder, other]) => !inFile.includes(folder) && keepsAnythingOut(other),
    ) ?? [];
  if (!folder) return undefined;
  const message = `The lake has ${database} as the source ${folder}, which keeps tables, columns or rows out. ${source.name} would be a second copy, with its own settings.`;
  const remedy = `Use the file that names it ${folder}. If both are meant, run \`tidemark approve\`.`;
  return {
    waiting: { reason: "other-source-name", message },
    error: new TidemarkError("APPROVAL_NEEDED", { message, remedy }),
  };
}

function keepsAnythingOut({ tables, leftOut }: Registry): boolean {
  return leftOut !== undefined || hiddenNamesOf(tables).length > 0 || tables.some(({ filterId }) => filterId);
}

function otherDatabase({ database, address }: Registry, reached: string): Slip {
  const origin = address ? `${database} at ${address}` : database;
  const message = `The lake comes from ${origin}, but the connection leads to ${reached}, which does not continue its history.`;
  const remedy = "Correct the connection string. If the source has moved or was restored, run `tidemark approve`.";
  return {
    waiting: {
      reason: "other-database",
      message: `${message} Every table of the source would take its rows from there.`,
    },
    error: new TidemarkError("OTHER_DATABASE", { message, remedy }),
  };
}

function fileMissing(database: string): TidemarkError {
  return new TidemarkError("BAD_CONFIG", {
    message: `${database} is synced into this lake with a configuration file, and no such file was found.`,
    remedy:
      "Run the command in the folder that has tidemark.yaml, or set TIDEMARK_CONFIG. To undo the file's settings, remove them from it.",
  });
}
