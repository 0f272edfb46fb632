// A process that stays open holds files and a Delta version in memory, while others work on the same lake.
import { readFile, rm, stat, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { expect } from "vitest";
import { verify } from "../../lib/commands/verify.ts";
import { heldFile } from "../../lib/log/held.ts";
import { filesHolding } from "../harness/lake-search.ts";
import { standInTest } from "../harness/scenario.ts";
import { trackedTable } from "../harness/tracked-table.ts";
import { openProcess } from "../harness/warm-process.ts";

const test = standInTest.extend({
  warm: async ({ database, configure, env, folder, lake }, use) => {
    await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int, note varchar(20)"));
    await database.run("INSERT dbo.t VALUES (1, 0, 'one'), (2, 0, 'two'), (3, 0, 'secret')");
    await configure({ "dbo.t": {} });
    const warm = await openProcess(env, folder, lake);
    await warm.tick();
    await database.run("UPDATE dbo.t SET v = 1 WHERE id = 1");
    await warm.tick();
    await use(warm);
    await warm.close();
  },
  /** Changes a row, and expects the warm process's next tick to leave the lake equal to the source. */
  expectToGoOn: ({ database, warm, lake }, use) =>
    use(async () => {
      await database.run("UPDATE dbo.t SET v = v + 1 WHERE id = 2");
      expect((await warm.tick())["dbo.t"]).toMatchObject({ outcome: "changed", backlog: 0 });
      expect(await lake.rows("dbo.t")).toEqual(await database.query("SELECT * FROM dbo.t ORDER BY id"));
    }),
});

test("it builds on another process's compaction", async ({ tidemark, expectToGoOn, lake }) => {
  await tidemark("maintain");
  expect((await lake.delta("dbo.t")).files).toHaveLength(1);
  await expectToGoOn();
});

test("it builds on another process's sync, whose summary was lost", async ({ database, sync, expectToGoOn, lake }) => {
  const summary = join(lake.folder, "summary.json");
  const outdated = await readFile(summary);
  await database.run("DELETE dbo.t WHERE id = 1");
  await sync();
  await writeFile(summary, outdated);
  await expectToGoOn();
});

test("it makes a deleted Delta table again", async ({ expectToGoOn, lake }) => {
  await rm(lake.path("tables", "dbo.t"), { recursive: true });
  await expectToGoOn();
});

test("it finishes a rebuild whose process has died", async ({ store, tidemark, expectToGoOn, lake }) => {
  const summary = join(lake.folder, "summary.json");
  const before = await readFile(summary);
  store.after("overwrite", /delta-rebuild/, () => Promise.reject(new Error("killed")));
  await tidemark("replay", "dbo.t", "--rebuild");
  await writeFile(summary, before);
  const requests = async () => (await lake.files()).filter((path) => path.includes("delta-rebuild"));
  expect(await requests()).toHaveLength(1);
  await expectToGoOn();
  expect(await requests()).toEqual([]);
});

test("it brings back no row that another process has erased", async ({ database, tidemark, expectToGoOn, lake }) => {
  await database.run("DELETE dbo.t WHERE id = 3");
  expect(await tidemark("erase", "dbo.t", "--key", "id=3", "--yes")).toMatchObject({ status: 0 });
  for (let id = 4; id < 13; id++) {
    await database.run(`INSERT dbo.t VALUES (${id}, 0, 'new')`);
    await expectToGoOn();
  }
  expect(await filesHolding(lake.root, "secret")).toEqual([]);
});

test("its next tick forgets the rows that another process has erased", async ({ database, tidemark, warm, lake }) => {
  const files = await Promise.all(
    (await lake.delta("dbo.t")).files.map(async ({ path }) => ({
      path: relative(lake.root, path),
      bytes: (await stat(path)).size,
    })),
  );
  const held = () => files.filter((file) => heldFile(warm.app.lake.held, file));
  await warm.tick();
  expect(held()).toHaveLength(2);
  await database.run("DELETE dbo.t WHERE id = 3");
  await tidemark("erase", "dbo.t", "--key", "id=3", "--yes");
  await tidemark("sync");
  expect((await warm.tick())["dbo.t"]).toMatchObject({ outcome: "idle" });
  expect(held()).toEqual([]);
});

test("its verification reads the files that are stored", async ({ warm, lake }) => {
  const [{ path: file }] = (await lake.delta("dbo.t")).files;
  await writeFile(file, Buffer.alloc((await readFile(file)).length));
  expect(await verify(warm.app, {})).toMatchObject([{ error: { code: "DELTA_LOG_DAMAGED" } }]);
});
