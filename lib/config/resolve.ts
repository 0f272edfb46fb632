// The only maker of resolved tables: from the catalog, the configuration and the registry together.

import { shellWord, TidemarkError } from "../core/errors.ts";
import type { Filter } from "../core/filter.ts";
import { type ListedTable, type Listing, type Resolution, type ResolvedTable, tableIsLocked } from "../core/listing.ts";
import { displayName, type TableName, tableId } from "../core/schema.ts";
import type { TableSettings } from "../core/settings.ts";
import { hiddenNamesOf, type RegisteredTable, type Registry } from "../log/registry.ts";
import { checksumOf } from "../log/sealed-json.ts";
import { type Approval, consentFor, type Elsewhere, lostFilter, olderConfiguration, wasLeftOut } from "./consent.ts";
import { joinErrors, type TableEntry } from "./entries.ts";
import { isSameObject, recognise } from "./folders.ts";
import { hiddenIdsOf, hiddenLess, hidesMore } from "./hiding.ts";
import { includeErrors } from "./including.ts";
import { formerSelf, leftOutTables } from "./left-out.ts";
import { absentColumns, choose, entriesFor, type LakeTables, leftOutNames } from "./matches.ts";
import { type Placement, placeTables } from "./placement.ts";
import { renameClashes, renameColumns } from "./renaming.ts";
import { columnNames, hiddenBy, mergeEntries, resolveEntries } from "./table-settings.ts";
import { resolveFilter } from "./where.ts";

export interface Resolved {
  tables: Resolution[];
  /** It must be in the lake before any of the tables is read. */
  registry: Registry;
}

export interface ResolveRequest extends LakeTables {
  listing: Pick<Listing, "tables" | "ignores">;
  isApproved?: Approval;
}

/** When the configuration's file was last written, and when this process read it. */
export interface FileTimes {
  editedAtMs: number;
  readAtMs: number;
}

/** `shared` is what the configuration as a whole adds to a table's settings. */
export async function resolveTables(
  entries: TableEntry[],
  request: ResolveRequest,
  shared: (settings: TableSettings) => TableSettings,
  times: FileTimes,
): Promise<Resolved> {
  const { listing, registry, isApproved = () => false } = request;
  const { matches, chosen, misspellings } = choose(entries, listing.tables, request);
  const errors = misspellings();
  if (errors.length > 0) throw joinErrors(errors);

  const present = chosen.flatMap(({ listed }) => listed ?? []);
  const partners = recognise(present, registry.tables, listing);
  const absent = absentColumns(matches, registry, present, isApproved);
  const elsewhere = hiddenInSource(entries, registry);
  const requests = chosen.flatMap(({ name, listed, own }) =>
    listed ? [{ name, before: partners.get(listed), as: own.findLast(({ as }) => as)?.as }] : [],
  );
  const placed = await placeTables(requests, registry.tables, isApproved);
  const placements = new Map(placed.map((it, at) => [present[at], it]));
  const leftOut = leftOutTables(leftOutNames(entries, registry, listing.tables), registry, listing.tables);
  const updated = new Map<string, RegisteredTable>();

  function resolvePresent(listed: ListedTable, own: TableEntry[]): Resolution {
    const { name, object } = listed;
    const before = partners.get(listed);
    const { place, ...naming } = placements.get(listed) as Placement;
    const { folder } = place;
    const { settings: configured, errors } = resolveEntries(own, listed);
    const settings = shared(configured);
    const refused = { name, folder, mode: settings.mode, waiting: [] };
    if (before?.isBeingRemoved) return { ...refused, error: halfRemoved(before.name) };
    if (!listed.columns) return { ...refused, error: tableIsLocked(name) };
    const mistakes = includeErrors(own, listed, settings, before).concat(
      naming.error ?? [],
      renameClashes(own, listed, settings),
    );
    if (mistakes.length > 0) return { ...refused, error: joinErrors(mistakes) };
    // A filter with a mistake resolves to none, and the registry must not forget the one that the lake has.
    if (errors.length > 0 && before?.filterId) return { ...refused, error: joinErrors(errors) };

    const exact = own.filter(({ pattern }) => pattern.isExact);
    const isExpected = exact.length > 0 || registry.tables.length === 0;
    const isSynced =
      before && isSameObject(before, listed) && !leftOut.some((it) => tableId(it.name) === tableId(before.name));
    const former = !isSynced && exact.length === 0 && formerSelf(leftOut, listed, !before && !isExpected);
    const isRenamed = before && tableId(before.name) !== tableId(name);
    const { underBothNames, losesFilter } = lostByRename(
      isRenamed ? entriesFor(entries, before.name) : [],
      own,
      listed,
    );
    const isMeantToHide = exact.flatMap(hiddenBy).length > 0;
    const candidate = { listed, settings, before, isExpected, isMeantToHide, underBothNames };
    const { columns, hashKeyId, ...consent } = consentFor(candidate, elsewhere, isApproved);
    const isOlder = times.editedAtMs < (before?.hiddenAtMs ?? 0);
    const unhidden = isOlder ? hiddenLess(before?.columns, columns) : [];
    const filterId = idOf(settings.where);
    const hasOtherFilter = filterId !== before?.filterId;
    const slip = [
      isRenamed && (losesFilter || (hasOtherFilter && before.filterId)) && lostFilter(name, before.name),
      former && wasLeftOut(name, former.name),
      (unhidden.length > 0 || (isOlder && hasOtherFilter)) && olderConfiguration(name, unhidden),
    ].find((it) => it && !isApproved(name, it.waiting));
    if (slip) return { ...refused, waiting: [slip.waiting], error: slip.error };

    const hiddenAtMs =
      hidesMore(before?.columns, columns) || hasOtherFilter
        ? Math.max(times.readAtMs, (before?.hiddenAtMs ?? 0) + 1)
        : before?.hiddenAtMs;
    const {
      rename,
      waiting: newNames,
      ...named
    } = renameColumns(own, { listed, columns, before }, isApproved, times.readAtMs);
    const hasInclude = settings.include && true;
    // A view's column ids are only positions.
    const hiddenIds = listed.isView ? undefined : hiddenIdsOf(before, { object, columns, hiddenAtMs }, settings);
    updated.set(folder, { name, ...place, object, ...named, hiddenIds, hasInclude, hashKeyId, filterId, hiddenAtMs });

    const lacking = absent.waitingIn(name);
    const waiting = [...lacking.map(({ waiting }) => waiting), ...consent.waiting].concat(
      naming.waiting ?? [],
      newNames,
    );
    errors.push(...lacking.map(({ error }) => error));
    const error = errors.length > 0 ? joinErrors(errors) : consent.error;
    if (error) return { ...refused, waiting, error };
    const isLimited = settings.include || elsewhere.hiddenNames.length > 0 || consent.waiting.length > 0;
    const selected = columns.filter(({ hidden, heldBack }) => hidden !== "excluded" && !heldBack);
    const letIn = isLimited ? selected.map(({ id, name }) => ({ id, name })) : undefined;
    const decidedAtMs = Math.max(hiddenAtMs ?? 0, times.editedAtMs);
    return {
      name,
      folder,
      waiting,
      settings: { ...settings, letIn, rename },
      hiddenAtMs,
      decidedAtMs,
      hiddenIds,
    } as ResolvedTable;
  }

  const resolutions = new Map(chosen.map(({ listed, own }) => [listed, listed && resolvePresent(listed, own)]));
  const stillLeftOut = leftOut.filter((table) => ![...updated.values()].some((it) => isSameObject(it, table)));
  const next = {
    ...withTables(registry, updated, listing.tables),
    absentColumns: absent.accepted,
    leftOut: stillLeftOut.length > 0 ? stillLeftOut : undefined,
  };
  const byName = new Map(next.tables.map((table) => [tableId(table.name), table]));
  const tables = chosen.flatMap(({ name, listed, own }): Resolution[] => {
    const resolution = listed && resolutions.get(listed);
    if (resolution) return [resolution];
    const { folder, continuesIn } = byName.get(tableId(name)) ?? {};
    if (!folder || continuesIn) return [];
    // The source says what has become of a table that is gone. Should it be back by then, none of it is let in.
    const settings: TableSettings = { ...shared(mergeEntries(own)), letIn: [] };
    return [{ name, folder, settings, waiting: [] as Resolution["waiting"] } as ResolvedTable];
  });
  return { tables, registry: next };
}

/** What the entries for a table's old name would keep out. The registry knows nothing of a recent edit of them. */
function lostByRename(oldEntries: TableEntry[], own: TableEntry[], listed: ListedTable) {
  const lost = oldEntries.filter((entry) => !own.includes(entry));
  if (lost.length === 0) return { losesFilter: false };
  // An entry that has followed the table to its new name still refines the patterns that it has left.
  const both = [...lost, ...own].toSorted((a, b) => Number(a.pattern.isExact) - Number(b.pattern.isExact));
  const isFreed = own.some(({ pattern, where }) => pattern.isExact && where === "all");
  const [old, now] = [oldEntries, own].map((it) => resolveFilter(it, displayName(listed.name), columnNames(listed)));
  // A filter whose column was renamed too cannot be compared, so any other will do.
  const differs = old.errors.length > 0 ? !now.filter : old.filter && idOf(old.filter) !== idOf(now.filter);
  const losesFilter = differs && !isFreed && lost.some(({ where }) => where && where !== "all");
  return { underBothNames: resolveEntries(both, listed).settings, losesFilter };
}

function idOf(filter?: Filter): string | undefined {
  return filter && checksumOf([filter.id, filter.columns]);
}

function hiddenInSource(entries: TableEntry[], { tables, formerlyHidden = [] }: Registry): Elsewhere {
  const configured = entries.flatMap(hiddenBy).map(({ text }) => text);
  const hashing = tables.filter(({ columns }) => columns?.some((column) => column.hidden === "hashed"));
  return {
    hiddenNames: [...new Set([...configured, ...hiddenNamesOf(tables), ...formerlyHidden])],
    hashKeyIds: hashing.flatMap(({ hashKeyId }) => hashKeyId ?? []),
  };
}

/** `updated` is by folder. */
function withTables(registry: Registry, updated: Map<string, RegisteredTable>, listed: ListedTable[]): Registry {
  const present = new Set(listed.map(({ name }) => tableId(name)));
  const tables = new Map([...registry.tables.map((table) => [table.folder, table] as const), ...updated]);
  const names = new Set([...tables.values()].map(({ name }) => tableId(name)));
  const withSuccessor = (table: RegisteredTable): RegisteredTable => {
    const successor = !present.has(tableId(table.name)) && [...updated.values()].find((it) => isSameObject(it, table));
    return successor ? { ...table, continuesIn: successor.folder } : table;
  };
  return {
    ...registry,
    tables: [...tables.values()].map(withSuccessor),
    formerNames: [...registry.formerNames, ...registry.tables.map(({ name }) => name)].filter(
      (name) => !names.has(tableId(name)),
    ),
  };
}

function halfRemoved(table: TableName): TidemarkError {
  return new TidemarkError("TABLE_HALF_REMOVED", {
    message: `The removal of ${displayName(table)} from the lake has not finished.`,
    remedy: `Run \`tidemark remove ${shellWord(tableId(table))}\` again. The next sync then loads it afresh.`,
  });
}
