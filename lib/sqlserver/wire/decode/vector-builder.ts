import { type LakeType, lengthBytes, limits, type Ownership, type Vector } from "../../../core/batch.ts";
import { Scratch, viewOf, wordsOf } from "../../../rows/bytes.ts";
import { fixedWidth } from "../../../rows/cells.ts";
import { plainVector } from "../../../rows/plain-vector.ts";
import { bitsOf } from "../../../rows/vectors.ts";
import type { Conversion, Target } from "./conversion.ts";
import type { Run } from "./row-scanner.ts";

/** A conversion may write a few words past the end of its last value. */
const slackBytes = 16;

/** The decoder's second pass, for one lake field: converts runs of values until they are taken as a vector. */
export class VectorBuilder {
  /** What every row takes in Arrow's layout, NULL or not, which is no less than in Parquet's. */
  readonly bytesPerRow: number;
  private readonly isVariable: boolean;
  private readonly scratch = new Scratch();
  private values = new Uint8Array(0);
  private target = targetOf(this.values);
  private validity?: Uint8Array;
  private used = 0;
  private rows = 0;
  private count = 0;

  constructor(
    private readonly type: LakeType,
    private readonly run: Run,
    readonly conversion: Conversion,
  ) {
    this.isVariable = type === "string" || type === "binary";
    this.bytesPerRow = this.isVariable ? lengthBytes : Math.max(type === "short" ? 4 : 1, fixedWidth(type) ?? 0);
  }

  get bytes(): number {
    return this.rows * this.bytesPerRow + (this.isVariable ? this.used - this.count * lengthBytes : 0);
  }

  /** Converts the run that the scanner has just found. */
  append(rows: number): void {
    const { run } = this;
    if (run.nulls > 0) this.setNulls(run);
    const { growth } = this.conversion;
    const least = this.used + run.count * this.bytesPerRow + slackBytes;
    // Mostly there is room for all that lies between the first value and the last, and then nothing need be added up.
    const span = run.count > 0 ? run.starts[run.count - 1] + run.lengths[run.count - 1] - run.starts[0] : 0;
    if (least + span * growth > this.values.length) {
      const needed = least + (growth > 0 ? wireBytes(run) * growth : 0);
      if (needed > this.values.length) this.resize(this.used + needed);
    }
    this.used = this.conversion.write(run, this.target, this.used);
    this.rows += rows;
    this.count += run.count;
  }

  /** The builder keeps its memory, which stays warm for the next batch. So the vector is a copy, or only lent. */
  take(ownership: Ownership): Vector {
    const { type, rows, count, used } = this;
    const isLent = ownership === "lent";
    const bytes = type === "boolean" ? bitsOf(this.values, count) : this.values[isLent ? "subarray" : "slice"](0, used);
    const validity = this.validity && firstBits(this.validity, rows);
    this.rows = 0;
    this.count = 0;
    this.used = 0;
    this.validity = undefined;
    // Otherwise each column would keep the room that its largest batch once took.
    if (this.values.length > Math.min(16 * used + 65_536, 4 * limits.batchBytes)) {
      this.resize(0);
      this.scratch.release();
    }
    return plainVector({ type, rows, count, bytes, validity }, isLent ? this.scratch : undefined);
  }

  private setNulls({ nulls, nullRows }: Run): void {
    this.validity ??= new Uint8Array(limits.batchRows / 8).fill(0xff);
    const { validity, rows: first } = this;
    for (let index = 0; index < nulls; index++) {
      const row = (first + nullRows[index]) | 0;
      validity[row >> 3] &= ~(1 << (row & 7));
    }
  }

  private resize(capacity: number): void {
    const values = new Uint8Array(capacity);
    values.set(this.values.subarray(0, this.used));
    this.values = values;
    this.target = targetOf(values);
  }
}

export function targetOf(bytes: Uint8Array): Target {
  return { view: viewOf(bytes), words: wordsOf(bytes) };
}

function wireBytes({ count, lengths }: Run): number {
  let bytes = 0;
  for (let index = 0; index < count; index++) bytes += lengths[index];
  return bytes;
}

function firstBits(bits: Uint8Array, rows: number): Uint8Array {
  const kept = bits.slice(0, Math.ceil(rows / 8));
  if (rows % 8 !== 0) kept[kept.length - 1] &= (1 << (rows % 8)) - 1;
  return kept;
}
