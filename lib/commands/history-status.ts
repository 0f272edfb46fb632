import type { TableState } from "../log/manifest.ts";
import type { TableSummary } from "../log/summary.ts";
import { loadDestinations } from "./app.ts";
import type { Table } from "./tables.ts";

export interface HistoryStatus {
  /** How far all the tables that are kept have come. */
  publishedThrough: number;
  rows?: number;
  notes: string[];
}

export async function historyStatus(table: Table, state?: TableState): Promise<HistoryStatus> {
  const { publishedThrough = 0, history } = table.summary ?? {};
  const { publishedThrough: historyThrough = 0, rows } = history ?? {};
  const isBehind = isHistoryBehind(table.summary);
  if (keepsHistory(table, state)) {
    const notes = isBehind ? ["Its history table is behind, and the next sync goes on with it."] : [];
    return { publishedThrough: Math.min(publishedThrough, historyThrough), rows, notes };
  }
  const exists = history && (await (await loadDestinations()).hasHistoryTable(table.lake));
  if (!exists) return { publishedThrough, notes: [] };
  return { publishedThrough, rows, notes: isBehind ? ["Its history table is no longer kept up to date."] : [] };
}

export function keepsHistory({ lake, source }: Table, state?: TableState): boolean {
  return Boolean(source.configuration.lakeSettings(lake.table).history && state?.schema.key.length);
}

/** Behind the current table, as the last sync left them. */
export function isHistoryBehind(summary?: TableSummary): boolean {
  return (summary?.history?.publishedThrough ?? 0) < (summary?.publishedThrough ?? 0);
}
