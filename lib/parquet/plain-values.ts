import { isUtf8 } from "node:buffer";
import type { Vector } from "../core/batch.ts";
import { copyBytes, Scratch, viewOf, wordsOf } from "../rows/bytes.ts";
import { bitAt, cellAt, decimalShape } from "../rows/cells.ts";
import { type Column, physical } from "./column-types.ts";
import { paddedView, paddingBytes } from "./padded.ts";

const scratch = new Scratch();

/** The values in these rows of a padded vector, in Parquet's plain encoding. Good until the next call. */
export function plainValues(column: Column, vector: Vector, rows: Int32Array): Uint8Array {
  const { type, element } = column;
  if (type === "boolean") return bits(vector, rows);
  if (type === "short") return widenedShorts(vector, rows);
  if (type === "string" && !isUtf8(vector.values)) throw new Error(`a value of ${column.name} is not UTF-8`);
  if (vector.offsets) return lengthsAndBytes(vector, vector.offsets, rows);

  const words = element.type === physical.int32 || element.type === physical.float ? 1 : 2;
  if (!type?.startsWith("decimal")) return vector.validity ? lowWords(vector, rows, words, words) : vector.values;
  checkPrecision(column, vector, rows);
  return element.type_length ? bigEndian(vector, rows, element.type_length) : lowWords(vector, rows, 4, words);
}

function bits({ values }: Vector, rows: Int32Array): Uint8Array {
  const out = scratch.take(Math.ceil(rows.length / 8)).fill(0);
  for (let index = 0; index < rows.length; index++) out[index >> 3] |= +bitAt(values, rows[index]) << (index & 7);
  return out;
}

function widenedShorts({ values }: Vector, rows: Int32Array): Uint8Array {
  const out = scratch.take(4 * rows.length);
  const [source, target] = [viewOf(values), viewOf(out)];
  for (let index = 0; index < rows.length; index++) {
    target.setInt32(4 * index, source.getInt16(2 * rows[index], true), true);
  }
  return out;
}

/** Keeps the first one or two of each value's words. */
function lowWords({ values }: Vector, rows: Int32Array, words: number, kept: 1 | 2): Uint8Array {
  const out = scratch.take(4 * kept * rows.length);
  const [source, target] = [wordsOf(values), wordsOf(out)];
  for (let index = 0; index < rows.length; index++) {
    const at = words * rows[index];
    target[kept * index] = source[at];
    if (kept === 2) target[2 * index + 1] = source[at + 1];
  }
  return out;
}

/** Each decimal's low bytes, of which there are nine or more. */
function bigEndian({ values }: Vector, rows: Int32Array, width: number): Uint8Array {
  const out = scratch.take(width * rows.length);
  const [source, target] = [viewOf(values), viewOf(out)];
  for (let index = 0, to = 0; index < rows.length; index++, to += width) {
    const at = 16 * rows[index];
    for (let done = 0; done < width - 4; done += 4) {
      target.setInt32(to + width - 4 - done, source.getInt32(at + done, true));
    }
    target.setInt32(to, source.getInt32(at + width - 4, true));
  }
  return out;
}

function lengthsAndBytes({ values }: Vector, offsets: Int32Array, rows: Int32Array): Uint8Array {
  const out = scratch.take(values.length + 4 * rows.length + paddingBytes);
  return out.subarray(0, copyWithLengths(paddedView(values), offsets, rows, viewOf(out)));
}

const longValueBytes = 256;

function copyWithLengths(source: DataView, offsets: Int32Array, rows: Int32Array, target: DataView): number {
  let to = 0;
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index];
    const start = offsets[row];
    const length = (offsets[row + 1] - start) | 0;
    target.setInt32(to, length, true);
    to = (to + 4) | 0;
    if (length > longValueBytes) copyBytes(source, start, length, target, to);
    else {
      // What is copied past the value's end is overwritten by the next.
      for (let done = 0; done < length; done = (done + 8) | 0) {
        const first = source.getInt32((start + done) | 0, true);
        const second = source.getInt32((start + done + 4) | 0, true);
        target.setInt32((to + done) | 0, first, true);
        target.setInt32((to + done + 4) | 0, second, true);
      }
    }
    to = (to + length) | 0;
  }
  return to;
}

/** Only the low bytes of a decimal are kept, so one that is too large would silently become another. */
function checkPrecision({ name, type = "binary" }: Column, vector: Vector, rows: Int32Array): void {
  const { precision } = decimalShape(type);
  const limit = 10n ** BigInt(precision);
  const surelyWithin = 0.999 * 10 ** precision;
  const words = wordsOf(vector.values);
  for (let index = 0; index < rows.length; index++) {
    const at = 4 * rows[index];
    let roughly = words[at + 3];
    for (let word = 2; word >= 0; word--) roughly = roughly * 2 ** 32 + (words[at + word] >>> 0);
    if (Math.abs(roughly) < surelyWithin) continue;
    const exactly = cellAt(type, vector, rows[index]) as bigint;
    if (exactly >= limit || exactly <= -limit) throw new Error(`a value of ${name} does not fit ${type}`);
  }
}
