// What the schedule holds back, in words. The status page loads this too.
import type { Postponed } from "../log/summary.ts";
import type { Freshness } from "./summary-entry.ts";

/** Whether it takes no changes until the hours begin. */
export function isHeldUp({ postponed }: Freshness): boolean {
  return postponed !== undefined && postponed.work !== "verify";
}

const nouns = { load: "first load", reload: "reload", rewrite: "rewrite", verify: "verification" };

export function describePostponed({ work, reason, detail, until }: Postponed): string {
  const cause = [reason, detail].filter(Boolean).join(": ");
  return `its ${nouns[work]}${cause && ` (${cause})`} waits until ${toTheSecond(until)}`;
}

export function scheduleNotes(freshness: Freshness): string[] {
  const { postponed, nextSyncAt } = freshness;
  const heavy = postponed ? [`Because of heavyWork, ${describePostponed(postponed)}.`] : [];
  if (isHeldUp(freshness)) return [...heavy, "It takes no changes until then, unless you sync it by name."];
  return nextSyncAt ? [...heavy, `It is next due at ${toTheSecond(nextSyncAt)}.`] : heavy;
}

export function toTheSecond(time: string): string {
  return `${time.slice(0, 19)}Z`;
}
