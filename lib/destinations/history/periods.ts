// The three columns that make a row a version, and what a file's statistics say of them.
import type { Batch, Field, Vector } from "../../core/batch.ts";
import { type Column, fieldsOf, keyColumns, type TableSchema, tableFields } from "../../core/schema.ts";
import { foldName } from "../../log/column-names.ts";
import { shortHash } from "../../log/paths.ts";
import { isNull } from "../../rows/cells.ts";
import { filterRows } from "../../rows/filter-rows.ts";
import { nullVector } from "../../rows/vectors.ts";
import type { DataFile, DeltaTable } from "../delta/protocol/table.ts";

export const validFrom: Field = { name: "_valid_from", type: "timestamp" };
export const validTo: Field = { name: "_valid_to", type: "timestamp" };
export const isCurrent: Field = { name: "_is_current", type: "boolean" };

export const periodFields = [validFrom, validTo, isCurrent];

/** A file holds versions of one kind only, so a change never has to search the closed ones for the row it replaces. */
export type VersionKind = "current" | "closed";

/** In microseconds, one for each row. */
export interface Periods {
  from: BigInt64Array;
  to: BigInt64Array;
}

/** Where a current version ends. */
export const endOfTime = 2n ** 63n - 1n;

export function microsOf(ms: number): bigint {
  return BigInt(ms) * 1000n;
}

/** The table's columns, then the period's. A column that has one of those names gains a hash. */
export function historySchema(schema: TableSchema): TableSchema {
  const own = schema.columns.map((column) => {
    const { lakeName } = column;
    const collides = periodFields.some(({ name }) => name === foldName(lakeName));
    return collides ? { ...column, lakeName: `${lakeName}__${shortHash(lakeName)}` } : column;
  });
  const added = periodFields.map(({ name, type }, index): Column => {
    const ids = { id: -1 - index, fieldIds: [] };
    return {
      ...ids,
      name,
      lakeName: name,
      sqlType: "",
      nullable: true,
      parts: [{ suffix: "", type }],
      equality: "exact",
    };
  });
  return { ...schema, columns: [...own, ...added] };
}

/**
 * The rows that are versions of this kind, with their periods. A version that lasts no time is none.
 * `fields` are a history table's, and the batch starts with those before the period.
 */
export function versionsOf(kind: VersionKind, fields: Field[], { rows, vectors }: Batch, { from, to }: Periods): Batch {
  const isOpen = kind === "current";
  const period = periodVectors(from, isOpen ? undefined : to);
  const batch = { rows, vectors: [...vectors.slice(0, fields.length - period.length), ...period] };
  return filterRows(fields, batch, (row) => from[row] < to[row] && (to[row] === endOfTime) === isOpen);
}

/** Without `to`, of current versions. */
export function periodVectors(from: BigInt64Array, to?: BigInt64Array): Vector[] {
  const flags = { values: new Uint8Array(Math.ceil(from.length / 8)).fill(to ? 0 : 0xff) };
  return [vectorOf(from), to ? vectorOf(to) : nullVector("timestamp", from.length), flags];
}

/** A copy of a column of times, with `otherwise` for each NULL. */
export function timesIn(vector: Vector, rows: number, otherwise = endOfTime): BigInt64Array {
  const times = new BigInt64Array(vector.values.buffer, vector.values.byteOffset, rows).slice();
  if (vector.validity) for (let row = 0; row < rows; row++) if (isNull(vector, row)) times[row] = otherwise;
  return times;
}

/** A version from before the key changed may have NULL in today's. The batch starts with the schema's fields. */
export function hasKeyIn(schema: TableSchema, { vectors }: Batch): (row: number) => boolean {
  const names = keyColumns(schema).flatMap((column) => fieldsOf(column).map(({ name }) => name));
  const parts = tableFields(schema).flatMap(({ name }, index) => (names.includes(name) ? [vectors[index]] : []));
  return (row) => !parts.some((part) => isNull(part, row));
}

export function isClosed(file: DataFile): boolean {
  return statisticsIn(file).nullCount?.[validTo.name] === 0;
}

/** No version in the file begins before `fromMs`, and no closed one ends after `toMs`. */
export function spanOf(file: DataFile): { fromMs: number; toMs: number } {
  const { minValues, maxValues } = statisticsIn(file);
  const [from, to] = [minValues?.[validFrom.name], maxValues?.[validTo.name]];
  return {
    fromMs: from ? Date.parse(from) : Number.NEGATIVE_INFINITY,
    toMs: to ? Date.parse(to) : Number.POSITIVE_INFINITY,
  };
}

/** The earliest time that the table answers for. One that began with the source's own history has no first read. */
export function earliestMs({ progress: { firstReadAtMs, lastReadAtMs = 0 }, files }: DeltaTable): number {
  return firstReadAtMs || Math.min(lastReadAtMs, ...files.map((file) => spanOf(file).fromMs));
}

function statisticsIn({ stats }: DataFile): {
  minValues?: Record<string, string>;
  maxValues?: Record<string, string>;
  nullCount?: Record<string, number>;
} {
  return JSON.parse(stats || "{}");
}

function vectorOf(times: BigInt64Array): Vector {
  return { values: new Uint8Array(times.buffer, times.byteOffset, times.byteLength) };
}
