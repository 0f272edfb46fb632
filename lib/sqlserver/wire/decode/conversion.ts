import { lengthBytes } from "../../../core/batch.ts";
import { copyBytes } from "../../../rows/bytes.ts";
import type { Run } from "./row-scanner.ts";

/** Two views of one memory. After a write to `view` V8 checks every array again, so whole words go to `words`. */
export interface Target {
  view: DataView;
  words: Int32Array;
}

/**
 * How to fill one lake field. Each common type has a loop of its own, because a loop that they shared would
 * have to call them for every value, which takes longer than most conversions do.
 */
export interface Conversion {
  /** Writes the values in Parquet's plain layout at byte `to`, and returns where they end. There is always room. */
  write(run: Run, target: Target, to: number): number;
  /** For text and binary: the most bytes that one byte on the wire can become. */
  growth: number;
}

/** For a lake type of fixed width. A boolean is written as one byte. */
export function fixed(write: Conversion["write"]): Conversion {
  return { write, growth: 0 };
}

/** Turns one value's wire bytes into text or binary at `to`, and returns where that ends. */
export type WriteValue = (
  source: DataView,
  at: number,
  length: number,
  target: DataView,
  to: number,
  index: number,
) => number;

/** For text and binary. */
export function variable(growth: number, writeValue: WriteValue): Conversion {
  return {
    growth,
    write({ source, count, starts, lengths }, { view }, first) {
      let to = first;
      for (let index = 0; index < count; index++) {
        to = withLength(view, to, writeValue(source, starts[index], lengths[index], view, to + lengthBytes, index));
      }
      return to;
    },
  };
}

/** Fills in the length at `at` of the value that follows it, and returns that value's end. */
export function withLength(target: DataView, at: number, end: number): number {
  target.setInt32(at, (end - at - lengthBytes) | 0, true);
  return end;
}

/** Thrown for bytes that are no value of their type. Whoever knows the column's name reports it. */
export class ImpossibleValue extends Error {}

export const copiedBytes = variable(1, copyBytes);
