import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

/** Version 0.1.0, which wrote lake format 1. A shallow clone lacks it: run `git fetch --unshallow`. */
const commit = "38d2b27";
const folder = resolve(".cache", `release-${commit}`);
const command = join(folder, "dist", "cli.js");

/** Builds the release from git's history, with the dependencies of its own lock file. Later runs find it built. */
export function buildRelease() {
  if (existsSync(command)) return;
  // Two test files may build at once, so each has its own folder, and only a whole build takes the name.
  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  const run = (program: string, ...args: string[]) => execFileSync(program, args, { cwd: draft });
  try {
    execFileSync("git", ["archive", "--output", join(draft, "source.tar"), commit]);
    run("tar", "-xf", "source.tar");
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund");
    run(process.execPath, "infra/build.mjs");
    renameSync(draft, folder);
  } catch (error) {
    if (!existsSync(command)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** Runs the released command with `--json`, and with no settings but these. */
export function runRelease(args: string[], options: { cwd: string; env: Record<string, string> }) {
  return new Promise((resolve, reject) => {
    execFile(process.execPath, [command, ...args, "--json"], options, (error, stdout) =>
      stdout ? resolve({ status: error?.code ?? 0, json: JSON.parse(stdout) }) : reject(error),
    );
  });
}
