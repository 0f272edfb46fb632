import { type Command, InvalidArgumentError } from "commander";
import type { Invocation } from "./invocation.ts";

export function addServeCommand(program: Command, invocation: Invocation): void {
  program
    .command("serve")
    .description("sync on a schedule, and serve the status page, the HTTP API and metrics")
    .option("--port <number>", "0 takes any that is free", parsePort, 7071)
    .option("--host <address>", "the address to listen on; 0.0.0.0 for all", parseHost, "127.0.0.1")
    .addHelpText("after", settingsHelp)
    .action(async (address: { port: number; host: string }) => {
      const [{ serve }, { ServeLog }] = await Promise.all([import("../serve/serve.ts"), import("./serve-log.ts")]);
      const { env, stop = new AbortController().signal } = invocation.surroundings;
      const log = new ServeLog(invocation);
      const app = { ...invocation.appOptions(), warn: (line: string) => log.note("warning", line) };
      await serve({ ...address, env, app, stop, onEvent: log.onEvent, onListening: log.onListening });
      log.note("stopped", `stopped by ${stop.reason}`);
    });
}

const settingsHelp = `
Settings:
  TIDEMARK_SCHEDULE     six fields, seconds first, in UTC (0 */5 * * * * unless set)
  TIDEMARK_READ_KEY     the key that reads (made and printed unless set)
  TIDEMARK_CHANGE_KEY   the key that also changes (made and printed unless set)`;

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("It must be from 0 to 65535.");
  return Number(text);
}

/** Node takes an empty address for all of them, and an unset shell variable gives one. */
function parseHost(text: string): string {
  if (!text.trim()) throw new InvalidArgumentError("It must be an address, such as 127.0.0.1.");
  return text;
}
