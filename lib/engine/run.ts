import { isDeepStrictEqual } from "node:util";
import { mapAtOnce, numbersBetween } from "../core/at-once.ts";
import type { Budget, Claims } from "../core/budget.ts";
import { asTidemarkError, hasCode } from "../core/errors.ts";
import { MemoryTaken } from "../core/memory.ts";
import { Places } from "../core/places.ts";
import { retrying } from "../core/retry.ts";
import type { Observation } from "../core/source.ts";
import type { Manifest } from "../log/manifest.ts";
import { emptyTally, type Progress, type Tally, tallying } from "./events.ts";
import { type Ending, type Facts, type Goal, isEnding, refuse, type SourceFacts, type Step } from "./plan/types.ts";
import { plan } from "./plan.ts";
import { Session, type TableJob } from "./session.ts";
import { checkRowCount, findDeletes } from "./steps/deletes.ts";
import { maintain, publish } from "./steps/destination.ts";
import { erase, eraseInLake } from "./steps/erase.ts";
import { pull, readRange, split } from "./steps/read.ts";
import { purge, rewrite, startRewrite } from "./steps/rewrite.ts";
import { begin, checkAddedColumns, checkEmptiness, evolve, findVersion, replay, wait } from "./steps/state.ts";
import { verify } from "./steps/verify.ts";
import { halt, pause, resume } from "./transitions.ts";

export interface RunOptions extends Pick<Facts, "obstacle" | "wasIdle" | "filesUncheckedMs"> {
  budget: Budget;
  claims?: Claims;
  /** What is known already. The observation must have been judged against this very head. */
  head?: Manifest;
  observation?: Observation;
  /** For a run that goes on from a round, or from an earlier run of the same sync. */
  tally?: Tally;
  source?: SourceFacts;
  hasJustCommitted?: boolean;
  onProgress?(progress: Progress): void;
}

export interface RunResult extends Pick<RunOptions, "head" | "observation"> {
  ending: Ending;
  tally: Tally;
  /** The step that a trial ended before. */
  untaken?: Step;
}

/** Takes the planner's steps for one table until it says to end. Whatever goes wrong is an ending too. */
export async function runTable(job: TableJob, goal: Goal, options: RunOptions): Promise<RunResult> {
  const { budget, claims, head, observation, obstacle, wasIdle } = options;
  const { deadline, bytes, ...limits } = budget;
  const { tally = emptyTally(), source = observation && { observation } } = options;
  tally.hasLoaded ||= head?.state.load !== undefined;
  const emit = tallying(tally, options.onProgress);
  const claimsInHand = new Set<string>();
  let untaken: Step | undefined;

  async function loop(session: Session, goal: Goal): Promise<Ending> {
    let ending: Ending | undefined;
    // A step whose stream broke off is planned again. A single request has had its retries by then.
    while (!ending) ending = await retrying(job.lake.runtime, () => next(session, goal), deadline);
    return ending;
  }

  /** With `isAlone`, the caller holds all of the memory budget. */
  async function next(session: Session, goal: Goal, isAlone = false): Promise<Ending | undefined> {
    const facts = {
      name: job.name,
      filesUncheckedMs: options.filesUncheckedMs,
      obstacle,
      wasIdle,
      source: session.sourceFacts,
      claimsInHand: [...claimsInHand],
      tally,
    };
    const step = plan(session.newest?.state, facts, goal, { ...limits, isOutOfTime: deadline.passed() });
    if (isEnding(step)) return step;
    if (budget.isTrial && !questions.includes(step.kind)) {
      untaken = step;
      return { kind: "unfinished", backlog: 1 };
    }
    // Lanes reserve for themselves, and would wait for what is held here.
    if (isAlone && step.kind === "read-in-lanes") return undefined;
    const { completions } = bytes;
    const isFresh = session.hasJustCommitted && !claims;
    session.hasJustCommitted = false;
    const work = () => (step.claim ? takeUnderClaim(session, step, step.claim, isFresh) : take(session, step));
    try {
      await (isAlone ? work() : bytes.shared(work));
    } catch (error) {
      session.sourceFacts = undefined;
      if (error instanceof MemoryTaken)
        return bytes.alone(() => afterWaiting(session, goal, bytes.completions > completions));
      if (await isOvertakenByRewrite(session, error)) return undefined;
      if (hasCode(error, "SQL_STALLED") && !budget.mayWait) emit({ kind: "gave-up", step: "read" });
      else if (hasCode(error, "DELTA_LOG_DAMAGED") && !tally.damage)
        emit({ kind: "found-damage", error: asTidemarkError(error).toJSON() });
      else throw error;
    }
    // Observing again after a failure is no progress, so it must not start the count of retries afresh.
    return step.kind === "observe" ? next(session, goal, isAlone) : undefined;
  }

  async function afterWaiting(session: Session, goal: Goal, hasOtherWorked: boolean): Promise<Ending | undefined> {
    // No later run would know that it was asked for.
    const mustFinish = goal.kind === "rebuild";
    // Steps can refuse each other, and one of them must make progress.
    if (mustFinish || !hasOtherWorked || !deadline.passed()) {
      await session.refresh();
      return next(session, goal, true);
    }
    emit({ kind: "gave-up", step: "read" });
    return { kind: "unfinished", backlog: 1 };
  }

  async function takeUnderClaim(session: Session, step: Step, name: string, isFresh: boolean): Promise<void> {
    claimsInHand.add(name);
    let claim: Awaited<ReturnType<Claims["claim"]>>;
    try {
      claim = await claims?.claim(`${job.lake.paths.work}/${name}`);
      if (claims && !claim) emit({ kind: "claim-refused", claim: name });
      // Whoever held the claim before may have done the work.
      else if (isFresh || !(await session.refresh())) await take(session, step);
    } finally {
      claimsInHand.delete(name);
      await claim?.release();
    }
  }

  async function take(session: Session, step: Step): Promise<unknown> {
    if (step.kind !== "read-in-lanes") return (steps[step.kind] as Taker<Step>)(session, step);
    // Each lane serves two loops, so that it reads the next range while the last is flushed and committed.
    const lanes = new Places(step.lanes);
    const inLanes = () => loop(Object.assign(session.fork(), { lanes }), { kind: "ranges" });
    const loops = deadline.passed() ? step.lanes : 2 * step.lanes;
    await mapAtOnce(numbersBetween(1, loops), inLanes, loops);
    session.sourceFacts = undefined;
    return session.refresh();
  }

  const session = new Session(job, budget, emit, head, source);
  session.hasJustCommitted = options.hasJustCommitted === true;
  // The destination's reads overlap the source's, where a small change is all that is expected.
  const prefetching =
    goal.kind === "sync" && wasIdle && observation?.hasChanges && job.destination.prefetch(session.changes);
  const ending = await loop(session, goal).catch((error) => refuse(asTidemarkError(error)));
  await Promise.all([prefetching, job.lake.store.dropCopiesAhead?.(job.lake.paths.changes)]);
  return { ending, tally, untaken, head: session.newest, observation: session.sourceFacts?.observation };
}

/** A rewrite replaces and deletes files under a run that has not heard of it, which then only has to plan again. */
async function isOvertakenByRewrite(session: Session, error: unknown): Promise<boolean> {
  if (!hasCode(error, "PARQUET_FAILED", "LAKE_FILE_MISSING", "DELTA_LOG_DAMAGED")) return false;
  const known = session.newest?.state.rewrite;
  return (await session.refresh()) && !isDeepStrictEqual(session.state.rewrite, known);
}

/** The steps that write nothing in a trial. */
const questions: Step["kind"][] = [
  "observe",
  "check-added-columns",
  "check-emptiness",
  "check-files",
  "check-row-count",
  "publish",
];

type Taker<Of> = (session: Session, step: Of) => Promise<unknown>;

const steps: { [Kind in Exclude<Step["kind"], "read-in-lanes">]: Taker<Step & { kind: Kind }> } = {
  observe: (session, step) => session.observe(step),
  "check-added-columns": checkAddedColumns,
  "check-emptiness": checkEmptiness,
  "find-version": findVersion,
  wait,
  begin,
  evolve,
  replay,
  halt: (session) => session.commit({ kind: "halt" }, halt(session.state)),
  pause: (session) => session.commit({ kind: "pause" }, pause),
  resume: (session) => session.commit({ kind: "resume" }, resume),
  split,
  "read-range": readRange,
  pull,
  publish,
  rebuild: publish,
  "check-files": ({ job, emit }) => job.destination.checkFiles().then(() => emit({ kind: "checked-files" })),
  "check-row-count": checkRowCount,
  "find-deletes": findDeletes,
  "start-rewrite": startRewrite,
  erase,
  "erase-in-lake": eraseInLake,
  rewrite,
  purge,
  verify,
  maintain,
};
