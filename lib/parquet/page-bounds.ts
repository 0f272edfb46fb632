import { StringDecoder } from "node:string_decoder";
import { lengthBytes } from "../core/batch.ts";
import { viewOf, wordsOf } from "../rows/bytes.ts";
import { bitAt } from "../rows/cells.ts";
import { signBit } from "../rows/keys.ts";
import { type Column, physical } from "./column-types.ts";
import type { Bound, Bounds } from "./file-metadata.ts";

/** The bounds of at least one plain-encoded value. Floats have none: readers disagree about NaN and signed zeros. */
export function boundsOfPlain({ type, element }: Column, plain: Uint8Array, count: number): Bounds | undefined {
  switch (element.type) {
    case physical.boolean:
      return booleanBounds(plain, count);
    case physical.int32:
      return integerBounds(plain, 4);
    case physical.int64:
      return integerBounds(plain, 8);
    case physical.fixedBytes:
      return byteBounds(plain, plain.length / count);
    case physical.bytes:
      return shortened(byteBounds(plain, 0), type === "string");
    default:
      return undefined;
  }
}

/** Where the least and the greatest value start. */
interface Extremes {
  least: number;
  greatest: number;
}

function booleanBounds(plain: Uint8Array, count: number): Bounds {
  const first = bitAt(plain, 0);
  let other = 1;
  while (other < count && bitAt(plain, other) === first) other++;
  return exactly(Uint8Array.of(other < count ? 0 : +first), Uint8Array.of(other < count ? 1 : +first));
}

function integerBounds(plain: Uint8Array, width: 4 | 8): Bounds {
  const first = wordsOf(plain.subarray(0, width));
  const extremes = Int32Array.of(...first, ...first);
  (width === 4 ? findWordExtremes : findLongExtremes)(wordsOf(plain), extremes);
  const bytes = new Uint8Array(extremes.buffer);
  return exactly(bytes.subarray(0, width), bytes.subarray(width));
}

/** `found` holds the least and the greatest so far. */
function findWordExtremes(words: Int32Array, found: Int32Array): void {
  let least = found[0];
  let greatest = least;
  for (let at = 0; at < words.length; at++) {
    const word = words[at];
    if (word < least) found[0] = least = word;
    if (word > greatest) found[1] = greatest = word;
  }
}

function findLongExtremes(words: Int32Array, found: Int32Array): void {
  for (let at = 0; at < words.length; at += 2) {
    const high = words[at + 1];
    if (high > found[1] && high < found[3]) continue;
    const low = words[at];
    if (high < found[1] || (high === found[1] && low >>> 0 < found[0] >>> 0)) {
      found[0] = low;
      found[1] = high;
    }
    if (high > found[3] || (high === found[3] && low >>> 0 > found[2] >>> 0)) {
      found[2] = low;
      found[3] = high;
    }
  }
}

const longestBound = 64;

/** Of signed numbers of this width or, with none, of strings. Those are cut to one byte more than a bound keeps. */
function byteBounds(plain: Uint8Array, width: number): Bounds {
  const view = viewOf(plain);
  const start = width > 0 ? 0 : lengthBytes;
  const found = { least: start, greatest: start };
  findByteExtremes(view, width, found);
  const valueAt = (at: number) => plain.subarray(at, at + Math.min(lengthAt(view, at, width), longestBound + 1));
  return exactly(valueAt(found.least), valueAt(found.greatest));
}

/** Most values are placed by their first word, and nearly all by three, so those of both extremes are kept at hand. */
function findByteExtremes(view: DataView, width: number, found: Extremes): void {
  const end = view.byteLength;
  const gap = width > 0 ? 0 : lengthBytes;
  const sign = signBit | 0;
  const flip = width > 0 ? 0 : sign;
  let least0 = 0;
  let least1 = 0;
  let least2 = 0;
  let greatest0 = 0;
  let greatest1 = 0;
  let greatest2 = 0;
  for (let at = gap, length = 0; at - gap < end; at = (at + length + gap) | 0) {
    length = width || view.getInt32((at - lengthBytes) | 0, true);
    const word0 = wordAt(view, at, length, 0) ^ flip;
    if (word0 > least0 && word0 < greatest0) continue;
    const word1 = wordAt(view, at, length, 4) ^ sign;
    const word2 = wordAt(view, at, length, 8) ^ sign;
    const isAbove =
      word0 !== greatest0
        ? word0 > greatest0
        : word1 !== greatest1
          ? word1 > greatest1
          : word2 !== greatest2
            ? word2 > greatest2
            : compareRest(view, at, found.greatest, width) > 0;
    if (isAbove || at === gap) {
      found.greatest = at;
      greatest0 = word0;
      greatest1 = word1;
      greatest2 = word2;
      if (at > gap) continue;
    }
    const isBelow =
      word0 !== least0
        ? word0 < least0
        : word1 !== least1
          ? word1 < least1
          : word2 !== least2
            ? word2 < least2
            : compareRest(view, at, found.least, width) < 0;
    if (isBelow || at === gap) {
      found.least = at;
      least0 = word0;
      least1 = word1;
      least2 = word2;
    }
  }
}

/** Of two values whose first three words are the same. */
function compareRest(view: DataView, left: number, right: number, width: number): number {
  const leftLength = lengthAt(view, left, width);
  const rightLength = lengthAt(view, right, width);
  for (let done = 12; done < leftLength && done < rightLength; done += 4) {
    const leftWord = wordAt(view, left, leftLength, done) ^ signBit;
    const rightWord = wordAt(view, right, rightLength, done) ^ signBit;
    if (leftWord !== rightWord) return leftWord < rightWord ? -1 : 1;
  }
  return leftLength - rightLength;
}

function lengthAt(view: DataView, at: number, width: number): number {
  return width > 0 ? width : view.getInt32((at - lengthBytes) | 0, true);
}

/** Big-endian, with zeros past the value's end. A last word is read backwards, where a length or more of it lies. */
function wordAt(view: DataView, at: number, length: number, offset: number): number {
  const left = (length - offset) | 0;
  if (left >= 4) return view.getInt32((at + offset) | 0);
  return left <= 0 ? 0 : view.getInt32((at + length - 4) | 0) << ((4 - left) << 3);
}

/** Copies, because the values are only lent. */
function exactly(min: Uint8Array, max: Uint8Array): Bounds {
  return { min: { plain: new Uint8Array(min), exact: true }, max: { plain: new Uint8Array(max), exact: true } };
}

/** No character follows these: the first is the last before the surrogates. */
const lastOfTheirRange = [0xd7ff, 0x10ffff];

/** A long lower bound becomes a prefix, and a long upper one a prefix with its end raised. Text stays whole text. */
function shortened({ min, max }: Bounds, isText: boolean): Bounds | undefined {
  const encoding = isText ? "utf8" : "latin1";
  const prefixOf = ({ plain }: Bound) => new StringDecoder(encoding).write(plain.subarray(0, longestBound));
  const inexact = (text: string): Bound => ({ plain: Buffer.from(text, encoding), exact: false });
  const lower = min.plain.length > longestBound ? inexact(prefixOf(min)) : min;
  if (max.plain.length <= longestBound) return { min: lower, max };

  const codes = Array.from(prefixOf(max), (character) => character.codePointAt(0) ?? 0);
  const last = codes.findLastIndex((code) => (isText ? !lastOfTheirRange.includes(code) : code < 0xff));
  if (last < 0) return undefined;
  return { min: lower, max: inexact(String.fromCodePoint(...codes.slice(0, last), codes[last] + 1)) };
}
