import { randomUUID } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { duck } from "../harness/lake-reader.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { hashOf, key, kill, test } from "../sync/rewrite-fixture.ts";

test("one more column is excluded, and then another, and the rest of the history stays", async ({
  configure,
  sync,
  tidemark,
  lake,
  past,
  expectGone,
}) => {
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  const removed = ["the values of ssn", "earlier Delta versions"];
  expect((await sync())["dbo.p"]).toMatchObject({ outcome: "changed", rows: 0, lostColumns: true, removed });
  expect(await past("email")).toEqual(["mail-1", "mail-2", "mail-3"]);
  await expectGone("secret-");

  await configure({ "dbo.p": { exclude: ["ssn", "email"] } });
  expect((await tidemark("sync")).stdout).toContain("removed the values of email, earlier Delta versions");
  expect(await lake.rows("dbo.p")).toEqual([{ id: 1, v: 3 }]);
  await expectGone("mail-");
  expect((await sync())["dbo.p"].outcome).toBe("idle");

  const manual = await readFile("docs/lake-format.md", "utf8");
  const query = /```sql\n(.*?) WHERE sync_version > 100;/s.exec(manual)[1];
  const rows = await duck(query.replaceAll("lake/SalesDB", lake.folder).replaceAll("Customer", "p"));
  expect(rows.map(({ v }) => v).sort()).toEqual([1, 2, 3]);
});

test("a hashed column has the hashes of its past, which another key makes NULL", async ({
  env,
  configure,
  sync,
  tidemark,
  lake,
  past,
  expectGone,
}) => {
  await configure({ "dbo.p": { hash: ["email", "v"] } });
  expect((await sync())["dbo.p"]).toMatchObject({ outcome: "changed", rows: 0 });
  expect(await past("email")).toEqual(["mail-1", "mail-2", "mail-3"].map((text) => hashOf(text)));
  expect(await past("v")).toEqual(["1", "2", "3"].map((text) => hashOf(text)));
  await expectGone("mail-");

  env.TIDEMARK_HASH_KEY = `${key}-2`;
  await tidemark("approve", "--yes");
  expect((await sync())["dbo.p"].removed).toContain("the hashes under the old key");
  expect(await past("email")).toEqual([null, null, null, hashOf("mail-3", `${key}-2`)]);
  expect(await past("ssn")).toEqual(["secret-1", "secret-2", "secret-3", "secret-3"]);
  expect(await filesHolding(lake.root, hashOf("mail-1"))).toEqual([]);
  await expectGone(hashOf("mail-3"));
});

test("a column that only once had the hidden name keeps its past", async ({ database, configure, sync, past }) => {
  await database.run("EXEC sp_rename 'dbo.p.email', 'contact', 'COLUMN'; ALTER TABLE dbo.p ADD email int");
  await configure({ "dbo.p": { exclude: ["email"] } });
  expect((await sync())["dbo.p"].removed).toBeUndefined();
  expect(await past("contact")).toEqual(["mail-1", "mail-2", "mail-3"]);
});

test("the list of changed columns forgets an excluded one", async ({ database, configure, sync, past }) => {
  await database.run(`ALTER TABLE dbo.p DISABLE CHANGE_TRACKING;
    ALTER TABLE dbo.p ENABLE CHANGE_TRACKING WITH (TRACK_COLUMNS_UPDATED = ON)`);
  await configure({ "dbo.p": { changedColumns: true } });
  await sync();
  await database.run("UPDATE dbo.p SET v = 4, ssn = 'secret-4'");
  await sync();
  await configure({ "dbo.p": { changedColumns: true, exclude: ["ssn"] } }).then(() => sync());
  expect((await past("_changed_columns")).filter(Boolean)).toEqual(['["v"]']);
});

test("what a killed load left behind goes too", async ({ configure, store, tidemark, sync, lake, expectGone }) => {
  store.after("upload", /range-/, async (path) => {
    // What a process leaves that dies with one file written and another half written.
    const file = join(lake.root, path);
    for (const folder of [dirname(file), lake.path("tables", "dbo.p")])
      await writeFile(join(folder, `.${randomUUID()}.tidemark-draft`), await readFile(file));
    await kill();
  });
  expect((await tidemark("replay", "dbo.p", "--reload")).status).not.toBe(0);
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  await sync();
  await expectGone("secret-");
});

test("a rewrite stops at its deadline, says so, and later runs finish it", async ({
  configure,
  sync,
  tidemark,
  expectGone,
}) => {
  await configure({ "dbo.p": { exclude: ["ssn"] } });
  const first = (await sync("--max-seconds", "0"))["dbo.p"];
  expect([first.backlog, first.removed]).toEqual([1, undefined]);
  expect((await tidemark("status")).stdout).toContain("Old values stay in the lake until its rewrite has finished.");
  expect((await tidemark("replay", "dbo.p", "--rebuild")).stderr).toContain("is being rewritten");
  for (let runs = 0; (await sync("--max-seconds", "0"))["dbo.p"].backlog > 0; runs++) expect(runs).toBeLessThan(20);
  await expectGone("secret-");
});

test("a table that is renamed, synced and then loses a column keeps none of its values", async ({
  database,
  configure,
  sync,
  lake,
  past,
}) => {
  await database.run("EXEC sp_rename 'dbo.p', 'people'");
  await sync();
  await configure({ "dbo.people": { exclude: ["ssn"] } });
  await sync();
  expect(await filesHolding(lake.root, "secret-")).toEqual([]);
  expect(await past("v")).toEqual([1, 2, 3]);
});
