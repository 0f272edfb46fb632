import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { systemRuntime } from "../../lib/core/system-runtime.ts";
import { appendSyncPoint } from "../../lib/log/sync-points.ts";
import { series } from "../harness/series.ts";
import { day } from "../modes/fixture.ts";
import {
  accounts,
  anyTransfer,
  busyWriter,
  latestIn,
  moneyIn,
  syncPointsIn,
  test,
  transfer,
  versionsOf,
} from "../sync-points/fixture.ts";

const changeAll = accounts.map((name) => `UPDATE ${name} SET money += 1;`).join("");

test.for(["change-tracking", "cdc"])(
  "in mode %s, money that is being moved adds up after every sync and at every sync point",
  async (mode, { database, load, syncPoint, lake }) => {
    await load({ mode });
    const writer = await busyWriter(database, anyTransfer);
    for (let run = 0; run < 3; run++) {
      const { tables, leftOut, at } = await syncPoint();
      expect(leftOut).toEqual({});
      expect(await moneyIn(lake)).toBe(1200);
      expect(await latestIn(lake, mode)).toMatchObject({ at });
      expect(versionsOf(await latestIn(lake, mode))).toEqual(tables);
    }
    await writer.stop();
    const points = await syncPointsIn(lake, mode);
    expect(points.map(({ sequence }) => sequence)).toEqual([1, 2, 3, 4]);
    for (const point of points) expect(await moneyIn(lake, versionsOf(point))).toBe(1200);
  },
);

test("tables of both modes have a sync point each", async ({ database, load, tidemark }) => {
  await load({}, { "dbo.c": { mode: "cdc" } });
  await database.run(changeAll);
  const { syncPoints } = (await tidemark("sync", "--json")).json;
  expect(syncPoints.map(({ mode, tables, leftOut }) => [mode, tables, leftOut])).toEqual([
    ["change-tracking", { "dbo.a": 1, "dbo.b": 1 }, { "dbo.c": "other-mode" }],
    ["cdc", { "dbo.c": 1 }, { "dbo.a": "other-mode", "dbo.b": "other-mode" }],
  ]);
  const { stdout } = await tidemark("status");
  expect(stdout).toContain(`The change-tracking sync point of ${syncPoints[0].at} has 2 of these tables.`);
  expect(stdout).toContain(`The cdc sync point of ${syncPoints[1].at} has 1 of these tables.`);
});

test("under CDC the time of a sync point parts the changes that are in from those that are not", async ({
  database,
  load,
  syncPoint,
  wait,
  lake,
}) => {
  await load({ mode: "cdc" });
  await database.run(`EXEC standin.behave 'cdcCapture', 'manual'; ${transfer("dbo.a", "dbo.b")} EXEC sys.sp_cdc_scan`);
  await wait(1);
  await database.run(transfer("dbo.b", "dbo.c"));
  await wait(1);
  const { at, tables } = await syncPoint();
  expect(tables).toEqual({ "dbo.a": 1, "dbo.b": 1, "dbo.c": 0 });
  await database.run("EXEC sys.sp_cdc_scan");
  await syncPoint();
  const commits = (await lake.changes("dbo.b")).filter(({ _op }) => _op === "U");
  expect(commits.map(({ _commit_time }) => new Date(_commit_time as string) <= new Date(at))).toEqual([true, false]);
});

test("times never go back with the source's clock", async ({ database, load, syncPoint, lake }) => {
  await database.run("EXEC standin.advance_clock 30");
  await load();
  await database.run(`EXEC standin.advance_clock -20; ${transfer("dbo.a", "dbo.b")}`);
  const { at } = await syncPoint();
  expect(at > (await syncPointsIn(lake))[0].at).toBe(true);
  for (const table of ["dbo.a", "dbo.b"]) {
    const times = (await lake.manifests(table)).map(({ state }) => state.watermark.at);
    expect([times, times.at(-1)]).toEqual([times.toSorted(), at]);
  }
});

describe("a table drops out and holds up no other", () => {
  test("when it is locked after the poll", async ({ database, load, store, syncPoint, tidemark }) => {
    await load();
    await database.run(changeAll);
    const deployment = await database.connect();
    store.before("read", /manifests/, () => deployment.run("BEGIN TRAN; CREATE INDEX money ON dbo.a (money)"));
    expect(await syncPoint()).toMatchObject({ tables: { "dbo.b": 1, "dbo.c": 1 }, leftOut: { "dbo.a": "failed" } });
    expect((await tidemark("status", "--json")).json.tables[0].notInSyncPoint.reason).toBe("failed");

    await deployment.run("ROLLBACK");
    expect((await syncPoint()).tables).toEqual({ "dbo.a": 1, "dbo.b": 1, "dbo.c": 1 });
  });

  test("when its rows cannot be read, and its changes count once it is back", async ({
    database,
    appUser,
    load,
    store,
    syncPoint,
    lake,
  }) => {
    await load();
    await database.run(changeAll);
    const administrator = await database.connect();
    store.before("read", /manifests/, () => administrator.run(`DENY SELECT ON dbo.b TO ${appUser.name}`));
    const { tables, leftOut } = await syncPoint();
    expect([tables, leftOut]).toEqual([{ "dbo.a": 1, "dbo.c": 1 }, { "dbo.b": "failed" }]);

    await database.run(`GRANT SELECT ON dbo.b TO ${appUser.name}; DELETE dbo.b WHERE id > 2`);
    expect((await syncPoint()).leftOut).toEqual({});
    expect((await latestIn(lake)).tables.map(({ rowsChanged }) => rowsChanged)).toEqual([0, 4, 0]);
  });

  test("when it has too much, and the sync ends with a round that has it", async ({
    database,
    load,
    store,
    syncPoint,
    lake,
  }) => {
    await load({}, { "dbo.a": { rangeRows: 2 } });
    await database.run(`INSERT dbo.a SELECT value, 0 FROM ${series(5, 80)}; ${transfer("dbo.b", "dbo.c")}`);
    // The last page of its window waits until the others have their sync point.
    store.before("upload", /dbo\/a\/.*batch-00000039/, async () => {
      await expect.poll(() => latestIn(lake), { timeout: 60_000 }).toMatchObject({ sequence: 2 });
      await database.run(transfer("dbo.a", "dbo.b"));
    });
    expect((await syncPoint()).leftOut).toEqual({});
    const [, early, last] = await syncPointsIn(lake);
    expect([versionsOf(early), early.leftOut]).toMatchObject([{ "dbo.b": 1, "dbo.c": 1 }, [{ reason: "catching-up" }]]);
    expect([await lake.count("dbo.a"), await moneyIn(lake, versionsOf(last))]).toEqual([80, 1200]);
  });

  test("when it is paused, or for a day only others are named", async ({
    database,
    load,
    tidemark,
    syncPoint,
    wait,
  }) => {
    await load();
    await wait(25 * 60);
    await tidemark("pause", "dbo.a");
    await database.run(changeAll);
    expect((await syncPoint("dbo.a", "dbo.b")).leftOut).toEqual({ "dbo.a": "paused", "dbo.c": "not-selected" });
    expect((await tidemark("status")).stdout).toMatch(/dbo.c:\n( {2}.*\n)*.*because the last sync named other tables/);
  });
});

test.for([
  ["sync", "dbo.a"],
  ["replay", "dbo.a", "--reload"],
  ["erase", "dbo.a", "--key", "id=1", "--yes"],
])(
  "%s of one table leaves the others in the newest sync point",
  async (args, { database, load, tidemark, sync, lake }) => {
    await load();
    await database.run(transfer("dbo.a", "dbo.b"));
    expect((await tidemark(...args)).status).toBe(0);
    const { sequence, tables } = await latestIn(lake);
    expect([sequence, ...tables.map(({ isPurged = false }) => isPurged)]).toEqual([
      1,
      args[0] === "erase",
      false,
      false,
    ]);
    expect((await tidemark("status")).stdout).toMatch(/dbo.a:\n( {2}.*\n)*.*has not been read together/);

    await sync();
    expect(await latestIn(lake)).toMatchObject({ sequence: 2, leftOut: [] });
    expect(await moneyIn(lake, versionsOf(await latestIn(lake)))).toBe(1200);
  },
);

test("without snapshot isolation the sync point, status and doctor say so, until the remedy is followed", async ({
  database,
  load,
  tidemark,
  syncPoint,
}) => {
  await load();
  await database.run("ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON");
  await database.run("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF");
  const { tables, leftOut } = await syncPoint();
  expect([tables, Object.values(leftOut)]).toEqual([{}, accounts.map(() => "no-snapshot-isolation")]);
  expect((await tidemark("status")).stdout).toContain("ALLOW_SNAPSHOT_ISOLATION");
  const { findings, script } = (await tidemark("doctor", "--json")).json;
  expect(findings).toContainEqual(expect.objectContaining({ message: expect.stringContaining("in no sync point") }));

  await database.run(script);
  expect((await syncPoint()).leftOut).toEqual({});
  expect((await tidemark("doctor")).stdout).not.toContain("SNAPSHOT_ISOLATION_OFF");
});

test("sync points go before their versions can be vacuumed, but never the newest", async ({
  database,
  load,
  sync,
  wait,
  lake,
}) => {
  await load();
  for (let days = 0; days < 7; days++) {
    await wait(day);
    await sync();
  }
  expect(await syncPointsIn(lake)).toMatchObject([{ sequence: 1 }]);
  await database.run(changeAll);
  await sync();
  expect(await syncPointsIn(lake)).toMatchObject([{ sequence: 2 }]);
});

test("a sync point says so once a version that it names has been purged or removed", async ({
  load,
  configure,
  tidemark,
  syncPoint,
  lake,
}) => {
  await load();
  await configure({ "dbo.a": { exclude: ["money"] }, "dbo.b": false, "dbo.c": {} });
  const { tables } = await syncPoint();
  expect(tables["dbo.a"]).toBe((await lake.delta("dbo.a")).version);
  await tidemark("remove", "dbo.b", "--yes");
  const purged = (await syncPointsIn(lake)).map((point) => point.tables.flatMap((it) => (it.isPurged ? it.table : [])));
  expect([purged[0], purged.at(-1)]).toEqual([["dbo.a", "dbo.b"], []]);
});

test.for(["left out", "did not know"])(
  "a quiet sync brings back a table that a crashed worker's sync point %s",
  async (how, { database, load, store, sync, lake }) => {
    await load();
    await sync();
    const series = { source: database.name, mode: "change-tracking" } as const;
    await appendSyncPoint(
      { store, runtime: systemRuntime },
      series,
      async ({ at, position, tables: [first, ...tables] }) => ({
        at,
        position,
        tables,
        leftOut: how === "left out" ? [{ table: first.table, path: first.path, reason: "catching-up" }] : [],
      }),
    );
    expect((await latestIn(lake)).tables).toHaveLength(2);
    await sync();
    expect((await latestIn(lake)).tables).toHaveLength(3);
  },
);

test("no sync point names a version that a reload under way will end earlier in the history table", async ({
  database,
  load,
  store,
  sync,
  tidemark,
  lake,
}) => {
  await load({ history: true });
  await database.run(transfer("dbo.a", "dbo.b"));
  store.before("read", /latest\.json/, () => tidemark("replay", "dbo.c", "--reload"));
  await sync();
  expect(store.waiting()).toBe(0);
  expect(await syncPointsIn(lake)).toHaveLength(1);
  await sync();
  expect(await latestIn(lake)).toMatchObject({ sequence: 2, leftOut: [] });
});

test("the next sync mends a copy of the newest that a crash has left behind, or that is lost", async ({
  database,
  load,
  sync,
  wait,
  lake,
}) => {
  await load();
  const paths = ["sync-points/change-tracking/latest.json", "summary.json"].map((path) => join(lake.folder, path));
  const before = await Promise.all(paths.map((path) => readFile(path)));
  await database.run(changeAll);
  await sync();
  await Promise.all(paths.map((path, index) => writeFile(path, before[index])));
  await sync();
  expect(await latestIn(lake)).toEqual((await syncPointsIn(lake))[1]);

  await rm(paths[0]);
  await wait(61);
  await sync();
  expect([await latestIn(lake)]).toEqual((await syncPointsIn(lake)).slice(1));
});
