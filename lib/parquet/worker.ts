import { MessageChannel, parentPort } from "node:worker_threads";
import { createCodec, type Request } from "./codec.ts";

const run = createCodec();

// A thread that makes so few objects seldom collects garbage. Moving a buffer to a closed port frees it at once.
const { port1: nowhere } = new MessageChannel();
nowhere.close();

parentPort?.on("message", async (request: Request) => {
  const reply = await run(request);
  const movable = request.job === "decodeRecords" ? [] : buffersIn(reply, new Set());
  parentPort?.postMessage(reply, [...movable]);
  if (request.job === "decodeRows" || request.job === "decodeScatteredRows")
    nowhere.postMessage(null, [...buffersIn(request.input, new Set())]);
});

function buffersIn(value: unknown, found: Set<ArrayBuffer>): Set<ArrayBuffer> {
  if (value instanceof ArrayBuffer) found.add(value);
  else if (ArrayBuffer.isView(value)) buffersIn(value.buffer, found);
  else if (typeof value === "object" && value) for (const member of Object.values(value)) buffersIn(member, found);
  return found;
}
