import { limits } from "../core/batch.ts";
import type { Threads } from "../threads/threads.ts";
import type { Jobs, Reply, Request } from "./codec.ts";

/** Runs one of the codec's jobs somewhere. The `moved` buffers may no longer be usable by the caller. */
export type CodecPool = <Job extends keyof Jobs>(
  job: Job,
  input: Parameters<Jobs[Job]>,
  moved?: ArrayBuffer[],
) => Promise<Awaited<ReturnType<Jobs[Job]>>>;

export function inThreadPool(): CodecPool {
  let codec: Promise<(request: Request) => Promise<Reply>> | undefined;
  return async (job, input) => {
    codec ??= import("./codec.ts").then(({ createCodec }) => createCodec());
    return outputOf(await (await codec)({ job, input }));
  };
}

export function workerPool(threads: Threads): CodecPool {
  return async (job, input, moved) => {
    // The caller needs a core too.
    const thread = threads.idlest(threads.most - 1);
    // Once a thread has moved any buffer away, V8 checks every array access on it, which slows decoding by a sixth.
    const tooLargeToCopy = moved?.filter(({ byteLength }) => byteLength > limits.batchBytes);
    const reply = (await thread.run("codec", { job, input }, { moved: tooLargeToCopy })) as Reply;
    if (reply.needsRestart) thread.endWhenIdle("output" in reply);
    return outputOf(reply);
  };
}

/** The type is the caller's to know: it follows from the job. */
function outputOf(reply: Reply): never {
  if ("failure" in reply) throw new Error(reply.failure);
  return reply.output as never;
}
