import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect } from "vitest";
import { captureModes } from "../../lib/core/settings.ts";
import { createDatabase } from "../harness/database.ts";
import { createEveryType, everyType, fillEveryType } from "../harness/every-type.ts";
import { startManagedIdentity } from "../harness/managed-identity.ts";
import { asAdministrator, test as scenario } from "../harness/scenario.ts";
import { series } from "../harness/series.ts";
import { TEST_APPLICATION } from "../harness/sqlserver/features/controls.ts";
import { startServer } from "../harness/sqlserver/server.ts";
import { openParser } from "./tsql-parser.ts";

let parse: Awaited<ReturnType<typeof openParser>>;
beforeAll(async () => {
  parse = await openParser();
}, 600_000);

const test = scenario.extend({
  ...asAdministrator,
  /** What Tidemark has sent or printed. It must all parse by the end of the test. */
  batches: async ({ task: _ }, use) => {
    const batches = new Set<string>();
    await use(batches);
    expect(parse([...batches]).flat()).toEqual([]);
  },
  database: async ({ profile, snapshotIsolation, batches }, use) => {
    const onBatch = (text, application) => application !== TEST_APPLICATION && batches.add(text);
    const server = await startServer({ profile, onBatch });
    const database = await createDatabase({ port: server.port, snapshotIsolation, changeTracking: false });
    await use(database);
    await database.close();
    await server.close();
  },
  /** Runs a command that must end with this status, and keeps the SQL in its answer. */
  command: ({ tidemark, batches }, use) =>
    use(async (status: number, ...args: string[]) => {
      const result = await tidemark(...args, "--json");
      expect(result.status, result.stdout).toBe(status);
      for (const text of sqlIn(result.json)) batches.add(text);
      return result.json;
    }),
});

function sqlIn(value: unknown, member = ""): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => sqlIn(item, member));
  if (typeof value !== "string") return Object.entries(value ?? {}).flatMap(([name, item]) => sqlIn(item, name));
  if (member === "script" || member === "statements") return [value];
  const statement = /\b(ALTER|CREATE|DBCC|DROP|EXEC|GRANT|IF) (\[(]]|[^\]])*]|'[^']*'|[^;['])*;/g;
  return member === "remedy" ? (value.match(statement) ?? []) : [];
}

const having = (batches: Set<string>, pattern: RegExp) => [...batches].filter((text) => pattern.test(text));

test.for([
  ["a misspelt clause", "SELECT a FROM t ORDER a"],
  ["another server's dialect", "SELECT a FROM t LIMIT 5"],
  ["a reserved word as a name", "SELECT 1 AS key"],
  ["syntax from SQL Server 2017", "SELECT TRIM('x' FROM a) FROM t"],
  ["syntax from SQL Server 2022", "SELECT a FROM t WHERE a IS DISTINCT FROM b"],
  ["a slip in sp_executesql", "IF 1 = 0 EXEC sys.sp_executesql N'EXEC sp_executesql N''SELECT FROM t'''"],
  ["a slip in its parameters", "EXEC sp_executesql N'SELECT @a', N'@a int @b int', 1, 2"],
  [
    "a slip in a variable",
    "DECLARE @s nvarchar(max) = N'GRANT SELECT ' + QUOTENAME(USER_NAME()); EXEC sp_executesql @s",
  ],
  ["a slip in a remedy", ...sqlIn({ remedy: "If it exists: GRANT SELECT ON [a;b] FOR [c]; Then sync." })],
])("the parser refuses %s", ([, batch]) => {
  expect(parse([batch, "SELECT TOP (5) a FROM t"])).toEqual([[expect.stringContaining("At:")], []]);
});

test("the catalog of many tables", async ({ database, command, batches }) => {
  const create = (_, index: number) => `CREATE TABLE dbo.t${index} (id int PRIMARY KEY);`;
  await database.run(Array.from({ length: 60 }, create).join(""));
  await command(1, "doctor");
  expect(having(batches, /OBJECT_ID\(l\.name\)/)).not.toEqual([]);
});

const columns = `tenant int NOT NULL, code varchar(9) NOT NULL, v int, mail nvarchar(50), secret int,
  modified datetime2 NOT NULL DEFAULT SYSUTCDATETIME(), PRIMARY KEY NONCLUSTERED (tenant, code DESC)`;
const tables = ["dbo.t", "dbo.[it's $(odd)]] --]"];
const toEach = (statement: (table: string) => string) => tables.map(statement).join(";\n");

const options = {
  "change-tracking": { changedColumns: true },
  cdc: { beforeImages: true },
  timestamp: { column: "modified" },
};
const ownText = {
  "change-tracking": /CHANGETABLE/,
  cdc: /__\$start_lsn/,
  temporal: /tidemark_to/,
  rowversion: /MIN_ACTIVE_ROWVERSION/,
  trigger: /TRIGGER.*AFTER INSERT/s,
  timestamp: /CHECKSUM/,
  compare: /ORDER BY/,
};

describe.each([
  ["2016", false],
  ["azure-sql", true],
])("on %s", (profile, snapshotIsolation) => {
  test.override({ profile, snapshotIsolation });

  test.for(captureModes)(
    "every command in mode %s",
    async (mode, { database, env, configure, command, wait, batches }) => {
      const rows = `(tenant, code, v, mail) SELECT value / 5, CONCAT('c', value), 0, N'a@b' FROM ${series(1, 12)}`;
      await database.run(toEach((table) => `CREATE TABLE ${table} (${columns}); INSERT ${table} ${rows}`));
      await command(0, "init");
      const settings = { mode, ...options[mode], rangeRows: 3, hash: ["mail"], exclude: ["secret"] };
      await configure(Object.fromEntries(tables.map((table) => [table, settings])));
      env.TIDEMARK_HASH_KEY = "k".repeat(32);

      const login = await database.createUser();
      await database.run(`DROP USER ${login.name}`);
      await command(["timestamp", "compare"].includes(mode) ? 0 : 1, "sync");
      await database.run((await command(1, "doctor", "--login", login.name)).script);
      if (!snapshotIsolation) await database.run("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF");
      await command(0, "doctor", "--login", login.name);
      env.TIDEMARK_SQL = login.connectionString;
      await command(0, "doctor");
      await command(0, "sync");
      await command(0, "sync");
      const { watermark } = (await command(0, "status")).tables.find(({ table }) => table === "dbo.t");

      const change = (set) => toEach((table) => `UPDATE ${table} SET ${set}, modified = SYSUTCDATETIME()`);
      await database.run(`${change("v = 1")}; DELETE dbo.t WHERE code = 'c7'`);
      await command(mode === "compare" ? 1 : 0, "verify", tables[1]);
      await command(0, "sync", "--max-seconds", "0");
      await command(0, "sync");
      await command(mode === "compare" ? 2 : 0, "replay", "dbo.t", "--from-version", watermark);

      // Narrowing a column and widening it again changes values behind every mode's back.
      await database.run("ALTER TABLE dbo.t ADD price decimal(9, 2)");
      if (mode === "cdc") await database.run("EXEC sys.sp_cdc_enable_table 'dbo', 't', 'second', @role_name = NULL");
      await command(0, "plan");
      await command(0, "approve", "--yes");
      await command(0, "sync");
      for (const where of ["code = 'c3'", "1 = 1"]) {
        await database.run(`UPDATE dbo.t SET price = 1.25, modified = '2001-01-01' WHERE ${where}`);
        await command(0, "sync");
        await database.run(
          ["decimal(9, 0)", "decimal(9, 2)"].map((type) => `ALTER TABLE dbo.t ALTER COLUMN price ${type};`).join(""),
        );
        const { tables: verdicts } = await command(0, "verify", "dbo.t", "--repair");
        expect(verdicts[0].outcome).toBe("repaired");
      }
      await command(0, "replay", "dbo.t", "--reload");
      await wait(25 * 60);
      await database.run(change("v = 2"));
      await command(0, "sync");
      await command(0, "maintain");
      expect(having(batches, ownText[mode])).not.toEqual([]);
      const hasRounds = mode === "cdc" || (mode === "change-tracking" && snapshotIsolation);
      expect(having(batches, /^\/\* round /)).toHaveLength(hasRounds ? 1 : 0);
    },
  );
});

test("every type, as a value and as a key", async ({ database, configure, command, batches }) => {
  await database.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON");
  await createEveryType(database);
  await fillEveryType(database);
  const keys = everyType.filter(({ type }) => !/max|^n?text|image|xml|geo|json|vector/.test(type));
  for (const [index, { type, values }] of keys.entries()) {
    await database.run(`CREATE TABLE dbo.k${index} (id ${type} NOT NULL PRIMARY KEY, v int);
      ALTER TABLE dbo.k${index} ENABLE CHANGE_TRACKING; INSERT dbo.k${index} (id) VALUES ${values.map(([literal]) => `(${literal})`)}`);
  }
  await configure({ "dbo.*": { rangeRows: 1 } });
  await command(0, "sync");
  await database.run(keys.map((_, index) => `UPDATE dbo.k${index} SET v = 1;`).join(""));
  await fillEveryType(database, 5);
  await command(0, "sync");
  await command(0, "verify");
  expect(having(batches, /sql_variant/i)).not.toEqual([]);
});

test.for(captureModes.flatMap((mode) => [[mode, true] as const, [mode, false] as const]))(
  "a filter in mode %s, with snapshot isolation %s",
  async ([mode, hasSnapshots], { database, configure, command, batches }) => {
    await database.run(`CREATE TABLE dbo.t (${columns}, [a]]' --] nvarchar(max), day date, flag bit, raw binary(2));
      INSERT dbo.t (tenant, code, v) SELECT value / 5, CONCAT('c', value), 0 FROM ${series(1, 12)}`);
    const where = `tenant BETWEEN 0 AND 5 AND code NOT IN ('x', N'Ж') AND (v < 1.5 OR NOT [a]]' --] LIKE 'a%' OR v > secret
      OR day >= '2022-01-31' OR flag = TRUE OR raw != 0x0a OR mail IS NOT NULL)`;
    await configure({ "dbo.t": { mode, ...options[mode], rangeRows: 3, exclude: ["secret"], where } });
    const { script } = await command(["timestamp", "compare"].includes(mode) ? 0 : 1, "doctor", "--force", "dbo.t");
    if (script) await database.run(script);
    await database.run(`ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ${hasSnapshots ? "ON" : "OFF"}`);
    await command(0, "sync");
    await database.run("UPDATE dbo.t SET v = tenant, modified = SYSUTCDATETIME()");
    await command(0, "sync");
    expect((await command(0, "verify")).tables[0]).toMatchObject({ outcome: "equal", rows: 9 });
    expect(having(batches, / LIKE CONVERT/)).not.toEqual([]);
  },
);

test("views, declared keys and tables with none", async ({ database, configure, command, batches }) => {
  await database.run("CREATE TABLE dbo.t (id int NOT NULL, v int); INSERT dbo.t VALUES (1, 1), (2, 2), (3, 3)");
  await database.run("CREATE VIEW dbo.seen AS SELECT id, v FROM dbo.t");
  for (const settings of [{ mode: "cdc" }, { mode: "cdc", key: ["id"] }, { mode: "trigger", key: ["id"] }]) {
    await configure({ "dbo.t": { ...settings, rangeRows: 2 }, "dbo.seen": { mode: "compare", key: ["id"] } });
    await database.run((await command(settings.key && settings.mode === "cdc" ? 0 : 1, "doctor")).script);
    await command(0, "sync");
    await database.run("UPDATE dbo.t SET v = v + 1");
    await command(0, "sync");
  }
  await command(0, "verify");
  expect(having(batches, /THROW 50000/)).not.toEqual([]);
});

test("the remedies and the script for a source in a bad way", async ({
  database,
  env,
  configure,
  command,
  batches,
}) => {
  const login = await database.createUser();
  const masked = "mail varchar(9) MASKED WITH (FUNCTION = 'default()')";
  const modes = {
    masked: "change-tracking",
    gated: "cdc",
    logged: "trigger",
    idle: "trigger",
    old: "temporal",
    gone: "compare",
  };
  await database.run(
    Object.keys(modes)
      .map((name) => `CREATE TABLE dbo.${name} (id int PRIMARY KEY, ${masked});`)
      .join(""),
  );
  await database.run((await command(1, "doctor")).script);
  await configure(Object.fromEntries(Object.entries(modes).map(([name, mode]) => [`dbo.${name}`, { mode }])));
  await database.run((await command(1, "doctor")).script);
  await command(0, "sync");

  await database.run(`ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 2 HOURS); DROP TABLE dbo.gone;
    EXEC sys.sp_cdc_enable_table 'dbo', 'gated', 'second', @role_name = 'gate'; ALTER TABLE tidemark.[dbo.logged] ADD stray int;
    ALTER TABLE dbo.idle DISABLE TRIGGER tidemark_idle; GRANT VIEW DEFINITION TO ${login.name};`);
  env.TIDEMARK_SCHEDULE = "0 0 3 * * Sunday";
  await command(1, "doctor", "--identity", "id-tidemark");
  env.TIDEMARK_SQL = login.connectionString;
  for (const permission of ["SELECT", "UNMASK", "VIEW DATABASE STATE"]) {
    await command(1, "sync");
    await command(1, "doctor");
    await database.run(`GRANT ${permission} TO ${login.name}`);
  }
  for (const start of ["GRANT SELECT", "GRANT UNMASK", "GRANT VIEW CHANGE", "ALTER ROLE", "EXEC sys.sp_cdc_change_job"])
    expect(having(batches, new RegExp(`^${start}`)), start).not.toEqual([]);
});

test("what doctor leaves out, leaves unfinished or makes again", async ({ database, configure, command, batches }) => {
  await database.run(`CREATE TABLE dbo.t (id int PRIMARY KEY, body xml, note text); CREATE USER app FROM EXTERNAL PROVIDER;
    CREATE ROLE tidemark_unfinished_setup; CREATE TABLE dbo.u (id int PRIMARY KEY, a datetime2 GENERATED ALWAYS AS ROW START,
      b datetime2 GENERATED ALWAYS AS ROW END, PERIOD FOR SYSTEM_TIME (a, b)) WITH (SYSTEM_VERSIONING = ON)`);
  await configure({ "dbo.t": { mode: "cdc", exclude: ["note"] }, "dbo.u": { mode: "temporal" } });
  await command(1, "doctor");
  await command(1, "doctor", "--force", "dbo.t", "--identity", "app", "--client-id", randomUUID());
  for (const text of ["^EXEC sp_configure", "^DROP ROLE", "DROP USER", "@captured_column_list", "tidemark_key"])
    expect(having(batches, new RegExp(text)), text).not.toEqual([]);
});

test("the remedy for an identity that cannot log in", async ({ database, folder, batches }) => {
  const identity = await startManagedIdentity(database);
  const { error } = await identity.sync(folder).finally(identity.close);
  for (const text of sqlIn(error)) batches.add(text);
  expect(having(batches, /^CREATE USER/)).not.toEqual([]);
});
