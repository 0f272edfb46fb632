import { AsyncResource } from "node:async_hooks";
import { hasCode, TidemarkError } from "../core/errors.ts";
import { reserveMemory } from "../core/memory.ts";
import type { Place } from "../core/places.ts";
import type { Source } from "../core/source.ts";
import type { LaneControls, LaneOptions, LaneWork } from "../log/lane-work.ts";
import type { TableLake } from "../log/table-lake.ts";
import type { Database } from "../sqlserver/wire/database.ts";
import type { Thread, Threads } from "../threads/threads.ts";
import type { LaneConnection, WorkCalls, WorkOrder } from "./messages.ts";

/** A connection on a thread. */
interface Lane {
  number: number;
  thread: Thread;
  place: Place;
}

const deadlineWatchMs = 50;

let lanesOpened = 0;

/** One source's lanes. An idle one keeps its connection for the next read, until its place is wanted. */
export class Lanes {
  readonly #idle = new Set<Lane>();
  readonly #reading = new Set<Lane>();
  #isBusyHere = false;

  constructor(
    private readonly threads: Threads,
    private readonly database: () => Database,
    private readonly connection: () => Omit<LaneConnection, "lane">,
    /** With it the main thread is the first lane, which saves starting a thread and logging in. */
    private readonly sourceHere?: Source,
  ) {}

  async run<Input, Output>(work: LaneWork<Input, Output>, lake: TableLake, input: Input, options: LaneOptions) {
    const { sourceHere } = this;
    if (sourceHere && !this.#isBusyHere && !options.isCallerBusy) {
      return this.#runHere(options, (controls) => work.run(sourceHere, lake, input, controls));
    }
    const order = { work: work.name, input, table: { source: lake.source, name: lake.table, folder: lake.folder } };
    if (!work.readsSource) return (await supervise(this.#idlestThread(), order, lake, options)) as Output;

    const connection = this.connection();
    // Nothing is awaited between the choice of a thread and the start of its job, or all would choose the same.
    const lane = this.#takeIdle() ?? this.#open(await this.database().placeElsewhere(options.isOnlyLane));
    this.#reading.add(lane);
    let isFree = false;
    const onReadEnded = (): void => {
      if (isFree || options.isOnlyLane) return;
      isFree = true;
      this.#keep(lane);
      options.onReadEnded?.();
    };
    try {
      const connected = { ...order, connection: { ...connection, lane: lane.number } };
      const output = await supervise(lane.thread, connected, lake, { ...options, onReadEnded });
      onReadEnded();
      return output as Output;
    } finally {
      if (!isFree) await this.#close(lane);
    }
  }

  warmUp(count: number): void {
    for (let lane = this.#lanesHere; lane < Math.min(count, this.threads.most); lane++) {
      // A failure is met again by the work.
      this.#idlestThread()
        .run("warmUp", undefined)
        .catch(() => {});
    }
  }

  async #runHere<Output>(options: LaneControls, run: (controls: LaneControls) => Promise<Output>): Promise<Output> {
    this.#isBusyHere = true;
    let isFree = false;
    const onReadEnded = (): void => {
      if (isFree) return;
      isFree = true;
      this.#isBusyHere = false;
      options.onReadEnded?.();
    };
    return run({ ...options, onReadEnded }).finally(onReadEnded);
  }

  get #lanesHere(): number {
    return this.sourceHere ? 1 : 0;
  }

  #idlestThread(): Thread {
    return this.threads.idlest(this.threads.most - this.#lanesHere);
  }

  #takeIdle(): Lane | undefined {
    const usable = [...this.#idle].filter(({ thread }) => !thread.isRetired);
    // A thread that only waits for the lake has its core to spare.
    const lane =
      usable.find((idle) => ![...this.#reading].some(({ thread }) => thread === idle.thread)) ??
      usable.find((idle) => idle.thread === this.#idlestThread());
    if (lane) this.#idle.delete(lane);
    lane?.place.withdrawOffer();
    return lane;
  }

  #open(place: Place): Lane {
    const lane = { number: lanesOpened++, thread: this.#idlestThread(), place };
    lane.thread.exited.then(() => this.#close(lane));
    return lane;
  }

  #keep(lane: Lane): void {
    this.#reading.delete(lane);
    this.#idle.add(lane);
    lane.place.offer(() => this.#close(lane));
  }

  async #close(lane: Lane): Promise<void> {
    this.#reading.delete(lane);
    this.#idle.delete(lane);
    lane.place.withdrawOffer();
    // A thread that has ended has no connections.
    await lane.thread.run("disconnect", lane.number).catch(() => {});
    lane.place.release();
  }
}

/** Runs the work, and is its link to the deadline, the memory budget and whoever watches its progress. */
async function supervise(
  thread: Thread,
  order: Omit<WorkOrder, "isPastDeadline">,
  lake: TableLake,
  { deadline, onRows, onReadEnded }: LaneControls,
): Promise<unknown> {
  const isPastDeadline = new Int32Array(new SharedArrayBuffer(4));
  const watch = () => Atomics.store(isPastDeadline, 0, Number(deadline.passed()));
  let refusal: unknown;
  const calls: WorkCalls = {
    onRows: (rows) => onRows?.(rows),
    onReadEnded: () => onReadEnded?.(),
    // The budget finds the step by its context.
    reserveMemory: AsyncResource.bind((bytes: number) => {
      try {
        reserveMemory(bytes);
      } catch (error) {
        refusal = error;
        throw error;
      }
    }),
  };
  watch();
  const watcher = setInterval(watch, deadlineWatchMs);
  try {
    const answer = await thread.run("work", { ...order, isPastDeadline }, { calls });
    const { output, intactFiles } = answer as { output: unknown; intactFiles: TableLake["intactFiles"] };
    for (const [name, checksum] of intactFiles) lake.intactFiles.set(name, checksum);
    return output;
  } catch (error) {
    // The loop knows a refusal by its class.
    if (refusal) throw refusal;
    // The library that reads other writers' files may have given up, and then it is not to be trusted.
    if (hasCode(error, "PARQUET_FAILED")) thread.endWhenIdle(false);
    if (error instanceof TidemarkError || !thread.isRetired) throw error;
    throw new TidemarkError("INTERNAL", {
      message: `A lane ended in the middle of its work: ${(error as Error).message}.`,
      remedy: "None of that work was committed. Run it again, and please report the message if it stays.",
    });
  } finally {
    clearInterval(watcher);
  }
}
