import * as z from "zod";
import { isTransient } from "../../../core/errors.ts";
import { noDeadline } from "../../../core/runtime.ts";
import { deleteInTurn } from "../../../log/sweep.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { WorkRecord } from "../../../log/work-record.ts";
import { type Action, parseActions } from "../protocol/actions.ts";
import { checkpointActions, checkpointShape, tombstoneMs } from "../protocol/checkpoint-file.ts";
import { parseJsonLines } from "../protocol/commit-file.ts";
import type { Hint, Snapshot, Tombstone } from "../protocol/table.ts";
import {
  checkpointPath,
  isPurged,
  listLog,
  logBefore,
  logFolder,
  readCommit,
  removalsBack,
  writePurgeMarker,
} from "./log-files.ts";

export const commitsPerCheckpoint = 10;
const mostCommitsPerCheckpoint = 100;
const tombstonesWrittenPerCommit = 20;

/**
 * A busy table without its tombstones, every ten commits. A week of them would make it slow to open from a checkpoint.
 * Like a checkpoint, it is held against the checksum in the newest commit.
 */
export const snapshotRecord = new WorkRecord<{ version: number; actions: object[] }>("delta-snapshot");

/** Only a table with such a checkpoint can have a snapshot record. */
export function isLarge({ size }: Hint): boolean {
  return size > commitsPerCheckpoint * tombstonesWrittenPerCommit;
}

export function isCheckpointDue(snapshot: Snapshot): boolean {
  const { needsCheckpoint, version, checkpoint } = snapshot;
  return needsCheckpoint || version >= (checkpoint?.version ?? 0) + checkpointInterval(snapshot);
}

/** Every checkpoint repeats the tombstones, so the more there are, the fewer checkpoints. */
function checkpointInterval({ checkpoint, files }: Snapshot): number {
  const commits = Math.ceil(((checkpoint?.size ?? 0) - files.length) / tombstonesWrittenPerCommit);
  return Math.min(Math.max(commits, commitsPerCheckpoint), mostCommitsPerCheckpoint);
}

/** Newest first. The search ends soon after it has found more than `limit`. */
export async function unexpiredTombstones(lake: TableFiles, snapshot: Snapshot, limit: number): Promise<Tombstone[]> {
  const sinceMs = snapshot.atMs - tombstoneMs(snapshot);
  const isUnexpired = ({ deletionTimestamp = 0 }: Tombstone): boolean => deletionTimestamp > sinceMs;
  async function inCommits(newest: number, oldest: number): Promise<Tombstone[]> {
    const found: Tombstone[] = [];
    for await (const tombstone of removalsBack(lake, { newest, oldest, sinceMs })) {
      if (isUnexpired(tombstone) && found.push(tombstone) > limit) break;
    }
    return found;
  }

  const previous = snapshot.checkpoint?.version ?? -1;
  const [recent, actions] = await Promise.all([
    snapshot.removedSince?.filter(isUnexpired) ?? inCommits(snapshot.version, previous + 1),
    previous < 0 ? undefined : readCheckpoint(lake, previous),
  ]);
  if (!actions) {
    // Another worker's purge may have deleted it and its commits, and left their tombstones in a newer one.
    const newer = (await listLog(lake)).findLast(
      ({ kind, version }) => kind === "checkpoint" && version > previous && version < snapshot.version,
    );
    const checkpoint = newer && { version: newer.version, size: 0 };
    if (checkpoint) return unexpiredTombstones(lake, { ...snapshot, checkpoint, removedSince: undefined }, limit);
  }
  const carried = actions?.flatMap(({ remove }) => remove ?? []) ?? [];
  // A checkpoint with none may be damaged, or from a release that left them out.
  const older = carried.length > 0 ? carried.filter(isUnexpired) : await inCommits(previous, 0);
  return [...recent, ...older].sort((left, right) => (right.deletionTimestamp ?? 0) - (left.deletionTimestamp ?? 0));
}

export async function writeCheckpoint(lake: TableFiles, before: Snapshot, tombstones: Tombstone[]): Promise<Snapshot> {
  const { version } = before;
  const actions = checkpointActions(before, tombstones);
  const snapshot = {
    ...before,
    checkpoint: { version, size: actions.length },
    needsCheckpoint: false,
    removedSince: [],
  };
  const path = checkpointPath(lake, version);
  await lake.store.createIfAbsent(path, await lake.parquet.encodeRecords(checkpointShape, actions));
  if (snapshot.operation === "PURGE") await writePurgeMarker(lake, snapshot);
  await writeSnapshotRecord(lake, snapshot);

  const [hint, isTooLate] = await Promise.all([readHint(lake), isPurged(lake, snapshot, version)]);
  // A late checkpoint must not restore what a purge has removed meanwhile, or turn the hint back.
  // The purge may still be under way, and a later commit may have made this checkpoint a protected one.
  if (isTooLate) await deleteInTurn(lake, logBefore(await listLog(lake), version + 1, true), noDeadline);
  else if (!(typeof hint === "object" && hint.version > version && (await readCommit(lake, hint.version)))) {
    await lake.store.overwrite(hintPath(lake), Buffer.from(JSON.stringify(snapshot.checkpoint)));
  }
  return snapshot;
}

/** Does nothing for a table whose checkpoints are small. */
export async function writeSnapshotRecord(lake: TableFiles, snapshot: Snapshot): Promise<void> {
  if (checkpointInterval(snapshot) === commitsPerCheckpoint) return;
  await snapshotRecord.write(lake, { version: snapshot.version, actions: checkpointActions(snapshot, []) });
  if (await isPurged(lake, snapshot, snapshot.version)) await snapshotRecord.delete(lake);
}

/** Undefined when the checkpoint is missing or cannot be decoded. */
export async function readCheckpoint(lake: TableFiles, version: number): Promise<Action[] | undefined> {
  const content = await lake.store.read(checkpointPath(lake, version));
  try {
    return content && parseActions(await lake.parquet.decodeRecords(content));
  } catch (error) {
    if (isTransient(error)) throw error;
    return undefined;
  }
}

export async function readHint(lake: TableFiles): Promise<Hint | "absent" | "damaged"> {
  const content = await lake.store.read(hintPath(lake));
  if (!content) return "absent";
  return hintShape.safeParse(parseJsonLines(content)[0]).data ?? "damaged";
}

const hintShape = z.object({ version: z.int().nonnegative(), size: z.int().nonnegative() });

function hintPath(lake: TableFiles): string {
  return `${logFolder(lake)}/_last_checkpoint`;
}
