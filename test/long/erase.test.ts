import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { captureModes } from "../../lib/core/settings.ts";
import { ann, asBound, kill, remove, rename, test } from "../erase/fixture.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { key as hashKey, hashOf } from "../sync/rewrite-fixture.ts";

const eraseAnn = ["erase", "dbo.t", "--key", `email=${ann}`, "--yes", "--json"];

test.for(captureModes)(
  "in mode %s, no window, replay or reload brings the past back, and the future arrives",
  async (mode, { people, database, erase, sync, tidemark, lake, names, expectGone, wait }) => {
    // Pages of one row end on every key.
    await people(mode, { rangeRows: 1, ...(mode === "cdc" && { beforeImages: true }) });
    const { from } = (await lake.manifests("dbo.t"))[0].state.generation;
    await database.run(rename("ann", "Ann-3") + rename("bob", "Bob-3"));
    await wait(0.01);
    await database.run(remove("ann") + rename("bob", "nobody"));
    await erase(ann, "bob@example.com");
    if (mode !== "compare") {
      const version = ["temporal", "timestamp"].includes(mode) ? from.at : from.position;
      expect((await tidemark("replay", "dbo.t", "--from-version", version)).status).toBe(0);
    }
    expect((await tidemark("replay", "dbo.t", "--reload")).status).toBe(0);
    expect(await names(lake.history)).toEqual(["Cy-1", "Cy-2", "nobody"]);
    await expectGone(ann, asBound(ann), "Ann-", "Bob-");

    await database.run(`INSERT dbo.t (email, name) VALUES ('${ann}', 'again'); ${remove("bob")}`);
    await sync();
    expect(await names()).toEqual(["Cy-2", "again"]);
    await database.run(remove("ann")).then(() => sync());
    expect(await names()).toEqual(["Cy-2"]);
  },
);

test.for([
  ["after", "createIfAbsent", /manifests.*\d{20}/],
  ["after", "upload", /_staged/],
  ["after", "copy", /_staged/],
  ["before", "overwrite", /manifests.*\d{20}/],
  ["before", "createIfAbsent", /history.*_delta_log/],
  ["after", "delete", /tables/],
])(
  "an erasure that is killed %s %s %s is finished by a sync",
  async ([when, method, path], { people, database, store, tidemark, sync, lake, names, expectGone }) => {
    await people();
    await database.run(remove("ann"));
    store[when](method, path, kill);
    expect((await tidemark(...eraseAnn)).status).toBe(1);
    await rm(join(lake.folder, "work"), { recursive: true, force: true });
    await sync();
    expect(await names(lake.history)).toEqual(["Bob-1", "Bob-2", "Cy-1", "Cy-2"]);
    await expectGone(ann, asBound(ann), "Ann-");
  },
);

test("a command that is run again after each deadline goes on with the same erasure", async ({
  people,
  tidemark,
  expectGone,
}) => {
  await people();
  const receipts = [];
  while (receipts.at(-1)?.outcome !== "erased" && receipts.length < 30) {
    receipts.push((await tidemark(...eraseAnn, "--max-seconds", "0")).json.tables[0]);
  }
  expect(receipts[0].outcome).toBe("unfinished");
  expect(receipts.at(-1)).toMatchObject({ outcome: "erased", erasure: receipts[0].erasure, rowsErased: 2 });
  await expectGone("Ann-1");
});

test("but it starts another once the row has changed", async ({ people, database, tidemark, erase, expectGone }) => {
  await people();
  await tidemark(...eraseAnn, "--max-seconds", "0");
  await database.run(rename("ann", "nobody"));
  await erase(ann);
  await expectGone("Ann-");
});

test.for([
  ["has read", "after", "upload", /batch-/],
  ["publishes", "before", "createIfAbsent", /tables.*_delta_log/],
  ["publishes the history", "before", "createIfAbsent", /history.*_delta_log/],
])(
  "a sync that %s meanwhile brings nothing back",
  async ([, when, method, path], { people, database, store, sync, erase, expectGone }) => {
    await people();
    await database.run(rename("ann", "Ann-3"));
    store[when](method, path, () => database.run(remove("ann")).then(() => erase(ann)));
    await sync();
    expect(store.waiting()).toBe(0);
    await expectGone(ann, "Ann-");
  },
);

test("a load that is cut at the key starts again", async ({ people, database, tidemark, erase, expectGone }) => {
  await people("change-tracking", { rangeRows: 1 });
  await tidemark("replay", "dbo.t", "--reload", "--max-seconds", "0");
  await database.run(remove("bob"));
  expect(await erase("bob@example.com")).toMatchObject({ outcome: "erased" });
  await expectGone("bob@", "Bob-");
});

test("a history table that is off, and holds retired generations, loses the key too", async ({
  people,
  database,
  configure,
  tidemark,
  erase,
  lake,
  names,
  wait,
}) => {
  await people("change-tracking", { keepGenerations: "1d" });
  await database.run(remove("ann"));
  await tidemark("replay", "dbo.t", "--reload");
  await wait(25 * 60);
  expect((await tidemark("maintain", "--json")).json.tables[0].filesRetired).toBe(2);
  await configure({ "dbo.t": {} });
  await erase(ann);
  for (const text of [ann, asBound(ann), "Ann-"]) expect(await filesHolding(lake.root, text)).toEqual([]);
  expect(await names(lake.history)).toEqual(["Bob-1", "Bob-2", "Cy-1", "Cy-2"]);
});

test("a key is found where its column had another type, or was hashed", async ({
  database,
  env,
  prepare,
  sync,
  erase,
  lake,
}) => {
  env.TIDEMARK_HASH_KEY = hashKey;
  await database.run(`CREATE TABLE dbo.t (old int NOT NULL, id int NOT NULL, name varchar(9));
    INSERT dbo.t VALUES (1, 71, 'Ann-1'), (2, 72, 'Bob-1')`);
  const syncWith = (settings) => prepare({ "dbo.t": { mode: "compare", ...settings } }).then(() => sync());
  await syncWith({ key: ["old"], hash: ["id"] });
  await syncWith({ key: ["id"] });
  expect(await erase("id=70")).toMatchObject({ notSearched: [1] });
  // The hash key is at hand only while the table hashes something.
  await syncWith({ key: ["id"], hash: ["old"] });
  await database.run("ALTER TABLE dbo.t ALTER COLUMN id bigint NOT NULL; DELETE dbo.t WHERE id = 71");
  await sync();
  expect(await erase("id=71")).toMatchObject({ outcome: "erased", notFound: [] });
  for (const text of ["Ann-", hashOf("71")]) expect(await filesHolding(lake.root, text)).toEqual([]);
  expect(await filesHolding(lake.root, hashOf("72"))).not.toEqual([]);
});

test.for(["smallint", "int", "bigint"])(
  "a negative %s key is found in an older generation's files too",
  async (type, { database, prepare, sync, tidemark, erase, lake }) => {
    await database.run(`CREATE TABLE dbo.t (id ${type} PRIMARY KEY, name varchar(9));
      INSERT dbo.t VALUES (-710, 'Bob-1'), (-71, 'Ann-1'), (71, 'Cy-1')`);
    await prepare({ "dbo.t": { mode: "compare" } });
    await sync();
    await database.run("DROP TABLE dbo.t; CREATE TABLE dbo.t (id decimal(20, 0) PRIMARY KEY, name varchar(9))");
    await tidemark("approve", "--yes");
    await sync();
    expect(await erase("id=-71")).toMatchObject({ outcome: "erased", notFound: [] });
    expect(await filesHolding(lake.root, "Ann-")).toEqual([]);
    for (const text of ["Bob-", "Cy-"]) expect(await filesHolding(lake.root, text)).not.toEqual([]);
  },
);

test("a key is matched as its collation matches it, and never cut short", async ({
  database,
  prepare,
  sync,
  erase,
  lake,
}) => {
  await database.run(`CREATE TABLE dbo.t (a nvarchar(4) COLLATE Latin1_General_CI_AS, b varchar(1) COLLATE Latin1_General_BIN2,
    name varchar(9), PRIMARY KEY (a, b)); INSERT dbo.t VALUES (N'иван', 'x', 'gone'), (N'иван', 'X', 'other'), (N'anna', 'x', 'kept')`);
  await prepare({ "dbo.t": { mode: "change-tracking" } });
  await sync();
  await database.run("DELETE dbo.t WHERE name = 'gone'; UPDATE dbo.t SET name = 'new'");
  expect(await erase("a=ИВАН", "b=x", "b=x", "a=annabel")).toMatchObject({ keysInSource: 0, notFound: [2] });
  expect((await lake.changes("dbo.t")).map(({ name }) => name).sort()).toEqual(["kept", "new", "new", "other"]);
});

test("it asks first, refuses what it cannot do, and repeats no key", async ({ people, tidemark, folder, lake }) => {
  await people();
  const files = await lake.files();
  const refusal = async (...args: string[]) => {
    const { stdout, json } = await tidemark("erase", ...args, "--json");
    expect(stdout).not.toContain(ann);
    return json.error.message;
  };
  expect(await refusal("dbo.t", "--key", `email=${ann}`)).toContain("would lose every past version of 1 key");
  expect(await refusal("dbo.*", "--key", `email=${ann}`, "--yes")).toContain("no pattern");
  expect(await refusal("dbo.t", "--yes")).toContain("No key");
  expect(await refusal("dbo.t", "--key", `email=${ann}`, "--key", `name=${ann}`, "--yes")).toContain("Key 2");
  expect(await refusal("dbo.t", "--keys-from", "absent.csv", "--yes")).toContain("ENOENT");
  expect(await lake.files()).toEqual(files);

  await writeFile(join(folder, "keys.csv"), `\ufeffEmail\r\n${ann}\r\ncy@example.com\r\n`);
  await tidemark("pause", "dbo.t");
  expect(await refusal("dbo.t", "--keys-from", "keys.csv", "--yes")).toContain("is paused");
  await tidemark("resume", "dbo.t");
  const { stdout } = await tidemark("erase", "dbo.t", "--keys-from", "keys.csv", "--yes");
  expect(stdout).toMatch(/the past of 2 keys .* is erased\n.*\n {2}4 rows taken out of 2 change files/);
});
