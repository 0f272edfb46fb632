// The page as the function app serves it.
import { afterAll, expect } from "vitest";
import { startFunctionApp } from "../harness/function-app.ts";
import { expectToFit, openApiPaths } from "../harness/openapi.ts";
import { trackedTable } from "../harness/tracked-table.ts";
import { test as base, button, click, expectAccessible, names, see } from "./status-page-fixture.ts";

const markup = "<img src=x onerror=alert(1)>";
let started: ReturnType<typeof start> | undefined;

async function start() {
  const app = await startFunctionApp();
  for (const name of ["Orders", "Prices", `[${markup}]`]) {
    await app.database.run(trackedTable(`dbo.${name}`, "id int PRIMARY KEY"));
    await app.database.run(`INSERT dbo.${name} VALUES (1), (2)`);
  }
  await app.host.fireTimer();
  await app.host.drainQueues();
  await app.database.run(`INSERT dbo.Orders VALUES (3), (4), (5), (6); DROP TABLE dbo.[${markup}]`);
  await app.host.fireTimer();
  return app;
}

afterAll(async () => (await started)?.close());

const test = base.extend({
  app: async ({ open: _ }, use) => {
    started ??= start();
    await use(await started);
  },
  page: async ({ app, open }, use) => {
    const page = await open(`${app.host.url}/api/page?code=${app.host.functionKey}`);
    await page.locator("#tables tr").first().waitFor();
    await use(page);
  },
});

const notice = (page, text: RegExp) => see(page, "#notices", text);

test("it asks for a key, refuses a wrong one, and shows what the key of `read` cannot use", async ({ app, open }) => {
  const page = await open(`${app.host.url}/api/page#table=dbo.Prices`);
  const give = async (key: string) => {
    await page.getByLabel("Key", { exact: true }).fill(key);
    await click(page, "Use this key");
  };
  await give("wröng ключ");
  await see(page, "#key-problem", /not accepted/);
  await expectAccessible(page);
  await give(app.host.readKey);
  await see(page, "#detail", /^dbo.Prices.*This key can only read/s);
  expect(await page.locator("#actions button:enabled").count()).toBe(0);
  await click(page, "Change key");
  await give(app.host.functionKey);
  await button(page, "Pause…").click({ trial: true });
});

test("a failed table comes first, and its name and error stay text", async ({ page }) => {
  expect(await names(page)).toEqual([`dbo.${markup}`, "dbo.Orders", "dbo.Prices"]);
  expect(await page.locator("#remarks").textContent()).toContain(markup);
  await click(page, "Pause…");
  expect(await page.locator("#question").textContent()).toBe(`Pause dbo.${markup}?`);
  expect(await page.locator("img").count()).toBe(0);
});

test("the policy lets only the page's own script run, and the page does not hold the key", async ({ app }) => {
  const response = await app.host.fetch(`/api/page?code=${app.host.functionKey}`);
  expect(response.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'sha256-[^' ]+';/);
  expect(response.headers.get("referrer-policy")).toBe("no-referrer");
  expect(await response.text()).not.toContain(app.host.functionKey);
});

test("the charts have a bar for each run, as tall as its rows", async ({ page }) => {
  await click(page, "dbo.Orders");
  const bars = (name: string) => page.getByRole("img", { name }).locator("rect");
  await bars("Rows by run")
    .getByText(/4 rows/)
    .waitFor({ state: "attached" });
  const heights = await bars("Rows by run").evaluateAll((all) => all.map((bar) => bar.height.baseVal.value));
  expect(heights.filter((height) => height > 0)).toEqual([50, 100]);
  expect(await bars("Duration by run").count()).toBe(heights.length);
});

test("pause and resume ask first, and work by keyboard alone", async ({ page, app }) => {
  const state = async () => (await app.get("/status?table=dbo.Prices")).body.tables[0].state;
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(new URL(request.url()).pathname));

  await press(...Array(5).fill("Tab"), "ArrowDown", "ArrowDown", ...Array(4).fill("Tab"));
  // Escape declines, and so does a second Enter.
  await press("Enter", "Escape", "Enter", "Enter");
  await press("Enter", "Tab", "Enter");
  await page.getByRole("button", { name: "Resume…" }).waitFor();
  expect(await state()).toBe("paused");

  await press("Enter", "Tab", "Enter");
  await notice(page, /resumed/);
  expect(await state()).toBe("current");
  expect(posts).toEqual(["/api/pause", "/api/resume"]);
});

test("a replay shows a refusal, and follows accepted work to its end", async ({ page, app }) => {
  const dialog = page.getByRole("dialog");
  await click(page, "dbo.Prices");
  await click(page, "Replay…");
  await dialog.getByRole("textbox").fill("999999");
  await click(dialog, "Replay");
  await notice(page, /has no version 999999/);

  await click(page, "Replay…");
  await dialog.getByRole("radio", { name: "Reload" }).check();
  await click(dialog, "Replay");
  await notice(page, /Reload is queued/);
  await app.host.drainQueues();
  await notice(page, /Reload finished/);
  await page.getByRole("cell", { name: "Reload: requested" }).waitFor();
});

test("a verification is followed across a reload, to its verdict", async ({ page, app }) => {
  await click(page, "dbo.Orders");
  await click(page, "Verify…");
  await click(page.getByRole("dialog"), "Verify");
  await notice(page, /queued/);
  await page.reload();
  await notice(page, /Verification is queued/);
  await app.host.drainQueues();
  await notice(page, /equalled the source: 6 rows/);
});

test("among 300 tables, problems come first and the filter finds any", async ({ page, app }) => {
  const [healthy] = (await app.get("/status?table=dbo.Orders")).body.tables;
  const odd = {
    100: { state: "loading", load: { rows: 1, estimatedRows: 4 } },
    150: { attention: [{ reason: "behind", message: "", remedy: "" }] },
    200: { attention: [{ reason: "expiring", message: "", remedy: "" }] },
    220: { state: "postponed", postponed: { work: "reload", until: "2030-01-01T20:00:00.000Z" } },
    250: { state: "failed", error: { code: "ROWS_HIDDEN", message: "A policy hides rows.", remedy: "Exempt it." } },
  };
  const tables = Array.from({ length: 300 }, (_, index) => ({ ...healthy, table: `dbo.T${index}`, ...odd[index] }));
  const json = { tables, errors: [], syncPoints: [] };
  expectToFit(openApiPaths["/status"].get.responses[200].content["application/json"].schema, json);
  await page.route("**/api/status", (route) => route.fulfill({ json }));
  await click(page, "Refresh");
  await page.getByText("300 tables").waitFor();

  expect((await names(page)).slice(0, 5)).toEqual(["dbo.T250", "dbo.T150", "dbo.T200", "dbo.T100", "dbo.T220"]);
  await see(page, "#tables", /Postponed\s+reload waits until 1 Jan, 20:00/);
  expect(await page.locator("#tables label").textContent()).toContain("25%");
  await page.getByLabel("Filter tables").fill("t299");
  expect(await names(page)).toEqual(["dbo.T299"]);
  await page.getByLabel("Filter tables").fill("rows_hidden");
  expect(await names(page)).toEqual(["dbo.T250"]);
  await page.getByLabel("Filter tables").fill("");
  await page.getByLabel("Needs attention").check();
  expect(await names(page)).toEqual(["dbo.T250", "dbo.T150", "dbo.T200"]);
});

test("an outage is shown above the last tables known, until it is over", async ({ page }) => {
  await page.route("**/api/status", (route) => route.abort());
  await click(page, "Refresh");
  await page.getByRole("alert").getByText("did not answer").waitFor();
  expect(await names(page)).toHaveLength(3);
  await page.unrouteAll();
  await click(page, "Refresh");
  await page.getByText("did not answer").waitFor({ state: "detached" });
});

test("axe finds no accessibility fault, in light or dark", async ({ page }) => {
  await page.getByRole("img", { name: "Rows by run" }).waitFor();
  await expectAccessible(page);
});
