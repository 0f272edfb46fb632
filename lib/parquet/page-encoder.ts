import { compressSync, preload } from "compress-utils/snappy/compress";
import { joined, littleEndian, Scratch, totalLength, viewOf } from "../rows/bytes.ts";
import { encodings, type PageHeader, pageHeader, pageTypes } from "./thrift.ts";

/** Must have resolved before the first page is made, and should before the first row is decoded. */
export async function loadSnappy(): Promise<void> {
  await preload();
  // When any WebAssembly memory first grows, V8 throws away all of the thread's optimised code. Better now than later.
  compressSync(new Uint8Array(1));
}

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
  return dataPage(levels.rows, encodings.plain, [encodeLevels(levels), plain]);
}

export function indexPage(levels: Levels, indexes: Uint16Array, entries: number): Page {
  return dataPage(levels.rows, encodings.rleDictionary, [encodeLevels(levels), encodeIndexes(indexes, entries)]);
}

export function dictionaryPage(plain: Uint8Array, entries: number): Page {
  const dictionary_page_header = { num_values: entries, encoding: encodings.plain };
  return page({ type: pageTypes.dictionary, dictionary_page_header }, [plain]);
}

/** Of version 1. The body is the levels, then the values. */
export function dataPage(num_values: number, encoding: number, body: Uint8Array[]): Page {
  const levels = { definition_level_encoding: encodings.rle, repetition_level_encoding: encodings.rle };
  return page({ type: pageTypes.data, data_page_header: { num_values, encoding, ...levels } }, body);
}

function page(kind: Omit<PageHeader, `${string}_page_size`>, body: Uint8Array[]): Page {
  const stream = compressed(body);
  const header = pageHeader.encode({
    uncompressed_page_size: totalLength(body),
    compressed_page_size: totalLength(stream),
    ...kind,
  });
  return { bytes: joined([header, ...stream]), uncompressedBytes: header.length + totalLength(body) };
}

/** The library's memory never shrinks, so a large value passes through it in pieces. */
const pieceBytes = 256 * 1024;
const sampleBytes = 8 * 1024;
const worthwhileRatio = 3 / 4;
const literalWithLongLength = 63 << 2;

/** Pieces that together are the Snappy stream of all the parts. Some may be views of the parts. */
function compressed(parts: Uint8Array[]): ArrayLike<number>[] {
  const stream: ArrayLike<number>[] = [varint(totalLength(parts))];
  for (const part of parts) {
    for (let at = 0; at < part.length; at += pieceBytes) stream.push(...elementsOf(part.subarray(at, at + pieceBytes)));
  }
  return stream;
}

/** Snappy is at its slowest where it saves least, as on GUIDs and timestamps. Those are left as they are. */
function elementsOf(piece: Uint8Array): ArrayLike<number>[] {
  const isWorthIt =
    piece.length <= 2 * sampleBytes ||
    compressSync(piece.subarray(-sampleBytes)).length < sampleBytes * worthwhileRatio;
  if (isWorthIt) return [compressSync(piece).subarray(varint(piece.length).length)];
  return [[literalWithLongLength], littleEndian(piece.length - 1), piece];
}

function varint(value: number): number[] {
  const bytes = [];
  let rest = value;
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push((rest % 128) | 128);
  bytes.push(rest);
  return bytes;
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
  return joined([littleEndian(totalLength(parts)), ...parts]);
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
  let to = at;
  let pending = 0;
  let pendingBits = 0;
  for (let index = start; index < end; index++) {
    const value = index < values.length ? values[index] : 0;
    pending |= value << pendingBits;
    pendingBits = (pendingBits + bitWidth) | 0;
    if (pendingBits < 32) continue;
    out.setInt32(to, pending, true);
    to = (to + 4) | 0;
    pendingBits &= 31;
    pending = value >> (bitWidth - pendingBits);
  }
  out.setInt32(to, pending, true);
  return to + (pendingBits >> 3);
}
