import { groupsOf } from "../../../core/at-once.ts";
import type { Batch, Batches, Field } from "../../../core/batch.ts";
import { keysAtOnce } from "../../../rows/key-set.ts";
import type { RowSet } from "../../../rows/row-set.ts";
import { nullVector } from "../../../rows/vectors.ts";
import { readRowsAt } from "../data-files.ts";
import { readInTurn } from "../file-series.ts";
import { RowFinder } from "../row-finder.ts";
import type { Stage } from "../stage.ts";
import { countOf, type FeedDraft, type FeedSlice, type Rows, split } from "./feed-draft.ts";
import { changeTypeField, GainedRows } from "./gained-rows.ts";

const rowsPassedAtOnce = 4_000_000;
const bytesPassedAtOnce = 512 * 1024 * 1024;

/**
 * Writes a version's feed in steps of bounded time and memory. Each slice holds the keys of some gained rows, and
 * searches the lost rows for them. The last slice, which for most versions is the only one, takes all that are left.
 */
export class FeedWriter {
  readonly #stage: Stage;
  readonly #feed: FeedDraft;
  readonly #keysAtOnce: number;
  readonly #rowsPassedAtOnce: number;
  readonly #sharedFields: Field[];
  #inHand: GainedRows | undefined;

  /** `rowsAtOnce` limits both the rows of a slice and those that a step passes over. */
  constructor(stage: Stage, feed: FeedDraft, rowsAtOnce?: number) {
    this.#stage = stage;
    this.#feed = feed;
    this.#keysAtOnce = rowsAtOnce ?? keysAtOnce(stage.schema);
    this.#rowsPassedAtOnce = rowsAtOnce ?? rowsPassedAtOnce;
    // Without ids, so that they are found by name.
    const named = stage.fields.map(({ name, type }) => ({ name, type }));
    this.#sharedFields = named.filter(({ name }) => feed.sharedFields.includes(name));
  }

  /** Adds at most one file to the feed, which can be saved afterwards. */
  async step(): Promise<void> {
    const feed = this.#feed;
    if (!feed.slice) {
      const [gained, later] = split(feed.gained, this.#keysAtOnce);
      feed.slice = { gained };
      feed.gained = later;
    }
    this.#inHand ??= await this.#readGained(feed.slice);
    const fields = [...this.#stage.fields, changeTypeField];
    feed.written.push(...(await this.#stage.writeFeed(fields, this.#nextChanges(feed.slice, this.#inHand))));
  }

  async #readGained({ gained, fates }: FeedSlice): Promise<GainedRows> {
    const { schema, fields, lake } = this.#stage;
    const count = gained.reduce((sum, rows) => sum + countOf(rows), 0);
    const inHand = new GainedRows(schema, count, Number.parseInt(lake.runtime.newId().slice(-8), 16) | 0, fates);
    await inHand.fill(this.#read(gained, fields));
    return inHand;
  }

  async *#nextChanges(slice: FeedSlice, inHand: GainedRows): Batches {
    const feed = this.#feed;
    const isLast = feed.gained.length === 0;
    const finder = new RowFinder(this.#stage.lake, inHand.encoder, inHand.keys);
    const remaining = slice.remaining && new Set(slice.remaining);
    const candidates = feed.lost.filter(({ file }) => remaining?.has(file.path) ?? (isLast || finder.mayTouch(file)));
    const [some = []] = groupsOf(candidates, ({ file }) =>
      Math.max(file.rows / this.#rowsPassedAtOnce, file.bytes / bytesPassedAtOnce),
    );

    if (isLast) {
      for await (const batch of this.#read(some, this.#sharedFields)) yield* inHand.pairOrDelete(this.#widened(batch));
    } else {
      for (const lost of some) yield* this.#takePairs(lost, finder, inHand);
    }
    const done = new Set(some.filter((lost) => isLast || countOf(lost) === 0));
    feed.lost = feed.lost.filter((lost) => !done.has(lost));

    if (some.length < candidates.length) {
      slice.remaining = candidates.slice(some.length).map(({ file }) => file.path);
      slice.fates = inHand.savedFates();
      return;
    }
    yield* inHand.changes(this.#read(slice.gained, this.#stage.fields, (row) => inHand.isChanged(row)));
    feed.slice = undefined;
    this.#inHand = undefined;
  }

  /** Gives the pre-images, and masks the lost rows that have found their pair. */
  async *#takePairs(lost: Rows, finder: RowFinder, inHand: GainedRows): Batches {
    const [mask, wanted] = await Promise.all([this.#stage.maskOf(lost.file), this.#setOf(lost)]);
    const maskedBefore = mask.size;
    for await (const { batch, rows } of finder.fetch(lost.file, wanted.complement(), this.#sharedFields)) {
      const { preImages, isPaired } = inHand.pair(this.#widened(batch));
      for (let row = 0; row < batch.rows; row++) if (isPaired(row)) mask.add(rows[row]);
      yield preImages;
    }
    if (mask.size > maskedBefore) lost.file = await this.#stage.masked(lost.file, mask);
  }

  /** `keeps` is asked with each row's place among them all. */
  #read(all: Rows[], fields: Field[], keeps?: (place: number) => boolean): Batches {
    let next = 0;
    const placed = all.map((rows) => {
      next += countOf(rows);
      return { ...rows, first: next - countOf(rows) };
    });
    return readInTurn(placed, (rows) => this.#readOne(rows, fields, keeps && ((index) => keeps(rows.first + index))));
  }

  async *#readOne(rows: Rows, fields: Field[], keeps?: (index: number) => boolean): Batches {
    const all = (await this.#setOf(rows)).rows().subarray(rows.part?.from, rows.part?.to);
    const numbers = keeps ? all.filter((_, index) => keeps(index)) : all;
    for await (const [batch] of readRowsAt(this.#stage.lake, rows.file, fields, numbers)) yield batch;
  }

  async #setOf({ file, among }: Rows): Promise<RowSet> {
    const [mask, wider] = await Promise.all([this.#stage.maskOf(file), among && this.#stage.maskOf(among)]);
    return wider ? wider.without(mask) : mask.complement();
  }

  /** From the shared fields to all of the next version's. */
  #widened({ rows, vectors }: Batch): Batch {
    let next = 0;
    const vectorOf = ({ name, type }: Field) =>
      name === this.#sharedFields[next]?.name ? vectors[next++] : nullVector(type, rows);
    return { rows, vectors: this.#stage.fields.map(vectorOf) };
  }
}
