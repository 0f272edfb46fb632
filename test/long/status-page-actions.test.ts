// What the page says of an action, against `tidemark serve`.
import { expect } from "vitest";
import { ask, click, see, test, text } from "./status-page-fixture.ts";

test("an action is pending at once, and its notice ends when it stops being true", async ({ create, serve }) => {
  await create(["t"]);
  const { page, served } = await serve();
  await ask(page, "Verify");
  await see(page, "#notices", /equalled the source/);
  await ask(page, "Replay", "Rebuild");
  await see(page, "#notices", /^Rebuild finished with 2 rows.$/);

  const held = new Promise((resolve) => page.route("**/api/pause", resolve));
  await ask(page, "Pause");
  await see(page, "#notices", /^Pause has been asked for…$/);
  await (await held).continue();
  await see(page, "#notices", /dbo.t paused/);
  await served.post("/api/resume", { table: "dbo.t" });
  await click(page, "Refresh");
  await see(page, "#notices", /^Last verification/);
});

test("a refusal says why in the page's words, and changes nothing", async ({ create, serve, database, lake }) => {
  await create(["t"]);
  const { page, served } = await serve();
  const [{ watermark }] = (await served.get("/api/status")).tables;
  await ask(page, "Pause");
  await see(page, "#notices", /paused/);
  const before = await lake.files();
  for (const _ of [1, 2]) {
    await ask(page, "Replay", "Reload");
    await see(page, "#notices", /is paused, so nothing was changed.\s+Press “Resume”/);
  }
  expect(await lake.files()).toEqual(before);
  await ask(page, "Resume");
  await see(page, "#notices", /^dbo.t resumed.$/);

  await database.run("ALTER TABLE dbo.t ALTER COLUMN v varchar(20)");
  await click(page, "Replay…");
  await page.getByRole("textbox", { name: "Version" }).fill(watermark);
  await page.keyboard.press("Enter");
  await see(page, "#notices", /has to be reloaded: schema-changed.*press “Replay” and choose “Reload”/s);
  expect(await text(page, "#facts")).toMatch(/Generation\s+1/);
  await ask(page, "Replay", "Reload");
  await see(page, "#notices", /Reload finished/);
  await see(page, "#facts", /Generation\s+2/);
});

test("a table that has stopped after a reload loop is no longer failed once it is resumed", async ({
  create,
  serve,
  database,
  trySync,
}) => {
  await create(["t", "other"]);
  const { page } = await serve();
  for (let round = 3; round <= 8; round++) {
    await database.run(
      `INSERT dbo.other VALUES (${round}, 0); TRUNCATE TABLE dbo.t; INSERT dbo.t VALUES (${round}, 0)`,
    );
    await trySync();
  }
  await click(page, "dbo.t");
  await click(page, "Refresh");
  await see(page, "#remarks", /RELOAD_LOOP.*then press “Resume”/s);
  await ask(page, "Resume");
  await see(page, "#notices", /resumed; the next sync tries the reload again/);
  await see(page, "#tables", /dbo.t\s+Catching up/);
  expect(await text(page, "body")).not.toMatch(/failed|RELOAD_LOOP/i);
});
