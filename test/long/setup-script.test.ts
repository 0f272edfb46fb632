// How doctor's script behaves when it is run: again, cut off, or beside other work.
import mssql from "mssql";
import { describe, expect, onTestFinished } from "vitest";
import { createDatabase } from "../harness/database.ts";
import { startServer } from "../harness/sqlserver/server.ts";
import { doctor, plainTable, standInTest, test, tracked, withCode } from "./setup-fixture.ts";

standInTest("a script that is cancelled leaves no transaction open", async ({ env, configure, tidemark }) => {
  const server = await startServer({
    lockTimer: () => {
      request.cancel();
      return () => {};
    },
  });
  const database = await createDatabase({ port: server.port });
  const config = mssql.ConnectionPool.parseConnectionString(database.connectionString);
  const administrator = await new mssql.ConnectionPool({ ...config, pool: { min: 1, max: 1 } }).connect();
  const request = administrator.request();
  onTestFinished(async () => {
    await administrator.close();
    await database.close();
    await server.close();
  });
  env.TIDEMARK_SQL = database.connectionString;
  await database.run(plainTable("t"));
  await configure({ t: { mode: "rowversion" } });
  const { script } = await doctor(tidemark);
  await database.run("BEGIN TRANSACTION; UPDATE t SET v = 2");
  await expect(request.batch(script)).rejects.toMatchObject({ code: "ECANCEL" });
  expect((await administrator.batch("SELECT @@TRANCOUNT AS depth")).recordset).toEqual([{ depth: 0 }]);
});

test("a busy table is skipped and named, and doctor is not content until the script has finished", async ({
  database,
  tidemark,
}) => {
  await database.run(["a", "b", "c"].map(plainTable).join(""));
  const { script } = await doctor(tidemark);
  const application = await database.connect();
  await application.run("BEGIN TRANSACTION; UPDATE b SET v = 2");
  await expect(database.run(script)).rejects.toThrow(/could not set up: dbo.b \(Lock request time out[^)]*\)$/);
  await application.run("COMMIT");
  expect(await tracked(database)).toEqual(["a", "c"]);

  const halfway = await doctor(tidemark);
  expect(halfway).toMatchObject({ healthy: false, findings: [{ table: "dbo.b" }, { code: "SETUP_INCOMPLETE" }] });
  await database.run(halfway.script);
  expect(await tracked(database)).toEqual(["a", "b", "c"]);
  expect(await doctor(tidemark)).toMatchObject({ findings: [], script: "" });
});

test("a script that is cut off before any step is not taken for finished", async ({ database, tidemark }) => {
  await database.run(plainTable("a") + plainTable("b"));
  const login = await database.createUser();
  const steps = (await doctor(tidemark, "--login", login.name)).script.split(/(?<=END CATCH;)/);
  expect(steps.length).toBeGreaterThan(4);
  for (let reached = 1; reached <= steps.length; reached++) {
    expect((await doctor(tidemark, "--login", login.name)).healthy).toBe(false);
    await database.run(steps.slice(0, reached).join(""));
  }
  expect((await doctor(tidemark, "--login", login.name)).healthy).toBe(true);
});

test("tables that someone has left untracked stay out of the script, also after an abandoned one", async ({
  database,
  tidemark,
}) => {
  await database.run(plainTable("a") + plainTable("b"));
  const { script } = await doctor(tidemark);
  await database.run(
    script
      .split(/(?<=END CATCH;)/)
      .slice(0, 2)
      .join(""),
  );
  await database.run(/DROP ROLE.*/.exec(withCode(await doctor(tidemark), "SETUP_INCOMPLETE")[0].remedy)[0]);
  expect(await doctor(tidemark)).toMatchObject({ findings: [], script: "" });
  expect((await tidemark("doctor")).stdout).toMatch(
    /dbo.b +not synced.*Ready to sync 1 table \(and not the 1 above\)/s,
  );
});

test("the script does not run inside a transaction", async ({ database, tidemark }) => {
  await database.run(plainTable("a"));
  const { script } = await doctor(tidemark);
  await expect(database.run(`BEGIN TRANSACTION\nGO\n${script}`)).rejects.toThrow("outside a transaction");
  await database.run("IF @@TRANCOUNT > 0 ROLLBACK");
  expect(await tracked(database)).toEqual([]);
});

describe.each(["2016", "azure-sql"])("on %s", (profile) => {
  test.override({ profile });

  standInTest(
    "a second run of the script changes nothing, in any mode",
    async ({ database, configure, tidemark, sync }) => {
      const modes = ["change-tracking", "cdc", "temporal", "rowversion", "trigger"];
      await database.run(
        `ALTER DATABASE CURRENT SET CHANGE_TRACKING = OFF; ${modes.map((mode) => plainTable(`[${mode}]`)).join("")}`,
      );
      await configure(Object.fromEntries(modes.map((mode) => [mode, { mode }])));
      const login = await database.createUser();
      await database.run(`DROP USER ${login.name}`);
      const { script } = await doctor(tidemark, "--login", login.name);
      await database.run(`SET IMPLICIT_TRANSACTIONS ON\nGO\n${script}`);
      const objects = () => database.query("SELECT object_id, name, modify_date FROM sys.objects ORDER BY 1");
      const before = await objects();
      await database.run(script);
      expect(await objects()).toEqual(before);
      expect(Object.keys(await sync())).toHaveLength(modes.length);
    },
  );
});

standInTest("a table whose set-up fails halfway is left as it was", async ({ database, configure, tidemark }) => {
  await database.run(plainTable("a") + plainTable("b"));
  await configure({ a: { mode: "trigger" }, b: { mode: "trigger" } });
  const { script } = await doctor(tidemark);
  await database.run("CREATE TABLE tidemark_a (id int)");
  await expect(database.run(script)).rejects.toThrow(/could not set up: dbo.a \([^)]*\)$/);
  expect(await database.query("SELECT name FROM sys.tables WHERE name LIKE 'dbo.%'")).toEqual([{ name: "dbo.b" }]);
});

test.for(["code bigint", "id int"])(
  "a table of the key %s that a rename swapped in takes over the trigger",
  async (key, { database, configure, tidemark }) => {
    await database.run(`${plainTable("t")} CREATE TABLE fresh (${key} PRIMARY KEY)`);
    await configure({ t: { mode: "trigger" } });
    await database.run((await doctor(tidemark)).script);
    await database.run("EXEC sp_rename 't', 'old'; EXEC sp_rename 'fresh', 't'");
    await database.run(`${(await doctor(tidemark)).script}\nGO\nINSERT old VALUES (2, 2); INSERT t VALUES (7)`);
    expect(await database.query("SELECT OBJECT_NAME(parent_id) AS parent FROM sys.triggers")).toEqual([
      { parent: "t" },
    ]);
    expect(await database.query("SELECT name FROM sys.tables WHERE name LIKE 'dbo.%'")).toEqual([{ name: "dbo.t" }]);
    expect(await doctor(tidemark)).toMatchObject({ healthy: true, script: "" });
  },
);
