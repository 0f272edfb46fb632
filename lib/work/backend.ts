import { createHash } from "node:crypto";
import type { TableRef } from "../commands/table-selection.ts";
import type { Jobs } from "./jobs.ts";

/** What a host provides for sharing work. Losing all that it holds loses no data. */
export interface WorkBackend {
  board: TaskBoard;
  leases: Leases;
  jobs: Jobs;
  /** Sees to it that this many more workers will call `work` for the source. */
  wake(source: string, workers: number): Promise<void>;
}

/** Work on one table that waits for workers: its backlog, or a job that someone asked for. */
export interface Task {
  id: string;
  kind: "backlog" | "job";
  ref: TableRef;
  /** How many workers could usefully share it. */
  workers: number;
  /** When a worker last turned to it; 0 before the first. */
  lastTurnMs: number;
}

export interface TaskBoard {
  /** The task that has waited longest for a turn comes first. */
  list(): Promise<Task[]>;
  put(task: Task): Promise<void>;
  /** False when the task has been removed meanwhile. */
  update(task: Task): Promise<boolean>;
  remove(task: Task): Promise<void>;
}

export interface Lease {
  /** True once a renewal has found that someone else holds it. */
  isLost(): boolean;
  release(): Promise<void>;
}

/** Claims that end with their holder. They only save work; commits do not rely on them. */
export interface Leases {
  claim(name: string): Promise<Lease | undefined>;
  /** One of a pool's `size` places, if any is free. */
  claimPlace(pool: string, size: number): Promise<Lease | undefined>;
  placesTaken(pool: string): Promise<number>;
}

/** Stands for any text in a path. */
export function digest(text: string): string {
  return createHash("sha256").update(text, "utf16le").digest("hex").slice(0, 32);
}
