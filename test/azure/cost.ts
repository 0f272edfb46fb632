// Measures the requests and the time of each kind of tick over 300 tables: the inputs of the cost in docs/azure.md.
import { BlobServiceClient } from "@azure/storage-blob";
import { startAzurite } from "../harness/azurite.ts";
import { createDatabase } from "../harness/database.ts";
import { startFunctionsHost } from "../harness/functions-host.ts";
import { sqlProxy, storageProxy } from "./proxies.ts";

const tables = Array.from({ length: 300 }, (_, n) => `dbo.t${n}`);
const busyTables = tables.slice(0, 10);
/** Two hours of the default schedule. */
const busyTicks = 24;

const [azurite, database] = await Promise.all([startAzurite(), createDatabase()]);
await BlobServiceClient.fromConnectionString(azurite.connectionString).createContainer("lake");
const requests: string[] = [];
const storage = await storageProxy(azurite.connectionString, (request) => requests.push(request));
const sql = await sqlProxy(database.connectionString);

for (const table of tables) {
  await database.run(`CREATE TABLE ${table} (id int PRIMARY KEY, v int); ALTER TABLE ${table} ENABLE CHANGE_TRACKING;
    INSERT ${table} SELECT value, 0 FROM GENERATE_SERIES(1, ${busyTables.includes(table) ? 5000 : 10})`);
}

let aheadMinutes = 0;
let host = await startHost();

await measure("first load", 1, tick);
await host.close();
await measure("idle, from a cold start", 5, async () => {
  host = await startHost();
  await host.fireTimer();
  await host.kill();
});
host = await startHost();
await tick();
await measure("idle", 10, tick);
await measure("10 tables with 100 updates each", busyTicks, async (n) => {
  await update(n);
  await tick();
});
await host.close();
await measure("the same, from a cold start", 10, async (n) => {
  await update(busyTicks + n);
  host = await startHost();
  await tick();
  await host.kill();
});
host = await startHost();
await wait(61);
await measure("hourly check of every table", 1, tick);
await wait(12 * 60);
await measure("quiet tables move their watermark", 1, tick);

await Promise.all([host.kill(), azurite.close()]);
process.exit();

function update(n: number) {
  return database.run(busyTables.map((table) => `UPDATE ${table} SET v = v + 1 WHERE id % 50 = ${n % 50};`).join(""));
}

function startHost() {
  const env = {
    TIDEMARK_SQL: sql.connectionString,
    TIDEMARK_LAKE: "azure://lake",
    TIDEMARK_STORAGE: storage.connectionString,
    AzureWebJobsStorage: storage.connectionString,
    NODE_OPTIONS: `--import=data:text/javascript,Date.now=(now=>()=>now()+${aheadMinutes * 60_000})(Date.now)`,
  };
  return startFunctionsHost({ env, queues: false });
}

async function tick() {
  const { error } = await host.fireTimer();
  if (error) throw new Error(error);
  if (requests.some((request) => request.startsWith("POST"))) await host.drainQueues();
}

async function wait(minutes: number) {
  await database.run(`EXEC standin.advance_clock ${minutes}`);
  aheadMinutes += minutes;
  await host.close();
  host = await startHost();
}

/** Records the mean of one tick, with the work that it hands to the queue. */
async function measure(name: string, ticks: number, run: (n: number) => Promise<void>) {
  const totals = { seconds: 0, roundTrips: -sql.counts.roundTrips, reads: 0, writes: 0, deletes: 0 };
  for (let n = 0; n < ticks; n++) {
    requests.length = 0;
    const startedMs = performance.now();
    await run(n);
    totals.seconds += (performance.now() - startedMs) / 1000;
    for (const request of requests) totals[kindOf(request)]++;
  }
  totals.roundTrips += sql.counts.roundTrips;
  const means = Object.entries(totals).map(([unit, sum]) => `${(sum / ticks).toFixed(2)} ${unit}`);
  console.log(`${name}: ${means.join(", ")}`);
}

/** Azure prices a listing as a write, and a delete is free. */
function kindOf(request: string) {
  if (request.startsWith("DELETE")) return "deletes";
  return /^(GET|HEAD) (?!.*comp=list)/.test(request) ? "reads" : "writes";
}
