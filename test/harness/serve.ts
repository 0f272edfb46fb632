import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const builtCommand = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

/** Only the first tick, and those that a test asks for. */
export const rarely = "0 0 0 29 2 *";

export interface ServeOptions {
  cwd: string;
  env: Record<string, string>;
  args?: string[];
  /** What Node runs, with its own options. */
  command?: string[];
}

export type Served = Awaited<ReturnType<typeof startServe>>;

/** `tidemark serve` in a process of its own, on a free port. It rejects with what was printed if that does not start. */
export async function startServe({ cwd, env, args = ["--json"], command = [builtCommand] }: ServeOptions) {
  const child = spawn(process.execPath, [...command, "serve", "--port", "0", ...args], {
    cwd,
    env: { TIDEMARK_SCHEDULE: rarely, ...env },
  });
  const [printed, log]: string[][] = [[], []];
  /** The log's lines, with --json. */
  const events = [];
  createInterface(child.stdout).on("line", (line) => printed.push(line));
  createInterface(child.stderr).on("line", (line) => {
    log.push(line);
    if (line.startsWith("{")) events.push(JSON.parse(line));
  });
  let hasEnded = false;
  const ended = once(child, "close").then(([status, signal]) => {
    hasEnded = true;
    return status ?? signal;
  });

  async function until<T>(look: () => T | Promise<T>, pauseMs = 10): Promise<T> {
    for (const endMs = Date.now() + 300_000; ; await setTimeout(pauseMs)) {
      const found = await look();
      if (found) return found;
      if (!hasEnded && Date.now() < endMs) continue;
      const output = [...printed, ...log.slice(-20)].join("\n");
      throw new Error(`serve ${hasEnded ? `ended with ${await ended}` : "never got there"}: ${output}`);
    }
  }

  const url = await until(() => printed.length > 0 && /listening\b.*(http:[^,"]+)/.exec(log[0])?.[1]);
  const made = args.includes("--json") ? JSON.parse(printed[0]).keys : {};
  const keys = { read: env.TIDEMARK_READ_KEY, change: env.TIDEMARK_CHANGE_KEY, ...made };
  const ticks = () => events.filter(({ event }) => event === "tick");
  const send = (path: string, init: RequestInit = {}) =>
    fetch(url + path, { headers: { "x-functions-key": keys.change }, ...init });
  const json = async (path: string, init?: RequestInit) => (await send(path, init)).json();

  return {
    pid: child.pid,
    url,
    keys,
    printed,
    log,
    events,
    ticks,
    until,
    /** With the key that changes. */
    fetch: send,
    get: json,
    post: (path: string, body: object) => json(path, { method: "POST", body: JSON.stringify(body) }),
    /** Asks for a tick once the first is over, and gives its line of the log. */
    async tick() {
      const before = await until(() => ticks().length);
      child.kill("SIGUSR2");
      return until(() => ticks()[before], 2);
    },
    /** Gives the exit status. */
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return ended;
    },
  };
}
