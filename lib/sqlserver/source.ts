import { batched } from "../core/at-once.ts";
import { asTidemarkError, hasCode, isTransient, shellWord, TidemarkError } from "../core/errors.ts";
import { type Listing, tableIsLocked } from "../core/listing.ts";
import { dayMs } from "../core/runtime.ts";
import { bracket, displayName, type TableName, type TableSchema, tableId } from "../core/schema.ts";
import {
  type AppliedFilter,
  type BlindSpot,
  type HistoryBreak,
  isSameTable,
  type Observation,
  type ObserveRequest,
  type Source,
  type SourceIdentity,
} from "../core/source.ts";
import type { Capture, CaptureMode, Observed, Target } from "./capture-mode.ts";
import { type CatalogColumn, type CatalogDatabase, type CatalogTable, quotedName } from "./catalog.ts";
import { describeTables, listTables } from "./listing.ts";
import { modes } from "./modes/modes.ts";
import { openRound } from "./round.ts";
import { filterColumns } from "./row-filter.ts";
import { withViewRemedy } from "./stale-view.ts";
import { SqlTableReader } from "./table-reader.ts";
import { keyOf, selectedColumns, shapeProblems } from "./table-shape.ts";
import type { Database } from "./wire/database.ts";

/** `database` is called on each use, because work on the lake alone needs no connection string. */
export function sqlServerSource(database: () => Database, close: () => Promise<void>): Source {
  function open({ details }: Observation, schema: TableSchema): SqlTableReader {
    const observed = details as Observed;
    const capture = { ...observed.capture, ...modes[observed.target.settings.mode].open(observed) };
    const { table } = observed.target;
    const connection = table.isView ? withViewRemedy(database(), table.name) : database();
    return new SqlTableReader({ ...observed, connection, capture }, schema);
  }
  const observeTogether = batched((requests: ObserveRequest[]) => observeTables(database(), requests), 2);
  return {
    connect: async () => database().connect(),
    list: async (request) => listTables(database(), request),
    async observe(requests, listing) {
      // Without a log, looking for changes can take a scan of the table, which no other should wait for.
      const isQuick = requests.every(({ table }) => modes[table.settings.mode].keepsLog);
      return isQuick && !listing ? observeTogether(requests) : observeTables(database(), requests, listing);
    },
    open,
    openRound(reads, patienceMs) {
      const parts = reads.map((read) => open(read.observation, read.schema).partOfRound(read));
      return openRound(database(), parts, patienceMs);
    },
    close,
  };
}

export async function observeTables(
  connection: Database,
  requests: ObserveRequest[],
  listing?: Listing,
): Promise<(Observation | TidemarkError)[]> {
  if (requests.length === 0) return [];
  const names = requests.map(({ table }) => table.name);
  const { database, tables, locked } = await describeTables(connection, names, listing);
  const tablesById = new Map(tables.map((table) => [tableId(table.name), table]));
  const lockedIds = new Set(locked.map(tableId));
  const targets = requests.map((request) => {
    const { name } = request.table;
    return lockedIds.has(tableId(name))
      ? tableIsLocked(name)
      : targetOf(database, request, tablesById.get(tableId(name)));
  });
  const captures = new Map<Target, Capture | TidemarkError>();
  const readable = targets.filter((target): target is Target => !(target instanceof TidemarkError));
  for (const kind of new Set(readable.map(kindOf))) {
    const group = readable.filter((target) => kindOf(target) === kind);
    const answers = await probe(modes[group[0].settings.mode], connection, asSeenFrom(group[0], database), group);
    for (const [index, target] of group.entries()) captures.set(target, answers[index]);
  }

  return targets.map((target, index) => {
    if (target instanceof TidemarkError) return target;
    const capture = captures.get(target) as Capture | TidemarkError;
    if (capture instanceof TidemarkError) return capture;
    const observation = observationOf({ database: asSeenFrom(target, database), target, capture }, requests[index]);
    const connectionLosses = Atomics.load(connection.losses, 0);
    return database.fork === undefined ? { ...observation, connectionLosses } : observation;
  });
}

/** Tables of one kind are probed together. */
function kindOf({ settings, table }: Target): string {
  return `${settings.mode} ${table.isInMemory}`;
}

/** A memory-optimized table cannot be read at the snapshot isolation level. */
function asSeenFrom({ table }: Target, database: CatalogDatabase): CatalogDatabase {
  return table.isInMemory ? { ...database, allowsSnapshots: false } : database;
}

function targetOf(
  database: CatalogDatabase,
  { table: { name, settings }, bookmark, digestKey }: ObserveRequest,
  table?: CatalogTable,
): Target | TidemarkError {
  if (!table) return tableIsMissing(database, name);
  // Another table's or another mode's positions mean nothing here.
  const applies = bookmark?.mode === settings.mode && isSameTable(bookmark.identity, table);
  const target = { table, settings, bookmark: applies ? bookmark : undefined, digestKey };
  return shapeProblems(database, target, modes[settings.mode])[0] ?? target;
}

/** Probes tables together, and apart if that fails, so that one table cannot hold up the others. */
async function probe(
  mode: CaptureMode,
  connection: Database,
  database: CatalogDatabase,
  targets: Target[],
): Promise<(Capture | TidemarkError)[]> {
  try {
    return await mode.probe(connection, database, targets);
  } catch (error) {
    // A view whose base column is gone fails as if its schema had just moved, and does so for good.
    if (isTransient(error) && !hasCode(error, "SCHEMA_MOVED")) throw error;
    if (targets.length === 1) return [asTidemarkError(error)];
    const halves = [targets.slice(0, targets.length >> 1), targets.slice(targets.length >> 1)];
    return (await Promise.all(halves.map((half) => probe(mode, connection, database, half)))).flat();
  }
}

function observationOf(observed: Observed, { table, bookmark }: ObserveRequest): Observation {
  const { database, target, capture } = observed;
  const { objectId, createdAt, estimatedRows, isView, isInMemory } = target.table;
  const columns = capture.columns ?? selectedColumns(target);
  // Turning system versioning off and on again is an ALTER too.
  const mayChangeByAlter =
    capture.tracksChanges !== false &&
    (target.settings.mode === "temporal" || [...columns, ...filterColumns(target)].some(mayLoseDetail));
  // With no fork to give it away, a copy that takes the database's place can hold any rows under the same positions.
  const mayChangeByCopy = capture.tracksChanges !== false && database.fork === undefined;
  const alterations = [mayChangeByAlter && target.table.alteredAt, mayChangeByCopy && database.createdAt];
  const identity = {
    database: database.name,
    objectId,
    createdAt,
    beginVersion: capture.beginVersion,
    trackingId: capture.trackingId,
    fork: database.fork,
    databaseCreatedAt: database.createdAt,
  };
  return {
    table,
    columns: columns.flatMap((column) => column.source ?? []),
    excluded: target.table.columns
      .filter(({ name }) => target.settings.exclude.includes(name))
      .map(({ id, name }) => ({ id, name })),
    heldBack: target.table.columns
      .filter((column) => !columns.includes(column) && !target.settings.exclude.includes(column.name))
      .map(({ id, name }) => ({ id, name })),
    key: keyOf(target).map((column) => column.id),
    filter: appliedFilter(target),
    isView,
    identity,
    now: capture.now,
    positionBefore: capture.positionBefore,
    origin: capture.origin,
    broken: bookmark && historyBreak(bookmark.identity, identity, capture),
    mayBeCopy: bookmark && !modes[target.settings.mode].keepsLog && !isSameDatabase(bookmark.identity, identity),
    hasChanges: capture.hasChanges,
    tracksChanges: capture.tracksChanges ?? true,
    missesDeletes: modes[target.settings.mode].missesDeletes,
    allowsRounds: modes[target.settings.mode].allowsRounds?.(database),
    estimatedRows: isView || isInMemory ? undefined : estimatedRows,
    retentionMs: capture.retentionMs,
    blindSpot: mostUrgent(capture.blindSpot, valuesThatDrift(target, columns)),
    alteredAt: alterations
      .filter((date) => typeof date === "string")
      .sort()
      .at(-1),
    modifyDate: capture.tracksChanges === false ? undefined : target.table.alteredAt,
    notes: capture.notes,
    periodStart: columns.find(({ period }) => period === "start")?.id,
    tellsUpdatesFromInserts: capture.tellsUpdatesFromInserts,
    captureFields: capture.captured.map(({ name, parts }) => ({ name, type: parts[0].type })),
    details: observed,
  };
}

function appliedFilter(target: Target): AppliedFilter | undefined {
  const columns = filterColumns(target).map(({ id, typeName, source }) => ({
    id,
    sqlType: source?.sqlType ?? typeName,
    collation: source?.collation,
  }));
  return target.settings.where && { id: target.settings.where.id, columns };
}

function historyBreak(before: SourceIdentity, now: SourceIdentity, capture: Capture): HistoryBreak | undefined {
  const differs = (field: "fork" | "trackingId"): boolean =>
    before[field] !== undefined && now[field] !== undefined && before[field] !== now[field];
  if (differs("fork") && !capture.provesSameHistory) return "database-restored";
  if (!isSameTable(before, now)) return "table-replaced";
  if (capture.broken === "database-restored") return capture.broken;
  if (before.beginVersion !== now.beginVersion || differs("trackingId")) return "tracking-restarted";
  return capture.broken;
}

/** The replicas of an availability group share a fork, but not a date. */
function isSameDatabase(before: SourceIdentity, now: SourceIdentity): boolean {
  if (before.fork !== undefined && now.fork !== undefined) return before.fork === now.fork;
  return (before.databaseCreatedAt ?? now.databaseCreatedAt) === now.databaseCreatedAt;
}

function mostUrgent(own?: BlindSpot, other?: BlindSpot): BlindSpot | undefined {
  return other && !(own && own.verifyEveryMs <= other.verifyEveryMs) ? other : own;
}

function valuesThatDrift(target: Target, columns: CatalogColumn[]): BlindSpot | undefined {
  const volatile = columns.find((column) => column.isVolatile);
  if (volatile)
    return { reason: `the computed column ${volatile.name} can change while its row does not`, verifyEveryMs: dayMs };
  if (target.settings.accept.length > 0) {
    const reason = "what row-level security or masking lets the login see can change without a trace";
    return { reason, verifyEveryMs: dayMs };
  }
  const legacy =
    target.settings.mode !== "compare" && columns.find(({ typeName }) => /^(n?text|image)$/.test(typeName));
  if (!legacy) return undefined;
  return { reason: `UPDATETEXT and WRITETEXT can change ${legacy.name} without a trace`, verifyEveryMs: dayMs };
}

/** Whether a narrower type would round or cut its values, as `bit` does even to a whole number. */
function mayLoseDetail({ typeName, keyOrdinal }: CatalogColumn): boolean {
  return keyOrdinal === 0 && !/^(bit|date|uniqueidentifier|timestamp)$/.test(typeName);
}

function tableIsMissing(database: CatalogDatabase, table: TableName): TidemarkError {
  return new TidemarkError("TABLE_MISSING", {
    message: `${displayName(table)} is not in ${database.name}, or the login has no permission on it. The lake keeps its rows.`,
    remedy: `If it exists: GRANT SELECT ON ${quotedName(table)} TO ${bracket(database.user)}; If it is gone for good, leave it out with \`${tableId(table)}: false\` under \`tables\` in the configuration file, which \`tidemark init\` writes if there is none. To delete its rows too, run \`tidemark remove ${shellWord(tableId(table))}\`.`,
  });
}
