import { fork } from "node:child_process";
import { once } from "node:events";
import { totalmem } from "node:os";
import { createDatabase, type TestDatabase } from "../harness/database.ts";
import { duck } from "../harness/lake-reader.ts";
import type { Fill } from "./server.ts";
import { bundled } from "./set-up.ts";
import { type BenchColumn, type BenchTable, customer } from "./tables.ts";

export type Source = Awaited<ReturnType<typeof startSource>>;

export async function startSource() {
  const heap = `--max-old-space-size=${Math.floor((0.7 * totalmem()) / 2 ** 20)}`;
  // With less room, V8 marks the whole heap again for every few megabytes that are sent.
  const child = fork(await bundled("server.ts"), { execArgv: [heap, "--heap-growing-percent=300"] });
  const [{ port }] = await once(child, "message");

  async function ask(request: { fill?: Fill }): Promise<number> {
    child.send(request);
    const [{ cpuSeconds }] = await once(child, "message");
    return cpuSeconds;
  }

  /** Replaces the table's rows, unseen by any capture mode. */
  async function fill(database: TestDatabase, table: BenchTable, rows: number): Promise<void> {
    const pools = await Promise.all(table.columns.slice(1).map((column) => poolOf(column, rows)));
    await ask({ fill: { database: database.name, table: table.name, rows, pools } });
  }

  return {
    port: port as number,
    cpuSeconds: () => ask({}),
    close: () => child.disconnect(),
    fill,

    /** A new database that holds this table. */
    async databaseWith(table: BenchTable, rows: number, { isTracked = true } = {}): Promise<TestDatabase> {
      const database = await createDatabase({ port });
      if (table === customer) {
        await database.run(`EXEC standin.fill_customers ${rows}`);
      } else {
        const columns = table.columns.map(({ name, sqlType }) => `${name} ${sqlType}`);
        const key = table.columns.slice(0, table.keyLength ?? 1).map(({ name }) => name);
        await database.run(`CREATE TABLE dbo.${table.name} (${columns}, PRIMARY KEY (${key}))`);
        await fill(database, table, rows);
      }
      if (isTracked) await database.run(`ALTER TABLE dbo.${table.name} ENABLE CHANGE_TRACKING`);
      return database;
    },
  };
}

async function poolOf({ sqlType, value, period }: BenchColumn, rows: number) {
  const text = sqlType.startsWith("varbinary") ? `hex(${value})` : `(${value})::VARCHAR`;
  const pool = await duck(`SELECT ${text} AS text FROM range(${Math.min(period, rows + 1)}) AS _(n) ORDER BY n`);
  return pool.map(({ text }) => text as string | null);
}
