import type { InvocationContext } from "@azure/functions";
import { type TelemetryEvent, tableEvents } from "../lib/azure/telemetry/events.ts";
import { openTelemetry, type Telemetry } from "../lib/azure/telemetry/telemetry.ts";
import type { TableReport } from "../lib/commands/sync-report.ts";
import { asTidemarkError, type ErrorReport } from "../lib/core/errors.ts";

export interface Reporter {
  record(event: TelemetryEvent): void;
  onReport(report: TableReport): void;
}

let opened: Telemetry | undefined;

/** Runs an invocation with its log and telemetry, which is flushed before it ends. */
export async function reporting(context: InvocationContext, run: (reporter: Reporter) => Promise<void>): Promise<void> {
  opened ??= openTelemetry(process.env, console.warn);
  const telemetry = opened;
  const { invocationId, functionName, traceContext } = context;
  const record = (event: TelemetryEvent): void =>
    telemetry.record(event, { invocationId, functionName, traceParent: traceContext?.traceParent });
  const onReport = (report: TableReport): void => {
    for (const event of tableEvents(report)) record(event);
    log(context, report);
  };
  try {
    await run({ record, onReport });
  } catch (error) {
    // The host logs whatever is thrown, so it gets the remedy, and neither a stack nor a driver's own error.
    throw Object.assign(new Error(describe(asTidemarkError(error))), { stack: "" });
  } finally {
    await telemetry.flush();
  }
}

export function describe({ code, message, remedy }: ErrorReport): string {
  return `${code}: ${message} ${remedy}`;
}

function log(
  context: InvocationContext,
  { table, outcome, reason, rows, backlog, postponed, error }: TableReport,
): void {
  // Quoted, since a table's name can hold a line break.
  const name = JSON.stringify(table);
  if (error) {
    context.error(`${name} failed. ${describe(error)}`);
  } else if (outcome === "postponed" && postponed) {
    context.log(`${name}: its ${postponed.work} waits until ${postponed.until}.`);
  } else if (!["idle", "not-due", "paused"].includes(outcome)) {
    context.log(
      `${name} ${outcome}${reason ? ` (${reason})` : ""}: ${rows} rows${backlog ? ", with more to come" : ""}.`,
    );
  }
}
