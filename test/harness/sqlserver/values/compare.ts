import { fail } from "../errors.ts";
import { convert } from "./convert.ts";
import { compareGuids } from "./guid.ts";
import {
  commonType,
  familyOf,
  type Instant,
  isLegacyLob,
  isUnicode,
  type SqlType,
  type Value,
  type Variant,
} from "./types.ts";

export type Order<T = Value> = (a: T, b: T) => number;

const VARIANT_RANKS: Record<string, number> = {
  guid: 0,
  binary: 1,
  text: 2,
  integer: 3,
  decimal: 3,
  float: 4,
  time: 5,
};

/** The order of a type's values, with NULL first. */
export function orderOf(type: SqlType): Order {
  const order = orderOfPresent(type) as Order;
  return (a, b) => (a === null || b === null ? +(b === null) - +(a === null) : order(a, b));
}

export function lexicographic(orders: Order[]): Order<Value[]> {
  return (a, b) => {
    for (let i = 0; i < orders.length; i++) {
      const difference = orders[i](a[i], b[i]);
      if (difference) return difference;
    }
    return 0;
  };
}

export function reversed<T>(order: Order<T>): Order<T> {
  return (a, b) => order(b, a);
}

/** Whether values of one type can be compared as the other type just as they are. */
export function comparesAs(from: SqlType, to: SqlType): boolean {
  if (familyOf(from) === "integer" && familyOf(to) === "decimal") return to.scale === 0;
  if (familyOf(from) !== familyOf(to)) return false;
  switch (familyOf(from)) {
    case "decimal":
      return from.scale === to.scale;
    case "text":
      return from.collation === to.collation && isUnicode(from) === isUnicode(to);
    case "time":
      return (
        from.name === to.name || ![from.name, to.name].some((name) => name === "time" || name === "datetimeoffset")
      );
    default:
      return true;
  }
}

/** The first index in [0, length) for which `isPast` holds, given that it holds for all later ones. Tries `guess` first. */
export function firstIndex(length: number, isPast: (index: number) => boolean, guess = 0): number {
  let low = 0;
  let high = length;
  if (guess > 0 && guess < length && isPast(guess) && !isPast(guess - 1)) return guess;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function orderOfPresent(type: SqlType): Order<never> {
  const family = familyOf(type);
  if (isLegacyLob(type) || family === "document" || (family === "clr" && type.name !== "hierarchyid")) {
    fail(306, `The ${type.name} data type cannot be compared or sorted.`);
  }
  if (family === "text") return isUnicode(type) ? type.collation.compareUnicode : type.collation.compareNarrow;
  if (family === "binary" || family === "clr") return compareBytes;
  if (family === "guid") return compareGuids;
  if (family === "variant") return compareVariants;
  if (type.name === "datetimeoffset") return (a: Instant, b: Instant) => compareNumbers(a.utc, b.utc);
  return compareNumbers;
}

function compareNumbers(a: number | bigint, b: number | bigint): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The shorter value counts as padded with zeros. */
function compareBytes(a: Buffer, b: Buffer): number {
  if (a.length === b.length) return Buffer.compare(a, b);
  const length = Math.max(a.length, b.length);
  return Buffer.compare(Buffer.concat([a], length), Buffer.concat([b], length));
}

function compareVariants(a: Variant, b: Variant): number {
  const byFamily = VARIANT_RANKS[familyOf(a.type)] - VARIANT_RANKS[familyOf(b.type)];
  if (byFamily) return byFamily;
  const type = commonType(a.type, b.type);
  return orderOf(type)(convert(a.value, a.type, type), convert(b.value, b.type, type));
}
