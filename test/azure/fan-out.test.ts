import { expect, vi } from "vitest";
import { azureBackend } from "../../lib/azure/backend.ts";
import { BlobLeases } from "../../lib/azure/leases.ts";
import { openWorkStorage } from "../../lib/azure/work-storage.ts";
import { openApp } from "../../lib/commands/app.ts";
import { FanOut } from "../../lib/work/fan-out.ts";
import { tick } from "../../lib/work/tick.ts";
import { work } from "../../lib/work/worker.ts";
import { trackedTable } from "../harness/scenario.ts";
import { test as cloudTest, failures } from "./cloud.ts";

/** With an instance in this process, on the test's clock, whose workers a test can call by hand. */
const test = cloudTest.extend({
  instance: async ({ cloud, azurite, database, env, folder, clock }, use) => {
    await cloud.configure({ connections: 4, tables: { "dbo.*": { rangeRows: 2 } } });
    const app = await openApp(env, { cwd: folder, runtime: clock });
    const fanOut = new FanOut(
      app,
      azureBackend(await openWorkStorage({ AzureWebJobsStorage: azurite.connectionString })),
    );
    const ref = (name: string) => ({ source: database.name, table: { schema: "dbo", name } });
    await use({
      app,
      fanOut,
      ref,
      post: (name: string, backlog: number) => fanOut.dispatch([{ ref: ref(name), backlog }]),
      work: (onReport = (_report) => {}) => work({ app, fanOut, onReport }, database.name),
    });
    await app.close();
  },
});

function table(name: string, rows: number) {
  const values = Array.from({ length: rows }, (_, id) => `(${id})`);
  return `${trackedTable(`dbo.${name}`, "id int PRIMARY KEY")} INSERT dbo.${name} VALUES ${values};`;
}

/** Makes every commit take this long by the test's clock. */
function slowCommits({ app }, clock, ms: number) {
  const { store } = app.lake;
  const createIfAbsent = store.createIfAbsent.bind(store);
  store.createIfAbsent = (...args) => {
    clock.aheadMs += ms;
    return createIfAbsent(...args);
  };
}

test("a backlog does not grow while nobody works, and lost messages are made up for", async ({ cloud, instance }) => {
  for (let tick = 0; tick < 3; tick++) for (const name of ["a", "b"]) await instance.post(name, 100);
  expect([await cloud.messageCount(), (await cloud.blobNames("tasks/")).length]).toEqual([3, 2]);

  await cloud.queue.clearMessages();
  await instance.fanOut.dispatch();
  expect(await cloud.messageCount()).toBe(3);
});

test("the tasks of a source that is gone are cleared, and their jobs fail", async ({ cloud, instance }) => {
  const { app, fanOut, ref } = instance;
  await instance.post("a", 100);
  const { id } = await fanOut.submit({ action: "maintain", table: "dbo.a", ref: ref("a") });
  expect(await cloud.blobNames("tasks/")).toHaveLength(2);

  app.sources[0].name = "Renamed";
  await fanOut.dispatch();
  expect(await cloud.blobNames("tasks/")).toEqual([]);
  expect(await fanOut.jobs.read(id)).toMatchObject({ state: "failed", error: { code: "JOB_ABANDONED" } });
});

test("no more workers run than the source has connections for", async ({ database, cloud, instance }) => {
  await database.run(table("a", 2));
  await instance.post("a", 100);
  await cloud.queue.clearMessages();
  const elsewhere = new BlobLeases(cloud.work);
  const places = [];
  for (let n = 0; n < 3; n++) places.push(await elsewhere.claimPlace(`workers of ${database.name}`, 3));

  const reports = [];
  await instance.fanOut.dispatch();
  await instance.work((report) => reports.push(report));
  expect([await cloud.messageCount(), reports]).toEqual([0, []]);

  await places[1].release();
  await instance.work((report) => reports.push(report));
  expect(reports).toMatchObject([{ outcome: "loaded", rows: 2 }]);
});

test("a big load takes turns with other work, stops at the deadline, and calls for its successor", async ({
  database,
  cloud,
  clock,
  instance,
}) => {
  await database.run(table("big", 20) + table("small", 1));
  await instance.post("big", 10);
  await cloud.queue.clearMessages();
  slowCommits(instance, clock, 35_000);
  const { board } = instance.fanOut;
  await board.put({ id: "small", kind: "backlog", ref: instance.ref("small"), workers: 1, lastTurnMs: 1 });

  const turns = [];
  await instance.work(({ table, backlog }) => turns.push(`${table} ${backlog > 0 ? "goes on" : "done"}`));
  expect(turns[0]).toBe("dbo.big goes on");
  expect(turns).toContain("dbo.small done");
  expect(turns.at(-1)).toBe("dbo.big goes on");
  expect(clock.aheadMs).toBeLessThan(8 * 60_000);
  expect(await cloud.messageCount()).toBe(3);

  await instance.work();
  expect(await (await cloud.readLake()).count("dbo.big")).toBe(20);
  expect(await cloud.blobNames("")).toEqual([]);
});

test("small tables that a tick has no time for go to the workers", async ({ database, cloud, clock, instance }) => {
  await database.run([..."abcdefg"].map((name) => table(name, 1)).join(""));
  slowCommits(instance, clock, 70_000);
  const { tables } = await tick({ ...instance, onReport() {} });
  expect(tables.slice(-2).map(({ backlog }) => backlog)).toEqual([1, 1]);
  expect(await cloud.messageCount()).toBe(3);
  // With one connection, the timer starts five tables at once.
  const lake = await cloud.readLake();
  expect(await lake.manifests("dbo.e")).not.toEqual([]);
  expect(await lake.manifests("dbo.f")).toEqual([]);
});

test("the hourly look at a table at rest takes no lease", async ({ database, clock, instance }) => {
  await database.run(table("a", 1));
  await tick({ ...instance, onReport() {} });
  const claim = vi.spyOn(instance.fanOut.leases, "claim");
  const read = vi.spyOn(instance.app.lake.store, "read");
  clock.aheadMs += 61 * 60_000;
  await tick({ ...instance, onReport() {} });
  expect(read).toHaveBeenCalledWith(expect.stringContaining("/manifests/dbo/a/"));
  expect(claim).not.toHaveBeenCalled();
});

test("a failing task is reported and holds up no other", async ({ database, cloud, instance }) => {
  await database.run(table("a", 1));
  await instance.post("gone", 5);
  await instance.post("a", 1);
  const outcomes = {};
  await instance.work(({ table, outcome, error }) => Object.assign(outcomes, { [table]: error?.code ?? outcome }));
  expect(outcomes).toEqual({ "dbo.gone": "UNKNOWN_TABLE", "dbo.a": "loaded" });
  expect(await cloud.blobNames("")).toEqual([]);
});

test("a job that keeps killing its workers is given up", async ({ instance }) => {
  const { fanOut, ref } = instance;
  const job = await fanOut.submit({ action: "sync", table: "dbo.a", ref: ref("a") });
  await fanOut.jobs.write({ ...job, state: "running", unendedTurns: 3 });
  await instance.work();
  expect(await fanOut.jobs.read(job.id)).toMatchObject({ state: "failed", error: { code: "JOB_ABANDONED" } });
  expect(await fanOut.board.list()).toEqual([]);
});

test("duplicate, late and poison messages do no harm", async ({ database, cloud, instance }) => {
  await database.run(table("a", 4));
  await instance.post("a", 1);
  const wakeUp = btoa(JSON.stringify({ source: database.name }));
  for (const text of [wakeUp, wakeUp, btoa('{"source":"removed"}')]) await cloud.queue.sendMessage(text);
  const host = await cloud.startHost();
  await host.drainQueues();
  expect(host.logs).toMatchObject([{ text: '"dbo.a" loaded: 4 rows.' }]);
  expect([await cloud.messageCount(), failures(host)]).toEqual([0, []]);

  // Two attempts are used up here, to spare the test the host's waits between them.
  await cloud.queue.sendMessage(btoa("not ours"));
  for (let attempt = 0; attempt < 2; attempt++) {
    const [{ messageId, popReceipt }] = (await cloud.queue.receiveMessages()).receivedMessageItems;
    await cloud.queue.updateMessage(messageId, popReceipt, undefined, 0);
  }
  await host.drainQueues();
  expect(host.invocations.slice(-2)).toMatchObject([
    { functionName: "work", error: expect.stringMatching(/^BAD_MESSAGE/) },
    { functionName: "poison", logs: [{ level: "warning" }] },
  ]);
  expect(await (await cloud.readLake()).changes("dbo.a")).toHaveLength(4);
});
