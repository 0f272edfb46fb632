import { TidemarkError } from "../core/errors.ts";
import { dayMs, hourMs, minuteMs } from "../core/runtime.ts";
import type { Environment } from "./configuration.ts";

export function scheduleOf(env: Environment): string {
  return env.TIDEMARK_SCHEDULE?.trim() || "0 */5 * * * *";
}

/** The longest wait between two ticks of an NCRONTAB schedule, to the minute. */
export async function longestGapMs(schedule: string): Promise<number> {
  const { minute, hour, day, month, dayOfWeek } = await parse(schedule);
  const times = ticks(hour, hourMs).flatMap((start) => ticks(minute, minuteMs).map((offset) => start + offset));
  // Weekdays and leap years repeat after 28 years. Unlike cron, NCRONTAB needs both the day and the weekday to fit.
  const days = Array.from({ length: 29 * 366 }, (_, index) => new Date(index * dayMs))
    .filter((date) => day[date.getUTCDate() - 1] && month[date.getUTCMonth()] && dayOfWeek[date.getUTCDay()])
    .map(Number);
  if (days.length < 2) throw badSchedule("names no day that comes round regularly");
  const overnightMs = longestStep(days) - times[times.length - 1] + times[0];
  return Math.max(overnightMs, longestStep(times));
}

/** Gives the time of the first tick after any other time. A schedule is in UTC, as in Azure. */
export async function tickTimes(schedule: string): Promise<(afterMs: number) => number> {
  await longestGapMs(schedule);
  const { Cron } = await import("croner");
  const cron = new Cron(withShortNames(schedule), { ...dialect, domAndDow: true, utcOffset: 0 });
  return (afterMs) => cron.nextRun(new Date(afterMs))?.getTime() ?? Number.POSITIVE_INFINITY;
}

const dialect = { sloppyRanges: true, mode: "5-or-6-parts" } as const;

/** NCRONTAB also takes whole names, such as Monday. */
function withShortNames(schedule: string): string {
  return schedule.replace(/([a-z]{3})[a-z]+/gi, "$1");
}

async function parse(schedule: string) {
  const { CronPattern } = await import("croner");
  try {
    return new CronPattern(withShortNames(schedule), undefined, dialect);
  } catch {
    throw badSchedule("is not an NCRONTAB expression");
  }
}

function ticks(field: number[], unitMs: number): number[] {
  return field.flatMap((isSet, index) => (isSet ? index * unitMs : []));
}

function longestStep(times: number[]): number {
  return times.slice(1).reduce((longest, time, index) => Math.max(longest, time - times[index]), 0);
}

function badSchedule(problem: string): TidemarkError {
  return new TidemarkError("BAD_SETTING", {
    message: `TIDEMARK_SCHEDULE ${problem}.`,
    remedy: "Give it six fields, seconds first: 0 */5 * * * * is every five minutes.",
  });
}
