import type { Deadline, Runtime } from "../core/runtime.ts";

const longestGraceMs = 20_000;

/**
 * For a page that is asked for now. The next page would wait for the source all over again, perhaps while it sorts a
 * huge window, so this one may read for as long as it has waited. The wait ends when it first asks about the deadline.
 */
export function pageDeadline(runtime: Runtime, deadline: Deadline): Deadline {
  const askedAtMs = runtime.nowMs();
  let graceEndMs: number | undefined;
  return {
    passed() {
      const nowMs = runtime.nowMs();
      graceEndMs ??= nowMs + Math.min(nowMs - askedAtMs, longestGraceMs);
      return nowMs >= graceEndMs && deadline.passed();
    },
  };
}
