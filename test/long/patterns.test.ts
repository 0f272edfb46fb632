import { expect } from "vitest";
import { test as scenario, trackedTable } from "../harness/scenario.ts";

const test = scenario.extend({
  /** Gives each table's outcome, by name. */
  outcomes: async ({ database, tidemark }, use) => {
    await database.run(["a1", "a2", "b"].map((name) => trackedTable(`dbo.${name}`, "id int PRIMARY KEY")).join(""));
    await use(async (...args: string[]) => {
      const { json, status } = await tidemark(...args, "--json");
      return { status, ...Object.fromEntries(json.tables.map((it) => [it.table, it.error?.code ?? it.outcome])) };
    });
  },
});

const both = (outcome: string) => ({ status: 0, "dbo.a1": outcome, "dbo.a2": outcome });

test("a pattern takes its tables and no others, also before their first sync", async ({ outcomes }) => {
  expect(await outcomes("pause", "a*")).toEqual(both("paused"));
  expect(await outcomes("sync")).toEqual({ ...both("paused"), "dbo.b": "loaded" });
  expect(await outcomes("resume", "dbo.a*")).toEqual(both("resumed"));
  expect(await outcomes("sync", "dbo.a*")).toEqual(both("loaded"));
  expect(await outcomes("replay", "dbo.a*", "--reload")).toEqual(both("reloaded"));
  expect(await outcomes("replay", "dbo.a*", "--rebuild")).toEqual(both("rebuilt"));
  expect(await outcomes("replay", "dbo.a*", "--from-version", "0")).toEqual(both("idle"));
  expect(await outcomes("verify", "dbo.a*")).toEqual(both("equal"));
});

test("a table that refuses holds up no other, and the time limit holds", async ({ outcomes, tidemark }) => {
  await outcomes("sync");
  await outcomes("pause", "dbo.a1");
  const replayed = await outcomes("replay", "dbo.a*", "--reload");
  expect(replayed).toEqual({ status: 1, "dbo.a1": "TABLE_PAUSED", "dbo.a2": "reloaded" });
  expect((await tidemark("replay", "dbo.*", "--rebuild", "--max-seconds", "0")).stdout).toContain("dbo.b not begun");
});

test("a pattern that matches nothing is an error in every command", async ({ outcomes, tidemark }) => {
  await outcomes("sync");
  const plain = ["sync", "plan", "status", "verify", "maintain", "pause", "resume", "approve", "remove"];
  for (const args of [...plain.map((it) => [it]), ["replay", "--reload"], ["replay", "--rebuild"]]) {
    const { status, stderr } = await tidemark(...args, "dbo.x*");
    expect([status, stderr], args.join(" ")).toEqual([2, expect.stringContaining("There is no table dbo.x*")]);
  }
  expect((await tidemark("doctor", "--force", "dbo.x*")).status).not.toBe(0);
});
