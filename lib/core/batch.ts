// The bundler writes a number into the loops that use it only if it stands first in a file without imports.
/** Of the length that goes before a string or binary value in Parquet's plain layout. */
export const lengthBytes = 4;

/** Spelled as Delta Lake spells them. A timestamp is microseconds, labelled UTC. */
export type LakeType =
  | "boolean"
  | "short"
  | "integer"
  | "long"
  | "float"
  | "double"
  | `decimal(${number},${number})`
  | "date"
  | "timestamp"
  | "string"
  | "binary";

/** A column of a Parquet file. Every field is nullable. */
export interface Field {
  name: string;
  type: LakeType;
  /** Parquet's field id. Tidemark's own columns, whose names never change, have none. */
  id?: number;
}

/**
 * One field's values in Arrow's memory layout: booleans as bits, decimals as 16 bytes, dates as
 * 32-bit days. Every array starts at an 8-byte boundary, so it can be viewed as its element type.
 * A decoded vector makes `values` and `offsets` when they are first read, which is a pass over all of it.
 */
export interface Vector {
  values: Uint8Array;
  /** For strings and binary: `rows + 1` positions in `values`. */
  offsets?: Int32Array;
  /** One bit a row, set where there is a value. Absent when no row is NULL. */
  validity?: Uint8Array;
}

/** Rows as columns. The vectors line up with a list of fields that travels beside the batches. */
export interface Batch {
  rows: number;
  vectors: Vector[];
}

export type Batches = AsyncIterable<Batch>;

/** A lent batch is overwritten once the next is asked for, so whoever keeps any of it must copy that. */
export type Ownership = "given" | "lent";

export const limits = {
  columns: 1024,
  valueBytes: 100 * 1024 * 1024,
  /** A row is copied several times on its way, and all of that must fit in an instance of 2,048 MB. */
  rowBytes: 200 * 1024 * 1024,
  /** A batch ends at whichever comes first, so it passes the byte limit by one row at most. */
  batchRows: 65_536,
  batchBytes: 8 * 1024 * 1024,
} as const;

export function totalRows(parts: { rows: number }[]): number {
  return parts.reduce((sum, { rows }) => sum + rows, 0);
}
