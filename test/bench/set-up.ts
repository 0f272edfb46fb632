import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

export const cache = fileURLToPath(new URL("../../.cache/bench", import.meta.url));
export const python = join(cache, "peers/bin/python");

const requirements = fileURLToPath(new URL("requirements.txt", import.meta.url));
const installed = join(cache, "peers/requirements.txt");

export function hasPeers(): boolean {
  return existsSync(installed) && readFileSync(installed, "utf8") === readFileSync(requirements, "utf8");
}

export function installPeers(): void {
  console.error(`Installing the peers into ${cache}`);
  const pip = [python, "-m", "pip", "install", "--quiet", "--only-binary", ":all:", "-r", requirements];
  const isInstalled = succeeds(["python3", "-m", "venv", join(cache, "peers")], "inherit") && succeeds(pip, "inherit");
  if (isInstalled) copyFileSync(requirements, installed);
}

const inNamespace = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];

/** A script of the benchmark as plain JavaScript, so that no loader is timed. */
export async function bundled(script: string): Promise<string> {
  const outfile = `${cache}-${script.replace(/ts$/, "mjs")}`;
  const entryPoints = [fileURLToPath(new URL(script, import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
  return outfile;
}

export function canIsolate(): boolean {
  return succeeds(["unshare", ...inNamespace, "true"], "ignore");
}

/** Runs this program again in a network that has only loopback, and ends with it. */
export async function continueIsolated(): Promise<never> {
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1), "--isolated"];
  const [status] = await once(spawn("unshare", [...inNamespace, ...again], { stdio: "inherit" }), "exit");
  process.exit(status ?? 1);
}

function succeeds([program, ...words]: string[], stdio: "inherit" | "ignore"): boolean {
  return spawnSync(program, words, { stdio }).status === 0;
}
