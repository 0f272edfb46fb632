import { deflateSync, inflateSync } from "node:zlib";
import type { Vector } from "../../core/batch.ts";
import { operationAt } from "../../log/change-file.ts";
import { KeySet } from "../../rows/key-set.ts";
import type { Keys } from "../../rows/keys.ts";
import { endOfTime, type Periods } from "./periods.ts";

/** One read of the source: a window with all its pages, a repair, or a whole load. */
export interface Read {
  /** The manifest that ends it. */
  through: number;
  atMs: number;
  at: bigint;
}

/** Some changes in a row, as far as they decide which versions there are. */
export interface Changes {
  read: Read;
  keys: Keys;
  prints: Int32Array;
  times: BigInt64Array;
  operations: Vector;
}

const none = -1;
const startOfTime = -endOfTime;

/**
 * Turns each key's changes into versions. Changes are numbered from 0 in the order they were read.
 *
 * A change can come again, or be dated before the version that it follows, as after a replay or a restore. Such a
 * change counts only as its read's last word on the key, and is then dated at that read. So versions never overlap,
 * and the last one is always the current table's row.
 */
export class Timeline {
  readonly keys: KeySet;
  readonly #reads: Read[] = [];
  readonly #prints: Int32Array;
  readonly #times: BigInt64Array;
  readonly #isDelete: Uint8Array;
  /** By change: its key, and that key's next change. */
  readonly #keyOf: Int32Array;
  readonly #next: Int32Array;
  /** By key: the last change that was added. */
  readonly #last: Int32Array;
  /** What the search of the table has found, which the next three are views of. */
  readonly #found: Uint8Array;
  /** By key: no new version begins before this. */
  readonly #floors: BigInt64Array;
  /** By key: the first change that is still to be judged. */
  readonly #first: Int32Array;
  /** By key: whether the table has a current version of it. */
  readonly #isMet: Uint8Array;
  #left = none;

  constructor(count: number) {
    this.keys = new KeySet(count);
    this.#prints = new Int32Array(count * 2);
    this.#times = new BigInt64Array(count);
    this.#isDelete = new Uint8Array(count);
    this.#keyOf = new Int32Array(count).fill(none);
    this.#next = new Int32Array(count).fill(none);
    this.#last = new Int32Array(count);
    this.#found = new Uint8Array(count * 13);
    this.#floors = new BigInt64Array(this.#found.buffer, 0, count).fill(startOfTime);
    this.#first = new Int32Array(this.#found.buffer, count * 8, count);
    this.#isMet = this.#found.subarray(count * 12);
  }

  add({ read, keys, prints, times, operations }: Changes): void {
    const start = this.#reads.length;
    this.#prints.set(prints, start * 2);
    this.#times.set(times, start);
    for (let row = 0, change = start; row < keys.rows; row++, change++) {
      this.#reads.push(read);
      const operation = operationAt(operations, row);
      if (operation === "B") continue;
      const known = this.keys.size;
      const key = this.keys.add(keys, row);
      if (key === known) this.#first[key] = change;
      else this.#next[this.#last[key]] = change;
      this.#last[key] = change;
      this.#keyOf[change] = key;
      this.#isDelete[change] = Number(operation === "D");
    }
  }

  /** The last change is for the next timeline. Here it only shows whether the one before is the last word on its key. */
  leaveLast(): void {
    this.#left = this.#times.length - 1;
  }

  /** When the key's current version ends, given its fingerprint at `row` of `prints`, and when it began. */
  endOfCurrent(key: number, prints: Int32Array, row: number, from: bigint): bigint {
    // After a change of key, two rows can have the same.
    if (this.#isMet[key]) return this.#reads[this.#last[key]].at;
    const change = this.#nextDifferent(this.#first[key], from, prints, row);
    this.#isMet[key] = 1;
    this.#first[key] = change;
    if (change === none) return endOfTime;
    this.#floors[key] = this.#times[change];
    return this.#times[change];
  }

  /** Once every current version was seen: a closed one matters only if it ends after this. */
  earliestUnmet(): bigint {
    let earliest = endOfTime;
    for (let change = 0; change < this.#keyOf.length; change++) {
      const key = this.#keyOf[change];
      if (key !== none && !this.#isMet[key] && this.#times[change] < earliest) earliest = this.#times[change];
    }
    return earliest;
  }

  noteClosed(key: number, to: bigint): void {
    if (to > this.#floors[key]) this.#floors[key] = to;
  }

  /** Once the table was searched: each change's period, which is empty unless it makes a version. */
  periods(): Periods {
    const [from, to] = [this.#times, this.#times].map(({ length }) => new BigInt64Array(length));
    for (let key = 0; key < this.keys.size; key++) {
      let change = this.#nextDifferent(this.#first[key], this.#floors[key], this.#prints, none);
      while (change !== none) {
        const standing = this.#isDelete[change] ? none : change;
        const next = this.#nextDifferent(this.#next[change], this.#times[change], this.#prints, standing);
        if (standing !== none) {
          from[change] = this.#times[change];
          to[change] = next === none ? endOfTime : this.#times[next];
        }
        change = next;
      }
    }
    return { from, to };
  }

  /** What the search has found so far, for a timeline of the same changes to go on from. */
  saved(): string {
    return deflateSync(this.#found, { level: 1 }).toString("base64");
  }

  restore(saved: string): void {
    this.#found.set(inflateSync(Buffer.from(saved, "base64")));
  }

  /** From `first` on, the change that ends what stands: the row with this fingerprint, or `none`. It gets its final date. */
  #nextDifferent(first: number, floor: bigint, prints: Int32Array, row: number): number {
    const times = this.#times;
    for (let change = first; change !== none && change !== this.#left; change = this.#next[change]) {
      const next = this.#next[change];
      if (times[change] < floor) {
        const { through, at } = this.#reads[change];
        if (next !== none && this.#reads[next].through === through) continue;
        times[change] = at > floor ? at : floor;
      }
      if (next !== none && times[next] === times[change]) continue;
      const isSame = this.#isDelete[change]
        ? row === none
        : row !== none &&
          prints[row * 2] === this.#prints[change * 2] &&
          prints[row * 2 + 1] === this.#prints[change * 2 + 1];
      if (!isSame) return change;
    }
    return none;
  }
}
