import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";

export interface Command {
  argv: string[];
  env?: Record<string, string>;
  /** The command is run again for as long as this holds. */
  isUnfinished?(stdout: string): boolean;
}

export interface Usage {
  seconds: number;
  cpuSeconds: number;
  peakBytes: number;
  processes: number;
  stdout: string;
}

const longestRunMs = 15 * 60_000;

const reportUsage = `import { writeSync } from "node:fs";
  process.on("exit", () => {
    const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
    writeSync(3, JSON.stringify({ cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakBytes: maxRSS * 1024 }));
  })`;

/** Node, made to write its usage to descriptor 3 as `peers.py` does. */
export const node = [process.execPath, "--import", `data:text/javascript,${encodeURIComponent(reportUsage)}`];

export async function measure(command: Command, cwd: string): Promise<Usage> {
  const usage = await measureProcess(command, cwd);
  if (!command.isUnfinished?.(usage.stdout)) return usage;
  const rest = await measure(command, cwd);
  return {
    seconds: usage.seconds + rest.seconds,
    cpuSeconds: usage.cpuSeconds + rest.cpuSeconds,
    peakBytes: Math.max(usage.peakBytes, rest.peakBytes),
    processes: rest.processes + 1,
    stdout: rest.stdout,
  };
}

/** Runs a process from its start to its end. It inherits no setting, so no proxy and no credential. */
async function measureProcess({ argv, env }: Command, cwd: string): Promise<Usage> {
  const startedAtMs = performance.now();
  // A child's peak memory starts at its parent's, so a small shell stands in between.
  const child = spawn("sh", ["-c", '"$@"; exit $?', "sh", ...argv], {
    cwd,
    env: { PATH: process.env.PATH, HOME: cwd, ...env },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
    detached: true,
  });
  const stop = () => process.kill(-child.pid, "SIGKILL");
  const timer = setTimeout(stop, longestRunMs);
  process.once("exit", stop);
  const outputs = Promise.all(child.stdio.slice(1).map((stream) => text(stream as NodeJS.ReadableStream)));
  const [status] = await once(child, "exit");
  const seconds = (performance.now() - startedAtMs) / 1000;
  clearTimeout(timer);
  process.off("exit", stop);
  const [stdout, stderr, usage] = await outputs;
  if (status === null) throw new Error(`stopped after ${Math.round(seconds)} seconds`);
  if (status !== 0) throw new Error(stderr.trim() || stdout.trim() || `exit status ${status}`);
  return { seconds, ...JSON.parse(usage), processes: 1, stdout };
}

/** The size of each file under a folder. */
export async function sizesIn(folder: string): Promise<Map<string, number>> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  // A server that is still running may have renamed one since.
  return new Map(paths.map((path) => [path, statSync(path, { throwIfNoEntry: false })?.size ?? 0]));
}
