import { viewOf } from "../rows/bytes.ts";
import { encodings, joined, pageTypes, totalLength } from "./pages.ts";
import { Scratch } from "./scratch.ts";
import { compressed } from "./snappy.ts";
import { encodeStruct, type Struct, varint } from "./thrift.ts";

/** Both with its header. */
export interface Page {
  bytes: Uint8Array;
  uncompressedBytes: number;
}

/** Which of a page's rows have values. */
export interface Levels {
  rows: number;
  values: number;
  validity?: Uint8Array;
}

export function plainPage(levels: Levels, plain: Uint8Array): Page {
  return dataPage(levels, encodings.plain, plain);
}

export function indexPage(levels: Levels, indexes: Uint16Array, entries: number): Page {
  return dataPage(levels, encodings.rleDictionary, encodeIndexes(indexes, entries));
}

export function dictionaryPage(plain: Uint8Array, entries: number): Page {
  return page(pageTypes.dictionary, { field_7: { field_1: entries, field_2: encodings.plain } }, [plain]);
}

/** Of version 1. */
function dataPage(levels: Levels, encoding: number, values: Uint8Array): Page {
  const details = { field_1: levels.rows, field_2: encoding, field_3: encodings.rle, field_4: encodings.rle };
  return page(pageTypes.data, { field_5: details }, [encodeLevels(levels), values]);
}

function page(type: number, details: Struct, body: Uint8Array[]): Page {
  const stream = compressed(body);
  const header = encodeStruct({ field_1: type, field_2: totalLength(body), field_3: totalLength(stream), ...details });
  return { bytes: joined([header.bytes, ...stream]), uncompressedBytes: header.bytes.length + totalLength(body) };
}

// Levels and indexes are in Parquet's hybrid of run lengths and bit packing.

/** As many groups of eight as a one-byte header counts, which is what other writers keep to. */
const mostGroups = 63;
const shortestRun = 16;

function encodeLevels({ rows, values, validity }: Levels): Uint8Array {
  const parts: ArrayLike<number>[] = [];
  if (!validity || values === 0) parts.push(varint(rows * 2), [values === 0 ? 0 : 1]);
  else {
    // Arrow's bitmap is packed as Parquet packs one-bit values.
    for (let at = 0; at < validity.length; at += mostGroups) {
      const groups = validity.subarray(at, at + mostGroups);
      parts.push([groups.length * 2 + 1], groups);
    }
  }
  return joined([new Uint8Array(Uint32Array.of(totalLength(parts)).buffer), ...parts]);
}

const scratch = new Scratch();

function encodeIndexes(indexes: Uint16Array, entries: number): Uint8Array {
  const bitWidth = Math.max(1, Math.ceil(Math.log2(entries)));
  const out = scratch.take(3 * indexes.length + 32);
  const view = viewOf(out);
  let length = 0;
  out[length++] = bitWidth;
  for (let start = 0, end = 0; start < indexes.length; start = end) {
    if (entries === 1 || startsRun(indexes, start)) {
      end = entries === 1 ? indexes.length : start + shortestRun;
      while (end < indexes.length && indexes[end] === indexes[start]) end++;
      for (const byte of varint((end - start) * 2)) out[length++] = byte;
      for (let shift = 0; shift < bitWidth; shift += 8) out[length++] = indexes[start] >> shift;
    } else {
      end = start + 8;
      while (end < indexes.length && end - start < 8 * mostGroups && !startsRun(indexes, end)) end += 8;
      out[length++] = ((end - start) >> 2) | 1;
      length = packBits(indexes, start, end, bitWidth, view, length);
    }
  }
  return out.subarray(0, length);
}

function startsRun(values: Uint16Array, start: number): boolean {
  if (start + shortestRun > values.length) return false;
  for (let next = start + shortestRun - 1; next > start; next--) if (values[next] !== values[start]) return false;
  return true;
}

/** Pads with zeros past the last value, and returns where the bits end. */
function packBits(values: Uint16Array, start: number, end: number, bitWidth: number, out: DataView, at: number) {
  let length = at;
  let pending = 0;
  let pendingBits = 0;
  for (let index = start; index < end; index++) {
    if (index < values.length) pending |= values[index] << pendingBits;
    pendingBits += bitWidth;
    // Writing all that is pending, and moving on by its whole bytes, takes no branch.
    out.setInt32(length, pending, true);
    length += pendingBits >> 3;
    pending >>= pendingBits & ~7;
    pendingBits &= 7;
  }
  return length;
}
