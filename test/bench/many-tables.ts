import { createDatabase } from "../harness/database.ts";
import { duck, LakeReader } from "../harness/lake-reader.ts";
import { withBlobLake } from "./blob-lake.ts";
import { type Job, pathOf, tidemark } from "./contestants.ts";
import { node } from "./measure.ts";
import type { Entry, Races } from "./race.ts";
import { bundled } from "./set-up.ts";

const names = Array.from({ length: 300 }, (_, index) => `dbo.T${index}`);
const rows = 100;
const latencyMs = 20;

export async function manyTables(races: Races): Promise<void> {
  const { port } = races.options.source;
  const database = await createDatabase({ port });
  for (const name of names) {
    await database.run(`CREATE TABLE ${name} (ID int PRIMARY KEY, Name nvarchar(50), Amount decimal(18,2))
      GO
      INSERT ${name} SELECT value, CONCAT(N'${name} ', value), value FROM GENERATE_SERIES(1, ${rows});
      ALTER TABLE ${name} ENABLE CHANGE_TRACKING`);
  }
  await database.run(`EXEC standin.latency ${latencyMs}`);

  const syncing = (before?: string): Entry => ({
    name: tidemark.name,
    async prepare(out) {
      if (before) await database.run(before);
      return tidemark.command({ port, database: database.name, out } as Job);
    },
    async judge(out) {
      const lake = new LakeReader(out, database.name);
      for (const name of names) {
        const line = "SELECT CONCAT(ID, Name, Amount) AS line FROM";
        const source = await database.query(`${line} ${name} ORDER BY ID`);
        const copy = await duck(`${line} ${await lake.relation(name)} ORDER BY ID`);
        if (JSON.stringify(source) !== JSON.stringify(copy)) return `WRONG: ${name}`;
      }
      return "exact";
    },
  });

  await withBlobLake(latencyMs, async (lake) => {
    const race = (what: string, entry: Entry) => races.run(`300 tables at 20 ms: ${what}`, rows, [entry]);
    const tenChanges = names.slice(0, 10).map((name) => `UPDATE ${name} SET Amount += 1 WHERE ID <= 10;`);
    await race("first load", lake.hosting(syncing()));
    await race("10 changed", lake.hosting(syncing(tenChanges.join("")), { continues: true }));
    await race("idle", lake.hosting({ ...syncing(), judge: undefined }, { continues: true }));
    const onTimer = (entry: Entry) => inFunctionsHost(lake.hosting(entry, { continues: true }));
    await race("10 changed, Functions timer", onTimer(syncing(tenChanges.join(""))));
    await race("idle, Functions timer", onTimer({ ...syncing(), judge: undefined }));
  });
  await database.close();
}

/** The same settings for a cold start of the function app and one tick. */
function inFunctionsHost(entry: Entry): Entry {
  return {
    ...entry,
    async prepare(out) {
      const { env } = await entry.prepare(out);
      return {
        argv: [...node, await bundled("one-tick.ts"), pathOf("../../dist/functions.js")],
        env: { ...env, AzureWebJobsStorage: env.TIDEMARK_STORAGE },
      };
    },
  };
}
