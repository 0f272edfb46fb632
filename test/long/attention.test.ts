// What `status`, the reports and the events say of a table in trouble.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { tableEvents } from "../../lib/azure/telemetry/events.ts";
import { duck } from "../harness/lake-reader.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { standInTest, trackedTable } from "../harness/scenario.ts";
import { insertSeries } from "../sync/fixture.ts";

const test = standInTest.extend({
  status: ({ tidemark }, use) => use(async () => (await tidemark("status", "dbo.t", "--json")).json.tables[0]),
  /** `dbo.t`, with a row for ann@example.com that is in its Delta table and never was in the source. */
  tampered: async ({ database, sync, lake }, use) => {
    await database.run(`${trackedTable("dbo.t", "email varchar(30) PRIMARY KEY, v int")}
      ${trackedTable("dbo.other", "id int PRIMARY KEY")} INSERT dbo.t VALUES ('bob@example.com', 1)`);
    await sync();
    const [{ path }] = (await lake.delta("dbo.t")).files;
    await duck(
      `COPY (FROM (VALUES ('bob@example.com', 1), ('ann@example.com', 2)) r(email, v)) TO '${path}' (FORMAT parquet)`,
    );
    await use("ann@example.com");
  },
});

const reasons = ({ attention = [] }) => attention.map(({ reason }) => reason);
const measured = (report) =>
  tableEvents({ ...report, ref: { source: "s", table: { schema: "dbo", name: "t" } } })[0].measurements;

test("differences are kept, need attention and are sent, until the remedy is followed", async ({
  tampered,
  tidemark,
  sync,
  status,
}) => {
  await tidemark("verify", "dbo.t");
  expect(measured((await sync())["dbo.t"]).differs).toBe(1);
  const { verification, attention, comparedAt } = await status();
  expect(verification).toMatchObject({ outcome: "differs", extra: 1, samples: { extra: [{ email: tampered }] } });
  expect(comparedAt).toBeUndefined();
  expect(await tidemark("status")).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/current, differs.*extra: email = ann@/s),
  });

  await tidemark(.../`tidemark (.*)`/.exec(attention[0].remedy)[1].split(" "));
  expect(await status()).toMatchObject({ verification: { outcome: "repaired" }, comparedAt: expect.any(String) });
  expect(reasons(await status())).toEqual([]);
  expect(measured((await sync())["dbo.t"]).differs).toBeUndefined();
});

test("a reload ends them too", async ({ tampered: _, tidemark, sync, status }) => {
  await tidemark("verify", "dbo.t");
  await tidemark("replay", "dbo.t", "--reload");
  expect(reasons(await status())).toEqual([]);
  expect((await sync())["dbo.t"].differs).toBeUndefined();
});

test("a sync that runs beside a verification does not lose its result", async ({
  tampered: _,
  tidemark,
  sync,
  status,
  store,
  database,
}) => {
  await database.run("INSERT dbo.other VALUES (1)");
  store.before("createIfAbsent", /manifests\/dbo\/other/, () => tidemark("verify", "dbo.t"));
  await sync();
  expect((await sync())["dbo.t"].differs).toBe(true);

  // Not even one that overwrites the summary just after it.
  store.before("overwrite", /summary/, () => tidemark("verify", "dbo.t", "--repair"));
  await sync();
  expect((await status()).verification.outcome).toBe("repaired");
});

test.for(["erase", "hide", "remove"])(
  "its sample keys do not outlast: %s",
  async (way, { tampered, tidemark, sync, status, configure, database, lake }) => {
    await tidemark("verify", "dbo.t");
    expect(await filesHolding(lake.root, tampered)).toContainEqual(expect.stringContaining("verified.json"));
    if (way === "erase") {
      await tidemark("erase", "dbo.t", "--key", `email=${tampered}`, "--yes");
      expect((await status()).verification?.samples).toBeUndefined();
    } else if (way === "hide") {
      // A key cannot be hidden, so the table gets another first.
      await database.run(`DROP TABLE dbo.t; ${trackedTable("dbo.t", "email varchar(30), v int PRIMARY KEY")}`);
      await configure({ "dbo.*": {}, "dbo.t": { exclude: ["email"] } });
      await sync();
    } else {
      await configure({ "dbo.*": {}, "dbo.t": false });
      await tidemark("remove", "dbo.t", "--yes");
    }
    expect(await filesHolding(lake.root, tampered)).toEqual([]);
  },
);

test("nor an erasure that overtakes the verification", async ({ tampered, tidemark, store, lake }) => {
  store.before("overwrite", /verified\.json/, () => tidemark("erase", "dbo.t", "--key", `email=${tampered}`, "--yes"));
  await tidemark("verify", "dbo.t");
  expect(store.waiting()).toBe(0);
  expect(await filesHolding(lake.root, tampered)).toEqual([]);
});

test("a login that fails shows while the lake is empty, until a sync gets through", async ({
  database,
  env,
  tidemark,
  sync,
}) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY"));
  const good = env.TIDEMARK_SQL;
  env.TIDEMARK_SQL = good.replace(/Password=/i, "Password=wrong");
  await tidemark("sync");
  expect(await tidemark("status")).toMatchObject({ status: 1, stdout: expect.stringContaining("SQL_LOGIN_FAILED") });
  env.TIDEMARK_SQL = "";
  expect((await tidemark("status", "--json")).json.errors).toMatchObject([{ source: database.name }]);

  env.TIDEMARK_SQL = good;
  await sync();
  await tidemark("sync", "dbo.mistyped");
  expect(await tidemark("status", "--json")).toMatchObject({ status: 0, json: { errors: [] } });
});

test("a mistyped database leaves nothing that a later run complains of", async ({ database, env, tidemark, sync }) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY"));
  const good = env.TIDEMARK_SQL;
  env.TIDEMARK_SQL = good.replace(database.name, "Typo");
  await tidemark("sync");
  env.TIDEMARK_SQL = good;
  await sync();
  expect((await tidemark("doctor")).stdout).not.toContain("Typo");
  env.TIDEMARK_SQL = "";
  expect((await tidemark("status", "--json")).json).toMatchObject({ tables: [{ table: "dbo.t" }], errors: [] });
});

test("a load with no progress needs attention and is sent, unless it is paused", async ({
  database,
  configure,
  tidemark,
  sync,
  status,
  wait,
  store,
}) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int") + insertSeries("dbo.t", 1, 40));
  await configure({ "dbo.t": { rangeRows: 4 } });
  await sync("--max-seconds", "0");
  expect(reasons(await status())).toEqual([]);
  await wait(41 * 60);
  expect(await status()).toMatchObject({
    state: "loading",
    attention: [{ reason: "stalled", message: expect.stringContaining("41 h") }],
  });

  // Pulling its changes is no progress of the load.
  store.before("upload", /range-/, () => Promise.reject(new Error("No range gets through.")));
  const [report] = (await tidemark("sync", "--json", "--max-seconds", "0")).json.tables;
  expect(measured(report).sinceProgressMs).toBeGreaterThan(40 * 3_600_000);

  await tidemark("pause", "dbo.t");
  expect((await status()).sinceProgressMs).toBeUndefined();
  await tidemark("resume", "dbo.t");
  await tidemark("sync");
  expect((await sync())["dbo.t"].sinceProgressMs).toBeUndefined();
  expect(reasons(await status())).toEqual([]);
});

test("a load that waits for its hours has not stalled", async ({ database, folder, sync, status, wait }) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int") + insertSeries("dbo.t", 1, 250_000));
  const hour = (ahead: number) => `${String((new Date().getUTCHours() + ahead) % 24).padStart(2, "0")}:00`;
  const source = { heavyWork: `${hour(6)}-${hour(8)} UTC`, tables: { "dbo.t": {} } };
  await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources: { [database.name]: source } }));
  await sync();
  await wait(180);
  expect(await sync()).toMatchObject({ "dbo.t": { outcome: "postponed", sinceProgressMs: 0 } });
  expect(reasons(await status())).toEqual([]);
});

test("a table that is catching up and behind needs attention", async ({ database, configure, sync, status, wait }) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int"));
  await configure({ "dbo.t": { rangeRows: 2 } });
  await sync();
  await database.run(insertSeries("dbo.t", 1, 200));
  await wait(180);
  expect(measured((await sync("--max-seconds", "0"))["dbo.t"]).lagMs).toBeGreaterThan(2 * 3_600_000);
  expect(await status()).toMatchObject({ state: "catching-up", attention: [{ reason: "behind" }] });
});

test("a refused replay or reload changes nothing, and its remedy works", async ({
  database,
  tidemark,
  sync,
  status,
  lake,
}) => {
  await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, v int")} INSERT dbo.t VALUES (1, 1)`);
  await sync();
  const fromVersion = ["--from-version", (await status()).watermark];
  const refused = async (...way: string[]) => {
    const before = await lake.files();
    const { json } = await tidemark("replay", "dbo.t", "--json", ...way);
    expect(await lake.files()).toEqual(before);
    return json.error;
  };
  await tidemark("pause", "dbo.t");
  expect((await tidemark("pause", "dbo.t")).stdout).toContain("was paused already");
  for (const way of [["--reload"], ["--reload"], fromVersion])
    expect((await refused(...way)).code).toBe("TABLE_PAUSED");
  await tidemark("resume", "dbo.t");
  expect((await tidemark("resume", "dbo.t")).stdout).toContain("was not paused");

  await database.run("ALTER TABLE dbo.t ALTER COLUMN v varchar(20)");
  const { message, remedy } = await refused(...fromVersion);
  expect(message).toMatch(/has to be reloaded: schema-changed/);
  expect((await tidemark(.../`tidemark (.*)`/.exec(remedy)[1].split(" "))).status).toBe(0);
  expect(await status()).toMatchObject({ state: "current", generation: 2 });
});
