import type { Command } from "commander";
import { planTables, type TablePlan } from "../commands/plan.ts";
import type { Invocation } from "./invocation.ts";
import { aligned, count, scheduleRemark, waitingLines } from "./text.ts";

export function addPlanCommand(program: Command, invocation: Invocation): void {
  program
    .command("plan")
    .description("say what the next sync would do, and change nothing")
    .argument("[table...]", "every table unless given")
    .option("--now", "what a sync would do that sets every and heavyWork aside")
    .action(async (selectors: string[], options: { now?: boolean }) => {
      const tables = await planTables(await invocation.app(), selectors, options);
      invocation.answer({ tables }, [...aligned(tables.map(row)), ...waitingLines(tables)]);
      // Waiting is what a plan is asked about, and no failure of the plan.
      invocation.reportErrors(tables.flatMap(({ action, error }) => (action === "fail" && error) || []));
    });
}

function row(plan: TablePlan): string[] {
  const { table, action, reason, detail, rows, gains, loses, waiting, error } = plan;
  const heldBack = error ? [] : waiting.flatMap(({ column }) => column ?? []);
  const listed = (verb: string, names: string[]) => names.length > 0 && `${verb} ${names.join(", ")}`;
  const remarks = [
    rows !== undefined && `about ${count(rows, "row")}`,
    reason ? `reason: ${reason}${detail ? ` (${detail})` : ""}` : detail,
    scheduleRemark(plan),
    listed("gains", gains),
    listed("loses", loses),
    listed("holds back", heldBack),
    error?.code,
  ];
  return [table, action, remarks.filter(Boolean).join("; ")];
}
