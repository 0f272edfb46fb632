import { copyBytes, resized, Scratch, viewOf } from "../rows/bytes.ts";
import { lengthBytes } from "../rows/plain-vector.ts";

/** Past this many, looking values up misses the processor's cache, and saves little over Snappy. */
const maxEntries = 16_384;
const maxBytes = 1024 * 1024;

/** An entry is four words: its value's first four bytes, its last four, its length, and where it starts. */
const entryWords = 4;

const scratch = new Scratch();

/** The distinct values of a column chunk. They come and go in the plain layout. */
export class Dictionary {
  entries = 0;
  private values: DataView = new DataView(new ArrayBuffer(256));
  private valueBytes = 0;
  private table: Int32Array = new Int32Array(16 * entryWords);
  private hashes: Int32Array = new Int32Array(16);
  /** Open addressing, at most a quarter full. A slot holds an entry's index plus one. */
  private slots = new Uint16Array(64);
  /** Where the next value lies in the bytes that are being looked up. */
  private at = 0;

  /** `width` is zero for strings and binary. */
  constructor(private readonly width = 0) {}

  get bytes(): number {
    return this.values.byteLength + this.table.byteLength + this.hashes.byteLength + this.slots.byteLength;
  }

  get plain(): Uint8Array {
    return new Uint8Array(this.values.buffer, 0, this.valueBytes);
  }

  /**
   * The index of each of these values, good until the next call. When they would take more entries
   * than the limit, undefined: none is added, and the dictionary takes no more values.
   */
  indexesOf(plain: Uint8Array, count: number, entryLimit = maxEntries): Uint16Array | undefined {
    const { entries, valueBytes } = this;
    const indexes = new Uint16Array(scratch.take(2 * count).buffer, 0, count);
    const view = viewOf(plain);
    const distinct = count > 1 && isConstant(plain, sizeAt(view, 0, this.width)) ? 1 : count;
    const limit = Math.min(Math.ceil(entryLimit), maxEntries);
    this.at = 0;
    for (let index = 0; ; index++) {
      index = this.findKnown(view, index, distinct, indexes);
      if (index === distinct) return distinct < count ? indexes.fill(indexes[0]) : indexes;
      const size = sizeAt(view, this.at, this.width);
      if (this.entries >= limit || this.valueBytes + size > maxBytes) break;
      indexes[index] = this.entries;
      this.add(view, size);
    }
    this.entries = entries;
    this.valueBytes = valueBytes;
    return undefined;
  }

  /** Stops at the first value that is new, so that the loop can keep the tables in registers. */
  private findKnown(view: DataView, from: number, count: number, indexes: Uint16Array): number {
    const { slots, table, values, width } = this;
    const mask = slots.length - 1;
    const gap = width > 0 ? 0 : lengthBytes;
    let at = this.at | 0;
    let index = from;
    search: for (; index < count; index++) {
      const size = sizeAt(view, at, width);
      const start = (at + gap) | 0;
      const length = (size - gap) | 0;
      const last = lastWord(view, start, length);
      const first = length > 4 ? view.getInt32(start, true) : 0;
      for (let slot = hashOf(view, start, length, first, last) & mask; ; slot = (slot + 1) & mask) {
        const found = (slots[slot] - 1) | 0;
        if (found < 0) break search;
        const entry = found << 2;
        if (table[entry] !== first || table[entry | 1] !== last || table[entry | 2] !== length) continue;
        if (length > 8 && !hasSameMiddle(values, table[entry | 3], view, start, length)) continue;
        indexes[index] = found;
        break;
      }
      at = (at + size) | 0;
    }
    this.at = at;
    return index;
  }

  private add(view: DataView, size: number): void {
    if (this.entries === this.hashes.length) this.grow();
    const index = this.entries++;
    const needed = this.valueBytes + size;
    if (needed > this.values.byteLength) {
      this.values = new DataView(resized(new Int32Array(this.values.buffer), Math.ceil(needed / 2)).buffer);
    }
    const { table, at } = this;
    const gap = this.width > 0 ? 0 : lengthBytes;
    const length = size - gap;
    const first = length > 4 ? view.getInt32(at + gap, true) : 0;
    const last = lastWord(view, at + gap, length);
    table[index * entryWords] = first;
    table[index * entryWords + 1] = last;
    table[index * entryWords + 2] = length;
    table[index * entryWords + 3] = this.valueBytes + gap;
    this.valueBytes = copyBytes(view, at, size, this.values, this.valueBytes);
    this.hashes[index] = hashOf(view, at + gap, length, first, last);
    this.place(index);
    this.at += size;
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

/** With its length, if it has one. */
function sizeAt(view: DataView, at: number, width: number): number {
  return width > 0 ? width : (lengthBytes + view.getInt32(at, true)) | 0;
}

/** For a short string it takes in part of the length, which is the same for equal strings. */
function lastWord(view: DataView, start: number, length: number): number {
  return view.getInt32((start + length - 4) | 0, true);
}

function hashOf(view: DataView, start: number, length: number, first: number, last: number): number {
  let hash = first ^ length;
  for (let at = 4; at < length - 4; at += 4) hash = mix(hash) ^ view.getInt32((start + at) | 0, true);
  return mix(mix(mix(hash) ^ last));
}

function hasSameMiddle(left: DataView, leftAt: number, right: DataView, rightAt: number, length: number): boolean {
  for (let at = 4; at < length - 4; at += 4) {
    if (left.getInt32((leftAt + at) | 0, true) !== right.getInt32((rightAt + at) | 0, true)) return false;
  }
  return true;
}

/** Values are all the same if their bytes equal themselves moved along by the first. */
function isConstant(plain: Uint8Array, size: number): boolean {
  return Buffer.compare(plain.subarray(size), plain.subarray(0, plain.length - size)) === 0;
}

function mix(word: number): number {
  const product = Math.imul(word, 0x9e3779b1);
  return product ^ (product >>> 15);
}
