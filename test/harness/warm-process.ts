import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { openApp } from "../../lib/commands/app.ts";
import { sync } from "../../lib/commands/sync.ts";
import { tickLimits } from "../../lib/core/budget.ts";
import { noDeadline } from "../../lib/core/runtime.ts";
import { folderStore } from "../../lib/store/folder-store.ts";
import { countingStore } from "./counting-store.ts";
import type { LakeReader } from "./lake-reader.ts";

/** An app that stays open between ticks, as the timer's does. Its clock stands still, so no count depends on the load. */
export async function openProcess(env, cwd: string, lake: LakeReader) {
  const nowMs = Date.now();
  const store = countingStore(folderStore(lake.root));
  const runtime = { nowMs: () => nowMs, newId: randomUUID, sleep: async () => {} };
  const app = await openApp(env, { cwd, store, runtime });

  /** Gives the reports by table. */
  async function tick() {
    const { tables } = await sync(app, { budget: { ...tickLimits, deadline: noDeadline } });
    return Object.fromEntries(tables.map((report) => [report.table, report]));
  }

  /** Those of a tick that leaves nothing to the workers, without the source's and the table's names, numbers and ids. */
  async function requestsOfTick(paths = /./): Promise<string[]> {
    store.reset();
    expect(Object.values(await tick()).filter(({ backlog, error }) => backlog > 0 || error)).toEqual([]);
    const plain = (path: string) =>
      path.replace(/^\w+\/|dbo\/\w+\/|sync_\w+=\w+\/|[-_][\da-f]{8}-.*/g, "").replace(/\d{20}/, "N");
    return store.requests.filter(({ path }) => paths.test(path)).map(({ kind, path }) => `${kind} ${plain(path)}`);
  }

  return { app, store, tick, requestsOfTick, close: () => app.close() };
}
