import { totalRows } from "../../core/batch.ts";
import { type Observation, type TableReader, type TimedPosition, timeAfter } from "../../core/source.ts";
import { copyAhead, discardChangeFiles } from "../../log/change-file.ts";
import { expectedRows, hasDeltaTable, type PendingRange } from "../../log/manifest.ts";
import { hasForked, mustReadAgain, withDoubt } from "../doubt.ts";
import { erasedSince } from "../erased-changes.ts";
import { type Extraction, extract, extracting, type WrittenPage } from "../extract.ts";
import { rangesAhead } from "../plan/extraction.ts";
import { planInvalidation } from "../plan/reload.ts";
import type { Commit, Session } from "../session.ts";
import { currentWindow, fillPage, fillRange, type Reading, splitRange, type Transition } from "../transitions.ts";

export async function split(session: Session, { range, rows }: { range: PendingRange; rows: number }): Promise<void> {
  const start = session.state;
  const keys = await (await session.reader()).boundaries(range, rows, rangesAhead);
  await session.commit(
    { kind: "split" },
    splitRange(start, range, { keys, rows, isComplete: keys.length < rangesAhead }),
  );
}

type RangeRead = { range: PendingRange; rows: number };

export async function readRange(session: Session, read: RangeRead): Promise<void> {
  const mustWait = session.lanes?.free === 0;
  const lane = await session.lanes?.take();
  try {
    if (!(mustWait && session.budget.deadline.passed())) await readAndCommit(session, read, lane?.release);
  } finally {
    lane?.release();
  }
}

async function readAndCommit(session: Session, { range, rows }: RangeRead, onReadEnded?: () => void): Promise<void> {
  if (!hasDeltaTable(session.state)) await markCut(session);
  const target = await session.fileTarget({ kind: "range", number: range.slot });
  const version = session.state.generation.from.position;
  const pages = await extractPages(session, { ...target, kind: "range", range, rows, version }, { onReadEnded });
  const covers = { after: range.after, through: pages[0].cursor ?? range.through };
  const isCommitted = await commitPages(session, pages, { kind: "range", covers }, (reading) =>
    fillRange(reading, range, target.observation.now.at),
  );
  if (isCommitted) copyAhead(session.job.lake, session.state, pages[0].files, session.budget);
}

// A commit is dated before it is durable, and only then can a read see it.
export const commitMs = 100;

/** With no key, only the time of the observation parts the snapshot from the changes, so it must be fresh. */
async function markCut(session: Session): Promise<void> {
  await session.observe();
  await session.job.lake.runtime.sleep(commitMs);
}

export async function pull(session: Session, limit: { rows: number; pages: number }): Promise<void> {
  await commitWindow(session, await readWindow(session, limit));
}

export async function readWindow(
  session: Session,
  { rows, pages }: { rows: number; pages: number },
  changes?: TableReader["changes"],
): Promise<WrittenPage[]> {
  const target = await session.fileTarget({ kind: "batch", number: session.state.nextBatch });
  const request = { ...currentWindow(session.state), committedSince: session.state.load?.readFrom };
  const erased = erasedSince(session.state);
  return extractPages(session, { ...target, kind: "changes", request, rows, pages, erased }, { changes });
}

/** A round passes `check`, because it observes all of its tables at once. */
export async function commitWindow(session: Session, pages: WrittenPage[], check?: Check): Promise<void> {
  const window = currentWindow(session.state);
  const [{ through }] = pages;
  const covers = { after: window.after, through: through.position };
  const commit = { kind: window.isReplay ? "replay" : "changes", covers } as const;
  // After the clock was put back, an earlier date would change what a history table shows as of that sync point.
  const dated = { ...through, at: timeAfter(through.at, [session.job.syncPointAt], 1) };
  const fill = (reading: Reading): Transition => fillPage(reading, { ...window, through: dated });
  // The end of a window that is already open was confirmed with its first page.
  const readAt = window.through ? (await session.observation()).now : through;
  const isCommitted = await commitPages(session, pages, commit, fill, check ?? checkAfter(session, readAt));
  if (isCommitted && !window.through) session.emit({ kind: "opened-window" });
}

/** Observes the table after a read. Clean-up, a truncate or a restore during that gives wrong rows and no error. */
type Check = () => Promise<Observation>;

function checkAfter(session: Session, readAt: TimedPosition): Check {
  // How far capture has come counts only once it is committed: it may have been measured after a restore.
  return () => session.observe({ alsoSeen: [{ ...readAt, capturedUntil: undefined }] });
}

async function extractPages(
  session: Session,
  extraction: Extraction,
  { changes, onReadEnded }: { changes?: TableReader["changes"]; onReadEnded?: () => void },
): Promise<WrittenPage[]> {
  const { state, origin, job, budget } = session;
  const isLoad = extraction.kind === "range";
  const progress = { kind: "progress", phase: isLoad ? "loading" : "changes" } as const;
  const [before, estimatedRows] = isLoad ? [state.load?.rows ?? 0, expectedRows(state)] : [0];
  let rows = 0;
  const onRows = (more: number): void => {
    rows += more;
    session.emit({ ...progress, rows: before + rows, estimatedRows });
  };
  const controls = { deadline: budget.deadline, onRows };
  const lane = { ...controls, onReadEnded, rows: estimatedRows ?? 0, isOnlyLane: budget.lanes === 1 };
  // Nothing tells the size of a window before it is read, and a round's connection cannot leave this thread.
  const pages = isLoad
    ? await job.onLane(extracting, job.lake, extraction, lane)
    : await extract(origin.source, job.lake, extraction, { ...controls, changes });
  session.emit({ kind: "read", rows });
  return pages;
}

/** Commits the pages in order, if the table is still the one that was read. False when it committed none. */
export async function commitPages(
  session: Session,
  pages: WrittenPage[],
  commit: Commit,
  fill: (reading: Reading) => Transition,
  check = checkAfter(session, pages[0].through),
): Promise<boolean> {
  const { state } = session;
  let tried = 0;
  // Beside the observation, so that the commit need not wait for it. If it fails, the commit tries again.
  const announcing = session.job.lake.log.announceAfter(session.head).catch(() => {});
  try {
    const afterwards = await check().finally(() => announcing);
    if (planInvalidation(state, afterwards) || hasForked(pages[0].before, afterwards)) return false;
    if (mustReadAgain(session, pages[0], afterwards)) return false;
    for (const { cursor, through: _through, before, ...page } of pages) {
      const start = { ...state, nextBatch: state.nextBatch + tried++ };
      const transition = fill({
        start,
        rows: totalRows(page.files),
        cursor,
        afterwards: withDoubt(before, afterwards),
      });
      if (!(await session.commit({ ...commit, ...page }, transition))) return tried > 1;
    }
    return true;
  } finally {
    await discardChangeFiles(session.job.lake, pages.slice(tried));
  }
}
