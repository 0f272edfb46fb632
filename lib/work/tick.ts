import type { App } from "../commands/app.ts";
import { type SyncResult, sync } from "../commands/sync.ts";
import type { TableReport } from "../commands/sync-report.ts";
import { tickLimits } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport } from "../core/errors.ts";
import { type Deadline, deadlineAfter, minuteMs } from "../core/runtime.ts";
import { connectionShares, type FanOut } from "./fan-out.ts";

/** What a host keeps open: connection pools, Parquet workers and storage clients. */
export interface Instance {
  app: App;
  fanOut: FanOut;
  /** Passes when the host is done with it. Work then commits what it has, and hands nothing on. */
  end?: Deadline;
}

export interface Shift extends Instance {
  onReport(report: TableReport): void;
}

export interface TickResult {
  tables: TableReport[];
  /** Failures of more than one table: a source, the lake or the queue. */
  errors: ErrorReport[];
  /** Why events were not sent. The tables are synced all the same. */
  notifyErrors?: ErrorReport[];
}

/** Ends before the next tick of the default schedule. */
const tickMs = 4 * minuteMs;

/** The timer has few connections, so a read that the server does not answer soon gives its own back. */
const streamStallMs = 10_000;

/** Syncs what is small on the spot, and hands the rest to the workers. */
export async function tick(shift: Shift): Promise<TickResult> {
  // Beside the sync, so that a tick with nothing to hand on ends with it. Whoever posts a task wakes its workers.
  const posted = shift.fanOut.board.list().catch(() => undefined);
  const result = await syncWhatIsSmall(shift);
  const isAllDone = (await posted)?.length === 0 && result.tables.every(({ backlog }) => backlog === 0);
  const errors = result.errors.map(({ error }) => error);
  if (!isAllDone && !shift.end?.passed()) {
    await shift.fanOut.dispatch(result.tables).catch((error) => errors.push(asTidemarkError(error).toJSON()));
  }
  const notifyErrors = (await result.notified).flatMap(({ kind, error }) => (kind === "tables" ? [] : [error]));
  return { tables: result.tables, errors, notifyErrors };
}

export function syncWhatIsSmall({ app, fanOut, end, onReport }: Shift, source?: string): Promise<SyncResult> {
  const sources = app.sources.map((source) =>
    source.share({ maxConnections: connectionShares(source).timer, streamStallMs }),
  );
  const budget = { ...tickLimits, deadline: deadlineAfter(app.lake.runtime, tickMs, end) };
  return sync({ ...app, sources }, { source, budget, claims: fanOut.leases, onReport });
}
