import type { Field, Vector } from "../core/batch.ts";
import { fixedWidth } from "../rows/cells.ts";

/** A padded vector's values are followed by this much memory, so they can be read in words without a remainder. */
export const paddingBytes = 8;

export function paddedView(values: Uint8Array): DataView {
  return new DataView(values.buffer, values.byteOffset, values.length + paddingBytes);
}

/** The part of a vector that holds `rows` values of the field's type. It is copied only if it has no room for padding. */
export function padded({ name, type }: Field, vector: Vector, rows: number): Vector {
  const variable = type === "string" || type === "binary";
  const offsets = vector.offsets?.subarray(0, rows + 1);
  const validity = vector.validity?.subarray(0, Math.ceil(rows / 8));
  const start = offsets?.[0] ?? 0;
  const end = offsets?.[rows] ?? Math.ceil(rows * (fixedWidth(type) ?? 1 / 8));
  const fits =
    offsets?.length === (variable ? rows + 1 : undefined) &&
    end <= vector.values.length &&
    (!validity || validity.length * 8 >= rows);
  if (!fits) throw new Error(`the vector for ${name} does not hold ${rows} values of type ${type}`);
  return {
    validity,
    offsets: start === 0 ? offsets : offsets?.map((offset) => offset - start),
    values: withPadding(vector.values.subarray(start, end)),
  };
}

function withPadding(values: Uint8Array): Uint8Array {
  const { buffer, byteOffset, length } = values;
  if (byteOffset + length + paddingBytes <= buffer.byteLength) return new Uint8Array(buffer, byteOffset, length);
  const copy = new Uint8Array(length + paddingBytes);
  copy.set(values);
  return copy.subarray(0, length);
}
