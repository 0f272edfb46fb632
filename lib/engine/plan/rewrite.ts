import { type ErrorReport, shellWord } from "../../core/errors.ts";
import type { HiddenId } from "../../core/listing.ts";
import { displayName, tableId } from "../../core/schema.ts";
import { isSameTable, type Observation, type SourceIdentity } from "../../core/source.ts";
import { foldName } from "../../log/column-names.ts";
import { noHashKey } from "../../log/edits.ts";
import type { ColumnPlace, Edit, Exposure, HeldNames, NameAndKey, TableState } from "../../log/manifest.ts";

/** Undefined when nothing is to be rewritten, as for a column that is hidden from its first day. */
export function exposureOf(state: TableState, observation: Observation): Exposure | undefined {
  const { exclude, hash, absent = [], hashKeyId } = observation.table.settings;
  const hashed = hash.filter((name) => !exclude.includes(name)).map((name) => ({ name, hashKeyId }));
  const gone = absent.map(({ name, isHashed }) => (isHashed ? { name, hashKeyId } : { name }));
  const { clearNames, hashedNames = [] } = heldNamesOf(state, observation);
  // Column ids mean nothing across a drop and a new table.
  const present = isSameTable(state.identity, observation.identity) ? columnsOf(observation) : [];
  const moved = movedColumns(observation).filter(({ object }) => isSameTable(state.identity, object));

  const hidden: NameAndKey[] = [...exclude.map((name) => ({ name })), ...hashed, ...gone];
  const columns = hidden.flatMap((named): Exposure["columns"] => {
    const { name, hashKeyId } = named;
    const folded = foldName(name);
    const former = moved.filter((column) => foldName(column.name) === folded);
    const ids = [present.find((column) => column.name === name), ...former].map((column) => column?.id);
    const loaded = state.schema.columns.filter(({ id }) => ids.includes(id));
    const isExposed =
      clearNames.includes(folded) ||
      loaded.some((column) => !(hashKeyId && column.hashKeyId)) ||
      // No commit has seen it under this name, so the lake may hold it under another.
      former.some(({ hiddenAtMs = 0 }) => hiddenAtMs > (state.hiddenAtMs ?? 0));
    if (isExposed) return [named];
    const hasOtherHashes =
      loaded.some((column) => ![hashKeyId, noHashKey].includes(column.hashKeyId)) ||
      hashedNames.some((it) => it.name === folded && it.hashKeyId !== hashKeyId);
    if (!hasOtherHashes) return [];
    return [hashKeyId ? { ...named, wasHashed: true } : named];
  });
  // A key is replaced when it may have leaked, so the hashes made with the old one go too.
  const hasOldHashes = hashKeyId && hashedNames.some((it) => it.hashKeyId !== hashKeyId);
  if (columns.length === 0 && !hasOldHashes) return undefined;
  return { columns, newHashKeyId: hasOldHashes ? hashKeyId : undefined };
}

/** The hidden columns that no longer have the names that hide them. */
function movedColumns(observation: Observation): HiddenId[] {
  const { identity, table } = observation;
  if (!table.hiddenIds) return [];
  const names = new Map(columnsOf(observation).map(({ id, name }) => [id, name]));
  return table.hiddenIds.filter(({ object, id, name }) => !isSameTable(identity, object) || names.get(id) !== name);
}

/** Whether a run with newer settings has hidden more since these were resolved, which they would let in again. */
export function isOutdatedBy({ hiddenAtMs = 0 }: TableState, { table }: Observation): boolean {
  return hiddenAtMs > (table.decidedAtMs ?? 0);
}

/** With the present name of each column that is left out, as one that is held back is, whose past the lake may hold. */
export function heldNamesOf(state: TableState, observation: Observation): HeldNames {
  const { clearNames, hashedNames = [], schema, hiddenColumns } = state;
  const leftOut = isSameTable(state.identity, observation.identity) ? leftOutOf(observation) : [];
  const renamed = leftOut.flatMap(({ id, name }) => {
    const before = [...schema.columns, ...hiddenColumns].find((column) => column.id === id);
    if (!before || before.name === name) return [];
    const former = foldName(before.name);
    const hashed = hashedNames.filter((it) => it.name === former).map((it) => ({ ...it, name }));
    return clearNames.includes(former) ? [{ name }, ...hashed] : hashed;
  });
  return withNames(state, renamed);
}

/** What the lake holds once it also has files with these columns. */
export function withNames({ clearNames, hashedNames = [] }: HeldNames, columns: NameAndKey[]): HeldNames {
  const folded = columns.map(({ name, hashKeyId }) => ({ name: foldName(name), hashKeyId }));
  const clear = folded.filter(({ hashKeyId }) => !hashKeyId).map(({ name }) => name);
  const hashed = [...hashedNames, ...folded.filter(({ hashKeyId }) => hashKeyId && hashKeyId !== noHashKey)];
  const distinct = [...new Map(hashed.map((it) => [`${it.hashKeyId} ${it.name}`, it])).values()];
  return { clearNames: [...new Set([...clearNames, ...clear])], hashedNames: distinct };
}

/** What the lake holds once this has been rewritten. */
export function withoutExposure({ clearNames, hashedNames = [] }: HeldNames, exposure: Exposure): HeldNames {
  const { columns, newHashKeyId } = exposure;
  const names = new Set(columns.map(({ name }) => foldName(name)));
  const kept = {
    clearNames: clearNames.filter((name) => !names.has(name)),
    hashedNames: hashedNames.filter((it) => !names.has(it.name) && it.hashKeyId === (newHashKeyId ?? it.hashKeyId)),
  };
  return withNames(
    kept,
    columns.filter(({ hashKeyId }) => hashKeyId),
  );
}

/** One column through its renames, and through tables that replaced each other. */
interface Lineage {
  names: Set<string>;
  /** Where files hold it. */
  places: ColumnPlace[];
  /** Its id in each table that has had it. */
  ids: { table: SourceIdentity; id: number }[];
  /** Absent when the source no longer has it. */
  presentName?: string;
}

/**
 * The edits that end an exposure, given every schema that the table has had. They reach each hidden column under all
 * its names, and each column that once had one of those names and is now gone or held back, as a renamed one is.
 * A column that is let in answers only for itself.
 */
export function editsFor(exposure: Exposure, history: TableState[], observation: Observation): Edit[] {
  const lineages = lineagesOf(history, observation);
  const isUnclaimed = ({ presentName }: Lineage): boolean =>
    presentName === undefined || (observation.heldBack ?? []).some(({ name }) => name === presentName);
  const moved = movedColumns(observation);
  const edits = exposure.columns.flatMap(({ name, hashKeyId }) => {
    const present = lineages.filter(({ presentName }) => presentName === name);
    const meant = moved
      .filter((column) => foldName(column.name) === foldName(name))
      .flatMap((column) => pastOf(column, lineages, history));
    const own = [...present, ...meant];
    const names = [foldName(name), ...own.flatMap((it) => [...it.names])];
    const former = lineages.filter((it) => isUnclaimed(it) && names.some((name) => it.names.has(name)));
    return [...own, ...former]
      .flatMap(({ places }) => places)
      .map((place): Edit => (hashKeyId ? { kind: "hash", ...place, hashKeyId } : { kind: "drop", ...place }));
  });
  return exposure.newHashKeyId ? [...edits, { kind: "clear-hashes", exceptKeyId: exposure.newHashKeyId }] : edits;
}

/** Up to the end of its own table. A table that replaced that one may have a column of its name which is let in. */
function pastOf({ object, id }: HiddenId, lineages: Lineage[], history: TableState[]): Lineage[] {
  const end = history.findLast(({ identity }) => isSameTable(identity, object))?.generation.number ?? 0;
  const clipped = ({ column, generations: { first, last } }: ColumnPlace): ColumnPlace[] =>
    first <= end ? [{ column, generations: { first, last: Math.min(last, end) } }] : [];
  return lineages
    .filter(({ ids }) => ids.some((it) => it.id === id && isSameTable(it.table, object)))
    .map((lineage) => ({ ...lineage, places: lineage.places.flatMap(clipped) }));
}

function lineagesOf(history: TableState[], observation: Observation): Lineage[] {
  const lineages = new Set<Lineage>();
  let previous: { table: SourceIdentity; columns: { id: number; name: string; lineage: Lineage }[] } | undefined;

  function follow(table: SourceIdentity, columns: { id: number; name: string }[], isRestored: boolean) {
    const idsHold = previous && isSameTable(previous.table, table);
    const followed = columns.map(({ id, name }) => {
      const earlier = previous?.columns.find((column) => (idsHold ? column.id === id : column.name === name))?.lineage;
      // After a restore, an id under a new name may be the same column or another. Hiding either one hides the earlier.
      const isCertain = earlier && (!isRestored || earlier.names.has(foldName(name)));
      const lineage: Lineage = isCertain ? earlier : { names: new Set(earlier?.names), places: [], ids: [] };
      lineages.add(lineage);
      lineage.names.add(foldName(name));
      if (!isCertain || !idsHold) lineage.ids.push({ table, id });
      return { id, name, lineage };
    });
    previous = { table, columns: followed };
    return followed;
  }

  for (const [index, { identity, schema, hiddenColumns, generation }] of history.entries()) {
    const { number, reason } = generation;
    const isRestored = reason === "database-restored" && history[index - 1]?.generation.number !== number;
    const excluded = hiddenColumns.filter(({ id }) => !schema.columns.some((column) => column.id === id));
    const stored = follow(identity, [...schema.columns, ...excluded], isRestored).slice(0, schema.columns.length);
    for (const { id, lineage } of stored) {
      const place = lineage.places.at(-1);
      if (place?.column === id) place.generations.last = number;
      else lineage.places.push({ column: id, generations: { first: number, last: number } });
    }
  }
  const present = follow(observation.identity, columnsOf(observation), observation.broken === "database-restored");
  for (const { name, lineage } of present) lineage.presentName = name;
  return [...lineages];
}

function columnsOf(observation: Observation): Observation["excluded"] {
  return [...observation.columns, ...leftOutOf(observation)];
}

function leftOutOf({ excluded, heldBack = [] }: Observation): Observation["excluded"] {
  return [...excluded, ...heldBack];
}

export function beingRewritten({ table }: TableState): ErrorReport {
  return {
    code: "SYNC_NEEDED",
    message: `${displayName(table)} is being rewritten, which ends with a new Delta table.`,
    remedy: `Resume it if it is paused, and run \`tidemark sync ${shellWord(tableId(table))}\`.`,
  };
}

export function settingsOutdated({ table }: TableState): ErrorReport {
  return {
    code: "SYNC_NEEDED",
    message: `Another process has hidden more of ${displayName(table)} since this one began.`,
    remedy: "Run it again, with the present configuration.",
  };
}
