import type { Batch, Field, Ownership } from "../core/batch.ts";
import { fingerprints } from "./fingerprints.ts";
import type { RowSet } from "./row-set.ts";

interface MaskedFile {
  /** Each batch comes with the number of its first row. */
  rows(fields: Field[], ownership: Ownership): AsyncIterable<[Batch, number]>;
  mask(): Promise<RowSet>;
}

/**
 * Tells whether two collections hold the same rows, each as often, in any order and in constant memory:
 * the rows of one are added up, and those of the other taken away.
 */
export class RowSum {
  readonly #fields: Field[];
  readonly #seed: number;
  /** Of the rows, and of the two words of their fingerprints. */
  readonly #sums: Int32Array;

  constructor(fields: Field[], seed: number, saved = [0, 0, 0]) {
    this.#fields = fields;
    this.#seed = seed;
    this.#sums = Int32Array.from(saved);
  }

  get isZero(): boolean {
    return this.#sums.every((sum) => sum === 0);
  }

  saved(): number[] {
    return [...this.#sums];
  }

  /** Adds the rows that are not masked, and says how many those were. */
  async addFile(sign: number, file: MaskedFile): Promise<number> {
    const mask = await file.mask();
    let rows = 0;
    for await (const [batch, first] of file.rows(this.#fields, "lent")) {
      this.add(sign, batch, mask, first);
      rows += batch.rows;
    }
    return rows - mask.size;
  }

  add(sign: number, batch: Batch, mask?: RowSet, first = 0): void {
    const prints = fingerprints(this.#fields, batch, this.#seed);
    for (let row = 0; row < batch.rows; row++) {
      if (mask?.has(first + row)) continue;
      // A fingerprint is nearly linear in its last word, so without this two rows could swap that unseen.
      const low = scramble(prints[row * 2] ^ scramble(prints[row * 2 + 1]));
      this.#sums[0] += sign;
      this.#sums[1] += sign * low;
      this.#sums[2] += sign * scramble(prints[row * 2 + 1] ^ low);
    }
  }
}

/** MurmurHash3's finalizer, after which each bit depends on all. */
function scramble(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
