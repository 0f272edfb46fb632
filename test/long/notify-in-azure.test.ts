import { expect, onTestFinished } from "vitest";
import { failures, test } from "../azure/cloud.ts";
import { chromiumPath, launchChromium } from "../harness/browser.ts";
import { call } from "../harness/function-app.ts";
import { trackedTable } from "../harness/scenario.ts";
import { changedIn, secret, startReceiver } from "../notify/fixture.ts";

test("a receiver that hangs holds up no worker, shows everywhere, and a worker's load is announced", async ({
  database,
  cloud,
}) => {
  const receiver = await startReceiver();
  await database.run(`${trackedTable("dbo.small", "id int PRIMARY KEY")} INSERT dbo.small VALUES (1)`);
  await cloud.configure({ notify: "HOOK" });
  const host = await cloud.startHost({ settings: { HOOK: receiver.url } });
  await host.fireTimer();
  expect(receiver.events.map(changedIn)).toEqual([["dbo.small"]]);

  await database.run(`${trackedTable("dbo.large", "id int PRIMARY KEY")}
    INSERT dbo.large SELECT value FROM GENERATE_SERIES(1, 200001); INSERT dbo.small VALUES (2)`);
  receiver.answer = () => new Promise(() => {});
  const tick = host.fireTimer();
  await expect.poll(() => cloud.messageCount().catch(() => 0), { timeout: 30_000 }).toBeGreaterThan(0);
  // The work was handed on before the wait for the receiver had ended.
  expect(await call(host, "GET", "/status?table=dbo.small")).not.toHaveProperty("body.tables.0.notify.error");
  expect((await tick).error).toBeUndefined();
  expect(failures(host)).toEqual([expect.stringMatching(/^NOTIFY_UNAVAILABLE: .* did not answer within 10 seconds/)]);

  const { body } = await call(host, "GET", "/status?table=dbo.small");
  expect(body.tables).toMatchObject([{ rows: 2, notify: { pending: 1, error: { code: "NOTIFY_UNAVAILABLE" } } }]);
  expect(JSON.stringify([host.logs, body])).not.toContain(secret);
  if (chromiumPath) {
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`${host.url}/api/page?code=${host.functionKey}`);
    await page.getByRole("button", { name: "dbo.small", exact: true }).click();
    expect(await page.locator("#banners").textContent()).toContain("are failing: NOTIFY_UNAVAILABLE");
    expect(await page.locator("#banners").textContent()).toContain("The receiver in HOOK did not answer");
    expect(await page.locator("#facts").textContent()).toContain("behind by 1 sync point.");
  }

  receiver.answer = () => 200;
  await host.drainQueues();
  expect(receiver.events.map(changedIn)).toEqual([["dbo.small"], ["dbo.small"], ["dbo.large"]]);
});
