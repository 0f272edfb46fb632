import { lengthBytes } from "../../../rows/plain-vector.ts";
import { escapeMarker } from "../../types/escapes.ts";
import { type Conversion, ImpossibleValue, variable, withLength } from "./conversion.ts";

/** The marker's three bytes and four digits. */
export const escapeLength = 7;

export const utf16: Conversion = {
  growth: Math.ceil(escapeLength / 2),
  write({ source, count, starts, lengths }, { view }, first) {
    let to = first;
    for (let index = 0; index < count; index++) {
      to = withLength(view, to, writeUtf16(source, starts[index], lengths[index], view, (to + lengthBytes) | 0));
    }
    return to;
  },
};

function writeUtf16(source: DataView, at: number, length: number, target: DataView, to: number): number {
  if (length & 1) throw new ImpossibleValue();
  const end = (at + length) | 0;
  let step = at;
  let position = to;
  // ASCII, four characters at a time. The last step overlaps the one before it, rather than leave a remainder.
  for (const lastStep = (end - 8) | 0; length >= 8; step = (step + 8) | 0, position = (position + 4) | 0) {
    if (step > lastStep) {
      position = (position - ((step - lastStep) >> 1)) | 0;
      step = lastStep;
    }
    const low = source.getInt32(step, true);
    const high = source.getInt32((step + 4) | 0, true);
    if ((low | high) & 0xff80ff80) break;
    target.setInt32(position, narrowed(low, high), true);
    if (step === lastStep) return (position + 4) | 0;
  }
  return writeUnits(source, step, end, target, position);
}

/** Four units of ASCII as four bytes. */
function narrowed(low: number, high: number): number {
  return ((low | (low >> 8)) & 0xffff) | ((high | (high >> 8)) << 16);
}

/** Writes the character, or the escapes, for the bytes at `at`. Returns both counts, as `consumed * 16 + written`. */
export type WriteSequence = (source: DataView, at: number, end: number, target: DataView, to: number) => number;

/** For the encodings in which a byte below 0x80 that starts a character is ASCII: every one that varchar has. */
export function asciiAnd(writeSequence: WriteSequence): Conversion {
  const knownBytes = Int32Array.from({ length: 256 }, (_, byte) => (byte < 0x80 ? (1 << 24) | byte : 0));
  return variable(escapeLength, (source, start, length, target, first) => {
    const end = start + length;
    let at = start;
    let to = first;
    for (; at + 4 <= end; at += 4, to += 4) {
      const four = source.getInt32(at, true);
      if (four & 0x80808080) break;
      target.setInt32(to, four, true);
    }
    while (at < end) {
      const byte = source.getUint8(at);
      const known = knownBytes[byte];
      if (known !== 0) {
        to = writePacked(target, to, known);
        at++;
      } else {
        const counts = writeSequence(source, at, end, target, to);
        if (counts >> 4 === 1) knownBytes[byte] = packed(target, to, counts & 15);
        at += counts >> 4;
        to += counts & 15;
      }
    }
    return to;
  });
}

export function counts(consumed: number, written: number): number {
  return (consumed << 4) | written;
}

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

/** For each UTF-16 unit that has been met and is a character by itself, its UTF-8 as `packed` gives it. */
const knownUnits = new Int32Array(0x10000);

function writeUnits(source: DataView, start: number, end: number, target: DataView, first: number): number {
  const known = knownUnits;
  let to = first;
  let at = start;
  while (at < end) {
    // Four at a time, since most of the cost of a step is in checking the views.
    for (; ((at + 8) | 0) <= end; at = (at + 8) | 0) {
      const low = source.getInt32(at, true);
      const high = source.getInt32((at + 4) | 0, true);
      if (((low | high) & 0xff80ff80) === 0) {
        target.setInt32(to, narrowed(low, high), true);
        to = (to + 4) | 0;
        continue;
      }
      const a = known[low & 0xffff];
      const b = known[low >>> 16];
      const c = known[high & 0xffff];
      const d = known[high >>> 16];
      if (a === 0 || b === 0 || c === 0 || d === 0) break;
      if (((low | high) & 0xf800f800) === 0) to = writeTwoPacked(target, writeTwoPacked(target, to, a, b), c, d);
      else to = writePacked(target, writePacked(target, writePacked(target, writePacked(target, to, a), b), c), d);
    }
    for (; at < end; at = (at + 2) | 0) {
      const single = known[source.getUint16(at, true)];
      if (single === 0) break;
      to = writePacked(target, to, single);
    }
    if (at === end) break;
    const sizes = writeRareUnit(source, at, end, target, to);
    at += sizes >> 4;
    to += sizes & 15;
  }
  return to;
}

/** A surrogate pair, an escape, or a character that is met for the first time. */
const writeRareUnit: WriteSequence = (source, at, end, target, to) => {
  const unit = source.getUint16(at, true);
  const next = at + 2 < end ? source.getUint16(at + 2, true) : 0;
  if (unit >> 10 === highSurrogates && next >> 10 === lowSurrogates) {
    return counts(4, writeCodePoint(target, to, 0x10000 + ((unit & 0x3ff) << 10) + (next & 0x3ff)) - to);
  }
  const written = writeCodePoint(target, to, unit) - to;
  knownUnits[unit] = packed(target, to, written);
  return counts(2, written);
};

/**
 * Up to three bytes, with their count in the fourth; zero for more. Writing all four and moving on by the count
 * takes no branch, where one on the size of each character is mispredicted at every space.
 */
function packed(view: DataView, at: number, length: number): number {
  return length > 3 ? 0 : (length << 24) | (view.getInt32(at, true) & 0xffffff);
}

function writePacked(target: DataView, to: number, packedBytes: number): number {
  target.setInt32(to, packedBytes, true);
  return (to + (packedBytes >> 24)) | 0;
}

/** Of one or two bytes each, as in Europe's and the Middle East's alphabets. */
function writeTwoPacked(target: DataView, to: number, first: number, second: number): number {
  target.setInt32(to, (first & 0xffff) | (second << ((first >> 24) << 3)), true);
  return (to + ((first + second) >> 24)) | 0;
}

const highSurrogates = 0xd800 >> 10;
const lowSurrogates = 0xdc00 >> 10;

function isSurrogate(code: number): boolean {
  return code >> 11 === 0xd800 >> 11;
}

function lastTwelveBits(code: number): number {
  return ((code << 2) & 0x3f00) | (code & 0x3f);
}
