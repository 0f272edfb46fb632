import { TidemarkError } from "../../core/errors.ts";
import { dayMs, minuteMs, noDeadline } from "../../core/runtime.ts";
import type { BlindSpot, Observation } from "../../core/source.ts";
import type { TableState } from "../../log/manifest.ts";
import { continueChecksum, newChecksum } from "../../verify/checksum.ts";
import {
  countDifferences,
  differs,
  resumeOrStart,
  type VerificationRecord,
  verificationRecords,
} from "../../verify/progress.ts";
import { corrections, type Wanted } from "../../verify/repair.ts";
import type { RowShape } from "../../verify/row-prints.ts";
import { type PageRequest, printing } from "../../verify/source-page.ts";
import { repairedKeys } from "../../verify/suspects.ts";
import { Verifier } from "../../verify/verifier.ts";
import { compareWhole } from "../../verify/whole-table.ts";
import { hasForked, isInDoubt } from "../doubt.ts";
import { writePage } from "../extract.ts";
import { planCaptureWait } from "../plan/extraction.ts";
import { planInvalidation } from "../plan/reload.ts";
import type { Step } from "../plan/types.ts";
import { isVerifiedEveryRun } from "../plan/verification.ts";
import type { Session } from "../session.ts";
import { fillRepair, isSameShape, recordVerification } from "../transitions.ts";
import { commitPages } from "./read.ts";
import { wait } from "./state.ts";
import { verifyHistory } from "./verify-history.ts";

const suspectsAtOnce = 100_000;

export const repairOutranCapture: BlindSpot = {
  reason: "a repair read rows ahead of the capture job, and a restore just then might not show",
  verifyEveryMs: dayMs,
};

/** Goes on from where the last run stopped. With `repairs`, it commits the rows that differ. */
export async function verify(session: Session, { repairs, byChecksum }: Step & { kind: "verify" }): Promise<void> {
  const { lake } = session.job;
  const records = verificationRecords[repairs ? "repair" : "report"];
  const saved = await records.read(lake);
  const record = await resumeOrStart(saved, session.job, session.head, await session.observation());
  // One that has begun to read rows goes on with that.
  const isNew = record && record.files !== saved?.files && record.findings.alteredFiles === 0;
  if (record && (isNew || !byChecksum)) record.sums = byChecksum ? newChecksum : undefined;
  let isStored = saved !== undefined;
  const save = (progress: VerificationRecord): Promise<void> => {
    isStored = true;
    return records.write(lake, progress);
  };
  const kind = record ? await verifyPinned(session, record, repairs, save) : "outdated";
  if (kind !== "unfinished" && isStored) await records.delete(lake);
  // It may be only the saved version that is outdated, so the planner gets to ask again.
  if (kind === "outdated" && saved) return;
  session.emit({
    kind: "verified",
    outcome:
      record && kind !== "outdated"
        ? { kind, findings: record.findings, sequence: record.sequence }
        : { kind: "outdated" },
  });
}

async function verifyPinned(
  session: Session,
  record: VerificationRecord,
  repairs: boolean,
  save: (record: VerificationRecord) => Promise<void>,
): Promise<"finished" | "unfinished" | "outdated"> {
  const { lake, destination } = session.job;
  const { runtime } = lake;
  const { deadline } = session.budget;
  // Stays at that manifest, so that the source is judged against what the pinned files hold.
  const pinned = session.fork(await lake.log.at(record.sequence, session.head));
  const { state } = pinned;
  const observation = await pinned.observation();
  if (planInvalidation(state, observation)) return "outdated";
  if (!(await verifyHistory(session, record, repairs))) return save(record).then(() => "unfinished");
  if (state.generation.isReplacedWhole) return verifyWhole(session, pinned, record, repairs);
  const { estimatedRows } = observation;
  const { rangeRows } = observation.table.settings;
  const options = { destination, runtime, schema: state.schema, rangeRows, deadline };
  const verifier = new Verifier(record, options);

  if (record.sums) {
    const job = { ...options, reader: await pinned.reader(), files: record.files, watermark: state.watermark.position };
    const outcome = await continueChecksum(job, record.sums);
    record.sums = outcome.kind === "unfinished" ? outcome.progress : undefined;
    if (record.sums) return save({ ...record, savedAtMs: runtime.nowMs() }).then(() => "unfinished");
    if (outcome.kind === "equal") {
      record.findings.rows = outcome.rows;
      return (await finish(session, pinned, record, verifier.shape)) ? "finished" : "outdated";
    }
  }

  let readAt = record.unjudged?.readAt;
  for (let savedAtMs = runtime.nowMs(); verifier.hasRowsLeft || readAt; readAt = undefined) {
    if (!readAt) await verifier.advance(pageReader(pinned, await pinned.observation()));
    session.emit({ kind: "progress", phase: "verifying", rows: record.findings.rows, estimatedRows });
    const mustStop = verifier.hasRowsLeft && deadline.passed();
    const mustSave = mustStop || runtime.nowMs() - savedAtMs >= minuteMs;
    if (verifier.hasRowsLeft && !mustSave && !readAt && verifier.suspectCount < suspectsAtOnce) continue;

    // A change that was read from the table and is not captured yet would be blamed on the lake.
    if (verifier.suspectCount > 0) {
      const { now } = await pinned.observe();
      readAt ??= now.at;
      const isCaptured = await awaitCapture(pinned, readAt);
      if (planInvalidation(state, await pinned.observation())) return "outdated";
      if (!isCaptured) return save(await verifier.saved(readAt)).then(() => "unfinished");
    }
    // A repair reads its keys again, so it loses nothing by a false alarm.
    const repaired = repairs ? undefined : repairedKeys(lake, pinned.changes, verifier.shape);
    const wanted = await verifier.judge(await pinned.reader(), state.watermark.position, repaired);
    if (wanted.keys.length > 0) {
      // Had the watermark expired meanwhile, changes would be missing, and their rows blamed on the lake.
      // So would the rows of changes that a restore has undone since they were read.
      const afterwards = await pinned.observe();
      if (planInvalidation(state, afterwards) || hasForked(observation, afterwards)) return "outdated";
      if (isInDoubt(observation, afterwards)) throw mayBeUndone();
      if (repairs && !(await repair(session, state, verifier.shape, wanted))) return "outdated";
    }
    if (!mustSave) continue;
    await save(await verifier.saved());
    savedAtMs = runtime.nowMs();
    if (mustStop) return "unfinished";
  }
  return !repairs || (await finish(session, pinned, record, verifier.shape)) ? "finished" : "outdated";
}

/** The step is then planned again, from what was last saved. */
function mayBeUndone(): TidemarkError {
  return new TidemarkError("SQL_TRANSIENT", {
    message:
      "The table was altered or a connection was lost during the verification, so its differences may not be real.",
    remedy: "Run it again.",
  });
}

function pageReader({ job, budget }: Session, observation: Observation) {
  const lane = { deadline: budget.deadline, isOnlyLane: budget.lanes === 1, isCallerBusy: true };
  return (request: PageRequest) => {
    // Nothing can be matched while the first page is read, so only the rows beyond it make a thread worthwhile.
    const rows = (observation.estimatedRows ?? 0) - request.rows;
    return job.onLane(printing, job.lake, { ...request, observation }, { ...lane, rows });
  };
}

/** It repairs nothing: the planner has a table that differs replaced. */
async function verifyWhole(
  session: Session,
  pinned: Session,
  record: VerificationRecord,
  repairs: boolean,
): Promise<"finished" | "outdated"> {
  const { lake, destination } = session.job;
  const { estimatedRows } = await pinned.observation();
  const onRows = (rows: number): void => session.emit({ kind: "progress", phase: "verifying", rows, estimatedRows });
  const { batches } = (await pinned.reader()).rows({}, { rows: Number.MAX_SAFE_INTEGER, deadline: noDeadline });
  await compareWhole(record, batches, { destination, runtime: lake.runtime, schema: pinned.state.schema, onRows });
  if (!repairs || differs(record.findings) || isVerifiedEveryRun(await pinned.observation())) return "finished";
  return (await recordFindings(session, pinned, record)) ? "finished" : "outdated";
}

async function finish(
  session: Session,
  pinned: Session,
  record: VerificationRecord,
  shape: RowShape,
): Promise<boolean> {
  const { findings } = record;
  const isEqual = countDifferences(findings) === 0;
  // Publishing any repair also rewrites the files that were altered.
  const nothing = { keys: [], stretch: { rows: 0 } };
  if (isEqual && findings.alteredFiles > 0 && !(await repair(session, pinned.state, shape, nothing))) return false;
  const observation = await pinned.observation();
  // A table that is verified on every run would otherwise never be quiet.
  if (isEqual && pinned.state.verification && !observation.tracksChanges && isVerifiedEveryRun(observation))
    return true;
  return recordFindings(session, pinned, record);
}

async function recordFindings(session: Session, pinned: Session, record: VerificationRecord): Promise<boolean> {
  const { findings, sequence, alteredAt } = record;
  const isEqual = countDifferences(findings) === 0;
  const { now, estimatedRows, blindSpot = record.blindSpot } = await pinned.observation();
  const open = { blindSpot: blindSpot ?? (!isEqual && now.capturedUntil ? repairOutranCapture : undefined), alteredAt };
  const verification = { at: now.at, sequence, estimatedRows, rows: findings.rows };
  const transition = recordVerification(pinned.state, verification, open);
  return session.commit({ kind: "compared" }, transition);
}

/** False when the budget ended before capture had passed that time. */
async function awaitCapture(session: Session, time: string): Promise<boolean> {
  const { mayWait, deadline } = session.budget;
  for (let waitedMs = 0; ; ) {
    const observation = await session.observation();
    const step = observation.broken
      ? undefined
      : planCaptureWait(observation, time, waitedMs, { mayWait, isOutOfTime: deadline.passed() });
    if (step?.kind === "failed") throw TidemarkError.from(step.error);
    if (step?.kind !== "wait") return step === undefined;
    await wait(session, step);
    waitedMs += step.ms;
  }
}

/** False when the table is no longer the one that was verified. */
export async function repair(
  session: Session,
  verified: TableState,
  shape: RowShape,
  wanted: Wanted,
): Promise<boolean> {
  await session.refresh();
  for (;;) {
    const start = session.state;
    const observation = await session.observation();
    if (!isSameShape(verified, start) || planInvalidation(start, observation)) return false;
    const target = await session.fileTarget({ kind: "batch", number: start.nextBatch });
    const batches = corrections(session.origin.source, observation, start.schema, shape, wanted);
    const page = await writePage(session.job.lake, target, {
      batches,
      cursor: () => undefined,
      through: observation.now,
    });
    if (await commitPages(session, [page], { kind: "repair" }, fillRepair)) return true;
  }
}
