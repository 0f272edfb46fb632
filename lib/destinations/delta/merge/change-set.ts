import { mapAtOnce } from "../../../core/at-once.ts";
import type { Vector } from "../../../core/batch.ts";
import { hasTextKey, type TableSchema } from "../../../core/schema.ts";
import { operationAt, operationField } from "../../../log/change-file.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { KeyEncoder } from "../../../rows/key-encoder.ts";
import { KeySet } from "../../../rows/key-set.ts";
import type { Keys } from "../../../rows/keys.ts";
import { RowSet } from "../../../rows/row-set.ts";
import { readRows } from "../data-files.ts";
import type { DataFile, Progress } from "../protocol/table.ts";
import { RowFinder } from "../row-finder.ts";
import type { Span } from "./backlog.ts";

interface Piece {
  keys: Keys;
  operations: Vector;
  /** The number of its first row in the file. */
  first: number;
}

/** The keys that some changes touch, and which of those changes is the last word on each. */
export class ChangeSet {
  /** The keys that wait for a row to replace and have found one. */
  readonly matched: RowSet;
  readonly #lake: TableFiles;
  readonly #spans: Span[];
  readonly #encoder: KeyEncoder;
  readonly #hasTextKey: boolean;
  readonly #keys: KeySet;
  readonly #finder: RowFinder;
  /** Changes are numbered from 1 through all spans. By key: the one whose row stands, or 0 after a delete. */
  readonly #winners: Int32Array;
  /** By key: the manifest whose update expects an older row, negated for a delete; or 0. */
  readonly #expectations: Int32Array;
  readonly #unmatched = { unmatchedUpdateAt: 0, unmatchedDeleteAt: 0 };
  #lastChange = 0;

  static async read(lake: TableFiles, schema: TableSchema, spans: Span[]): Promise<ChangeSet> {
    const changes = new ChangeSet(lake, schema, spans);
    const pieces = await mapAtOnce(spans, (span) => changes.#readPieces(span));
    for (const [index, span] of spans.entries()) for (const piece of pieces[index]) changes.#add(span, piece);
    return changes;
  }

  private constructor(lake: TableFiles, schema: TableSchema, spans: Span[]) {
    const count = spans.reduce((sum, { from, to }) => sum + to - from, 0);
    this.#spans = spans;
    this.#lake = lake;
    this.#encoder = new KeyEncoder(schema);
    this.#hasTextKey = hasTextKey(schema);
    this.#keys = new KeySet(count);
    this.#finder = new RowFinder(lake, this.#encoder, this.#keys);
    this.#winners = new Int32Array(count);
    this.#expectations = new Int32Array(count);
    this.matched = new RowSet(count);
  }

  mayTouch(file: DataFile): boolean {
    return this.#finder.mayTouch(file);
  }

  /** Masks the rows of an older file, below `limit`, whose keys have changed. Reads only its key columns. */
  async maskReplaced(file: DataFile, mask: RowSet, limit: number): Promise<void> {
    const { rows, keys } = await this.#finder.find(file, mask, limit);
    for (let index = 0; index < rows.length; index++) {
      mask.add(rows[index]);
      if (this.#expectations[keys[index]] !== 0) this.matched.add(keys[index]);
    }
  }

  /** Adds to each span's mask its deletes, its before-images, and the rows that a later change replaces. */
  maskLosers(masks: RowSet[]): void {
    const kept = new RowSet(this.#winners.length + 1);
    for (const change of this.#winners) kept.add(change);
    let change = 1;
    for (const [index, { from, to }] of this.#spans.entries()) {
      for (let row = from; row < to; row++) if (!kept.has(change++)) masks[index].add(row);
    }
  }

  /** Once every older file was searched: the progress, moved on for the changes that found nothing to replace. */
  withUnmatched(progress: Progress): Progress {
    for (let key = 0; key < this.#keys.size; key++) {
      if (!this.matched.has(key)) this.#noteUnmatched(this.#expectations[key]);
    }
    return {
      ...progress,
      unmatchedUpdateAt: Math.max(progress.unmatchedUpdateAt, this.#unmatched.unmatchedUpdateAt),
      unmatchedDeleteAt: Math.max(progress.unmatchedDeleteAt, this.#unmatched.unmatchedDeleteAt),
    };
  }

  async #readPieces({ file, from, to }: Span): Promise<Piece[]> {
    const pieces: Piece[] = [];
    const { fields } = this.#encoder;
    for await (const [batch, first] of readRows(this.#lake, file, [...fields, operationField])) {
      if (first >= to && to < file.rows) break;
      if (first + batch.rows <= from) continue;
      pieces.push({ keys: this.#encoder.encode(batch), operations: batch.vectors[fields.length], first });
    }
    return pieces;
  }

  #add(span: Span, { keys, operations, first }: Piece): void {
    const watched = this.#hasTextKey && span.manifest.kind === "changes" ? span.manifest.sequence : 0;
    const end = Math.min(keys.rows, span.to - first);
    for (let row = Math.max(0, span.from - first); row < end; row++) {
      const change = ++this.#lastChange;
      const operation = operationAt(operations, row);
      if (operation === "B") continue;
      const expectation = operation === "U" ? watched : operation === "D" ? -watched : 0;
      const known = this.#keys.size;
      const key = this.#keys.add(keys, row);
      if (key === known) this.#expectations[key] = expectation;
      else if (this.#winners[key] === 0) this.#noteUnmatched(expectation);
      this.#winners[key] = operation === "D" ? 0 : change;
    }
  }

  #noteUnmatched(expectation: number): void {
    const unmatched = this.#unmatched;
    unmatched.unmatchedUpdateAt = Math.max(unmatched.unmatchedUpdateAt, expectation);
    unmatched.unmatchedDeleteAt = Math.max(unmatched.unmatchedDeleteAt, -expectation);
  }
}
