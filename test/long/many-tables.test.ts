import { expect } from "vitest";
import { asAdministrator, trackedTable } from "../harness/scenario.ts";
import { test as scenario } from "./statement-texts.ts";

// Granting rights on thousands of tables takes the stand-in minutes.
const test = scenario.extend(asAdministrator);

const namesUpTo = (length: number) => Array.from({ length }, (_, index) => `dbo.t${index}`);

test("a second busy poll of 300 tables sends no text that the first did not", async ({ database, sync, newTexts }) => {
  const names = namesUpTo(300);
  await database.run(
    names.map((name) => `${trackedTable(name, "id int PRIMARY KEY, v int")} INSERT ${name} VALUES (1, 1);`).join(""),
  );
  await sync();
  const changeAndSync = async (changed) => {
    await database.run(changed.map((name) => `UPDATE ${name} SET v += 1;`).join(""));
    expect(Object.values(await sync()).filter(({ outcome }) => outcome === "changed")).toHaveLength(changed.length);
  };

  await changeAndSync(names);
  expect(newTexts().length).toBeGreaterThan(300);
  await changeAndSync(names.filter((_, index) => index % 7 === 0));
  expect(newTexts()).toEqual([]);
});

test("the loads of small tables share their looks at the catalog", async ({ database, sync, lake }) => {
  const names = namesUpTo(32);
  await database.run(
    names.map((name) => `${trackedTable(name, "id int PRIMARY KEY")} INSERT ${name} VALUES (1);`).join(""),
  );
  await database.run("EXEC standin.reset_counters");
  await sync();
  // By itself, a table takes five for its rows and its first window, and four to check those.
  expect((await database.query("EXEC standin.counters"))[0].roundTrips).toBeLessThan(9 * names.length);
  expect(await lake.count("dbo.t31")).toBe(1);
});

test("while nothing commits, a poll asks no table for changes", async ({ database, configure, sync }) => {
  const names = [...namesUpTo(3), "dbo.other"];
  await database.run(names.map((name) => trackedTable(name, "id int PRIMARY KEY")).join(""));
  await configure({ "dbo.t*": {} });
  await sync();
  await database.run("INSERT dbo.t0 VALUES (1)");
  await sync();
  await database.run("EXEC standin.reset_counters");
  await sync();
  const rowsWhenQuiet = (await database.query("EXEC standin.counters"))[0].rowsSent;
  await database.run("INSERT dbo.other VALUES (1); EXEC standin.reset_counters");
  await sync();
  // One answer for each table.
  expect((await database.query("EXEC standin.counters"))[0].rowsSent).toBeGreaterThanOrEqual(rowsWhenQuiet + 3);
  await database.run("INSERT dbo.t1 VALUES (1)");
  expect((await sync())["dbo.t1"]).toMatchObject({ outcome: "changed", rows: 1 });
});

test("an idle poll of one chosen table beside 3,000 others transfers none of their columns", async ({
  database,
  configure,
  sync,
}) => {
  const columns = "id int PRIMARY KEY, a int, b int";
  await database.run(`${trackedTable("dbo.chosen", columns)} INSERT dbo.chosen (id) VALUES (1);`);
  await configure({ "dbo.chosen": { exclude: ["b"] } });
  await sync();
  const idlePoll = async () => {
    await database.run("EXEC standin.reset_counters");
    expect(Object.values(await sync())).toMatchObject([{ outcome: "idle" }]);
    return (await database.query("EXEC standin.counters"))[0];
  };

  const alone = await idlePoll();
  await database.run(
    namesUpTo(3000)
      .map((name) => trackedTable(name, columns))
      .join(""),
  );
  // One row for each name.
  expect(await idlePoll()).toMatchObject({ rowsSent: alone.rowsSent + 3000, roundTrips: alone.roundTrips });
});
