// Which tables the configuration's entries stand for, and what they name in vain.
import type { TidemarkError } from "../core/errors.ts";
import type { ListedTable, Waiting } from "../core/listing.ts";
import { displayName, type TableName, tableId } from "../core/schema.ts";
import type { TableSettings } from "../core/settings.ts";
import type { Registry } from "../log/registry.ts";
import type { Approval } from "./consent.ts";
import { configurationError, didYouMean, type TableEntry, type Written } from "./entries.ts";
import { exactName, findColumns, findTables, type TableFinder, tableFinder } from "./table-names.ts";
import { columnNames, hiddenBy, listedBy, mergeEntries, namedColumns } from "./table-settings.ts";

export interface LakeTables {
  registry: Registry;
  /** The tables that are being synced, and have a manifest. A pattern keeps them when they are untracked or gone. */
  known: TableName[];
}

/** An entry and the tables that it stands for. */
interface Match {
  entry: TableEntry;
  tables: TableName[];
  /** Those that the source still has. */
  present: ListedTable[];
}

type Catalog = Map<string, ListedTable>;

export function choose(entries: TableEntry[], listed: ListedTable[], { registry, known }: LakeTables) {
  const catalog: Catalog = new Map(listed.map((table) => [tableId(table.name), table]));
  const knownIds = new Set(known.map(tableId));
  const present = listed.map(({ name }) => name);
  const vanished = registry.tables.map(({ name }) => name).filter((name) => !catalog.has(tableId(name)));
  const [findPresent, findVanished] = [present, vanished].map(tableFinder);
  const matches = bySpecificity(entries).map((entry) => match(entry, findPresent, findVanished, catalog));
  const entriesOf = entriesByTable(matches);
  const chosen = [...present, ...vanished]
    .map((name) => ({ name, listed: catalog.get(tableId(name)), own: entriesOf.get(tableId(name)) ?? [] }))
    .filter(({ name, listed, own }) => isChosen(own, listed, knownIds.has(tableId(name))));
  const isOutOfDate = ({ entry, tables }: Match): boolean =>
    tables.length === 0 && findTables(entry.pattern, outdatedNames(registry)).length > 0;
  return {
    matches,
    chosen,
    misspellings: () => matches.flatMap((found) => (isOutOfDate(found) ? [] : misspellings(found, catalog))),
  };
}

/** The chosen and the left-out tables, and those that must be searched for a column that a pattern names. */
export function tablesToDescribe(entries: TableEntry[], listed: ListedTable[], lake: LakeTables): TableName[] {
  const { matches, chosen } = choose(entries, listed, lake);
  const unsure = matches.filter((found) => columnsNotFound(found).columns.length > 0);
  const leftOut = leftOutNames(entries, lake.registry, listed);
  return [...chosen.map(({ name }) => name), ...leftOut, ...unsure.flatMap(({ tables }) => tables)];
}

export function settingsWithoutCatalog(entries: TableEntry[], table: TableName): TableSettings {
  return mergeEntries(entriesFor(entries, table));
}

/** Whether no entry chooses the table, whatever the source has. */
export function isLeftOut(entries: TableEntry[], table: TableName): boolean {
  return !entriesFor(entries, table).at(-1)?.included;
}

/**
 * The tables that an entry leaves out, among those that the lake has had and those that it names exactly.
 * A pattern may stand for thousands of scratch tables, which are not worth remembering.
 */
export function leftOutNames(entries: TableEntry[], registry: Registry, listed: ListedTable[] = []): TableName[] {
  const findKnown = tableFinder([...registry.tables.map(({ name }) => name), ...outdatedNames(registry)]);
  const findListed = tableFinder(listed.map(({ name }) => name));
  return entries
    .filter(({ included }) => !included)
    .flatMap(({ pattern }) => [...findKnown(pattern), ...(pattern.isExact ? findListed(pattern) : [])])
    .filter((name) => isLeftOut(entries, name));
}

/** An entry for one of these is no error when its table is gone. */
function outdatedNames({ formerNames, leftOut = [] }: Registry): TableName[] {
  return [...formerNames, ...leftOut.map(({ name }) => name)];
}

export function entriesFor(entries: TableEntry[], table: TableName): TableEntry[] {
  return bySpecificity(entries).filter((entry) => findTables(entry.pattern, [table]).length > 0);
}

/** Least specific first. The sort is stable, so of two equals the later one in the file refines the earlier. */
function bySpecificity(entries: TableEntry[]): TableEntry[] {
  return entries.toSorted(
    ({ pattern: a }, { pattern: b }) => Number(a.isExact) - Number(b.isExact) || a.specificity - b.specificity,
  );
}

function match(entry: TableEntry, findPresent: TableFinder, findVanished: TableFinder, catalog: Catalog): Match {
  const tables = findPresent(entry.pattern);
  const present = tables.flatMap((name) => catalog.get(tableId(name)) ?? []);
  // A table that was renamed in letter case alone keeps its entry, and with it its exclusions.
  if (entry.pattern.isExact && tables.length > 0) return { entry, tables, present };
  return { entry, tables: [...tables, ...findVanished(entry.pattern)], present };
}

function entriesByTable(matches: Match[]): Map<string, TableEntry[]> {
  const byTable = new Map<string, TableEntry[]>();
  for (const { entry, tables } of matches) {
    for (const id of tables.map(tableId)) byTable.set(id, [...(byTable.get(id) ?? []), entry]);
  }
  return byTable;
}

function isChosen(entries: TableEntry[], listed: ListedTable | undefined, isKnown: boolean): boolean {
  const decisive = entries.at(-1);
  if (!decisive?.included) return false;
  // Such a table is chosen even when it cannot be synced, so that it gets an error rather than silence.
  if (decisive.pattern.isExact || isKnown) return true;
  if (!listed) return false;
  const { mode, key } = mergeEntries(entries);
  if (mode === "change-tracking") return listed.hasChangeTracking;
  if (listed.isHistory) return false;
  return !listed.isView || key !== undefined;
}

/** These stop the whole source, since the table that was meant could be synced in full through a wider pattern. */
function misspellings(found: Match, catalog: Catalog): TidemarkError[] {
  const { entry, tables } = found;
  if (entry.isDefault) return [];
  if (tables.length === 0) {
    const hint = didYouMean(entry.text, similarlyWritten(entry, catalog));
    // Scratch tables come and go, so leaving out a prefix that no table has is a slip only if one nearly has it.
    // A short prefix is near to too many names for that to tell.
    const prefix = /^(?:[^*]*\.)?([^*.]+)\*$/.exec(entry.text)?.[1];
    if (!entry.included && prefix && (prefix.length < 6 || !hint)) return [];
    const remedy = "Correct or remove the entry. If the table exists, grant the login SELECT on it.";
    return [configurationError(entry, `${entry.text} matches no table that the login can see.${hint}`, remedy)];
  }
  if (entry.pattern.isExact) {
    if (tables.length === 1) return [];
    const problem = `${entry.text} could be ${tables.map(exactName).sort().join(" or ")}.`;
    return [configurationError(entry, problem, "Write the name in one of those ways.")];
  }

  return columnsLacking(found)
    .filter(({ column }) => !listedBy(entry).includes(column))
    .map(({ column, problem }) => configurationError(column, problem, "Correct or remove the column."));
}

/**
 * A listed column that no table has may be misspelt, or may come with the next release, so it waits. Under a pattern
 * the whole source waits, as it does for other misspellings. One that the source has lost since is no slip.
 */
export function absentColumns(matches: Match[], registry: Registry, chosen: ListedTable[], isApproved: Approval) {
  // An entry that is taken out may come back.
  const listing = new Set(matches.flatMap(({ entry }) => (listedBy(entry).length > 0 ? entry.text : [])));
  const accepted = registry.absentColumns.filter(({ entry }) => !listing.has(entry));
  const open: { stops: Set<string>; waiting: Waiting; error: TidemarkError }[] = [];
  for (const found of matches) {
    const { entry, tables } = found;
    const lacking = columnsLacking(found);
    for (const column of listedBy(entry)) {
      const named = { entry: entry.text, column: column.text };
      if (registry.absentColumns.some((it) => it.entry === named.entry && it.column === named.column)) {
        accepted.push(named);
        continue;
      }
      const problem = lacking.find((it) => it.column === column)?.problem;
      if (!problem) continue;
      const isHidden = hiddenBy(entry).includes(column);
      const verb = isHidden ? "hides" : entry.include?.includes(column) ? "includes" : "renames";
      const message = `${entry.text} ${verb} the column ${column.text}, which is not there.`;
      const waiting = { reason: "absent-column", column: column.text, message } as const;
      const stopped = entry.pattern.isExact ? tables : chosen.map(({ name }) => name);
      if (wasThere(column, isHidden, tables, registry) || stopped.some((name) => isApproved(name, waiting))) {
        accepted.push(named);
      } else {
        const remedy =
          "Correct or remove the column. If it was dropped, or a coming release will add it, run `tidemark approve`.";
        open.push({
          stops: new Set(stopped.map(tableId)),
          waiting,
          error: configurationError(column, problem, remedy),
        });
      }
    }
  }
  return { accepted, waitingIn: (table: TableName) => open.filter(({ stops }) => stops.has(tableId(table))) };
}

function wasThere({ text }: Written, isHidden: boolean, tables: TableName[], registry: Registry): boolean {
  const ids = new Set(tables.map(tableId));
  const columns = registry.tables.flatMap(({ name, columns = [] }) => (ids.has(tableId(name)) ? columns : []));
  return columns.some(({ name, hidden }) => (hidden || !isHidden) && findColumns(text, [name]).length > 0);
}

function columnsLacking(found: Match): { column: Written; problem: string }[] {
  const { entry, present } = found;
  // A table whose columns are not known may be the one that has it.
  if (present.some((table) => !table.columns)) return [];
  const { columns, names } = columnsNotFound(found);
  return columns.map((column) => {
    const subject = entry.pattern.isExact
      ? `${displayName(present[0].name)} has no`
      : `no table that matches ${entry.text} has a`;
    return { column, problem: `${subject} column ${column.text}.${didYouMean(column.text, names)}` };
  });
}

/** What an entry names and none of its tables has, beside the names that they do have. */
function columnsNotFound({ entry, present }: Match): { columns: Written[]; names: string[] } {
  const named = present.length > 0 ? namedColumns(entry) : [];
  const names = named.length > 0 ? [...new Set(present.flatMap(columnNames))] : [];
  return { columns: named.filter(({ text }) => findColumns(text, names).length === 0), names };
}

/** The catalog's names in the entry's own shape, so that `dob.*` is answered with `dbo.*`. */
function similarlyWritten({ text }: TableEntry, catalog: Catalog): string[] {
  const names = [...catalog.values()].map(({ name: table }) => (text.includes(".") ? displayName(table) : table.name));
  if (!text.endsWith("*")) return names;
  return names.map((name) => `${name.slice(0, text.endsWith(".*") ? name.indexOf(".") + 1 : text.length - 1)}*`);
}
