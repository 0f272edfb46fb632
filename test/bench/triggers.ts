import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { openStore } from "../../lib/store/open-store.ts";
import { storageProxy } from "../azure/proxies.ts";
import { startAzurite } from "../harness/azurite.ts";
import { type FunctionsHost, startFunctionsHost } from "../harness/functions-host.ts";
import { download } from "../harness/lake-reader.ts";
import type { Usage } from "./measure.ts";
import { Orders, table } from "./orders.ts";
import type { Races, Stage } from "./race.ts";

type Time = (name: string, facts: object, act: () => Promise<object>) => Promise<void>;

/** Every trigger of the built app, in one process that stays warm. Each is timed until the queue is empty again. */
export function triggers(races: Races, rows: number): Promise<void> {
  return races.tell("Triggers", rows, (stage) =>
    Orders.with(races, rows, true, (orders) =>
      withApp(stage, orders, async (host, time) => {
        const get = async (path: string) => (await host.fetch(`/api${path}`)).json();
        const post = async (path: string, input = {}) =>
          (await host.fetch(`/api${path}`, { method: "POST", body: JSON.stringify({ table, ...input }) })).json();
        let statusPath: string;
        const job = (path: string, input?: object) => async () => {
          statusPath = `/jobs/${(await post(path, input)).id}`;
          await host.drainQueues();
          return get(statusPath);
        };
        const tick = async () => {
          const firstLine = host.logs.length;
          const { error = "none" } = await host.fireTimer();
          await host.drainQueues();
          const said = host.logs.slice(firstLine).map(({ text }) => text);
          return { error, outcome: /loaded|changed/.exec(said.join())?.[0] ?? "idle" };
        };

        await time("timer and queue, first load", { error: "none", outcome: "loaded" }, tick);
        await time("timer, idle", { error: "none", outcome: "idle" }, tick);
        const { watermark } = (await get("/status")).tables[0];
        await orders.change();
        await time("timer, 1% changed", { error: "none", outcome: "changed" }, tick);

        const page = async () => ({ isPage: (await (await host.fetch("/api/page")).text()).includes("</html>") });
        await time("GET /page", { isPage: true }, page);
        await time("GET /status", { state: "current", rows }, () => get("/status"));
        await time("GET /history", { table }, () => get(`/history?table=${table}`));
        await time("POST /pause", { outcome: "paused" }, () => post("/pause"));
        await time("POST /resume", { outcome: "resumed" }, () => post("/resume"));
        const replayed = { outcome: "changed", rows: 3 * orders.third };
        await time("POST /replay, fromVersion", replayed, job("/replay", { fromVersion: watermark }));
        await time("POST /replay, rebuild", { outcome: "rebuilt", rows }, job("/replay", { rebuild: true }));
        await time("POST /replay, reload", { outcome: "reloaded" }, job("/replay", { reload: true }));
        await time("POST /verify", { outcome: "equal", rows }, job("/verify"));
        await orders.refill(rows);
        await time("POST /verify, repair of 1%", { outcome: "repaired" }, job("/verify", { repair: true }));
        await time("POST /maintain", { done: true }, job("/maintain"));
        await time("GET /jobs/{id}", { state: "succeeded" }, () => get(statusPath));
      }),
    ),
  );
}

/** The app, with its lake and its queue in Azurite. */
async function withApp(stage: Stage, orders: Orders, work: (host: FunctionsHost, time: Time) => Promise<void>) {
  const azurite = await startAzurite();
  let requests = 0;
  const proxy = await storageProxy(azurite.connectionString, () => void requests++);
  const lake = "azure://lake";
  const storage = { TIDEMARK_STORAGE: proxy.connectionString, AzureWebJobsStorage: proxy.connectionString };
  const env = { TIDEMARK_SQL: orders.database.connectionString, TIDEMARK_LAKE: lake, ...storage };
  const host = await startFunctionsHost({ env, queues: false });

  async function copyOfLake(): Promise<string> {
    const folder = join(stage.home, "copy");
    await download(await openStore({ lake, storage: azurite.connectionString }), folder);
    return folder;
  }

  const time: Time = (name, facts, act) => {
    const before = requests;
    return stage.time(name, {
      run: () => usageOf(host.pid, act),
      collect: async () => requests - before,
      judge: (_, answer) => orders.judge(JSON.parse(answer), facts, copyOfLake),
    });
  };

  try {
    await work(host, time);
  } finally {
    await host.close();
    proxy.close();
    await azurite.close();
  }
}

/** What a running process spends on an act, by Linux's account. The peak is that of its whole life. */
async function usageOf(pid: number, act: () => Promise<object>): Promise<Usage> {
  async function cpuSeconds(): Promise<number> {
    const [userTicks, systemTicks] = (await readFile(`/proc/${pid}/stat`, "utf8")).split(" ").slice(13);
    return (Number(userTicks) + Number(systemTicks)) / 100;
  }
  const [cpuBefore, startedAtMs] = [await cpuSeconds(), performance.now()];
  const stdout = JSON.stringify(await act());
  const seconds = (performance.now() - startedAtMs) / 1000;
  const peakBytes = 1024 * Number(/VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${pid}/status`, "utf8"))[1]);
  return { seconds, cpuSeconds: (await cpuSeconds()) - cpuBefore, peakBytes, processes: 1, stdout };
}
