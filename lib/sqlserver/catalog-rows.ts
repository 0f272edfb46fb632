import type { ListedTable } from "../core/listing.ts";
import { dayMs, hourMs, minuteMs } from "../core/runtime.ts";
import { type TableName, tableId } from "../core/schema.ts";
import {
  type Catalog,
  type CatalogColumn,
  type CatalogDatabase,
  type CatalogTable,
  type CatalogTrigger,
  isLogTable,
  logTableOf,
  quotedName,
} from "./catalog.ts";
import { describeType } from "./types/column-type.ts";
import { type Row, rowsWith } from "./wire/statement.ts";

/** Reads the answer to `catalogQuery` about these names. */
export function catalogFrom(rows: Row[], names: TableName[]): Catalog {
  const histories = rowsWith<{ versionedId: number; canReadHistory: number | null }>(rows, "versionedId");
  const barred = new Set(histories.filter((row) => row.canReadHistory !== 1).map((row) => row.versionedId));
  const tables = new Map(
    rowsWith<TableRow>(rows, "tableName").map((row) => [row.objectId, tableFrom(row, !barred.has(row.objectId))]),
  );
  for (const row of rowsWith<ColumnRow>(rows, "typeName")) tables.get(row.objectId)?.columns.push(columnFrom(row));
  for (const row of rowsWith<TriggerRow>(rows, "isDisabled")) {
    tables.get(row.tableId)?.triggers.push({ ...row, alteredAt: row.alteredAt.toISOString() });
  }
  const locks = new Set(rowsWith<{ lockedName: string }>(rows, "lockedName").map((row) => row.lockedName));
  const isLocked = (name: TableName): boolean => [name, logTableOf(name)].some((it) => locks.has(quotedName(it)));

  // A table that was dropped between the two queries has no columns, and would seem to have lost its key.
  const present = [...tables.values()].filter(({ columns }) => columns.length > 0);
  const byId = new Map(present.map((table) => [tableId(table.name), table]));
  const probes = Object.assign(
    {},
    ...["fork", "commits", "versionBefore"].flatMap((it) => rowsWith<ProbeRow>(rows, it as keyof ProbeRow)),
  );
  return {
    database: databaseFrom(rowsWith<DatabaseRow>(rows, "userName")[0], probes),
    tables: withoutLogs(present)
      .filter(({ name }) => !isLocked(name))
      .map((table) => ({ ...table, log: byId.get(tableId(logTableOf(table.name))) })),
    locked: names.filter(isLocked),
  };
}

export function listedFrom(rows: Row[]): ListedTable[] {
  const tables = rowsWith<ListedRow>(rows, "listedName").map((row) => ({
    name: { schema: row.listedSchema, name: row.listedName },
    isView: row.objectType.startsWith("V"),
    isHistory: row.temporalType === 1,
    hasChangeTracking: row.trackedId !== null,
    hasPrimaryKey: row.primaryKeyId !== null,
  }));
  return withoutLogs(tables);
}

/** A trigger's log is part of its table, and not one to sync. */
function withoutLogs<Table extends { name: TableName }>(tables: Table[]): Table[] {
  return tables.filter(({ name }) => !isLogTable(name));
}

interface ListedRow {
  listedSchema: string;
  listedName: string;
  objectType: string;
  temporalType: number | null;
  trackedId: number | null;
  primaryKeyId: number | null;
}

interface TableRow {
  objectId: number;
  schemaName: string;
  tableName: string;
  objectType: string;
  createdAt: Date;
  alteredAt: Date;
  isInMemory: boolean | null;
  hasCdc: boolean | null;
  temporalType: number | null;
  historyId: number;
  historySchema: string;
  historyName: string | null;
  partitions: number;
  nonclusteredKeyId: number | null;
  clusteredType: number | null;
  estimatedRows: string | null;
  rowFilters: number;
  beginVersion: string | null;
  oldestVersion: string | null;
  tracksColumns: boolean | null;
  sideTableId: number | null;
}

interface ColumnRow {
  objectId: number;
  id: number;
  name: string;
  typeName: string;
  maxLength: number;
  precision: number;
  scale: number;
  collation: string | null;
  nullable: boolean;
  isComputed: boolean;
  definition: string | null;
  isDeterministic: number | null;
  generatedAs: number | null;
  encryptionType: number | null;
  keyOrdinal: number | null;
  descending: boolean | null;
  canSelect: number | null;
  isMasked: number;
  hasOwnCodePage: number;
}

type TriggerRow = Omit<CatalogTrigger, "alteredAt"> & { alteredAt: Date };

interface DatabaseRow {
  name: string;
  userName: string;
  dboInCapitals: number | null;
  dboWithAccent: number | null;
  createdAt: Date;
  edition: number;
  offsetMinutes: number;
  snapshotState: number | null;
  hasReadCommittedSnapshot: boolean | null;
  updateability: string;
  version: string | null;
  cleansUp: boolean | number | null;
  retention: number | null;
  retentionUnit: 1 | 2 | 3 | null;
  canSeePolicies: number | null;
  canSeeState: number | null;
  hasCdc: boolean;
  canReadCdc: number | null;
}

interface ProbeRow {
  fork?: string | null;
  commits?: number;
  versionBefore?: string | null;
}

const azureSqlDatabase = 5;
const dboSchemaId = 1;
const clusteredColumnstore = 5;

const periodEnds: Record<number, CatalogColumn["period"]> = { 1: "start", 2: "end" };

const retentionUnitsMs = { 1: minuteMs, 2: hourMs, 3: dayMs };

function databaseFrom(row: DatabaseRow, probes: ProbeRow): CatalogDatabase {
  const retentionMs =
    row.cleansUp && row.retention && row.retentionUnit
      ? row.retention * retentionUnitsMs[row.retentionUnit]
      : undefined;
  return {
    name: row.name,
    user: row.userName,
    ignores: { letterCase: row.dboInCapitals === dboSchemaId, accents: row.dboWithAccent === dboSchemaId },
    createdAt: row.createdAt.toISOString(),
    isAzureSqlDatabase: row.edition === azureSqlDatabase,
    // The two clocks are read one after the other, and a minute can begin in between.
    keepsUtc: Math.abs(row.offsetMinutes) <= 1,
    allowsSnapshots: row.snapshotState === 1,
    hasReadCommittedSnapshot: row.hasReadCommittedSnapshot === true,
    isReadOnly: row.updateability === "READ_ONLY",
    tracking: row.version === null ? undefined : { version: row.version, retentionMs },
    versionBefore: probes.versionBefore ?? undefined,
    fork: probes.fork ?? undefined,
    canReadCommits: probes.commits !== undefined,
    canSeePolicies: row.canSeePolicies === 1,
    canSeeState: row.canSeeState === 1,
    cdc: row.hasCdc ? { canRead: row.canReadCdc === 1 } : undefined,
  };
}

function tableFrom(row: TableRow, canReadHistory: boolean): CatalogTable {
  const table: CatalogTable = {
    name: { schema: row.schemaName, name: row.tableName },
    objectId: row.objectId,
    createdAt: row.createdAt.toISOString(),
    isView: row.objectType.startsWith("V"),
    estimatedRows: Number(row.estimatedRows ?? 0),
    hasRowFilter: row.rowFilters > 0,
    alteredAt: row.alteredAt.toISOString(),
    isInMemory: row.isInMemory === true,
    isPartitioned: row.partitions > 1,
    nonclusteredKeyId: row.nonclusteredKeyId ?? undefined,
    isColumnstore: row.clusteredType === clusteredColumnstore,
    hasCdc: row.hasCdc === true,
    isHistory: row.temporalType === 1,
    triggers: [],
    columns: [],
  };
  if (row.temporalType === 2) {
    const name = canReadHistory && row.historyName ? { schema: row.historySchema, name: row.historyName } : undefined;
    table.history = { objectId: row.historyId, name };
  }
  if (row.beginVersion !== null) {
    table.tracking = {
      beginVersion: row.beginVersion,
      oldestVersion: row.oldestVersion ?? undefined,
      sideTable: row.sideTableId?.toString(),
      tracksColumns: row.tracksColumns === true,
    };
  }
  return table;
}

function columnFrom(row: ColumnRow): CatalogColumn {
  const { id, name, nullable, typeName } = row;
  const collation = row.collation ?? undefined;
  const type = row.encryptionType === null ? describeType({ ...row, collation }) : undefined;
  return {
    id,
    name,
    typeName: row.encryptionType === null ? typeName : `encrypted ${typeName}`,
    source: type && { id, name, nullable, collation, descending: row.descending || undefined, ...type },
    keyOrdinal: row.keyOrdinal ?? 0,
    canSelect: row.canSelect !== 0,
    isMasked: row.isMasked === 1,
    isComputed: row.isComputed,
    definition: row.definition ?? undefined,
    isVolatile: row.isComputed && row.isDeterministic === 0,
    hasOwnCodePage: row.hasOwnCodePage === 1,
    period: periodEnds[row.generatedAs ?? 0],
  };
}
