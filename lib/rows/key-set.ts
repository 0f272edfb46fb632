import { keyColumns, type TableSchema } from "../core/schema.ts";
import { resized } from "./bytes.ts";
import { compareKeys, hashKey, type Keys } from "./keys.ts";

/** Distinct keys, numbered from 0 in the order they came. A hash finds candidates; the whole key decides. */
export class KeySet {
  /** The members, by number. Changes as the set grows. */
  readonly keys: Keys;
  /** A member's number plus one; zero where free. At most half full. */
  #slots: Int32Array;
  /** A bit for each member. Small enough to stay in cache, and it turns most other keys away. */
  #filter: Int32Array;

  /** The set grows as needed, but is quicker to fill when it knows how many keys to expect. */
  constructor(expectedKeys = 0) {
    const capacity = 2 ** Math.ceil(Math.log2(Math.max(expectedKeys, 256)));
    this.keys = { rows: 0, words: new Int32Array(capacity), starts: new Int32Array(capacity + 1) };
    this.#slots = new Int32Array(capacity * 2);
    this.#filter = filterFor(capacity);
  }

  get size(): number {
    return this.keys.rows;
  }

  /** The key's number, or -1. */
  find(keys: Keys, row: number): number {
    if (!passes(this.#filter, filterBit(keys, row))) return -1;
    return this.#slots[this.#slotOf(keys, row)] - 1;
  }

  /** The first row from this one on that may be a member, or `keys.rows`. Far quicker than asking for each. */
  nextCandidate(keys: Keys, from: number): number {
    const { rows, words, starts } = keys;
    const filter = this.#filter;
    let row = from;
    const isOneWordEach = starts[rows] === rows;
    if (isOneWordEach) return nextPassing(filter, words, from, rows);
    while (row < rows && !passes(filter, filterBit(keys, row))) row++;
    return row;
  }

  /** The key's number, which is the former `size` when the key is new. */
  add(keys: Keys, row: number): number {
    if (2 * this.size === this.#slots.length) this.#grow();
    const slot = this.#slotOf(keys, row);
    if (this.#slots[slot] === 0) this.#occupy(slot, this.#append(keys, row));
    return this.#slots[slot] - 1;
  }

  #slotOf(keys: Keys, row: number): number {
    const slots = this.#slots;
    let slot = hashKey(keys, row) & (slots.length - 1);
    while (slots[slot] !== 0 && compareKeys(keys, row, this.keys, slots[slot] - 1) !== 0) {
      slot = (slot + 1) & (slots.length - 1);
    }
    return slot;
  }

  #occupy(slot: number, member: number): void {
    const bit = filterBit(this.keys, member);
    this.#slots[slot] = member + 1;
    this.#filter[(bit >>> 5) & (this.#filter.length - 1)] |= 1 << bit;
  }

  #append(keys: Keys, row: number): number {
    const own = this.keys;
    const end = keys.starts[row + 1];
    let to = own.starts[own.rows];
    const needed = to + end - keys.starts[row];
    if (needed > own.words.length) own.words = resized(own.words, Math.max(needed, own.words.length * 2));
    for (let from = keys.starts[row]; from < end; from++) own.words[to++] = keys.words[from];
    own.starts[own.rows + 1] = to;
    return own.rows++;
  }

  #grow(): void {
    const capacity = this.size * 2;
    this.keys.starts = resized(this.keys.starts, capacity + 1);
    this.#slots = new Int32Array(capacity * 2);
    this.#filter = filterFor(capacity);
    for (let member = 0; member < this.size; member++) this.#occupy(this.#slotOf(this.keys, member), member);
  }
}

/** A row that passes in vain costs as much as some fifty that do not, so it is sparse while that takes little memory. */
function filterFor(capacity: number): Int32Array {
  return new Int32Array(Math.max(capacity, Math.min(8 * capacity, 512 * 1024)));
}

/** A key of one word is its own bit, so a scan of ascending integers reads the filter in order. */
function filterBit(keys: Keys, row: number): number {
  const start = keys.starts[row];
  return keys.starts[row + 1] === start + 1 ? keys.words[start] : hashKey(keys, row);
}

function nextPassing(filter: Int32Array, bits: Int32Array, from: number, end: number): number {
  const mask = (filter.length - 1) | 0;
  let at = from | 0;
  for (; at < end; at = (at + 1) | 0) {
    const bit = bits[at];
    if (((filter[(bit >>> 5) & mask] >> bit) & 1) !== 0) break;
  }
  return at;
}

function passes(filter: Int32Array, bit: number): boolean {
  return (filter[(bit >>> 5) & (filter.length - 1)] & (1 << bit)) !== 0;
}

/** How many keys to hold in memory: about 32 MB of them, going by the columns' declared lengths. */
export function keysAtOnce(schema: TableSchema): number {
  const lengths = keyColumns(schema).map(({ sqlType }) => Number(/(?:char|binary)\((\d+)\)/.exec(sqlType)?.[1] ?? 16));
  const keyBytes = lengths.reduce((sum, length) => sum + length, 0);
  return Math.min(1 << 20, Math.floor((32 * 1024 * 1024) / keyBytes));
}
