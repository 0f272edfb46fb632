// Parquet's hybrid of run lengths and bit packing, which holds a page's levels and its dictionary indexes.
import { damagedPage, varintAt } from "./snappy.ts";

/** So many bits, at any place in a byte, fit in a word. */
const widest = 24;

/** Puts the values in these ascending places into `out`. Three bytes of memory must follow `encoded`. */
export function hybridAt(encoded: Uint8Array, bitWidth: number, places: Int32Array, out: Int32Array): Int32Array {
  if (!(bitWidth <= widest)) throw damagedPage();
  const view = new DataView(encoded.buffer, encoded.byteOffset, encoded.length + 3);
  const mask = (1 << bitWidth) - 1;
  for (let index = 0, at = 0, first = 0; index < places.length; ) {
    const { value: header, end: start } = varintAt(encoded, at);
    const count = header >>> 1;
    const isPacked = (header & 1) === 1;
    const end = first + (isPacked ? 8 * count : count);
    const step = isPacked ? bitWidth : 0;
    at = start + (isPacked ? count * bitWidth : (bitWidth + 7) >> 3);
    if (at > encoded.length) throw damagedPage();
    for (; index < places.length && places[index] < end; index++) {
      const bit = (places[index] - first) * step;
      out[index] = mask && (view.getInt32(start + (bit >>> 3), true) >> (bit & 7)) & mask;
    }
    first = end;
  }
  return out;
}

/** Whether one-bit values begin with a single run of so many ones, as the levels of a page without NULLs do. */
export function startsWithOnes(encoded: Uint8Array, count: number): boolean {
  const { value, end } = varintAt(encoded, 0);
  return value % 2 === 0 && value / 2 >= count && encoded[end] === 1;
}
