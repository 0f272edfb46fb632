import { crc32 } from "node:zlib";
import type { Batches, Field } from "../core/batch.ts";
import type { WrittenFile } from "../core/parquet.ts";
import { memoryLoan } from "../core/spare-memory.ts";
import type { Store } from "../core/store.ts";
import { free } from "../threads/free.ts";
import { unwritable } from "./errors.ts";
import { FileEncoder, type Pages, type RowGroupLimits } from "./file-encoder.ts";
import { magic } from "./file-metadata.ts";
import { loadSnappy } from "./page-encoder.ts";
import { SpillFile } from "./spill-file.ts";

export { loadSnappy };

const bytesWorthFreeing = 32 * 1024;

/** `share` is what this file may take at the moment. */
export async function writeFile(
  share: () => RowGroupLimits,
  store: Store,
  path: string,
  fields: Field[],
  batches: Batches,
): Promise<WrittenFile> {
  const encoder = new FileEncoder(fields);
  let rows = 0;
  const spill = new SpillFile();
  const limits = (): RowGroupLimits => {
    const shared = share();
    return spill.hasFailed ? { ...shared, bytes: shared.memoryBytes } : shared;
  };
  const failed = (error: unknown): never => {
    throw unwritable(path, error);
  };
  function encoded<T>(encode: () => T): T {
    try {
      return encode();
    } catch (error) {
      return failed(error);
    }
  }
  /** A file has each column's pages together, so none can be stored before its row group ends. */
  async function* inFileOrder({ data, dictionaries }: Pages): AsyncIterable<Uint8Array[]> {
    if (!dictionaries) return await spill.put(data);
    for (const [column, dictionary] of dictionaries.entries()) {
      if (dictionary) yield [dictionary];
      try {
        for await (const piece of spill.take(column)) yield [piece];
      } catch (error) {
        failed(error);
      }
      const pages = data[column].splice(0);
      yield pages;
      // Each has a buffer to itself. Left to the collector, several files' pages would pile up on every thread.
      free(pages.filter(({ length }) => length >= bytesWorthFreeing).map(({ buffer }) => buffer as ArrayBuffer));
    }
  }
  async function* pieces(): AsyncIterable<Uint8Array> {
    yield Uint8Array.from(magic);
    await loadSnappy();
    for await (const batch of batches) {
      const pages = batch.rows > 0 && encoded(() => encoder.append(batch, limits()));
      rows += batch.rows;
      if (pages) yield* inLargePieces(inFileOrder(pages));
    }
    const end = encoded(() => encoder.finish());
    if (end.rows !== rows) failed(new Error(`it would hold ${end.rows} of ${rows} rows`));
    if (end.pages) yield* inLargePieces(inFileOrder(end.pages));
    yield end.footer;
  }
  try {
    return { ...(await uploadWithChecksum(store, path, pieces())), rows };
  } finally {
    await spill.close();
  }
}

export async function uploadWithChecksum(store: Store, path: string, pieces: AsyncIterable<Uint8Array>) {
  let checksum = 0;
  async function* summed(): AsyncIterable<Uint8Array> {
    for await (const piece of pieces) {
      checksum = crc32(piece, checksum);
      yield piece;
    }
  }
  const bytes = await store.upload(path, summed());
  return { path, bytes, crc32: checksum };
}

const pieceBytes = 4 * 1024 * 1024;

/** A wide row group has many thousand small pages, and each piece waits its turn while the thread reads other rows. */
export async function* inLargePieces(runs: AsyncIterable<Uint8Array[]>): AsyncIterable<Uint8Array> {
  const loan = memoryLoan();
  let gathered = loan.take(0);
  let bytes = 0;
  for await (const pages of runs) {
    for (const page of pages) {
      const isLarge = page.length >= pieceBytes;
      if (bytes > 0 && (isLarge || bytes + page.length > pieceBytes)) {
        yield gathered.subarray(0, bytes);
        bytes = 0;
      }
      if (isLarge) yield page;
      else {
        const needed = bytes + page.length;
        if (needed > gathered.length) {
          const larger = loan.take(Math.min(8 * needed, pieceBytes));
          larger.set(gathered.subarray(0, bytes));
          gathered = larger;
        }
        gathered.set(page, bytes);
        bytes += page.length;
      }
    }
  }
  if (bytes > 0) yield gathered.subarray(0, bytes);
  loan.giveBack();
}
