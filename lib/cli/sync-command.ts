import type { Command } from "commander";
import { asFailed, type Refused } from "../commands/each-match.ts";
import { sync } from "../commands/sync.ts";
import type { TableReport } from "../commands/sync-report.ts";
import type { TableSelector } from "../commands/table-selection.ts";
import { type Invocation, maxSecondsOption } from "./invocation.ts";
import { progressDisplay } from "./progress.ts";
import { aligned, count, duration, scheduleRemark, waitingLines } from "./text.ts";

interface RunOptions {
  maxSeconds?: number;
  now?: boolean;
}

export function addSyncCommand(program: Command, invocation: Invocation): void {
  program
    .command("sync")
    .description("run until the tables have caught up with the source")
    .argument("[table...]", "dbo.Customer, or SalesDB/dbo.Customer; every table unless given")
    .option("--now", "set every and heavyWork aside, as naming a table in full does")
    .addOption(maxSecondsOption())
    .action(async (tables: string[], options: RunOptions) => {
      await runSync(invocation, tables, options);
    });
}

export async function runSync(
  invocation: Invocation,
  tables: TableSelector[],
  { maxSeconds, now }: RunOptions,
  refused: Refused[] = [],
): Promise<TableReport[]> {
  const app = await invocation.app();
  const display = progressDisplay(invocation.surroundings.stderr, app.lake.runtime);
  const result = await sync(app, {
    tables,
    now,
    budget: await invocation.budget(maxSeconds),
    onProgress: display.update,
    onRunEnd: display.finish,
  }).finally(display.close);

  const { syncPoints, errors } = result;
  const problems = await result.notified;
  const json = {
    tables: [...result.tables.map(({ ref: _, ...report }) => report), ...refused.map(asFailed)],
    syncPoints,
    notifyProblems: problems.length > 0 ? problems : undefined,
    error: errors[0]?.error,
  };
  const left = result.tables.filter(({ backlog, error }) => backlog > 0 || error?.code === "RUN_STOPPED");
  const hint = result.tables.some(({ postponed }) => postponed)
    ? ["", "`tidemark sync TABLE` does not wait for heavyWork."]
    : [];
  invocation.answer(json, [...aligned(result.tables.map(reportRow)), ...hint, ...waitingLines(result.tables)], left);
  invocation.reportErrors([...result.errors, ...result.tables].flatMap(({ error }) => error ?? []));
  // A receiver's trouble is not the sync's failure. A `notify` that can never work is.
  for (const { kind, error } of problems) {
    if (kind === "setup") invocation.reportErrors([error]);
    else invocation.warn(error);
  }
  return result.tables;
}

export function reportRow(report: TableReport): string[] {
  const { table, outcome, rows, durationMs, reason, detail, backlog, removed, error } = report;
  if (report.notBegun) return [table, "not begun", ""];
  const hasWorked = outcome === "loaded" || outcome === "reloaded" || outcome === "changed";
  const remarks = [
    hasWorked && `${count(rows, "row")} in ${duration(durationMs)}`,
    reason ? `reason: ${reason}${detail ? ` (${detail})` : ""}` : detail,
    report.movedTo && `moved to ${report.movedTo}`,
    removed && `removed ${removed.join(", ")}`,
    scheduleRemark(report),
    backlog > 0 && "not finished, so run it again",
    error?.code,
  ];
  return [table, outcome, remarks.filter(Boolean).join("; ")];
}
