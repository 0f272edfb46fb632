import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { openApp } from "../../lib/commands/app.ts";
import { createDatabase } from "../harness/database.ts";
import { trackedTable } from "../harness/scenario.ts";
import { startServer } from "../harness/sqlserver/server.ts";

// The source behind the frozen lakes. With its clock and seed fixed, it has the same identity every time it is played.

const nowMs = Date.parse("2027-01-01T00:00:00Z");
const fill = (table: string) => `INSERT ${table} (id) SELECT value FROM GENERATE_SERIES(1, 9)`;

/** Each step is T-SQL, then the sync that followed it when the lake was written. */
export const history: { sql: string; sync?: string; isCutShort?: boolean }[] = [
  { sql: trackedTable("dbo.Settled", "id int PRIMARY KEY, amount decimal(9, 2), at datetimeoffset(7), gone int") },
  { sql: fill("dbo.Settled"), sync: "dbo.Settled" },
  { sql: `TRUNCATE TABLE dbo.Settled; ${fill("dbo.Settled")}`, sync: "dbo.Settled" },
  { sql: "ALTER TABLE dbo.Settled DROP COLUMN gone", sync: "dbo.Settled" },
  // Enough commits for a checkpoint.
  ...Array.from({ length: 9 }, (_, step) => ({
    sql: `UPDATE dbo.Settled SET amount = ${step}.25, at = '2024-06-01 12:00:00.1234567 +05:30' WHERE id = ${1 + (step % 2)}`,
    sync: "dbo.Settled",
  })),
  {
    sql: `${trackedTable("dbo.Paging", "id varchar(9) PRIMARY KEY, v int")} ${fill("dbo.Paging")}`,
    sync: "dbo.Paging",
  },
  { sql: "UPDATE dbo.Paging SET v = 1", sync: "dbo.Paging", isCutShort: true },
  {
    sql: `${trackedTable("dbo.Loading", "id int PRIMARY KEY")} ${fill("dbo.Loading")}`,
    sync: "dbo.Loading",
    isCutShort: true,
  },
];

/** An empty source, and the app with its lake in `folder`. */
export async function openFrozenWorld(folder: string, port = 0) {
  // Transaction ids also count Tidemark's own reads, so the commit table would show another history each time.
  const server = await startServer({ port, clock: () => nowMs, seed: 1, restoreProbes: "denied" });
  const database = await createDatabase({ name: "Frozen", port: server.port });
  const tables = { "dbo.*": { rangeRows: 2 }, "dbo.Se*": { rangeRows: 100 } };
  await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources: { Frozen: { tables } } }));
  const env = { TIDEMARK_SQL: database.connectionString, TIDEMARK_LAKE: join(folder, "lake") };
  const app = await openApp(env, {
    cwd: folder,
    runtime: { nowMs: () => nowMs, newId: randomUUID, sleep: async () => {} },
  });
  async function close() {
    await app.close();
    await database.close();
    await server.close();
  }
  return { database, app, close, port: server.port };
}
