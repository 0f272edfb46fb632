import { type App, type AppOptions, openApp, requireSources } from "../commands/app.ts";
import type { TableReport } from "../commands/sync-report.ts";
import { configurationStamp, type Environment } from "../config/configuration.ts";
import { asTidemarkError, type ErrorReport } from "../core/errors.ts";
import { dayMs } from "../core/runtime.ts";
import { FanOut, taskOf } from "../work/fan-out.ts";
import type { Job } from "../work/jobs.ts";
import { type Instance, type TickResult, tick } from "../work/tick.ts";
import { work } from "../work/worker.ts";
import { MemoryLeases, MemoryTaskBoard } from "./in-memory.ts";
import { LakeJobs } from "./jobs.ts";

/** What the service has to tell. */
export type ServiceEvent =
  | ({ event: "tick"; durationMs: number } & TickResult)
  /** A worker's turn on a table. */
  | { event: "turn"; report: TableReport }
  | { event: "job"; job: Job }
  | { event: "configuration" }
  | { event: "error"; error: ErrorReport };

export interface ServiceOptions {
  env: Environment;
  app: AppOptions;
  /** Asks all work to commit what it has and end. */
  stop: AbortSignal;
  onEvent(event: ServiceEvent): void;
}

/** The app, as one version of the configuration file describes it. */
interface Opened extends Instance {
  stamp: string;
  jobs: LakeJobs;
}

/** Does in one process what the Functions host does with instances and a queue. */
export class Service {
  readonly #options: ServiceOptions;
  readonly #board = new MemoryTaskBoard();
  readonly #leases = new MemoryLeases();
  readonly #underWay = new Set<Promise<unknown>>();
  #opened: Opened | undefined;
  #opening: Promise<unknown> = Promise.resolve();
  #jobsTendedAtMs: number | undefined;

  constructor(options: ServiceOptions) {
    this.#options = options;
  }

  /** For the configuration file as it is now. Its app stays open until the calling `run` has ended. */
  instance(): Promise<Opened> {
    const opening = this.#opening.then(() => this.#reopenIfEdited());
    this.#opening = opening.catch(() => {});
    return opening;
  }

  /** Runs work that `close` waits for. It never rejects. */
  run(work: () => Promise<unknown>): Promise<void> {
    const running: Promise<void> = work()
      .catch((error) => this.#options.onEvent({ event: "error", error: asTidemarkError(error).toJSON() }))
      .then(() => void this.#underWay.delete(running));
    this.#underWay.add(running);
    return running;
  }

  tick(): Promise<void> {
    return this.run(async () => {
      const startedMs = performance.now();
      const result = await this.#tick().catch(
        (error): TickResult => ({ tables: [], errors: [asTidemarkError(error).toJSON()] }),
      );
      this.#options.onEvent({ event: "tick", ...result, durationMs: Math.round(performance.now() - startedMs) });
    });
  }

  async close(): Promise<void> {
    while (this.#underWay.size > 0) await Promise.all(this.#underWay);
    await this.#opened?.app.close();
  }

  async #tick(): Promise<TickResult> {
    const opened = await this.instance();
    await this.run(() => this.#tendJobs(opened));
    return tick({ ...opened, onReport() {} });
  }

  /** Deletes old jobs once a day. The first time, it also takes up those that an earlier process left. */
  async #tendJobs({ app, jobs }: Opened): Promise<void> {
    const nowMs = app.lake.runtime.nowMs();
    if (nowMs - (this.#jobsTendedAtMs ?? 0) < dayMs) return;
    await jobs.deleteOld(nowMs);
    for (const job of this.#jobsTendedAtMs ? [] : await jobs.unfinished()) {
      // Another process may serve the lake's other sources.
      if (app.sources.some(({ name }) => name === job.request.ref.source)) await this.#board.put(taskOf(job));
    }
    this.#jobsTendedAtMs = nowMs;
  }

  /** A file that cannot be used stops the syncs. Going on by the old one could copy a column that the edit hides. */
  async #reopenIfEdited(): Promise<Opened> {
    const { env, app: options, onEvent } = this.#options;
    const stamp = await configurationStamp(env, options.cwd ?? process.cwd()).catch(() => undefined);
    if (this.#opened && this.#opened.stamp === stamp) return this.#opened;
    if (this.#opened) {
      onEvent({ event: "configuration" });
      this.#retire(this.#opened.app);
    }
    this.#opened = await this.#open(stamp ?? "");
    return this.#opened;
  }

  #retire(app: App): void {
    this.#opened = undefined;
    const users = Promise.all(this.#underWay);
    this.run(async () => {
      await users;
      await app.close();
      // Its workers have given up their places.
      await this.#opened?.fanOut.dispatch();
    });
  }

  async #open(stamp: string): Promise<Opened> {
    const { env, app: options, stop, onEvent } = this.#options;
    const app = await openApp(env, options);
    try {
      for (const { configuration } of requireSources(app)) configuration.connection();
    } catch (error) {
      await app.close();
      throw error;
    }
    const jobs = new LakeJobs(app.lake.store, (job) => onEvent({ event: "job", job }));
    const wake = async (source: string, workers: number): Promise<void> => {
      const shift = { ...opened, onReport: (report: TableReport) => onEvent({ event: "turn", report }) };
      for (let woken = 0; woken < workers && !end.passed(); woken++) this.run(() => work(shift, source));
    };
    const fanOut = new FanOut(app, { board: this.#board, leases: this.#leases, jobs, wake });
    const end = { passed: () => stop.aborted || this.#opened !== opened };
    const opened: Opened = { app, fanOut, end, jobs, stamp };
    return opened;
  }
}
