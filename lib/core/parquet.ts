import type { Batches, Field, Vector } from "./batch.ts";
import type { Store } from "./store.ts";

export interface FileRef {
  path: string;
  bytes: number;
}

export interface WrittenFile extends FileRef {
  rows: number;
  /** Of all its bytes, as zlib computes it. */
  crc32: number;
}

/** Bounds are `cellText`, and absent where the footer has none that can be trusted. */
export interface FieldStatistics {
  nulls?: number;
  min?: string;
  max?: string;
}

export interface Footer {
  /** In file order, without any of a type that the lake does not use. */
  fields: Field[];
  rows: number;
  rowGroups: { rows: number; statistics: Map<string, FieldStatistics> }[];
  /** Over the whole file, by field name. */
  statistics: Map<string, FieldStatistics>;
}

/** The shape of a nested record, as a Delta checkpoint needs it. Maps and lists hold strings. */
export type RecordShape = { [name: string]: "boolean" | "integer" | "long" | "string" | "map" | "list" | RecordShape };

/** The fields that a file keeps, which are found as a read finds them, and those that follow them. */
export interface Extension {
  kept: Field[];
  added: Field[];
  /** The added fields' values for so many rows. */
  vectorsOf(rows: number): Vector[];
}

export interface Parquet {
  /**
   * Streams batches into one file. It has copied each before it asks for the next, and ignores a vector's surplus rows.
   * If they throw, or the file would not hold every row, this throws and no file appears.
   */
  write(store: Store, path: string, fields: Field[], batches: Batches): Promise<WrittenFile>;
  /** Writes all rows of a file with more fields, and decodes none. Undefined, with no file written, if it lacks a kept one. */
  extend(store: Store, from: FileRef, path: string, extension: Extension): Promise<WrittenFile | undefined>;
  /**
   * Reads only these fields, in file order. A field is found by its id, or by its name where it or the file has no ids.
   * One that the file lacks is all NULL; another type is an error.
   */
  read(store: Store, file: FileRef, fields: Field[], rowGroups?: number[]): Batches;
  /** Like `read`, but each batch is only lent, until the next is asked for. */
  scan(store: Store, file: FileRef, fields: Field[]): Batches;
  /** Like `read`, but only the rows with these ascending numbers. It skips the pages that hold none of them. */
  readAt(store: Store, file: FileRef, fields: Field[], rows: Uint32Array): Batches;
  footer(store: Store, file: FileRef): Promise<Footer>;
  /** A small file of JSON-like records, with plain encoding throughout. */
  encodeRecords(shape: RecordShape, records: object[]): Promise<Uint8Array>;
  /** The inverse of `encodeRecords`; NULL members are left out. */
  decodeRecords(file: Uint8Array): Promise<unknown[]>;
  /** Starts now what the first write would otherwise wait for. */
  warmUp(): void;
  /** Starts now the thread that they would otherwise wait for. */
  expectHeavyReads(): void;
  close(): Promise<void>;
}
