import type { TableStatus } from "../commands/status.ts";
import { dayMs, hourMs } from "../core/runtime.ts";

export type Tone = "bad" | "warning" | "busy" | "good";

export interface Health {
  label: string;
  tone: Tone;
}

const states: Record<TableStatus["state"], Health> = {
  failed: { label: "Failed", tone: "bad" },
  paused: { label: "Paused", tone: "warning" },
  loading: { label: "Loading", tone: "busy" },
  "catching-up": { label: "Catching up", tone: "busy" },
  postponed: { label: "Postponed", tone: "warning" },
  current: { label: "Current", tone: "good" },
};

const urgency: Tone[] = ["bad", "warning", "busy", "good"];
const names = new Intl.Collator("en", { numeric: true });

export function healthOf(table: TableStatus): Health {
  if (table.waiting && table.state !== "paused") return { label: "Waiting", tone: table.error ? "bad" : "warning" };
  if (table.state !== "current") return states[table.state];
  if (isExpiring(table)) return { label: "Expiring", tone: "warning" };
  if (table.notify?.error) return { label: "Not notified", tone: "warning" };
  // The state is that of the last sync, and stays so when the timer has stopped.
  return (table.overdueMs ?? 0) > hourMs ? { label: "Behind", tone: "warning" } : states.current;
}

/** Less is left than has passed since the table was last current, so a short retention alone is no alarm. */
export function isExpiring({ retentionLeftMs = dayMs, lagMs = 0 }: TableStatus): boolean {
  return retentionLeftMs < Math.min(dayMs, lagMs);
}

export function needsAttention(table: TableStatus): boolean {
  return ["bad", "warning"].includes(healthOf(table).tone);
}

export function problemsFirst(tables: TableStatus[]): TableStatus[] {
  const rank = (table: TableStatus): number => urgency.indexOf(healthOf(table).tone);
  return tables.toSorted((a, b) => rank(a) - rank(b) || names.compare(a.table, b.table));
}
