import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { loadSnappy } from "../../lib/parquet/page-encoder.ts";
import { requiredEvents } from "./events.ts";
import { simulate } from "./simulation.ts";
import { takeOverTimers } from "./timers.ts";
import { Violation } from "./world.ts";

// `npm run simulate` bundles this with every import() made a require(). An import() does real I/O, and would not replay.

const largeRunSeeds = 2000;

const { values: options } = parseArgs({
  options: {
    seeds: { type: "string", default: "100" },
    from: { type: "string", default: "1" },
    seed: { type: "string" },
    mode: { type: "string" },
    trace: { type: "boolean" },
    bail: { type: "boolean" },
  },
});
const [first, count] = (options.seed ? [options.seed, 1] : [options.from, options.seeds]).map(Number);
if (!Number.isInteger(first) || !Number.isInteger(count) || count < 1) {
  throw new Error("Usage: npm run simulate -- [--seeds N [--from S] [--trace] [--bail] | --seed S] [--mode MODE]");
}

takeOverTimers();
let running = first;
// With no real timers, a seed that waits for ever leaves the process nothing to do, and it would end as if all had passed.
process.once("beforeExit", () => {
  console.log(`Seed ${running} fails: the simulation itself waits for something that never comes.`);
  process.exitCode = 1;
});
// The workers of a failed seed are left waiting at their gates, with their connections open.
run().then((hasPassed) => process.stdout.write("", () => process.exit(hasPassed ? 0 : 1)));

async function run(): Promise<boolean> {
  // Real I/O too, so it must be over before the first seed.
  await loadSnappy();
  const folder = mkdtempSync(join(tmpdir(), "tidemark-simulation-"));
  const isLarge = count >= largeRunSeeds && !options.mode;
  const events = new Map(isLarge ? requiredEvents.map((event) => [event, 0]) : []);
  let last = first + count - 1;
  let failures = 0;

  for (let seed = first; seed <= last; seed++) {
    running = seed;
    const { world, failure } = await simulate(seed, folder, options.mode);
    for (const [event, times] of world.events) events.set(event, (events.get(event) ?? 0) + times);
    if (options.seed || options.trace) console.log(`Trace of seed ${seed}\n${world.trace().join("\n")}\n`);
    if (failure) {
      failures++;
      console.log(`Seed ${seed} fails: ${failure instanceof Violation ? failure.message : failure.stack}`);
      if (options.bail) last = seed;
    }
    if (seed % 500 === 0) console.log(`Up to seed ${seed}, ${failures} failed.`);
  }
  rmSync(folder, { recursive: true });

  for (const [event, times] of [...events].sort()) console.log(`${String(times).padStart(9)}  ${event}`);
  const missing = [...events].filter(([, times]) => times === 0).map(([event]) => event);
  if (missing.length > 0) console.log(`Never happened: ${missing.join("; ")}.`);
  const { user, system } = process.cpuUsage();
  const seeds = last - first + 1;
  const cost = `${Math.round((user + system) / 1000 / seeds)} ms of CPU a seed`;
  console.log(`Seeds ${first} to ${last}: ${seeds - failures} passed, ${failures} failed, ${cost}.`);
  return failures === 0 && missing.length === 0;
}
