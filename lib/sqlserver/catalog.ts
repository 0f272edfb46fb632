import { createHash } from "node:crypto";
import { bracket, type SourceColumn, type TableName, tableId } from "../core/schema.ts";

export interface Catalog {
  database: CatalogDatabase;
  tables: CatalogTable[];
  /** Those that could not be described, because another session holds a schema lock on them. */
  locked: TableName[];
}

export interface CatalogDatabase {
  name: string;
  user: string;
  /** In names. Their collation is the catalog's, which need not be that of the data. */
  ignores: { letterCase: boolean; accents: boolean };
  /** By the server's local clock. */
  createdAt: string;
  isAzureSqlDatabase: boolean;
  /** Whether the server's local time is UTC, as it always is in Azure SQL Database. */
  keepsUtc: boolean;
  allowsSnapshots: boolean;
  /** Whether READ COMMITTED reads row versions, and so takes no locks. */
  hasReadCommittedSnapshot: boolean;
  isReadOnly: boolean;
  /** Absent when Change Tracking is off. `retentionMs` is absent when nothing cleans up. */
  tracking?: { version: string; retentionMs?: number };
  /** The tracking version before any table was described. */
  versionBefore?: string;
  /** Changes on a restore. Absent when the login cannot see it. */
  fork?: string;
  /** Without VIEW SERVER STATE, it still sees a commit only after a checkpoint. */
  canReadCommits: boolean;
  /** Without this, a row-level security policy may exist and not be listed. */
  canSeePolicies: boolean;
  canSeeState: boolean;
  /** Absent when CDC is off. */
  cdc?: { canRead: boolean };
}

export interface CatalogTable {
  name: TableName;
  objectId: number;
  createdAt: string;
  /** By the server's local clock. */
  alteredAt: string;
  isView: boolean;
  isInMemory: boolean;
  /** 0 for a view, and for a table in memory. */
  estimatedRows: number;
  isPartitioned: boolean;
  /** The id of the primary key's index, where that is not the clustered one. */
  nonclusteredKeyId?: number;
  isColumnstore: boolean;
  hasRowFilter: boolean;
  /** `oldestVersion` is absent when the login may not read the changes. */
  tracking?: { beginVersion: string; oldestVersion?: string; sideTable?: string; tracksColumns: boolean };
  hasCdc: boolean;
  /** Present on a temporal table. `name` is absent when the login may not read the history. */
  history?: { objectId: number; name?: TableName };
  isHistory: boolean;
  /** What trigger mode needs, as far as it exists. */
  log?: CatalogTable;
  triggers: CatalogTrigger[];
  columns: CatalogColumn[];
}

export interface CatalogTrigger {
  tableId: number;
  objectId: number;
  name: string;
  alteredAt: string;
  isDisabled: boolean;
}

export interface CatalogColumn {
  id: number;
  name: string;
  typeName: string;
  /** Absent when Tidemark cannot read the type. */
  source?: SourceColumn;
  /** From 1; 0 outside the primary key. */
  keyOrdinal: number;
  canSelect: boolean;
  /** Whether the login gets substitutes instead of the values. */
  isMasked: boolean;
  isComputed: boolean;
  /** Of a computed column, where the login may see it. */
  definition?: string;
  /** A computed value that can change while its row does not. */
  isVolatile: boolean;
  period?: "start" | "end";
  /** Text that is not Unicode, in another code page than the database's. */
  hasOwnCodePage: boolean;
}

export function quotedName(table: TableName): string {
  return `${bracket(table.schema)}.${bracket(table.name)}`;
}

export function primaryKey(table: CatalogTable): CatalogColumn[] {
  return table.columns.filter((column) => column.keyOrdinal > 0).sort((a, b) => a.keyOrdinal - b.keyOrdinal);
}

/** A statement that sets the strongest isolation that takes no locks away from writers. It lasts for one request. */
export function readIsolation(database: CatalogDatabase): string {
  return `SET TRANSACTION ISOLATION LEVEL ${database.allowsSnapshots ? "SNAPSHOT" : "READ COMMITTED"};`;
}

/** Whether reads take shared locks, so that they and writers wait for each other. */
export function readsTakeLocks(database: CatalogDatabase): boolean {
  return !database.allowsSnapshots && !database.hasReadCommittedSnapshot;
}

// What mode trigger adds to a database.
export const logSchema = "tidemark";
export const triggerPrefix = "tidemark_";

const longestName = 128;

export function logTableOf(table: TableName): TableName {
  return { schema: logSchema, name: shortened(tableId(table)) };
}

/** By its name alone, so that it is still known once its table has been renamed or dropped. */
export function isLogTable({ schema, name }: TableName): boolean {
  return schema === logSchema && (name.includes(".") || name.length === longestName);
}

export function triggerOf({ schema, name }: TableName): TableName {
  return { schema, name: shortened(triggerPrefix + name) };
}

function shortened(name: string): string {
  if (name.length <= longestName) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 8);
  return `${name.slice(0, longestName - hash.length - 1).toWellFormed()}_${hash}`;
}
