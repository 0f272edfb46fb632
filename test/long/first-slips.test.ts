// Slips of a first day with the command, the API and the page.
import { execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { trackedTable } from "../harness/scenario.ts";
import { ask, see, test, text } from "./status-page-fixture.ts";

test("a sync or a repair of a paused table is refused at once, and accepted after the resume", async ({
  create,
  serve,
}) => {
  await create(["t"]);
  const { served } = await serve();
  const post = async (path: string, more = {}) => {
    const headers = { "x-functions-key": served.keys.change };
    const body = JSON.stringify({ table: "dbo.t", ...more });
    const response = await fetch(`${served.url}/api/${path}`, { method: "POST", headers, body });
    return [response.status, (await response.json()).code];
  };
  await post("pause");
  expect(await post("sync")).toEqual([409, "TABLE_PAUSED"]);
  expect(await post("verify", { repair: true })).toEqual([409, "TABLE_PAUSED"]);
  expect(await post("verify")).toEqual([202, undefined]);
  await post("resume");
  expect(await post("sync")).toEqual([202, undefined]);
  // Its jobs would write to the lake while that is being deleted.
  await served.stop("SIGTERM");
});

test("the root leads to the page with its key, and a backtick in a name marks no code", async ({
  create,
  serve,
  open,
}) => {
  await create(["[a` (`b`)]"]);
  const { served } = await serve();
  const page = await open(`${served.url}/?code=${served.keys.change}`);
  await see(page, "#updated", /Updated/);
  expect(page.url()).not.toContain(served.keys.change);

  await ask(page, "Pause");
  await see(page, "#notices", /paused/);
  await ask(page, "Sync now");
  await see(page, "#notices", /TABLE_PAUSED/);
  expect(await text(page, "#notices")).toContain("dbo.a` (`b`) is paused, so nothing was changed.");
  expect(await text(page, "#notices")).toContain("Press “Resume”, and try again.");
});

test("a wrong option leads to the help that lists the right ones", async ({ tidemark }) => {
  const { stderr } = await tidemark("show", "dbo.t", "--at", "2027-03-01");
  const [, command] = /`tidemark (.*?)`/.exec(stderr);
  expect((await tidemark(...command.split(" "))).stdout).toContain("--as-of");
});

test("a file of keys with a title above its header erases nothing", async ({ database, tidemark, folder }) => {
  await database.run(trackedTable("dbo.t", "a varchar(9), b varchar(9), PRIMARY KEY (a, b)"));
  await database.run("INSERT dbo.t VALUES ('x', 'y'), ('y', 'x')");
  await tidemark("sync");
  await database.run("DELETE dbo.t WHERE a = 'x'");
  await tidemark("sync");
  const erase = async (content: string) => {
    await writeFile(join(folder, "keys.csv"), content);
    return tidemark("erase", "dbo.t", "--keys-from", "keys.csv", "--yes", "--json");
  };

  const refused = await erase("Requests,\nb,a\ny,x\n");
  expect([refused.status, refused.json.error.message]).toEqual([2, expect.stringContaining("Line 2")]);
  expect((await erase("b,a\ny,x\n")).json.tables).toMatchObject([{ outcome: "erased", keys: 1, keysInSource: 0 }]);
});

test.for(["Order Details", "CRONUS$Sales Line", 'it\'s `a` "b"'])(
  "a remedy for %s can be pasted into a shell",
  async (name, { database, tidemark }) => {
    await database.run(trackedTable(`dbo.[${name}]`, "id int PRIMARY KEY"));
    await tidemark("sync");
    await tidemark("pause", `dbo.[${name}]`);
    const { json } = await tidemark("replay", `dbo.[${name}]`, "--reload", "--json");
    const [, command] = /Run `tidemark (resume .*)`/.exec((json.error ?? json.tables[0].error).remedy);
    const words = execFileSync("sh", ["-c", `printf '%s\\n' ${command}`], { encoding: "utf8" });
    expect((await tidemark(...words.trim().split("\n"))).status).toBe(0);
    expect((await tidemark("replay", `dbo.[${name}]`, "--reload")).status).toBe(0);
  },
);

test("a key that may have a thousands separator erases nothing", async ({ database, tidemark, lake }) => {
  await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY")} INSERT dbo.t VALUES (2), (2000)`);
  await tidemark("sync");
  await database.run("DELETE dbo.t");
  await tidemark("sync");
  const { status, stdout, stderr } = await tidemark("erase", "dbo.t", "--key", "id=2.000", "--yes");
  expect([status > 0, stdout + stderr]).toEqual([true, expect.stringContaining("no thousands separator")]);
  expect(await lake.changes("dbo.t")).toHaveLength(4);
  expect((await tidemark("erase", "dbo.t", "--key", "id=2000", "--yes")).status).toBe(0);
  expect((await lake.changes("dbo.t")).filter(({ _op }) => _op === "S")).toMatchObject([{ id: 2 }]);
});

test("a mistyped table without its schema gets a suggestion", async ({ database, tidemark }) => {
  await database.run(trackedTable("dbo.Customer", "id int PRIMARY KEY"));
  expect((await tidemark("sync", "Custmer")).stderr).toContain("Did you mean Customer?");
});
