// Which tables a sync passes over. The decisions are in lib/engine/plan/schedule.ts.
import { findTables, parseTablePattern } from "../config/table-names.ts";
import { isDue } from "../engine/plan/schedule.ts";
import { type Heads, highestAnnounced } from "../log/heads.ts";
import { isHeldUp } from "./schedule-text.ts";
import { isPattern, type Selection } from "./table-selection.ts";
import type { Table } from "./tables.ts";

/** Without `heads`, nothing shows that the summary is up to date. */
export function isNotDue({ lake, summary, survey }: Table, heads?: Heads): boolean {
  if (!heads || !summary || !survey?.fingerprint || lake.move) return false;
  return !isDue(summary, survey.atMs, survey.fingerprint, highestAnnounced(heads, lake.folder));
}

export function whyNotDue({ summary }: Table): "not-due" | "postponed" {
  return summary && isHeldUp(summary) ? "postponed" : "not-due";
}

/** Whether a user has typed its name in full. A pattern is as likely to stand in a cron line. */
export function isAskedFor({ ref }: Table, selectors: Selection["selectors"] = []): boolean {
  return selectors.some(
    (it) => typeof it === "string" && !isPattern(it) && findTables(parseTablePattern(it), [ref.table]).length > 0,
  );
}
