import { existsSync, readdirSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { request } from "../../lib/commands/requests.ts";
import { sync } from "../../lib/commands/sync.ts";
import { verify } from "../../lib/commands/verify.ts";
import { unlimited } from "../../lib/core/budget.ts";
import { lakeFormat } from "../../lib/log/manifest.ts";
import { LakeReader } from "../harness/lake-reader.ts";
import { test } from "../harness/scenario.ts";
import { history, openFrozenWorld } from "./frozen-history.ts";

const frozenLake = (format: number | string) => `test/fixtures/lake-format-${format}`;
const formats = readdirSync("test/fixtures").flatMap((name) => /^lake-format-(\d+)$/.exec(name)?.[1] ?? []);

test.for(formats)("this version goes on from a lake of format %s, with no reload", async (format, { folder }) => {
  await cp(frozenLake(format), join(folder, "lake"), { recursive: true });
  const { database, app, close } = await openFrozenWorld(folder);
  for (const { sql } of history) await database.run(sql);
  await database.run("DELETE dbo.Settled WHERE id IN (1, 9)");

  expect((await sync(app)).tables).toMatchObject([
    { table: "dbo.Loading", outcome: "loaded", rows: 7 },
    { table: "dbo.Paging", outcome: "changed", rows: 7 },
    { table: "dbo.Settled", outcome: "changed", rows: 2 },
  ]);
  expect(await verify(app)).toMatchObject([9, 9, 7].map((rows) => ({ outcome: "equal", rows })));
  await request(app, "dbo.Settled", { kind: "rebuild" });
  const [first] = await new LakeReader(join(folder, "lake"), "Frozen").rows("dbo.Settled");
  expect(first).toMatchObject({ id: 2, amount: "7.25", at__100ns: 7, at__offset: 330 });
  await close();
});

test("the present format has a frozen lake (a new format's is written here, once)", async ({ folder }) => {
  const wasFrozen = existsSync(frozenLake(lakeFormat));
  if (!wasFrozen) {
    let port = 0;
    for (const [step, { sync: table, isCutShort = false }] of history.entries()) {
      // A sync's table variables use up object ids. Played anew for each, the source has the ids that it has above.
      const { database, app, close, ...world } = await openFrozenWorld(folder, port);
      port = world.port;
      for (const { sql } of history.slice(0, step + 1)) await database.run(sql);
      const budget = { ...unlimited, lanes: 1, deadline: { passed: () => isCutShort } };
      if (table) await sync(app, { tables: [table], budget });
      await close();
    }
    await cp(join(folder, "lake"), frozenLake(lakeFormat), { recursive: true });
  }
  expect(wasFrozen, `Commit ${frozenLake(lakeFormat)}.`).toBe(true);
});
