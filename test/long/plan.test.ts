import { rm } from "node:fs/promises";
import { expect } from "vitest";
import { test as scenario, trackedTable } from "../harness/scenario.ts";

const test = scenario.extend({
  /** Checks too that nothing is written. */
  plan: async ({ database, configure, sync, tidemark, lake }, use) => {
    await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, v int")} INSERT dbo.t VALUES (1, 1)`);
    await configure({ "dbo.t": {} });
    await sync();
    await use(async () => {
      const before = await lake.files();
      const { json } = await tidemark("plan", "--json");
      expect(await lake.files()).toEqual(before);
      return json.tables[0];
    });
  },
});

test("plan tells of the rebuild of a table that a verification has found damaged", async ({
  plan,
  lake,
  tidemark,
  sync,
}) => {
  const [{ path }] = (await lake.delta("dbo.t")).files;
  await rm(path);
  expect((await tidemark("verify")).status).toBe(1);
  expect(await plan()).toMatchObject({ action: "rebuild", detail: expect.stringContaining(".parquet") });
  expect((await sync())["dbo.t"].detail).toMatch(/^rebuilt/);
  expect((await plan()).action).toBe("none");
});

test.for([
  [{ changeFeed: true }, "changeFeed is switched on"],
  [{ deletionVectors: false }, "deletionVectors is switched off"],
  [{ history: true }, "to its history table"],
])("plan tells of a switch to %j", async ([settings, detail], { plan, configure, sync }) => {
  await configure({ "dbo.t": settings });
  expect(await plan()).toMatchObject({ action: "publish", detail });
  await sync();
  expect((await plan()).action).toBe("none");
});
