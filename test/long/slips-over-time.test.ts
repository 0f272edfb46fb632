import { readFile, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { openApp } from "../../lib/commands/app.ts";
import { sync as syncApp } from "../../lib/commands/sync.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { asAdministrator, trackedTable } from "../harness/scenario.ts";
import { customers } from "../registry/fixture.ts";
import { hashOf, test as scenario, update } from "../sync/rewrite-fixture.ts";

// A login with only doctor's grants could not read a table that is left out.
const test = scenario.extend(asAdministrator);

const staff = (name: string, more = "") =>
  `${trackedTable(name, `nr int PRIMARY KEY, pay varchar(9), bank int${more}`)} INSERT ${name} (nr, pay) VALUES (1, 'private');`;

test.for(["synced", "removed", "never synced"])(
  "a table that is left out, %s, and made again under another name waits, and other new tables do not",
  async (past, { database, configure, sync, trySync, tidemark, lake }) => {
    await database.run(staff("dbo.Staff"));
    if (past !== "never synced") await database.run("DELETE dbo.Staff").then(() => sync());
    await configure({ "dbo.*": {}, "dbo.Staff": false });
    if (past === "removed") await tidemark("remove", "dbo.Staff", "--yes");
    else await sync();

    await database.run(`${staff("dbo.Crew", ", since date")} DROP TABLE dbo.Staff; ${customers()}`);
    for (const _tick of [1, 2]) {
      const reports = await trySync();
      expect(await filesHolding(lake.root, "private")).toEqual([]);
      expect(reports).toMatchObject({
        "dbo.Crew": { error: { code: "APPROVAL_NEEDED" }, waiting: [{ reason: "left-out" }] },
        "dbo.Customer": { outcome: expect.stringMatching(/loaded|idle/) },
      });
    }
    await tidemark("approve", "dbo.Crew", "--yes");
    await sync();
    expect(await lake.rows("dbo.Crew")).toMatchObject([{ pay: "private" }]);
  },
);

test("what a removed table hid is held back when it comes again under another name", async ({
  database,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(staff("dbo.Staff"));
  await configure({ "dbo.p": {}, "dbo.C*": {}, "dbo.Staff": { exclude: ["pay"] } });
  await database.run(customers()).then(() => sync());
  await configure({ "dbo.p": {}, "dbo.C*": {} });
  expect((await tidemark("remove", "dbo.Staff", "--yes")).status).toBe(0);
  await sync();
  await database.run(`${staff("dbo.Crew")} DROP TABLE dbo.Staff`);
  expect((await sync())["dbo.Crew"].waiting).toMatchObject([{ reason: "hidden-elsewhere", column: "pay" }]);
  expect(await filesHolding(lake.root, "private")).toEqual([]);
});

test.for(["exclude", "hash"])(
  "a process that read its configuration before a column went under %s does not let it in",
  async (list, { database, configure, env, folder, sync, lake }) => {
    await configure({ "dbo.p": {} });
    const older = await openApp(env, { cwd: folder });
    onTestFinished(older.close);
    await configure({ "dbo.p": { [list]: ["ssn"] } });
    await sync();

    await database.run(update(4));
    const { tables } = await syncApp(older);
    expect(await filesHolding(lake.root, "secret-")).toEqual([]);
    expect(tables).toMatchObject([{ outcome: "failed", waiting: [{ reason: "older-configuration" }] }]);
    expect((await sync())["dbo.p"]).toMatchObject({ outcome: "changed", rows: 1 });
  },
);

test("nor does one that is in the middle of its run, though nothing had to be rewritten", async ({
  database,
  configure,
  store,
  sync,
  lake,
}) => {
  await database.run(staff("dbo.Staff"));
  await configure({ "dbo.*": {} });
  store.before("createIfAbsent", /manifests.*Staff/, async () => {
    await configure({ "dbo.*": {}, "dbo.Staff": { exclude: ["pay"] } });
    await sync();
  });
  await sync();
  expect(store.waiting()).toBe(0);
  expect(await filesHolding(lake.root, "private")).toEqual([]);
});

test.for(["saved again", "approved"])(
  "an old copy of the file lets a hidden column in only once it is %s",
  async (remedy, { configure, folder, sync, trySync, tidemark, lake }) => {
    const file = join(folder, "tidemark.yaml");
    await configure({ "dbo.p": { exclude: ["ssn"] } });
    await sync();
    await configure({ "dbo.p": { hash: ["ssn"] } });
    await utimes(file, 1e9, 1e9);
    expect((await trySync())["dbo.p"].error).toMatchObject({
      code: "APPROVAL_NEEDED",
      message: expect.stringContaining("ssn"),
    });
    expect(await filesHolding(lake.root, hashOf("secret-3"))).toEqual([]);

    if (remedy === "approved") await tidemark("approve", "--yes");
    else await writeFile(file, await readFile(file));
    await sync();
    expect(await lake.rows("dbo.p")).toMatchObject([{ ssn: hashOf("secret-3") }]);
  },
);

test("the only table of a configuration can be left out and removed", async ({ configure, tidemark, lake }) => {
  await configure({ "dbo.p": false });
  const { error } = (await tidemark("sync", "--json")).json;
  expect(error).toMatchObject({ code: "BAD_CONFIG", message: expect.stringContaining("no table of") });
  expect(error.remedy).not.toContain("*");
  expect((await tidemark("doctor")).stdout).toContain("no table of");
  await rm(join(lake.folder, "manifests", "dbo", "p", "00000000000000000002.json"));
  expect(await tidemark("remove", "dbo.p", "--yes")).toMatchObject({ status: 0, stderr: "" });
  expect(await filesHolding(lake.root, "secret-")).toEqual([]);
});

test.for(["lake", "login"])(
  "a run with no file, under another name, leaves no trace when its %s fails before it is refused",
  async (what, { database, configure, sync, trySync, env, folder, store }) => {
    await database.run(staff("dbo.Staff"));
    await configure({ "dbo.Staff": { exclude: ["pay"] } });
    await sync();
    const folders = await store.topFolders();

    await rm(join(folder, "tidemark.yaml"));
    env.TIDEMARK_SQL = env.TIDEMARK_SQL.replace(database.name, database.name.toUpperCase());
    if (what === "login") env.TIDEMARK_SQL = env.TIDEMARK_SQL.replace(/User ID=/i, "$&unknown");
    else store.before("read", new RegExp(`^${database.name}/registry`), () => Promise.reject(new Error("No answer.")));
    const { error } = await trySync();
    expect(error.message).toMatch(what === "login" ? /login/i : /No answer/);
    expect(await store.topFolders()).toEqual(folders);
  },
);
