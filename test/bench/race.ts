import { execFileSync } from "node:child_process";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Contestant } from "./contestants.ts";
import { type Command, measure, sizesIn, type Usage } from "./measure.ts";
import type { Source } from "./source.ts";

/** One contestant at one work. `out` is an empty folder for each run. */
export interface Entry {
  name: string;
  /** Does what is not timed. */
  prepare(out: string): Command | Promise<Command>;
  /** Brings what went to blob storage into `out`, and returns the requests made since `prepare`. */
  collect?(out: string): Promise<number>;
  judge?(out: string, stdout: string): Promise<string>;
}

/** One of several things that are done to a lake in a row. */
export interface Step extends Partial<Pick<Entry, "collect" | "judge">> {
  run(): Promise<Usage>;
}

/** What a story is told with: a folder to work in, an empty one for its lake, and the stopwatch. */
export interface Stage {
  home: string;
  out: string;
  time(name: string, step: Step): Promise<void>;
}

interface Run extends Usage {
  serverCpuSeconds: number;
  writtenBytes: number;
  files: number;
  requests?: number;
  verdict?: string;
}

/** Medians, but the highest peak. A contestant that failed has only a verdict. */
export interface Result extends Partial<Omit<Run, "stdout">> {
  work: string;
  rows: number;
  name: string;
  runs: number;
  isStep?: boolean;
}

export interface RaceOptions {
  source: Source;
  scratch: string;
  repeats: number;
  admits(contestant: Contestant): boolean;
  onResults(results: Result[]): void;
}

/** A contestant this many times slower than the first, and this slow, runs once. */
const hopeless = { ratio: 2, seconds: 12 };

export class Races {
  constructor(readonly options: RaceOptions) {}

  /** The entries take turns, so that a slow minute of the machine hits them all. */
  async run(work: string, rows: number, entries: Entry[]): Promise<void> {
    const runs = new Map<Entry, Run[] | Error>(entries.map((entry) => [entry, []]));
    for (let round = 0; round < this.options.repeats; round++) {
      for (const [entry, done] of runs) {
        const limit = Math.max(hopeless.seconds, hopeless.ratio * (runs.get(entries[0])[0]?.seconds ?? 0));
        if (done instanceof Error || done[0]?.seconds > limit) continue;
        console.error(`${work}: ${entry.name}, run ${round + 1}`);
        await this.runOnce(entry, round === 0).then(
          (run) => done.push(run),
          (error) => {
            console.error(error.message);
            runs.set(entry, error);
          },
        );
      }
    }
    this.options.onResults([...runs].map(([{ name }, done]) => ({ work, rows, name, ...summarize(done) })));
  }

  /** Times steps that build on each other. Each repeat starts from the beginning. */
  async tell(work: string, rows: number, story: (stage: Stage) => Promise<void>): Promise<void> {
    const runs = new Map<string, Run[]>();
    for (let round = 0; round < this.options.repeats; round++) {
      const { home, out } = await this.folders();
      const time: Stage["time"] = async (name, step) => {
        console.error(`${work}: ${name}, run ${round + 1}`);
        runs.set(name, [...(runs.get(name) ?? []), await this.time(step, out, round === 0)]);
      };
      await story({ home, out, time });
      await rm(home, { recursive: true });
    }
    this.options.onResults([...runs].map(([name, done]) => ({ work, rows, name, isStep: true, ...summarize(done) })));
  }

  /** Runs a command untimed, and returns the folder that it wrote. */
  async setUp(command: (out: string) => Command | Promise<Command>): Promise<string> {
    const { home, out } = await this.folders();
    await measure(await command(out), home);
    return out;
  }

  private async runOnce(entry: Entry, isJudged: boolean): Promise<Run> {
    const { home, out } = await this.folders();
    try {
      const command = await entry.prepare(out);
      // Or a contestant that flushes its own files would wait for what the set-up has written, too.
      execFileSync("sync");
      return await this.time({ ...entry, run: () => measure(command, home) }, out, isJudged);
    } finally {
      await rm(home, { recursive: true });
    }
  }

  private async time(step: Step, out: string, isJudged: boolean): Promise<Run> {
    const { source } = this.options;
    const before = await sizesIn(out);
    const serverBefore = await source.cpuSeconds();
    const usage = await step.run();
    const serverCpuSeconds = (await source.cpuSeconds()) - serverBefore;
    const requests = await step.collect?.(out);
    const written = [...(await sizesIn(out))].filter(([path]) => !before.has(path));
    const writtenBytes = written.reduce((sum, [, bytes]) => sum + bytes, 0);
    const verdict = isJudged ? await step.judge?.(out, usage.stdout) : undefined;
    return { ...usage, serverCpuSeconds, writtenBytes, files: written.length, requests, verdict };
  }

  private async folders() {
    const home = await mkdtemp(join(this.options.scratch, "run-"));
    const out = join(home, "out");
    await mkdir(out);
    return { home, out };
  }
}

function summarize(runs: Run[] | Error) {
  if (runs instanceof Error) return { runs: 0, verdict: "FAILED" };
  const median = (figure: keyof Run) => {
    const sorted = runs.map((run) => run[figure] as number).sort((a, b) => a - b);
    return (sorted[runs.length >> 1] + sorted[(runs.length - 1) >> 1]) / 2;
  };
  const { stdout: _, ...first } = runs[0];
  return {
    ...first,
    runs: runs.length,
    seconds: median("seconds"),
    cpuSeconds: median("cpuSeconds"),
    serverCpuSeconds: median("serverCpuSeconds"),
    peakBytes: Math.max(...runs.map(({ peakBytes }) => peakBytes)),
  };
}
