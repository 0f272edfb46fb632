// Only the wanted rows are decoded, so a few of them cost little more than decompressing their pages.
import { isUtf8 } from "node:buffer";
import { type LakeType, lengthBytes } from "../core/batch.ts";
import { copyBytes, joined, Scratch, viewOf, wordsOf } from "../rows/bytes.ts";
import { type Plain, plainWidth, rowsWithValues } from "../rows/plain-vector.ts";
import { bitsOf } from "../rows/vectors.ts";
import type { Allocate, ChunkPages } from "./chunk-reader.ts";
import { countBelow } from "./excerpts.ts";
import { hybridAt, startsWithOnes } from "./hybrid.ts";
import { damagedPage, decompressed } from "./snappy.ts";

const [bodies, dictionaries] = [new Scratch(), new Scratch()];
const [inPage, levelsOf, placesOf, indexesOf, startsOf] = Array.from({ length: 5 }, () => {
  const scratch = new Scratch();
  return (count: number) => wordsOf(scratch.take(4 * count));
});

/** Plain values. */
interface Values {
  bytes: Uint8Array;
  isDictionary?: boolean;
  /** In a dictionary of strings or binary: where each begins. */
  starts?: Int32Array;
}

/** The values of these ascending rows, which are counted from row `offset` of the pages. */
export function decodeColumn(
  type: LakeType,
  part: ChunkPages,
  offset: number,
  rows: Int32Array,
  allocate: Allocate,
): Plain {
  const validity = new Uint8Array(Math.ceil(rows.length / 8)).fill(0xff);
  const pieces: Uint8Array[] = [];
  let dictionary: Values | undefined;
  let count = 0;
  let [pages, first, done] = [part.pages, -offset, 0];
  for (const page of part.facts) {
    const end = countBelow(rows, first + page.values);
    if (end > done) {
      const body = decompressed(pages.subarray(page.start, page.end), page.uncompressedBytes, bodies);
      const levelsEnd = 4 + viewOf(body).getUint32(0, true);
      const places = placesAmongValues(
        body.subarray(4, levelsEnd),
        shifted(rows.subarray(done, end), first),
        validity,
        done,
      );
      const bytes = body.subarray(levelsEnd);
      count += places.length;
      if (places.length > 0 && page.holds === "plain") {
        pieces.push(valuesAt(type, { bytes }, places, allocate));
      } else if (places.length > 0) {
        dictionary ??= dictionaryOf(type, part);
        const indexes = hybridAt(bytes.subarray(1), bytes[0], places, indexesOf(places.length));
        pieces.push(valuesAt(type, dictionary, indexes, allocate));
      }
    }
    [pages, first, done] = [pages.subarray(page.end), first + page.values, end];
  }
  const all = pieces.length === 1 ? pieces[0] : joined(pieces);
  const bytes = type === "boolean" ? bitsOf(all) : all;
  if (type === "string" && !holdsUtf8(bytes, count)) throw new Error(`a value of ${part.column.name} is not UTF-8`);
  return { type, rows: rows.length, count, bytes, validity: count < rows.length ? validity : undefined };
}

/** A length of 128 or more is no UTF-8 itself, so the lengths are taken out for a second look. */
function holdsUtf8(plain: Uint8Array, count: number): boolean {
  if (isUtf8(plain)) return true;
  const [view, lengths] = [viewOf(plain), startsOf(count)];
  for (let index = 0, at = 0; index < count; at += lengthBytes + lengths[index++]) {
    lengths[index] = view.getInt32(at, true);
    view.setInt32(at, 0);
  }
  const isValid = isUtf8(plain);
  for (let index = 0, at = 0; index < count; at += lengthBytes + lengths[index++]) {
    view.setInt32(at, lengths[index], true);
  }
  return isValid;
}

function shifted(rows: Int32Array, first: number): Int32Array {
  const [from, to] = [rows[0] - first, rows[rows.length - 1] - first + 1];
  if (to - from === rows.length) return rowsWithValues(to).subarray(from);
  const moved = inPage(rows.length);
  for (let index = 0; index < rows.length; index++) moved[index] = rows[index] - first;
  return moved;
}

/** For those of a page's rows that are not NULL. The others have their bits cleared, which begin at `firstBit`. */
function placesAmongValues(encoded: Uint8Array, rows: Int32Array, validity: Uint8Array, firstBit: number): Int32Array {
  const span = rows[rows.length - 1] + 1;
  if (startsWithOnes(encoded, span)) return rows;
  const levels = hybridAt(encoded, 1, rowsWithValues(span), levelsOf(span));
  const places = placesOf(rows.length);
  let count = 0;
  for (let index = 0, row = 0, place = 0; index < rows.length; index++) {
    for (const wanted = rows[index]; row < wanted; row++) place += levels[row];
    // Without a branch, which NULLs would mispredict.
    places[count] = place;
    count += levels[row];
    validity[(firstBit + index) >> 3] ^= (levels[row] ^ 1) << ((firstBit + index) & 7);
  }
  return places.subarray(0, count);
}

function dictionaryOf(type: LakeType, { dictionary, dictionaryFacts }: ChunkPages): Values {
  if (!dictionaryFacts) throw damagedPage();
  const { start, end, uncompressedBytes, values: entries } = dictionaryFacts;
  const bytes = decompressed(dictionary.subarray(start, end), uncompressedBytes, dictionaries);
  if (entries === 0 || entries > 8 * bytes.length) throw damagedPage();
  const isVariable = type === "string" || type === "binary";
  return {
    bytes,
    isDictionary: true,
    starts: isVariable ? startsAt(bytes, rowsWithValues(entries), new Int32Array(entries)) : undefined,
  };
}

/** A copy, in which a boolean takes a byte. The places ascend, unless they are a dictionary's. */
function valuesAt(
  type: LakeType,
  { bytes, isDictionary, starts }: Values,
  places: Int32Array,
  allocate: Allocate,
): Uint8Array {
  const [source, width, last] = [viewOf(bytes), plainWidth(type), places.length - 1];
  if (type === "boolean") return bitsAt(source, places);
  const isOneRun = !isDictionary && places[last] - places[0] === last;
  if (width && !isOneRun) return fixedAt(source, width, places, allocate);
  if (width) return copyOf(bytes, places[0] * width, (places[last] + 1) * width, allocate);
  if (starts) return variableAt(source, lookedUp(starts, places), allocate);
  if (!isOneRun) return variableAt(source, startsAt(bytes, places, startsOf(places.length)), allocate);
  const [from, to] = startsAt(bytes, Int32Array.of(places[0], places[last] + 1), startsOf(2));
  return copyOf(bytes, from, to, allocate);
}

function copyOf(bytes: Uint8Array, from: number, to: number, allocate: Allocate): Uint8Array {
  if (to > bytes.length) throw damagedPage();
  const copy = allocate(to - from);
  copy.set(bytes.subarray(from, to));
  return copy;
}

/** Fills `starts` with where the strings in these ascending places begin. */
function startsAt(plain: Uint8Array, places: Int32Array, starts: Int32Array): Int32Array {
  const view = viewOf(plain);
  const step = lengthBytes + view.getUint32(0, true);
  const even = countOfEqualLength(view, step, places[places.length - 1]);
  if (walk(view, places, starts, even, step) > plain.length) throw damagedPage();
  return starts;
}

/** From the first, up to `most`. Where each of these begins does not depend on the one before, so they are quickly passed. */
function countOfEqualLength(view: DataView, step: number, most: number): number {
  let count = 0;
  while (count < most && view.getUint32(count * step, true) === step - lengthBytes) count++;
  return count;
}

/** The first `even` strings take `step` bytes each. Returns the furthest that it came. */
function walk(view: DataView, places: Int32Array, starts: Int32Array, even: number, step: number): number {
  let at = even * step;
  for (let index = 0, place = even; index < places.length; index++) {
    const wanted = places[index];
    for (; place < wanted; place++) at += lengthBytes + view.getUint32(at, true);
    starts[index] = at - (place - wanted) * step;
  }
  return at;
}

function lookedUp(starts: Int32Array, indexes: Int32Array): Int32Array {
  for (let index = 0; index < indexes.length; index++) {
    if (indexes[index] >= starts.length) throw damagedPage();
    indexes[index] = starts[indexes[index]];
  }
  return indexes;
}

function variableAt(source: DataView, starts: Int32Array, allocate: Allocate): Uint8Array {
  const values = allocate(variableBytes(source, starts));
  copyVariable(source, starts, viewOf(values));
  return values;
}

function variableBytes(source: DataView, starts: Int32Array): number {
  let bytes = 0;
  for (let index = 0; index < starts.length; index++) {
    const length = lengthBytes + source.getUint32(starts[index], true);
    if (starts[index] + length > source.byteLength) throw damagedPage();
    bytes += length;
  }
  return bytes;
}

function copyVariable(source: DataView, starts: Int32Array, target: DataView): void {
  for (let index = 0, to = 0; index < starts.length; index++) {
    to = copyBytes(source, starts[index], lengthBytes + source.getInt32(starts[index], true), target, to);
  }
}

function fixedAt(source: DataView, width: number, places: Int32Array, allocate: Allocate): Uint8Array {
  const values = allocate(width * places.length);
  const target = viewOf(values);
  for (let index = 0; index < places.length; index++)
    copyBytes(source, width * places[index], width, target, width * index);
  return values;
}

function bitsAt(source: DataView, places: Int32Array): Uint8Array {
  const flags = new Uint8Array(places.length);
  for (let index = 0; index < places.length; index++) {
    flags[index] = (source.getUint8(places[index] >> 3) >> (places[index] & 7)) & 1;
  }
  return flags;
}
