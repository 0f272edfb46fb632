import type { ChunkPages } from "./chunk-reader.ts";
import { decodeRows, type Window } from "./rows-decoder.ts";

export type Jobs = ReturnType<typeof createJobs>;

export interface Request {
  job: keyof Jobs;
  input: unknown[];
}

export type Reply = ({ output: unknown } | { failure: string }) & {
  /** After a panic, or once the library's memory, which never shrinks, has grown large. */
  needsRestart: boolean;
};

const largeMemoryBytes = 128 * 1024 * 1024;

/** Its 5 MB of WebAssembly are loaded only for a file that needs them. */
let library: typeof import("./foreign-decoder.ts") | undefined;

/** Runs jobs in turn. No job waits for the store or for another job, so any mix of reads and writes makes progress. */
export function createCodec(): (request: Request) => Promise<Reply> {
  const jobs = createJobs();
  let last: Promise<unknown> = Promise.resolve();

  async function run({ job, input }: Request): Promise<Reply> {
    try {
      const output = await (jobs[job] as (...input: unknown[]) => unknown)(...input);
      return { output, needsRestart: (library?.memoryBytes() ?? 0) > largeMemoryBytes };
    } catch (error) {
      const { name, message } = error as Error;
      const panicked = name === "RuntimeError";
      return {
        failure: panicked ? "the Parquet library gave up on it" : (message ?? String(error)),
        needsRestart: panicked,
      };
    }
  }

  return (request) => {
    const reply = last.then(() => run(request));
    last = reply.then(() => {});
    return reply;
  };
}

function createJobs() {
  return {
    decodeRows,
    async decodeForeignRows(parts: ChunkPages[], window: Window) {
      library ??= await import("./foreign-decoder.ts");
      return library.decodeForeignRows(parts, window);
    },
  };
}
