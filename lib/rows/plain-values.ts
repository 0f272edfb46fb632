import { isUtf8 } from "node:buffer";
import { type Field, lengthBytes, type Vector } from "../core/batch.ts";
import { copyBytes, Scratch, viewOf, wordsOf } from "./bytes.ts";
import { bitAt, cellAt, decimalShape, fixedWidth } from "./cells.ts";
import { type Plain, plainOf, plainWidth, rowsWithValues } from "./plain-vector.ts";

const scratch = new Scratch();

/** A vector's first rows in Parquet's plain layout. Good until the next call. */
export function plainValues(field: Field, whole: Vector, rows: number): Plain {
  const ready = plainOf(whole);
  // A decimal that has been widened keeps its vector, but may take more bytes in a file.
  if (ready?.rows === rows && ready.type === field.type) return ready;
  const vector = trimmed(field, whole, rows);
  const { validity } = vector;
  const present = rowsWithValues(rows, validity);
  return { type: field.type, rows, count: present.length, bytes: laidOut(field, vector, present), validity };
}

/** The part of a vector that holds `rows` values of the field's type. */
function trimmed({ name, type }: Field, vector: Vector, rows: number): Vector {
  const variable = type === "string" || type === "binary";
  const offsets = vector.offsets?.subarray(0, rows + 1);
  const validity = vector.validity?.subarray(0, Math.ceil(rows / 8));
  const end = offsets?.[rows] ?? Math.ceil(rows * (fixedWidth(type) ?? 1 / 8));
  const fits =
    offsets?.length === (variable ? rows + 1 : undefined) &&
    end <= vector.values.length &&
    (!validity || validity.length * 8 >= rows);
  if (!fits) throw new Error(`the vector for ${name} does not hold ${rows} values of type ${type}`);
  return { validity, offsets, values: vector.values.subarray(0, end) };
}

function laidOut(field: Field, vector: Vector, rows: Int32Array): Uint8Array {
  const { name, type } = field;
  const { values, offsets } = vector;
  if (type === "boolean") return bits(vector, rows);
  if (type === "short") return widenedShorts(vector, rows);
  if (type === "string" && !isUtf8(values.subarray(offsets?.[0]))) throw new Error(`a value of ${name} is not UTF-8`);
  if (offsets) return lengthsAndBytes(vector, offsets, rows);

  const width = plainWidth(type) ?? 0;
  const words = width === 4 ? 1 : 2;
  if (!type.startsWith("decimal")) return vector.validity ? lowWords(vector, rows, words, words) : values;
  checkPrecision(field, vector, rows);
  return width > 8 ? bigEndian(vector, rows, width) : lowWords(vector, rows, 4, words);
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
  const out = scratch.take(values.length + lengthBytes * rows.length);
  return out.subarray(0, copyWithLengths(viewOf(values), offsets, rows, viewOf(out)));
}

function copyWithLengths(source: DataView, offsets: Int32Array, rows: Int32Array, target: DataView): number {
  let to = 0;
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index];
    const start = offsets[row];
    const length = (offsets[row + 1] - start) | 0;
    target.setInt32(to, length, true);
    to = copyBytes(source, start, length, target, (to + lengthBytes) | 0);
  }
  return to;
}

/** Only the low bytes of a decimal are kept, so one that is too large would silently become another. */
function checkPrecision({ name, type }: Field, vector: Vector, rows: Int32Array): void {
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
