import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Runtime } from "./runtime.ts";

export const systemRuntime: Runtime = {
  nowMs: () => Date.now(),
  newId: () => randomUUID(),
  sleep: (ms) => setTimeout(ms),
};
