import { minuteMs } from "./runtime.ts";

/** The same stretch of every day, by the wall clock of a time zone. */
export interface Hours {
  /** Minutes after midnight. `to` is not included, and is the smaller when the hours cross midnight. */
  from: number;
  to: number;
  zone: string;
}

const dayMinutes = 24 * 60;

/** When the hours next begin. Undefined while they last. */
export function nextStartMs(hours: Hours, nowMs: number): number | undefined {
  const nowMinute = Math.floor(nowMs / minuteMs);
  for (let minute = nowMinute; ; ) {
    const sinceStart = minutesBetween(hours.from, wallMinute(hours.zone, minute * minuteMs));
    if (sinceStart < minutesBetween(hours.from, hours.to)) return minute === nowMinute ? undefined : minute * minuteMs;
    // Clocks are put forward or back only at a quarter of an hour, so no step passes over that.
    minute += Math.min(dayMinutes - sinceStart, 15 - (minute % 15));
  }
}

/** From their end to their next start, on a day of 24 hours. */
export function gapMs({ from, to }: Hours): number {
  return minutesBetween(to, from) * minuteMs;
}

export function isTimeZone(zone: string): boolean {
  try {
    // Intl also takes abbreviations, but IST could be three zones, and EST has no daylight saving.
    return /^UTC$|\//i.test(zone) && wallMinute(zone, 0) >= 0;
  } catch {
    return false;
  }
}

function minutesBetween(earlier: number, later: number): number {
  return (later - earlier + dayMinutes) % dayMinutes;
}

const clocks = new Map<string, Intl.DateTimeFormat>();

function wallMinute(timeZone: string, atMs: number): number {
  const clock =
    clocks.get(timeZone) ??
    new Intl.DateTimeFormat("en-GB", { timeZone, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  clocks.set(timeZone, clock);
  const [hour, minute] = clock.format(atMs).split(":").map(Number);
  return hour * 60 + minute;
}
