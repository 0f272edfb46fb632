import type { AppSource } from "../commands/app.ts";
import type { SyncResult } from "../commands/sync.ts";
import type { TableReport } from "../commands/sync-report.ts";
import { unlimited } from "../core/budget.ts";
import { type Deadline, deadlineAfter, minuteMs } from "../core/runtime.ts";
import type { Lease, Task } from "./backend.ts";
import { connectionShares, workerPool } from "./fan-out.ts";
import { type Shift, syncWhatIsSmall } from "./tick.ts";
import { jobTurn, syncTurn } from "./turns.ts";

/** Leaves the work in hand four minutes to commit before host.json's `functionTimeout`. */
const shiftMs = 6 * minuteMs;

/** Tasks take turns, so a small one waits for a minute of a large one and not for all of it. */
const turnMs = minuteMs;

/** Before a worker leaves work that others hold: one of them may be cutting ranges for everyone. */
const patienceMs = [250, 1_000, 4_000];

/** Takes one of the source's places, if one is free, and works through its tasks until none is left or time is up. */
export async function work(shift: Shift, sourceName: string): Promise<void> {
  const { app, fanOut } = shift;
  const source = app.sources.find(({ name }) => name === sourceName);
  const place = source && (await fanOut.leases.claimPlace(workerPool(source), connectionShares(source).workers));
  if (!source || !place) return;

  const timeIsUp = deadlineAfter(app.lake.runtime, shiftMs, shift.end);
  const worker = new Worker(shift, source, { passed: () => timeIsUp.passed() || place.isLost() });
  let round: SyncResult | undefined;
  try {
    await worker.run();
    round = await worker.endWithRound();
  } finally {
    await place.release();
  }
  // Also for a task that was posted just now, while this worker still counted as being on duty.
  if (!shift.end?.passed() && (await worker.nextTask())) await fanOut.dispatch();
  await round?.notified;
}

class Worker {
  readonly #shift: Shift;
  readonly #source: AppSource;
  readonly #end: Deadline;
  /** Tasks whose remaining work other workers hold. */
  readonly #blocked = new Map<string, Task>();
  #isRoundDue = false;

  constructor(shift: Shift, source: AppSource, end: Deadline) {
    this.#shift = shift;
    this.#source = source;
    this.#end = end;
  }

  async run(): Promise<void> {
    let waits = 0;
    while (!this.#end.passed()) {
      const task = await this.nextTask();
      if (!task) {
        const isWorthWaiting = [...this.#blocked.values()].some(({ workers }) => workers > 1);
        if (!isWorthWaiting || waits === patienceMs.length) return;
        await this.#shift.app.lake.runtime.sleep(patienceMs[waits++]);
        this.#blocked.clear();
      } else if (await this.#takeTurn(task)) {
        waits = 0;
        this.#blocked.clear();
      } else {
        this.#blocked.set(task.id, task);
      }
    }
  }

  /** Workers sync one table at a time. The one that ends the source's last task makes the tables agree again. */
  async endWithRound(): Promise<SyncResult | undefined> {
    const { onReport } = this.#shift;
    const turn = this.#isRoundDue && (await this.#awaitTurnAtRound());
    if (!turn) return undefined;
    const tellOfWork = (report: TableReport): void => (report.rows > 0 ? onReport(report) : undefined);
    // What this leaves or fails at, the next tick hands on or reports.
    return syncWhatIsSmall({ ...this.#shift, onReport: tellOfWork }, this.#source.name).finally(() => turn.release());
  }

  /** Rounds that race can each win some of the tables. Undefined once there is a task, whose worker will take a round. */
  async #awaitTurnAtRound(): Promise<Lease | undefined> {
    const { app, fanOut } = this.#shift;
    const { name } = this.#source;
    for (let waits = 0; !this.#end.passed(); waits++) {
      if ((await fanOut.board.list()).some(({ ref }) => ref.source === name)) break;
      const turn = await fanOut.leases.claimPlace(`round ${name}`, 1);
      if (turn) return turn;
      await app.lake.runtime.sleep(patienceMs[Math.min(waits, 1)]);
    }
    return undefined;
  }

  async nextTask(): Promise<Task | undefined> {
    const tasks = await this.#shift.fanOut.board.list();
    return tasks.find(({ id, ref }) => ref.source === this.#source.name && !this.#blocked.has(id));
  }

  /** False when others hold what is left of the task. */
  async #takeTurn(task: Task): Promise<boolean> {
    const { app, fanOut } = this.#shift;
    const { workers } = connectionShares(this.#source);
    const lease = await fanOut.leases.claimPlace(`task ${task.id}`, Math.min(task.workers, workers));
    if (!lease) return false;

    const deadline = deadlineAfter(app.lake.runtime, turnMs, this.#end);
    const reports: TableReport[] = [];
    let isOver = true;
    try {
      // To the back of the line first, so that a task that kills its workers cannot hold up the rest.
      const isPosted = await fanOut.board.update({ ...task, lastTurnMs: app.lake.runtime.nowMs() });
      if (isPosted) isOver = await this.#perform(task, deadline, reports);
      if (isPosted && isOver) await fanOut.board.remove(task);
    } finally {
      await lease.release();
    }
    // A worker that found nothing to do must not call for more of them.
    if (!isOver && deadline.passed() && !this.#shift.end?.passed()) await fanOut.dispatch(reports);
    return isOver || deadline.passed();
  }

  /** True when the task is over. A table that failed has no backlog: the next tick posts it again. */
  async #perform(task: Task, deadline: Deadline, reports: TableReport[]): Promise<boolean> {
    const { app, fanOut } = this.#shift;
    const onReport = (report: TableReport): void => {
      reports.push(report);
      this.#isRoundDue ||= report.awaitsRound === true;
      this.#shift.onReport(report);
    };
    const turn = { app, budget: { ...unlimited, lanes: 1, deadline }, claims: fanOut.leases, onReport };
    return task.kind === "job" ? jobTurn(turn, fanOut.jobs, task.id) : (await syncTurn(turn, task.ref)).backlog === 0;
  }
}
