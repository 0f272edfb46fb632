import { decodeStruct } from "./thrift.ts";

export const pageTypes = { data: 0, dictionary: 2 };
export const encodings = { plain: 0, rle: 3, rleDictionary: 8 };

export interface PageHeader {
  isDictionary: boolean;
  rows: number;
  headerBytes: number;
  /** With the header. */
  bytes: number;
  uncompressedBytes: number;
}

export function parsePageHeader(page: Uint8Array): PageHeader {
  const { struct, length } = decodeStruct(page);
  const header = struct as ThriftPageHeader;
  const rows = (header.field_5 ?? header.field_8)?.field_1 ?? 0;
  if (!(header.field_3 >= 0 && header.field_2 >= 0 && rows >= 0)) throw new Error("a page header is damaged");
  return {
    isDictionary: header.field_1 === pageTypes.dictionary,
    rows,
    headerBytes: length,
    bytes: length + header.field_3,
    uncompressedBytes: length + header.field_2,
  };
}

/** Unlike `Buffer.concat`, never in pooled memory, which cannot move to another thread. */
export function joined(parts: ArrayLike<number>[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(totalLength(parts));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export function totalLength(parts: ArrayLike<number>[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

interface ThriftPageHeader {
  field_1: number; // type
  field_2: number; // uncompressed_page_size
  field_3: number; // compressed_page_size
  field_5?: { field_1: number }; // data_page_header: num_values
  field_8?: { field_1: number }; // data_page_header_v2: num_values
}
