import { AsyncLocalStorage } from "node:async_hooks";
import { limits } from "./batch.ts";
import { TidemarkError } from "./errors.ts";

const smallBytes = 1024 * 1024;
const largestBatchBytes = 2 * limits.batchBytes;

/**
 * The bytes of large rows that steps may have in hand together.
 *
 * A row's size shows only as it arrives, when the step holds a connection that another may need in order to finish.
 * So a step never waits half way: it fails with `MemoryTaken`, lets go of everything, and waits to start again.
 */
export class MemoryBudget {
  /** How many pieces of work have got through with their large rows. */
  completions = 0;
  readonly #total: number;
  #free: number;
  /** For ordinary batches, so that they never wait for large rows. One source's default connections do not use it up. */
  #freeForBatches = 16 * largestBatchBytes;
  readonly #waiting: (() => void)[] = [];

  constructor(total: number) {
    this.#total = total;
    this.#free = total;
  }

  /** Starts at once, and reserves as `work` meets large rows. */
  shared<T>(work: () => Promise<T>): Promise<T> {
    return this.#run(0, work);
  }

  /** Waits for the whole budget, so that `work` cannot be refused. */
  async alone<T>(work: () => Promise<T>): Promise<T> {
    await new Promise<void>((resolve) => {
      this.#waiting.push(resolve);
      this.#admit();
    });
    return this.#run(this.#total, work);
  }

  async #run<T>(held: number, work: () => Promise<T>): Promise<T> {
    let isOver = false;
    let heldForBatch = 0;
    const reserve = (bytes: number): void => {
      const more = Math.min(bytes, this.#total) - held;
      if (more <= 0 || isOver || bytes <= heldForBatch) return;
      if (bytes <= largestBatchBytes) {
        if (bytes - heldForBatch > this.#freeForBatches) throw new MemoryTaken();
        this.#freeForBatches -= bytes - heldForBatch;
        heldForBatch = bytes;
        return;
      }
      // A newcomer may not pass those that wait.
      if (more > this.#free || (held === 0 && this.#waiting.length > 0)) throw new MemoryTaken();
      this.#free -= more;
      held += more;
    };
    try {
      const result = await withReservations(reserve, work);
      if (held + heldForBatch > 0) this.completions++;
      return result;
    } finally {
      isOver = true;
      this.#free += held;
      this.#freeForBatches += heldForBatch;
      this.#admit();
    }
  }

  #admit(): void {
    if (this.#free < this.#total || this.#waiting.length === 0) return;
    this.#free = 0;
    this.#waiting.shift()?.();
  }
}

const reservation = new AsyncLocalStorage<(bytes: number) => void>();

/** What `work` reserves goes to `reserve`. A lane's thread passes it on to the budget. */
export function withReservations<T>(reserve: (bytes: number) => void, work: () => Promise<T>): Promise<T> {
  return reservation.run(reserve, work);
}

/** For whoever is about to hold this many bytes in one piece. What a small change takes is always there. */
export function reserveMemory(bytes: number): void {
  if (bytes > smallBytes) reservation.getStore()?.(bytes);
}

/** For work beside which its step may have a large row in hand. It fails with `MemoryTaken` when it meets one. */
export function withoutLargeRows<T>(work: () => T): T {
  const reserve = reservation.getStore();
  return reservation.run((bytes) => {
    if (bytes > largestBatchBytes) throw new MemoryTaken();
    reserve?.(bytes);
  }, work);
}

export class MemoryTaken extends TidemarkError {
  constructor() {
    super("LIMIT_EXCEEDED", { message: "Other tables hold the memory for large rows.", remedy: "Run it again." });
  }
}
