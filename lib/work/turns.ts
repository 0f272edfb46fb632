import type { App } from "../commands/app.ts";
import { finishErasure, receiptOf } from "../commands/erase.ts";
import { maintain } from "../commands/maintain.ts";
import { request as carryOut } from "../commands/requests.ts";
import { sync } from "../commands/sync.ts";
import type { TableReport } from "../commands/sync-report.ts";
import { nameForUsers, type TableRef } from "../commands/table-selection.ts";
import { registeredTable } from "../commands/tables.ts";
import { keptSamples, type VerifyReport, verify } from "../commands/verify.ts";
import type { Budget, Claims } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport, TidemarkError } from "../core/errors.ts";
import { notLoaded, pausedMeanwhile } from "../engine/plan.ts";
import type { Job, JobRequest, Jobs } from "./jobs.ts";

/** One worker's stretch of time on one task, with one connection. */
export interface Turn {
  app: App;
  budget: Budget;
  claims?: Claims;
  onReport(report: TableReport): void;
}

interface JobStep {
  isDone: boolean;
  result?: object;
  error?: ErrorReport;
}

const mostDeaths = 3;

export async function syncTurn({ app, onReport, ...options }: Turn, ref: TableRef, now = false): Promise<TableReport> {
  const { tables, errors } = await sync(app, { ...options, tables: [ref], now, takesRounds: false });
  const table = nameForUsers(ref, app.sources.length);
  const nothing = { rows: 0, bytes: 0, durationMs: 0, backlog: 0 };
  const report = tables[0] ?? { table, ref, outcome: "failed", error: errors[0]?.error, ...nothing };
  onReport(report);
  return report;
}

/** True when the job is over. */
export async function jobTurn(turn: Turn, jobs: Jobs, id: string): Promise<boolean> {
  const job = await jobs.read(id);
  if (!job || job.endedAt) return true;
  await jobs.write({ ...job, state: "running", unendedTurns: job.unendedTurns + 1 });

  const { isDone, result, error } = await step(turn, job).catch(
    (error): JobStep => ({ isDone: true, error: asTidemarkError(error).toJSON() }),
  );
  if (error?.code === "RUN_STOPPED") {
    // The host is ending, which is no failure of the job. The next one takes this turn again.
    await jobs.write(job);
    return false;
  }
  const next: Job = { ...job, state: "running", turns: job.turns + 1, unendedTurns: 0, result, error };
  const endedAt = new Date(turn.app.lake.runtime.nowMs()).toISOString();
  await jobs.write(isDone ? { ...next, state: error ? "failed" : "succeeded", endedAt } : next);
  return isDone;
}

async function step(turn: Turn, { request, turns, unendedTurns }: Job): Promise<JobStep> {
  if (unendedTurns >= mostDeaths) {
    throw new TidemarkError("JOB_ABANDONED", {
      message: `${mostDeaths} workers in a row died or ran out of time on the ${request.action} of ${request.table}.`,
      remedy: "Look in the log for the cause. If the process ran out of memory, give it more.",
    });
  }
  const { app, budget, claims } = turn;
  if (request.action === "verify") {
    const [{ samples: _, ...report }] = await verify(app, { tables: [request.ref], repair: request.repair, budget });
    return report.error ? { isDone: true, error: report.error } : { isDone: report.isFinished, result: report };
  }
  if (request.action === "maintain") {
    // Forcing it again would start the sweep over in every turn.
    const [report] = await maintain(app, { tables: [request.ref], budget, force: turns === 0 });
    if (!report) throw TidemarkError.from(notLoaded(request.table));
    return "error" in report ? { isDone: true, error: report.error } : { isDone: report.done, result: report };
  }
  // Syncs go on with a rebuild that one turn could not finish.
  if (request.action === "rebuild" && turns === 0) {
    const { kind, rows } = (await carryOut(app, request.ref, { kind: "rebuild" }, budget)).publication ?? {};
    return { isDone: kind === "published", result: { table: request.table, outcome: "rebuilt", rows } };
  }
  if (request.action === "erase") {
    const table = () => registeredTable(app, request.ref);
    const error = request.isUnsynced
      ? await finishErasure(await table(), { budget, claims })
      : (await syncForJob(turn, request)).error;
    const receipt = await receiptOf(await table(), request.erasure);
    return { isDone: receipt.outcome === "erased" || error !== undefined, result: receipt, error };
  }
  const { outcome, rows, bytes, reason, detail, backlog, error } = await syncForJob(turn, request);
  return { isDone: backlog === 0, result: { table: request.table, outcome, rows, bytes, reason, detail }, error };
}

async function syncForJob(turn: Turn, { table, ref }: JobRequest): Promise<TableReport> {
  const report = await syncTurn(turn, ref, true);
  if (report.outcome === "paused") throw TidemarkError.from(pausedMeanwhile(table));
  return report;
}

/** With a verification's samples, while the lake has them. */
export async function withSamples(app: App, job: Job): Promise<Job> {
  const at = job.request.action === "verify" && (job.result as VerifyReport | undefined)?.at;
  const samples = at && (await keptSamples(app, job.request.ref, at));
  return samples ? { ...job, result: { ...job.result, samples } } : job;
}
