import { expect } from "vitest";
import { day } from "../modes/fixture.ts";
import {
  expectHistoriesAtSyncPoints,
  latestIn,
  moneyIn,
  syncPointsIn,
  test,
  transfer,
  versionsOf,
} from "../sync-points/fixture.ts";

const backUp = ({ name }) => `BACKUP DATABASE ${name} TO DISK = 'before.bak';`;
const restore = ({ name }) => `RESTORE DATABASE ${name} FROM DISK = 'before.bak' WITH REPLACE`;

test.for(["reloaded", "erased", "moved"] as const)(
  "a slow sync records no sync point with the old version of a table that another has %s",
  async (what, { database, load, configure, store, sync, tidemark, lake }) => {
    await load();
    const others = {
      reloaded: () => tidemark("replay", "dbo.c", "--reload").then(() => sync()),
      erased: () => tidemark("erase", "dbo.c", "--key", "id=1", "--yes"),
      async moved() {
        await configure({ "dbo.a": {}, "dbo.b": {}, "dbo.c": { as: "d" } });
        await tidemark("approve", "--yes");
        await sync();
      },
    };
    let before: unknown;
    store.after("read", /summary\.json/, async () => {
      await others[what]();
      before = await syncPointsIn(lake);
      await database.run(transfer("dbo.a", "dbo.b"));
    });
    expect((await sync())["dbo.a"].outcome).toBe("changed");
    expect(await syncPointsIn(lake)).toEqual(before);

    await sync();
    const { tables } = await latestIn(lake);
    expect(tables.map(({ version, isPurged }) => version > 0 && !isPurged)).toEqual([true, true, what !== "moved"]);
  },
);

test("no sync point is recorded over a change that a restore has taken back, but a history table shows", async ({
  database,
  load,
  store,
  sync,
  lake,
}) => {
  await load({ history: true });
  store.after("read", /summary\.json/, async () => {
    await database.run(`${backUp(database)} UPDATE dbo.c SET money = 0`);
    await sync("dbo.c");
    await database.run(restore(database));
    await database.run(transfer("dbo.a", "dbo.b"));
  });
  expect((await sync())["dbo.a"].outcome).toBe("changed");
  expect(await expectHistoriesAtSyncPoints(lake)).toBe(1);
});

test("a later manifest with no rows holds no sync point back", async ({
  database,
  load,
  store,
  sync,
  tidemark,
  lake,
}) => {
  await load({ history: true });
  await database.run(transfer("dbo.a", "dbo.b"));
  store.before("read", /latest\.json/, () => tidemark("pause", "dbo.c"));
  await sync();
  expect([store.waiting(), (await latestIn(lake)).sequence]).toEqual([0, 2]);
  expect(await moneyIn(lake, versionsOf(await latestIn(lake)))).toBe(1200);
});

test("under CDC, times do not go back with a restore of an old backup", async ({
  database,
  load,
  configure,
  sync,
  trySync,
  wait,
  lake,
}) => {
  await load({ mode: "cdc" });
  await database.run(`EXEC standin.behave 'cdcCapture', 'manual'; ${backUp(database)}`);
  await wait(2 * day);
  await database.run(`${transfer("dbo.a", "dbo.b")} EXEC sys.sp_cdc_scan`);
  await sync();
  await database.run(restore(database));
  // Fewer tables are news even while the capture job has not run.
  await configure({ "dbo.c": { mode: "cdc" } });
  await trySync();
  const times = (await syncPointsIn(lake, "cdc")).map(({ at }) => at);
  expect(times).toEqual([times[0], times[1], times[1]]);
});
