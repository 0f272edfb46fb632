import axe from "axe-core";
import { expect, onTestFinished } from "vitest";
import { chromiumPath, launchChromium } from "../harness/browser.ts";
import { standInTest, trackedTable } from "../harness/scenario.ts";
import { startServe } from "../harness/serve.ts";
import { insertSeries } from "../sync/fixture.ts";

let launched: ReturnType<typeof launchChromium> | undefined;

export const test = standInTest.extend({
  /**
   * Opens an address in a new tab of the one browser that these files share, which ends with their process.
   * Any script error, breach of the page's policy or request to another origin fails the test.
   */
  open: async ({ skip }, use) => {
    if (!chromiumPath) skip("There is no Chromium on PATH or in TIDEMARK_TEST_CHROMIUM.");
    launched ??= launchChromium();
    const context = await (await launched).newContext({ locale: "en-GB", timezoneId: "UTC" });
    context.setDefaultTimeout(20_000);
    const faults = [];
    await use(async (address: string) => {
      const page = await context.newPage();
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
      page.on("request", (sent) => sent.url().startsWith(new URL(address).origin) || faults.push(sent.url()));
      await page.goto(address);
      return page;
    });
    await context.close();
    expect(faults).toEqual([]);
  },
  /** Starts `tidemark serve`, and opens its page once the first tick and its loads are over. */
  serve: ({ open, appUser, env, folder }, use) =>
    use(async (settings = {}) => {
      await appUser.updateGrants();
      const served = await startServe({ cwd: folder, env: { ...env, ...settings } });
      onTestFinished(() => served.stop("SIGKILL"));
      const isSettled = async () => (await served.get("/api/status")).tables.every(({ state }) => state !== "loading");
      await served.until(async () => served.ticks().length > 0 && isSettled());
      const page = await open(`${served.url}/api/page?code=${served.keys.change}`);
      await see(page, "#updated", /Updated/);
      return { served, page };
    }),
  /** Makes tables of `id` and `v`. */
  create: ({ database }, use) =>
    use(async (names: string[], rows = 2) => {
      for (const name of names)
        await database.run(
          trackedTable(`dbo.${name}`, "id int PRIMARY KEY, v int") + insertSeries(`dbo.${name}`, 1, rows),
        );
    }),
});

export const names = (page) => page.locator("#tables button").allTextContents();
export const button = (scope, name: string) => scope.getByRole("button", { name, exact: true });
export const click = (scope, name: string) => button(scope, name).click();
export const text = (page, selector: string) => page.locator(selector).innerText();

export function see(page, selector: string, pattern: RegExp) {
  return expect.poll(() => text(page, selector), { timeout: 20_000, interval: 25 }).toMatch(pattern);
}

/** Presses an action's button, makes a choice if there is one, and agrees. */
export async function ask(page, action: string, choice?: string) {
  await click(page, `${action}…`);
  if (choice) await page.getByRole("dialog").getByLabel(choice).check();
  await page.locator("#proceed").click();
}

export async function expectAccessible(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate("axe.run()");
    expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)).toEqual([]);
  }
}
