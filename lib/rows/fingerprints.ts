import { type Batch, type Field, lengthBytes } from "../core/batch.ts";
import type { Runtime } from "../core/runtime.ts";
import { viewOf } from "./bytes.ts";
import { bitAt } from "./cells.ts";
import { plainValues } from "./plain-values.ts";
import { plainWidth, rowsWithValues } from "./plain-vector.ts";

/**
 * 64 bits for each row, as two words side by side, over every byte of every field.
 * The seed is drawn afresh for each verification, so no pair of rows collides twice.
 *
 * Both words take in the same data. Only at a NULL and at the end of a string do they take in different words,
 * so no data can pass for either.
 */
export function fingerprints(fields: Field[], batch: Batch, seed: number): Int32Array {
  const prints = new Int32Array(batch.rows * 2).fill(seed);
  for (const [index, field] of fields.entries()) {
    const { bytes, validity } = plainValues(field, batch.vectors[index], batch.rows);
    const rows = rowsWithValues(batch.rows, validity);
    const width = plainWidth(field.type);
    if (validity) addNulls(prints, validity);
    if (width) addFixed(prints, rows, viewOf(bytes), width);
    else if (field.type === "boolean") addBits(prints, rows, bytes);
    else addStrings(prints, rows, viewOf(bytes), bytes.length);
  }
  return prints;
}

export function newSeed(runtime: Runtime): number {
  return Number.parseInt(runtime.newId().slice(0, 7), 16);
}

function addNulls(prints: Int32Array, validity: Uint8Array): void {
  for (let row = 0, rows = prints.length >> 1; row < rows; row++) {
    if (!bitAt(validity, row)) add(prints, row, 0, -1);
  }
}

function addBits(prints: Int32Array, rows: Int32Array, bits: Uint8Array): void {
  for (let index = 0; index < rows.length; index++) {
    const bit = (bits[index >> 3] >> (index & 7)) & 1;
    add(prints, rows[index], bit, bit);
  }
}

function addFixed(prints: Int32Array, rows: Int32Array, values: DataView, width: number): void {
  for (let done = 0; done < width; done += 4) {
    // A wide decimal's last word overlaps the one before it.
    for (let index = 0, at = Math.min(done, width - 4) | 0; index < rows.length; index++, at = (at + width) | 0) {
      const word = values.getInt32(at, true);
      add(prints, rows[index], word, word);
    }
  }
}

function addStrings(prints: Int32Array, rows: Int32Array, values: DataView, bytes: number): void {
  for (let index = 0, start = 0; start < bytes; index++) {
    const place = rows[index] << 1;
    const length = values.getInt32(start, true);
    // The last word overlaps the one before it or, in a short string, the length.
    const lastAt = (start + length) | 0;
    let low = prints[place];
    let high = prints[place | 1];
    for (let at = (start + lengthBytes) | 0; at < lastAt; at = (at + 4) | 0) {
      const word = values.getInt32(at, true);
      low = mixLow(low, word);
      high = mixHigh(high, word);
    }
    const last = values.getInt32(lastAt, true);
    prints[place] = mixLow(low, last);
    prints[place | 1] = mixHigh(high, (last + length + 1) | 0);
    start = (lastAt + lengthBytes) | 0;
  }
}

function add(prints: Int32Array, row: number, lowWord: number, highWord: number): void {
  const place = row << 1;
  prints[place] = mixLow(prints[place], lowWord);
  prints[place | 1] = mixHigh(prints[place | 1], highWord);
}

// Each step can be undone, so a change to a single word always shows.
function mixLow(hash: number, word: number): number {
  const mixed = Math.imul(hash ^ word, 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}

function mixHigh(hash: number, word: number): number {
  const mixed = Math.imul((hash + word) | 0, 0x85ebca6b);
  return mixed ^ (mixed >>> 13);
}
