import type { Command } from "commander";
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
      .argument("<table>")
      .action(async (selector: string) => {
        const report = await pauseOrResume(await invocation.app(), selector, name);
        invocation.answer({ tables: [report] }, [printable(report.message)]);
      });
  }
}
