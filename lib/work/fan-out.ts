import type { App, AppSource } from "../commands/app.ts";
import type { TableReport } from "../commands/sync-report.ts";
import { TidemarkError } from "../core/errors.ts";
import { tableId } from "../core/schema.ts";
import { digest, type Leases, type Task, type TaskBoard, type WorkBackend } from "./backend.ts";
import type { Job, JobRequest, Jobs } from "./jobs.ts";

/**
 * Shares large work among workers. Tasks wait on a board, each source has a fixed number of places for workers,
 * and the host wakes a worker for each free place.
 */
export class FanOut {
  readonly board: TaskBoard;
  readonly leases: Leases;
  readonly jobs: Jobs;
  readonly #app: App;
  readonly #backend: WorkBackend;

  constructor(app: App, backend: WorkBackend) {
    this.#app = app;
    this.#backend = backend;
    this.board = backend.board;
    this.leases = backend.leases;
    this.jobs = backend.jobs;
  }

  /** Has a worker carry out the request. `jobs.read(id)` tells how far it has got. */
  async submit(request: JobRequest): Promise<Job> {
    const { runtime } = this.#app.lake;
    const submittedAt = new Date(runtime.nowMs()).toISOString();
    const job: Job = { id: runtime.newId(), request, state: "queued", submittedAt, turns: 0, unendedTurns: 0 };
    await this.jobs.write(job);
    await this.board.put(taskOf(job));
    // The job stands once it is on the board: the next tick wakes a worker if this fails.
    await this.dispatch().catch(() => {});
    return job;
  }

  /** Posts the reports' backlog and wakes the workers that the board calls for. With no work, this is one request. */
  async dispatch(reports: TableReport[] = []): Promise<void> {
    const tasks = new Map((await this.board.list()).map((task) => [task.id, task]));
    for (const { ref, backlog: workers } of reports) {
      const id = digest(JSON.stringify([ref.source, tableId(ref.table)]));
      const posted = tasks.get(id);
      if (workers === 0 || workers === posted?.workers) continue;
      const task: Task = { id, kind: "backlog", ref, workers, lastTurnMs: posted?.lastTurnMs ?? 0 };
      await this.board.put(task);
      tasks.set(id, task);
    }
    for (const source of this.#app.sources) {
      const waiting = [...tasks.values()].filter(({ ref }) => ref.source === source.name);
      if (waiting.length > 0) await this.#wake(source, waiting);
    }
    for (const task of tasks.values()) {
      if (!this.#app.sources.some(({ name }) => name === task.ref.source)) await this.#abandon(task);
    }
  }

  /** No worker would ever take a task whose source has been removed or renamed. */
  async #abandon(task: Task): Promise<void> {
    const job = task.kind === "job" ? await this.jobs.read(task.id) : undefined;
    if (job && !job.endedAt) {
      const error = new TidemarkError("JOB_ABANDONED", {
        message: `The configuration no longer has the source ${task.ref.source}.`,
        remedy: "If the source was renamed, ask again under its new name.",
      });
      const endedAt = new Date(this.#app.lake.runtime.nowMs()).toISOString();
      await this.jobs.write({ ...job, state: "failed", endedAt, error: error.toJSON() });
    }
    await this.board.remove(task);
  }

  async #wake(source: AppSource, tasks: Task[]): Promise<void> {
    const useful = tasks.reduce((sum, { workers }) => sum + workers, 0);
    const working = await this.leases.placesTaken(workerPool(source));
    await this.#backend.wake(source.name, Math.min(useful, connectionShares(source).workers) - working);
  }
}

export function taskOf({ id, request }: Job): Task {
  return { id, kind: "job", ref: request.ref, workers: 1, lastTurnMs: 0 };
}

/** The timer has its own share of a source's connections, so that no load keeps small tables waiting. */
export function connectionShares({ configuration }: AppSource): { timer: number; workers: number } {
  const timer = Math.ceil(configuration.maxConnections / 4);
  return { timer, workers: Math.max(configuration.maxConnections - timer, 1) };
}

export function workerPool(source: AppSource): string {
  return `workers of ${source.name}`;
}
