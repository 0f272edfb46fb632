import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { openApp } from "../../lib/commands/app.ts";
import { sync as syncApp } from "../../lib/commands/sync.ts";
import { tickLimits } from "../../lib/core/budget.ts";
import { openStore } from "../../lib/store/open-store.ts";
import { startAzurite } from "../harness/azurite.ts";
import { download, LakeReader } from "../harness/lake-reader.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { trackedTable } from "../harness/scenario.ts";
import { hashOf, kill, test, update } from "../sync/rewrite-fixture.ts";

test.for([
  ["renamed twice", ["EXEC sp_rename 'dbo.p.ssn', 'tax', 'COLUMN'", "EXEC sp_rename 'dbo.p.tax', 'hidden', 'COLUMN'"]],
  [
    "dropped, added again and renamed",
    [
      "ALTER TABLE dbo.p DROP COLUMN ssn",
      "ALTER TABLE dbo.p ADD ssn int",
      "EXEC sp_rename 'dbo.p.ssn', 'hidden', 'COLUMN'",
    ],
  ],
  [
    "renamed in a table that was then replaced",
    [
      "EXEC sp_rename 'dbo.p.ssn', 'hidden', 'COLUMN'",
      `DROP TABLE dbo.p; ${trackedTable("dbo.p", "id int PRIMARY KEY, hidden int, v int, email varchar(20)")}`,
    ],
  ],
])(
  "a column that was %s goes under every name",
  async ([, migrations], { database, configure, sync, past, expectGone }) => {
    for (const sql of migrations.slice(0, -1)) await database.run(sql).then(() => sync());
    await database.run(migrations.at(-1));
    await configure({ "dbo.p": { exclude: ["hidden"] } });
    await sync();
    expect((await past("v")).slice(0, 3)).toEqual([1, 2, 3]);
    await expectGone("secret-");
  },
);

test.for([
  ["after", "createIfAbsent", /manifests/],
  ["after", "upload", /_staged/],
  ["after", "createIfAbsent", /revisions/],
  ["after", "copy", /_staged/],
  ["before", "createIfAbsent", /_delta_log/],
  ["after", "delete", /tables/],
])(
  "a rewrite that is killed %s %s %s leaves readers their rows, and a wider one finishes it",
  async ([when, method, path], { configure, store, sync, trySync, lake, past, expectGone }) => {
    await configure({ "dbo.p": { hash: ["email"] } });
    store[when](method, path, kill);
    expect((await trySync())["dbo.p"].outcome).toBe("failed");
    expect(await lake.rows("dbo.p")).toMatchObject([{ id: 1, v: 3 }]);
    expect(await past("v")).toEqual([1, 2, 3]);

    await rm(join(lake.folder, "work"), { recursive: true, force: true });
    await configure({ "dbo.p": { hash: ["email"], exclude: ["ssn"] } });
    await sync();
    expect(await past("email")).toEqual(["mail-1", "mail-2", "mail-3"].map((text) => hashOf(text)));
    expect(await filesHolding(lake.root, "mail-")).toEqual([]);
    await expectGone("secret-");
  },
);

test.for([
  ["reads under the old schema", "before", "upload", /batch-/],
  ["publishes under the old schema", "before", "createIfAbsent", /tables\/.*part-/],
  ["stages an earlier rewrite", "before", "createIfAbsent", /revisions/],
  ["installs an earlier rewrite", "before", "copy", /_staged/],
])(
  "a slow worker that still %s brings nothing back",
  async ([doing, when, method, path], { database, configure, store, sync, past, expectGone }) => {
    await database.run(update(4));
    await configure({ "dbo.p": { exclude: doing.includes("earlier") ? ["email"] : [] } });
    store[when](method, path, async () => {
      await configure({ "dbo.p": { exclude: ["email", "ssn"] } });
      await sync();
    });
    await sync();
    expect(store.waiting()).toBe(0);
    expect(await past("v")).toEqual([1, 2, 3, 4]);
    await expectGone("secret-");
  },
);

test("a damaged file is not rewritten, and a purge on request gets past it and says what went", async ({
  configure,
  trySync,
  tidemark,
  lake,
  expectGone,
}) => {
  const path = join(
    lake.root,
    (await lake.files()).find((name) => /batch-/.test(name)),
  );
  await writeFile(path, (await readFile(path, "latin1")).replaceAll("mail-", "male-"), "latin1");
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  expect((await trySync())["dbo.p"].error.remedy).toContain("--reload --purge");
  const { stdout } = await tidemark("replay", "dbo.p", "--reload", "--purge");
  expect(stdout).toContain("the values of ssn, 3 change files of earlier generations, earlier Delta versions");
  await expectGone("secret-");
});

test("a column whose id a restore has given to another still goes, and the other stays", async ({
  database,
  configure,
  sync,
  past,
  expectGone,
}) => {
  const restore = await database.backUp();
  await database.run("ALTER TABLE dbo.p ADD card varchar(20) DEFAULT 'card-1' WITH VALUES");
  await sync();
  await restore();
  await sync();
  await database.run("ALTER TABLE dbo.p ADD town varchar(20) DEFAULT 'Oslo' WITH VALUES");
  await sync();
  await database.run("ALTER TABLE dbo.p ADD card varchar(20)");
  await configure({ "dbo.p": { exclude: ["card"] } });
  await sync();
  expect(await past("town")).toContain("Oslo");
  await expectGone("card-");
});

test("a lake in blob storage is rewritten", async ({ database, env, configure, sync, tidemark, folder }) => {
  const azurite = await startAzurite();
  onTestFinished(azurite.close);
  const location = { lake: "azure://lake", storage: azurite.connectionString };
  Object.assign(env, { TIDEMARK_LAKE: location.lake, TIDEMARK_STORAGE: location.storage });
  await sync();
  await database.run(update(4)).then(() => sync());
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  await sync();
  expect((await tidemark("replay", "dbo.p", "--rebuild")).status).toBe(0);
  const copy = new LakeReader(join(folder, "copy"), database.name);
  await download(await openStore(location), copy.root);
  expect((await copy.changes("dbo.p")).map(({ v }) => v)).toEqual([3, 4]);
  expect(await filesHolding(copy.root, "secret-")).toEqual([]);
});

test("a tick whose time runs out leaves the purge to a later run", async ({
  configure,
  env,
  folder,
  store,
  sync,
  lake,
  expectGone,
}) => {
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  let isLate = false;
  store.after("createIfAbsent", /_delta_log/, () => {
    isLate = true;
  });
  const app = await openApp(env, { cwd: folder, store });
  onTestFinished(app.close);
  const { tables } = await syncApp(app, { budget: { ...tickLimits, deadline: { passed: () => isLate } } });
  expect(tables).toMatchObject([{ outcome: "changed", backlog: 1 }]);
  expect((await lake.manifests("dbo.p")).at(-1).kind).toBe("rewritten");
  await sync();
  await expectGone("secret-");
});

test("a column that was held back, and renamed meanwhile, goes once it is excluded", async ({
  database,
  configure,
  sync,
  expectGone,
}) => {
  await database.run("ALTER TABLE dbo.p ADD shout AS UPPER(ssn)");
  await sync();
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  expect((await sync())["dbo.p"].waiting).toMatchObject([{ column: "shout" }]);
  await database.run("EXEC sp_rename 'dbo.p.shout', 'loud', 'COLUMN'");
  await sync("dbo.p");
  await configure({ "dbo.p": { exclude: ["ssn", "loud"] } });
  await sync();
  await expectGone("SECRET-");
});
