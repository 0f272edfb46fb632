import type { TableName } from "../core/schema.ts";
import { logSchema, logTableOf, quotedName, triggerPrefix } from "./catalog.ts";
import { textList } from "./key-list.ts";
import { forEach, stopWaiting, waitBriefly } from "./lists.ts";
import { Parameters, type Statement } from "./wire/statement.ts";

const manyTables = 50;
const isChosen = "IN (SELECT objectId FROM @chosen)";

/**
 * Describes the named tables and their triggers' logs, after listing all tables if asked to.
 *
 * The catalog has no row versions, so only a dirty read gets past anyone's open CREATE TABLE. The functions wait for a
 * table's schema lock even so. Each named table meets them first, and is described only if none holds it.
 * Many tables meet them in one statement, and one by one if that finds a lock.
 */
export function catalogQuery(names: TableName[], listsAll: boolean): Statement {
  const parameters = new Parameters();
  const addEach = (variable: string, tables: TableName[]): string =>
    forEach(
      [variable],
      tables.map((table) => [quotedName(table)]),
      parameters,
      addUnlessLocked(variable),
    );
  const statements = [
    "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;",
    waitBriefly,
    "SELECT CHANGE_TRACKING_CURRENT_VERSION() AS versionBefore;",
    listsAll ? listing : "",
    `DECLARE @id int; DECLARE @chosen TABLE (objectId int, partitions int, estimatedRows bigint, oldestVersion bigint);`,
    names.length < manyTables
      ? addEach("@table", names)
      : `BEGIN TRY ${addAll(textList(names.map(quotedName), parameters))} END TRY
        BEGIN CATCH ${unlessLocked} ${addEach("@table", names)} END CATCH;`,
    `IF SCHEMA_ID(${quotedText(logSchema)}) IS NOT NULL BEGIN ${addEach("@log", names.map(logTableOf))} END;`,
    waitBriefly,
    `${tables} WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0 ORDER BY s.name, o.name;`,
    // Hidden columns other than periods are internal to graph tables, and cannot be selected.
    `${columns} WHERE o.object_id ${isChosen} AND (c.is_hidden = 0 OR c.generated_always_type > 0) ORDER BY c.object_id, c.column_id;`,
    `${triggers} WHERE g.parent_id ${isChosen} AND g.name LIKE '${triggerPrefix}%';`,
    // A history table has locks of its own. While it is locked, a read finds out whether it is barred.
    `BEGIN TRY ${historyAccess}; END TRY BEGIN CATCH END CATCH;`,
    // After the tables, or a truncate in between would put a minimum version above the current one.
    database,
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;",
    optional("SELECT recovery_fork_guid AS fork FROM sys.database_recovery_status WHERE database_id = DB_ID()"),
    optional("SELECT COUNT(*) AS commits FROM (SELECT TOP (1) commit_ts FROM sys.dm_tran_commit_table) AS c"),
  ];
  return { text: statements.join("\n"), parameters };
}

/** Any server can answer this. Azure SQL has every new feature, and still says that it is version 12. */
export const versionQuery = `SELECT CONVERT(nvarchar(128), SERVERPROPERTY('ProductVersion')) AS version,
  CONVERT(int, SERVERPROPERTY('EngineEdition')) AS edition;`;

/** As dynamic SQL, so that even a view that does not exist here is an error that can be caught. */
export function optional(query: string): string {
  return `BEGIN TRY ${inOwnBatch(query)} END TRY BEGIN CATCH END CATCH;`;
}

export function inOwnBatch(statement: string): string {
  return `EXEC sp_executesql ${quotedText(statement)};`;
}

export function quotedText(text: string): string {
  return `N'${text.replaceAll("'", "''")}'`;
}

const listing = `
SELECT s.name AS listedSchema, o.name AS listedName, CONVERT(nchar(2), o.type) AS objectType, b.temporal_type AS temporalType,
  t.object_id AS trackedId, x.index_id AS primaryKeyId
FROM sys.objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
LEFT JOIN sys.tables AS b ON b.object_id = o.object_id
LEFT JOIN sys.change_tracking_tables AS t ON t.object_id = o.object_id
LEFT JOIN sys.indexes AS x ON x.object_id = o.object_id AND x.is_primary_key = 1
WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0 ORDER BY s.name, o.name;`;

// A login can be told the minimum version and still be denied the changes.
const oldestVersion = (name: string, id: string): string =>
  `CASE WHEN HAS_PERMS_BY_NAME(${name}, 'OBJECT', 'VIEW CHANGE TRACKING') = 1 THEN CHANGE_TRACKING_MIN_VALID_VERSION(${id}) END`;

// sys.partitions takes a schema lock too.
const partitionsOf = (id: string): string => `FROM sys.partitions WHERE object_id = ${id} AND index_id IN (0, 1)`;

const unlessLocked = `IF ERROR_NUMBER() NOT IN (1205, 1222) THROW; ${stopWaiting}`;

const addAll = (names: string): string => `INSERT @chosen
  SELECT n.id, (SELECT COUNT(*) ${partitionsOf("n.id")}), (SELECT SUM(rows) ${partitionsOf("n.id")}), ${oldestVersion("n.name", "n.id")}
  FROM (SELECT l.name, OBJECT_ID(l.name) AS id FROM ${names} AS l (name)) AS n WHERE n.id IS NOT NULL;`;

const addUnlessLocked = (name: string): string => `BEGIN TRY
  SET @id = OBJECT_ID(${name});
  IF @id IS NOT NULL INSERT @chosen SELECT @id, COUNT(*), SUM(rows), ${oldestVersion(name, "@id")} ${partitionsOf("@id")};
END TRY BEGIN CATCH
  ${unlessLocked}
  SELECT ${name} AS lockedName;
END CATCH;`;

const withHistory = `
LEFT JOIN sys.objects AS h ON h.object_id = b.history_table_id
LEFT JOIN sys.schemas AS hs ON hs.schema_id = h.schema_id`;

const tables = `
SELECT o.object_id AS objectId, s.name AS schemaName, o.name AS tableName, CONVERT(nchar(2), o.type) AS objectType,
  o.create_date AS createdAt, o.modify_date AS alteredAt,
  b.is_memory_optimized AS isInMemory, b.is_tracked_by_cdc AS hasCdc, b.temporal_type AS temporalType,
  b.history_table_id AS historyId, hs.name AS historySchema, h.name AS historyName,
  n.partitions, n.estimatedRows, n.oldestVersion,
  (SELECT x.index_id FROM sys.indexes AS x WHERE x.object_id = o.object_id AND x.is_primary_key = 1 AND x.type = 2
    AND x.is_disabled = 0) AS nonclusteredKeyId,
  (SELECT x.type FROM sys.indexes AS x WHERE x.object_id = o.object_id AND x.index_id = 1) AS clusteredType,
  (SELECT COUNT(*) FROM sys.security_predicates AS f
    JOIN sys.security_policies AS y ON y.object_id = f.object_id
    WHERE f.target_object_id = o.object_id AND f.predicate_type = 0 AND y.is_enabled = 1) AS rowFilters,
  t.begin_version AS beginVersion, t.is_track_columns_updated_on AS tracksColumns, i.object_id AS sideTableId
FROM @chosen AS n
JOIN sys.objects AS o ON o.object_id = n.objectId
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
LEFT JOIN sys.tables AS b ON b.object_id = o.object_id ${withHistory}
LEFT JOIN sys.change_tracking_tables AS t ON t.object_id = o.object_id
LEFT JOIN sys.internal_tables AS i ON i.parent_object_id = o.object_id AND i.internal_type = 209`;

const historyAccess = `
SELECT b.object_id AS versionedId,
  HAS_PERMS_BY_NAME(QUOTENAME(hs.name) + '.' + QUOTENAME(h.name), 'OBJECT', 'SELECT') AS canReadHistory
FROM sys.tables AS b ${withHistory}
WHERE b.temporal_type = 2 AND b.object_id ${isChosen}`;

const triggers = `
SELECT g.parent_id AS tableId, g.object_id AS objectId, g.name, g.modify_date AS alteredAt, g.is_disabled AS isDisabled
FROM sys.triggers AS g`;

const hasOnColumn = (permission: string): string =>
  `HAS_PERMS_BY_NAME(QUOTENAME(s.name) + '.' + QUOTENAME(o.name), 'OBJECT', '${permission}', QUOTENAME(c.name), 'COLUMN')`;

const hasOnDatabase = (permission: string): string =>
  `HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '${permission}')`;

// Alias types resolve through system_type_id. CLR types (240) and vector (255) share theirs with others.
const columns = `
SELECT c.object_id AS objectId, c.column_id AS id, c.name,
  TYPE_NAME(CASE WHEN c.system_type_id = 240 OR c.user_type_id = 255 THEN c.user_type_id ELSE c.system_type_id END) AS typeName,
  c.max_length AS maxLength, c.precision, c.scale, c.collation_name AS [collation], c.is_nullable AS nullable,
  c.is_computed AS isComputed, c.generated_always_type AS generatedAs, c.encryption_type AS encryptionType,
  CASE WHEN c.is_computed = 1 THEN COLUMNPROPERTY(c.object_id, c.name, 'IsDeterministic') END AS isDeterministic,
  CASE WHEN c.system_type_id IN (35, 167, 175) AND COLLATIONPROPERTY(c.collation_name, 'CodePage')
    <> COLLATIONPROPERTY(CONVERT(nvarchar(128), DATABASEPROPERTYEX(DB_NAME(), 'Collation')), 'CodePage') THEN 1 ELSE 0 END AS hasOwnCodePage,
  CASE WHEN c.is_computed = 1 THEN (SELECT m.definition FROM sys.computed_columns AS m
    WHERE m.object_id = c.object_id AND m.column_id = c.column_id) END AS definition,
  k.key_ordinal AS keyOrdinal, k.is_descending_key AS descending,
  ${hasOnColumn("SELECT")} AS canSelect,
  CASE WHEN c.is_masked = 0 THEN 0
    WHEN COALESCE(${hasOnColumn("UNMASK")}, ${hasOnDatabase("UNMASK")}) = 1 THEN 0 ELSE 1 END AS isMasked
FROM sys.objects AS o
JOIN sys.schemas AS s ON s.schema_id = o.schema_id
JOIN sys.columns AS c ON c.object_id = o.object_id
LEFT JOIN sys.indexes AS x ON x.object_id = o.object_id AND x.is_primary_key = 1
LEFT JOIN sys.index_columns AS k ON k.object_id = x.object_id AND k.index_id = x.index_id AND k.column_id = c.column_id`;

// By name, because in Azure SQL DB_ID() need not be the id that sys.databases shows.
const database = `
SELECT d.name, USER_NAME() AS userName, d.snapshot_isolation_state AS snapshotState, d.create_date AS createdAt,
  d.is_read_committed_snapshot_on AS hasReadCommittedSnapshot,
  CONVERT(int, SERVERPROPERTY('EngineEdition')) AS edition, DATEDIFF(minute, SYSUTCDATETIME(), SYSDATETIME()) AS offsetMinutes,
  CONVERT(nvarchar(128), DATABASEPROPERTYEX(DB_NAME(), 'Updateability')) AS updateability,
  CHANGE_TRACKING_CURRENT_VERSION() AS version,
  SCHEMA_ID(N'DBO') AS dboInCapitals, SCHEMA_ID(N'dbó') AS dboWithAccent,
  t.is_auto_cleanup_on AS cleansUp, t.retention_period AS retention, t.retention_period_units AS retentionUnit,
  ${hasOnDatabase("VIEW DEFINITION")} AS canSeePolicies, ${hasOnDatabase("VIEW DATABASE STATE")} AS canSeeState,
  d.is_cdc_enabled AS hasCdc, HAS_PERMS_BY_NAME('cdc', 'SCHEMA', 'SELECT') AS canReadCdc
FROM sys.databases AS d
LEFT JOIN sys.change_tracking_databases AS t ON t.database_id IN (d.database_id, DB_ID())
WHERE d.name = DB_NAME();`;
