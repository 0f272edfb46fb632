import { didYouMean } from "../config/entries.ts";
import { folderGiver, usualFolder } from "../config/folders.ts";
import { findTables, foldCase, parseTablePattern } from "../config/table-names.ts";
import { TidemarkError } from "../core/errors.ts";
import type { ListedTable, Resolution } from "../core/listing.ts";
import { displayName, type TableName, tableId } from "../core/schema.ts";
import type { Registry } from "../log/registry.ts";
import type { AppSource } from "./app.ts";

export interface TableRef {
  source: string;
  table: TableName;
}

/** A table as a user typed it (`dbo.Customer`, `SalesDB/dbo.Customer`, `dbo.*`), or exactly. */
export type TableSelector = string | TableRef;

/** A source and the selectors that are about it, without their prefix. No selectors means every table. */
export interface Selection {
  source: AppSource;
  selectors?: (string | TableName)[];
}

export function selectSources(sources: AppSource[], selectors: TableSelector[] = []): Selection[] {
  if (selectors.length === 0) return sources.map((source) => ({ source }));
  const placed = selectors.map((selector) => place(sources, selector));
  return sources
    .map((source) => ({ source, selectors: placed.filter((it) => it.source === source).map((it) => it.selector) }))
    .filter((selection) => selection.selectors.length > 0);
}

/** Fails unless every selector finds a table. */
export function selectTables(selectors: Selection["selectors"], tables: TableName[]): TableName[] {
  if (!selectors) return tables;
  const wanted = new Set(selectors.flatMap((selector) => find(selector, tables)).map(tableId));
  return tables.filter((table) => wanted.has(tableId(table)));
}

/** Like `selectTables`, but it can say why a table that exists is not among the chosen. */
export async function selectResolved(
  { selectors }: Selection,
  all: Resolution[],
  listed: ListedTable[],
  registry: Registry,
): Promise<Resolution[]> {
  if (!selectors) return all;
  const chosen = new Map(all.map((table) => [tableId(table.name), table]));
  const others = new Map(listed.filter(({ name }) => !chosen.has(tableId(name))).map((it) => [tableId(it.name), it]));
  const tablesOf = (...lists: Map<string, { name: TableName }>[]): TableName[] =>
    lists.flatMap((list) => [...list.values()].map(({ name }) => name));

  const named = selectors.flatMap((selector) => {
    return find(selector, isPattern(selector) ? tablesOf(chosen) : tablesOf(chosen, others));
  });
  const folders = new Map(registry.tables.map(({ name, folder }) => [tableId(name), folder]));
  const giveFolder = folderGiver(registry.tables);
  const refused = async (table: ListedTable): Promise<Resolution> => ({
    name: table.name,
    folder: folders.get(tableId(table.name)) ?? giveFolder(await usualFolder(table.name, registry.tables)),
    waiting: [],
    error: notSynced(table),
  });
  const ids = [...new Set(named.map(tableId))];
  return Promise.all(ids.map((id) => chosen.get(id) ?? refused(others.get(id) as ListedTable)));
}

export function isPattern(selector: TableSelector | TableName): boolean {
  return typeof selector === "string" && !parseTablePattern(selector).isExact;
}

export function theOnly<T>(tables: T[]): T {
  if (tables.length === 1) return tables[0];
  throw new TidemarkError("BAD_USAGE", {
    message: `The name matches ${tables.length} tables.`,
    remedy: "Name one table.",
  });
}

/** The name that selects this table again. */
export function nameForUsers(ref: TableRef, sourceCount: number): string {
  return sourceCount > 1 ? `${ref.source}/${tableId(ref.table)}` : tableId(ref.table);
}

function place(sources: AppSource[], selector: TableSelector): { source: AppSource; selector: string | TableName } {
  for (const source of sources) {
    if (typeof selector !== "string") {
      if (selector.source === source.name) return { source, selector: selector.table };
    } else if (foldCase(selector.slice(0, source.name.length + 1)) === foldCase(`${source.name}/`)) {
      return { source, selector: selector.slice(source.name.length + 1) };
    }
  }
  if (typeof selector === "string" && sources.length === 1) return { source: sources[0], selector };
  const text = typeof selector === "string" ? selector : `${selector.source}/${displayName(selector.table)}`;
  throw new TidemarkError("UNKNOWN_TABLE", {
    message: `${text} does not start with the name of a source.`,
    remedy: `Write SOURCE/SCHEMA.TABLE. The sources are ${sources.map(({ name }) => name).join(", ")}.`,
  });
}

function find(selector: string | TableName, tables: TableName[]): TableName[] {
  const text = typeof selector === "string" ? selector : tableId(selector);
  const pattern = parseTablePattern(text);
  const found =
    typeof selector === "string" ? findTables(pattern, tables) : tables.filter((table) => tableId(table) === text);
  if (found.length === 0) {
    throw new TidemarkError("UNKNOWN_TABLE", {
      message: `There is no table ${text}.${didYouMean(text, tables.map(text.includes(".") ? tableId : ({ name }) => name))}`,
      remedy:
        "Check the name. `tidemark status` lists the tables in the lake, and a login sees only tables that it has a permission on.",
    });
  }
  if (found.length === 1 || !pattern.isExact) return found;
  throw new TidemarkError("UNKNOWN_TABLE", {
    message: `${text} could be ${found.map(tableId).join(" or ")}.`,
    remedy: "Write the schema and the table in full.",
  });
}

function notSynced({ name: table, hasChangeTracking, hasPrimaryKey }: ListedTable): TidemarkError {
  const name = displayName(table);
  if (hasChangeTracking) {
    return new TidemarkError("UNKNOWN_TABLE", {
      message: `The configuration leaves ${name} out.`,
      remedy: "Add it under `tables`.",
    });
  }
  const remedy = `Run \`tidemark doctor\` for the SQL that turns it on, or give ${name} another \`mode\` in the configuration.`;
  return hasPrimaryKey
    ? new TidemarkError("TABLE_NOT_TRACKED", { message: `Change Tracking is off for ${name}.`, remedy })
    : new TidemarkError("NO_KEY", {
        message: `${name} has no primary key, so it cannot have Change Tracking.`,
        remedy: "Add a primary key, or set `mode: compare` in the configuration.",
      });
}
