import { expect, onTestFinished, test } from "vitest";
import { chromiumPath, launchChromium } from "../harness/browser.ts";
import { startFunctionApp } from "../harness/function-app.ts";
import { customers, hidingSsn } from "../registry/fixture.ts";

async function withHeldBackColumn() {
  const app = await startFunctionApp(hidingSsn);
  onTestFinished(app.close);
  await app.database.run(customers());
  await app.host.fireTimer();
  await app.database.run("ALTER TABLE dbo.Customer ADD passport int");
  await app.host.fireTimer();
  return app;
}

test("a held-back column shows in the plan and the status, and is approved over HTTP", async () => {
  const app = await withHeldBackColumn();
  const waiting = [{ reason: "new-column", column: "passport" }];
  expect((await app.get("/status")).body.tables).toMatchObject([{ state: "current", waiting }]);
  expect((await app.get("/plan")).body.tables).toMatchObject([{ action: "verify", waiting }]);
  expect((await app.post("/approve", { table: "dbo.*" })).body.tables).toMatchObject([{ approved: waiting }]);
  expect((await app.get("/plan?table=Customer")).body.tables).toMatchObject([
    { action: "change-columns", gains: ["passport"], waiting: [] },
  ]);
  await app.host.fireTimer();
  expect(await app.lake.rows("dbo.Customer")).toEqual([{ id: 1, v: 1, passport: null }]);
});

test.skipIf(!chromiumPath)("the page shows that it waits", async () => {
  const [{ host }, browser] = await Promise.all([withHeldBackColumn(), launchChromium()]);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${host.url}/api/page?code=${host.functionKey}`);
  expect(await page.locator("#tables tr").first().textContent()).toContain("Waiting");
  expect(await page.locator("#remarks").textContent()).toContain("passport is held back");
});
