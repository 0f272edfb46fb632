import { limits } from "../core/batch.ts";
import type { Threads } from "../threads/threads.ts";
import type { Jobs, Reply, Request } from "./codec.ts";

/** One codec, held for as long as it keeps some state of the caller's. */
export interface Lease {
  /** The `moved` buffers may no longer be usable by the caller. */
  run<Job extends keyof Jobs>(
    job: Job,
    input: Parameters<Jobs[Job]>,
    moved?: ArrayBuffer[],
  ): Promise<Awaited<ReturnType<Jobs[Job]>>>;
  release(): void;
}

export interface CodecPool {
  /**
   * Never waits. Only work on many bytes is worth starting another thread for.
   * A caller that will have little to do meanwhile lends its own core too.
   */
  lease(bytes: number, lendsCore?: boolean): Lease;
  close(): Promise<void>;
}

export function briefly<T>(
  pool: CodecPool,
  bytes: number,
  work: (lease: Lease) => Promise<T>,
  lendsCore = false,
): Promise<T> {
  const lease = pool.lease(bytes, lendsCore);
  return work(lease).finally(() => lease.release());
}

export function inThreadPool(): CodecPool {
  let codec: Promise<(request: Request) => Promise<Reply>> | undefined;
  return {
    lease: () => ({
      async run(job, input) {
        codec ??= import("./codec.ts").then(({ createCodec }) => createCodec());
        return outputOf(await (await codec)({ job, input }));
      },
      release() {},
    }),
    async close() {},
  };
}

const heavyBytes = 1024 * 1024;

export function workerPool(threads: Threads): CodecPool {
  return {
    lease: (bytes, lendsCore = false) => ({
      async run(job, input, moved) {
        const thread = threads.idlest(bytes < heavyBytes ? 1 : threads.most - (lendsCore ? 0 : 1));
        // Once a thread has moved any buffer away, V8 checks every array access on it, which slows decoding by a sixth.
        const tooLargeToCopy = moved?.filter(({ byteLength }) => byteLength > limits.batchBytes);
        const reply = (await thread.run("codec", { job, input }, { moved: tooLargeToCopy })) as Reply;
        if (reply.needsRestart) thread.endWhenIdle("output" in reply);
        return outputOf(reply);
      },
      release() {},
    }),
    close: () => threads.close(),
  };
}

/** The type is the caller's to know: it follows from the job. */
function outputOf(reply: Reply): never {
  if ("failure" in reply) throw new Error(reply.failure);
  return reply.output as never;
}
