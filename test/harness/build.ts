import { execFileSync } from "node:child_process";

/** Tests run the built command, function app and threads. */
export function setup() {
  execFileSync(process.execPath, ["infra/build.mjs"], { stdio: "inherit" });
}
