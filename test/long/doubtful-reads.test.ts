import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { startAzurite } from "../harness/azurite.ts";
import { runCommand } from "../harness/command.ts";
import { createDatabase } from "../harness/database.ts";
import { standInTest as test, trackedTable } from "../harness/scenario.ts";
import { startServer } from "../harness/sqlserver/server.ts";
import { swap } from "../sync/migration-fixture.ts";

const create = `${trackedTable("dbo.t", "id int PRIMARY KEY, v int, w int")} INSERT dbo.t VALUES (1, 10, 20);`;

const backUp = ({ name }) => `BACKUP DATABASE ${name} TO DISK = 'before.bak'`;

/** The stand-in's restore does not end connections by itself. */
async function restore(database) {
  await database.run(`RESTORE DATABASE ${database.name} FROM DISK = 'before.bak' WITH REPLACE`);
  await disconnect(database);
}

/** The second request lets Tidemark's pool hear of it. */
const disconnect = (database) => database.run("EXEC standin.disconnect\nGO\nSELECT 1");

test.for([
  { type: "int", v: 0, w: 1 },
  { type: "bit", v: false, w: true },
])(
  "a read is not committed if two $type columns swapped names before it, and swapped back before its check",
  async ({ type, v, w }, { database, store, sync, lake }) => {
    await database.run(trackedTable("dbo.t", `id int PRIMARY KEY, v ${type}, w ${type}`));
    await database.run("INSERT dbo.t VALUES (1, 0, 1)");
    store.after("createIfAbsent", /manifests/, () => database.run(swap("v", "w")));
    store.after("upload", /range-/, () => database.run(swap("v", "w")));
    await sync();
    expect(store.waiting()).toBe(0);
    expect(await lake.changes("dbo.t")).toMatchObject([{ _op: "S", v, w }]);
  },
);

test("a table that is altered during every read is loaded all the same", async ({ database, store, sync, lake }) => {
  await database.run(create);
  for (const n of [1, 2, 3, 4]) store.after("upload", /range-/, () => database.run(`CREATE INDEX i${n} ON dbo.t (v)`));
  await sync();
  expect([store.waiting(), await lake.rows("dbo.t")]).toEqual([1, [{ id: 1, v: 10, w: 20 }]]);
});

test.for([
  { when: "with time left", options: [] },
  { when: "past the deadline", options: ["--max-seconds", "0"] },
])(
  "a read is not committed if a restore has taken back what only that read has seen, $when",
  async ({ options }, { database, store, sync, lake }) => {
    await database.run(create);
    store.after("createIfAbsent", /manifests/, () => database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`));
    store.after("upload", /range-/, () => restore(database));
    await sync(...options);
    expect(store.waiting()).toBe(0);
    await sync();
    expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 10, w: 20 }]);
  },
);

test("a long read that stands despite a lost connection has its table verified", async ({
  database,
  store,
  sync,
  wait,
  lake,
}) => {
  await database.run(create);
  for (const trouble of [disconnect, restore])
    store.after("upload", /range-/, () => wait(1).then(() => trouble(database)));
  store.after("delete", /range-/, () => database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`));
  await sync();
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 11, w: 20 }]);
  await wait(25 * 60);
  await sync();
  expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 10, w: 20 }]);
});

test.for(["int", "bit"])(
  "a long read that stands although two %s columns swapped names has its table verified",
  async (type, { database, store, sync, wait, lake }) => {
    await database.run(trackedTable("dbo.t", `id int PRIMARY KEY, v ${type}, w ${type}`));
    await database.run("INSERT dbo.t VALUES (1, 0, 1)");
    const swapNames = () => database.run(swap("v", "w"));
    const values = async () => (await lake.rows("dbo.t")).map(({ v, w }) => [+v, +w]);
    store.after("upload", /range-/, () => wait(1).then(() => database.run("CREATE INDEX i ON dbo.t (id)")));
    store.after("delete", /range-/, swapNames);
    store.after("upload", /range-/, () => wait(1).then(swapNames));
    await sync();
    expect(store.waiting()).toBe(0);
    await wait(25 * 60);
    await sync();
    expect(await values()).toEqual([[0, 1]]);
  },
);

test("a verification does not lift the doubt about a read that came after its start", async ({
  database,
  store,
  sync,
  tidemark,
}) => {
  await database.run(create);
  await sync();
  store.before("read", /tables.*parquet/, async () => {
    await database.run("UPDATE dbo.t SET v = 11");
    // Each time that the read is discarded, its repeat loses a connection too.
    const trouble = () => disconnect(database).then(() => store.after("delete", /changes.*parquet/, trouble));
    store.after("upload", /changes.*parquet/, trouble);
    await sync();
  });
  await tidemark("verify", "--repair");
  expect((await tidemark("status", "dbo.t")).stdout).toContain("a connection was lost during a read");
});

test("a read is not committed if a restore has ended only a lane's connection", async ({
  database,
  env,
  folder,
  appUser,
}) => {
  const azurite = await startAzurite();
  const { port } = new URL(/BlobEndpoint=([^;]+)/.exec(azurite.connectionString)[1]);
  const troubles = [
    { at: /manifests.*1\.json/, action: () => database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`) },
    { at: /range-/, action: () => restore(database) },
  ];
  const proxy = createServer(async (incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    if (method === "PUT" && troubles[0]?.at.test(path)) await troubles.shift().action();
    const forward = request({ host: "127.0.0.1", port, method, path, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forward);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => azurite.close().finally(() => proxy.close()));
  await database.run(create);
  await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources: { [database.name]: { connections: 1 } } }));
  await appUser.updateGrants();

  const storage = azurite.connectionString.replace(`:${port}/`, `:${proxy.address().port}/`);
  const settings = { ...env, TIDEMARK_LAKE: "azure://lake", TIDEMARK_STORAGE: storage };
  const app = { cwd: folder, lanes: { threads: 2, fromRows: 0 }, isMainThreadALane: false };
  expect((await runCommand(["sync"], settings, app)).status).toBe(0);
  expect(troubles).toEqual([]);
  expect((await runCommand(["verify", "--json"], settings, app)).json.tables).toMatchObject([{ outcome: "equal" }]);
});

test("verify blames the lake for no row that a restore has taken back since it was read", async ({
  database,
  store,
  sync,
  tidemark,
}) => {
  await database.run(create);
  await sync();
  await database.run(`${backUp(database)}; UPDATE dbo.t SET v = 11`);
  store.before("read", /tables.*parquet/, () => restore(database));
  const { json } = await tidemark("verify", "--json");
  expect([store.waiting(), json.tables[0].outcome]).toEqual([0, "equal"]);
});

test("verify blames the lake for no columns that swapped names and swapped back", async ({
  database,
  store,
  sync,
  tidemark,
}) => {
  await database.run(create);
  await sync();
  store.before("read", /_delta_log/, () => database.run(swap("v", "w")));
  store.before("read", /tables.*parquet/, () => database.run(swap("v", "w")));
  const { json } = await tidemark("verify", "--json");
  expect([store.waiting(), json.tables[0].outcome]).toEqual([0, "equal"]);
});

describe("between two statements", () => {
  const actions = [];
  test.override({
    database: async ({ task: _ }, use) => {
      const server = await startServer({ profile: "azure-sql", beforeStatement: () => actions.shift()?.() });
      const database = await createDatabase({ port: server.port });
      await use(database);
      await database.close();
      await server.close();
    },
  });

  test("an added column is not taken for empty because another had its name for a moment", async ({
    database,
    store,
    sync,
    lake,
  }) => {
    await database.run(`${create} UPDATE dbo.t SET w = NULL`);
    await sync();
    await database.run("ALTER TABLE dbo.t ADD x int NULL DEFAULT 7 WITH VALUES");
    const swapNames = () => database.run(swap("w", "x"));
    store.before("read", /manifests/, () => swapNames().then(() => actions.push(undefined, swapNames)));
    await sync();
    expect([actions, await lake.rows("dbo.t")]).toEqual([[], [{ id: 1, v: 10, w: null, x: 7 }]]);
    expect((await lake.manifests("dbo.t")).map(({ kind }) => kind)).not.toContain("repair");
  });
});
