import { hasCode, TidemarkError } from "../core/errors.ts";
import type { ListedTable, Listing, ListRequest } from "../core/listing.ts";
import { type TableName, tableId } from "../core/schema.ts";
import { type Catalog, type CatalogTable, primaryKey } from "./catalog.ts";
import { catalogQuery, versionQuery } from "./catalog-query.ts";
import { catalogFrom, listedFrom } from "./catalog-rows.ts";
import { nothingIsTracked } from "./modes/change-tracking.ts";
import type { Row, Session } from "./wire/statement.ts";

/** A catalog, and the ids of the tables that were looked for. One that it lacks and does not call locked is gone. */
interface Described extends Catalog {
  sought: Set<string>;
}

/** One round trip, and a second if the configuration needs tables that were not expected. */
export async function listTables(session: Session, request: ListRequest): Promise<Listing> {
  const rows = await askCatalog(session, request.expected, true);
  const listed = listedFrom(rows);
  const expected = { ...catalogFrom(rows, request.expected), sought: new Set(request.expected.map(tableId)) };
  const described = await describe(session, request.needsColumns(withColumns(listed, expected)), expected);
  return {
    tables: withColumns(listed, described),
    ignores: described.database.ignores,
    retentionMs: described.database.tracking?.retentionMs,
    nothingToSync: nothingIsTracked(described.database),
    details: described,
  };
}

/** Asks only about the tables that the listing, if there is one, has not described. */
export function describeTables(session: Session, names: TableName[], listing?: Listing): Promise<Catalog> {
  return describe(session, names, listing?.details as Described | undefined);
}

/** Every table, for the commands that give advice. */
export async function readCatalog(session: Session): Promise<Catalog> {
  const listed = listedFrom(await askCatalog(session, [], true));
  return describe(
    session,
    listed.map(({ name }) => name),
  );
}

export function listingOf(catalog: Catalog): Listing {
  const unknown = { isView: false, hasChangeTracking: false, hasPrimaryKey: false };
  return {
    tables: [...catalog.tables.map(listedTable), ...catalog.locked.map((name) => ({ name, ...unknown }))],
    ignores: catalog.database.ignores,
    nothingToSync: nothingIsTracked(catalog.database),
    details: undefined,
  };
}

async function describe(session: Session, names: TableName[], earlier?: Described): Promise<Described> {
  const unsought = new Map(names.filter((name) => !earlier?.sought.has(tableId(name))).map((it) => [tableId(it), it]));
  if (earlier && unsought.size === 0) return earlier;
  const wanted = [...unsought.values()];
  const { database, tables, locked } = catalogFrom(await askCatalog(session, wanted, false), wanted);
  return {
    database: { ...database, versionBefore: (earlier?.database ?? database).versionBefore },
    tables: [...(earlier?.tables ?? []), ...tables],
    locked: [...(earlier?.locked ?? []), ...locked],
    sought: new Set([...(earlier?.sought ?? []), ...unsought.keys()]),
  };
}

/** The list can show what is not committed, so a table's description overrules it. */
function withColumns(listed: ListedTable[], { tables, locked, sought }: Described): ListedTable[] {
  const byId = new Map(listed.map((table) => [tableId(table.name), table]));
  const existing = new Set([...locked, ...tables.map(({ name }) => name)].map(tableId));
  for (const id of sought) if (!existing.has(id)) byId.delete(id);
  for (const table of tables) byId.set(tableId(table.name), listedTable(table));
  return [...byId.values()];
}

function listedTable(table: CatalogTable): ListedTable {
  return {
    name: table.name,
    isView: table.isView,
    isHistory: table.isHistory,
    hasChangeTracking: table.tracking !== undefined,
    hasPrimaryKey: primaryKey(table).length > 0,
    columns: table.columns.map(({ id, name, keyOrdinal, isComputed, definition }) => ({
      id,
      name,
      isKey: keyOrdinal > 0,
      computed: isComputed ? { definition } : undefined,
    })),
    object: { objectId: table.objectId, createdAt: table.createdAt },
  };
}

async function askCatalog(session: Session, names: TableName[], listsAll: boolean): Promise<Row[]> {
  try {
    return (await session.query(catalogQuery(names, listsAll))).flat();
  } catch (error) {
    // An old server lacks columns that the query names, which looks like a table that has just been altered.
    if (hasCode(error, "SCHEMA_MOVED", "SQL_FAILED")) await refuseOldServer(session);
    throw error;
  }
}

const leastMajorVersion = 13;
const lastEditionOutsideAzure = 4;
const releases: Record<number, string> = { 10: "2008", 11: "2012", 12: "2014" };

async function refuseOldServer(session: Session): Promise<void> {
  const [[{ version, edition }]] = await session.query({ text: versionQuery });
  const major = Number.parseInt(String(version), 10);
  if (major >= leastMajorVersion || Number(edition) > lastEditionOutsideAzure) return;
  throw new TidemarkError("SERVER_TOO_OLD", {
    message: `The server is SQL Server ${releases[major] ?? major} (${version}), and Tidemark needs 2016 or later.`,
    remedy:
      "Upgrade the server, or move the database to a newer one or to Azure SQL. It may keep its compatibility level.",
  });
}
