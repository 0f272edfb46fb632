import { lengthBytes } from "../core/batch.ts";
import { resized, Scratch, viewOf, wordsOf } from "../rows/bytes.ts";

/** Past this many, looking values up misses the processor's cache, and saves little over Snappy. */
const maxEntries = 16_384;
const maxBytes = 1024 * 1024;

/** For a value that is not one or two words, the table has four: its first four bytes, its last four, its length, and where it starts. */
const entryWords = 4;

const scratch = new Scratch();

/** The distinct values of a column chunk. They come and go in the plain layout. */
export class Dictionary {
  entries = 0;
  private values: Int32Array = new Int32Array(64);
  private valueBytes = 0;
  private table: Int32Array = new Int32Array(16 * entryWords);
  private hashes: Int32Array = new Int32Array(16);
  /** Open addressing, at most a quarter full. A slot holds an entry's index plus one. */
  private slots = new Uint16Array(64);
  /** Where the last new value lies in the bytes that are being looked up. */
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
    for (let index = 0; ; ) {
      const room = Math.min(limit, this.hashes.length);
      index = this.isWords
        ? this.internWords(wordsOf(plain), index, distinct, room, indexes)
        : this.internBytes(view, index, distinct, room, indexes);
      if (index === distinct) return distinct < count ? indexes.fill(indexes[0]) : indexes;
      const needed = this.valueBytes + sizeAt(view, this.at, this.width);
      if (this.entries >= limit || needed > maxBytes) break;
      if (this.entries === this.hashes.length) this.grow();
      if (needed > this.values.byteLength) this.values = resized(this.values, Math.min(2 * needed + 3, maxBytes) >> 2);
    }
    this.entries = entries;
    this.valueBytes = valueBytes;
    return undefined;
  }

  /** Stops at a new value for which there is no room, so that the loop can keep the tables in registers. */
  private internWords(words: Int32Array, from: number, count: number, room: number, indexes: Uint16Array): number {
    const { slots, values, hashes, width } = this;
    const mask = slots.length - 1;
    const extra = width >> 3;
    for (let index = from; index < count; index++) {
      const low = words[index << extra];
      const high = words[(index << extra) | extra];
      const hash = mixed(low, high);
      let slot = hash & mask;
      let found = slots[slot] - 1;
      while (found >= 0 && (values[found << extra] !== low || values[(found << extra) | extra] !== high)) {
        slot = (slot + 1) & mask;
        found = slots[slot] - 1;
      }
      if (found < 0) {
        if (this.entries >= room || this.valueBytes + width > 4 * values.length) return index;
        found = this.entries++;
        slots[slot] = found + 1;
        hashes[found] = hash;
        values[found << extra] = low;
        values[(found << extra) | extra] = high;
        this.valueBytes += width;
      }
      indexes[index] = found;
    }
    return count;
  }

  /** Like `internWords`, for values of any length. */
  private internBytes(view: DataView, from: number, count: number, room: number, indexes: Uint16Array): number {
    const { slots, table, hashes, width } = this;
    const values = new DataView(this.values.buffer);
    const bytes = new Uint8Array(this.values.buffer);
    const mask = slots.length - 1;
    const gap = width > 0 ? 0 : lengthBytes;
    for (let index = from, at = this.at | 0; index < count; index++) {
      const length = width || view.getInt32(at, true);
      const size = (gap + length) | 0;
      const start = (at + gap) | 0;
      // For a short string this takes in part of the length, which is the same for equal strings.
      const last = view.getInt32((at + size - 4) | 0, true);
      const first = length > 4 ? view.getInt32(start, true) : 0;
      const hash = hashOf(view, start, length, first, last);
      let slot = hash & mask;
      let found = slots[slot] - 1;
      while (found >= 0) {
        const entry = found << 2;
        const isAlike = table[entry] === first && table[entry | 1] === last && table[entry | 2] === length;
        if (isAlike && (length <= 8 || hasSameMiddle(values, table[entry | 3], view, start, length))) break;
        slot = (slot + 1) & mask;
        found = slots[slot] - 1;
      }
      if (found < 0) {
        this.at = at;
        if (this.entries >= room || this.valueBytes + size > values.byteLength) return index;
        found = this.entries++;
        slots[slot] = found + 1;
        hashes[found] = hash;
        table[found << 2] = first;
        table[(found << 2) | 1] = last;
        table[(found << 2) | 2] = length;
        table[(found << 2) | 3] = this.valueBytes + gap;
        // Not through a view, because a loop that writes to one has all its arrays checked in every round.
        for (let done = 0, to = this.valueBytes; done < size; done++) bytes[to + done] = view.getUint8(at + done);
        this.valueBytes += size;
      }
      indexes[index] = found;
      at = (at + size) | 0;
    }
    return count;
  }

  private grow(): void {
    if (!this.isWords) this.table = resized(this.table, 2 * this.table.length);
    this.hashes = resized(this.hashes, 2 * this.hashes.length);
    this.slots = new Uint16Array(2 * this.slots.length);
    place(this.hashes, this.entries, this.slots);
  }

  private get isWords(): boolean {
    return this.width === 4 || this.width === 8;
  }
}

function place(hashes: Int32Array, entries: number, slots: Uint16Array): void {
  const mask = slots.length - 1;
  for (let index = 0; index < entries; index++) {
    let slot = hashes[index] & mask;
    while (slots[slot] !== 0) slot = (slot + 1) & mask;
    slots[slot] = index + 1;
  }
}

/** With its length, if it has one. */
function sizeAt(view: DataView, at: number, width: number): number {
  return width > 0 ? width : (lengthBytes + view.getInt32(at, true)) | 0;
}

function hashOf(view: DataView, start: number, length: number, first: number, last: number): number {
  let hash = first ^ length;
  for (let at = 4; at < length - 4; at += 4) {
    hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) ^ view.getInt32((start + at) | 0, true);
  }
  return mixed(hash, last);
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

function mixed(first: number, second: number): number {
  let hash = Math.imul(first, 0x9e3779b1);
  hash = Math.imul(hash ^ (hash >>> 15) ^ second, 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 15), 0x9e3779b1);
  return hash >>> 16;
}
