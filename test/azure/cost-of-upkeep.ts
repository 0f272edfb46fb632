// Counts the storage requests for a table that changes in every tick, day by day, until its vacuum has a week to delete.
import { randomUUID } from "node:crypto";
import { openApp } from "../../lib/commands/app.ts";
import { sync } from "../../lib/commands/sync.ts";
import { tickLimits } from "../../lib/core/budget.ts";
import { minuteMs, noDeadline } from "../../lib/core/runtime.ts";
import { countingStore } from "../harness/counting-store.ts";
import { createDatabase } from "../harness/database.ts";
import { memoryStore } from "../harness/memory-store.ts";
import { trackedTable } from "../harness/tracked-table.ts";

const ticksPerDay = 288;
const kinds = { read: "reads", delete: "deletes" };

const database = await createDatabase();
await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v int"));
await database.run("INSERT dbo.t SELECT value, 0 FROM GENERATE_SERIES(1, 500)");
let aheadMs = 0;
const runtime = { nowMs: () => Date.now() + aheadMs, newId: randomUUID, sleep: async () => {} };
const store = countingStore(memoryStore(runtime.nowMs));
const app = await openApp({ TIDEMARK_SQL: database.connectionString }, { store, runtime });
await sync(app);

for (let day = 1, n = 0; day <= 9; day++) {
  store.reset();
  for (; n < day * ticksPerDay; n++) {
    await database.run(`EXEC standin.advance_clock 5; UPDATE dbo.t SET v = v + 1 WHERE id % 50 = ${n % 50}`);
    aheadMs += 5 * minuteMs;
    const [{ ref, backlog, error }] = (await sync(app, { budget: { ...tickLimits, deadline: noDeadline } })).tables;
    if (error) throw new Error(error.message);
    // As a worker's turn does.
    if (backlog > 0) await sync(app, { tables: [ref], takesRounds: false });
  }
  // The others are the tick's own, however many tables have changed.
  const own = store.requests.filter(({ path }) => path.includes("/dbo/t"));
  const totals = { reads: 0, writes: 0, deletes: 0 };
  for (const { kind } of own) totals[kinds[kind] ?? "writes"]++;
  const means = Object.entries(totals).map(([unit, sum]) => `${(sum / ticksPerDay).toFixed(2)} ${unit}`);
  console.log(`one busy table on day ${day}: ${means.join(", ")}`);
}
process.exit();
