// The other side of threads.ts, which runs in a thread.
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { type Calls, failed, type JobMessage, outputOf, type ThreadData } from "./messages.ts";

const { answers, isAnswered, ...data } = workerData as ThreadData;

export const { setup } = data;

/** The main thread, as one job sees it or, with no id, as all do. */
export class MainThread<Of extends Calls> {
  constructor(private readonly id?: number) {}

  tell<Call extends keyof Of>(call: Call, ...input: Parameters<Of[Call]>): void {
    parentPort?.postMessage({ id: this.id, call, input, isQuestion: false });
  }

  /** Stops this thread until the answer is there, so it is not for what is asked often. */
  ask<Call extends keyof Of>(call: Call, ...input: Parameters<Of[Call]>): ReturnType<Of[Call]> {
    Atomics.store(isAnswered, 0, 0);
    parentPort?.postMessage({ id: this.id, call, input, isQuestion: true });
    // The wake-up for the question before may come late.
    while (Atomics.load(isAnswered, 0) === 0) Atomics.wait(isAnswered, 0, 0);
    return outputOf(receiveMessageOnPort(answers)?.message) as ReturnType<Of[Call]>;
  }
}

/** A job's `moved` buffers are handed over rather than copied. */
export type Job = (input: never, id: number) => Promise<{ output?: unknown; moved?: ArrayBuffer[] }>;

export function takeJobs(jobs: Record<string, Job>): void {
  parentPort?.on("message", async ({ id, job, input }: JobMessage) => {
    try {
      const { output, moved } = await jobs[job](input as never, id);
      parentPort?.postMessage({ id, outcome: { output } }, moved);
    } catch (error) {
      parentPort?.postMessage({ id, outcome: failed(error) });
    }
  });
}

export function buffersIn(value: unknown, found = new Set<ArrayBuffer>()): Set<ArrayBuffer> {
  if (value instanceof ArrayBuffer) found.add(value);
  else if (ArrayBuffer.isView(value)) buffersIn(value.buffer, found);
  else if (typeof value === "object" && value) for (const member of Object.values(value)) buffersIn(member, found);
  return found;
}
