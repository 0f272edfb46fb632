// When a table that has not failed still needs someone to look. The command, the API and the page all say this.

import { count, duration } from "../core/amounts.ts";
import { shellWord } from "../core/errors.ts";
import { dayMs, hourMs } from "../core/runtime.ts";
import type { VerificationResult } from "../log/findings.ts";
import type { Freshness } from "./summary-entry.ts";

export interface Attention {
  reason: "differs" | "stalled" | "expiring" | "behind";
  /** Why, and what will happen. */
  message: string;
  /** What to check or do. */
  remedy: string;
}

interface Standing extends Freshness {
  table: string;
  state: string;
  rows?: number;
  load?: { rows: number; estimatedRows: number };
  verification?: VerificationResult;
}

/** The most pressing first. */
export function attentionFor(table: Standing): Attention[] | undefined {
  const found = [differing, stalled, expiring, behind].flatMap((check) => check(table) ?? []);
  return found.length > 0 ? found : undefined;
}

function differing({ table, verification, state }: Standing): Attention | undefined {
  if (verification?.outcome !== "differs") return undefined;
  return {
    reason: "differs",
    message:
      "The last verification found that the lake differs from the source. Syncs bring only what has changed since, so readers may see wrong rows until it is repaired.",
    remedy: `${state === "paused" ? `Run \`tidemark resume ${shellWord(table)}\`, then run` : "Run"} \`tidemark verify ${shellWord(table)} --repair\`.`,
  };
}

function stalled({ table, state, load, sinceProgressMs = 0, rows }: Standing): Attention | undefined {
  if (!["loading", "catching-up", "postponed"].includes(state) || sinceProgressMs <= hourMs) return undefined;
  if (state === "postponed") {
    return {
      reason: "stalled",
      message: `Its load has not begun, although the hours of heavyWork came ${duration(sinceProgressMs)} ago. Readers have no table until it ends.`,
      remedy: `Check that a sync runs during the hours. To load it now, run \`tidemark sync ${shellWord(table)}\`.`,
    };
  }
  const where = load ? `, at ${count(load.rows)} of about ${count(load.estimatedRows, "row")}` : "";
  const seen = rows === undefined ? "have no table" : "see the old rows";
  return {
    reason: "stalled",
    message: `Its load has made no progress for ${duration(sinceProgressMs)}${where}. Readers ${seen} until it ends. It goes on from where it stopped.`,
    remedy:
      "Check that syncs are running, and in Azure the queue's workers too, and read their log. At the source, look for a session that blocks the table. A table with no key is read in one piece, and shows no progress until its end.",
  };
}

/** Less is left than the table is overdue, so a short retention alone is no alarm. */
function expiring({ table, state, retentionLeftMs = dayMs, overdueMs = 0 }: Standing): Attention | undefined {
  if (retentionLeftMs >= Math.min(dayMs, overdueMs)) return undefined;
  const when = retentionLeftMs > 0 ? `In ${duration(retentionLeftMs)}, the source may` : "The source may now";
  const first =
    state === "paused"
      ? `Run \`tidemark resume ${shellWord(table)}\``
      : state === "postponed"
        ? `Run \`tidemark sync ${shellWord(table)}\``
        : "Get its syncs going again";
  return {
    reason: "expiring",
    message: `${when} clean up changes that the lake has not read. If it does, the whole table is read again, and the lake never gets the versions in between.`,
    remedy: `${first}, or lengthen the retention at the source.`,
  };
}

/** For each state that has no other explanation: why it is behind, and what to check. */
const delays: Record<string, [string, string]> = {
  // The state is that of the last sync, and stays so when the schedule has stopped.
  current: [
    "no sync has brought it up to date since",
    "Check that the schedule is running, and read its log. In mode cdc, check the source's capture job too.",
  ],
  "catching-up": [
    "it has not caught up with its changes",
    "Check that its runs keep coming, and in Azure that the queue's workers are running. After a very large change, more `connections` for the source help.",
  ],
  postponed: [
    "it waits for the hours of heavyWork",
    "Check that a sync runs during them. If it cannot wait, run `tidemark sync TABLE`.",
  ],
  loading: ["its reload has not ended", "Let it finish. More `connections` for the source make it faster."],
};

function behind({ table, state, lagMs = 0, overdueMs = 0 }: Standing): Attention | undefined {
  if (overdueMs <= hourMs || !delays[state]) return undefined;
  const [why, remedy] = delays[state];
  return {
    reason: "behind",
    message: `Readers may see the source as it was ${duration(lagMs)} ago, because ${why}. No change is lost while the source's retention lasts.`,
    remedy: remedy.replace("TABLE", () => table),
  };
}
