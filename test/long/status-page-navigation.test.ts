// Finding one's way on the page, against `tidemark serve`.
import { expect } from "vitest";
import { button, click, expectAccessible, names, see, test, text } from "./status-page-fixture.ts";

test("the address holds the table and the filter, and no key", async ({ create, serve, open }) => {
  await create(["Customer", "Orders", "OrderLines"]);
  const { page, served } = await serve();
  await page.getByLabel("Filter tables").fill("order");
  await click(page, "dbo.Orders");
  const address = `${served.url}/api/page#table=dbo.Orders&filter=order`;
  expect(page.url()).toBe(address);
  await page.reload();
  await see(page, "#detail-name", /^dbo.Orders$/);
  expect(await names(page)).toEqual(["dbo.OrderLines", "dbo.Orders"]);
  await page.goBack();
  await see(page, "#detail-name", /^dbo.OrderLines$/);
  expect(page.url()).not.toContain(served.keys.change);

  const shared = await open(address);
  for (const key of ["wrong", served.keys.read]) {
    await shared.getByLabel("Key", { exact: true }).fill(key);
    await click(shared, "Use this key");
    if (key === "wrong") await see(shared, "#key-problem", /not accepted/);
  }
  await see(shared, "#detail-name", /^dbo.Orders$/);
  expect(await button(shared, "Pause…").isDisabled()).toBe(true);

  await shared.goto(`${served.url}/api/page#table=dbo.Gone`);
  await see(shared, "#unknown", /no table dbo.Gone/);
  expect(await shared.locator("#detail").isVisible()).toBe(false);
});

test("the buttons act on a table that the filter shows, and a phone shows names and lag", async ({ create, serve }) => {
  await create(["SalesOrderDetail", "SalesOrderHeader", "SalesOrderHeaderSalesReason", "SalesOrderHeaderArchive2026"]);
  const { page } = await serve();
  await page.setViewportSize({ width: 390, height: 844 });
  const cut = await page
    .locator("#tables button, #tables td:nth-child(4), #detail, html")
    .evaluateAll((all) =>
      all.filter((it) => it.scrollWidth > it.clientWidth || it.getBoundingClientRect().right > 390),
    );
  expect(cut).toEqual([]);
  expect(await page.locator("#tables td:nth-child(4):visible").count()).toBe(4);
  await expectAccessible(page);

  await page.getByLabel("Filter tables").fill("reason");
  await page.keyboard.press("Enter");
  await click(page, "Pause…");
  expect(await text(page, "#question")).toBe("Pause dbo.SalesOrderHeaderSalesReason?");
  await click(page, "Cancel");
  await page.getByLabel("Filter tables").fill("nothing");
  expect(await button(page, "Pause…").isVisible()).toBe(false);
});

test("older runs can be reached and stay, and a request that hangs is given up and tried again", async ({
  create,
  configure,
  serve,
  lake,
}) => {
  await create(["t"], 62);
  await configure({ "dbo.t": { rangeRows: 1 } });
  const { page, served } = await serve();
  const runs = () => page.locator("#runs tbody tr").count();
  const { length } = await lake.manifests("dbo.t");
  await click(page, `Show older runs (${length - 50} more)`);
  await expect.poll(runs, { timeout: 30_000 }).toBe(length);
  expect(await page.locator("#older").isVisible()).toBe(false);

  await page.clock.install();
  const hanging = new Promise((resolve) => page.route("**/api/status", resolve, { times: 1 }));
  await click(page, "Refresh");
  await hanging;
  await page.clock.fastForward(16_000);
  await see(page, "#outage", /did not answer within 15 seconds.*What you see is from.*keeps trying/s);
  await served.post("/api/pause", { table: "dbo.t" });
  await page.clock.fastForward(5_000);
  await see(page, "#outage", /^$/);
  await expect.poll(runs, { timeout: 20_000 }).toBe(length + 1);
});
