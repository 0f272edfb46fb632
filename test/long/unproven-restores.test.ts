import { expect } from "vitest";
import { openSession } from "../harness/database.ts";
import { test } from "../sync/without-fork.ts";

test("a restore that no checkpoint shows is mended within a day, and status says why", async ({
  database,
  commit,
  wait,
  sync,
  tidemark,
  lake,
}) => {
  await database.run("EXEC standin.behave 'checkpointMinutes', 100000");
  const restore = await database.backUp();
  await commit("UPDATE dbo.t SET v = 2");
  await restore();
  await commit("INSERT dbo.other VALUES (0)");
  await wait(24 * 60);
  await sync("dbo.t");
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 1 }]);
  expect((await tidemark("status", "dbo.t")).stdout).toContain("did not rule out a restore");
});

test("a restore whose commits were cleaned up before any sync saw them is mended", async ({
  database,
  commit,
  wait,
  sync,
  lake,
}) => {
  const restore = await database.backUp();
  await commit("UPDATE dbo.t SET v = 2");
  await restore();
  await wait(1);
  await database.run("INSERT dbo.other VALUES (0)");
  await wait(49 * 60);
  await sync("dbo.t");
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 1 }]);
});

test("a copy that was written to before it took the database's place is mended in the next sync", async ({
  database,
  env,
  configure,
  sync,
  lake,
}) => {
  await configure({ "dbo.t": {} });
  const inDatabase = (text, name) => text.replace(`Database=${database.name}`, `Database=${name}`);
  const name = `${database.name}Copy`;
  const master = await openSession(inDatabase(database.connectionString, "master"));
  await master.run(`BACKUP DATABASE ${database.name} TO DISK = 'copy'; RESTORE DATABASE ${name} FROM DISK = 'copy';`);
  const copy = await openSession(inDatabase(database.connectionString, name));
  // Both get the same version, and the copy gets it first.
  await copy.run("UPDATE dbo.t SET v = 3; CHECKPOINT;");
  await database.run("UPDATE dbo.t SET v = 2");
  await sync();

  env.TIDEMARK_SQL = inDatabase(env.TIDEMARK_SQL, name);
  await sync();
  await Promise.all([copy.close(), master.close()]);
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 3 }]);
});

test("a manifest carries only so many commits that wait for a checkpoint, and a verification stands for the rest", async ({
  database,
  commit,
  wait,
  sync,
  lake,
  verifications,
}) => {
  await database.run("EXEC standin.behave 'checkpointMinutes', 100000");
  for (let count = 0; count < 70; count++) await commit("UPDATE dbo.t SET v += 1");
  expect((await lake.manifests("dbo.t")).at(-1).state.seen.map(({ anchor }) => anchor.split("@").length - 1)).toEqual([
    64,
  ]);
  await database.run("CHECKPOINT");
  for (let day = 0; day < 3; day++) {
    await wait(24 * 60);
    await sync("dbo.t");
  }
  expect(await verifications()).toBe(1);
});

test("a verification blames no row on the lake when a copy takes the database's place meanwhile", async ({
  database,
  store,
  wait,
  tidemark,
}) => {
  const { name } = database;
  const master = await openSession(database.connectionString.replace(`Database=${name}`, "Database=master"));
  await master.run(`BACKUP DATABASE ${name} TO DISK = '${name}'`);
  await wait(1);
  await database.run("UPDATE dbo.t SET v = 2");
  // The source's rows have been read by then. The copy knows nothing of the change that would excuse them.
  store.after("read", /tables\/dbo\/t\/.*parquet/, async () => {
    await master.run(`ALTER DATABASE ${name} SET SINGLE_USER WITH ROLLBACK IMMEDIATE; DROP DATABASE ${name};
      RESTORE DATABASE ${name} FROM DISK = '${name}'`);
  });
  const { json } = await tidemark("verify", "dbo.t", "--json");
  await master.close();
  expect([store.waiting(), json.tables[0]]).toMatchObject([0, { error: { code: "SYNC_NEEDED" } }]);
});
