// A rewrite is recorded, goes through the change files, is published as a whole new version, and ends with a purge.
import { invariant } from "../../core/errors.ts";
import { deleteOlderLists } from "../../log/erasures.ts";
import { rewriteChangeFiles, schemaHistory } from "../../log/rewrite.ts";
import { purgeChangeFiles } from "../../log/sweep.ts";
import { markPurged } from "../../log/sync-points.ts";
import { verificationRecords } from "../../verify/progress.ts";
import { resultRecord } from "../../verify/result.ts";
import { editsFor } from "../plan/rewrite.ts";
import type { Step } from "../plan/types.ts";
import { beginRewrite, recordPurge, recordRewritten } from "../rewrite-transitions.ts";
import type { Session } from "../session.ts";

export async function startRewrite(
  session: Session,
  { exposure, observation }: Step & { kind: "start-rewrite" },
): Promise<void> {
  const { head } = session;
  const edits = editsFor(exposure, await schemaHistory(session.job.lake, head), observation);
  await session.commit({ kind: "rewrite" }, beginRewrite(head.state, { exposure, edits, observation }));
}

export async function rewrite(session: Session): Promise<void> {
  const { job, head, budget } = session;
  const { origin } = job;
  const { rewrite } = head.state;
  invariant(rewrite, "a rewrite is recorded before it is carried out");
  const hashKeyId = origin?.table.settings.hashKeyId;
  const { kind } = await rewriteChangeFiles({ lake: job.lake, head, rewrite, onLane: job.onLane, hashKeyId }, budget);
  if (kind === "done") await session.commit({ kind: "rewritten" }, recordRewritten(head.state));
  else session.emit({ kind: "gave-up", step: "rewrite" });
}

/** The change files go first, so that a writer that has fallen behind finds nothing more to copy. */
export async function purge(session: Session, { publishedThrough }: Step & { kind: "purge" }): Promise<void> {
  const { job, budget, head, changes } = session;
  const { store, paths } = job.lake;
  const { kind, deleted } = await purgeChangeFiles(job.lake, head, budget, publishedThrough);
  session.emit({ kind: "purged", changeFiles: deleted });
  const { destination } = job;
  if (kind === "done") await markPurged(job.lake);
  const purgeDestination = () => (publishedThrough ? destination.purge(changes, budget) : destination.delete(budget));
  if (kind !== "done" || (await purgeDestination()).kind !== "done") {
    return session.emit({ kind: "gave-up", step: "purge" });
  }
  // These hold keys.
  for (const record of [...Object.values(verificationRecords), resultRecord]) await record.delete(job.lake);
  if (head.state.erased) await deleteOlderLists(job.lake, head.state.erased);
  for (const folder of [paths.changes, paths.delta, paths.history, paths.work])
    await store.deletePartialFiles?.(folder);
  await session.commit({ kind: "purged" }, recordPurge(head.state));
}
