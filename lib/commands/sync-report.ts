// What a sync tells of a table.
import type { ErrorReport } from "../core/errors.ts";
import type { Waiting } from "../core/listing.ts";
import type { Tally } from "../engine/events.ts";
import type { RunResult } from "../engine/run.ts";
import type { ReloadReason } from "../log/manifest.ts";
import type { TableSummary } from "../log/summary.ts";
import { standingResult } from "../verify/result.ts";
import { isHistoryBehind } from "./history-status.ts";
import { type Freshness, freshnessOf } from "./summary-entry.ts";
import type { TableRef } from "./table-selection.ts";
import type { Table } from "./tables.ts";

export interface TableReport extends Freshness {
  /** As a user would type it. */
  table: string;
  ref: TableRef;
  outcome: "loaded" | "changed" | "idle" | "reloaded" | "not-due" | "postponed" | "paused" | "failed";
  rows: number;
  bytes: number;
  durationMs: number;
  /** The position that the change files have reached. */
  watermark?: string;
  /** The version of the Delta table that shows them, or an earlier one if the table failed or is not finished. */
  deltaVersion?: number;
  /** How many workers could usefully go on with the table; 0 when nothing is left. */
  backlog: number;
  /** The time was up before its turn. */
  notBegun?: true;
  /** It was synced by itself, so it takes a round to make it agree with the other tables. */
  awaitsRound?: true;
  reason?: ReloadReason;
  detail?: string;
  /** Set when a column of the lake was dropped, renamed or retyped, which can break a report. */
  lostColumns?: true;
  /** What this sync took out of the lake for good, in words. */
  removed?: string[];
  /** The folder that this sync moved it to. */
  movedTo?: string;
  /** What needs `approve`. */
  waiting?: Waiting[];
  /** Set while its last verification found differences, and nothing has repaired them. */
  differs?: true;
  error?: ErrorReport;
}

export function reportOn(
  { name, ref, lake, summary }: Table,
  run: RunResult,
  entry: TableSummary,
): Omit<TableReport, "durationMs"> {
  const { rows, bytes, lostColumns } = run.tally;
  const { watermark, deltaVersion, waiting } = entry;
  const backlog = run.ending.kind === "unfinished" ? run.ending.backlog : 0;
  const work = { rows, bytes, watermark, deltaVersion, backlog, lostColumns, removed: removedBy(run.tally) };
  const outcome = outcomeOf(run);
  const hasCaughtUp = isHistoryBehind(summary) && !isHistoryBehind(entry);
  if (outcome.outcome === "idle" && hasCaughtUp) outcome.detail = "its history table has caught up";
  const differs = standingResult(entry)?.outcome === "differs" || undefined;
  return { table: name, ref, ...outcome, ...work, waiting, differs, ...freshnessOf(entry, lake.runtime.nowMs()) };
}

function removedBy({ exposures = [], purgedChangeFiles = 0, maintained, commits }: Tally): string[] | undefined {
  const files = purgedChangeFiles + (maintained?.filesRetired ?? 0);
  const columns = exposures.flatMap(({ columns }) => columns).filter(({ wasHashed }) => !wasHashed);
  const hasNewKey = exposures.some(({ newHashKeyId }) => newHashKeyId);
  const removed = [
    ...columns.map(({ name, hashKeyId }) => `the ${hashKeyId ? "clear " : ""}values of ${name}`),
    hasNewKey && "the hashes under the old key",
    files > 0 && `${files} change ${files === 1 ? "file" : "files"} of earlier generations`,
    (commits.purged || exposures.length > 0) && "earlier Delta versions",
  ].filter((text) => typeof text === "string");
  return removed.length > 0 ? [...new Set(removed)] : undefined;
}

function outcomeOf({ ending, tally, head }: RunResult): Pick<TableReport, "outcome" | "reason" | "detail" | "error"> {
  if (ending.kind === "failed") return { outcome: "failed", error: ending.error };
  if (ending.kind === "paused") return { outcome: "paused" };
  if (ending.kind === "postponed") return { outcome: "postponed" };
  if (head && tally.hasLoaded) {
    const { reason, detail } = head.state.generation;
    // That is how such a table always changes, so it is nothing to look into.
    if (reason === "rows-differ") return { outcome: "changed", detail: "replaced whole" };
    return reason ? { outcome: "reloaded", reason, detail } : { outcome: "loaded" };
  }
  if (tally.damage && tally.published) return { outcome: "changed", detail: `rebuilt: ${tally.damage.message}` };
  const { schema, rewrite, rewritten } = tally.commits;
  const isErasure = head?.state.erased && head.state.erased.sequence === head.state.rewrite?.sequence;
  if (isErasure && (rewritten || tally.exposures)) return { outcome: "changed", detail: "keys were erased" };
  if (schema || rewrite || rewritten || tally.exposures) return { outcome: "changed", detail: "its columns changed" };
  return { outcome: tally.rows > 0 ? "changed" : "idle" };
}
