import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { filesHolding } from "../harness/lake-search.ts";
import { trackedTable } from "../harness/scenario.ts";
import { standInTest as test } from "../modes/fixture.ts";
import { rename } from "../sync/migration-fixture.ts";

test("a sync does not succeed if a column is renamed just before it is hidden", async ({
  database,
  configure,
  store,
  sync,
  trySync,
  lake,
}) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20)"));
  await database.run("INSERT dbo.t VALUES (1, 'secret-1')");
  await sync();
  // Another worker's manifest makes the run observe the table again.
  const summary = await readFile(join(lake.folder, "summary.json"));
  await database.run("INSERT dbo.t VALUES (2, 'secret-2')");
  await sync();
  await writeFile(join(lake.folder, "summary.json"), summary);

  await configure({ "dbo.t": { exclude: ["ssn"] } });
  store.before("createIfAbsent", /registry/, () => database.run(rename("ssn", "number")));
  expect((await trySync())["dbo.t"].error).toMatchObject({ code: "SCHEMA_MOVED" });

  await configure({ "dbo.t": { exclude: ["number"] } });
  await sync();
  expect(await filesHolding(lake.root, "secret-")).toEqual([]);
});

test("a deleted row never shows NULL for a column that it was read without, in a table that hides none", async ({
  database,
  prepare,
  store,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(`CREATE TABLE dbo.t (id int PRIMARY KEY, v int, rv rowversion); INSERT dbo.t (id, v) VALUES (1, 1);
    ${trackedTable("dbo.u", "id int PRIMARY KEY, secret int")}`);
  await prepare({ "dbo.t": { mode: "rowversion" }, "dbo.u": { exclude: ["secret"] } }, "--force", "dbo.t");
  store.after("createIfAbsent", /manifests\/dbo\/t\//, () =>
    database.run("ALTER TABLE dbo.t ADD c int\nGO\nUPDATE dbo.t SET c = 8"),
  );
  await sync();
  await database.run("DELETE dbo.t; INSERT dbo.t (id, v, c) VALUES (9, 9, 9)");
  await tidemark("approve", "--yes");
  expect((await sync())["dbo.t"]).toMatchObject({ outcome: "reloaded", detail: expect.stringContaining("let in") });
  expect(await lake.rows("dbo.t")).toMatchObject([{ id: 9, c: 9 }]);
});
