// How what is hidden of a table differs from what the registry has.
import type { HiddenId } from "../core/listing.ts";
import type { TableSettings } from "../core/settings.ts";
import type { RegisteredColumn, RegisteredTable } from "../log/registry.ts";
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

export function hiddenIdsOf({ columns = [], formerColumns = [], hiddenAtMs }: RegisteredTable): HiddenId[] {
  return [...formerColumns, ...columns.flatMap(({ id, name, hidden }) => (hidden ? { id, name, hiddenAtMs } : []))];
}

/** The hidden columns that are now gone or held back, while the settings still hide the names that they had. */
export function formerColumnsOf(
  before: RegisteredTable,
  now: RegisteredColumn[],
  { exclude, hash, absent = [] }: TableSettings,
): HiddenId[] | undefined {
  const names = new Set([...exclude, ...hash, ...absent.map(({ name }) => name)].map(foldCase));
  const decided = new Set(now.filter(({ heldBack }) => !heldBack).map(({ id }) => id));
  const former = hiddenIdsOf(before).filter(({ id, name }) => !decided.has(id) && names.has(foldCase(name)));
  return former.length > 0 ? former : undefined;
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
