import { Command } from "commander";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { parseConfigurationFile } from "../../lib/config/parse-file.ts";
import { runCommand } from "../harness/command.ts";
import { type Block, blocksOf, commandsIn, configurationIn, pages, proseOf, read, shellLines } from "./markdown.ts";

// The real parser checks each line, and then has nothing to do.
beforeAll(() => {
  const { action } = Command.prototype;
  vi.spyOn(Command.prototype, "action").mockImplementation(function (this: Command) {
    return action.call(this, () => {});
  });
});
afterAll(() => void vi.restoreAllMocks());

const load = (page: string, block: Block) => parseConfigurationFile(page, Buffer.from(configurationIn(block)));

function filledIn(word: string): string {
  if (/^(N|SECONDS|PORT)$/.test(word)) return "1";
  return /^GUID$|^\$\(.*CLIENT_ID\)$/.test(word) ? "0b6c1c0e-5d0c-4a58-9a3e-6f1f0c7d2b41" : word;
}

async function refusals(commands: string[][]): Promise<string[]> {
  const refused = [];
  for (const args of commands) {
    const { status, stderr } = await runCommand(args.filter((word) => word !== "--json").map(filledIn), {}, {});
    if (status !== 0) refused.push(`tidemark ${args.join(" ")}: ${stderr}`);
  }
  return refused;
}

/** Commands in running text, where `[TABLE…]` stands for an argument and `replay --reload` lacks the program's name. */
function mentionsIn(text: string): string[][] {
  const spans = [...proseOf(text).matchAll(/`([^`]+)`/g)].map(([, span]) => span.replace(/[[\]…]/g, ""));
  const verbs = "init|doctor|plan|sync|serve|approve|status|runs|show|replay|verify|maintain|erase|remove";
  return spans
    .filter((span) => new RegExp(`^(tidemark \\S|(${verbs}) (\\S+ )?--)`).test(span))
    .flatMap((span) => shellLines(span.replace(/^tidemark /, "")));
}

test.for(pages)("the configurations and commands in %s are ones that Tidemark takes", async (page) => {
  const blocks = blocksOf(read(page));
  for (const block of blocks) if (block.language === "yaml" && block.note !== "foreign") load(page, block);
  expect(await refusals(blocks.filter(({ language }) => language !== "text").flatMap(commandsIn))).toEqual([]);
  // Running text may name a command or an option without what must follow it.
  const mentions = await refusals(mentionsIn(read(page)));
  expect(mentions.filter((refusal) => !/missing required argument|argument missing/.test(refusal))).toEqual([]);
});

test("a wrong example would be noticed", async () => {
  const [yaml, shell] = blocksOf(`1. In a list:

   \`\`\`yaml
   dbo.Customer: { histroy: true }
   \`\`\`

\`\`\`sh
npm ci && tidemark sync --fast > log   # tidemark nothing
tidemark status "dbo.Sales Line"
ExecStart=/usr/bin/tidemark snyc
\`\`\``);
  expect(() => load("page", yaml)).toThrow("histroy");
  expect(await refusals([...commandsIn(shell), ...mentionsIn("Run `replay TABLE --again`.")])).toEqual([
    expect.stringContaining("unknown option '--fast'"),
    expect.stringContaining("unknown command 'snyc'"),
    expect.stringContaining("unknown option '--again'"),
  ]);
});
