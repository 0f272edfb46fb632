import { mapAtOnce, numbersBetween, requestsAtOnce } from "../../../core/at-once.ts";
import { shellWord, TidemarkError } from "../../../core/errors.ts";
import { tableId } from "../../../core/schema.ts";
import type { StoredFile } from "../../../core/store.ts";
import { seal, unseal } from "../../../log/sealed-json.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { type Commit, decodeCommit, removalsIn } from "../protocol/commit-file.ts";
import type { Base, Snapshot, Tombstone } from "../protocol/table.ts";

export interface LogFile extends StoredFile {
  version: number;
  /** `other` is what another writer may leave: a checksum, or a checkpoint of another kind. */
  kind: "commit" | "checkpoint" | "other";
}

export function logFolder(lake: TableFiles): string {
  return `${lake.paths.delta}/_delta_log`;
}

export function commitPath(lake: TableFiles, version: number): string {
  return `${logFolder(lake)}/${String(version).padStart(20, "0")}.json`;
}

export function checkpointPath(lake: TableFiles, version: number): string {
  return commitPath(lake, version).replace(/json$/, "checkpoint.parquet");
}

export async function readCommit(lake: TableFiles, version: number): Promise<Commit | undefined> {
  const content = await lake.store.read(commitPath(lake, version));
  return content && decodeCommit(content);
}

/** The numbered files of the log, oldest first. */
export async function listLog(lake: TableFiles): Promise<LogFile[]> {
  const files: LogFile[] = [];
  for await (const file of lake.store.list(logFolder(lake))) {
    const match = /\/_delta_log\/(\d{20})\.([^/]+)$/.exec(file.path);
    if (!match) continue;
    const kind = match[2] === "json" ? "commit" : match[2] === "checkpoint.parquet" ? "checkpoint" : "other";
    files.push({ ...file, version: Number(match[1]), kind });
  }
  return files.sort((left, right) => left.version - right.version);
}

/**
 * The log's files before a version, as two lists to delete in turn. Checkpoints go first, so that none is left to
 * start from with a gap after it, unless they are protected: then they hide commits that use a dropped feature.
 */
export function logBefore(log: LogFile[], version: number, isProtected: boolean): string[][] {
  const older = log.filter((file) => file.version < version);
  const commits = older.filter(({ kind }) => kind === "commit").map(({ path }) => path);
  const others = older.filter(({ kind }) => kind !== "commit").map(({ path }) => path);
  return isProtected ? [commits, others] : [others, commits];
}

/** From one version back to another, or until the commits are older than `sinceMs`. */
interface Reach {
  newest: number;
  oldest: number;
  sinceMs: number;
}

export async function* removalsBack(lake: TableFiles, reach: Reach): AsyncGenerator<Tombstone> {
  for await (const commit of commitsBack(lake, reach)) yield* removalsIn(commit);
}

export async function* commitsBack(lake: TableFiles, { newest, oldest, sinceMs }: Reach): AsyncGenerator<Commit> {
  for (let last = newest; last >= oldest; last -= requestsAtOnce) {
    const versions = numbersBetween(Math.max(oldest, last - requestsAtOnce + 1), last).reverse();
    const commits = await mapAtOnce(versions, (version) => readCommit(lake, version));
    yield* commits.filter((commit) => commit !== undefined);
    if (!commits.some(Boolean) || commits.some((commit) => commit?.kind === "ours" && commit.atMs < sinceMs)) return;
  }
}

/** Whether another writer has committed the version after this one, even if a purge has deleted that commit since. */
export async function isOvertaken(lake: TableFiles, base: Base): Promise<boolean> {
  const next = base.version + 1;
  return (await readCommit(lake, next)) !== undefined || isPurged(lake, base, next);
}

/**
 * Whether a purge that this table knows nothing of deletes the log at that version. Its marker is there before it lists
 * the log. So what a writer adds is either listed and deleted by the purge, or the writer finds the marker afterwards.
 */
export async function isPurged(lake: TableFiles, table: Pick<Base, "settings">, version: number): Promise<boolean> {
  const purgedBefore = await readPurgeMarker(lake, (table.settings?.purges ?? 0) + 1);
  if (purgedBefore === undefined || purgedBefore <= version) return false;
  // The marker could be left over from a log that was deleted.
  return (await listLog(lake)).some((file) => file.kind === "checkpoint" && file.version > version);
}

/** Call it once the purge's version has its checkpoint. */
export async function writePurgeMarker(lake: TableFiles, { settings, version }: Snapshot): Promise<void> {
  await lake.store.createIfAbsent(purgeMarkerPath(lake, settings.purges ?? 0), seal({ version }));
}

/** The version of the table's first, second or later purge, if there has been one. */
export async function readPurgeMarker(lake: TableFiles, number: number): Promise<number | undefined> {
  const content = await lake.store.read(purgeMarkerPath(lake, number));
  return content && unseal<{ version: number }>(content)?.version;
}

export async function countPurges(lake: TableFiles): Promise<number> {
  let count = 0;
  while (await lake.store.read(purgeMarkerPath(lake, count + 1))) count++;
  return count;
}

function purgeMarkerPath(lake: TableFiles, number: number): string {
  return `${logFolder(lake)}/_tidemark_purge_${number}`;
}

export function rebuildRemedy(lake: TableFiles): string {
  return `Run \`tidemark replay ${shellWord(tableId(lake.table))} --rebuild\`, which remakes the table from the change files.`;
}

export function damaged(lake: TableFiles, path: string, cause?: unknown): TidemarkError {
  return new TidemarkError("DELTA_LOG_DAMAGED", {
    message: `The Delta table's file ${path} is missing, cut short or was altered.`,
    remedy: rebuildRemedy(lake),
    cause,
  });
}
