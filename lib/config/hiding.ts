// How what is hidden of a table differs from what the registry has.
import type { HiddenId, SourceObject } from "../core/listing.ts";
import type { TableSettings } from "../core/settings.ts";
import type { RegisteredColumn, RegisteredTable } from "../log/registry.ts";
import { isSameObject } from "./folders.ts";
import { foldCase } from "./table-names.ts";

/** The names of the hidden columns of which more would now reach the lake. */
export function hiddenLess(before: RegisteredColumn[] = [], now: RegisteredColumn[]): string[] {
  const earlier = degreesIn(before);
  return now.filter((column) => !column.heldBack && degreeOf(column) < earlier(column)).map(({ name }) => name);
}

export function hidesMore(before: RegisteredColumn[] = [], now: RegisteredColumn[]): boolean {
  const earlier = degreesIn(before);
  return now.some((column) => degreeOf(column) > earlier(column));
}

/** Adds the columns that have just been hidden, and keeps earlier ones for as long as the settings hide their names. */
export function hiddenIdsOf(
  before: RegisteredTable | undefined,
  { object, columns, hiddenAtMs }: { object?: SourceObject; columns: RegisteredColumn[]; hiddenAtMs?: number },
  { exclude, hash, absent = [] }: TableSettings,
): HiddenId[] | undefined {
  const earlier = new Map(before && isSameObject(before, { object }) ? before.columns?.map((it) => [it.id, it]) : []);
  const added = columns.flatMap((column) => {
    const old = earlier.get(column.id);
    const isHiddenMore = old && (!old.heldBack || old.isInLake) && degreeOf(column) > degreeOf(old);
    return object && isHiddenMore ? { object, id: column.id, name: column.name, hiddenAtMs } : [];
  });
  const names = new Set([...exclude, ...hash, ...absent.map(({ name }) => name)].map(foldCase));
  const kept = (before?.hiddenIds ?? []).flatMap((hidden) => {
    const column = isSameObject(hidden, { object }) ? columns.find(({ id }) => id === hidden.id) : undefined;
    if (!column || column.heldBack) return names.has(foldCase(hidden.name)) ? hidden : [];
    return column.hidden && !added.some(({ id }) => id === column.id) ? { ...hidden, name: column.name } : [];
  });
  return kept.length + added.length > 0 ? [...kept, ...added] : undefined;
}

/** By the exact name first, since two columns may differ only in letter case. */
function degreesIn(columns: RegisteredColumn[]): (column: RegisteredColumn) => number {
  const exact = new Map(columns.map((column) => [column.name, degreeOf(column)]));
  const folded = new Map(columns.map((column) => [foldCase(column.name), degreeOf(column)]));
  return ({ name }) => exact.get(name) ?? folded.get(foldCase(name)) ?? 0;
}

function degreeOf({ hidden }: RegisteredColumn): number {
  return hidden === "excluded" ? 2 : hidden === "hashed" ? 1 : 0;
}
