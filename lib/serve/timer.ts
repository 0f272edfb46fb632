import { minuteMs } from "../core/runtime.ts";

/** Says when to tick: at the schedule's times, and when asked to. A time that passes during a tick is skipped. */
export class Timer {
  readonly #nextAfter: (ms: number) => number;
  #isAsked = false;
  #wake: (() => void) | undefined;

  constructor(nextAfter: (ms: number) => number) {
    this.#nextAfter = nextAfter;
  }

  /** Ends the wait that is under way, or else the next one. */
  readonly fire = (): void => {
    this.#isAsked = true;
    this.#wake?.();
  };

  async wait(): Promise<void> {
    let dueMs = this.#nextAfter(Date.now());
    while (!this.#isAsked && Date.now() < dueMs) {
      // The clock can be set either way, and the machine can sleep, so no wait is long.
      dueMs = Math.min(dueMs, this.#nextAfter(Date.now()));
      let timeout: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timeout = setTimeout(resolve, Math.max(Math.min(dueMs - Date.now(), minuteMs), 0));
      });
      clearTimeout(timeout);
    }
    this.#isAsked = false;
  }
}
