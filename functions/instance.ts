import { app as functions } from "@azure/functions";
import { azureBackend } from "../lib/azure/backend.ts";
import { openWorkStorage } from "../lib/azure/work-storage.ts";
import { openApp } from "../lib/commands/app.ts";
import { FanOut } from "../lib/work/fan-out.ts";
import type { Instance } from "../lib/work/tick.ts";

let opening: Promise<Instance> | undefined;

/** Kept between invocations. */
export function instance(): Promise<Instance> {
  opening ??= open().catch((error) => {
    opening = undefined;
    throw error;
  });
  return opening;
}

async function open(): Promise<Instance> {
  const storage = await openWorkStorage(process.env);
  const app = await openApp(process.env, { warn: console.warn });
  return { app, fanOut: new FanOut(app, azureBackend(storage)) };
}

functions.hook.appTerminate(async () => {
  await (await opening)?.app.close();
});
