import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect } from "vitest";
import { test } from "../harness/scenario.ts";
import { customers } from "../registry/fixture.ts";
import { buildRelease, runRelease } from "./released.ts";

beforeAll(buildRelease, 600_000);

const withoutHashes = async (folder: string) =>
  (await readdir(folder)).map((name) => name.replace(/__[0-9a-f]{10}$/, "")).sort();

test("new tables in other scripts get folders that a person can tell apart", async ({ database, sync, lake }) => {
  const readable = {
    CRONUS$Sales: "CRONUS_Sales",
    Größe: "Grosse",
    客户: "KeHu",
    Πελάτες: "Pelates",
    Заказы: "Zakazy",
    고객: "GoGaeg",
    データ: "deta",
    עיר: "yr",
  };
  for (const name of Object.keys(readable)) await database.run(customers(`dbo.[${name}]`));
  await sync();
  expect(await withoutHashes(join(lake.folder, "tables", "dbo"))).toEqual(Object.values(readable).sort());
});

test("the folders of version 0.1.0 keep their names until `as` moves them", async ({
  database,
  appUser,
  env,
  folder,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  await database.run(`CREATE SCHEMA [Продажи]\nGO\n${customers("[Продажи].[Заказы]")}`);
  await appUser.updateGrants();
  expect(await runRelease(["sync"], { cwd: folder, env })).toMatchObject({ status: 0 });
  const [schema] = await readdir(join(lake.folder, "tables"));
  const tables = join(lake.folder, "tables", schema);

  await database.run(`${customers("[Продажи].[Счета]")} UPDATE [Продажи].[Заказы] SET v = 2`);
  expect(Object.values(await sync()).map(({ outcome }) => outcome)).toEqual(["changed", "loaded"]);
  expect(await withoutHashes(tables)).toEqual(["Scheta", "x"]);

  await configure({ "*": {}, Заказы: { as: "Orders" } });
  await tidemark("approve", "--yes");
  await sync();
  expect(await withoutHashes(tables)).toEqual(["Orders", "Scheta"]);
  expect(await lake.changes(`${schema}.Orders`)).toMatchObject([{ v: 1 }, { v: 2 }]);
  expect((await tidemark("replay", "Заказы", "--rebuild")).status).toBe(0);
  expect(await lake.rows(`${schema}.Orders`)).toMatchObject([{ v: 2 }]);
});
