import type { Command } from "commander";
import { asFailed, eachMatch } from "../commands/each-match.ts";
import { pauseOrResume } from "../commands/requests.ts";
import type { Invocation } from "./invocation.ts";
import { printable } from "./text.ts";

const commands = [
  { name: "pause", description: "stop syncing a table" },
  { name: "resume", description: "let a paused or stopped table sync again" },
] as const;

export function addPauseCommands(program: Command, invocation: Invocation): void {
  for (const { name, description } of commands) {
    program
      .command(name)
      .description(description)
      .argument("<table>", "a name or a pattern")
      .action(async (selector: string) => {
        const app = await invocation.app();
        const { results, refused } = await eachMatch(app, selector, (table) => pauseOrResume(app, table, name), {
          orInSource: name === "pause",
        });
        const lines = results.map(({ message }) => printable(message));
        invocation.answer({ tables: [...results, ...refused.map(asFailed)] }, lines);
        invocation.reportErrors(refused.map(({ error }) => error));
      });
  }
}
