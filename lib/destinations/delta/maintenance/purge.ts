import type { Done, Unfinished } from "../../../core/budget.ts";
import { invariant } from "../../../core/errors.ts";
import type { Deadline } from "../../../core/runtime.ts";
import type { ChangeStream } from "../../../log/change-stream.ts";
import { deleteInTurn } from "../../../log/sweep.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import type { Layout } from "../layout.ts";
import { snapshotRecord } from "../log/checkpoint.ts";
import { checkpointIfDue, commit } from "../log/commit.ts";
import { listLog, logBefore } from "../log/log-files.ts";
import { openLatest } from "../log/snapshot.ts";
import { discardDraft } from "../merge/draft.ts";
import type { Snapshot } from "../protocol/table.ts";
import { unusedFiles } from "./vacuum.ts";

/** Deletes every earlier version, its log included, because statistics hold values. Safe to repeat. */
export async function purge(
  lake: TableFiles,
  changes: ChangeStream,
  layout: Layout,
  deadline: Deadline,
): Promise<Done | Unfinished> {
  if (!changes.awaitsPurge) return { kind: "done" };
  const whole = await changes.at(changes.through);
  const hasTable = layout.existsFor(whole);
  const opened = hasTable ? await openLatest(lake) : undefined;
  const published = hasTable ? opened && (await changes.at(opened.progress.publishedThrough)) : whole;
  invariant(published && published.sequence >= changes.last.startsOverAt, "a purge follows the swap");

  const snapshot = opened && (await commitPurge(lake, opened));
  if (opened && !snapshot) return deadline.passed() ? { kind: "unfinished" } : purge(lake, changes, layout, deadline);
  return deleteAllBut(lake, snapshot, deadline);
}

export async function deleteAllBut(
  lake: TableFiles,
  snapshot: Snapshot | undefined,
  deadline: Deadline,
): Promise<Done | Unfinished> {
  await snapshotRecord.delete(lake);
  const { done } = await deleteInTurn(lake, await pathsToDelete(lake, snapshot), deadline);
  await discardDraft(lake, snapshot?.version ?? Number.POSITIVE_INFINITY);
  return { kind: done ? "done" : "unfinished" };
}

/** The version that the log will start from. Its commit names no file, and it has a checkpoint. */
function commitPurge(lake: TableFiles, opened: Snapshot): Promise<Snapshot | undefined> {
  if (opened.operation === "PURGE") return checkpointIfDue(lake, opened);
  const settings = { ...opened.settings, purges: (opened.settings.purges ?? 0) + 1 };
  return commit(lake, opened, { ...opened, settings }, "PURGE");
}

/** A table that has lost its key keeps nothing of the Delta table that it had. */
async function pathsToDelete(lake: TableFiles, snapshot: Snapshot | undefined): Promise<string[][]> {
  const log = snapshot ? logBefore(await listLog(lake), snapshot.version, !!snapshot.settings.protectedBefore) : [];
  const files = snapshot ? (await unusedFiles(lake, snapshot)).values() : lake.store.list(lake.paths.delta);
  const paths: string[] = [];
  for await (const { path } of files) paths.push(path);
  return [...log, paths];
}
