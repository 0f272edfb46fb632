import { expect } from "vitest";
import { standInTest as test, trackedTable } from "../harness/scenario.ts";
import { swap } from "../sync/migration-fixture.ts";

const create = `${trackedTable("dbo.t", "id int PRIMARY KEY, v int, w int")} INSERT dbo.t VALUES (1, 10, 20);`;

const backUp = ({ name }) => `BACKUP DATABASE ${name} TO DISK = 'before.bak'`;

/** The stand-in's restore does not end connections by itself. */
async function restore(database) {
  await database.run(`RESTORE DATABASE ${database.name} FROM DISK = 'before.bak' WITH REPLACE`);
  await database.run("EXEC standin.disconnect");
}

test("a read is not committed if two columns swapped names before it, and swapped back before its check", async ({
  database,
  store,
  sync,
  lake,
}) => {
  await database.run(create);
  store.after("createIfAbsent", /manifests/, () => database.run(swap("v", "w")));
  store.after("upload", /range-/, () => database.run(swap("v", "w")));
  await sync();
  expect(store.waiting()).toBe(0);
  expect(await lake.changes("dbo.t")).toMatchObject([{ _op: "S", v: 10, w: 20 }]);
});

test("a table that is altered during every read is loaded all the same", async ({ database, store, sync, lake }) => {
  await database.run(create);
  for (const n of [1, 2, 3]) store.after("upload", /range-/, () => database.run(`CREATE INDEX i${n} ON dbo.t (v)`));
  await sync();
  expect([store.waiting(), await lake.rows("dbo.t")]).toEqual([1, [{ id: 1, v: 10, w: 20 }]]);
});

test("a read is not committed if a restore has taken back what only that read has seen", async ({
  database,
  store,
  sync,
  lake,
}) => {
  await database.run(create);
  store.after("createIfAbsent", /manifests/, () => database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`));
  store.after("upload", /range-/, () => restore(database));
  await sync();
  expect([store.waiting(), await lake.rows("dbo.t")]).toEqual([0, [{ id: 1, v: 10, w: 20 }]]);
});

test("verify blames the lake for no row that a restore has taken back since it was read", async ({
  database,
  store,
  sync,
  tidemark,
}) => {
  await database.run(create);
  await sync();
  await database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`);
  store.before("read", /tables.*parquet/, () => restore(database));
  const { json } = await tidemark("verify", "--json");
  expect([store.waiting(), json.tables[0].outcome]).toEqual([0, "equal"]);
});
