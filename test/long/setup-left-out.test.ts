import { describe, expect } from "vitest";
import { onSqlServer } from "../harness/scenario.ts";
import { doctor, partitioned, plainTable, standInTest, test, tracked, withCode } from "./setup-fixture.ts";

standInTest(
  "tables that cannot be tracked, or are switched, are left out with the reason",
  async ({ database, tidemark, sync }) => {
    await database.run(`${plainTable("dbo.plain")} ${partitioned} ${plainTable("dbo.live")} ${plainTable("dbo.[next one]")}
    CREATE TABLE dbo.memory (id int PRIMARY KEY NONCLUSTERED) WITH (MEMORY_OPTIMIZED = ON);
    CREATE TABLE dbo.stamped (id rowversion PRIMARY KEY, v int);
    CREATE TABLE dbo.secret (id int ENCRYPTED WITH (COLUMN_ENCRYPTION_KEY = k, ENCRYPTION_TYPE = DETERMINISTIC) PRIMARY KEY);
    GO
    CREATE PROCEDURE dbo.nightly AS
      -- ALTER TABLE dbo.plain SWITCH TO dbo.live;
      TRUNCATE TABLE live; alter table [dbo].[next one] switch to LIVE;
      EXEC ('ALTER TABLE dbo.sales SWITCH PARTITION 1 TO dbo.staging');`);
    const before = await doctor(tidemark);
    expect(
      Object.fromEntries(withCode(before, "TABLE_LEFT_OUT").map(({ table, message }) => [table, message])),
    ).toEqual({
      "dbo.memory": expect.stringContaining("memory-optimized"),
      "dbo.stamped": expect.stringContaining("rowversion"),
      "dbo.secret": expect.stringContaining("encrypted"),
      "dbo.sales": expect.stringContaining("SWITCH would fail"),
      "dbo.staging": expect.stringContaining("SWITCH would fail"),
      "dbo.live": expect.stringContaining("dbo.nightly"),
      "dbo.next one": expect.stringContaining("dbo.nightly"),
    });
    await database.run(`${before.script}\nGO\nEXEC dbo.nightly`);
    expect(await tracked(database)).toEqual(["plain"]);
    expect(await doctor(tidemark)).toMatchObject({ healthy: true, findings: [], script: "" });

    // What init suggests for them needs nothing that the script leaves out.
    await tidemark("init");
    expect(await doctor(tidemark)).toMatchObject({ healthy: true, script: "" });
    expect(Object.keys(await sync())).toHaveLength(7);
  },
);

test("a login that cannot read the database's code gets its tables in a second round", async ({
  database,
  env,
  tidemark,
  sync,
}) => {
  await database.run(`${["plain", "stage", "live"].map(plainTable).join("")}
    GO
    CREATE PROCEDURE dbo.nightly AS TRUNCATE TABLE live; ALTER TABLE stage SWITCH TO live;`);
  const login = await database.createUser();
  await database.run(`GRANT SELECT ON SCHEMA::dbo TO ${login.name}`);
  env.TIDEMARK_SQL = login.connectionString;
  const first = await doctor(tidemark);
  expect(first.script).not.toContain("ALTER TABLE");
  expect(withCode(first, "DEFINITIONS_NOT_VISIBLE")).toMatchObject([
    { severity: "problem", remedy: expect.stringContaining("doctor again") },
  ]);
  await database.run(first.script);
  await database.run(`${(await doctor(tidemark)).script}\nGO\nEXEC dbo.nightly`);
  expect(Object.keys(await sync())).toEqual(["dbo.plain"]);
});

standInTest("no table is set up while one is under a schema lock", async ({ database, tidemark }) => {
  await database.run(`${partitioned} ${plainTable("a")} ${plainTable("b")}`);
  const application = await database.connect();
  const whileLocked = async (table) => {
    await application.run(`BEGIN TRANSACTION; ALTER TABLE ${table} ADD w int`);
    const diagnosis = await doctor(tidemark);
    await application.run("ROLLBACK");
    expect(withCode(diagnosis, "SQL_TRANSIENT")).toMatchObject([{ severity: "problem", table }]);
    return diagnosis.script;
  };
  expect(await whileLocked("dbo.sales")).toBe("");

  // Nor does a script that was cut off count as finished for want of the locked table.
  const steps = (await doctor(tidemark)).script.split(/(?<=END CATCH;)/);
  await database.run(steps.slice(0, 2).join(""));
  expect(await whileLocked("dbo.b")).toBe("");
  await database.run((await doctor(tidemark)).script);
  expect(await tracked(database)).toEqual(["a", "b"]);
});

test("a partitioned table and its staging table are tracked only by force", async ({
  database,
  configure,
  tidemark,
  trySync,
}) => {
  await database.run(partitioned);
  await configure({ "dbo.sales": {}, "dbo.staging": {} });
  const diagnosis = await doctor(tidemark);
  expect(diagnosis).toMatchObject({ healthy: false, script: "" });
  expect(diagnosis.findings[1]).toMatchObject({
    message: expect.stringContaining("partitioned dbo.sales"),
    remedy: expect.stringContaining("--force"),
  });
  const reports = await trySync();
  for (const table of ["dbo.sales", "dbo.staging"])
    expect(reports[table].error.remedy).toMatch(/^Run `tidemark doctor`/);

  expect(withCode(await doctor(tidemark, "--force", "dbo.stagin"), "UNKNOWN_TABLE")).toHaveLength(1);
  await database.run((await doctor(tidemark, "--force", "dbo.staging")).script);
  expect(await tracked(database)).toEqual(["staging"]);
});

describe("on SQL Server", () => {
  test.override(onSqlServer);

  standInTest(
    "no mode is set up where the database's own code would then fail",
    async ({ database, configure, tidemark }) => {
      const cases = {
        a: ["cdc", "TRUNCATE TABLE dbo.a"],
        b: ["cdc", "DECLARE @p int = 1; IF 1 = 0 ALTER TABLE b SWITCH PARTITION @p TO other"],
        c: ["temporal", "TRUNCATE TABLE c"],
        d: ["rowversion", "INSERT INTO dbo.d VALUES (2, 2)"],
        e: ["rowversion", "DELETE copy; INSERT dbo.copy (id, v) SELECT * FROM e"],
        f: ["trigger", "IF 1 = 0 EXEC ('UPDATE dbo.f SET v = 2 OUTPUT inserted.id WHERE id = 1')"],
        harmless1: ["rowversion", "INSERT dbo.harmless1 (id, v) VALUES (2, 2)"],
        harmless2: ["trigger", "IF 1 = 0 EXEC ('DELETE harmless2 OUTPUT deleted.id INTO @gone WHERE id = 1')"],
        harmless3: ["cdc", "IF 1 = 0 TRUNCATE TABLE elsewhere.harmless3"],
      };
      const names = Object.keys(cases);
      await database.run(["copy", ...names].map(plainTable).join(""));
      await database.run(names.map((name) => `CREATE PROCEDURE uses_${name} AS ${cases[name][1]}`).join("\nGO\n"));
      await configure(Object.fromEntries(names.map((name) => [name, { mode: cases[name][0] }])));
      await database.run((await doctor(tidemark)).script);
      await database.run(names.map((name) => `EXEC uses_${name};`).join(""));
      const { findings } = await doctor(tidemark);
      expect(findings.map(({ code, message }) => `${code} ${/uses_\w+/.exec(message)}`)).toEqual(
        [..."abcdef"].map((name) => `TABLE_LEFT_OUT uses_${name}`),
      );
    },
  );

  standInTest(
    "a table is not rewritten or indexed under a long lock, unless by force",
    async ({ database, configure, tidemark }) => {
      await database.run(["a", "b", "c"].map(plainTable).join(""));
      await configure({ c: { mode: "temporal" } });
      await database.run((await doctor(tidemark)).script);
      await database.run(`DECLARE @drop nvarchar(max) = (SELECT N'DROP INDEX tidemark_key ON ' + name FROM sys.tables WHERE temporal_type = 1);
    EXEC (@drop); EXEC standin.behave 'rowEstimateError', 5000000`);
      await configure({ a: { mode: "rowversion" }, b: { mode: "temporal" }, c: { mode: "temporal" } });
      expect(await doctor(tidemark)).toMatchObject({
        script: "",
        findings: [{ code: "TABLE_LEFT_OUT" }, { code: "TABLE_LEFT_OUT" }, { code: "HISTORY_NOT_INDEXED" }],
      });
      await database.run((await doctor(tidemark, "--force", "*")).script);
      expect((await doctor(tidemark)).findings).toEqual([]);
    },
  );
});

standInTest("a set-up that the server would refuse cannot be forced", async ({ database, configure, tidemark }) => {
  await database.run(`CREATE TABLE dbo.memory (id int PRIMARY KEY NONCLUSTERED) WITH (MEMORY_OPTIMIZED = ON);
    CREATE TABLE dbo.heap (id int NOT NULL)`);
  for (const mode of ["cdc", "temporal", "rowversion", "trigger"]) {
    await configure({ memory: { mode }, heap: { mode: "temporal", key: ["id"] } });
    const diagnosis = await doctor(tidemark, "--force", "*");
    expect([diagnosis.script, withCode(diagnosis, "TABLE_LEFT_OUT").length]).toEqual(["", 2]);
  }
});

test("a database of Entity Framework Core gets no trigger", async ({ database, configure, tidemark }) => {
  await database.run(plainTable("t") + plainTable("__EFMigrationsHistory"));
  await configure({ t: { mode: "trigger" } });
  expect(await doctor(tidemark)).toMatchObject({ script: "", findings: [{ code: "TABLE_LEFT_OUT" }] });
});

describe("mode cdc", () => {
  describe("on SQL Server", () => {
    test.override({ profile: "2016" });

    standInTest("is not turned on while SQL Server Agent is stopped", async ({ database, configure, tidemark }) => {
      await database.run(`${plainTable("t")} EXEC standin.behave 'agent', 'stopped'`);
      await configure({ t: { mode: "cdc" } });
      const { script } = await doctor(tidemark);
      expect(script).toMatch(/^-- .*Agent.*transaction log/m);
      await expect(database.run(script)).rejects.toThrow(/dbo.t \(SQL Server Agent is stopped/);
      expect(await database.query("SELECT name FROM sys.tables WHERE is_tracked_by_cdc = 1")).toEqual([]);
      await database.run(`EXEC standin.behave 'agent', 'running'\nGO\n${script}`);
      expect((await doctor(tidemark)).findings).toEqual([]);
    });

    standInTest(
      "is not turned on while it would limit the application's large values",
      async ({ database, configure, tidemark }) => {
        await database.run(
          ["a", "b"].map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY, body varchar(max));`).join(""),
        );
        const write = (id) =>
          database.run(["a", "b"].map((name) => `INSERT ${name} VALUES (${id}, '${"x".repeat(70_000)}');`).join(""));
        await configure({ a: { mode: "cdc", exclude: ["body"] }, b: { mode: "cdc" } });
        await database.run((await doctor(tidemark)).script);
        await write(1);
        const { findings } = await doctor(tidemark);
        expect(findings).toMatchObject([
          { code: "TABLE_LEFT_OUT", table: "dbo.b", message: expect.stringContaining("65536") },
        ]);

        await database.run(/EXEC.*/.exec(findings[0].remedy)[0]);
        await database.run((await doctor(tidemark)).script);
        await write(2);
        expect((await doctor(tidemark)).findings).toEqual([]);
      },
    );
  });

  standInTest(
    "refuses text that it would capture wrongly, and init suggests another mode",
    async ({ database, configure, tidemark, trySync, sync, lake }) => {
      await database.run(`CREATE TABLE dbo.t (id int PRIMARY KEY, greek varchar(9) COLLATE Greek_CI_AS, french varchar(9) COLLATE French_CI_AS);
      CREATE TABLE dbo.computed (v int NOT NULL, id AS v + 1 PERSISTED NOT NULL PRIMARY KEY); EXEC sys.sp_cdc_enable_db;
      EXEC sys.sp_cdc_enable_table 'dbo', 't', @role_name = NULL; EXEC sys.sp_cdc_enable_table 'dbo', 'computed', @role_name = NULL`);
      expect((await tidemark("init", "--json")).json.tables.map(({ settings }) => settings.mode)).toEqual([
        "change-tracking",
        "change-tracking",
      ]);
      await configure({ t: { mode: "cdc" } });
      expect((await trySync())["dbo.t"].error).toMatchObject({
        code: "UNSUPPORTED_COLUMN",
        message: expect.stringContaining("greek"),
      });

      await configure({ t: { mode: "cdc", exclude: ["greek"] } });
      await sync();
      await database.run("INSERT dbo.t VALUES (1, N'Ω', N'é')");
      await sync();
      expect(await lake.rows("dbo.t")).toEqual([{ id: 1, french: "é" }]);
    },
  );
});
