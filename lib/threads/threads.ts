import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { MessageChannel, Worker } from "node:worker_threads";
import { type Calls, failed, type Outcome, outputOf, type ThreadData, type ThreadMessage } from "./messages.ts";

/** A thread keeps its memory, so one that has had no work for this long ends. */
const idleMs = 60_000;

/** Up to a thread for each core, each started when there is work for it. They run lib/lanes/thread.ts. */
export class Threads {
  readonly #threads = new Set<Thread>();

  /** Every thread is given `setup`, and may use `calls` at any time. */
  constructor(
    private readonly setup?: unknown,
    private readonly calls: Calls = {},
    readonly most = availableParallelism(),
  ) {}

  /** The one with the fewest jobs. If that has any, another is started, unless there are `most` already. */
  idlest(most = this.most): Thread {
    const [idlest, ...others] = [...this.#threads]
      .filter(({ isRetired }) => !isRetired)
      .sort((a, b) => a.jobs - b.jobs);
    if (idlest && (idlest.jobs === 0 || others.length + 1 >= most)) return idlest;
    const thread = new Thread(this.setup, this.calls);
    this.#threads.add(thread);
    thread.exited.then(() => this.#threads.delete(thread));
    return thread;
  }

  /** A lane has no time to spare, and the caller needs a core too. */
  get hasSpareCore(): boolean {
    return [...this.#threads].filter((thread) => thread.runs("work")).length < this.most - 1;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#threads].map((thread) => thread.stop()));
  }
}

/** Jobs on one thread take turns while they wait. When it dies they fail, and nothing else does. */
export class Thread {
  /** Takes no new work. */
  isRetired = false;
  readonly exited: Promise<void>;
  readonly #worker: Worker;
  readonly #answers = new MessageChannel();
  readonly #isAnswered = new Int32Array(new SharedArrayBuffer(4));
  readonly #running = new Map<number, { job: string; calls: Calls; end(outcome: Outcome): void }>();
  #started = 0;
  #endsWhenIdle = false;
  #idleTimer?: NodeJS.Timeout;
  #ending?: Outcome;

  constructor(
    setup: unknown,
    private readonly calls: Calls,
  ) {
    const workerData: ThreadData = { setup, answers: this.#answers.port2, isAnswered: this.#isAnswered };
    this.#worker = new Worker(createRequire(import.meta.url).resolve("#thread"), {
      workerData,
      transferList: [workerData.answers],
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 8 },
    });
    this.#worker.on("message", (message: ThreadMessage) => this.#receive(message));
    this.#worker.on("error", (error) => this.#fail(`its thread failed (${error.message})`));
    this.exited = new Promise<void>((resolve) => this.#worker.on("exit", () => resolve(this.#fail())));
    this.#rest();
  }

  get jobs(): number {
    return this.#running.size;
  }

  runs(job: string): boolean {
    return [...this.#running.values()].some((running) => running.job === job);
  }

  /** The job may use `calls` until it ends. The `moved` buffers are no longer usable here. */
  async run(job: string, input: unknown, { calls = {}, moved }: { calls?: Calls; moved?: ArrayBuffer[] } = {}) {
    if (this.#ending) return outputOf(this.#ending);
    const id = this.#started++;
    this.#worker.postMessage({ id, job, input }, moved);
    this.#worker.ref();
    clearTimeout(this.#idleTimer);
    return outputOf(await new Promise<Outcome>((end) => this.#running.set(id, { job, calls, end })));
  }

  /** What it has in hand goes on, so that one damaged file fails no other table. */
  endWhenIdle(takesMoreWork: boolean): void {
    this.#endsWhenIdle = true;
    this.isRetired ||= !takesMoreWork;
    if (this.jobs === 0) this.#rest();
  }

  async stop(): Promise<void> {
    this.#fail();
    await this.#worker.terminate();
  }

  #receive(message: ThreadMessage): void {
    if (this.#ending) return;
    if ("outcome" in message) {
      this.#running.get(message.id)?.end(message.outcome);
      this.#running.delete(message.id);
      if (this.jobs === 0) this.#rest();
      return;
    }
    const calls = message.id === undefined ? this.calls : this.#running.get(message.id)?.calls;
    const outcome = outcomeOf(() => calls?.[message.call]?.(...(message.input as never[])));
    if (!message.isQuestion) return;
    this.#answers.port1.postMessage(outcome);
    Atomics.store(this.#isAnswered, 0, 1);
    Atomics.notify(this.#isAnswered, 0);
  }

  #rest(): void {
    if (this.#ending) return;
    if (this.#endsWhenIdle) return void this.stop();
    this.#worker.unref();
    this.#idleTimer = setTimeout(() => this.stop(), idleMs).unref();
  }

  #fail(reason = "its thread was stopped"): void {
    this.isRetired = true;
    this.#ending ??= { failure: reason };
    clearTimeout(this.#idleTimer);
    for (const { end } of this.#running.values()) end(this.#ending);
    this.#running.clear();
  }
}

function outcomeOf(call: () => unknown): Outcome {
  try {
    return { output: call() };
  } catch (error) {
    return failed(error);
  }
}
