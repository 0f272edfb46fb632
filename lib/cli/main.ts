#!/usr/bin/env node
import module from "node:module";

// From Node 22 on, later starts reuse what this one compiles.
(module as { enableCompileCache?(): void }).enableCompileCache?.();
const { runProgram } = await import("./program.ts");

// The first signal lets the work in hand commit. With the handler gone, a second one ends the process.
const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort(signal));

// A reader such as `head` may close the pipe early, which is no reason to fail a sync.
process.stdout.on("error", () => {});

const { env, stdout, stderr } = process;
// Stopping takes up to some seconds, in which Ctrl+C would seem to have done nothing.
if (stderr.isTTY) stop.signal.onabort = () => stderr.write("\nStopping. Press Ctrl+C again to end at once.\n");
process.exitCode = await runProgram(process.argv.slice(2), {
  env,
  stdin: () => process.stdin,
  stdout,
  stderr,
  stop: stop.signal,
});
