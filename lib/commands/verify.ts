import pLimit from "p-limit";
import { type Budget, unlimited } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import type { Progress } from "../engine/events.ts";
import type { RunResult } from "../engine/run.ts";
import type { Findings } from "../log/findings.ts";
import { keepResult, lastResult, outcomeOf } from "../verify/result.ts";
import type { App } from "./app.ts";
import { noteRun, noteVerified, resultOf } from "./summary-entry.ts";
import { mapSmallTogether, TableOrder } from "./table-order.ts";
import type { TableRef, TableSelector } from "./table-selection.ts";
import { headOf, registeredTable, runOn, sourceTables } from "./tables.ts";

export interface VerifyOptions {
  tables?: TableSelector[];
  /** Commit the rows that differ, and sync. Without it, the tables are left as they are. */
  repair?: boolean;
  /** What does not fit is picked up by the next call. */
  budget?: Budget;
  onProgress?(table: string, progress: Progress): void;
}

export interface VerifyReport extends Partial<Findings> {
  table: string;
  /** `skipped` is for a CDC table without a key, which has no Delta table. */
  outcome: "equal" | "differs" | "repaired" | "unfinished" | "skipped" | "failed";
  isFinished: boolean;
  /** The time was up before its turn. */
  notBegun?: true;
  /** The time was up before the Delta table had the repairs. The next sync publishes them. */
  notPublished?: true;
  /** The time under which the lake keeps this result. */
  at?: string;
  /** The result could not be written to the lake, so `status` does not show it. */
  notKept?: true;
  error?: ErrorReport;
}

/** Holds each Delta table against its source. Changes that the next sync will bring are not differences. */
export async function verify(app: App, options: VerifyOptions = {}): Promise<VerifyReport[]> {
  const { repair = false, budget = unlimited } = options;
  // Tables share a summary, and each would overwrite what the others had just noted.
  const inTurn = pLimit(1);
  const tables = await sourceTables(app, options.tables);
  const order = new TableOrder("verify", budget);
  const reports = await mapSmallTogether(tables, order, async (table): Promise<VerifyReport> => {
    const onProgress = (progress: Progress): void => options.onProgress?.(table.name, progress);
    const run = await runOn(table, { kind: "verify", repair }, { budget, onProgress });
    const noting = (repair || run.tally.damage) && run.head ? inTurn(() => noteRun(table, run)) : Promise.resolve();
    const result = await noting.then(
      () => reportOn(run, repair),
      (error) => ({ outcome: "failed", error: asTidemarkError(error).toJSON() }) as const,
    );
    const report = { table: table.name, ...result, isFinished: result.outcome !== "unfinished" };
    const found = result.outcome === "failed" ? undefined : resultOf(table, run, repair);
    if (!found) return report;
    const keeping = keepResult(table.lake, found).then(() => inTurn(() => noteVerified(table, found)));
    // Whoever may only read the lake can verify it too.
    return keeping.then(
      () => ({ ...report, at: found.at }),
      () => ({ ...report, notKept: true }),
    );
  });
  return tables.map(
    ({ name }, index) => reports[index] ?? { table: name, outcome: "unfinished", isFinished: false, notBegun: true },
  );
}

/** The keys of the result that was kept `at` that time, while the lake has them. A job's own record holds none. */
export async function keptSamples(app: App, ref: TableRef, at: string): Promise<Findings["samples"] | undefined> {
  const table = await registeredTable(app, ref).catch((error) =>
    hasCode(error, "UNKNOWN_TABLE") ? undefined : Promise.reject(error),
  );
  const head = table && (await headOf(table));
  const kept = head && (await lastResult(table.lake, head.state));
  return kept?.at === at ? kept.samples : undefined;
}

function reportOn({ ending, tally, head }: RunResult, repair: boolean): Omit<VerifyReport, "table" | "isFinished"> {
  if (ending.kind === "failed") return { outcome: "failed", error: ending.error };
  const outcome = tally.verifications.at(-1);
  const last = outcome?.kind === "outdated" ? undefined : outcome;
  if (ending.kind !== "done") return { outcome: "unfinished", ...last?.findings };
  if (!last) return { outcome: "skipped" };
  const { findings } = last;
  const verdict = outcomeOf(findings, repair);
  const isBeingReplaced =
    verdict === "repaired" &&
    head?.state.generation.isReplacedWhole &&
    (tally.published?.through ?? 0) <= last.sequence;
  const notPublished = isBeingReplaced || tally.published?.publication.kind === "unfinished" || undefined;
  return { outcome: verdict, ...findings, notPublished };
}
