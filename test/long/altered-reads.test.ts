import { expect } from "vitest";
import { standInTest as test, trackedTable } from "../harness/scenario.ts";
import { swap } from "../sync/migration-fixture.ts";

const create = `${trackedTable("dbo.t", "id int PRIMARY KEY, v int, w int")} INSERT dbo.t VALUES (1, 10, 20);`;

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
