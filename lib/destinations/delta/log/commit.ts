import { hourMs } from "../../../core/runtime.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { tombstoneMs } from "../protocol/checkpoint-file.ts";
import { decodeCommit, encodeCommit, needsCheckpoint, removalsIn } from "../protocol/commit-file.ts";
import { nextDropStep } from "../protocol/features.ts";
import type { Base, CommitOperation, DeltaTable, FeedFile, Snapshot } from "../protocol/table.ts";
import {
  commitsPerCheckpoint,
  isCheckpointDue,
  unexpiredTombstones,
  writeCheckpoint,
  writeSnapshotRecord,
} from "./checkpoint.ts";
import { commitPath, isPurged } from "./log-files.ts";

/** A checkpoint is made in memory. */
const mostTombstones = 50_000;

/**
 * Makes `table` the version after `base`. Undefined when another writer took that version.
 * `feed` holds all that differs between the two, so an empty one says that their rows are the same.
 */
export async function commit(
  lake: TableFiles,
  opened: Base,
  table: DeltaTable,
  operation: CommitOperation,
  feed?: FeedFile[],
): Promise<Snapshot | undefined> {
  const base = isSnapshot(opened) && opened.needsCheckpoint ? await checkpointIfDue(lake, opened) : opened;
  const [version, atMs] = [base.version + 1, lake.runtime.nowMs()];
  const path = commitPath(lake, version);
  const content = encodeCommit(base, table, { operation, atMs, feed });
  if ((await lake.store.createIfAbsent(path, content)) === "exists") {
    // A lost response is retried, so the conflict may be with our own first try.
    const winner = await lake.store.read(path);
    if (!winner || Buffer.compare(winner, content) !== 0) return undefined;
  }
  // The number may have been free only because a purge has deleted its commit. No reader goes back that far.
  if (await isPurged(lake, base, version)) {
    await lake.store.delete(path);
    return undefined;
  }

  // After a rebuild, the checkpoint spares readers whatever was wrong before it.
  const isRebuild = !isSnapshot(base) && base.version >= 0;
  const outcome = { version, atMs, operation, needsCheckpoint: isRebuild || needsCheckpoint(operation) };
  const earlier = base.version < 0 ? [] : base.removedSince;
  const removedSince = earlier && [...removalsIn(decodeCommit(content)), ...earlier];
  const snapshot = { ...table, ...outcome, checkpoint: base.checkpoint, removedSince };
  if (!isCheckpointDue(snapshot) && version % commitsPerCheckpoint === 0) await writeSnapshotRecord(lake, snapshot);
  return checkpointIfDue(lake, snapshot);
}

/** Finishes what commits have left to do: a checkpoint, and dropping unused features. Undefined after a lost race. */
export async function completeLog(lake: TableFiles, opened: Snapshot): Promise<Snapshot | undefined> {
  const snapshot = await checkpointIfDue(lake, opened);
  const step = nextDropStep(snapshot);
  if (!step) return snapshot;
  const next = await commit(lake, snapshot, step.table, step.operation);
  return next && completeLog(lake, next);
}

/** Where the tombstones are too many, the table first states a shorter period for them, in a commit of its own. */
export async function checkpointIfDue(lake: TableFiles, snapshot: Snapshot): Promise<Snapshot> {
  if (!isCheckpointDue(snapshot)) return snapshot;
  const mayShorten = !snapshot.needsCheckpoint && tombstoneMs(snapshot) > hourMs;
  const limit = mayShorten ? mostTombstones : Number.POSITIVE_INFINITY;
  const tombstones = await unexpiredTombstones(lake, snapshot, limit);
  if (tombstones.length <= limit) return writeCheckpoint(lake, snapshot, tombstones);

  const { deletionTimestamp = 0 } = tombstones[mostTombstones / 2];
  const tombstoneHours = Math.max(1, Math.floor((snapshot.atMs - deletionTimestamp) / hourMs));
  const table = { ...snapshot, settings: { ...snapshot.settings, tombstoneHours } };
  return (await commit(lake, snapshot, table, "SET TBLPROPERTIES")) ?? snapshot;
}

function isSnapshot(base: Base): base is Snapshot {
  return base.progress !== undefined;
}
