import pLimit from "p-limit";
import type { Runtime } from "./runtime.ts";

export const requestsAtOnce = 16;

/** Like `Promise.all` over a map, but limited, and no work is still running when it fails. */
export async function mapAtOnce<T, R>(
  items: T[],
  work: (item: T) => Promise<R>,
  atOnce = requestsAtOnce,
): Promise<R[]> {
  const failures: unknown[] = [];
  const results: R[] = [];
  const waiting = [...items].entries();
  async function takeInTurn(): Promise<void> {
    for (const [index, item] of waiting) {
      try {
        if (failures.length === 0) results[index] = await work(item);
      } catch (error) {
        failures.push(error);
      }
    }
  }
  await Promise.all(Array.from({ length: Math.min(atOnce, items.length) }, takeInTurn));
  if (failures.length > 0) throw failures[0];
  return results;
}

/**
 * Joins the calls that come while `atOnce` others are under way into one. `work` gives one result for each item.
 * No call is answered by work that began before it.
 */
export function batched<T, R>(work: (items: T[]) => Promise<R[]>, atOnce: number): (items: T[]) => Promise<R[]> {
  const limit = pLimit(atOnce);
  let next: { items: T[]; results: Promise<R[]> } | undefined;
  function gather(): NonNullable<typeof next> {
    const items: T[] = [];
    const begin = (): Promise<R[]> => {
      next = undefined;
      return work(items);
    };
    return { items, results: limit(begin) };
  }
  return async (items) => {
    next ??= gather();
    const first = next.items.length;
    for (const item of items) next.items.push(item);
    return (await next.results).slice(first, first + items.length);
  };
}

/**
 * Starts a read beside other work. Its answer is given once, and only while it is fresh. Undefined leaves the caller to
 * read again, and so to meet whatever has gone wrong.
 */
export function readAhead<T>(
  runtime: Pick<Runtime, "nowMs">,
  freshMs: number,
  read: () => Promise<T>,
): () => Promise<T | undefined> {
  const startedAtMs = runtime.nowMs();
  let reading: Promise<T | undefined> | undefined = read().catch(() => undefined);
  return async () => {
    const taken = reading;
    reading = undefined;
    const answer = await taken;
    return runtime.nowMs() - startedAtMs < freshMs ? answer : undefined;
  };
}

/** Cuts a list into runs whose shares add up to 1 at most. An item that is too large stands alone. */
export function groupsOf<T>(items: T[], shareOf: (item: T) => number): T[][] {
  const groups: T[][] = [];
  let filled = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const share = shareOf(item);
    filled += share;
    if (filled > 1) {
      groups.push([]);
      filled = share;
    }
    groups[groups.length - 1].push(item);
  }
  return groups;
}

/** From `first` to `last`, both included. */
export function numbersBetween(first: number, last: number): number[] {
  return Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => first + index);
}
