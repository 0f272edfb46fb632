import { wordsOf } from "./bytes.ts";
import { bitAt } from "./cells.ts";

/** Some of the row numbers below a limit, at one bit each. */
export class RowSet {
  readonly #limit: number;
  readonly #bits: Uint8Array;
  #size = 0;

  constructor(limit: number, rows: Uint32Array | number[] = []) {
    this.#limit = limit;
    this.#bits = new Uint8Array(4 * Math.ceil(limit / 32));
    for (const row of rows) this.add(row);
  }

  get size(): number {
    return this.#size;
  }

  has(row: number): boolean {
    return bitAt(this.#bits, row);
  }

  /** A row at or past the limit is left out. */
  add(row: number): void {
    if (row >= this.#limit || this.has(row)) return;
    this.#bits[row >> 3] |= 1 << (row & 7);
    this.#size++;
  }

  /** The other rows below the limit. */
  complement(): RowSet {
    const all = new RowSet(this.#limit);
    all.#bits.fill(0xff, 0, this.#limit >> 3);
    all.#size = this.#limit & ~7;
    for (let row = all.#size; row < this.#limit; row++) all.add(row);
    return all.without(this);
  }

  without(others: RowSet): RowSet {
    const rest = new RowSet(this.#limit);
    rest.#bits.set(this.#bits);
    rest.#size = this.#size;
    for (let byte = 0; byte < rest.#bits.length; byte++) {
      const shared = rest.#bits[byte] & others.#bits[byte];
      rest.#bits[byte] ^= shared;
      for (let bits = shared; bits !== 0; bits &= bits - 1) rest.#size--;
    }
    return rest;
  }

  /** In ascending order. */
  rows(): Uint32Array {
    const rows = new Uint32Array(this.#size);
    const words = wordsOf(this.#bits);
    for (let word = 0, found = 0; found < rows.length; word++) {
      for (let bits = words[word]; bits !== 0; bits &= bits - 1)
        rows[found++] = 32 * word + 31 - Math.clz32(bits & -bits);
    }
    return rows;
  }
}
