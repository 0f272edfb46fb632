import manifest from "../../package.json" with { type: "json" };
import { totalRows } from "../core/batch.ts";
import { type Column, encodableElement, parseColumn, physical, type SchemaElement } from "./column-types.ts";
import { encodings } from "./pages.ts";
import { decodeStruct, type Encoded, encodeStruct } from "./thrift.ts";

/** The footer of a file without nested columns. */
export interface FileMetadata {
  columns: Column[];
  rowGroups: RowGroup[];
}

export interface RowGroup {
  rows: number;
  chunks: Chunk[];
}

export interface Chunk {
  offset: number;
  bytes: number;
  /** Of the dictionary page at its start, if it has one. */
  dictionaryBytes: number;
  uncompressedBytes: number;
  /** About what its values take once decoded, without offsets. */
  valueBytes: number;
  codec: number;
  nulls?: number;
  bounds?: Bounds;
}

export interface Bounds {
  min: Bound;
  max: Bound;
}

/** One that is not exact was cut short. It still bounds the values, but is none of them. */
export interface Bound {
  plain: Uint8Array;
  exact: boolean;
}

export const snappy = 1;
export const magic = Buffer.from("PAR1");
/** The footer's length and the magic number. */
const trailerBytes = 8;

/** How much of a file's end `parseFooter` needs. */
export function footerBytes(tail: Uint8Array): number {
  const trailer = Buffer.from(tail.subarray(-trailerBytes));
  if (!trailer.subarray(4).equals(magic)) throw new Error("it does not end as a Parquet file does");
  return trailer.readUInt32LE(0) + trailerBytes;
}

export function parseFooter(tail: Uint8Array): FileMetadata {
  // A copy, because what is parsed from it outlives the pages that it came with.
  const footer = new Uint8Array(tail.subarray(-footerBytes(tail), -trailerBytes));
  const file = decodeStruct(footer).struct as FileMetaData;
  const [root, ...elements] = file.field_2;
  if (root.field_5 !== elements.length) throw new Error("it has nested columns");
  const rowGroups = file.field_4.map((group) => ({
    rows: Number(group.field_3),
    chunks: elements.map((_, index) => parseChunk(group.field_1[index].field_3, group.field_3)),
  }));
  if (totalRows(rowGroups) !== Number(file.field_3)) throw new Error("its row counts disagree");
  return { columns: elements.map(parseColumn), rowGroups };
}

/** Encoded at once, because a wide file's metadata is ten times larger as objects. */
export interface EncodedRowGroup {
  rows: number;
  encoded: Encoded;
}

export function encodeRowGroup(columns: Column[], { rows, chunks }: RowGroup): EncodedRowGroup {
  const encoded = encodeStruct({
    field_1: chunks.map((chunk, index) => ({ field_2: 0n, field_3: describeChunk(columns[index], chunk, rows) })),
    field_2: BigInt(chunks.reduce((sum, chunk) => sum + chunk.uncompressedBytes, 0)),
    field_3: BigInt(rows),
    field_5: BigInt(chunks[0].offset),
    field_6: BigInt(chunks.reduce((sum, chunk) => sum + chunk.bytes, 0)),
  });
  return { rows, encoded };
}

export function encodeFooter(columns: Column[], rowGroups: EncodedRowGroup[]): Uint8Array {
  const root = { field_4: Buffer.from("schema"), field_5: columns.length };
  const { bytes } = encodeStruct({
    field_1: 1,
    field_2: [root, ...columns.map(encodableElement)],
    field_3: BigInt(totalRows(rowGroups)),
    field_4: rowGroups.map((group) => group.encoded),
    // Without this key Spark refuses dates before 1582 and timestamps before 1900, or shifts them.
    field_5: [{ field_1: Buffer.from("org.apache.spark.version"), field_2: Buffer.from("3.5.0") }],
    field_6: Buffer.from(`tidemark version ${manifest.version}`),
    // Bounds are in the order of each column's type.
    field_7: columns.map(() => ({ field_1: {} })),
  });
  const footer = Buffer.alloc(bytes.length + trailerBytes);
  footer.set(bytes);
  footer.writeUInt32LE(bytes.length, bytes.length);
  footer.set(magic, bytes.length + 4);
  return footer;
}

function parseChunk(source: ColumnMetaData, rows: bigint): Chunk {
  if (source.field_5 !== rows) throw new Error("its row counts disagree");
  const { field_3: nulls, field_5: max, field_6: min, field_7: exactMax, field_8: exactMin } = source.field_12 ?? {};
  const bound = (plain: Uint8Array, exact = source.field_1 !== physical.bytes) => ({ plain, exact });
  const offset = Number(source.field_11 || source.field_9);
  return {
    offset,
    bytes: Number(source.field_7),
    dictionaryBytes: Number(source.field_9) - offset,
    uncompressedBytes: Number(source.field_6),
    valueBytes: Number(source.field_16?.field_1 ?? source.field_6),
    codec: source.field_4,
    nulls: nulls === undefined ? undefined : Number(nulls),
    bounds: min && max && { min: bound(min, exactMin), max: bound(max, exactMax) },
  };
}

function describeChunk({ element }: Column, chunk: Chunk, rows: number): ColumnMetaData {
  const { offset, dictionaryBytes, nulls, bounds } = chunk;
  return {
    field_1: element.field_1,
    field_2: [encodings.plain, encodings.rle, ...(dictionaryBytes > 0 ? [encodings.rleDictionary] : [])],
    field_3: [element.field_4],
    field_4: chunk.codec,
    field_5: BigInt(rows),
    field_6: BigInt(chunk.uncompressedBytes),
    field_7: BigInt(chunk.bytes),
    field_9: BigInt(offset + dictionaryBytes),
    field_11: dictionaryBytes > 0 ? BigInt(offset) : undefined,
    field_12: {
      field_3: nulls === undefined ? undefined : BigInt(nulls),
      field_5: bounds?.max.plain,
      field_6: bounds?.min.plain,
      field_7: bounds?.max.exact,
      field_8: bounds?.min.exact,
    },
    field_16: element.field_1 === physical.bytes ? { field_1: BigInt(chunk.valueBytes) } : undefined,
  };
}

// The structs of parquet.thrift, as far as they are used here.

interface FileMetaData {
  field_2: SchemaElement[];
  field_3: bigint; // num_rows
  field_4: { field_1: { field_3: ColumnMetaData }[]; field_3: bigint }[]; // row_groups: columns, num_rows
}

interface ColumnMetaData {
  field_1: number; // type
  field_2: number[]; // encodings
  field_3: Uint8Array[]; // path_in_schema
  field_4: number; // codec
  field_5: bigint; // num_values
  field_6: bigint; // total_uncompressed_size
  field_7: bigint; // total_compressed_size
  field_9: bigint; // data_page_offset
  field_11?: bigint; // dictionary_page_offset
  field_12?: Statistics;
  field_16?: { field_1?: bigint }; // size_statistics: unencoded_byte_array_data_bytes
}

interface Statistics {
  field_3?: bigint; // null_count
  field_5?: Uint8Array; // max_value
  field_6?: Uint8Array; // min_value
  field_7?: boolean; // is_max_value_exact
  field_8?: boolean; // is_min_value_exact
}
