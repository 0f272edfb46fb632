import type { Batch, Field } from "../../core/batch.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import { boundsOf, type KeyBounds, mayHoldAny, mayOverlap } from "../../rows/key-bounds.ts";
import type { KeyEncoder } from "../../rows/key-encoder.ts";
import type { KeySet } from "../../rows/key-set.ts";
import type { Keys } from "../../rows/keys.ts";
import type { RowSet } from "../../rows/row-set.ts";
import { readRows, readRowsAt } from "./data-files.ts";
import type { DataFile } from "./protocol/table.ts";

/** Some rows of one file, in file order. */
export interface Matches {
  /** Each one's number in the file. */
  rows: Uint32Array;
  /** The number that each one's key has in the set. */
  keys: Int32Array;
}

type Found = Record<keyof Matches, number[]>;

/** A `KeySet`, or a `KeyIndex` where the keys are mostly met in order. */
type WantedKeys = Pick<KeySet, "keys" | "find" | "nextCandidate">;

/** Finds the rows of some keys in a Delta table's files: by the files' bounds, then by their key columns alone. */
export class RowFinder {
  readonly #lake: TableFiles;
  readonly #encoder: KeyEncoder;
  readonly #keys: WantedKeys;
  #bounds: KeyBounds | undefined;

  /** The set must be whole before the first search. */
  constructor(lake: TableFiles, encoder: KeyEncoder, keys: WantedKeys) {
    this.#lake = lake;
    this.#encoder = encoder;
    this.#keys = keys;
  }

  mayTouch({ keyBounds }: DataFile): boolean {
    if (this.#keys.keys.rows === 0) return false;
    this.#bounds ??= boundsOf(this.#keys.keys);
    return mayOverlap(keyBounds, this.#bounds) && mayHoldAny(keyBounds, this.#keys.keys);
  }

  /** The rows below `limit` that have one of the keys and are not masked. */
  async find(file: DataFile, mask: RowSet, limit = file.rows): Promise<Matches> {
    const found: Found = { rows: [], keys: [] };
    for await (const [batch, first] of readRows(this.#lake, file, this.#encoder.fields, "lent")) {
      if (first >= limit && limit < file.rows) break;
      this.#findIn(this.#encoder.encode(batch), first, Math.min(batch.rows, limit - first), mask, found);
    }
    return { rows: new Uint32Array(found.rows), keys: new Int32Array(found.keys) };
  }

  #findIn(keys: Keys, first: number, end: number, mask: RowSet, found: Found): void {
    const wanted = this.#keys;
    for (let row = wanted.nextCandidate(keys, 0); row < end; row = wanted.nextCandidate(keys, row + 1)) {
      const key = mask.has(first + row) ? -1 : wanted.find(keys, row);
      if (key < 0) continue;
      found.rows.push(first + row);
      found.keys.push(key);
    }
  }

  /** The same rows with these fields, a batch at a time. Only the pages that hold them are decoded. */
  async *fetch(file: DataFile, mask: RowSet, fields: Field[]): AsyncGenerator<Matches & { batch: Batch }> {
    const { rows, keys } = await this.find(file, mask);
    for await (const [batch, first] of readRowsAt(this.#lake, file, fields, rows)) {
      const end = first + batch.rows;
      yield { batch, rows: rows.subarray(first, end), keys: keys.subarray(first, end) };
    }
  }
}
