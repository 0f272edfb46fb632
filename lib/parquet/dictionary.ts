import type { Vector } from "../core/batch.ts";
import { copyBytes, resized, Scratch } from "../rows/bytes.ts";
import { paddedView, paddingBytes } from "./padded.ts";

/** Past this many, looking values up misses the processor's cache, and saves little over Snappy. */
const maxEntries = 16_384;
const maxBytes = 1024 * 1024;

/** An entry is four words: its first four bytes, its last four, its length, and where it starts. */
const entryWords = 4;

const scratch = new Scratch();

/** The distinct values of a column chunk. */
export class Dictionary {
  entries = 0;
  private values: DataView = new DataView(new ArrayBuffer(256));
  private valueBytes = 0;
  private table: Int32Array = new Int32Array(16 * entryWords);
  private hashes: Int32Array = new Int32Array(16);
  /** Open addressing, at most a quarter full. A slot holds an entry's index plus one. */
  private slots = new Uint16Array(64);

  /** `width` is undefined for strings and binary. */
  constructor(private readonly width: number | undefined) {}

  get bytes(): number {
    return this.values.byteLength + this.table.byteLength + this.hashes.byteLength + this.slots.byteLength;
  }

  /**
   * The index of the value in each of these rows of a padded vector, good until the next call. When they would
   * take more entries than the limit, undefined: none is added, and the dictionary takes no more values.
   */
  indexesOf(vector: Vector, rows: Int32Array, entryLimit = maxEntries): Uint16Array | undefined {
    const { entries, valueBytes } = this;
    const indexes = new Uint16Array(scratch.take(2 * rows.length).buffer, 0, rows.length);
    const distinct = isConstant(vector, rows.length) ? rows.subarray(0, 1) : rows;
    if (this.internAll(vector, distinct, Math.min(Math.ceil(entryLimit), maxEntries), indexes)) {
      return distinct.length < rows.length ? indexes.fill(indexes[0]) : indexes;
    }
    this.entries = entries;
    this.valueBytes = valueBytes;
    return undefined;
  }

  /** Padded. */
  asVector(): Vector {
    const values = new Uint8Array(this.values.buffer, 0, this.valueBytes);
    if (this.width !== undefined) return { values };
    const offsets = new Int32Array(this.entries + 1).fill(this.valueBytes);
    for (let index = 0; index < this.entries; index++) offsets[index] = this.table[index * entryWords + 3];
    return { values, offsets };
  }

  private internAll({ offsets, values }: Vector, rows: Int32Array, limit: number, indexes: Uint16Array): boolean {
    const view = paddedView(values);
    const starts = offsets ?? evenOffsets(this.width ?? 0, values.length);
    for (let position = 0; ; position++) {
      position = this.findKnown(view, starts, rows, position, indexes);
      if (position === rows.length) return true;
      const start = starts[rows[position]];
      const length = starts[rows[position] + 1] - start;
      if (this.entries >= limit || this.valueBytes + length > maxBytes) return false;
      indexes[position] = this.entries;
      this.add(view, start, length);
    }
  }

  /** Stops at the first value that is new, so that the loop can keep the tables in registers. */
  private findKnown(view: DataView, starts: Int32Array, rows: Int32Array, from: number, indexes: Uint16Array): number {
    const { slots, table, values } = this;
    const mask = slots.length - 1;
    for (let position = from; position < rows.length; position++) {
      const row = rows[position];
      const start = starts[row];
      const length = (starts[row + 1] - start) | 0;
      const first = firstWord(view, start, length);
      const last = lastWord(view, start, length);
      let slot = hashOf(view, start, length, first, last) & mask;
      for (; ; slot = (slot + 1) & mask) {
        const entry = (slots[slot] - 1) * entryWords;
        if (entry < 0) return position;
        if (table[entry] !== first || table[entry + 1] !== last || table[entry + 2] !== length) continue;
        if (hasSameMiddle(values, table[entry + 3], view, start, length)) break;
      }
      indexes[position] = slots[slot] - 1;
    }
    return rows.length;
  }

  private add(view: DataView, start: number, length: number): void {
    if (this.entries === this.hashes.length) this.grow();
    const index = this.entries++;
    const needed = this.valueBytes + length + paddingBytes;
    if (needed > this.values.byteLength) {
      this.values = new DataView(resized(new Int32Array(this.values.buffer), Math.ceil(needed / 2)).buffer);
    }
    const { table } = this;
    const first = firstWord(view, start, length);
    const last = lastWord(view, start, length);
    table[index * entryWords] = first;
    table[index * entryWords + 1] = last;
    table[index * entryWords + 2] = length;
    table[index * entryWords + 3] = this.valueBytes;
    this.valueBytes = copyBytes(view, start, length, this.values, this.valueBytes);
    this.hashes[index] = hashOf(view, start, length, first, last);
    this.place(index);
  }

  private grow(): void {
    this.table = resized(this.table, 2 * this.table.length);
    this.hashes = resized(this.hashes, 2 * this.hashes.length);
    this.slots = new Uint16Array(2 * this.slots.length);
    for (let index = 0; index < this.entries; index++) this.place(index);
  }

  private place(index: number): void {
    const { slots } = this;
    let slot = this.hashes[index] & (slots.length - 1);
    while (slots[slot] !== 0) slot = (slot + 1) & (slots.length - 1);
    slots[slot] = index + 1;
  }
}

function firstWord(view: DataView, start: number, length: number): number {
  return view.getInt32(start, true) & (length < 4 ? (1 << (length << 3)) - 1 : -1);
}

function lastWord(view: DataView, start: number, length: number): number {
  return length > 4 ? view.getInt32((start + length - 4) | 0, true) : 0;
}

function hashOf(view: DataView, start: number, length: number, first: number, last: number): number {
  let hash = mix(first ^ length);
  for (let at = 4; at < length - 4; at += 4) hash = mix(hash ^ view.getInt32((start + at) | 0, true));
  return mix(mix(hash ^ last));
}

function hasSameMiddle(left: DataView, leftAt: number, right: DataView, rightAt: number, length: number): boolean {
  for (let at = 4; at < length - 4; at += 4) {
    if (left.getInt32((leftAt + at) | 0, true) !== right.getInt32((rightAt + at) | 0, true)) return false;
  }
  return true;
}

const offsetsByWidth = new Map<number, Int32Array>();

/** The offsets that values of one width would have, up to so many bytes. */
function evenOffsets(width: number, bytes: number): Int32Array {
  let offsets = offsetsByWidth.get(width);
  if (!offsets || offsets.length <= bytes / width) {
    offsets = new Int32Array(bytes / width + 1).map((_, row) => row * width);
    offsetsByWidth.set(width, offsets);
  }
  return offsets;
}

/** Values are all the same if their bytes equal themselves moved along by one value. */
function isConstant({ validity, offsets, values }: Vector, rows: number): boolean {
  const width = values.length / rows;
  if (validity || !Number.isInteger(width)) return false;
  if (Buffer.compare(values.subarray(width), values.subarray(0, values.length - width)) !== 0) return false;
  for (let row = 1; offsets && row < rows; row++) if (offsets[row] !== row * width) return false;
  return true;
}

function mix(word: number): number {
  const product = Math.imul(word, 0x9e3779b1);
  return product ^ (product >>> 15);
}
