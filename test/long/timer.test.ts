import { expect, onTestFinished } from "vitest";
import { openApp } from "../../lib/commands/app.ts";
import { sync } from "../../lib/commands/sync.ts";
import { failures, test } from "../azure/cloud.ts";
import { sqlProxy } from "../azure/proxies.ts";
import { isRealServer } from "../harness/database.ts";
import { memoryStore } from "../harness/memory-store.ts";
import { trackedTable } from "../harness/scenario.ts";

const tableT = `${trackedTable("dbo.t", "id int PRIMARY KEY, v int")} INSERT dbo.t VALUES (1, 1), (2, 2)`;

test("the timer loads a small table and pulls its changes, with no worker", async ({ database, cloud }) => {
  await database.run(tableT);
  const host = await cloud.startHost();
  expect((await host.fireTimer()).logs).toMatchObject([{ text: '"dbo.t" loaded: 2 rows.' }]);
  await database.run("UPDATE dbo.t SET v = 5 WHERE id = 1; DELETE dbo.t WHERE id = 2");
  expect((await host.fireTimer()).logs).toMatchObject([{ text: '"dbo.t" changed: 2 rows.' }]);

  expect(await (await cloud.readLake()).rows("dbo.t")).toEqual([{ id: 1, v: 5 }]);
  expect(await cloud.queue.exists()).toBe(false);
  expect(host.triggers).toContainEqual(expect.objectContaining({ schedule: "0 */5 * * * *" }));
});

test("a missing setting fails the tick with its remedy, and the schedule is a setting", async ({ cloud }) => {
  const host = await cloud.startHost({ settings: { TIDEMARK_LAKE: "", TIDEMARK_SCHEDULE: "0 0 * * * *" } });
  expect((await host.fireTimer()).error).toMatch(/^BAD_SETTING: TIDEMARK_LAKE is not set\. \w+/);
  expect(host.triggers).toContainEqual(expect.objectContaining({ schedule: "0 0 * * * *" }));
});

test.skipIf(isRealServer)(
  "an idle tick over 300 tables makes at most 3 SQL round trips and 5 storage requests; a busy table adds only its own",
  async ({ database, cloud, env, folder }) => {
    const others = Array.from({ length: 299 }, (_, n) => trackedTable(`dbo.quiet${n}`, "id int PRIMARY KEY"));
    await database.run(others.join("") + tableT);

    const sql = await sqlProxy(env.TIDEMARK_SQL);
    onTestFinished(sql.close);

    // Memory loads faster than Azurite. What the ticks must not touch is not even copied.
    const loaded = memoryStore();
    const app = await openApp({ ...env, TIDEMARK_SQL: sql.connectionString }, { cwd: folder, store: loaded });
    expect((await sync(app).finally(app.close)).tables.filter(({ outcome }) => outcome === "loaded")).toHaveLength(300);
    for await (const { path } of loaded.list("")) {
      if (!path.includes("/quiet")) await cloud.store.overwrite(path, await loaded.read(path));
    }

    const host = await cloud.startHost({ settings: { TIDEMARK_SQL: sql.connectionString } });
    async function countedTick() {
      const before = sql.counts.roundTrips;
      host.requests.length = 0;
      await host.fireTimer();
      return { roundTrips: sql.counts.roundTrips - before, requests: [...host.requests] };
    }

    expect((await countedTick()).requests.length).toBeLessThanOrEqual(5);
    // The login of the first tick is behind us.
    const idle = await countedTick();
    expect(idle.roundTrips).toBeOneOf([1, 2, 3]);
    expect(idle.requests.length).toBeOneOf([1, 2, 3, 4, 5]);
    expect(idle.requests.join()).not.toMatch(/claims|pools/);

    await database.run("UPDATE dbo.t SET v = 7");
    const busy = await countedTick();
    const shared = busy.requests.filter((request) => !/\/dbo\/t\b/.test(request));
    expect(shared.filter((request) => request.includes("/sync-points/"))).toHaveLength(3);
    // Only a tick that has run a table reads the summary again before it writes it.
    expect([idle.requests.length, shared.length]).toEqual([4, 8]);
    expect(busy.roundTrips - idle.roundTrips).toBeLessThanOrEqual(3);
    expect(host.logs).toMatchObject([{ text: '"dbo.t" changed: 2 rows.' }]);
    expect(failures(host)).toEqual([]);
  },
);
