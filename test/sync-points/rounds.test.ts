import { expect } from "vitest";
import { trackedTable } from "../harness/scenario.ts";
import { busyWriter, latestIn, moneyIn, test, transfer } from "./fixture.ts";

test("an order and its line, always committed together, agree after each of ten syncs", async ({
  database,
  sync,
  lake,
}) => {
  await database.run(
    ["dbo.Orders", "dbo.Lines"].map((name) => trackedTable(name, "id int PRIMARY KEY, amount int")).join(""),
  );
  const writer = await busyWriter(
    database,
    (id) => `BEGIN TRANSACTION; INSERT dbo.Orders VALUES (${id}, 5); INSERT dbo.Lines VALUES (${id}, 5); COMMIT`,
  );
  const counts = [];
  for (let run = 0; run < 10; run++) {
    await sync();
    counts.push([await lake.count("dbo.Orders"), await lake.count("dbo.Lines")]);
  }
  await writer.stop();
  expect(counts.filter(([orders, lines]) => orders !== lines)).toEqual([]);
  expect(counts[9][0]).toBeGreaterThan(counts[0][0]);
});

test("a commit between the reads of two tables is in neither", async ({ database, load, syncPoint, lake }) => {
  await load();
  await database.run(transfer("dbo.a", "dbo.b", 1, 1) + transfer("dbo.a", "dbo.b", 1, 2));
  await database.run(`EXEC standin.run_after 2, '${transfer("dbo.a", "dbo.b", 50)}', @containing = '/* round */'`);
  expect((await syncPoint()).leftOut).toEqual({});
  expect(await database.query("SELECT money FROM dbo.b WHERE id = 1")).toEqual([{ money: 151 }]);
  expect(await moneyIn(lake)).toBe(1200);
});

test("a sync point is dated before a truncate that it does not show", async ({
  database,
  load,
  store,
  syncPoint,
  lake,
}) => {
  await load();
  await database.run(transfer("dbo.a", "dbo.b"));
  let truncatedAt: Date;
  store.before("read", /manifests/, async () => {
    [{ truncatedAt }] = await database.query("SELECT SYSUTCDATETIME() AS truncatedAt; TRUNCATE TABLE dbo.c");
  });
  const { at } = await syncPoint();
  expect(await moneyIn(lake)).toBe(1200);
  expect(Date.parse(at)).toBeLessThanOrEqual(truncatedAt.getTime());
});

test("a truncate in the middle of the survey is not missed beside a later commit", async ({
  database,
  load,
  syncPoint,
  lake,
}) => {
  await load();
  // The minimum version that a truncate leaves is then no higher than the table's watermark.
  await database.run("UPDATE dbo.c SET money = money");
  await syncPoint();
  const emptyIntoA = "TRUNCATE TABLE dbo.c; UPDATE dbo.a SET money += 100";
  // Only the columns come to four rows, and the tables have been described by then.
  await database.run(`EXEC standin.run_after 4, '${emptyIntoA}', @containing = 'sys.columns'`);
  expect(await moneyIn(lake, (await syncPoint()).tables)).toBe(1200);
  expect(await lake.count("dbo.c")).toBe(0);
});

test("a table that first changes after the poll is read at the same version as the others", async ({
  database,
  load,
  store,
  syncPoint,
  lake,
}) => {
  await load();
  await database.run(transfer("dbo.a", "dbo.b"));
  store.before("read", /manifests/, () => database.run(transfer("dbo.b", "dbo.c", 7)));
  const { tables } = await syncPoint();
  expect(store.waiting()).toBe(0);
  expect(await lake.rows("dbo.c")).toContainEqual({ id: 1, money: 107 });
  expect([await moneyIn(lake), await moneyIn(lake, tables)]).toEqual([1200, 1200]);
  // Nothing was published in between.
  expect(tables).toEqual({ "dbo.a": 1, "dbo.b": 1, "dbo.c": 1 });
});

test("a sync of ten changed tables takes at most eight round trips, its login included", async ({ database, sync }) => {
  const names = Array.from({ length: 10 }, (_, index) => `dbo.t${index}`);
  await database.run(
    names.map((name) => `${trackedTable(name, "id int PRIMARY KEY")} INSERT ${name} VALUES (1);`).join(""),
  );
  await sync();
  await database.run(`${names.map((name) => `INSERT ${name} VALUES (2);`).join("")} EXEC standin.reset_counters`);
  expect(Object.values(await sync())).toMatchObject(names.map(() => ({ outcome: "changed", rows: 1 })));
  const [{ roundTrips }] = await database.query("EXEC standin.counters");
  expect(roundTrips).toBeLessThanOrEqual(8);
});

test("a sync point names each table's version and changes, or why it lacks it, and a quiet sync writes none", async ({
  database,
  load,
  tidemark,
  syncPoint,
  lake,
}) => {
  await load({}, { "dbo.c": { mode: "compare" } });
  await database.run("UPDATE dbo.a SET money = 0 WHERE id < 3");
  const { json } = await tidemark("sync", "--json");
  const { state } = (await lake.manifests("dbo.a")).at(-1);
  const { at, position } = state.watermark;
  expect(json.tables[0]).toMatchObject({ table: "dbo.a", watermark: position, deltaVersion: 1 });
  const reported = {
    source: database.name,
    at,
    tables: { "dbo.a": 1, "dbo.b": 0 },
    leftOut: { "dbo.c": "other-mode" },
  };
  expect(json.syncPoints).toMatchObject([reported]);
  expect(await latestIn(lake)).toMatchObject({
    ...{ sequence: 2, at, position },
    tables: [
      { table: "dbo.a", path: `${database.name}/tables/dbo/a`, version: 1, rows: 4, rowsChanged: 2 },
      { table: "dbo.b", version: 0, rows: 4, rowsChanged: 0 },
    ],
    leftOut: [{ table: "dbo.c", reason: "other-mode" }],
  });
  expect((await tidemark("status", "--json")).json.tables).toMatchObject([
    { syncPoint: { at, version: 1 } },
    { syncPoint: { at, version: 0 } },
    { notInSyncPoint: { reason: "other-mode" } },
  ]);

  const files = await lake.files();
  expect(await syncPoint()).toEqual(json.syncPoints[0]);
  expect(await lake.files()).toEqual(files);
});
