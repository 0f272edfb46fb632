import type { Batch } from "../core/batch.ts";
import { pageDeadline } from "../core/budget.ts";
import type { Key, TableSchema } from "../core/schema.ts";
import type { Observation } from "../core/source.ts";
import type { LaneWork } from "../log/lane-work.ts";
import { joinedWords } from "../rows/bytes.ts";
import { filterRows } from "../rows/filter-rows.ts";
import { boundsOf, type KeyBounds, mayHoldAny, mayOverlap } from "../rows/key-bounds.ts";
import { KeyIndex } from "../rows/key-index.ts";
import { joinKeys, type Keys } from "../rows/keys.ts";
import { type RowPrints, RowShape } from "./row-prints.ts";
import type { Suspects } from "./suspects.ts";

export interface PageRequest {
  schema: TableSchema;
  /** Of the fingerprints. */
  seed: number;
  after?: Key;
  rows: number;
}

export interface PrintedPage {
  printed: RowPrints[];
  keyBatches: Batch[];
  cursor?: Key;
}

export const printing: LaneWork<PageRequest & { observation: Observation }, PrintedPage> = {
  name: "print",
  readsSource: true,
  async run(source, { runtime }, { observation, schema, seed, after, rows }, { deadline }) {
    const shape = new RowShape(schema, seed);
    const page = source.open(observation, schema).rows({ after }, { rows, deadline: pageDeadline(runtime, deadline) });
    const printed: RowPrints[] = [];
    const keyBatches: Batch[] = [];
    for await (const batch of page.batches) {
      printed.push(shape.printsOf(batch));
      keyBatches.push(shape.keyBatchOf(batch));
    }
    return { printed, keyBatches, cursor: page.cursor() };
  },
};

const verdicts = { missing: 0, different: 1, equal: 2 } as const;

/** One page of the source's rows, as keys and fingerprints, to which the lake's rows are matched. */
export class SourcePage {
  readonly cursor: Key | undefined;
  readonly #shape: RowShape;
  readonly #keyBatches: Batch[];
  readonly #keys: Keys;
  readonly #bounds: KeyBounds | undefined;
  readonly #index: KeyIndex;
  readonly #prints: Int32Array;
  readonly #verdicts: Uint8Array;

  constructor(shape: RowShape, { printed, keyBatches, cursor }: PrintedPage) {
    this.cursor = cursor;
    this.#shape = shape;
    this.#keyBatches = keyBatches;
    this.#keys = joinKeys(printed.map(({ keys }) => keys));
    this.#bounds = this.rows > 0 ? boundsOf(this.#keys) : undefined;
    this.#index = new KeyIndex(this.#keys);
    this.#prints = joinedWords(printed.map(({ prints }) => prints));
    this.#verdicts = new Uint8Array(this.rows);
  }

  get rows(): number {
    return this.#keys.rows;
  }

  /** False only when none of the page's keys lies within the bounds. */
  mayMeet(bounds: KeyBounds | undefined): boolean {
    return mayOverlap(bounds, this.#bounds) && mayHoldAny(bounds, this.#keys);
  }

  /** False when the page has no row left for this one: it belongs to another page, or is a second row for its key. */
  match({ keys, prints }: RowPrints, row: number): boolean {
    const own = this.#index.find(keys, row);
    if (own < 0 || this.#verdicts[own] !== verdicts.missing) return false;
    const isEqual = prints[row * 2] === this.#prints[own * 2] && prints[row * 2 + 1] === this.#prints[own * 2 + 1];
    this.#verdicts[own] = isEqual ? verdicts.equal : verdicts.different;
    return true;
  }

  *suspects(): Generator<Suspects> {
    let first = 0;
    for (const batch of this.#keyBatches) {
      const ofBatch = this.#verdicts.subarray(first, first + batch.rows);
      first += batch.rows;
      for (const kind of ["missing", "different"] as const) {
        if (!ofBatch.includes(verdicts[kind])) continue;
        yield { kind, keys: filterRows(this.#shape.keyFields, batch, (row) => ofBatch[row] === verdicts[kind]) };
      }
    }
  }
}
