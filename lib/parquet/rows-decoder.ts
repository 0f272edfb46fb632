import { type Batch, type LakeType, lengthBytes, limits, type Vector } from "../core/batch.ts";
import { bitAt, fixedWidth } from "../rows/cells.ts";
import { type Plain, plainVector, rowsWithValues } from "../rows/plain-vector.ts";
import type { Allocate, ChunkPages } from "./chunk-reader.ts";
import { decodeColumn } from "./column-decoder.ts";

/** Some of the rows in an excerpt's pages. */
export interface Window {
  types: LakeType[];
  offset: number;
  rows: number;
  /** Keeps only these, which ascend and are counted from `offset`. */
  picked?: Int32Array;
  /** The most that a batch may have. */
  batchRows: number;
}

/** A column for each part, which shares no memory with its pages. */
export function decodeRows(
  parts: ChunkPages[],
  window: Window,
  allocate: Allocate = (bytes) => new Uint8Array(bytes),
): Plain[] {
  const { types, offset, rows, picked = rowsWithValues(rows) } = window;
  return parts.map((part, index) => decodeColumn(types[index], part, offset, picked, allocate));
}

export function batchesOf(columns: Plain[], window: Window): Batch[] {
  const whole = { rows: columns[0].rows, vectors: columns.map((plain) => plainVector(plain)) };
  const fits = whole.rows <= window.batchRows && vectorBytes(columns) <= limits.batchBytes;
  return fits ? [whole] : withinLimits(whole, window);
}

/** What they would take as vectors, without laying them out. */
export function vectorBytes(columns: Plain[]): number {
  return columns.reduce((sum, { type, rows, count, bytes }) => {
    const width = fixedWidth(type);
    return sum + (width ? rows * width : bytes.length + (rows - count) * lengthBytes);
  }, 0);
}

export function withinLimits(whole: Batch, { types, batchRows }: Window): Batch[] {
  const batches: Batch[] = [];
  for (let from = 0; from < whole.rows; ) {
    const to = batchEnd(types, whole, from, Math.min(whole.rows, from + batchRows));
    if (to - from === whole.rows) return [whole];
    const vectors = whole.vectors.map((vector, index) => copyRows(types[index], vector, from, to));
    batches.push({ rows: to - from, vectors });
    from = to;
  }
  return batches;
}

/** The end of the longest batch within the limits, which has at least one row. */
function batchEnd(types: LakeType[], { vectors }: Batch, from: number, furthest: number): number {
  const bytesUpTo = (to: number) =>
    vectors.reduce((sum, { offsets }, index) => {
      const variable = offsets ? offsets[to] - offsets[from] + 4 * (to - from) : 0;
      return sum + variable + (fixedWidth(types[index]) ?? 0) * (to - from);
    }, 0);
  let fits = from + 1;
  let tooLong = furthest;
  if (bytesUpTo(furthest) <= limits.batchBytes) return furthest;
  while (tooLong - fits > 1) {
    const middle = (fits + tooLong) >> 1;
    if (bytesUpTo(middle) <= limits.batchBytes) fits = middle;
    else tooLong = middle;
  }
  return fits;
}

function copyRows(type: LakeType, { validity, offsets, values }: Vector, from: number, to: number): Vector {
  const width = fixedWidth(type);
  const nulls = validity && { validity: copyBits(validity, from, to) };
  if (width) return { ...nulls, values: values.slice(from * width, to * width) };
  if (!offsets) return { ...nulls, values: copyBits(values, from, to) };
  const rebased = offsets.slice(from, to + 1);
  for (let row = 0, start = offsets[from]; row < rebased.length; row++) rebased[row] -= start;
  return { ...nulls, offsets: rebased, values: values.slice(offsets[from], offsets[to]) };
}

function copyBits(bits: Uint8Array, from: number, to: number): Uint8Array {
  const copy = new Uint8Array(Math.ceil((to - from) / 8));
  for (let index = 0; index < to - from; index++) {
    if (bitAt(bits, from + index)) copy[index >> 3] |= 1 << (index & 7);
  }
  return copy;
}
