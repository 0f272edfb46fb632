import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { standInTest, test, twoRows } from "../sync/fixture.ts";

async function filesIn(folder: string, ending: string) {
  const names = (await readdir(folder, { recursive: true })).filter((name) => name.endsWith(ending));
  return names.sort().map((name) => join(folder, name));
}

test("a change file with one byte altered is not published", async ({ database, sync, tidemark, lake }) => {
  await database.run("UPDATE dbo.t SET v = 0x5A5A5A5A WHERE id = 1");
  await sync();
  const file = (await filesIn(lake.path("changes", "dbo.t"), ".parquet")).find((path) => path.includes("batch-"));
  const intact = await readFile(file);
  await writeFile(file, intact.with(intact.indexOf("ZZZZ"), 0));

  const rows = [{ id: 1, v: 0x5a5a5a5a }, twoRows[1]];
  const { json } = await tidemark("replay", "dbo.t", "--rebuild", "--json");
  expect(json.error).toMatchObject({ code: "PARQUET_FAILED", message: expect.stringContaining("batch-") });
  expect(await lake.rows("dbo.t")).toEqual(rows);

  expect((await tidemark("replay", "dbo.t", "--reload")).status).toBe(0);
  expect((await tidemark("replay", "dbo.t", "--rebuild")).status).toBe(0);
  expect(await lake.rows("dbo.t")).toEqual(rows);
});

const rebuilt = { outcome: "changed", detail: expect.stringMatching(/rebuilt.*part-.* is missing/) };
const deleteDataFile = async (lake) => rm((await filesIn(lake.path("tables", "dbo.t"), ".parquet"))[0]);

test("a Delta table is rebuilt when a change touches its missing file", async ({ database, sync, lake }) => {
  await deleteDataFile(lake);
  await database.run("UPDATE dbo.t SET v = 5 WHERE id = 1");
  expect((await sync())["dbo.t"]).toMatchObject(rebuilt);
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 5 }, twoRows[1]]);
});

test("damage that a verification meets is mended by the next sync", async ({ sync, tidemark, lake }) => {
  await deleteDataFile(lake);
  expect((await tidemark("verify", "dbo.t", "--json")).json.tables[0].error.code).toBe("DELTA_LOG_DAMAGED");
  expect((await sync())["dbo.t"]).toMatchObject(rebuilt);
});

standInTest.for(["quiet", "busy"])(
  "a missing file that nothing touches is noticed within a day, in a %s table",
  async (kind, { database, sync, wait, lake }) => {
    await wait(25 * 60);
    await sync();
    await deleteDataFile(lake);
    if (kind === "busy") await database.run("INSERT dbo.t VALUES (3, 3)");
    await sync();
    await wait(23 * 60);
    expect((await sync())["dbo.t"]).toMatchObject(rebuilt);
    expect((await lake.rows("dbo.t")).slice(0, 2)).toEqual(twoRows);
    expect((await sync())["dbo.t"].outcome).toBe("idle");
  },
);

test("the remedy for a damaged newest manifest keeps the lake", async ({ database, sync, trySync, lake }) => {
  for (const v of [5, 6]) {
    await database.run(`UPDATE dbo.t SET v = ${v} WHERE id = 1`);
    await sync();
  }
  const manifests = await filesIn(lake.path("manifests", "dbo.t"), ".json");
  await writeFile(manifests.at(-1), "");
  const { code, remedy } = (await trySync("dbo.t"))["dbo.t"].error;
  expect(code).toBe("MANIFEST_DAMAGED");

  await rm(join(lake.root, /[Dd]elete (\S+\.json)/.exec(remedy)[1]));
  expect((await sync("dbo.t"))["dbo.t"]).toMatchObject({ outcome: "changed", rows: 1 });
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 6 }, twoRows[1]]);
  expect((await lake.changes("dbo.t")).map(({ v }) => v).sort()).toEqual([1, 2, 5, 6]);
});

test("nobody is told to delete a manifest that others follow", async ({ tidemark, lake }) => {
  await writeFile((await filesIn(lake.path("manifests", "dbo.t"), ".json"))[1], "");
  const { error } = (await tidemark("replay", "dbo.t", "--rebuild", "--json")).json;
  expect(error.code).toBe("MANIFEST_DAMAGED");
  expect(error.remedy).not.toMatch(/[Dd]elete \S+\.json/);
});

test("an interrupted verification starts again after the table has gained a column", async ({
  database,
  configure,
  sync,
  tidemark,
}) => {
  await configure({ "dbo.t": { rangeRows: 1 } });
  const verify = async (...more) => (await tidemark("verify", "dbo.t", "--json", ...more)).json.tables[0];
  expect(await verify("--max-seconds", "0")).toMatchObject({ outcome: "unfinished" });
  await database.run("ALTER TABLE dbo.t ADD w int");
  await sync();
  expect(await verify()).toMatchObject({ outcome: "equal", rows: 2 });
});
