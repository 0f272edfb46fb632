import type { Batch, Batches, Field, LakeType, Vector } from "../core/batch.ts";
import { invariant } from "../core/errors.ts";
import type { Key } from "../core/schema.ts";
import type { Page, PageLimit, WindowLimit } from "../core/source.ts";
import { cellAt, cellText } from "../rows/cells.ts";
import { filterRows } from "../rows/filter-rows.ts";
import { plainOf } from "../rows/plain-vector.ts";
import type { WireColumn } from "./types/column-type.ts";

/** A vector of a result that is part of its sort order. */
export interface CursorPart {
  vector: number;
  type: LakeType;
}

/** Rows in an order that a cursor can resume. With no `order` there is no cursor, and all of them are one page. */
export interface SortedResult {
  batches: Batches;
  columns: WireColumn[];
  /** Among `columns`. */
  order: WireColumn[];
  /** How many vectors a page keeps. The others are there only to give the cursor. */
  width: number;
}

// Keeps a page of large values to what one invocation can upload.
const pageBytes = 1024 * 1024 * 1024;

/** The page that a result of `TOP (limit.rows)` makes. */
export function pageOf(result: SortedResult, limit: PageLimit): Page {
  const pager = new Pager(result, { ...limit, pages: 1 });
  const page = pager.next();
  async function* batches(): Batches {
    try {
      yield* page.batches;
    } finally {
      await pager.close();
    }
  }
  return { batches: batches(), cursor: page.cursor };
}

/** Cuts a result of `TOP (limit.rows * limit.pages)` into pages, for as long as `consume` wants more. */
export async function forEachPage(
  result: SortedResult,
  limit: WindowLimit,
  consume: (page: Page) => Promise<boolean>,
): Promise<void> {
  const pager = new Pager(result, limit);
  try {
    for (let pages = 1; await consume(pager.next()); pages++) {
      if (!pager.hasMore || pages >= limit.pages || limit.deadline.passed()) return;
    }
  } finally {
    await pager.close();
  }
}

class Pager {
  readonly #result: SortedResult;
  readonly #limit: WindowLimit;
  readonly #source: AsyncIterator<Batch>;
  readonly #cursorParts: CursorPart[];
  /** What has arrived and is in no page yet. */
  #ahead: Batch | undefined;
  #rowsGiven = 0;
  #isInPage = false;

  constructor(result: SortedResult, limit: WindowLimit) {
    this.#result = result;
    this.#limit = limit;
    this.#source = result.batches[Symbol.asyncIterator]();
    this.#cursorParts = partsOf(result.columns, result.order);
  }

  get hasMore(): boolean {
    invariant(!this.#isInPage, "a page is read to its end before the next");
    return this.#ahead !== undefined;
  }

  next(): Page {
    const end: { cursor?: Key } = {};
    this.#isInPage = true;
    return { batches: this.#batches(end), cursor: () => end.cursor };
  }

  async close(): Promise<void> {
    await this.#source.return?.();
  }

  async *#batches(end: { cursor?: Key }): Batches {
    const limit = this.#limit;
    const isSorted = this.#cursorParts.length > 0;
    let rows = 0;
    let bytes = 0;
    for (let ahead = await this.#lookAhead(); ahead; ahead = await this.#lookAhead()) {
      // Asked only once there is more, so that a late page that is whole anyway needs no second one.
      if (end.cursor && (rows >= limit.rows || bytes >= pageBytes || limit.deadline.passed())) break;
      const batch = this.#take(ahead, isSorted ? limit.rows - rows : ahead.rows);
      rows += batch.rows;
      bytes += bytesOf(batch);
      if (isSorted) end.cursor = keyAt(batch, this.#cursorParts, batch.rows - 1);
      yield { rows: batch.rows, vectors: batch.vectors.slice(0, this.#result.width) };
    }
    if (!this.#ahead && this.#rowsGiven < limit.rows * limit.pages) end.cursor = undefined;
    this.#isInPage = false;
  }

  async #lookAhead(): Promise<Batch | undefined> {
    this.#ahead ??= (await this.#source.next()).value;
    return this.#ahead;
  }

  #take(ahead: Batch, room: number): Batch {
    const { columns } = this.#result;
    const fits = ahead.rows <= room;
    this.#ahead = fits ? undefined : sliceRows(columns, ahead, room, ahead.rows);
    this.#rowsGiven += Math.min(ahead.rows, room);
    return fits ? ahead : sliceRows(columns, ahead, 0, room);
  }
}

export function sliceRows(columns: WireColumn[], batch: Batch, from: number, to: number): Batch {
  const fields: Field[] = columns.flatMap(({ name, parts }) => parts.map(({ type }) => ({ name, type })));
  return filterRows(fields, batch, (row) => row >= from && row < to);
}

export function bytesOf({ vectors }: Batch): number {
  const sizeOf = ({ values, offsets }: Vector) => values.byteLength + (offsets?.byteLength ?? 0);
  return vectors.reduce((bytes, vector) => bytes + (plainOf(vector)?.bytes.length ?? sizeOf(vector)), 0);
}

export function keyAt(batch: Batch, parts: CursorPart[], row: number): Key {
  return parts.map(({ vector, type }) => cellText(type, cellAt(type, batch.vectors[vector], row)));
}

/** Where the parts of the `wanted` columns lie among the vectors of a result. */
export function partsOf<Column extends { parts: { type: LakeType }[] }>(
  result: Column[],
  wanted: Column[],
): CursorPart[] {
  return wanted.flatMap((column) => {
    const first = vectorCount(result.slice(0, result.lastIndexOf(column)));
    return column.parts.map(({ type }, part) => ({ vector: first + part, type }));
  });
}

export function vectorCount(columns: { parts: unknown[] }[]): number {
  return columns.reduce((count, column) => count + column.parts.length, 0);
}
