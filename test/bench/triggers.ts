import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { openStore } from "../../lib/store/open-store.ts";
import { storageProxy } from "../azure/proxies.ts";
import { startAzurite } from "../harness/azurite.ts";
import { startFunctionsHost } from "../harness/functions-host.ts";
import { download } from "../harness/lake-reader.ts";
import { startServe } from "../harness/serve.ts";
import type { Usage } from "./measure.ts";
import { forgotten, Orders, table } from "./orders.ts";
import type { Races, Stage } from "./race.ts";

/** The Functions app or `tidemark serve`, in one process that stays warm. */
interface Host {
  pid: number;
  fetch(path: string, init?: RequestInit): Promise<Response>;
  /** Gives the lines that were logged until the workers had done what the tick left to them. */
  tick(): Promise<string[]>;
  untilEnded(jobPath: string): Promise<unknown>;
  requests?(): number;
  lakeFolder(): Promise<string>;
  close(): Promise<unknown>;
}

export const triggers = everyRequest("The Functions app", startApp);
export const serve = everyRequest("serve", startServer);

/** Ticks and every HTTP request. Each is timed until its work is done. */
function everyRequest(title: string, start: (stage: Stage, orders: Orders) => Promise<Host>) {
  return (races: Races, rows: number) =>
    races.tell(title, rows, (stage) =>
      Orders.with(races, rows, false, async (orders) => {
        const host = await start(stage, orders);
        await orders.database.run(`ALTER TABLE ${table} ENABLE CHANGE_TRACKING`);
        await operate(host, stage, orders, rows).finally(host.close);
      }),
    );
}

async function operate(host: Host, stage: Stage, orders: Orders, rows: number): Promise<void> {
  const time = (name: string, facts: object, act: () => Promise<object>) => {
    const before = host.requests?.();
    return stage.time(name, {
      run: () => usageOf(host.pid, act),
      collect: host.requests && (async () => host.requests() - before),
      judge: (_, answer) => orders.judge(JSON.parse(answer), facts, host.lakeFolder),
    });
  };
  const get = async (path: string) => (await host.fetch(`/api${path}`)).json();
  const post = async (path: string, input = {}) =>
    (await host.fetch(`/api${path}`, { method: "POST", body: JSON.stringify({ table, ...input }) })).json();
  let jobPath: string;
  const job = (path: string, input?: object) => async () => {
    jobPath = `/jobs/${(await post(path, input)).id}`;
    await host.untilEnded(`/api${jobPath}`);
    return get(jobPath);
  };
  const tick = async () => {
    const said = (await host.tick()).join();
    return { outcome: /failed/.exec(said)?.[0] ?? /loaded|changed/.exec(said)?.[0] ?? "idle" };
  };

  await time("tick, first load", { outcome: "loaded" }, tick);
  await time("tick, idle", { outcome: "idle" }, tick);
  const { watermark } = (await get("/status")).tables[0];
  await orders.change();
  await time("tick, 1% changed", { outcome: "changed" }, tick);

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
  await time("GET /jobs/{id}", { state: "succeeded" }, () => get(jobPath));
  await orders.forget();
  await time("POST /erase", { state: "succeeded" }, job("/erase", { keys: [forgotten] }));
}

/** The app, with its lake and its queue in Azurite. */
async function startApp({ home }: Stage, { database }: Orders): Promise<Host> {
  const azurite = await startAzurite();
  let requests = 0;
  const proxy = await storageProxy(azurite.connectionString, () => void requests++);
  const lake = "azure://lake";
  const storage = { TIDEMARK_STORAGE: proxy.connectionString, AzureWebJobsStorage: proxy.connectionString };
  const env = { TIDEMARK_SQL: database.connectionString, TIDEMARK_LAKE: lake, ...storage };
  const host = await startFunctionsHost({ env, queues: false });
  return {
    pid: host.pid,
    fetch: (path, init) => host.fetch(path, init),
    async tick() {
      const firstLine = host.logs.length;
      const { error } = await host.fireTimer();
      await host.drainQueues();
      return error ? ["failed"] : host.logs.slice(firstLine).map(({ text }) => text);
    },
    untilEnded: () => host.drainQueues(),
    requests: () => requests,
    async lakeFolder() {
      const folder = join(home, "copy");
      await download(await openStore({ lake, storage: azurite.connectionString }), folder);
      return folder;
    },
    async close() {
      await host.close();
      proxy.close();
      await azurite.close();
    },
  };
}

/** With its lake in a folder. Its first tick finds no tracked table. */
async function startServer({ home, out }: Stage, { database }: Orders): Promise<Host> {
  const served = await startServe({ cwd: home, env: { TIDEMARK_SQL: database.connectionString, TIDEMARK_LAKE: out } });
  await served.until(() => served.ticks().length);
  return {
    pid: served.pid,
    fetch: served.fetch,
    async tick() {
      const firstLine = served.events.length;
      const { unfinished } = await served.tick();
      const syncs = () => served.events.slice(firstLine).filter(({ event }) => event === "sync");
      await served.until(() => !unfinished || syncs().at(-1)?.backlog === 0);
      return syncs().map(({ outcome }) => outcome);
    },
    untilEnded: (jobPath) => served.until(async () => /succeeded|failed/.test((await served.get(jobPath)).state), 20),
    lakeFolder: async () => out,
    close: () => served.stop(),
  };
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
