import type { Command } from "commander";
import { request } from "../commands/requests.ts";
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
    .argument("<table>")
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
  const app = await invocation.app();
  const budget = await invocation.budget(maxSeconds);
  if (rebuild) {
    const { name: table, publication } = await request(app, selector, { kind: "rebuild" }, budget);
    const [rows, isFinished] = [publication?.rows ?? 0, publication?.kind === "published"];
    const result = isFinished ? `rebuilt with ${count(rows, "row")}` : "is being rebuilt; the next sync goes on";
    const report = { table, outcome: "rebuilt", rows, backlog: Number(!isFinished) };
    return invocation.answer({ tables: [report] }, [`${printable(table)} ${result}`], isFinished ? [] : [report]);
  }
  const { ref } = await request(
    app,
    selector,
    version === undefined ? { kind: "reload", purges: purge } : { kind: "replay", version },
    budget,
  );
  const [report] = await runSync(invocation, [ref], { maxSeconds, now: true });
  if (report?.outcome === "paused") invocation.reportErrors([pausedMeanwhile(report.table)]);
}
