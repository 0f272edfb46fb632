import type { Destination, PinnedFile, PinnedFileReader } from "../destinations/destination.ts";
import { filterRows } from "../rows/filter-rows.ts";
import type { RowSet } from "../rows/row-set.ts";
import type { RowPrints, RowShape } from "./row-prints.ts";
import type { SourcePage } from "./source-page.ts";
import type { Suspects } from "./suspects.ts";

/** A file that still has rows which no source row has matched. */
interface OpenFile {
  pinned: PinnedFile;
  reader: PinnedFileReader;
  /** Those that are masked or matched. */
  rows?: RowSet;
  /** Of every batch that still has unmatched rows, unless they would take too much room. */
  prints?: FilePrints[];
}

interface FilePrints extends RowPrints {
  /** The number of the batch's first row in its file. */
  first: number;
}

// A file usually serves two pages in a row, and a file of scattered changes serves all of them.
const keptPrintBytes = 64 * 1024 * 1024;

/** One version of the Delta table. What no page of the source has matched by the end is extra. */
export class PinnedTable {
  readonly #shape: RowShape;
  #files: OpenFile[];

  constructor(destination: Destination, shape: RowShape, files: PinnedFile[]) {
    this.#shape = shape;
    this.#files = files.map((pinned) => ({ pinned, reader: destination.open(pinned) }));
  }

  get hasUnmatchedRows(): boolean {
    return this.#files.length > 0;
  }

  async match(page: SourcePage): Promise<void> {
    for (const open of [...this.#files]) {
      if (page.mayMeet(open.pinned.file.keyBounds)) await this.#matchFile(page, open);
      else open.prints = undefined;
    }
  }

  /** The unmatched rows of one more file, or undefined when no file is left. */
  nextExtras(): AsyncGenerator<Suspects> | undefined {
    const [open] = this.#files;
    return open && this.#extras(open);
  }

  saved(): Promise<PinnedFile[]> {
    return Promise.all(this.#files.map(({ pinned, reader, rows }) => (rows?.size ? reader.withMask(rows) : pinned)));
  }

  async *#extras(open: OpenFile): AsyncGenerator<Suspects> {
    const accounted = await this.#accounted(open);
    const { keyFields } = this.#shape;
    for await (const [batch, first] of open.reader.rows(keyFields)) {
      const keys = filterRows(keyFields, batch, (row) => !accounted.has(first + row));
      if (keys.rows > 0) yield { kind: "extra", keys };
    }
    this.#close(open);
  }

  async #matchFile(page: SourcePage, open: OpenFile): Promise<void> {
    const accounted = await this.#accounted(open);
    const batches = open.prints ?? this.#readPrints(open.reader);
    open.prints = undefined;
    const kept: FilePrints[] = [];
    let room = keptPrintBytes - bytesOf(this.#files.flatMap(({ prints }) => prints ?? []));
    for await (const batch of batches) {
      if (matchRows(page, batch, accounted) === 0) continue;
      room -= bytesOf([batch]);
      if (room >= 0) kept.push(batch);
    }
    if (room >= 0) open.prints = kept;
    if (accounted.size === open.pinned.file.rows) this.#close(open);
  }

  async *#readPrints(reader: PinnedFileReader): AsyncGenerator<FilePrints> {
    for await (const [batch, first] of reader.rows(this.#shape.fields, "lent")) {
      yield { ...this.#shape.printsOf(batch), first };
    }
  }

  async #accounted(open: OpenFile): Promise<RowSet> {
    open.rows ??= await open.reader.mask();
    return open.rows;
  }

  #close(open: OpenFile): void {
    this.#files = this.#files.filter((other) => other !== open);
  }
}

/** Returns how many rows are left unmatched. */
function matchRows(page: SourcePage, batch: FilePrints, accounted: RowSet): number {
  let left = 0;
  for (let row = 0; row < batch.keys.rows; row++) {
    if (accounted.has(batch.first + row)) continue;
    if (page.match(batch, row)) accounted.add(batch.first + row);
    else left++;
  }
  return left;
}

function bytesOf(batches: RowPrints[]): number {
  return batches.reduce((sum, { keys, prints }) => sum + keys.words.byteLength + keys.rows * 4 + prints.byteLength, 0);
}
