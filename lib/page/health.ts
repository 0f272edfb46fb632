import type { Attention } from "../commands/attention.ts";
import type { TableStatus } from "../commands/status.ts";

export type Tone = "bad" | "warning" | "busy" | "good";

export interface Health {
  label: string;
  tone: Tone;
}

const states: Record<TableStatus["state"], Health> = {
  failed: { label: "Failed", tone: "bad" },
  paused: { label: "Paused", tone: "warning" },
  postponed: { label: "Postponed", tone: "busy" },
  loading: { label: "Loading", tone: "busy" },
  "catching-up": { label: "Catching up", tone: "busy" },
  current: { label: "Current", tone: "good" },
};

export const reasons: Record<Attention["reason"], Health> = {
  differs: { label: "Differs", tone: "bad" },
  stalled: { label: "Stalled", tone: "bad" },
  expiring: { label: "Expiring", tone: "warning" },
  behind: { label: "Behind", tone: "warning" },
};

const urgency: Tone[] = ["bad", "warning", "busy", "good"];
const names = new Intl.Collator("en", { numeric: true });

/** All that is true of the table, the most pressing first. */
export function healthsOf({ state, waiting, error, attention = [] }: TableStatus): Health[] {
  const approval: Health[] = waiting ? [{ label: "Waiting", tone: error ? "bad" : "warning" }] : [];
  const all = [...approval, states[state], ...attention.map(({ reason }) => reasons[reason])];
  const sorted = all.toSorted((a, b) => urgency.indexOf(a.tone) - urgency.indexOf(b.tone));
  return sorted.length > 1 ? sorted.filter((health) => health !== states.current) : sorted;
}

export function healthOf(table: TableStatus): Health {
  return healthsOf(table)[0];
}

export function isStopped({ state, error }: TableStatus): boolean {
  return state === "paused" || error?.code === "RELOAD_LOOP";
}

export function needsAttention(table: TableStatus): boolean {
  return ["bad", "warning"].includes(healthOf(table).tone);
}

export function problemsFirst(tables: TableStatus[]): TableStatus[] {
  const rank = (table: TableStatus): number => urgency.indexOf(healthOf(table).tone);
  return tables.toSorted((a, b) => rank(a) - rank(b) || names.compare(a.table, b.table));
}
