import { availableParallelism } from "node:os";
import { MemoryBudget } from "./memory.ts";
import { type Deadline, noDeadline, type Runtime } from "./runtime.ts";

/** What one run may spend on a table. Work that does not fit is left as backlog for a run with more. */
export interface Budget {
  deadline: Deadline;
  /** The most rows to read from the source. */
  rows: number;
  /** Shared with every other run of the process. */
  bytes: MemoryBudget;
  /** How many key ranges to read at once, each on its own connection. */
  lanes: number;
  /** Whether the run may wait for a slow server or a capture job, and do work of unknown length. */
  mayWait: boolean;
  /** Nothing may be written. A run ends before its first step that would, and a publication only looks. */
  isTrial?: boolean;
}

// Each of these bytes takes several while it is decoded, encoded and stored.
const bytes = new MemoryBudget(128 * 1024 * 1024);

// Even on one core, a second lane reads while the first waits for the server.
export const unlimited: Budget = {
  deadline: noDeadline,
  rows: Number.POSITIVE_INFINITY,
  bytes,
  lanes: Math.max(2, availableParallelism()),
  mayWait: true,
};

/** The timer takes only what is small, and leaves the rest to the workers. */
export const tickLimits: Omit<Budget, "deadline"> = { rows: 200_000, bytes, lanes: 1, mayWait: false };

export interface Done {
  kind: "done";
}

/** The budget, or a writer that came first, left work for another call. */
export interface Unfinished {
  kind: "unfinished";
}

const longestGraceMs = 20_000;

/**
 * For a page that is asked for now. The next page would wait for the source all over again, perhaps while it sorts a
 * huge window, so this one may read for as long as it has waited. The wait ends when it first asks about the deadline.
 */
export function pageDeadline(runtime: Runtime, deadline: Deadline): Deadline {
  const askedAtMs = runtime.nowMs();
  let graceEndMs: number | undefined;
  return {
    passed() {
      const nowMs = runtime.nowMs();
      graceEndMs ??= nowMs + Math.min(nowMs - askedAtMs, longestGraceMs);
      return nowMs >= graceEndMs && deadline.passed();
    },
  };
}

/** Keeps two workers from doing the same work. Correctness never depends on it. */
export interface Claims {
  /** Undefined when someone else has it. Names are safe as paths. */
  claim(name: string): Promise<{ release(): Promise<void> } | undefined>;
}
