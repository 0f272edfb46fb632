import { limits } from "../core/batch.ts";

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function bytesOf(view: DataView, at = 0, length = view.byteLength - at): Buffer {
  return Buffer.from(view.buffer, view.byteOffset + at, length);
}

/** Returns where the copy ends. Values are mostly short, and then a few word-sized steps beat any call into the runtime. */
export function copyBytes(source: DataView, at: number, length: number, target: DataView, to: number): number {
  if (length < 4) {
    for (let done = 0; done < length; done++) target.setUint8(to + done, source.getUint8(at + done));
  } else if (length <= 256) {
    let done = 0;
    // A double is the only way to move eight bytes at once. Any but a NaN is sure to keep its bits.
    for (; ((done + 8) | 0) <= length; done = (done + 8) | 0) {
      const eight = source.getFloat64((at + done) | 0, true);
      if (Number.isNaN(eight)) break;
      target.setFloat64((to + done) | 0, eight, true);
    }
    for (; done < length; done = (done + 4) | 0) {
      // The last word overlaps the one before it, rather than leave a remainder.
      const word = Math.min(done, (length - 4) | 0);
      target.setInt32((to + word) | 0, source.getInt32((at + word) | 0, true), true);
    }
  } else {
    bytesOf(target, to, length).set(bytesOf(source, at, length));
  }
  return to + length;
}

/** Like `target.set`, which moves a byte at a time when either side is shared between threads. */
export function copyRun(source: Uint8Array, target: Uint8Array, to: number): void {
  if (source.length > 0) Buffer.from(target.buffer, target.byteOffset + to, source.length).fill(source);
}

export function wordsOf(bytes: Uint8Array): Int32Array {
  return new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >> 2);
}

/** A longer copy. */
export function resized(array: Int32Array, length: number): Int32Array {
  const larger = new Int32Array(length);
  larger.set(array);
  return larger;
}

export function littleEndian(word: number): Uint8Array {
  return new Uint8Array(Uint32Array.of(word).buffer);
}

/** Unlike `Buffer.concat`, never in pooled memory, which cannot move to another thread. */
export function joined(parts: ArrayLike<number>[]): Uint8Array<ArrayBuffer> {
  return filled(new Uint8Array(totalLength(parts)), parts);
}

export function joinedWords(parts: Int32Array[]): Int32Array {
  return filled(new Int32Array(totalLength(parts)), parts);
}

export function totalLength(parts: ArrayLike<number>[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

function filled<Whole extends Uint8Array | Int32Array>(whole: Whole, parts: ArrayLike<number>[]): Whole {
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Working memory that stays warm from one page to the next. */
export class Scratch {
  private memory = new ArrayBuffer(0);

  /** Holds leftovers, and is good until the next call. Room for a huge value is not kept. */
  take(bytes: number): Uint8Array {
    if (bytes > 2 * limits.batchBytes) return new Uint8Array(bytes);
    if (bytes > this.memory.byteLength) this.memory = new ArrayBuffer(2 * bytes);
    return new Uint8Array(this.memory, 0, bytes);
  }

  release(): void {
    this.memory = new ArrayBuffer(0);
  }
}
