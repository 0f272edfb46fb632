import { rename } from "node:fs/promises";
import { expect } from "vitest";
import { duck } from "../harness/lake-reader.ts";
import { trackedTable } from "../harness/scenario.ts";
import { series } from "../harness/series.ts";
import { inBothIsolations, insertSeries, standInTest, test, twoRows } from "./fixture.ts";

/** Rewrites the Delta table's first data file in place, as `query` makes it from `original`. */
async function tamper(lake, table: string, query: string) {
  const [{ path }] = (await lake.delta(table)).files;
  await duck(`COPY (WITH original AS (FROM read_parquet('${path}')) ${query}) TO '${path}.new' (FORMAT parquet)`);
  await rename(`${path}.new`, path);
}

async function verify(tidemark, ...args: string[]) {
  const { status, json } = await tidemark("verify", "--json", ...args);
  return { status, ...json.tables[0] };
}

test.for([
  ["removed", "SELECT id, v FROM original WHERE id <> 1", { missing: 1, samples: { missing: [{ id: "1" }] } }],
  ["added", "SELECT id, v FROM original UNION ALL SELECT 99, 0", { extra: 1, samples: { extra: [{ id: "99" }] } }],
  ["doubled", "SELECT id, v FROM original UNION ALL SELECT 2, 2", { extra: 1 }],
  ["altered", "SELECT id, nullif(v, 2) AS v FROM original", { different: 1, samples: { different: [{ id: "2" }] } }],
])("a row %s behind Tidemark's back is found and mended", async ([, query, found], { tidemark, lake }) => {
  await tamper(lake, "dbo.t", query);
  const before = await lake.files();
  expect(await verify(tidemark, "dbo.t")).toMatchObject({
    status: 1,
    outcome: "differs",
    missing: 0,
    extra: 0,
    different: 0,
    ...found,
  });
  expect(await lake.files()).toEqual([...before, expect.stringMatching(/work.dbo.t.verified.json$/)]);

  expect(await verify(tidemark, "dbo.t", "--repair")).toMatchObject({ status: 0, outcome: "repaired" });
  expect((await lake.manifests("dbo.t")).find(({ kind }) => kind === "repair").files).toMatchObject([{ rows: 1 }]);
  expect(await lake.rows("dbo.t")).toEqual(twoRows);
  expect(await verify(tidemark, "dbo.t")).toMatchObject({ status: 0, outcome: "equal", rows: 2 });
});

test("values that differ only in letter case, padding or a moved boundary differ", async ({
  database,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(trackedTable("dbo.s", "id int PRIMARY KEY, a varchar(9), b varchar(9)"));
  await database.run(
    "INSERT dbo.s VALUES (1, 'a', ''), (2, 'a', ''), (3, 'ab', 'c'), (4, '', NULL), (5, 'same', 'same'), (6, 'four', '')",
  );
  await sync();
  await tamper(
    lake,
    "dbo.s",
    "FROM (VALUES (1, 'A', ''), (2, 'a ', ''), (3, 'a', 'bc'), (4, NULL, ''), (5, 'same', 'same'), (6, 'four' || chr(0), '')) v(id, a, b)",
  );
  expect(await verify(tidemark, "dbo.s")).toMatchObject({ different: 5, missing: 0, extra: 0 });
});

inBothIsolations(test, () => {
  test("a verification goes on across deadlines while the source is written to, with no false alarm", async ({
    database,
    configure,
    sync,
    tidemark,
  }) => {
    await database.run(insertSeries("dbo.t", 3, 30));
    await configure({ "dbo.t": { rangeRows: 4 } });
    await sync();

    let report = { outcome: "unfinished" };
    let runs = 0;
    for (; report.outcome === "unfinished" && runs < 20; runs++) {
      await database.run(
        `UPDATE dbo.t SET v = -1 WHERE id = ${10 + runs}; DELETE dbo.t WHERE id = ${30 - runs}; INSERT dbo.t VALUES (${-runs}, 0);`,
      );
      if (runs % 3 === 2) await sync();
      report = await verify(tidemark, "dbo.t", "--max-seconds", "0");
    }
    expect(runs).toBeGreaterThan(4);
    expect(report).toMatchObject({ outcome: "equal", missing: 0, extra: 0, different: 0 });
  });
});

test("a waiting change excuses its own row and no other", async ({ database, tidemark, lake }) => {
  await tamper(lake, "dbo.t", "SELECT id, nullif(v, 2) AS v FROM original");
  await database.run("UPDATE dbo.t SET v = 5 WHERE id = 1");
  expect(await verify(tidemark, "dbo.t")).toMatchObject({
    outcome: "differs",
    different: 1,
    samples: { different: [{ id: "2" }] },
  });
});

test("a table whose history has broken is not called equal", async ({ database, tidemark }) => {
  await database.run("TRUNCATE TABLE dbo.t");
  expect(await verify(tidemark, "dbo.t")).toMatchObject({ status: 1, error: { code: "SYNC_NEEDED" } });
});

standInTest("a table can be verified and repaired on a schedule", async ({ configure, wait, sync, tidemark, lake }) => {
  await configure({ "dbo.t": { verifyEvery: "2h" } });
  await tamper(lake, "dbo.t", "SELECT id, 0 AS v FROM original");
  await wait(100);
  expect((await sync())["dbo.t"].outcome).toBe("idle");
  await wait(30);
  expect((await sync())["dbo.t"]).toMatchObject({ outcome: "changed", rows: 2 });
  expect(await lake.rows("dbo.t")).toEqual(twoRows);
  expect((await tidemark("status")).stdout).toContain("Last verified");
});

test("a repair that spans deadlines mends an altered file that waiting changes also touch", async ({
  database,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(insertSeries("dbo.t", 3, 12));
  await sync();
  await tidemark("maintain");
  await configure({ "dbo.t": { rangeRows: 4 } });
  await tamper(lake, "dbo.t", "SELECT id, v + (id % 5 = 0)::int AS v FROM original");
  await database.run("UPDATE dbo.t SET v = -1 WHERE id = 3");

  const reports = [];
  while (!reports.at(-1)?.isFinished) reports.push(await verify(tidemark, "dbo.t", "--repair", "--max-seconds", "0"));
  expect(reports.length).toBeGreaterThan(2);
  expect(reports.at(-1)).toMatchObject({ outcome: "repaired", different: 2, rows: 12 });
  await sync();
  expect(await lake.rows("dbo.t")).toEqual(await database.query("SELECT id, v FROM dbo.t ORDER BY id"));
});

test("a few differences in many rows are looked up, and many are scanned for", async ({
  database,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(insertSeries("dbo.t", 3, 5000));
  await sync();
  for (const every of [1000, 2]) {
    await tidemark("maintain");
    await tamper(
      lake,
      "dbo.t",
      `SELECT id + (id = 1)::int * 9000 AS id, v + (id % ${every} = 0)::int AS v FROM original`,
    );
    expect(await verify(tidemark, "dbo.t", "--repair")).toMatchObject({
      different: 5000 / every,
      missing: 1,
      extra: 1,
    });
    expect(await lake.rows("dbo.t")).toEqual(await database.query("SELECT id, v FROM dbo.t ORDER BY id"));
  }
});

standInTest.for([
  ["by one scan of the keys", [], { lookUps: 1, rowsSent: 51 }],
  ["by look-ups once the deadline has passed", ["--max-seconds", "0"], { lookUps: 5, rowsSent: 1 }],
])("many extra rows are repaired %s", async ([, options, expected], { database, sync, tidemark, lake }) => {
  await database.run(insertSeries("dbo.t", 3, 50));
  await sync();
  await tidemark("maintain");
  // Key 50 is in the lake twice, so it is extra although the source has it.
  await tamper(lake, "dbo.t", "SELECT id, v FROM original UNION ALL SELECT n::int, 0 FROM range(50, 5050) r(n)");
  expect((await verify(tidemark, "dbo.t", "--repair", "--max-seconds", "0")).outcome).toBe("unfinished");
  await database.run("EXEC standin.reset_counters");

  expect((await verify(tidemark, "dbo.t", "--repair", ...options)).extra).toBe(5000);
  const reads = (await database.query("EXEC standin.log")).filter(({ text }) => text.includes("FROM [dbo].[t] AS r"));
  expect({
    lookUps: reads.filter(({ text }) => text.includes("VALUES")).length,
    rowsSent: reads.reduce((sum, { rows }) => sum + Number(rows), 0),
  }).toEqual(expected);
  await sync();
  expect(await lake.rows("dbo.t")).toEqual(await database.query("SELECT id, v FROM dbo.t ORDER BY id"));
});

test.for([
  ["descend", "id int, PRIMARY KEY (id DESC)", "value"],
  [
    "the server sorts unlike their bytes",
    "id nvarchar(9) PRIMARY KEY",
    "CONCAT(IIF(value % 2 = 0, N'é', N'f'), value)",
  ],
])(
  "keys that %s are matched after scattered updates",
  async ([, key, id], { database, configure, sync, tidemark, lake }) => {
    await database.run(trackedTable("dbo.k", `v int, ${key}`));
    await database.run(`INSERT dbo.k SELECT value, ${id} FROM ${series(1, 40)}`);
    await sync();
    await database.run("UPDATE dbo.k SET v = -v WHERE v % 3 = 0");
    await sync();
    await configure({ "dbo.k": { rangeRows: 25 } });
    expect(await verify(tidemark, "dbo.k")).toMatchObject({ outcome: "equal", rows: 40 });
    await tidemark("maintain");
    await tamper(lake, "dbo.k", "SELECT nullif(v, 7) AS v, id FROM original WHERE v <> 8 ORDER BY hash(id)");
    expect(await verify(tidemark, "dbo.k")).toMatchObject({ different: 1, missing: 1, extra: 0 });
  },
);

test("tables that are repaired side by side each have their report and their status", async ({
  database,
  sync,
  tidemark,
}) => {
  const names = ["dbo.a", "dbo.b", "dbo.c"];
  for (const name of names) await database.run(trackedTable(name, "id int PRIMARY KEY, v int"));
  await sync();
  for (const [index, name] of names.entries()) await database.run(insertSeries(name, 0, index));

  const { tables } = (await tidemark("verify", "--json", "--repair", ...names)).json;
  expect(tables).toMatchObject(names.map((table, index) => ({ table, outcome: "equal", pending: index + 1 })));
  expect((await tidemark("status", "--json")).json.tables.map(({ rows }) => rows)).toEqual([1, 2, 3, 0, 2]);
});
