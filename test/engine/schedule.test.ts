import { expect, test } from "vitest";
import { nextStartMs } from "../../lib/core/hours.ts";
import { isDue, nextSyncAtMs } from "../../lib/engine/plan/schedule.ts";

const minutes = (time: string) => Number(time.slice(0, 2)) * 60 + Number(time.slice(3));

// Oslo's clocks go forward at 01:00 UTC on 28 March 2027, and back at 01:00 UTC on 31 October.
// biome-ignore format: one case a line
test.for([
  ["before them", "20:00", "06:00", "Europe/Oslo", "2027-01-10T18:59:59Z", "2027-01-10T19:00Z"],
  ["at their start", "20:00", "06:00", "Europe/Oslo", "2027-01-10T19:00Z", undefined],
  ["after midnight", "20:00", "06:00", "Europe/Oslo", "2027-01-11T04:59Z", undefined],
  ["at their end", "20:00", "06:00", "Europe/Oslo", "2027-01-11T05:00Z", "2027-01-11T19:00Z"],
  ["in summer", "20:00", "06:00", "Europe/Oslo", "2027-07-10T12:00Z", "2027-07-10T18:00Z"],
  ["across the short night", "05:07", "05:09", "Europe/Oslo", "2027-03-27T12:00Z", "2027-03-28T03:07Z"],
  ["across the long night", "05:07", "05:09", "Europe/Oslo", "2027-10-30T12:00Z", "2027-10-31T04:07Z"],
  ["with a start that is skipped", "02:30", "04:00", "Europe/Oslo", "2027-03-27T12:00Z", "2027-03-28T01:00Z"],
  ["that are skipped whole", "02:10", "02:50", "Europe/Oslo", "2027-03-27T12:00Z", "2027-03-29T00:10Z"],
  ["that come twice", "02:10", "02:50", "Europe/Oslo", "2027-10-31T00:55Z", "2027-10-31T01:10Z"],
  ["in a zone off the hour", "00:00", "01:00", "Asia/Kathmandu", "2027-01-10T12:00Z", "2027-01-10T18:15Z"],
])("the hours, %s", ([, from, to, zone, now, start]) => {
  const hours = { from: minutes(from), to: minutes(to), zone };
  expect(nextStartMs(hours, Date.parse(now))).toBe(start && Date.parse(start));
});

const hour = 3_600_000;
const at = (hours: number) => new Date(hours * hour).toISOString();
const synced = { sequence: 3, checkedAtMs: 100 * hour, watermarkAt: at(100), retentionMs: 48 * hour };
const waits = (work: string) => ({ postponed: { work, until: at(105) } });

// biome-ignore format: one case a line
test.for([
  ["at every sync without an interval", "done", {}, undefined, undefined],
  ["a little before its interval ends", "done", {}, 10 * hour, 110 * hour - 30_000],
  ["by half of the retention", "done", { watermarkAt: at(90) }, 99 * hour, 114 * hour - 30_000],
  ["which goes by the source's clock", "done", { clockOffsetMs: 2 * hour }, 99 * hour, 122 * hour - 30_000],
  ["when its verification may start", "done", waits("verify"), 10 * hour, 105 * hour - 30_000],
  ["at every sync while only that waits", "done", waits("verify"), undefined, undefined],
  ["when its reload may start", "postponed", waits("reload"), hour, 105 * hour - 30_000],
  ["at once after a failure", "failed", {}, hour, undefined],
  ["at once with work left", "unfinished", {}, hour, undefined],
])("a table is next synced %s", ([, kind, entry, everyMs, expected]) => {
  expect(nextSyncAtMs({ kind }, { ...synced, ...entry }, everyMs)).toBe(expected);
});

// biome-ignore format: one case a line
test.for([
  ["not before its time", 109, "same", 3, false],
  ["at its time", 110, "same", 3, true],
  ["with other settings", 101, "other", 3, true],
  ["after a commit that the summary lacks", 101, "same", 4, true],
  ["when the clock has gone back", 50, "same", 3, true],
])("a table is due %s", ([, now, fingerprint, announced, expected]) => {
  const entry = { ...synced, nextSync: { atMs: 110 * hour, fingerprint: "same" } };
  expect(isDue(entry, now * hour, fingerprint, announced)).toBe(expected);
});
