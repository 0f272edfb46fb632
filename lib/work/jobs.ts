import type { TableRef } from "../commands/table-selection.ts";
import type { ErrorReport } from "../core/errors.ts";

/** A replay or reload is recorded in the table's manifest first, and then needs only a `sync` job. */
export type JobAction =
  | { action: "sync" | "rebuild" | "maintain" }
  | { action: "verify"; repair: boolean }
  /** An erasure is recorded first too, so that the job needs only its id, and no key. */
  | { action: "erase"; erasure: string; isUnsynced?: boolean };

export type JobRequest = JobAction & { table: string; ref: TableRef };

/** Long work that someone asked for, and can ask about. */
export interface Job {
  id: string;
  request: JobRequest;
  state: "queued" | "running" | "succeeded" | "failed";
  submittedAt: string;
  endedAt?: string;
  /** Turns that workers have completed. */
  turns: number;
  /** Turns begun since the last completed one. More than one means that workers have died on it. */
  unendedTurns: number;
  /** What the latest turn reported. */
  result?: object;
  error?: ErrorReport;
}

export interface Jobs {
  /** Takes any text, and gives undefined unless it is the id of a job. */
  read(id: string): Promise<Job | undefined>;
  write(job: Job): Promise<void>;
}

/** An id comes from a caller, and becomes part of a path. */
export function isJobId(text: string): boolean {
  return /^[\w-]{1,64}$/.test(text);
}
