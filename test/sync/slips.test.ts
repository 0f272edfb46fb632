import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { createDatabase } from "../harness/database.ts";
import { trackedTable } from "../harness/scenario.ts";
import { test, twoRows } from "./fixture.ts";

test("a command that finds no configuration file does not load the columns that the file hides", async ({
  database,
  configure,
  folder,
  tidemark,
  sync,
  lake,
}) => {
  await configure({ "dbo.t": { exclude: ["v"] }, "dbo.other": { deletionVectors: false } });
  await sync();
  await rm(join(folder, "tidemark.yaml"));
  await database.run("UPDATE dbo.t SET v = 5");
  const before = await lake.files();
  for (const command of ["sync", "replay dbo.t --reload", "verify dbo.t --repair"]) {
    expect(await tidemark(...command.split(" ")), command).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("TIDEMARK_CONFIG"),
    });
  }
  // Nor has the other table's profile changed.
  expect(await lake.files()).toEqual(before);

  await configure({ "dbo.t": {} });
  await sync();
  expect(await lake.rows("dbo.t")).toMatchObject([{ v: 5 }, { v: 5 }]);
});

test("a connection to another database replaces nothing until it is approved", async ({
  configure,
  env,
  tidemark,
  trySync,
  lake,
}) => {
  await configure({ "dbo.t": {} });
  const other = await createDatabase();
  await other.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int"));
  env.TIDEMARK_SQL = other.connectionString;
  expect((await trySync())["dbo.t"].error.code).toBe("OTHER_DATABASE");
  expect(await lake.rows("dbo.t")).toEqual(twoRows);

  await tidemark("approve", "--yes");
  expect((await trySync())["dbo.t"].outcome).toBe("reloaded");
  expect(await lake.rows("dbo.t")).toEqual([]);
  await other.close();
});

test.for([0, 3])(
  "a table whose manifests are deleted after %i deltas starts again, Delta table and all",
  async (deltas, { database, sync, lake }) => {
    for (let delta = 0; delta < deltas; delta++) {
      await database.run("UPDATE dbo.t SET v = v + 1");
      await sync();
    }
    for (const area of ["manifests", "changes"]) await rm(lake.path(area, "dbo.t"), { recursive: true });
    await database.run("DELETE dbo.t WHERE id = 1; UPDATE dbo.t SET v = 70;");
    expect((await sync())["dbo.t"].outcome).toBe("loaded");
    expect(await lake.rows("dbo.t")).toEqual([{ id: 2, v: 70 }]);
  },
);

test("a manifest that is missing from the middle is not taken for the end", async ({
  database,
  sync,
  tidemark,
  lake,
}) => {
  await database.run("UPDATE dbo.t SET v = 5");
  await sync();
  const folder = lake.path("manifests", "dbo.t");
  const [, , third] = (await readdir(folder)).sort();
  await rm(join(folder, third));
  await rm(join(lake.folder, "summary.json"));
  expect((await tidemark("replay", "dbo.t", "--reload", "--json")).json.tables).toMatchObject([
    { outcome: "reloaded", rows: 2 },
  ]);
  expect(await readdir(folder)).not.toContain(third);
});

test("status does not call a table current while its Delta table is behind", async ({ database, tidemark, sync }) => {
  const state = async () => (await tidemark("status", "dbo.t", "--json")).json.tables[0].state;
  await database.run("UPDATE dbo.t SET v = 5");
  expect((await sync("--max-seconds", "0"))["dbo.t"]).toMatchObject({ rows: 2, backlog: 1 });
  expect(await state()).toBe("catching-up");
  await sync();
  expect(await state()).toBe("current");
});

test("a replay or a repair of a paused table says that it must be resumed", async ({ tidemark, sync }) => {
  await tidemark("pause", "dbo.t");
  for (const command of ["replay dbo.t --reload", "verify dbo.t --repair"]) {
    expect(await tidemark(...command.split(" "))).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("tidemark resume dbo.t"),
    });
  }
  await tidemark("resume", "dbo.t");
  expect((await sync())["dbo.t"].outcome).toBe("idle");
  const { json } = await tidemark("replay", "dbo.t", "--reload", "--json");
  expect(json.tables).toMatchObject([{ outcome: "reloaded", reason: "requested" }]);
});
