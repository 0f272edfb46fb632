import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { trackedTable } from "../harness/tracked-table.ts";
import { accent, dim, heading, say, showProgress } from "./screen.ts";
import type { Stage } from "./stage.ts";
import { placeOrder } from "./story.ts";
import { makeTrouble, troubles } from "./trouble.ts";

const tickSeconds = 5;

/** The most new rows that each table gets between two ticks. */
const busyTables = { Payment: 100, Shipment: 60, Review: 15, Refund: 4 };

/** Keeps the shop busy and the timer firing, until the process is interrupted. */
export async function serve(stage: Stage) {
  const { host, database } = stage;
  await makeTrouble(stage);
  for (const name of Object.keys(busyTables)) {
    await database.run(trackedTable(`dbo.${name}`, "ID int IDENTITY PRIMARY KEY, CustomerID int, Amount money"));
  }
  heading("···", "Live");
  say(...troubles.map((line, index) => `${index > 0 ? "    " : "  "}${line}`), "");
  say(`  The shop stays busy, with a tick every ${tickSeconds} seconds. Open the status page:`, "");
  say(`    ${accent(`${host.url}/api/page?code=${host.functionKey}`)}`, "", dim("  Ctrl-C ends the demo."), "");

  async function keepTicking() {
    let [{ lastOrder }] = await database.query("SELECT MAX(ID) AS lastOrder FROM dbo.Orders");
    for (let ticks = 1; ; ticks++) {
      const orders = Array.from({ length: randomInt(60) }, () => placeOrder(++lastOrder));
      await database.run([...orders, someBusiness()].join(";\n"));
      const { error } = await host.fireTimer();
      if (error) throw new Error(error);
      showProgress(`Tick ${ticks}`);
      await sleep(tickSeconds * 1000);
    }
  }
  // Apart from the timer, as in Azure, so that a reload holds up no tick.
  async function keepWorking() {
    for (;;) await Promise.all([host.drainQueues(), sleep(500)]);
  }
  await Promise.all([keepTicking(), keepWorking()]);
}

function someBusiness() {
  const sale = () => `(${randomInt(1, 80)}, ${randomInt(500, 20_000) / 100})`;
  const inserts = Object.entries(busyTables).map(
    ([name, most]) => `INSERT dbo.${name} VALUES ${Array.from({ length: randomInt(most) + 1 }, sale)}`,
  );
  return [
    ...inserts,
    `UPDATE dbo.Customer SET PhoneNumber = N'555-${randomInt(10_000)}' WHERE CustomerID <= ${randomInt(1, 80)}`,
    `UPDATE dbo.Product SET Stock = ${randomInt(50)} WHERE ID = 1`,
  ].join(";\n");
}
