// The installed `tidemark serve`, through a large load, a kill, an outage and many ticks.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { listen } from "../azure/proxies.ts";
import { createDatabase, standInConnectionString, type TestDatabase } from "../harness/database.ts";
import { LakeReader } from "../harness/lake-reader.ts";
import { type Served, startServe } from "../harness/serve.ts";
import { createEngine } from "../harness/sqlserver/server.ts";
import { trackedTable } from "../harness/tracked-table.ts";

const { rows, rangeRows, smallTables, ticks } = process.env.TIDEMARK_TEST_FULL_SIZE
  ? { rows: 10_000_000, rangeRows: 250_000, smallTables: 50, ticks: 2000 }
  : { rows: 400_000, rangeRows: 20_000, smallTables: 10, ticks: 400 };

const small = Array.from({ length: smallTables }, (_, n) => `dbo.small${n}`);
const megabytes = (bytes: number) => (bytes / 1e6).toFixed(1);

interface Trial {
  database: TestDatabase;
  lake: LakeReader;
  setDown(isDown: boolean): void;
  start(settings?: object): Promise<Served>;
}

/** `cwd` is where the package is installed. */
export async function checkServe(cwd: string) {
  const { ownPort, tidemarksPort, setDown, close } = await startSource();
  const database = await createDatabase({ port: ownPort });
  await database.run(`EXEC standin.fill_customers ${rows}; ALTER TABLE dbo.Customer ENABLE CHANGE_TRACKING`);
  for (const name of small) {
    await database.run(`${trackedTable(name, "id int PRIMARY KEY, v int")} INSERT ${name} VALUES (1, 0)`);
  }
  const env = {
    TIDEMARK_SQL: `${standInConnectionString(tidemarksPort)};Database=${database.name}`,
    TIDEMARK_LAKE: join(cwd, "served"),
    TIDEMARK_CONFIG: join(cwd, "served.yaml"),
  };
  const sources = { [database.name]: { tables: { "dbo.*": { rangeRows } } } };
  await writeFile(env.TIDEMARK_CONFIG, JSON.stringify({ sources }));

  const installed = join(cwd, "node_modules", ".bin", "tidemark");
  const command = ["--expose-gc", "--import", new URL("memory-probe.mjs", import.meta.url).href, installed];
  const started: Served[] = [];
  const start = async (settings = {}) => {
    started.push(await startServe({ cwd, command, env: { ...env, ...settings } }));
    return started.at(-1);
  };
  const trial = { database, lake: new LakeReader(env.TIDEMARK_LAKE, database.name), setDown, start };
  try {
    await checkLoad(trial);
    await checkMemory(trial);
    // It exits with 1 if a table differs.
    await promisify(execFile)(process.execPath, [installed, "verify"], { cwd, env });
    console.log("serve: every table equals the source");
  } finally {
    await Promise.all(started.map((served) => served.stop("SIGKILL")));
    await database.close();
    close();
  }
}

async function checkLoad({ database, lake, setDown, start }: Trial) {
  const everySecond = { TIDEMARK_SCHEDULE: "* * * * * *" };
  // One range gets no answer, so that on no machine is the load over before the trouble comes.
  const holdOneRange = () => database.run("EXEC standin.stall_after 5000, @containing = 'FROM [dbo].[Customer]'");
  const statusOf = async (served: Served) =>
    (await served.get("/api/status")).tables.find(({ table }) => table === "dbo.Customer");
  const waitsMs: number[] = [];

  /** Changes every table. The second tick to end after that is the first that must have seen it. */
  async function changeAll(served: Served) {
    const value = waitsMs.length + 1;
    await database.run(small.map((name) => `UPDATE ${name} SET v = ${value};`).join(""));
    await database.run(`UPDATE dbo.Customer SET City = N'Moved' WHERE CustomerID = ${value}`);
    const [sinceMs, before] = [Date.now(), served.ticks().length];
    await served.until(() => served.ticks().length >= before + 2);
    waitsMs.push(Date.now() - sinceMs);
    for (const name of small) assert.deepEqual(await lake.rows(name), [{ id: 1, v: value }], name);
  }

  async function keepFreshUntil(served: Served, share: number) {
    await served.until(async () => (await database.query("EXEC standin.counters"))[0].pendingFaults === 0, 100);
    do await changeAll(served);
    while ((await statusOf(served)).load.rows < rows * share);
    assert.deepEqual(errorsOf(served), []);
  }

  await holdOneRange();
  const killed = await start(everySecond);
  await killed.until(() => killed.ticks().length);
  await keepFreshUntil(killed, 0.25);
  const { load } = await statusOf(killed);
  await killed.stop("SIGKILL");

  await holdOneRange();
  const served = await start(everySecond);
  assert.ok((await statusOf(served)).load.rows >= load.rows, "the load goes on from its last commit");
  await keepFreshUntil(served, 0.5);

  const loadedAtOutage = (await statusOf(served)).load.rows;
  setDown(true);
  await served.until(async () => (await served.get("/health")).code === "SQL_UNREACHABLE", 100);
  assert.ok((await (await served.fetch("/metrics")).text()).includes('small0",state="failed"} 1'), "the outage shows");
  setDown(false);
  await served.until(async () => (await served.get("/health")).state === "ok", 100);
  do await changeAll(served);
  while ((await statusOf(served)).state !== "current");

  assert.deepEqual([...new Set(errorsOf(served).map(({ code }) => code))], ["SQL_UNREACHABLE"]);
  assert.equal((await statusOf(served)).generation, 1);
  assert.equal(await served.stop(), 0);
  assert.equal(await lake.count("dbo.Customer"), rows);
  const longestTickMs = Math.max(
    ...[killed, served].flatMap((it) =>
      it
        .ticks()
        .filter(({ failed }) => !failed)
        .map((tick) => tick.durationMs),
    ),
  );
  console.log(
    `serve: loaded ${rows} rows, through a kill at ${load.rows} and an outage at ${loadedAtOutage}. ` +
      `${smallTables} tables took each of ${waitsMs.length} changes within two ticks, ${Math.max(...waitsMs)} ms at most. ` +
      `The longest tick took ${longestTickMs} ms.`,
  );
}

/** In a new process, so that nothing which the load left behind can hide growth. */
async function checkMemory({ database, start }: Trial) {
  const served = await start();
  const samples = [];
  for (let tick = 1; tick <= ticks; tick++) {
    await database.run(`UPDATE ${small[tick % smallTables]} SET v = ${-tick}`);
    assert.equal((await served.tick()).outcome, "succeeded");
    if (tick % 20 === 0) for (const path of ["/metrics", "/api/status"]) await (await served.fetch(path)).text();
    if (tick % 200 > 0) continue;
    served.stop("SIGHUP");
    const { heapUsed, code, external, rss } = await served.until(
      () => served.events.filter(({ event }) => event === "memory")[samples.length],
    );
    samples.push({ data: heapUsed - code + external, rss });
    console.log(
      `serve: after ${tick} ticks, ${megabytes(heapUsed - code)} MB of objects, ${megabytes(code)} MB of compiled code, ${megabytes(external)} MB of buffers, ${megabytes(rss)} MB resident`,
    );
  }
  assert.deepEqual(errorsOf(served), []);
  assert.equal(await served.stop(), 0);
  // The compiler is still at work after 200 ticks, and the allocator keeps what it has had.
  const [first, last] = [samples[0], samples.at(-1)];
  assert.ok(last.data <= first.data * 1.05, "the objects and the buffers have not grown");
  assert.ok(last.data <= samples[(samples.length - 1) >> 1].data * 1.02, "nor have they in the second half");
  assert.ok(last.rss <= first.rss * 1.1, "resident memory has not grown");
}

function errorsOf({ events }: Served) {
  return events.flatMap(({ error }) => error ?? []);
}

/** A stand-in with two ports, of which Tidemark's can go down while the test's own stays up. */
async function startSource() {
  const engine = createEngine();
  const sockets = new Set();
  let isDown = false;
  const own = createServer({ noDelay: true }, engine.attach);
  const tidemarks = createServer({ noDelay: true }, (socket) => {
    if (isDown) return void socket.destroy();
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    engine.attach(socket);
  });
  return {
    ownPort: await listen(own),
    tidemarksPort: await listen(tidemarks),
    setDown(down: boolean) {
      isDown = down;
      if (isDown) for (const socket of sockets) socket.destroy();
    },
    close: () => [own, tidemarks].map((server) => server.close()),
  };
}
