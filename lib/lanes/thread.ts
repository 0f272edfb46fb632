// What every thread but the main one runs. Each job loads only what it needs.
import type { Reply, Request } from "../parquet/codec.ts";
import { free } from "../threads/free.ts";
import { buffersIn, takeJobs } from "../threads/jobs.ts";
import type { WorkOrder } from "./messages.ts";

const loadWork = () => import("./work.ts");

let codec: Promise<(request: Request) => Promise<Reply>> | undefined;

takeJobs({
  work: async (order: WorkOrder, id) => ({ output: await (await loadWork()).carryOut(order, id) }),
  warmUp: async () => ({ output: await (await loadWork()).warmUp() }),
  disconnect: async (lane: number) => ({ output: await (await loadWork()).disconnect(lane) }),
  async codec(request: Request) {
    codec ??= import("../parquet/codec.ts").then(({ createCodec }) => createCodec());
    const output = await (await codec)(request);
    const moved = buffersIn(output);
    // Once a thread has moved any buffer away, V8 checks every array access on it, which slows decoding by a sixth.
    if (request.job === "decodeRows" && [...moved].every(({ byteLength }) => byteLength < 64 * 1024)) return { output };
    free([...buffersIn(request.input)].filter((buffer) => !moved.has(buffer)));
    return { output, moved: [...moved] };
  },
});
