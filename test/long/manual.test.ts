import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import {
  type Block,
  blocksOf,
  commandsIn,
  configurationIn,
  pages,
  read,
  shellLines,
  transcripts,
} from "../docs/markdown.ts";
import { sampleTables } from "../docs/sample-database.ts";
import { follow } from "../docs/transcript.ts";
import { asAdministrator, test as scenario } from "../harness/scenario.ts";
import { type Served, startServe } from "../harness/serve.ts";

const test = scenario.extend({ ...asAdministrator, profile: "2022" });

test.for(transcripts)("%s shows what really comes out (update it with --update)", async (page, { folder }) => {
  await expect(await follow(read(page), folder)).toMatchFileSnapshot(`../../${page}`);
});

/** Only the path and the body of a request are taken from a page, never its host. */
function requestsIn({ code }: Block) {
  return shellLines(code)
    .filter(([program]) => program === "curl")
    .map((words) => ({
      path: /\/api\/.*/.exec(words.find((word) => word.includes("/api/")))[0],
      body: words.find((word) => word.startsWith("{")),
    }));
}

function examplesOf(page: string): Block[] {
  const canRun = (block: Block) =>
    ["yaml", "tsql"].includes(block.language) ||
    (block.language === "sh" && commandsIn(block).length + requestsIn(block).length > 0);
  return blocksOf(read(page)).filter((block) => block.note === "" && canRun(block));
}

// A page's own `export` lines are passed over, so that every setting leads to a server of this test.
test.for(pages.filter((page) => !transcripts.includes(page) && examplesOf(page).length > 0))(
  "the examples in %s work on a sample database",
  async (page, { database, env, folder, tidemark, onTestFinished }) => {
    const examples = examplesOf(page);
    const code = examples.map((block) => block.code).join();
    for (const [name, sql] of Object.entries(sampleTables)) {
      if (name === "Customer" || new RegExp(`dbo\\.${name}\\b`).test(code)) await database.run(sql);
    }
    const receiver = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    onTestFinished(() => void receiver.close());
    await once(receiver, "listening");
    Object.assign(env, {
      BILLING_SQL: database.connectionString,
      SALES_WEBHOOK: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`,
      TIDEMARK_HASH_KEY: "0123456789abcdef".repeat(4),
    });
    await writeFile(join(folder, "requests.csv"), "Id\n43\n");

    async function run(...args: string[]) {
      const { status, stdout, stderr } = await tidemark(...args);
      expect(status, `tidemark ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
    }
    let served: Served | undefined;
    async function serve() {
      served ??= await startServe({ cwd: folder, env });
      return served;
    }
    onTestFinished(async () => void (await served?.stop()));

    let statusUrl = "";
    if (examples[0].language !== "yaml") await run("sync");
    for (const [index, block] of examples.entries()) {
      if (block.language === "yaml") {
        // Each configuration is an example of its own, and no edit of the one before.
        env.TIDEMARK_LAKE = join(folder, `lake-${index}`);
        await writeFile(join(folder, "tidemark.yaml"), configurationIn(block));
        await database.run((await tidemark("doctor", "--script")).stdout || "SELECT 1");
        await run("sync", "--now");
      } else if (block.language === "tsql") {
        await database.run(block.code);
        await run("sync");
      } else {
        for (const args of commandsIn(block)) await (args[0] === "serve" ? serve() : run(...args));
        for (const { path, body } of requestsIn(block)) {
          const target = path.startsWith("/api/jobs/") ? statusUrl : path;
          const response = await (await serve()).fetch(target, body && { method: "POST", body });
          const answer = await response.json();
          expect(response.ok, `${path}: ${JSON.stringify(answer)}`).toBe(true);
          statusUrl = answer.statusUrl;
        }
      }
    }
    // Before its folder goes.
    await served?.stop();
  },
);
