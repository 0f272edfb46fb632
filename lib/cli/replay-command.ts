import type { Command } from "commander";
import { asFailed, eachMatch } from "../commands/each-match.ts";
import { type Request, request } from "../commands/requests.ts";
import { TidemarkError } from "../core/errors.ts";
import { pausedMeanwhile } from "../engine/plan.ts";
import { type Invocation, maxSecondsOption } from "./invocation.ts";
import { runSync } from "./sync-command.ts";
import { count, printable } from "./text.ts";

interface ReplayOptions {
  fromVersion?: string;
  reload?: boolean;
  purge?: boolean;
  rebuild?: boolean;
  maxSeconds?: number;
}

export function addReplayCommand(program: Command, invocation: Invocation): void {
  program
    .command("replay")
    .description("pull changes again, take a new snapshot, or remake the Delta table")
    .argument("<table>", "a name or a pattern")
    .option("--from-version <version>", "pull the changes after this version again")
    .option("--reload", "take a new snapshot; readers see the old rows until it is whole")
    .option("--purge", "with --reload: then delete every older change file and Delta version")
    .option("--rebuild", "remake the Delta table from the lake alone")
    .addOption(maxSecondsOption())
    .action((table: string, options: ReplayOptions) => replay(invocation, table, options));
}

async function replay(invocation: Invocation, selector: string, options: ReplayOptions): Promise<void> {
  const { fromVersion: version, reload, purge, rebuild, maxSeconds } = options;
  if ([version, reload, rebuild].filter((option) => option !== undefined).length !== 1 || (purge && !reload)) {
    throw new TidemarkError("BAD_USAGE", {
      message: "replay takes exactly one of --from-version, --reload and --rebuild, and --purge only with --reload.",
      remedy: "`tidemark replay --help` says what each does.",
    });
  }
  if (rebuild) return rebuildEach(invocation, selector, maxSeconds);
  const app = await invocation.app();
  const budget = await invocation.budget(maxSeconds);
  const goal: Request = version === undefined ? { kind: "reload", purges: purge } : { kind: "replay", version };
  const { results, refused } = await eachMatch(app, selector, (table) => request(app, table, goal, budget));
  const errors = refused.map(({ error }) => error);
  if (results.length === 0) {
    invocation.answer({ tables: refused.map(asFailed) }, []);
    return invocation.reportErrors(errors);
  }
  const reports = await runSync(
    invocation,
    results.map(({ ref }) => ref),
    { maxSeconds, now: true },
    refused,
  );
  const paused = reports.filter(({ outcome }) => outcome === "paused");
  invocation.reportErrors([...errors, ...paused.map(({ table }) => pausedMeanwhile(table))]);
}

async function rebuildEach(invocation: Invocation, selector: string, maxSeconds?: number): Promise<void> {
  const app = await invocation.app();
  const budget = await invocation.budget(maxSeconds);
  let begun = 0;
  const { results, refused } = await eachMatch(app, selector, async (each, name) => {
    if (begun++ > 0 && budget.deadline.passed())
      return { table: name, outcome: "idle", rows: 0, backlog: 1, notBegun: true };
    const { name: table, publication } = await request(app, each, { kind: "rebuild" }, budget);
    return {
      table,
      outcome: "rebuilt",
      rows: publication?.rows ?? 0,
      backlog: Number(publication?.kind !== "published"),
    };
  });
  const lines = results.map(({ table, rows, backlog, notBegun }) => {
    const result = backlog ? "is being rebuilt; the next sync goes on" : `rebuilt with ${count(rows, "row")}`;
    return `${printable(table)} ${notBegun ? "not begun" : result}`;
  });
  invocation.answer(
    { tables: [...results, ...refused.map(asFailed)] },
    lines,
    results.filter(({ backlog }) => backlog),
  );
  invocation.reportErrors(refused.map(({ error }) => error));
}
