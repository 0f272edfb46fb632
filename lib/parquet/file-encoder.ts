import { type Batch, type Field, totalRows } from "../core/batch.ts";
import { plainValues } from "../rows/plain-values.ts";
import { ChunkBuilder } from "./chunk-builder.ts";
import { type Column, columnOf } from "./column-types.ts";
import { encodeFooter, magic, type RowGroup } from "./file-metadata.ts";

/** A compacted file has one to two million rows. A lower limit would cut a small row group off its end. */
const rowGroupRows = 2 * 1024 * 1024;

export interface RowGroupLimits {
  /** Past this, the open row group's pages are handed over early. */
  memoryBytes: number;
  /** Past this, as it is stored, the row group ends. */
  bytes: number;
}

/** By column. */
export interface Pages {
  data: Uint8Array[][];
  /** Present when these end their row group. A dictionary goes before all of its column's data pages. */
  dictionaries?: (Uint8Array | undefined)[];
}

/** Encodes each batch into pages as it comes, and holds nothing but some of the open row group's pages. */
export class FileEncoder {
  private readonly columns: Column[];
  private readonly rowGroups: RowGroup[] = [];
  private chunks: ChunkBuilder[];
  private openRows = 0;
  private offset = magic.length;

  constructor(private readonly fields: Field[]) {
    this.columns = fields.map(columnOf);
    this.chunks = this.columns.map((column) => new ChunkBuilder(column));
  }

  append({ rows, vectors }: Batch, limits: RowGroupLimits): Pages | undefined {
    const { fields, chunks } = this;
    if (vectors.length !== fields.length) throw new Error(`a batch has ${vectors.length} of ${fields.length} fields`);
    for (const [index, chunk] of chunks.entries()) chunk.append(plainValues(fields[index], vectors[index], rows));
    this.openRows += rows;
    if (this.openRows >= rowGroupRows || this.total("bytes") >= limits.bytes) return this.endRowGroup();
    if (this.total("memoryBytes") < limits.memoryBytes) return undefined;
    const data = this.takePages();
    // What stays is dictionaries, which only the end of the row group frees.
    return this.total("memoryBytes") < limits.memoryBytes ? { data } : this.endRowGroup(data);
  }

  finish(): { pages?: Pages; footer: Uint8Array; rows: number } {
    const pages = this.openRows > 0 ? this.endRowGroup() : undefined;
    const { columns, rowGroups } = this;
    return { pages, footer: encodeFooter({ columns, rowGroups }), rows: totalRows(rowGroups) };
  }

  private endRowGroup(data = this.takePages()): Pages {
    const finished = this.chunks.map((builder) => {
      const result = builder.finish(this.offset);
      this.offset += result.chunk.bytes;
      return result;
    });
    this.rowGroups.push({ rows: this.openRows, chunks: finished.map(({ chunk }) => chunk) });
    this.chunks = this.chunks.map((chunk) => chunk.next());
    this.openRows = 0;
    return { data, dictionaries: finished.map(({ dictionaryPage }) => dictionaryPage) };
  }

  private takePages(): Uint8Array[][] {
    return this.chunks.map((chunk) => chunk.takePages());
  }

  private total(measure: "bytes" | "memoryBytes"): number {
    return this.chunks.reduce((sum, chunk) => sum + chunk[measure], 0);
  }
}
