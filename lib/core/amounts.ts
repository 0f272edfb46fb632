// Numbers and lengths of time, as people read them.
import { dayMs, hourMs, minuteMs } from "./runtime.ts";

export function count(number: number, noun?: string): string {
  // The first toLocaleString would add 15 ms to every run.
  const digits = String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

export function duration(ms: number): string {
  if (ms >= 2 * dayMs) return `${(ms / dayMs).toFixed(1)} d`;
  if (ms >= 2 * hourMs) return `${Math.round(ms / hourMs)} h`;
  if (ms >= 2 * minuteMs) return `${Math.round(ms / minuteMs)} min`;
  return `${(ms / 1000).toFixed(1)} s`;
}
