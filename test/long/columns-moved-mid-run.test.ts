import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { filesHolding } from "../harness/lake-search.ts";
import { trackedTable } from "../harness/scenario.ts";
import { standInTest as test } from "../modes/fixture.ts";
import { rename } from "../sync/migration-fixture.ts";

test("a column that is renamed just before its rewrite leaves the lake all the same", async ({
  database,
  configure,
  store,
  sync,
  lake,
}) => {
  await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20)"));
  await database.run("INSERT dbo.t VALUES (1, 'secret-1')");
  await sync();
  // Another worker's manifest makes the run observe the table again.
  const summary = await readFile(join(lake.folder, "summary.json"));
  await database.run("INSERT dbo.t VALUES (2, 'secret-2')");
  await sync();
  await writeFile(join(lake.folder, "summary.json"), summary);

  await configure({ "dbo.t": { exclude: ["ssn"] } });
  store.before("createIfAbsent", /registry/, () => database.run(rename("ssn", "number")));
  await sync();
  expect(await filesHolding(lake.root, "secret-")).toEqual([]);
});

test.for([
  ["exclude", "renamed", rename("ssn", "number")],
  ["hash", "renamed", rename("ssn", "number")],
  ["exclude", "swapped", `${rename("ssn", "x")}; ${rename("note", "ssn")}; ${rename("x", "note")}`],
])(
  "a column under %s that is %s while its table is paused leaves the lake at the resume",
  async ([way, , sql], { database, env, configure, sync, tidemark, lake }) => {
    env.TIDEMARK_HASH_KEY = "a key";
    await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20), note varchar(20), v varchar(9)"));
    await database.run("INSERT dbo.t VALUES (1, 'secret-1', 'note', 'old')");
    await sync();
    await database.run("UPDATE dbo.t SET v = 'new'");
    await sync();
    await tidemark("pause", "dbo.t");
    await configure({ "dbo.t": { [way]: ["ssn"] } });
    await tidemark("sync");
    await database.run(sql);
    await tidemark("resume", "dbo.t");

    await sync();
    expect(await filesHolding(lake.root, "secret-")).toEqual([]);
    expect((await lake.changes("dbo.t")).map(({ v }) => v)).toEqual(expect.arrayContaining(["old", "new"]));

    await tidemark("approve", "--yes");
    await sync();
    expect((await tidemark("verify")).status).toBe(0);
    expect(Object.values((await lake.rows("dbo.t"))[0])).toContain("secret-1");
  },
);

test.for([
  ["exclude", "renamed back", rename("number", "ssn")],
  ["hash", "renamed once more", rename("number", "code")],
  ["exclude", "dropped", "ALTER TABLE dbo.t DROP COLUMN number"],
  ["hash", "dropped", "ALTER TABLE dbo.t DROP COLUMN number"],
  ["exclude", "swapped", `${rename("number", "code")}; ${rename("note", "ssn")}`],
  [
    "exclude",
    "replaced with its table",
    `DROP TABLE dbo.t; ${trackedTable("dbo.t", "id int PRIMARY KEY, note varchar(20), number varchar(20)")}
     INSERT dbo.t VALUES (1, 'harmless', 'secret-2')`,
  ],
])(
  "a column that is under %s by a name that the lake never had, and is then %s, leaves the lake",
  async ([way, , sql], { database, env, configure, sync, tidemark, lake }) => {
    env.TIDEMARK_HASH_KEY = "a key";
    await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20), note varchar(20)"));
    await database.run("INSERT dbo.t VALUES (1, 'secret-1', 'harmless')");
    await sync();
    await tidemark("pause", "dbo.t");
    await database.run(rename("ssn", "number"));
    await configure({ "dbo.t": { [way]: ["number"] } });
    await tidemark("sync");
    await database.run(sql);
    await tidemark("sync");
    await tidemark("resume", "dbo.t");

    await sync();
    expect(await filesHolding(lake.root, "secret-")).toEqual([]);
    expect(Object.values((await lake.rows("dbo.t"))[0])).toContain("harmless");
    expect((await sync())["dbo.t"].outcome).toBe("idle");
  },
);

test("a column that was hashed from its first day causes no rewrite by being renamed twice", async ({
  database,
  env,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  env.TIDEMARK_HASH_KEY = "a key";
  await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20)")} INSERT dbo.t VALUES (1, 'x')`);
  await configure({ "dbo.t": { hash: ["ssn"] } });
  await sync();
  await tidemark("pause", "dbo.t");
  await database.run(rename("ssn", "number"));
  await configure({ "dbo.t": { hash: ["number"] } });
  await tidemark("sync");
  await database.run(rename("number", "code"));
  await tidemark("resume", "dbo.t");
  await sync();
  expect((await lake.manifests("dbo.t")).map(({ kind }) => kind)).not.toContain("purged");
});

test.for([
  { edit: { exclude: ["ssn"] }, reason: "renamed" },
  { edit: { include: ["v"] }, reason: "renamed" },
  { edit: { where: "v = 1" }, reason: "lost-filter" },
  { edit: { exclude: ["ssn"] }, reason: "renamed", also: rename("ssn", "number"), remedy: { exclude: ["number"] } },
  { edit: { where: "v = 1" }, reason: "lost-filter", also: rename("v", "w"), remedy: { where: "w = 1" } },
])(
  "what the edit $edit keeps out stays out if the table is renamed before the next sync (%#)",
  async ({ edit, reason, also = "", remedy = edit }, { database, configure, sync, trySync, lake }) => {
    await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20), v int"));
    await database.run("INSERT dbo.t VALUES (1, 'old', 1)");
    await configure({ "dbo.*": {} });
    await sync();
    await configure({ "dbo.*": {}, "dbo.t": edit });
    await database.run(`${also}\nEXEC sp_rename 'dbo.t', 'u'`);
    await database.run("INSERT dbo.u VALUES (2, 'secret-2', 2)");
    for (const _ of [1, 2]) expect((await trySync())["dbo.u"].waiting).toMatchObject([{ reason }]);
    expect(await filesHolding(lake.root, "secret-")).toEqual([]);

    await configure({ "dbo.*": {}, "dbo.t": edit, "dbo.u": remedy });
    expect((await sync())["dbo.u"].waiting ?? []).toEqual([]);
    expect(await filesHolding(lake.root, "secret-")).toEqual([]);
  },
);

test.for(
  ["dbo.*", "dbo.t*"].flatMap((wider) => [
    ...(wider === "dbo.*" ? [{ wider, pattern: { where: "v = 1" }, own: { where: "id > 0" } }] : []),
    { wider, pattern: { where: "v = 1" }, own: { where: "all" } },
    { wider, pattern: { include: ["v"] }, own: { include: ["v", "w"] } },
  ]),
)(
  "a table that is renamed along with its entry $own goes on beside $wider",
  async ({ wider, pattern, own }, { database, configure, sync }) => {
    for (const name of ["dbo.t", "dbo.tx"]) await database.run(trackedTable(name, "id int PRIMARY KEY, v int, w int"));
    await configure({ [wider]: pattern, "dbo.t": own });
    await sync();
    await database.run("EXEC sp_rename 'dbo.t', 'u'");
    await configure({ [wider]: pattern, "dbo.u": own });
    expect((await sync())["dbo.u"].waiting ?? []).toEqual([]);
  },
);

test.for([
  {
    what: "is renamed just as a pattern hides it",
    edit: { "dbo.*": { exclude: ["ssn"] } },
    sql: [rename("ssn", "number"), "INSERT dbo.t VALUES (2, 'secret-2')"],
    reason: "renamed",
  },
  {
    what: "is added just as its table begins to hide another and is renamed",
    edit: { "dbo.*": {}, "dbo.t": { exclude: ["ssn"] } },
    sql: [
      "ALTER TABLE dbo.t ADD number varchar(20)",
      "INSERT dbo.t VALUES (2, '', 'secret-2'); EXEC sp_rename 'dbo.t', 'u'",
    ],
    reason: "new-column",
  },
])("a column waits that $what", async ({ edit, sql, reason }, { database, configure, sync, lake }) => {
  for (const name of ["dbo.t", "dbo.o"]) await database.run(trackedTable(name, "id int PRIMARY KEY, ssn varchar(20)"));
  await configure({ "dbo.*": {} });
  await sync();
  await configure(edit);
  for (const batch of sql) await database.run(batch);
  const waiting = Object.values(await sync()).flatMap((report) => report.waiting ?? []);
  expect(waiting).toContainEqual(expect.objectContaining({ column: "number", reason }));
  expect(await filesHolding(lake.root, "secret-")).toEqual([]);
});

test("a column that is let in keeps its past, although a hidden one had its name in the table before", async ({
  database,
  env,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  env.TIDEMARK_HASH_KEY = "a key";
  await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, ssn varchar(20)")} INSERT dbo.t VALUES (1, 'x')`);
  await sync();
  await configure({ "dbo.t": { hash: ["ssn"] } });
  await sync();
  await database.run(rename("ssn", "number"));
  await sync();
  await database.run(`DROP TABLE dbo.t; ${trackedTable("dbo.t", "id int PRIMARY KEY, number varchar(20), ssn varchar(20)")}
    INSERT dbo.t VALUES (1, 'allowed-1', 'x')`);
  await tidemark("approve", "--yes");
  await sync();
  await database.run("UPDATE dbo.t SET number = 'allowed-2'");
  await sync();

  await configure({ "dbo.t": { exclude: ["ssn"] } });
  await sync();
  expect((await sync())["dbo.t"].outcome).toBe("idle");
  expect(await filesHolding(lake.root, "allowed-1")).not.toEqual([]);
});

test("a deleted row never shows NULL for a column that it was read without, in a table that hides none", async ({
  database,
  prepare,
  store,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(`CREATE TABLE dbo.t (id int PRIMARY KEY, v int, rv rowversion); INSERT dbo.t (id, v) VALUES (1, 1);
    ${trackedTable("dbo.u", "id int PRIMARY KEY, secret int")}`);
  await prepare({ "dbo.t": { mode: "rowversion" }, "dbo.u": { exclude: ["secret"] } }, "--force", "dbo.t");
  store.after("createIfAbsent", /manifests\/dbo\/t\//, () =>
    database.run("ALTER TABLE dbo.t ADD c int\nGO\nUPDATE dbo.t SET c = 8"),
  );
  await sync();
  await database.run("DELETE dbo.t; INSERT dbo.t (id, v, c) VALUES (9, 9, 9)");
  await tidemark("approve", "--yes");
  expect((await sync())["dbo.t"]).toMatchObject({ outcome: "reloaded", detail: expect.stringContaining("let in") });
  expect(await lake.rows("dbo.t")).toMatchObject([{ id: 9, c: 9 }]);
});
