import { expect } from "vitest";
import { trackedTable } from "../harness/scenario.ts";
import { test } from "./fixture.ts";

const keepsFirstGeneration = async (lake) =>
  (await lake.files()).some((path) => path.includes("changes/dbo/t/sync_generation=1/"));

test("a column that is hidden from its first day costs no reload and no history", async ({
  database,
  configure,
  sync,
  lake,
}) => {
  await database.run("ALTER TABLE dbo.other ADD ssn int");
  await configure({ "dbo.*": { exclude: ["ssn"] } });
  await sync();
  await database.run("ALTER TABLE dbo.t ADD ssn int NOT NULL DEFAULT 7");
  expect((await sync())["dbo.t"]).toMatchObject({ outcome: "changed", rows: 0 });
  expect(await keepsFirstGeneration(lake)).toBe(true);
});

test("a hidden column that is renamed is held back", async ({ database, configure, sync, lake }) => {
  await database.run("ALTER TABLE dbo.other ADD v int");
  await configure({ "dbo.*": { exclude: ["v"] } });
  await sync();
  await database.run("EXEC sp_rename 'dbo.t.v', 'w', 'COLUMN'");
  expect((await sync())["dbo.t"].waiting).toMatchObject([{ reason: "renamed", column: "w" }]);
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1 }, { id: 2 }]);

  await configure({ "dbo.*": { exclude: ["v", "w"] } });
  expect((await sync())["dbo.t"].waiting).toBeUndefined();
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1 }, { id: 2 }]);
});

test("a hidden column that is renamed is held back, even if the file drops its old name", async ({
  database,
  configure,
  sync,
}) => {
  await configure({ "dbo.t": { exclude: ["v"] } });
  await sync();
  await database.run("EXEC sp_rename 'dbo.t.v', 'w', 'COLUMN'");
  await configure({ "dbo.t": {} });
  expect((await sync())["dbo.t"].waiting).toMatchObject([{ reason: "renamed", column: "w" }]);
});

test("a table that is renamed out of a pattern does not lose what the pattern hid", async ({
  database,
  configure,
  sync,
  lake,
}) => {
  await database.run(`${trackedTable("dbo.t2", "id int PRIMARY KEY, v int")} INSERT dbo.t2 VALUES (1, 1);`);
  await configure({ "dbo.*": {}, "dbo.t*": { exclude: ["v"] } });
  await sync();
  await database.run("EXEC sp_rename 'dbo.t2', 'renamed'");
  expect((await sync())["dbo.renamed"].waiting).toMatchObject([{ reason: "renamed", column: "v" }]);
  expect(await lake.rows("dbo.t2")).toEqual([{ id: 1 }]);
});

test("hiding a name that an older generation holds takes it out of that generation", async ({
  database,
  configure,
  tidemark,
  sync,
  lake,
}) => {
  await database.run("ALTER TABLE dbo.t DROP COLUMN v");
  await tidemark("replay", "dbo.t", "--reload");
  await database.run("ALTER TABLE dbo.t ADD V int");
  await configure({ "dbo.t": { exclude: ["V"] } });
  expect((await sync())["dbo.t"].removed).toContain("the values of V");
  expect(await keepsFirstGeneration(lake)).toBe(true);
  expect(Object.keys((await lake.changes("dbo.t"))[0])).not.toContain("v");
});

test("a column that the source has dropped can be purged on request", async ({ database, tidemark, lake }) => {
  await database.run("ALTER TABLE dbo.t DROP COLUMN v");
  await tidemark("replay", "dbo.t", "--reload");
  expect(await keepsFirstGeneration(lake)).toBe(true);
  await tidemark("replay", "dbo.t", "--reload", "--purge");
  expect(await keepsFirstGeneration(lake)).toBe(false);
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1 }, { id: 2 }]);
});
