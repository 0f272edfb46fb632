import type { Command } from "commander";
import { type VerifyReport, verify } from "../commands/verify.ts";
import { findingsInWords, sampleLines } from "./findings.ts";
import { type Invocation, maxSecondsOption } from "./invocation.ts";
import { progressDisplay } from "./progress.ts";
import { aligned } from "./text.ts";

export function addVerifyCommand(program: Command, invocation: Invocation): void {
  program
    .command("verify")
    .description("compare the Delta tables with the source, row by row")
    .argument("[table...]", "every table unless given")
    .option("--repair", "commit the rows that differ, and sync")
    .addOption(maxSecondsOption())
    .action(async (selectors: string[], { repair, maxSeconds }: { repair?: boolean; maxSeconds?: number }) => {
      const app = await invocation.app();
      const display = progressDisplay(invocation.surroundings.stderr, app.lake.runtime);
      const budget = await invocation.budget(maxSeconds);
      const tables = await verify(app, { tables: selectors, repair, budget, onProgress: display.update }).finally(
        display.close,
      );

      const summaries = aligned(tables.map((report) => [report.table, report.outcome, describe(report)]));
      invocation.answer(
        { tables },
        tables.flatMap((report, index) => [summaries[index], ...sampleLines(report)]),
        tables.filter(
          ({ isFinished, notPublished, error }) => !isFinished || notPublished || error?.code === "RUN_STOPPED",
        ),
      );
      // Only a finished verification can say that the tables are equal.
      if (tables.some(({ outcome }) => outcome === "differs" || outcome === "unfinished")) invocation.exitStatus = 1;
      invocation.reportErrors(tables.flatMap(({ error }) => error ?? []));
    });
}

function describe(report: VerifyReport): string {
  if (report.error) return report.error.code;
  if (report.notBegun) return "not begun";
  if (report.outcome === "skipped") return "it has no key, and so no Delta table";
  const remarks = [
    findingsInWords(report),
    !report.isFinished && "run it again to go on",
    report.notPublished && "the next sync publishes the repair",
    report.notKept && "the result could not be kept in the lake",
  ];
  return remarks.filter(Boolean).join(", ");
}
