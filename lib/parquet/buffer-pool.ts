import { limits } from "../core/batch.ts";

/** Room for a full batch and the columns of a change file. Only what is touched takes memory. */
const bufferBytes = limits.batchBytes + 4 * 1024 * 1024;

/**
 * The few buffers in which a codec's thread is shown batches. Waiting for one cannot deadlock,
 * because it is out only for a job, and a job waits for nothing.
 */
export class BufferPool {
  private readonly free: SharedArrayBuffer[];
  private readonly waiting: ((buffer: SharedArrayBuffer) => void)[] = [];

  constructor(size: number) {
    this.free = Array.from({ length: size }, () => new SharedArrayBuffer(bufferBytes));
  }

  async take(): Promise<SharedArrayBuffer> {
    return this.free.pop() ?? new Promise((resolve) => this.waiting.push(resolve));
  }

  give(buffer: SharedArrayBuffer): void {
    const next = this.waiting.shift();
    if (next) next(buffer);
    else this.free.push(buffer);
  }
}
