import { lengthBytes } from "../../../core/batch.ts";
import { escapeMarker } from "../../types/escapes.ts";
import { type Conversion, ImpossibleValue, withLength } from "./conversion.ts";

/** The marker's three bytes and four digits. */
export const escapeLength = 7;

// Text is converted four units or bytes at a time, since most of the cost of a step is in checking the views.
// The last step takes what follows the value for zeros, each of which becomes one byte, and those are dropped again.

export const utf16: Conversion = {
  growth: Math.ceil(escapeLength / 2),
  write({ source, count, starts, lengths }, { view }, first) {
    const known = knownUnits;
    let to = first | 0;
    for (let index = 0; index < count; index++) {
      const lengthAt = to;
      let at = starts[index];
      const end = (at + lengths[index]) | 0;
      if ((end - at) & 1) throw new ImpossibleValue();
      to = (to + lengthBytes) | 0;
      while (at < end) {
        const left = (end - at) | 0;
        let low = source.getInt32(at, true);
        let high = source.getInt32((at + 4) | 0, true);
        if (left < 8) {
          low &= 0xffff | ((2 - left) >> 31);
          high &= 0xffff & ((4 - left) >> 31);
        }
        if (((low | high) & 0xff80ff80) === 0) {
          view.setInt32(to, ((low | (low >> 8)) & 0xffff) | ((high | (high >> 8)) << 16), true);
          to = (to + 4) | 0;
          at = (at + 8) | 0;
          continue;
        }
        const next = writeFour(
          view,
          to,
          known[low & 0xffff],
          known[low >>> 16],
          known[high & 0xffff],
          known[high >>> 16],
        );
        if (next >= 0) {
          to = next;
          at = (at + 8) | 0;
          continue;
        }
        const sizes = writeSingly(known, 2, writeRareUnit, source, at, end, view, to);
        at = (at + consumedOf(sizes)) | 0;
        to = (to + writtenOf(sizes)) | 0;
      }
      to = withLength(view, lengthAt, (to - ((at - end) >> 1)) | 0);
    }
    return to;
  },
};

/** Writes the character, or the escapes, for the bytes at `at`. Returns the `counts` of both. */
export type WriteSequence = (source: DataView, at: number, end: number, target: DataView, to: number) => number;

/** For the encodings in which a byte below 0x80 that starts a character is ASCII: every one that varchar has. */
export function asciiAnd(writeSequence: WriteSequence): Conversion {
  const knownBytes = knowingAscii(0x100);
  return {
    growth: escapeLength,
    write({ source, count, starts, lengths }, { view }, first) {
      const known = knownBytes;
      let to = first | 0;
      for (let index = 0; index < count; index++) {
        const lengthAt = to;
        let at = starts[index];
        const end = (at + lengths[index]) | 0;
        to = (to + lengthBytes) | 0;
        while (at < end) {
          const left = (end - at) | 0;
          let four = source.getInt32(at, true);
          if (left < 4) four &= ~(-1 << (left << 3));
          if ((four & 0x80808080) === 0) {
            view.setInt32(to, four, true);
            to = (to + 4) | 0;
            at = (at + 4) | 0;
            continue;
          }
          const next = writeFour(
            view,
            to,
            known[four & 0xff],
            known[(four >> 8) & 0xff],
            known[(four >> 16) & 0xff],
            known[four >>> 24],
          );
          if (next >= 0) {
            to = next;
            at = (at + 4) | 0;
            continue;
          }
          const sizes = writeSingly(known, 1, writeSequence, source, at, end, view, to);
          at = (at + consumedOf(sizes)) | 0;
          to = (to + writtenOf(sizes)) | 0;
        }
        to = withLength(view, lengthAt, (to - (at - end)) | 0);
      }
      return to;
    },
  };
}

export function counts(consumed: number, written: number): number {
  return (consumed << 8) | written;
}

const consumedOf = (sizes: number) => sizes >> 8;
const writtenOf = (sizes: number) => sizes & 0xff;

/** The server does not check what is stored under a UTF-8 collation, so this does. */
export const utf8 = asciiAnd((source, at, end, target, to) => {
  const lead = source.getUint8(at);
  const size = Math.clz32(~lead << 24);
  let isValid = size >= 2 && size <= 4 && at + size <= end;
  let codePoint = lead & (0x7f >> size);
  for (let next = at + 1; isValid && next < at + size; next++) {
    const byte = source.getUint8(next);
    isValid = byte >> 6 === 0b10;
    codePoint = (codePoint << 6) | (byte & 0x3f);
  }
  if (!isValid || codePoint < smallestOfSize[size] || codePoint > 0x10ffff || isSurrogate(codePoint)) {
    return counts(1, writeEscape(target, to, lead) - to);
  }
  return counts(size, writeCodePoint(target, to, codePoint) - to);
});

const smallestOfSize = [0, 0, 0x80, 0x800, 0x10000];

export function writeCodePoint(target: DataView, to: number, code: number): number {
  if (code < 0x80) {
    target.setUint8(to, code);
    return to + 1;
  }
  if (code < 0x800) {
    target.setUint16(to, 0xc080 | ((code << 2) & 0x1f00) | (code & 0x3f));
    return to + 2;
  }
  if (code > 0xffff) {
    target.setInt32(to, 0xf0808080 | ((code << 6) & 0x7000000) | ((code << 4) & 0x3f0000) | lastTwelveBits(code));
    return to + 4;
  }
  if (code === escapeMarker || isSurrogate(code)) return writeEscape(target, to, code);
  target.setUint8(to, 0xe0 | (code >> 12));
  target.setUint16(to + 1, 0x8080 | lastTwelveBits(code));
  return to + 3;
}

export function writeEscape(target: DataView, to: number, code: number): number {
  for (let index = 0; index < markerBytes.length; index++) target.setUint8(to + index, markerBytes[index]);
  target.setUint16(to + 3, hexPairs[code >> 8]);
  target.setUint16(to + 5, hexPairs[code & 0xff]);
  return to + escapeLength;
}

/** The two upper-case hex digits of each byte, big-endian. */
export const hexPairs = Uint16Array.from({ length: 256 }, (_, byte) =>
  Buffer.from(byte.toString(16).toUpperCase().padStart(2, "0")).readUInt16BE(),
);

const markerBytes = Buffer.from(String.fromCharCode(escapeMarker));

/** For each unit or byte that has been met and is a character by itself, its UTF-8 as `packed` gives it. */
function knowingAscii(size: number): Int32Array {
  const known = new Int32Array(size);
  for (let code = 0; code < 0x80; code++) known[code] = (1 << 24) | code;
  return known;
}

const knownUnits = knowingAscii(0x10000);

/** Returns where they end, or -1 unless all four are known. */
function writeFour(target: DataView, to: number, a: number, b: number, c: number, d: number): number {
  if (a === 0 || b === 0 || c === 0 || d === 0) return -1;
  const second = (to + (a >> 24)) | 0;
  const third = (second + (b >> 24)) | 0;
  const fourth = (third + (c >> 24)) | 0;
  target.setInt32(to, a, true);
  target.setInt32(second, b, true);
  target.setInt32(third, c, true);
  target.setInt32(fourth, d, true);
  return (fourth + (d >> 24)) | 0;
}

/** A step of four in which one is not known, and which may learn it. Returns the `counts`. */
function writeSingly(
  known: Int32Array,
  size: 1 | 2,
  writeSequence: WriteSequence,
  source: DataView,
  start: number,
  end: number,
  target: DataView,
  first: number,
): number {
  let to = first;
  let at = start;
  while (at < end && at < start + 4 * size) {
    const code = size === 1 ? source.getUint8(at) : source.getUint16(at, true);
    const isKnown = known[code] !== 0;
    if (isKnown) target.setInt32(to, known[code], true);
    const sizes = isKnown ? counts(size, known[code] >> 24) : writeSequence(source, at, end, target, to);
    if (!isKnown && consumedOf(sizes) === size) known[code] = packed(target, to, writtenOf(sizes));
    at += consumedOf(sizes);
    to += writtenOf(sizes);
  }
  return counts(at - start, to - first);
}

/** A surrogate pair, an escape, or a character that is met for the first time. */
const writeRareUnit: WriteSequence = (source, at, end, target, to) => {
  const unit = source.getUint16(at, true);
  const next = at + 2 < end ? source.getUint16(at + 2, true) : 0;
  if (unit >> 10 === highSurrogates && next >> 10 === lowSurrogates) {
    return counts(4, writeCodePoint(target, to, 0x10000 + ((unit & 0x3ff) << 10) + (next & 0x3ff)) - to);
  }
  return counts(2, writeCodePoint(target, to, unit) - to);
};

/**
 * Up to three bytes, with their count in the fourth; zero for more. Writing all four and moving on by the count
 * takes no branch, where one on the size of each character is mispredicted at every space.
 */
function packed(view: DataView, at: number, length: number): number {
  return length > 3 ? 0 : (length << 24) | (view.getInt32(at, true) & 0xffffff);
}

const highSurrogates = 0xd800 >> 10;
const lowSurrogates = 0xdc00 >> 10;

function isSurrogate(code: number): boolean {
  return code >> 11 === 0xd800 >> 11;
}

function lastTwelveBits(code: number): number {
  return ((code << 2) & 0x3f00) | (code & 0x3f);
}
