import { reserveMemory } from "../core/memory.ts";
import type { ChunkPages, ChunkReader } from "./chunk-reader.ts";

/** Some rows of some columns, as they are stored. Good until the next is asked for. */
export interface Excerpt {
  parts: ChunkPages[];
  /** The number of its first row in the row group. */
  first: number;
  rows: number;
  /** Uncompressed. */
  pageBytes: number;
}

/** When an excerpt is large enough. */
export interface ExcerptSize {
  rows: number;
  /** Uncompressed. An average row misses a run of long values, as this misses what a dictionary holds. */
  pageBytes: number;
}

/**
 * Cuts a row group where every column ends a page, as they all do after each batch that was written.
 * The excerpts cover at least the `wanted` rows.
 */
export async function* excerptsOf(
  readers: ChunkReader[],
  groupRows: number,
  wanted: { from: number; to: number },
  enough: ExcerptSize,
): AsyncIterable<Excerpt> {
  for (let start = 0; start < wanted.to; ) {
    let end = start;
    let pageBytes = 0;
    const onPage = (bytes: number): void => {
      pageBytes += bytes;
      reserveMemory(pageBytes);
    };
    while (end < wanted.to && pageBytes < enough.pageBytes && end - start < enough.rows) {
      do {
        const target = Math.max(end + 1, ...readers.map(({ rows }) => rows));
        await Promise.all(readers.map((reader) => reader.advanceTo(target, onPage)));
      } while (readers.some(({ rows }) => rows !== readers[0].rows));
      end = readers[0].rows;
      if (end > wanted.from) continue;
      for (const reader of readers) reader.forget();
      start = end;
      pageBytes = 0;
    }
    if (end > groupRows) throw new Error("its pages have more rows than its footer says");
    yield { parts: readers.map((reader) => reader.take()), first: start, rows: end - start, pageBytes };
    start = end;
  }
}

/** How many of some ascending rows come before this one. */
export function countBelow(rows: Uint32Array | Int32Array, limit: number): number {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Those of some ascending rows that lie in a run, counted from its first. */
export function within(rows: Uint32Array | Int32Array, first: number, count: number): Int32Array {
  const run = new Int32Array(rows.subarray(countBelow(rows, first), countBelow(rows, first + count)));
  for (let index = 0; index < run.length; index++) run[index] -= first;
  return run;
}
