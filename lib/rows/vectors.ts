import type { LakeType, Vector } from "../core/batch.ts";
import { littleEndian } from "./bytes.ts";
import { type Cell, fixedWidth } from "./cells.ts";
import { plainVector } from "./plain-vector.ts";

export function nullVector(type: LakeType, rows: number): Vector {
  const validity = new Uint8Array(Math.ceil(rows / 8));
  if (type === "string" || type === "binary") {
    return { validity, values: new Uint8Array(0), offsets: new Int32Array(rows + 1) };
  }
  return { validity, values: new Uint8Array(Math.ceil(rows * (fixedWidth(type) ?? 1 / 8))) };
}

/** One row. A whole number may be given as either kind of number. */
export function singleValue(type: LakeType, cell: NonNullable<Cell>): Vector {
  if (typeof cell === "string") return textVector([cell]);
  if (cell instanceof Uint8Array) return { values: Uint8Array.from(cell), offsets: Int32Array.of(0, cell.length) };
  if (type === "float") return { values: new Uint8Array(Float32Array.of(Number(cell)).buffer) };
  if (type === "double") return { values: new Uint8Array(Float64Array.of(Number(cell)).buffer) };
  const words = BigInt64Array.of(BigInt(cell), BigInt(cell) >> 64n);
  return { values: new Uint8Array(words.buffer, 0, fixedWidth(type) ?? 1) };
}

export function repeatedText(text: string, rows: number): Vector {
  const one = Buffer.concat([littleEndian(Buffer.byteLength(text)), Buffer.from(text)]);
  return plainVector({ type: "string", rows, count: rows, bytes: Buffer.alloc(rows * one.length, one) });
}

export function textVector(texts: string[]): Vector {
  const offsets = new Int32Array(texts.length + 1);
  for (const [row, text] of texts.entries()) offsets[row + 1] = offsets[row] + Buffer.byteLength(text);
  return { values: new TextEncoder().encode(texts.join("")), offsets };
}

export function repeatedLong(value: bigint, rows: number): Vector {
  return { values: new Uint8Array(new BigInt64Array(rows).fill(value).buffer) };
}

export function repeatedInteger(value: number, rows: number): Vector {
  return { values: new Uint8Array(new Int32Array(rows).fill(value).buffer) };
}

export function ascendingIntegers(first: number, rows: number): Vector {
  const values = new Int32Array(rows);
  for (let row = 0; row < rows; row++) values[row] = first + row;
  return { values: new Uint8Array(values.buffer) };
}

export function bitsOf(flags: ArrayLike<boolean | number>, rows = flags.length): Uint8Array {
  const bits = new Uint8Array(Math.ceil(rows / 8));
  for (let row = 0; row < rows; row++) bits[row >> 3] |= Number(flags[row]) << (row & 7);
  return bits;
}
