import { expect, onTestFinished } from "vitest";
import { openApp } from "../../lib/commands/app.ts";
import { minuteMs } from "../../lib/core/runtime.ts";
import { MemoryLeases, MemoryTaskBoard } from "../../lib/serve/in-memory.ts";
import { FanOut } from "../../lib/work/fan-out.ts";
import { work } from "../../lib/work/worker.ts";
import { moneyIn, test, transfer } from "../sync-points/fixture.ts";

test("a worker waits for another's closing round, however slow, and then takes its own", async ({
  database,
  load,
  env,
  folder,
  clock,
  lake,
}) => {
  await load();
  const leases = new MemoryLeases();
  const othersTurn = await leases.claimPlace(`round ${database.name}`, 1);
  const moneyWhileWaiting = [];
  async function sleep() {
    clock.aheadMs += minuteMs;
    if (moneyWhileWaiting.push(await moneyIn(lake)) === 3) await othersTurn.release();
  }
  const app = await openApp(env, { cwd: folder, runtime: { ...clock, sleep } });
  onTestFinished(() => app.close());
  const fanOut = new FanOut(app, { board: new MemoryTaskBoard(), leases, jobs: undefined, wake: async () => {} });

  await database.run(transfer("dbo.a", "dbo.b"));
  await fanOut.dispatch([{ ref: { source: database.name, table: { schema: "dbo", name: "a" } }, backlog: 1 }]);
  await work({ app, fanOut, onReport() {} }, database.name);
  expect([...moneyWhileWaiting, await moneyIn(lake)]).toEqual([1199, 1199, 1199, 1200]);
});
