import type { WorkBackend } from "../work/backend.ts";
import { BlobJobs } from "./jobs.ts";
import { BlobLeases } from "./leases.ts";
import { BlobTaskBoard } from "./task-board.ts";
import { wakeWorkers } from "./wake-ups.ts";
import type { WorkStorage } from "./work-storage.ts";

/** A queue message only wakes a worker. So the queue holds no work, and can lose or repeat anything. */
export function azureBackend(storage: WorkStorage): WorkBackend {
  return {
    board: new BlobTaskBoard(storage.container),
    leases: new BlobLeases(storage.container),
    jobs: new BlobJobs(storage.container),
    wake: (source, workers) => wakeWorkers(storage, source, workers),
  };
}
