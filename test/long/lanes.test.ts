import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Writable } from "node:stream";
import type { Worker } from "node:worker_threads";
import fc from "fast-check";
import { describe, expect, onTestFinished } from "vitest";
import { runProgram } from "../../lib/cli/program.ts";
import { openApp } from "../../lib/commands/app.ts";
import { sync as syncApp } from "../../lib/commands/sync.ts";
import { unlimited } from "../../lib/core/budget.ts";
import { MemoryBudget } from "../../lib/core/memory.ts";
import { captureModes } from "../../lib/core/settings.ts";
import { startAzurite } from "../harness/azurite.ts";
import { runCommand } from "../harness/command.ts";
import { createEveryType, everyTypeRows, fillEveryType } from "../harness/every-type.ts";
import { trackedTable } from "../harness/scenario.ts";
import { series } from "../harness/series.ts";
import { columns, settingsOf, standInTest } from "../modes/fixture.ts";

const lanes = { threads: 2, fromRows: 0 };

const test = standInTest.extend({
  /** Those that have been started. */
  threads: async ({ task: _ }, use) => {
    const threads: Worker[] = [];
    const add = (thread: Worker) => threads.push(thread);
    process.on("worker", add);
    await use(threads);
    process.off("worker", add);
  },
  isMainThreadALane: false,
  /** Runs a command that leaves all it can to lanes. */
  inLanes: ({ env, folder, appUser, isMainThreadALane }, use) =>
    use(async (...args: string[]) => {
      await appUser.updateGrants();
      return runCommand([...args, "--json"], env, { cwd: folder, lanes, isMainThreadALane });
    }),
  /** Runs `sync` without the command line. */
  syncInLanes: ({ env, folder, appUser }, use) =>
    use(async (budget: object, onProgress?) => {
      await appUser.updateGrants();
      const app = await openApp(env, { cwd: folder, lanes });
      return syncApp(app, { budget: { ...unlimited, ...budget }, onProgress }).finally(() => app.close());
    }),
});

const filled = (name: string, rows: number) =>
  `${trackedTable(name, "id int PRIMARY KEY, v nvarchar(20)")}
   INSERT ${name} SELECT value, CONCAT(N'é', value) FROM ${series(1, rows)};`;

test("a small load starts no thread", async ({ database, env, folder, appUser, threads }) => {
  await database.run(filled("dbo.t", 100));
  await appUser.updateGrants();
  const { json } = await runCommand(["sync", "--json"], env, { cwd: folder });
  expect(json.tables).toMatchObject([{ outcome: "loaded", rows: 100 }]);
  expect(threads).toEqual([]);
});

test("lanes load over TLS into Blob Storage, and hash as the main thread does", async ({
  database,
  env,
  configure,
  inLanes,
  tidemark,
  threads,
}) => {
  const azurite = await startAzurite();
  onTestFinished(azurite.close);
  Object.assign(env, {
    TIDEMARK_SQL: env.TIDEMARK_SQL.replace("Encrypt=False", "Encrypt=True"),
    TIDEMARK_LAKE: "azure://lake",
    TIDEMARK_STORAGE: azurite.connectionString,
    TIDEMARK_HASH_KEY: "a key",
  });
  await database.run(filled("dbo.t", 1000));
  await configure({ "dbo.t": { rangeRows: 100, hash: ["v"] } });
  expect((await inLanes("sync")).json.tables).toMatchObject([{ outcome: "loaded", rows: 1000 }]);
  expect(threads).toHaveLength(2);
  expect((await tidemark("verify", "--json")).json.tables).toMatchObject([{ outcome: "equal", rows: 1000 }]);
});

test("lanes rewrite files, and read the source for a verification", async ({
  database,
  env,
  configure,
  sync,
  inLanes,
  lake,
}) => {
  env.TIDEMARK_HASH_KEY = "a key";
  await database.run(
    `${filled("dbo.t", 300)} CREATE TABLE dbo.u (id int PRIMARY KEY, v int); INSERT dbo.u VALUES (1, 1)`,
  );
  const others = { "dbo.u": { mode: "compare" } };
  await configure({ "dbo.t": { rangeRows: 100 }, ...others });
  await sync();
  await database.run("ALTER TABLE dbo.t ADD w int NOT NULL DEFAULT 7");
  expect((await inLanes("sync", "dbo.t")).status).toBe(0);
  await configure({ "dbo.t": { rangeRows: 100, hash: ["v"] }, ...others });
  expect((await inLanes("sync", "dbo.t")).status).toBe(0);
  const row = { id: expect.any(Number), v: expect.stringMatching(/^[0-9a-f]{64}$/), w: 7 };
  expect(await lake.rows("dbo.t")).toEqual(Array(300).fill(row));

  await database.run("UPDATE dbo.u SET v = 2");
  expect((await inLanes("verify")).json.tables).toMatchObject([
    { outcome: "equal", rows: 300 },
    { outcome: "differs", different: 1 },
  ]);
});

test("what a lane is told of a table survives the copy, in every mode and with every type", async ({
  database,
  prepare,
  inLanes,
  tidemark,
  threads,
}) => {
  const tables: Record<string, object> = {
    "dbo.EveryType": { rangeRows: 2 },
    "dbo.parts": { rangeRows: 3, where: "b <> 0x02 AND a LIKE N'é%'" },
    "dbo.seen": { mode: "compare", key: ["id"], rangeRows: 3 },
    "dbo.heap": { mode: "compare" },
  };
  await createEveryType(database);
  await fillEveryType(database);
  await database.run(
    `${trackedTable("dbo.parts", "a nvarchar(9), b binary(1), PRIMARY KEY (a, b)")}
     INSERT dbo.parts SELECT CONCAT(N'é', value / 4), CONVERT(binary(1), value % 4) FROM ${series(0, 11)};
     CREATE TABLE dbo.heap (id int); INSERT dbo.heap SELECT value FROM ${series(1, 9)};
     GO
     CREATE VIEW dbo.seen AS SELECT id FROM dbo.heap`,
  );
  for (const [index, mode] of captureModes.entries()) {
    const name = `dbo.t${index}`;
    await database.run(
      `CREATE TABLE ${name} (${columns}); INSERT ${name} (id, v) SELECT value, value % 4 FROM ${series(1, 12)}`,
    );
    tables[name] = { ...settingsOf(mode), rangeRows: 3, where: "v <> 0" };
  }
  await prepare(tables);
  const each = Object.keys(tables).map((table) => ({ table, rows: table === "dbo.EveryType" ? everyTypeRows : 9 }));
  const all = (outcome: string) =>
    expect.arrayContaining(each.map((it) => expect.objectContaining({ ...it, outcome })));

  expect((await inLanes("sync")).json.tables).toEqual(all("loaded"));
  expect(threads).not.toEqual([]);
  expect((await tidemark("verify", "--json")).json.tables).toEqual(all("equal"));
  expect((await inLanes("verify")).json.tables).toEqual(all("equal"));
});

test("lanes erase rows and drop a hidden column", async ({ database, configure, sync, inLanes, lake, threads }) => {
  await database.run(filled("dbo.t", 30));
  await configure({ "dbo.t": { rangeRows: 10 } });
  await sync();
  await database.run("DELETE dbo.t WHERE id = 15");
  expect((await inLanes("erase", "dbo.t", "--key", "id=15", "--yes")).status).toBe(0);
  expect(threads).not.toEqual([]);
  await configure({ "dbo.t": { rangeRows: 10, exclude: ["v"] } });
  expect((await inLanes("sync")).status).toBe(0);

  const changes = await lake.changes("dbo.t");
  expect(changes.filter(({ _op }) => _op === "S")).toHaveLength(29);
  expect(changes.filter((row) => row.id === 15 || "v" in row)).toEqual([]);
  expect(await lake.count("dbo.t")).toBe(29);
});

describe.for([false, true])("where the main thread is a lane: %s", (isMainThreadALane) => {
  test.override({ isMainThreadALane });

  test.for([1, 2, 3])(
    "lanes and the main thread keep to %i connections together",
    async (connections, { database, folder, inLanes, appUser, lake }) => {
      const names = ["dbo.a", "dbo.b", "dbo.c"];
      await database.run(names.map((name) => filled(name, 300)).join(""));
      const source = { connections, tables: { "dbo.*": { rangeRows: 100 } } };
      await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources: { [database.name]: source } }));
      await appUser.updateGrants();
      await database.run("EXEC standin.reset_counters");
      expect((await inLanes("sync")).status).toBe(0);
      const [{ peakConnections }] = await database.query("EXEC standin.counters");
      expect(peakConnections).toBeLessThanOrEqual(connections);
      for (const name of names) expect(await lake.count(name)).toBe(300);
    },
  );

  test.for([1, 2, 3, 4])(
    "random tables arrive whole through lanes whose connections break, with seed %i",
    async (seed, { database, configure, inLanes, tidemark, lake, threads }) => {
      const table = fc.record({
        values: fc.array(fc.option(fc.string({ unit: "grapheme", maxLength: 9 })), { minLength: 30, maxLength: 200 }),
        rangeRows: fc.integer({ min: 5, max: 25 }),
        cutAfter: fc.integer({ min: 0, max: 3 }),
      });
      const tables = fc.sample(table, { seed, numRuns: 2 }).map((it, index) => ({ ...it, name: `dbo.t${index}` }));
      for (const { name, values } of tables) {
        const literal = (v) => (v === null ? "NULL" : `N'${v.replaceAll("'", "''")}'`);
        const rows = values.map((v, id) => `(${id}, ${literal(v)})`);
        await database.run(`${trackedTable(name, "id int PRIMARY KEY, v nvarchar(40)")} INSERT ${name} VALUES ${rows}`);
      }
      await configure(Object.fromEntries(tables.map(({ name, rangeRows }) => [name, { rangeRows }])));
      for (const [index, { cutAfter }] of tables.entries()) {
        await database.run(`EXEC standin.cut_after ${cutAfter}, @containing = '[v] FROM [dbo].[t${index}]'`);
      }

      expect((await inLanes("sync")).status).toBe(0);
      expect(await database.query("EXEC standin.counters")).toMatchObject([{ pendingFaults: 0 }]);
      expect(threads).toHaveLength(isMainThreadALane ? 1 : 2);
      for (const { name, values } of tables) {
        const rows = (await lake.rows(name)).toSorted((a, b) => a.id - b.id);
        expect(rows).toEqual(values.map((v, id) => ({ id, v })));
      }
      expect((await inLanes("verify")).status).toBe(0);
      expect((await tidemark("verify")).status).toBe(0);
    },
  );
});

test("an error in a lane keeps its code and remedy, and one that may pass is tried again", async ({
  database,
  inLanes,
  trySync,
  lake,
}) => {
  await database.run(filled("dbo.t", 10));
  const refuse = () => database.run("EXEC standin.fail_after 2, 229, @containing = 'FROM [dbo].[t]'");
  await refuse();
  const { error } = (await trySync())["dbo.t"];
  expect(error.code).toBe("SQL_PERMISSION_DENIED");
  await refuse();
  expect((await inLanes("sync")).json.tables).toMatchObject([{ error }]);

  await database.run("EXEC standin.cut_after 2, @containing = 'FROM [dbo].[t]'");
  expect((await inLanes("sync")).status).toBe(0);
  expect(await database.query("EXEC standin.counters")).toMatchObject([{ pendingFaults: 0 }]);
  expect(await lake.count("dbo.t")).toBe(10);
});

async function untilStalled(database): Promise<void> {
  const counters = () => database.query("EXEC standin.counters");
  await expect.poll(counters, { timeout: 30_000 }).toMatchObject([{ pendingFaults: 0 }]);
}

test("a lane that dies fails its read and nothing else", async ({ database, inLanes, threads, lake }) => {
  await database.run(filled("dbo.a", 10) + filled("dbo.b", 10));
  await database.run("EXEC standin.stall_after 2, @containing = 'FROM [dbo].[a]'");
  const running = inLanes("sync");
  await untilStalled(database);
  const kinds = async () => (await lake.manifests("dbo.b")).map(({ kind }) => kind);
  await expect.poll(kinds, { timeout: 30_000 }).toContain("changes");
  await Promise.all(threads.map((thread) => thread.terminate()));

  expect((await running).json.tables).toMatchObject([
    { table: "dbo.a", error: { code: "INTERNAL", remedy: expect.stringContaining("Run it again") } },
    { table: "dbo.b", outcome: "loaded" },
  ]);
  expect((await inLanes("sync")).status).toBe(0);
  expect(await lake.count("dbo.a")).toBe(10);
});

test("a signal ends a lane's stalled read, and says why", async ({ database, env, folder, appUser }) => {
  await database.run(filled("dbo.t", 10));
  await appUser.updateGrants();
  await database.run("EXEC standin.stall_after 2, @containing = 'FROM [dbo].[t]'");
  const [stop, lines] = [new AbortController(), []];
  const output = new Writable({ write: (line, _, done) => done(void lines.push(line)) });
  const app = { cwd: folder, lanes, isMainThreadALane: false };
  const surroundings = { env, stdout: output, stderr: output, stop: stop.signal, app };
  const running = runProgram(["sync"], surroundings);
  await untilStalled(database);
  stop.abort("SIGINT");
  expect(await running).toBe(1);
  expect(lines.join("")).toContain("stopped by SIGINT when SQL Server had sent nothing for");
});

/** Each row fills a batch, and is larger than the one before. */
const largeValues = (rows: number, megabytes: number) =>
  `${trackedTable("dbo.t", "id int PRIMARY KEY, v varchar(max)")}
   INSERT dbo.t SELECT value, REPLICATE(CONVERT(varchar(max), 'x'), (${megabytes} + value) * 1048576) FROM ${series(1, rows)};`;

test("a lane tells of its progress, and at the deadline commits what it has", async ({ database, syncInLanes }) => {
  await database.run(largeValues(4, 8));
  const told: number[] = [];
  const startedAtMs = Date.now();
  const { tables } = await syncInLanes({ deadline: { passed: () => true } }, (_, { rows }) => {
    told.push(rows);
    // A page may go on for as long as it had to wait. The lane spends that time asking for the next row's memory.
    if (rows === 2) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Date.now() - startedAtMs);
  });
  expect(tables).toMatchObject([{ rows: 2, backlog: 1 }]);
  expect(told).toEqual([1, 2]);
});

test("large rows in lanes take turns at the process's memory", async ({ database, syncInLanes, lake }) => {
  await database.run(largeValues(1, 20));
  const bytes = new MemoryBudget(32 * 2 ** 20);
  let isHeld = true;
  const { alone } = bytes;
  // The budget is taken until the lane has been refused, and waits for all of it.
  const holding = bytes.alone(
    () =>
      new Promise<void>((release) => {
        bytes.alone = (work) => {
          isHeld = false;
          release();
          return alone.call(bytes, work);
        };
      }),
  );
  expect((await syncInLanes({ bytes })).tables).toMatchObject([{ outcome: "loaded", rows: 1 }]);
  expect(isHeld).toBe(false);
  await holding;
  expect(await lake.count("dbo.t")).toBe(1);
});
