import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { filesIn } from "../../lib/core/store.ts";
import { duck } from "../harness/lake-reader.ts";
import { trackedTable } from "../harness/tracked-table.ts";
import type { Stage } from "./stage.ts";

export const troubles = [
  "Two tables are in trouble, so that you can see what that looks like:",
  "dbo.Invoice   someone has edited its file in the lake. Press Repair to mend it.",
  "dbo.Voucher   someone has turned its Change Tracking off.",
];

export async function makeTrouble({ host, database, store, folder }: Stage) {
  await database.run(`${trackedTable("dbo.Invoice", "ID int PRIMARY KEY, Total int")}
    ${trackedTable("dbo.Voucher", "ID int PRIMARY KEY")}
    INSERT dbo.Invoice VALUES (1, 120), (2, 80), (3, 45); INSERT dbo.Voucher VALUES (1)`);
  await host.fireTimer();
  await host.drainQueues();

  const edited = join(folder, "edited.parquet");
  await duck(`COPY (FROM (VALUES (1, 120), (2, 8), (9, 45)) AS rows(ID, Total)) TO '${edited}' (FORMAT parquet)`);
  const { path } = (await filesIn(store, "Shop/tables/dbo/Invoice")).find(({ path }) => path.endsWith(".parquet"));
  await store.overwrite(path, await readFile(edited));
  await host.fetch("/api/verify", { method: "POST", body: JSON.stringify({ table: "dbo.Invoice" }) });
  await host.drainQueues();

  await database.run("ALTER TABLE dbo.Voucher DISABLE CHANGE_TRACKING");
}
