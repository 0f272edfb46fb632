import { rm } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { trackedTable } from "../harness/tracked-table.ts";
import { openProcess } from "../harness/warm-process.ts";
import { insertSeries, loginWith, standInTest, test, twoRows } from "./fixture.ts";

test("a replay pulls the changes again, and is recorded", async ({ database, tidemark, sync, lake }) => {
  const { watermark } = (await tidemark("status", "dbo.t", "--json")).json.tables[0];
  await database.run("UPDATE dbo.t SET v = 5 WHERE id = 1");
  await sync();
  const { json } = await tidemark("replay", "dbo.t", "--from-version", watermark, "--json");

  expect(json.tables).toMatchObject([{ outcome: "changed", rows: 1 }]);
  expect((await lake.manifests("dbo.t")).at(-1)).toMatchObject({ kind: "replay", covers: { after: watermark } });
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 5 }, twoRows[1]]);
});

test("a replay from a version past the watermark skips nothing", async ({ database, tidemark, lake }) => {
  await database.run("DELETE dbo.t WHERE id = 1");
  const [{ version }] = await database.query("SELECT CHANGE_TRACKING_CURRENT_VERSION() AS version");
  await tidemark("replay", "dbo.t", "--from-version", version);
  expect(await lake.rows("dbo.t")).toEqual([twoRows[1]]);
});

standInTest(
  "a version that the source no longer has is refused, naming the oldest that it has",
  async ({ database, tidemark, lake }) => {
    await database.run("EXEC standin.expire_changes");
    const before = await lake.files();
    const { status, stderr } = await tidemark("replay", "dbo.t", "--from-version", "0");
    expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining("The oldest that it has is 1 ") });
    expect(await lake.files()).toEqual(before);
  },
);

test("a replay that overtakes a running sync leaves the newest values", async ({
  database,
  store,
  tidemark,
  sync,
  lake,
}) => {
  await database.run("UPDATE dbo.t SET v = 5");
  store.after("upload", /batch-/, async () => {
    await database.run("UPDATE dbo.t SET v = 6");
    await tidemark("replay", "dbo.t", "--from-version", "0");
  });
  await sync();
  expect(await lake.rows("dbo.t")).toMatchObject([{ v: 6 }, { v: 6 }]);
});

test("a rebuild needs no source and no summary", async ({ env, tidemark, lake }) => {
  await rm(lake.path("tables", "dbo.t"), { recursive: true });
  await rm(join(lake.folder, "summary.json"));
  env.TIDEMARK_SQL = undefined;
  expect((await tidemark("replay", "dbo.t", "--rebuild")).stdout).toBe("dbo.t rebuilt with 2 rows\n");
  expect(await lake.rows("dbo.t")).toEqual(twoRows);
});

test("a paused table stays as it is until it is resumed", async ({ database, tidemark, sync, lake }) => {
  await tidemark("pause", "dbo.t");
  expect((await sync())["dbo.t"].outcome).toBe("paused");
  await database.run("DELETE dbo.t");
  await sync();
  expect(await lake.rows("dbo.t")).toEqual(twoRows);

  await tidemark("resume", "[dbo].[T]");
  expect((await sync())["dbo.t"].outcome).toBe("changed");
  expect(await lake.rows("dbo.t")).toEqual([]);
});

standInTest(
  "status shows the watermark, the lag, the retention left and the last error",
  async ({ database, wait, tidemark, trySync }) => {
    await wait(90);
    const [{ lagMs, retentionLeftMs, ...table }] = (await tidemark("status", "dbo.t", "--json")).json.tables;
    expect(table).toMatchObject({ state: "current", watermark: "1", rows: 2, generation: 1 });
    expect([lagMs, retentionLeftMs].map((ms) => Math.round(ms / 600_000))).toEqual([9, 2 * 144 - 9]);

    await database.run("ALTER TABLE dbo.t DISABLE CHANGE_TRACKING");
    await trySync();
    const { status, stdout } = await tidemark("status");
    expect(status).toBe(1);
    expect(stdout).toMatch(/dbo\.t +failed +change-tracking +1 +2 +90 min +4[67] h\n[\s\S]*TABLE_NOT_TRACKED/);
  },
);

test("a login that may only read can do everything", async ({ database, env, tidemark, lake }) => {
  env.TIDEMARK_SQL = await loginWith(database, "SELECT ON SCHEMA::dbo", "VIEW CHANGE TRACKING ON SCHEMA::dbo");
  await database.run("DELETE dbo.t WHERE id = 1");
  for (const command of [
    "sync",
    "replay dbo.t --from-version 1",
    "replay dbo.t --reload",
    "verify --repair",
    "maintain",
  ]) {
    expect(await tidemark(...command.split(" ")), command).toMatchObject({ status: 0, stderr: "" });
  }
  expect(await lake.rows("dbo.t")).toEqual([twoRows[1]]);
});

standInTest(
  "a tick makes few storage requests, and fewer in a process that has made the last",
  async ({ database, env, folder, lake }) => {
    const open = () => openProcess(env, folder, lake);
    const warm = await open();
    const table = /dbo\/t\b/;
    await database.run(`UPDATE dbo.t SET v = 3; ${insertSeries("dbo.t", 3, 100)}`);
    await warm.tick();
    expect(await warm.requestsOfTick()).toEqual(["list registry", "read summary.json", "overwrite summary.json"]);

    await database.run("UPDATE dbo.t SET v = 0 WHERE id = 1");
    expect((await warm.requestsOfTick(table)).sort()).toEqual([
      "createIfAbsent manifests/N.json",
      "createIfAbsent tables/_delta_log/N.json",
      "createIfAbsent tables/deletion_vector",
      "createIfAbsent tables/part",
      "overwrite registry/heads/N",
      "read manifests/N.json",
      "read tables/_delta_log/N.json",
      "read tables/_delta_log/_tidemark_purge_1",
      "upload changes/batch",
    ]);

    // These take in a checkpoint, and compactions.
    const requests = [];
    for (let id = 2; id < 16; id++) {
      await database.run(`UPDATE dbo.t SET v = 0 WHERE id = ${id}`);
      requests.push(...(await warm.requestsOfTick(table)));
    }
    expect(requests.length / 14).toBeLessThan(12);
    expect((await lake.delta("dbo.t")).files.length).toBeLessThan(8);

    await database.run("UPDATE dbo.t SET v = 0 WHERE id = 100");
    const cold = await open();
    expect(await cold.requestsOfTick(table)).toHaveLength(24);

    await database.run(`${trackedTable("dbo.n", "id int PRIMARY KEY")} INSERT dbo.n VALUES (1)`);
    expect(await cold.requestsOfTick(/dbo\/n\b/)).toHaveLength(9);
    expect((await lake.rows("dbo.t")).filter(({ v }) => v === 0)).toHaveLength(16);
    await Promise.all([warm.close(), cold.close()]);
  },
);
