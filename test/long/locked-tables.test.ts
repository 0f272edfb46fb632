import { expect } from "vitest";
import { captureModes } from "../../lib/core/settings.ts";
import { standInTest as test } from "../modes/fixture.ts";

test.for(captureModes)(
  "in mode %s, a locked table and an open CREATE TABLE hold up no other table",
  async (mode, { database, prepare, sync, trySync, wait }) => {
    const tables = ["dbo.a", "dbo.b"];
    const columns = "id int PRIMARY KEY, v int, modified datetime2 NOT NULL DEFAULT SYSUTCDATETIME()";
    await database.run(
      tables.map((name) => `CREATE TABLE ${name} (${columns}); INSERT ${name} (id, v) VALUES (1, 1);`).join(""),
    );
    const settings = mode === "timestamp" ? { mode, column: "modified" } : { mode };
    await prepare(Object.fromEntries(tables.map((name) => [name, settings])));
    await sync();
    await wait(1);
    await database.run("UPDATE dbo.b SET v = 2, modified = SYSUTCDATETIME()");

    const deployment = await database.connect();
    await deployment.run("BEGIN TRAN; CREATE INDEX v ON dbo.a (v); CREATE TABLE dbo.staging (id int);");
    expect(await trySync()).toMatchObject({
      "dbo.a": { outcome: "failed", error: { message: expect.stringContaining("schema lock on dbo.a") } },
      "dbo.b": { outcome: "changed", rows: 1 },
    });
    await deployment.run("ROLLBACK");
  },
);

test("a locked table among sixty holds up no other", async ({ database, prepare, sync, trySync }) => {
  const tables = Array.from({ length: 60 }, (_, index) => `dbo.t${index}`);
  await database.run(tables.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY, v int);`).join(""));
  await prepare({ "dbo.*": { mode: "change-tracking" } });
  await sync();
  await database.run("INSERT dbo.t59 VALUES (1, 1)");

  const deployment = await database.connect();
  await deployment.run("BEGIN TRAN; CREATE INDEX v ON dbo.t7 (v);");
  expect(await trySync()).toMatchObject({
    "dbo.t6": { outcome: "idle" },
    "dbo.t7": { outcome: "failed", error: { message: expect.stringContaining("schema lock on dbo.t7") } },
    "dbo.t59": { outcome: "changed", rows: 1 },
  });
  await deployment.run("ROLLBACK");
});
