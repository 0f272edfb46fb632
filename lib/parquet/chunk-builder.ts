import { lengthBytes } from "../core/batch.ts";
import { type Plain, plainWidth } from "../rows/plain-vector.ts";
import type { Column } from "./column-types.ts";
import { Dictionary } from "./dictionary.ts";
import { type Bounds, type Chunk, snappy } from "./file-metadata.ts";
import { boundsOfPlain } from "./page-bounds.ts";
import { dictionaryPage, indexPage, type Page, plainPage } from "./page-encoder.ts";
import { spanning } from "./statistics.ts";

const fewestRowsForDictionary = 64;
const mostlyDistinct = 0.75;

/** One column of a row group: a page for each batch, of dictionary indexes for as long as values repeat. */
export class ChunkBuilder {
  /** Those that have not been taken. */
  private readonly pages: Uint8Array[] = [];
  /** Undefined stands for values whose bounds are unknown. */
  private bounds: (Bounds | undefined)[] = [];
  private dictionary?: Dictionary;
  /** Made once the dictionary takes no more values, and then kept in its place. */
  private dictionaryPage?: Uint8Array;
  private isPlain: boolean;
  private rows = 0;
  private heldPageBytes = 0;
  /** Of the pages so far, taken or not. */
  bytes = 0;
  private uncompressedBytes = 0;
  private valueBytes = 0;
  private nulls = 0;

  constructor(
    private readonly column: Column,
    private isMostlyDistinct = false,
  ) {
    this.isPlain = isMostlyDistinct || column.type === "boolean";
  }

  /** For the file's next row group, which does not try a dictionary again if one failed at once. */
  next(): ChunkBuilder {
    return new ChunkBuilder(this.column, this.isMostlyDistinct);
  }

  get memoryBytes(): number {
    return this.heldPageBytes + (this.dictionary?.bytes ?? this.dictionaryPage?.length ?? 0);
  }

  append(plain: Plain): void {
    const { type, rows, count, bytes, validity } = plain;
    const levels = { rows, values: count, validity: count < rows ? validity : undefined };
    this.nulls += rows - count;
    this.valueBytes += type === "string" || type === "binary" ? bytes.length - lengthBytes * count : bytes.length;
    const indexes = this.indexesOf(plain);
    const entries = this.dictionary?.entries ?? 0;
    const page = this.counted(
      indexes ? indexPage(levels, indexes, entries) : plainPage(levels, this.bounded(bytes, count)),
    );
    this.pages.push(page);
    // Describing a page takes memory too, which counts when batches are small.
    this.heldPageBytes += page.length + 512;
    this.rows += rows;
    if (this.isPlain) this.closeDictionary();
  }

  /** The data pages since the last time. */
  takePages(): Uint8Array[] {
    if (this.bounds.length > 1) this.bounds = [spanning(this.column, this.bounds)];
    this.heldPageBytes = 0;
    return this.pages.splice(0);
  }

  /** The page that goes before all data pages, if any, and the chunk's description once it lies at `offset`. */
  finish(offset: number): { dictionaryPage?: Uint8Array; chunk: Chunk } {
    this.closeDictionary();
    const { dictionaryPage, bytes, uncompressedBytes, valueBytes, nulls } = this;
    const sizes = { bytes, dictionaryBytes: dictionaryPage?.length ?? 0, uncompressedBytes, valueBytes };
    return {
      dictionaryPage,
      chunk: { offset, ...sizes, codec: snappy, nulls, bounds: spanning(this.column, this.bounds) },
    };
  }

  private closeDictionary(): void {
    const { dictionary } = this;
    if (!dictionary) return;
    const entries = this.bounded(dictionary.plain, dictionary.entries);
    this.dictionaryPage = this.counted(dictionaryPage(entries, dictionary.entries));
    this.dictionary = undefined;
  }

  /** Undefined from the first batch that a dictionary does not suit. */
  private indexesOf({ type, rows, count, bytes }: Plain): Uint16Array | undefined {
    const isFirst = this.rows === 0;
    this.isPlain ||= isFirst && (rows < fewestRowsForDictionary || count === 0);
    if (this.isPlain) return undefined;
    const dictionary = this.dictionary ?? new Dictionary(plainWidth(type));
    const indexes = dictionary.indexesOf(bytes, count, isFirst ? count * mostlyDistinct : undefined);
    this.isPlain = !indexes;
    this.isMostlyDistinct = isFirst && !indexes;
    if (indexes) this.dictionary = dictionary;
    return indexes;
  }

  private bounded(plain: Uint8Array, count: number): Uint8Array {
    if (count > 0) this.bounds.push(boundsOfPlain(this.column, plain, count));
    return plain;
  }

  private counted({ bytes, uncompressedBytes }: Page): Uint8Array {
    this.bytes += bytes.length;
    this.uncompressedBytes += uncompressedBytes;
    return bytes;
  }
}
