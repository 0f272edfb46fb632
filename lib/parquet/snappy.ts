// Google's decompressor would keep the memory of the largest page for good, and hyparquet's takes 2.8 times as long.
import { copyRun, Scratch, viewOf } from "../rows/bytes.ts";

/** Bytes move a word at a time. What is copied past an element's end is overwritten by the next. */
const slackBytes = 16;
const longestShortLiteral = 60;

/** The `bytes` that a Snappy stream holds, with slack after them. Good until the scratch is taken again. */
export function decompressed(stream: Uint8Array, bytes: number, scratch: Scratch): Uint8Array {
  const { value, end: start } = varintAt(stream, 0);
  if (value !== bytes) throw damagedPage();
  // With both in one memory, a literal is one more copy.
  const at = bytes + slackBytes;
  const memory = scratch.take(at + stream.length + slackBytes);
  copyRun(stream, memory, at);
  if (expand(memory, viewOf(memory), at + start, at + stream.length) !== bytes) throw damagedPage();
  return memory.subarray(0, bytes);
}

/** Has every kind of element. V8 throws its optimised code away each time that it meets a kind for the first time. */
const sample = Buffer.from("1d" + "1c0102030405060708" + "0101" + "3a0800" + "0304000000" + "f00009", "hex");
for (let time = 0; time < 20; time++) decompressed(sample, 29, new Scratch());

export function varintAt(bytes: Uint8Array, start: number): { value: number; end: number } {
  let value = 0;
  let end = start;
  for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
    if (end >= bytes.length || shift > 28) throw damagedPage();
    byte = bytes[end++];
    value |= (byte & 127) << shift;
  }
  return { value, end };
}

export function damagedPage(): Error {
  return new Error("a page is damaged");
}

/**
 * Writes from the start of memory, and returns how far, or -1.
 * An element of kind 0 is a literal. Kinds 1, 2 and 3 copy earlier output, from an offset of 11, 16 and 32 bits.
 */
function expand(memory: Uint8Array, view: DataView, start: number, end: number): number {
  let at = start | 0;
  let to = 0;
  while (at < end) {
    const tag = view.getInt32(at, true);
    const kind = tag & 3;
    let length = ((tag >> 2) & 63) + 1;
    let from = 0;
    if (kind === 2) {
      from = (to - ((tag >> 8) & 0xffff)) | 0;
      at = (at + 3) | 0;
    } else if (kind === 1) {
      length = ((tag >> 2) & 7) + 4;
      from = (to - (((tag & 0xe0) << 3) | ((tag >> 8) & 0xff))) | 0;
      at = (at + 2) | 0;
    } else if (kind === 3) {
      from = (to - (view.getInt32(at + 1, true) & 0x7fffffff)) | 0;
      at = (at + 5) | 0;
    } else if (length <= longestShortLiteral) {
      from = (at + 1) | 0;
      at = (from + length) | 0;
    } else {
      const width = length - longestShortLiteral;
      length = ((view.getInt32(at + 1, true) & (-1 >>> (32 - 8 * width))) + 1) | 0;
      from = (at + 1 + width) | 0;
      if (length <= 0 || length > end - from) return -1;
      at = (from + length) | 0;
      memory.copyWithin(to, from, at);
      to = (to + length) | 0;
      continue;
    }
    const next = (to + length) | 0;
    if ((to - from) >>> 0 < 4) {
      if (from === to) return -1;
      for (; to < next; to = (to + 1) | 0, from = (from + 1) | 0) view.setUint8(to, view.getUint8(from));
      continue;
    }
    view.setInt32(to, view.getInt32(from, true), true);
    if (length > 4) {
      view.setInt32((to + 4) | 0, view.getInt32((from + 4) | 0, true), true);
      view.setInt32((to + 8) | 0, view.getInt32((from + 8) | 0, true), true);
      for (; ((to + 12) | 0) < next; to = (to + 12) | 0, from = (from + 12) | 0) {
        view.setInt32((to + 12) | 0, view.getInt32((from + 12) | 0, true), true);
        view.setInt32((to + 16) | 0, view.getInt32((from + 16) | 0, true), true);
        view.setInt32((to + 20) | 0, view.getInt32((from + 20) | 0, true), true);
      }
    }
    to = next;
  }
  return at === end ? to : -1;
}
