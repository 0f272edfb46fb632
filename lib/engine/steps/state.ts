// Steps that move no rows: questions to the source, and manifests without files.

import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../core/errors.ts";
import { noDeadline } from "../../core/runtime.ts";
import type { Position } from "../../core/source.ts";
import { stageFill } from "../../log/fills.ts";
import { changeFileRef } from "../../log/table-lake.ts";
import { hasForked, mustReadAgain } from "../doubt.ts";
import type { Evolution } from "../plan/schema-change.ts";
import type { Reload, Step } from "../plan/types.ts";
import type { Session } from "../session.ts";
import { beginGeneration, bookmarkOf, evolveSchema, openReplay } from "../transitions.ts";

export async function checkAddedColumns(session: Session, { evolution }: { evolution: Evolution }): Promise<void> {
  const before = await session.observation();
  const startedAtMs = session.job.lake.runtime.nowMs();
  const reader = await session.reader(evolution.schema);
  const { after } = bookmarkOf(session.state);
  const [empty, filled] = [undefined, true].map((isFilled) =>
    evolution.added.filter((column) => column.isFilled === isFilled).map(({ id }) => id),
  );
  try {
    const hasValues = empty.length > 0 && (await reader.hasUntrackedValues(empty, after));
    const fill = filled.length > 0 && !hasValues ? await reader.sharedValues(filled, after) : undefined;
    // The questions name the columns, so after a rename the answers may be about others.
    const afterwards = await session.observe({ inFull: true });
    if (!isDeepStrictEqual(afterwards.columns, before.columns) || hasForked(before, afterwards)) return;
    if (mustReadAgain(session, { before, startedAtMs }, afterwards)) return;
    session.learn({ addedColumns: hasValues || (filled.length > 0 && !fill) ? "varied" : "uniform", fill });
  } catch (error) {
    if (!hasCode(error, "SQL_STALLED")) throw error;
    session.learn({ addedColumns: "unknown" });
  }
}

export async function checkEmptiness(session: Session): Promise<void> {
  let rows = 0;
  for await (const batch of (await session.reader()).rows({}, { rows: 1, deadline: noDeadline }).batches)
    rows += batch.rows;
  session.learn({ isEmpty: rows === 0 });
}

export async function findVersion(session: Session, { version }: { version: string }): Promise<void> {
  session.learn({ replayAfter: (await session.reader()).rewind(version, bookmarkOf(session.state).after) });
}

export async function wait(session: Session, { ms }: { ms: number }): Promise<void> {
  session.emit({ kind: "waited", ms });
  session.sourceFacts = undefined;
  // A sleep cannot be interrupted, so the wait is made of short ones.
  for (let leftMs = ms; leftMs > 0; leftMs -= 1000) {
    await session.job.lake.runtime.sleep(Math.min(leftMs, 1000));
    if (session.budget.deadline.passed()) return;
  }
}

export async function begin(session: Session, { reload }: { reload?: Reload }): Promise<void> {
  const start = session.newest?.state;
  const beginning = { source: session.job.lake.source, observation: await session.observation(), reload };
  const { estimatedRows = 0, table } = beginning.observation;
  const { rows, lanes } = session.budget;
  const ranges = Math.ceil(estimatedRows / table.settings.rangeRows);
  if (estimatedRows <= rows) session.job.warmUpLanes(estimatedRows, Math.min(lanes, ranges));
  // The reason was judged against this very head. After any other commit it is judged again.
  await session.commitOnAny({ kind: "begin" }, (state, sequence) =>
    state === start ? beginGeneration(beginning, state, sequence) : undefined,
  );
  // The observation's verdict was on the generation that has just ended.
  if (start) session.sourceFacts = undefined;
}

export async function evolve(session: Session, { evolution, fill: row }: Step & { kind: "evolve" }): Promise<void> {
  const { state, head, job } = session;
  const filled = evolution.added.filter(({ isFilled }) => isFilled);
  const fill = row && (await stageFill(job.lake, head, filled, row));
  const isCommitted = await session.commit(
    { kind: evolution.migrated.length > 0 ? "rewrite" : "schema", slot: { kind: "batch", number: state.nextBatch } },
    evolveSchema(state, evolution, session.origin.table.hiddenAtMs, fill),
  );
  if (fill && !isCommitted) await job.lake.store.delete(changeFileRef(job.lake, fill).path);
}

export function replay(session: Session, { after }: { after: Position }): Promise<boolean> {
  const { state } = session;
  const covers = { after, through: state.watermark.position };
  return session.commit(
    { kind: "replay", slot: { kind: "batch", number: state.nextBatch }, covers },
    openReplay(state, after),
  );
}
