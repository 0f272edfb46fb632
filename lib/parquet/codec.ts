import type { RecordShape } from "../core/parquet.ts";
import { loadSnappy } from "./page-encoder.ts";
import type { decodeRows } from "./rows-decoder.ts";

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

let decoder: typeof import("./rows-decoder.ts") | undefined;

/** Writing, and so a first load, does without its 5 MB of WebAssembly. */
async function loadDecoder() {
  decoder ??= await import("./rows-decoder.ts");
  return decoder;
}

/** Only checkpoints need it. */
const loadRecords = () => import("./records.ts");

/** Runs jobs in turn. No job waits for the store or for another job, so any mix of reads and writes makes progress. */
export function createCodec(): (request: Request) => Promise<Reply> {
  const jobs = createJobs();
  let last: Promise<unknown> = loadSnappy();

  async function run({ job, input }: Request): Promise<Reply> {
    try {
      const output = await (jobs[job] as (...input: unknown[]) => unknown)(...input);
      return { output, needsRestart: (decoder?.memoryBytes() ?? 0) > largeMemoryBytes };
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
    // A write that is waiting need not wait for this too. A failure is met again by the read.
    prepareToRead: () => void loadDecoder().catch(() => {}),
    decodeRows: async (...input: Parameters<typeof decodeRows>) => (await loadDecoder()).decodeRows(...input),
    async decodeScatteredRows(...input: Required<Parameters<typeof decodeRows>>) {
      const [file, types, offset, , batchRows, picked] = input;
      const [{ decodeRows }, { thinned }] = await Promise.all([loadDecoder(), import("./thinning.ts")]);
      const thin = await thinned(
        file,
        picked.map((row) => offset + row),
      );
      return thin ? decodeRows(thin, types, 0, picked.length, batchRows) : decodeRows(...input);
    },
    encodeRecords: async (shape: RecordShape, records: object[]) => (await loadRecords()).encodeRecords(shape, records),
    decodeRecords: async (file: Uint8Array) => (await loadRecords()).decodeRecords(file),
  };
}
