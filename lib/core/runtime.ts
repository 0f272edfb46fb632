/** Time and ids, passed in so that a simulation can replay a run exactly. */
export interface Runtime {
  nowMs(): number;
  /** A UUID. */
  newId(): string;
  sleep(ms: number): Promise<void>;
}

/** Asked between pieces of work. Whatever is in hand is committed first, so every run makes progress. */
export interface Deadline {
  passed(): boolean;
}

export const noDeadline: Deadline = { passed: () => false };

/** It passes with `outer` at the latest. */
export function deadlineAfter(runtime: Runtime, ms: number, outer = noDeadline): Deadline {
  const endMs = runtime.nowMs() + ms;
  return { passed: () => runtime.nowMs() >= endMs || outer.passed() };
}

export const minuteMs = 60_000;
export const hourMs = 60 * minuteMs;
export const dayMs = 24 * hourMs;
