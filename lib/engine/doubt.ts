// What is done and undone around a read leaves the table as it was: two columns swap names and swap back, or a restore
// takes back commits that only the read has seen. Index work and the network give the same signs.
import { dayMs } from "../core/runtime.ts";
import type { Observation } from "../core/source.ts";
import type { Signs } from "./extract.ts";
import type { Session } from "./session.ts";

/** A read of up to this length is no loss worth a doubt. */
const briefMs = 10_000;
const mostRepeats = 2;

/** The lake's history may go on there, but the rows just read can be newer than any position that shows so. */
export function hasForked({ identity: before }: Signs, { identity: now }: Signs): boolean {
  return before.fork !== now.fork || before.databaseCreatedAt !== now.databaseCreatedAt;
}

export function isInDoubt(before: Signs, afterwards: Signs): boolean {
  return before.modifyDate !== afterwards.modifyDate || before.connectionLosses !== afterwards.connectionLosses;
}

/** A table that always has the signs must still get on, so a long read is repeated once, and not past the deadline. */
export function mustReadAgain(
  session: Session,
  { before, startedAtMs }: { before: Signs; startedAtMs: number },
  afterwards: Signs,
): boolean {
  const { repeats, job, budget } = session;
  const isBrief = job.lake.runtime.nowMs() - startedAtMs <= briefMs;
  const isRepeated =
    isInDoubt(before, afterwards) && (isBrief ? repeats < mostRepeats : repeats === 0 && !budget.deadline.passed());
  session.repeats = isRepeated ? repeats + 1 : 0;
  return isRepeated;
}

/** For a read that stands: it has the table verified if a doubt is left. A new `alteredAt` does that by itself. */
export function withDoubt(before: Signs, afterwards: Observation): Observation {
  const isAlteredUnseen = before.modifyDate !== afterwards.modifyDate && before.alteredAt === afterwards.alteredAt;
  const reason =
    before.connectionLosses !== afterwards.connectionLosses
      ? "a connection was lost during a read, and a restore just then might not show"
      : isAlteredUnseen && "it was altered during a read, and columns might have swapped names just then";
  if (!reason || afterwards.blindSpot) return afterwards;
  return { ...afterwards, blindSpot: { reason, verifyEveryMs: dayMs, openedAt: afterwards.now.at } };
}
