import type { Vector } from "../core/batch.ts";
import { copyBytes, equalBytes } from "../rows/bytes.ts";
import { paddedView, paddingBytes } from "./packed-batch.ts";
import { Scratch } from "./scratch.ts";

/** Past this many, looking values up misses the processor's cache, and saves little over Snappy. */
const maxEntries = 16_384;
const maxBytes = 1024 * 1024;

/** An entry is four words: its first four bytes, its last four, its length, and where it starts. */
const entryWords = 4;

const scratch = new Scratch();

/** The distinct values of a column chunk. */
export class Dictionary {
  entries = 0;
  private values = new DataView(new ArrayBuffer(256));
  private valueBytes = 0;
  private table = new Int32Array(16 * entryWords);
  private hashes = new Int32Array(16);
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

  /** One loop, because the compiler inlines too little of it when it is split. */
  private internAll({ offsets, values }: Vector, rows: Int32Array, limit: number, indexes: Uint16Array): boolean {
    const view = paddedView(values);
    const width = this.width ?? 0;
    let { slots, table } = this;
    for (let position = 0; position < rows.length; position++) {
      const row = rows[position];
      const start = offsets === undefined ? row * width : offsets[row];
      const length = offsets === undefined ? width : offsets[row + 1] - start;
      let first = view.getInt32(start, true);
      let last = 0;
      if (length < 4) first &= (1 << (length << 3)) - 1;
      else last = view.getInt32(start + length - 4, true);
      let hash = mix(first ^ length);
      for (let at = 4; at < length - 4; at += 4) hash = mix(hash ^ view.getInt32(start + at, true));
      hash = mix(mix(hash ^ last));

      let slot = hash & (slots.length - 1);
      let index = slots[slot] - 1;
      for (; index >= 0; slot = (slot + 1) & (slots.length - 1), index = slots[slot] - 1) {
        const entry = index * entryWords;
        if (table[entry] !== first || table[entry + 1] !== last || table[entry + 2] !== length) continue;
        if (length <= 8 || equalBytes(this.values, table[entry + 3] + 4, view, start + 4, length - 4)) break;
      }
      if (index < 0) {
        index = this.entries;
        if (index >= limit || this.valueBytes + length > maxBytes) return false;
        table[index * entryWords] = first;
        table[index * entryWords + 1] = last;
        this.add(slot, hash, view, start, length);
        ({ slots, table } = this);
      }
      indexes[position] = index;
    }
    return true;
  }

  private add(slot: number, hash: number, view: DataView, start: number, length: number): void {
    const index = this.entries++;
    const needed = this.valueBytes + length + paddingBytes;
    if (needed > this.values.byteLength) this.values = new DataView(grown(this.values, 2 * needed));
    this.table[index * entryWords + 2] = length;
    this.table[index * entryWords + 3] = this.valueBytes;
    this.valueBytes = copyBytes(view, start, length, this.values, this.valueBytes);
    this.hashes[index] = hash;
    this.slots[slot] = this.entries;
    if (this.entries === this.hashes.length) this.grow();
  }

  private grow(): void {
    this.table = new Int32Array(grown(this.table, 2 * this.table.byteLength));
    this.hashes = new Int32Array(grown(this.hashes, 2 * this.hashes.byteLength));
    const slots = new Uint16Array(2 * this.slots.length);
    for (let index = 0; index < this.entries; index++) {
      let slot = this.hashes[index] & (slots.length - 1);
      while (slots[slot] !== 0) slot = (slot + 1) & (slots.length - 1);
      slots[slot] = index + 1;
    }
    this.slots = slots;
  }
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

function grown({ buffer }: ArrayBufferView, bytes: number): ArrayBuffer {
  const larger = new Uint8Array(bytes);
  larger.set(new Uint8Array(buffer));
  return larger.buffer;
}
