import { type ErrorReport, shellWord } from "../core/errors.ts";
import { hourMs } from "../core/runtime.ts";
import {
  awaitsPurge,
  hasDeltaTable,
  isBeingRewritten,
  isEndedByErasure,
  startsOverAt,
  type TableState,
} from "../log/manifest.ts";
import type { Postponed } from "../log/summary.ts";
import { planErasure } from "./plan/erasure.ts";
import { planExtraction, planLane, pullDueAtMs } from "./plan/extraction.ts";
import { planInvalidation, planReplacement, planRequestedReload, reloadLoop } from "./plan/reload.ts";
import { beingRewritten, exposureOf } from "./plan/rewrite.ts";
import { postponement } from "./plan/schedule.ts";
import { type BudgetLeft, type Decision, type Ending, type Facts, type Goal, refuse } from "./plan/types.ts";
import { isVerifiedEveryRun, planScheduledVerification } from "./plan/verification.ts";

/**
 * Decides what a run does next with one table, or how it ends. `state` is that of the newest manifest.
 * It does no I/O, and is asked again after every step.
 */
export function plan(state: TableState | undefined, facts: Facts, goal: Goal, budget: BudgetLeft): Decision {
  const { commits, maintained, published } = facts.tally;
  // An operator may have paused the table precisely because it fails.
  if (facts.obstacle && !(goal.kind === "sync" && state?.stopped === "paused")) return refuse(facts.obstacle);
  // Only a sync mends damage unasked.
  if (facts.tally.damage && goal.kind !== "sync") return refuse(facts.tally.damage);
  switch (goal.kind) {
    case "sync":
      return planSync(state, facts, budget, goal.now);
    case "ranges":
      return planLane(state, facts, budget);
    case "verify":
      return planVerify(state, facts, goal.repair, budget);
    case "hide":
      return planUnsyncedFolder(
        state,
        { ...facts, source: goal.observation && { observation: goal.observation } },
        budget,
      );
    case "erase":
      if (facts.tally.erasure) return done;
      return state ? planErasure(state, facts, goal.request, budget) : refuse(notLoaded(facts.name));
    case "erase-in-lake":
      return state && !facts.tally.erasure ? goal : done;
    case "maintain":
      return !state || maintained ? done : { kind: "maintain", force: goal.force };
    case "rebuild":
      if (!state?.publishThrough) return refuse(notLoaded(facts.name));
      if (!hasDeltaTable(state)) return refuse(noDeltaTable(facts.name));
      if (isBeingRewritten(state)) return refuse(beingRewritten(state));
      return published ? done : { kind: "rebuild" };
    case "pause":
      if (!state) return facts.source ? { kind: "begin" } : { kind: "observe" };
      return state.stopped ? done : { kind: "pause" };
    case "resume":
      return state?.stopped ? { kind: "resume" } : done;
    case "reload":
      if (state?.stopped === "paused" && !commits.begin) return refuse(tablePaused(facts.name));
      return commits.begin ? done : planRequestedReload(state, facts.source, goal.purges === true);
    case "replay":
      return commits.replay ? done : planReplay(state, facts, goal.version);
  }
}

// A quiet table is looked at once an hour, so this is within a day.
const checkFilesEveryMs = 23 * hourMs;

const done: Ending = { kind: "done" };

/** Everything that a table needs, most urgent first: extract, publish, verify, then maintain. */
function planSync(state: TableState | undefined, facts: Facts, budget: BudgetLeft, now = false): Decision {
  const { source, tally } = facts;
  const postpone = (step: Decision): Postponed | undefined =>
    now || !source ? undefined : postponement(step, state, source.observation);
  function inItsHours(step: Decision): Decision {
    const postponed = postpone(step);
    if (!postponed) return step;
    // What is whole need not wait with it.
    const publication = state?.publishThrough ? planPublication(state, facts, budget) : undefined;
    return publication ?? { kind: "postponed", postponed };
  }

  const catchingUp = planCatchUp(state, facts, budget);
  if (catchingUp) return inItsHours(catchingUp);
  if (!state || !source || !tally.published) return unfinished(state, facts);
  const { publication } = tally.published;

  // A file that no change touches could otherwise be missing for good, while no reader can open the table.
  const isCheckDue = (facts.filesUncheckedMs ?? 0) >= checkFilesEveryMs && publication.version !== undefined;
  if (isCheckDue && !tally.hasCheckedFiles) return { kind: "check-files" };

  const verification = planScheduledVerification(state, source, tally, publication, budget, postpone);
  if (verification.kind === "deferred") {
    return { kind: "unfinished", backlog: 1, isCurrent: !isVerifiedEveryRun(source.observation) };
  }
  if (verification.kind !== "not-due") return inItsHours(verification);

  if (publication.kind === "published" && publication.isMaintenanceDue && !tally.maintained?.done) {
    const fitsTick = publication.isMaintenanceSmall && !tally.maintained && !budget.isOutOfTime;
    if (fitsTick && !budget.mayWait) return { kind: "maintain", force: false, onlySmall: true };
    const mayMaintain = budget.mayWait && !tally.maintained && !tally.refusedClaims.includes("maintain");
    return mayMaintain
      ? { kind: "maintain", force: false, claim: "maintain" }
      : { kind: "unfinished", backlog: 1, isCurrent: true };
  }
  const { dueAtMs, postponed } = verification;
  const idleUntilMs = dueAtMs === undefined ? undefined : Math.min(dueAtMs, pullDueAtMs(state, source.observation));
  return { kind: "done", idleUntilMs, postponed };
}

/** Undefined once readers see the source as it was when the run began. What is whole is published either way. */
function planCatchUp(state: TableState | undefined, facts: Facts, budget: BudgetLeft): Decision | undefined {
  if (state?.stopped === "paused") return { kind: "paused" };
  if (state?.stopped === "reload-loop") return refuse(reloadLoop(state));
  const extraction = planExtraction(state, facts, budget);
  if (extraction.kind !== "caught-up" && extraction.kind !== "deferred") return extraction;
  const replacement = extraction.kind === "caught-up" && state && planReplacement(state, facts);
  if (replacement) return replacement;
  return (
    planPublication(state, facts, budget) ?? (extraction.kind === "deferred" ? unfinished(state, facts) : undefined)
  );
}

function planPublication(state: TableState | undefined, facts: Facts, budget: BudgetLeft): Decision | undefined {
  const { published, commits, refusedClaims, gaveUp, damage } = facts.tally;
  if (state?.rewrite?.edits) {
    // Its end lets the table be published, which must wait for a reload that the rewrite has made due.
    const isReady = facts.source && !planInvalidation(state, facts.source.observation);
    return isReady ? planRewrite(state, facts, budget) : unfinished(state, facts);
  }
  if (!state?.publishThrough || isBeingRewritten(state) || refusedClaims.includes("publish")) {
    return unfinished(state, facts);
  }
  if (damage && !published) {
    return mayVisitEveryFile(state, facts, budget) ? { kind: "rebuild", claim: "publish" } : unfinished(state, facts);
  }
  const isPurgeDue = awaitsPurge(state) && state.publishThrough >= startsOverAt(state);
  const mayGoThroughAll = !isPurgeDue || mayVisitEveryFile(state, facts, budget);
  if (published?.through !== state.publishThrough) {
    // After a rewrite, publishing goes through the whole generation.
    if (state.rewrite && !mayGoThroughAll) return unfinished(state, facts);
    // A claim on small work costs more than now and then doing it twice.
    const isSmall = Number.isFinite(budget.rows) && (facts.wasIdle || Object.keys(commits).length > 0);
    return { kind: "publish", claim: isSmall ? undefined : "publish" };
  }
  if (published.publication.kind === "unfinished" || gaveUp === "purge") return unfinished(state, facts);
  if (!isPurgeDue) return undefined;
  const { publishedThrough } = published.publication;
  return mayGoThroughAll ? { kind: "purge", publishedThrough } : unfinished(state, facts);
}

function planRewrite(state: TableState, facts: Facts, budget: BudgetLeft): Decision {
  const { tally } = facts;
  const isOurs = tally.gaveUp !== "rewrite" && !tally.refusedClaims.includes("rewrite");
  return isOurs && mayVisitEveryFile(state, facts, budget)
    ? { kind: "rewrite", claim: "rewrite" }
    : unfinished(state, facts);
}

/** Nothing is read into such a folder any more, so a load or a window that was left open there never ends. */
function planUnsyncedFolder(state: TableState | undefined, facts: Facts, budget: BudgetLeft): Decision {
  const { observation } = facts.source ?? {};
  const exposure = state && observation && exposureOf(state, observation);
  if (exposure) return { kind: "start-rewrite", exposure, observation };
  if (!state) return done;
  if (!awaitsPurge(state)) {
    // No sync will tell the summary what the purge has left.
    const { commits, published } = facts.tally;
    const isUnknown = !observation && commits.purged && !published && state.publishThrough >= startsOverAt(state);
    return isUnknown ? { kind: "publish" } : done;
  }
  // The table is back, and its load will end after all.
  if (!observation && !isEndedByErasure(state)) return refuse(beingRewritten(state));
  if (state.rewrite?.edits) return planRewrite(state, facts, budget);
  if (state.publishThrough >= startsOverAt(state)) return planPublication(state, facts, budget) ?? done;
  const mayPurge = !facts.tally.gaveUp && mayVisitEveryFile(state, facts, budget);
  return mayPurge ? { kind: "purge" } : unfinished(state, facts);
}

// A small file costs about as much as this many rows.
const rowsPerFile = 1000;

/** The timer does such work only for a small table with a short history, and only while it has time. */
function mayVisitEveryFile(state: TableState, { source }: Facts, budget: BudgetLeft): boolean {
  const rows = Math.max(source?.observation.estimatedRows ?? 0, startsOverAt(state) * rowsPerFile);
  return budget.mayWait || (rows <= budget.rows && !budget.isOutOfTime);
}

function planVerify(state: TableState | undefined, facts: Facts, repair: boolean, budget: BudgetLeft): Decision {
  if (!state?.publishThrough) return refuse(notLoaded(facts.name));
  const { verifications } = facts.tally;
  const last = verifications.at(-1);
  if (repair && !last && state.stopped === "paused") return refuse(tablePaused(facts.name));
  if (!hasDeltaTable(state)) return done;
  // The sync comes last where it can, because an altered file would fail it.
  if (!last) return { kind: "verify", repairs: repair };
  if (last.kind === "unfinished") return { kind: "unfinished", backlog: 1 };

  const syncing = repair ? planCatchUp(state, facts, budget) : undefined;
  if (last.kind === "outdated") {
    if (!repair || verifications.length > 1 || syncing?.kind === "paused") return refuse(syncNeeded(facts.name));
    return syncing ?? { kind: "verify", repairs: true };
  }
  // The findings are not kept, so the run must end with them, whatever is left of the sync.
  const isLeft = syncing?.kind === "unfinished" || syncing?.kind === "paused";
  return syncing && !isLeft ? syncing : done;
}

function planReplay(state: TableState | undefined, { name, source }: Facts, version: string): Decision {
  if (!state) return refuse(notLoaded(name));
  if (state.stopped) return refuse(state.stopped === "paused" ? tablePaused(name) : reloadLoop(state));
  if (!source) return { kind: "observe" };
  if (source.replayAfter === undefined) return { kind: "find-version", version };
  const invalidation = planInvalidation(state, source.observation);
  if (invalidation?.kind === "reload") return refuse(reloadDue(name, invalidation));
  return { kind: "replay", after: source.replayAfter };
}

function unfinished(state: TableState | undefined, { source }: Facts): Ending {
  const rangeRows = source?.observation.table.settings.rangeRows ?? Number.POSITIVE_INFINITY;
  const ranges = state?.load?.pending.map((range) => Math.max(Math.ceil(range.estimatedRows / rangeRows), 1)) ?? [];
  return { kind: "unfinished", backlog: ranges.reduce((sum, count) => sum + count, 0) || 1 };
}

export function notLoaded(table: string): ErrorReport {
  return {
    code: "NOT_LOADED",
    message: `${table} has not finished its first load.`,
    remedy: `Run \`tidemark sync ${shellWord(table)}\` first.`,
  };
}

export function tablePaused(table: string): ErrorReport {
  return {
    code: "TABLE_PAUSED",
    message: `${table} is paused, so nothing was changed.`,
    remedy: `Run \`tidemark resume ${shellWord(table)}\`, and try again.`,
  };
}

/** For work that was on record before the pause. */
export function pausedMeanwhile(table: string): ErrorReport {
  return {
    code: "TABLE_PAUSED",
    message: `${table} was paused before the work was finished.`,
    remedy: `Run \`tidemark resume ${shellWord(table)}\`. The work stays on record, and the next sync carries it out.`,
  };
}

function reloadDue(table: string, { reason, detail }: { reason: string; detail?: string }): ErrorReport {
  return {
    code: "SYNC_NEEDED",
    message: `${table} cannot be replayed from a version, because it has to be reloaded: ${reason}${detail ? ` (${detail})` : ""}. Nothing was changed.`,
    remedy: `The next sync reads the whole table again. To start that now, run \`tidemark replay ${shellWord(table)} --reload\`.`,
  };
}

function noDeltaTable(table: string): ErrorReport {
  return {
    code: "NO_KEY",
    message: `${table} has no key, and so no Delta table.`,
    remedy: "Read its change files, or set `mode: compare`.",
  };
}

function syncNeeded(table: string): ErrorReport {
  return {
    code: "SYNC_NEEDED",
    message: `${table} cannot be verified yet: its Delta table is missing or being reloaded, or its history or schema has changed at the source.`,
    remedy: `Resume it if it is paused, run \`tidemark sync ${shellWord(table)}\`, then verify again.`,
  };
}

/** Whether a move to another folder may begin. It copies each file once, so none may be about to be replaced. */
export function canMove(state?: TableState): boolean {
  return state !== undefined && state.stopped !== "paused" && !awaitsPurge(state) && !state.rewrite?.edits;
}
