import { mapAtOnce, numbersBetween } from "../../../core/at-once.ts";
import { hasCode, TidemarkError } from "../../../core/errors.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { type Action, parseActions, replay } from "../protocol/actions.ts";
import { type Commit, needsCheckpoint, removalsIn, tableChecksum } from "../protocol/commit-file.ts";
import { noFeatures, withDeletionVectors } from "../protocol/features.ts";
import type { Base, Hint, Snapshot } from "../protocol/table.ts";
import { commitsPerCheckpoint, isLarge, readCheckpoint, readHint, snapshotRecord } from "./checkpoint.ts";
import {
  checkpointPath,
  commitPath,
  countPurges,
  damaged,
  type LogFile,
  listLog,
  readCommit,
  rebuildRemedy,
} from "./log-files.ts";

export const noTable: Base = { version: -1 };

/** The newest version, or undefined when there is no table yet. A right guess at its number saves requests. */
export async function openLatest(lake: TableFiles, guess?: number): Promise<Snapshot | undefined> {
  if (guess === noTable.version && (await listLog(lake)).length === 0) return undefined;
  const isYoung = guess !== undefined && guess >= 0 && guess < commitsPerCheckpoint;
  const [hint, all] = await Promise.all([readHint(lake), isYoung ? readCommits(lake, 0, guess + 1) : []]);
  if (hint === "absent" && all[0] && !all.at(-1)) {
    const snapshot = await unlessBroken((async () => assemble(lake, 0, undefined, all.slice(0, -1), undefined))());
    if (snapshot) return snapshot;
  }
  if (typeof hint === "object") {
    const record = isLarge(hint) ? await snapshotRecord.read(lake) : undefined;
    const isUsable = record && record.version >= hint.version;
    const snapshot =
      (isUsable && (await unlessBroken(openFrom(lake, record.version, parseActions(record.actions), hint, guess)))) ||
      (await unlessBroken(openFrom(lake, hint.version, readCheckpoint(lake, hint.version), hint, guess)));
    if (snapshot) return snapshot;
  }
  const found = await openFromListing(lake);
  // A new checkpoint mends the hint.
  const isHintWrong = hint !== "absent" || found?.checkpoint !== undefined;
  return found && { ...found, needsCheckpoint: found.needsCheckpoint || isHintWrong };
}

/** The newest version as other readers find it, with no trust in the hint or in a work record. */
export async function openFromListing(lake: TableFiles): Promise<Snapshot | undefined> {
  // The log can be cleaned up between a listing and the reads, so it is called damaged only on the second try.
  const first = await unlessBroken(listAndOpen(lake).then((found) => ({ found })));
  return first ? first.found : listAndOpen(lake);
}

/** Whether the log still has this very version. It may have later ones. */
export async function isInLog(lake: TableFiles, snapshot: Snapshot): Promise<boolean> {
  const found = await readCommit(lake, snapshot.version);
  return found?.kind === "ours" && found.atMs === snapshot.atMs && found.tableChecksum === tableChecksum(snapshot);
}

/** An earlier version, or undefined when the log no longer reaches back to it. */
export function openVersion(lake: TableFiles, version: number): Promise<Snapshot | undefined> {
  return unlessBroken(listAndOpen(lake, version));
}

/**
 * What a rebuild needs from a log that may be damaged or hold foreign commits: the next version, the table's id and
 * features, and the files to remove. The commit on this base restates all else.
 */
export async function salvage(lake: TableFiles): Promise<Base> {
  const [listed, purges] = await Promise.all([listLog(lake), countPurges(lake)]);
  const log = listed.filter(({ kind }) => kind !== "other");
  const { version = -1, actions = [] } = (await newestReadableCheckpoint(lake, log)) ?? {};
  const later = log.filter((file) => file.kind === "commit" && file.version > version);
  const commits = await mapAtOnce(later, (file) => readCommit(lake, file.version));
  const table = replay([...actions, ...commits.flatMap((commit) => commit?.actions ?? [])]);
  return {
    version: log.at(-1)?.version ?? -1,
    checkpoint: version < 0 ? undefined : { version, size: actions.length },
    id: table?.id,
    createdAtMs: table?.createdAtMs,
    files: table?.files,
    // A log that cannot be read may have had any feature of ours.
    features: table?.features ?? (log.length > 0 ? withDeletionVectors(noFeatures) : noFeatures),
    settings: {
      protectedBefore: table?.settings.protectedBefore,
      tombstoneHours: table?.settings.tombstoneHours,
      changeFeed: table?.settings.changeFeed,
      purges: Math.max(purges, table?.settings.purges ?? 0) || undefined,
    },
  };
}

/** From the actions that describe the version `first`. */
async function openFrom(
  lake: TableFiles,
  first: number,
  reading: Action[] | Promise<Action[] | undefined>,
  checkpoint: Hint,
  guess?: number,
): Promise<Snapshot> {
  const [actions, commits] = await Promise.all([reading, readToEnd(lake, first, guess)]);
  if (!actions) throw damaged(lake, checkpointPath(lake, first));
  return assemble(lake, first, actions, commits, checkpoint);
}

/** Reads past the end in one go, which saves round trips and shows a gap for what it is. */
async function readToEnd(lake: TableFiles, first: number, guess = -1): Promise<(Commit | undefined)[]> {
  const commits: (Commit | undefined)[] = [];
  do {
    const from = first + commits.length;
    const last = Math.min(from + commitsPerCheckpoint, guess >= from ? guess + 1 : Number.POSITIVE_INFINITY);
    commits.push(...(await readCommits(lake, from, last)));
  } while (commits.at(-1));
  return commits.slice(0, commits.findLastIndex(Boolean) + 1);
}

async function listAndOpen(lake: TableFiles, version?: number): Promise<Snapshot | undefined> {
  const log = (await listLog(lake)).filter((file) => file.kind !== "other");
  const last = version ?? log.at(-1)?.version;
  if (last === undefined) return undefined;
  const checkpoint = log.findLast((file) => file.kind === "checkpoint" && file.version <= last)?.version;
  const first = checkpoint ?? 0;
  if (last - first > log.length) throw damaged(lake, commitPath(lake, first));
  const [actions, commits] = await Promise.all([
    checkpoint === undefined ? undefined : readCheckpoint(lake, checkpoint),
    readCommits(lake, first, last),
  ]);
  if (checkpoint !== undefined && !actions) throw damaged(lake, checkpointPath(lake, checkpoint));
  return assemble(lake, first, actions, commits, actions && { version: first, size: actions.length });
}

function readCommits(lake: TableFiles, first: number, last: number): Promise<(Commit | undefined)[]> {
  return mapAtOnce(numbersBetween(first, last), (version) => readCommit(lake, version));
}

/** The commits start at `first`. Where there is a `start`, it describes that same version. */
function assemble(
  lake: TableFiles,
  first: number,
  start: Action[] | undefined,
  commits: (Commit | undefined)[],
  checkpoint: Hint | undefined,
): Snapshot {
  const ours = commits.map((each, index) => ownCommit(lake, first + index, each));
  const later = ours.slice(start ? 1 : 0);
  const [table, newest] = [replay([...(start ?? []), ...later.flatMap(({ actions }) => actions)]), ours.at(-1)];
  if (!table || tableChecksum(table) !== newest?.tableChecksum) {
    throw damaged(lake, start ? checkpointPath(lake, first) : commitPath(lake, first));
  }
  const { atMs, operation } = newest;
  const version = first + ours.length - 1;
  const lacksCheckpoint = needsCheckpoint(operation) && checkpoint?.version !== version;
  const removedSince = first === (checkpoint?.version ?? 0) ? later.toReversed().flatMap(removalsIn) : undefined;
  return { ...table, version, atMs, operation, checkpoint, needsCheckpoint: lacksCheckpoint, removedSince };
}

function ownCommit(lake: TableFiles, version: number, found: Commit | undefined): Commit & { kind: "ours" } {
  if (found?.kind === "ours") return found;
  if (found?.kind !== "foreign") throw damaged(lake, commitPath(lake, version));
  throw new TidemarkError("DELTA_FOREIGN_COMMIT", {
    message: `Another writer committed ${commitPath(lake, version)}, so the table may no longer match the source.`,
    remedy: `Give other tools read-only access to the lake. ${rebuildRemedy(lake)}`,
  });
}

async function newestReadableCheckpoint(
  lake: TableFiles,
  log: LogFile[],
): Promise<{ version: number; actions: Action[] } | undefined> {
  for (const { version } of log.filter(({ kind }) => kind === "checkpoint").reverse()) {
    const actions = await readCheckpoint(lake, version);
    if (actions && replay(actions)) return { version, actions };
  }
  return undefined;
}

export async function unlessBroken<T>(opening: Promise<T>): Promise<T | undefined> {
  try {
    return await opening;
  } catch (error) {
    if (hasCode(error, "DELTA_LOG_DAMAGED", "DELTA_FOREIGN_COMMIT")) return undefined;
    throw error;
  }
}
