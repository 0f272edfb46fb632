import { type LakeType, lengthBytes, type Vector } from "../core/batch.ts";
import { copyBytes, type Scratch, viewOf, wordsOf } from "./bytes.ts";
import { decimalShape, fixedWidth } from "./cells.ts";

/**
 * One field's values in Parquet's plain layout. NULLs take no room, a string or binary follows its four-byte length,
 * a short takes four bytes, and a decimal that needs more than eight is big-endian.
 */
export interface Plain {
  type: LakeType;
  rows: number;
  /** How many of the rows are not NULL. */
  count: number;
  /** Starts at an 8-byte boundary. */
  bytes: Uint8Array;
  validity?: Uint8Array;
}

/** The bytes that one plain value takes; undefined for booleans, strings and binary. */
export function plainWidth(type: LakeType): number | undefined {
  if (!type.startsWith("decimal")) return type === "short" ? 4 : fixedWidth(type);
  const bytes = Math.ceil((decimalShape(type).precision * Math.log2(10) + 1) / 8);
  return bytes <= 4 ? 4 : Math.max(8, bytes);
}

/** By identity, so that a changed copy of a vector is never taken for its original. */
const plainByVector = new WeakMap<Vector, Plain>();

/**
 * A vector that takes on Arrow's layout only when someone looks at its values, which on the way to a file nobody does.
 * The values must be valid for their type. With `scratch`, the vector is only lent.
 */
export function plainVector(plain: Plain, scratch?: Scratch): Vector {
  let arrow: Vector | undefined;
  const laidOut = () => (arrow ??= arrowOf(plain, (bytes) => scratch?.take(bytes) ?? new Uint8Array(bytes)));
  const vector = Object.freeze({
    get values() {
      return laidOut().values;
    },
    get offsets() {
      return laidOut().offsets;
    },
    validity: plain.validity,
  });
  plainByVector.set(vector, plain);
  return vector;
}

/** What `plainVector` made this vector from, if it did. */
export function plainOf(vector: Vector): Plain | undefined {
  return plainByVector.get(vector);
}

let everyRow = new Int32Array(0);
let someRows = new Int32Array(0);

/** With this list no loop has to test each row for NULL, which mispredicts. Good until the next call. */
export function rowsWithValues(rows: number, validity?: Uint8Array): Int32Array {
  if (everyRow.length < rows) {
    everyRow = new Int32Array(rows);
    someRows = new Int32Array(rows);
    for (let row = 0; row < rows; row++) everyRow[row] = row;
  }
  if (!validity) return everyRow.subarray(0, rows);
  const list = someRows;
  let count = 0;
  for (let row = 0; row < rows; row++) {
    list[count] = row;
    count += (validity[row >> 3] >> (row & 7)) & 1;
  }
  return list.subarray(0, count);
}

function arrowOf({ type, rows, count, bytes, validity }: Plain, allocate: (bytes: number) => Uint8Array): Vector {
  if (type === "string" || type === "binary") {
    const [offsets, values] = [new Int32Array(rows + 1), allocate(bytes.length - lengthBytes * count)];
    dropLengths(viewOf(bytes), validity, viewOf(values), offsets);
    return { values, offsets };
  }
  const width = plainWidth(type) ?? 0;
  if (count === rows && width === (fixedWidth(type) ?? 0) && width <= 8) return { values: bytes };
  const present = rowsWithValues(rows, validity);
  const values = allocate(Math.ceil(rows * (fixedWidth(type) ?? 1 / 8)));
  if (count < rows) values.fill(0);
  if (type === "boolean") spreadBits(bytes, present, values);
  else if (type === "short") spreadShorts(wordsOf(bytes), present, new Int16Array(values.buffer, 0, rows));
  else if (width > 8) spreadBigEndian(viewOf(bytes), width, present, wordsOf(values));
  else spreadWords(wordsOf(bytes), width / 4, present, wordsOf(values), values.length / rows / 4);
  return { values };
}

function dropLengths(source: DataView, validity: Uint8Array | undefined, target: DataView, offsets: Int32Array): void {
  for (let row = 0, at = 0, to = 0; row < offsets.length - 1; row++) {
    if (!validity || (validity[row >> 3] >> (row & 7)) & 1) {
      const length = source.getInt32(at, true);
      to = copyBytes(source, at + lengthBytes, length, target, to);
      at += lengthBytes + length;
    }
    offsets[row + 1] = to;
  }
}

function spreadBits(source: Uint8Array, rows: Int32Array, target: Uint8Array): void {
  for (let index = 0; index < rows.length; index++) {
    target[rows[index] >> 3] |= ((source[index >> 3] >> (index & 7)) & 1) << (rows[index] & 7);
  }
}

function spreadShorts(source: Int32Array, rows: Int32Array, target: Int16Array): void {
  for (let index = 0; index < rows.length; index++) target[rows[index]] = source[index];
}

/** From one or two words a value to as many or, with their sign, to four. */
function spreadWords(source: Int32Array, words: number, rows: Int32Array, target: Int32Array, targetWords: number) {
  for (let index = 0; index < rows.length; index++) {
    const to = rows[index] * targetWords;
    const high = source[(index + 1) * words - 1];
    target[to] = source[index * words];
    target[to + words - 1] = high;
    for (let word = words; word < targetWords; word++) target[to + word] = high >> 31;
  }
}

function spreadBigEndian(source: DataView, width: number, rows: Int32Array, target: Int32Array): void {
  for (let index = 0, at = 0; index < rows.length; index++, at += width) {
    const to = 4 * rows[index];
    const top = source.getInt32(at);
    target[to] = source.getInt32(at + width - 4);
    target[to + 1] = source.getInt32(at + width - 8);
    target[to + 2] = width > 12 ? source.getInt32(at + width - 12) : top >> (8 * (12 - width));
    target[to + 3] = top >> (width > 12 ? 8 * (16 - width) : 31);
  }
}
