import { type Deadline, dayMs } from "../../../core/runtime.ts";
import type { StoredFile } from "../../../core/store.ts";
import { type Deletion, deleteFiles, deleteInTurn } from "../../../log/sweep.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { listDataFolder, namesOf } from "../data-files.ts";
import { readHint, unexpiredTombstones } from "../log/checkpoint.ts";
import { commit } from "../log/commit.ts";
import { commitsBack, listLog, logBefore, readCommit, readPurgeMarker } from "../log/log-files.ts";
import { tombstoneMs } from "../protocol/checkpoint-file.ts";
import { withoutProtection } from "../protocol/features.ts";
import type { Snapshot, Tombstone } from "../protocol/table.ts";
import { isFromCompaction, stagedFor } from "../stage.ts";

const keepRemovedFilesMs = 7 * dayMs;
const keepLogMs = 30 * dayMs;

/** Deletes the files that no version of the last seven days needs. */
export async function vacuum(lake: TableFiles, snapshot: Snapshot, deadline: Deadline): Promise<Deletion> {
  const unused = await unusedFiles(lake, snapshot);
  if (unused.size === 0) return { deleted: 0, done: true };
  const hasFeedFiles = [...unused.keys()].some((name) => name.startsWith("_change_data/"));
  const [removals, purgedBefore] = await Promise.all([
    removalTimes(lake, snapshot, hasFeedFiles),
    lastPurge(lake, snapshot),
  ]);
  const expired: string[] = [];
  let againAtMs: number | undefined;
  for (const [name, file] of unused) {
    const expiresAtMs = (removals.get(name) ?? file.modifiedAtMs) + keepRemovedFilesMs;
    // However long a compaction stalls, it can commit until a much later commit, or a purge, has overtaken it.
    const mayBeCommitted = isFromCompaction(name) && !removals.has(name) && stagedFor(name) > purgedBefore;
    if (mayBeCommitted && snapshot.atMs < expiresAtMs) continue;
    if (expiresAtMs <= lake.runtime.nowMs()) expired.push(file.path);
    else againAtMs = Math.min(expiresAtMs, againAtMs ?? expiresAtMs);
  }
  return { ...(await deleteFiles(lake, expired, deadline)), againAtMs };
}

/** By name: the files that are neither in this version nor staged for a later one. */
export async function unusedFiles(lake: TableFiles, snapshot: Snapshot): Promise<Map<string, StoredFile>> {
  const live = namesOf(snapshot.files);
  const stored = [...(await listDataFolder(lake))];
  // Files for versions beyond the next are left over from a log that was deleted.
  const next = Math.max((await listLog(lake)).at(-1)?.version ?? 0, snapshot.version) + 1;
  const isStaged = (version: number): boolean => version > snapshot.version && version <= next;
  return new Map(stored.filter(([name]) => !live.has(name) && !isStaged(stagedFor(name))));
}

/** Deletes the log before the newest checkpoint that is thirty days old, and what has come back since a purge. */
export async function expireLog(lake: TableFiles, snapshot: Snapshot, deadline: Deadline): Promise<Deletion> {
  const [log, hint, purgedBefore] = await Promise.all([listLog(lake), readHint(lake), lastPurge(lake, snapshot)]);
  if (typeof hint !== "object") return { deleted: 0, done: true };
  const { protectedBefore = 0 } = snapshot.settings;
  let keepFrom = log[0]?.version ?? 0;
  let againAtMs: number | undefined;
  for (const { kind, version } of log) {
    if (kind !== "checkpoint" || version <= keepFrom || version > hint.version) continue;
    // The history before a dropped feature goes all at once.
    if (version < protectedBefore && version !== purgedBefore) continue;
    const found = await readCommit(lake, version);
    if (found?.kind !== "ours") continue;
    const expiresAtMs = version <= purgedBefore ? 0 : found.atMs + keepLogMs;
    if (expiresAtMs > lake.runtime.nowMs()) againAtMs = expiresAtMs;
    if (againAtMs !== undefined) break;
    keepFrom = version;
  }
  const deletion = await deleteInTurn(lake, logBefore(log, keepFrom, protectedBefore > 0), deadline);
  // With that history gone, the protocol can be as low as that of a table that never had the feature.
  if (deletion.done && protectedBefore > 0 && keepFrom >= protectedBefore) {
    await commit(lake, snapshot, withoutProtection(snapshot), "DROP FEATURE");
  }
  return { ...deletion, againAtMs };
}

/** The version of the table's last purge, or 0. */
async function lastPurge(lake: TableFiles, { settings: { purges } }: Snapshot): Promise<number> {
  return (purges && (await readPurgeMarker(lake, purges))) || 0;
}

/** When each file was last removed, in the week before this version. A feed file counts as removed by its own commit. */
async function removalTimes(lake: TableFiles, snapshot: Snapshot, hasFeedFiles: boolean): Promise<Map<string, number>> {
  const { version, atMs } = snapshot;
  const sinceMs = Math.min(atMs, lake.runtime.nowMs()) - keepRemovedFilesMs;
  const times = new Map<string, number>();
  function note(remove: Tombstone): void {
    for (const name of namesOf([remove])) if (!times.has(name)) times.set(name, remove.deletionTimestamp ?? 0);
  }
  // The checkpoint spares reading a week of commits, unless it keeps less than that. It names no feed file.
  if (!hasFeedFiles && atMs - tombstoneMs(snapshot) <= sinceMs) {
    for (const remove of await unexpiredTombstones(lake, snapshot, Number.POSITIVE_INFINITY)) note(remove);
    return times;
  }
  for await (const found of commitsBack(lake, { newest: version, oldest: 0, sinceMs })) {
    for (const { remove, cdc } of found.actions) {
      if (cdc && found.kind === "ours") times.set(cdc.path, found.atMs);
      if (remove) note(remove);
    }
  }
  return times;
}
