// What the page says of a table or a source in trouble, against `tidemark serve`.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { duck } from "../harness/lake-reader.ts";
import { startReceiver } from "../notify/fixture.ts";
import { insertSeries } from "../sync/fixture.ts";
import { ask, button, click, expectAccessible, names, see, test, text } from "./status-page-fixture.ts";

const hourMs = 3_600_000;

test("a verification counts the changes that are still to come, and its result outlasts a reload", async ({
  create,
  serve,
  database,
}) => {
  await create(["t"], 1500);
  const { page, served } = await serve();
  await ask(page, "Pause");
  await see(page, "#notices", /dbo.t paused/);
  await database.run("UPDATE dbo.t SET v = 0 WHERE id <= 1200");
  await ask(page, "Verify");
  await see(page, "#notices", /1,200 changes still to come/);
  await page.reload();
  await see(page, "#notices", /1,200 changes still to come.*Press “Resume”/s);
  expect(await page.locator("#notices .good").count()).toBe(0);

  await served.post("/api/resume", { table: "dbo.t" });
  await served.tick();
  await click(page, "Refresh");
  await see(page, "#notices", /^Last verification/);
  await ask(page, "Verify");
  await see(page, "#notices", /The lake equalled the source: 1,500 rows verified/);
});

test("a table that differs needs attention, shows its keys to whoever may repair it, and is repaired", async ({
  create,
  serve,
  lake,
  open,
}) => {
  await create(["a", "t"]);
  const { page, served } = await serve();
  const [{ path }] = (await lake.delta("dbo.t")).files;
  await duck(`COPY (FROM (VALUES (1, 1), (2, 99)) AS rows(id, v)) TO '${path}' (FORMAT parquet)`);
  await click(page, "dbo.t");
  await ask(page, "Verify");
  await see(page, "#remarks", /Differs/);
  await page.reload();
  await see(page, "#remarks", /1 different.*different: id = 2.*Press “Repair”/s);
  expect([await names(page), await page.title()]).toEqual([["dbo.t", "dbo.a"], "(1) Tidemark"]);
  expect(await text(page, "#facts")).toMatch(/Last verified\n.*differs/);
  await expectAccessible(page);

  const reader = await open(`${served.url}/api/page?code=${served.keys.read}`);
  await see(reader, "#remarks", /1 different.*keys are shown only/s);
  expect(await reader.locator("#detail button:enabled:visible").count()).toBe(0);

  await ask(page, "Repair");
  await see(page, "#notices", /Repaired: 2 rows verified, 1 different/);
  expect([await text(page, "#remarks"), await page.title()]).toEqual(["", "Tidemark"]);
});

test("an empty lake shows why its source cannot be read", async ({ create, serve, env }) => {
  await create(["t"]);
  const { page, served } = await serve({ TIDEMARK_SQL: env.TIDEMARK_SQL.replace(/Password=/i, "Password=wrong") });
  const [{ error }] = (await served.get("/api/status")).errors;
  expect(await text(page, "#banners")).toContain("cannot be read: SQL_LOGIN_FAILED");
  expect(await text(page, "#banners")).toContain(error.remedy.replaceAll("`", ""));
  expect(await text(page, "main")).not.toContain("No tables yet");
});

test("a table that is stalled, behind or expiring says why, what will happen and what to check", async ({
  create,
  configure,
  serve,
  sync,
  tidemark,
  clock,
  database,
}) => {
  await create(["behind", "expiring", "catching"]);
  await configure({ "dbo.*": { rangeRows: 2 } });
  const { page } = await serve();
  await create(["stalled"], 40);
  const syncHoursAgo = (hours: number, ...args: string[]) => {
    clock.aheadMs = -hours * hourMs;
    return sync(...args);
  };
  await syncHoursAgo(41, "stalled", "--max-seconds", "0");
  await syncHoursAgo(47, "expiring");
  await tidemark("pause", "expiring");
  await syncHoursAgo(3, "behind", "catching");
  await database.run(insertSeries("dbo.catching", 3, 200));
  await syncHoursAgo(3, "catching", "--max-seconds", "0");

  await page.getByLabel("Needs attention").check();
  await click(page, "Refresh");
  for (const [table, words] of Object.entries({
    stalled: /Stalled.*no progress for 41 h.*Readers have no table.*Check that/s,
    behind: /Behind.*3 h ago, because no sync.*No change is lost.*Check that the schedule/s,
    catching: /Behind.*has not caught up.*Check that its runs/s,
    expiring: /Expiring.*clean up changes.*read again.*Press “Resume”, or lengthen/s,
  })) {
    await click(page, `dbo.${table}`);
    await see(page, "#remarks", words);
  }
  expect(await page.title()).toBe("(4) Tidemark");
});

test("it shows the sync point, failing notifications, the schedule, and what waits, with a button", async ({
  database,
  folder,
  serve,
  lake,
  create,
}) => {
  const receiver = await startReceiver();
  receiver.answer = () => 403;
  await create(["t", "daily"]);
  const tables = { "dbo.t": { exclude: ["v"] }, "dbo.daily": { every: "12h" } };
  await writeFile(
    join(folder, "tidemark.yaml"),
    JSON.stringify({ sources: { [database.name]: { notify: "HOOK", tables } } }),
  );
  const { page, served } = await serve({ HOOK: receiver.url });
  await database.run("ALTER TABLE dbo.t ADD passport int");
  await database.run("UPDATE dbo.t SET v = 5");
  await served.tick();
  await click(page, "Refresh");
  await see(page, "#banners", /Notifications for \w+ are failing: NOTIFY_REFUSED.*1 table is waiting/s);
  expect(await text(page, "#sync-points")).toMatch(/Newest sync point of \w+ \(change-tracking\): \d/);
  expect(await text(page, "#tables")).toMatch(/dbo.daily\s+Current\s+not due until/);

  await click(page, "Show what waits");
  await see(page, "#remarks", /Waiting for approval.*passport/s);
  const other = await served.post("/api/approve", { table: "dbo.t", only: ["Something else."] });
  expect(other.tables).toEqual([]);
  await page.getByLabel("Filter tables").fill("");
  await ask(page, "Approve");
  await button(page, "Approve…").waitFor({ state: "detached" });
  await ask(page, "Sync now");
  await see(page, "#notices", /Sync finished/);
  expect(Object.keys((await lake.rows("dbo.t"))[0])).toEqual(["id", "passport"]);
});
