import { limits } from "../core/batch.ts";

/** Working memory that stays warm from one page to the next. */
export class Scratch {
  private memory = new ArrayBuffer(0);

  /** Holds leftovers, and is good until the next call. Room for a huge value is not kept. */
  take(bytes: number): Uint8Array {
    if (bytes > 2 * limits.batchBytes) return new Uint8Array(bytes);
    if (bytes > this.memory.byteLength) this.memory = new ArrayBuffer(2 * bytes);
    return new Uint8Array(this.memory, 0, bytes);
  }
}
