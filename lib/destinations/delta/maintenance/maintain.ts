import type { Deadline } from "../../../core/runtime.ts";
import type { ChangeStream } from "../../../log/change-stream.ts";
import { type CleanUp, CleanUpRecord, cleanUpAfter, isCleanUpDue } from "../../../log/sweep.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import type { Maintenance, MaintenanceDue } from "../../destination.ts";
import { type Compaction, type CompactionOptions, nextCompaction } from "../compaction-plan.ts";
import type { Layout } from "../layout.ts";
import { openFromListing, openLatest } from "../log/snapshot.ts";
import { draftRecord, rebuildRequest } from "../merge/draft.ts";
import type { DataFile, Snapshot } from "../protocol/table.ts";
import { isFromCompaction } from "../stage.ts";
import { compact } from "./compact.ts";
import { expireLog, vacuum } from "./vacuum.ts";

export interface MaintenanceOptions extends CompactionOptions {
  layout: Layout;
  deletionVectors?: boolean;
  deadline: Deadline;
}

export type LastVacuum = CleanUp;

const vacuumRecord = new CleanUpRecord<LastVacuum>("delta-vacuum");

/** Of all its files together. Handing it to a worker would take more requests than doing it. */
const smallCompactionBytes = 4 * 1024 * 1024;

/** Undefined while no vacuum can be due. */
export async function lastVacuumOf(lake: TableFiles, snapshot?: Snapshot): Promise<LastVacuum | undefined> {
  if (!snapshot || vacuumRecord.isTooEarly(lake, snapshot.createdAtMs)) return undefined;
  return (await vacuumRecord.read(lake)) ?? { atMs: snapshot.createdAtMs };
}

export function maintenanceDue(
  snapshot: Snapshot | undefined,
  last: LastVacuum | undefined,
  nowMs: number,
  layout: Layout,
): MaintenanceDue {
  if (snapshot && last && isVacuumDue(snapshot, last, nowMs)) return { isMaintenanceDue: true };
  const compaction = snapshot && nextOfOneKind(snapshot.files, layout);
  return compaction ? { isMaintenanceDue: true, isMaintenanceSmall: isSmall(compaction) } : { isMaintenanceDue: false };
}

function isSmall({ files }: Compaction): boolean {
  return files.reduce((sum, { bytes }) => sum + bytes, 0) <= smallCompactionBytes;
}

/** One compaction of a version that has just been published, so that no merge is under way. */
export async function compactIfSmall(
  lake: TableFiles,
  changes: ChangeStream,
  snapshot: Snapshot,
  layout: Layout,
): Promise<{ maintenance: Maintenance; snapshot: Snapshot }> {
  const compaction = nextOfOneKind(snapshot.files, layout);
  const compacted =
    compaction && isSmall(compaction) && (await compactOne(lake, changes, snapshot, layout, compaction));
  const after = compacted || snapshot;
  const kind = nextOfOneKind(after.files, layout) ? "unfinished" : "done";
  const counts = { filesCompacted: compacted ? compaction.files.length : 0, filesVacuumed: 0, logFilesExpired: 0 };
  return { maintenance: { kind, publishedThrough: after.progress.publishedThrough, ...counts }, snapshot: after };
}

async function compactOne(
  lake: TableFiles,
  changes: ChangeStream,
  snapshot: Snapshot,
  layout: Layout,
  compaction: Compaction,
): Promise<Snapshot | undefined> {
  const schema = layout.schemaOf((await changes.at(snapshot.progress.publishedThrough)).schema);
  const key = layout.isPast(compaction.files[0]) ? [] : schema.key;
  return compact(lake, snapshot, { ...schema, key }, compaction);
}

function nextOfOneKind(files: DataFile[], { isPast }: Layout, options?: CompactionOptions): Compaction | undefined {
  const present = files.filter((file) => !isPast(file));
  return nextCompaction(present, options) ?? nextCompaction(files.filter(isPast), options);
}

/** Compacts where that is due, and once a day deletes what is no longer needed. */
export async function maintain(
  lake: TableFiles,
  changes: ChangeStream,
  options: MaintenanceOptions,
): Promise<Maintenance> {
  const { deadline, force } = options;
  const [opened, last] = await Promise.all([openLatest(lake), vacuumRecord.read(lake)]);
  const { snapshot, ...compaction } = await compactAll(lake, changes, opened, options);
  const publishedThrough = snapshot?.progress.publishedThrough ?? 0;
  const report = { ...compaction, publishedThrough, filesVacuumed: 0, logFilesExpired: 0 };
  if (!snapshot || (compaction.kind === "unfinished" && deadline.passed())) return report;
  const isDue = isVacuumDue(snapshot, last, lake.runtime.nowMs());
  if (!isDue && !force) return report;

  // A busy table is opened without its checkpoint, so damage to that would show only to other readers.
  await openFromListing(lake);
  const vacuumed = await vacuum(lake, snapshot, deadline);
  const expired = await expireLog(lake, snapshot, deadline);
  const next = cleanUpAfter([vacuumed, expired], snapshot.version, lake.runtime.nowMs());
  if (isDue || next.againAtMs !== last?.againAtMs || vacuumed.deleted + expired.deleted > 0) {
    await vacuumRecord.write(lake, next);
  }
  const kind = vacuumed.done && expired.done ? compaction.kind : "unfinished";
  return { ...report, kind, filesVacuumed: vacuumed.deleted, logFilesExpired: expired.deleted };
}

function isVacuumDue({ createdAtMs, version }: Snapshot, last: LastVacuum | undefined, nowMs: number): boolean {
  return isCleanUpDue(last ?? { atMs: createdAtMs }, version, nowMs);
}

const racesLostLimit = 3;

async function compactAll(
  lake: TableFiles,
  changes: ChangeStream,
  opened: Snapshot | undefined,
  options: MaintenanceOptions,
): Promise<Pick<Maintenance, "kind" | "filesCompacted"> & { snapshot: Snapshot | undefined }> {
  let snapshot = opened;
  let filesCompacted = 0;
  // What syncs add meanwhile is left for the next call, or this one might never end.
  const atStart = new Set(opened?.files.map(({ path }) => path));
  for (let tries = 0, racesLost = 0; snapshot; tries++) {
    const files = snapshot.files.filter(({ path }) => atStart.has(path) || isFromCompaction(path));
    const compaction = nextOfOneKind(files, options.layout, options);
    if (!compaction || (await isMergeUnderWay(lake, snapshot, options))) break;
    const mustStop = racesLost === racesLostLimit || (tries > 0 && options.deadline.passed());
    if (mustStop) return { kind: "unfinished", snapshot, filesCompacted };
    const compacted = await compactOne(lake, changes, snapshot, options.layout, compaction);
    if (compacted) filesCompacted += compaction.files.length;
    else racesLost++;
    snapshot = compacted ?? (await openLatest(lake));
  }
  return { kind: "done", snapshot, filesCompacted };
}

/** A compaction would take the version that its draft is for, and make it start again. */
async function isMergeUnderWay(lake: TableFiles, snapshot: Snapshot, options: MaintenanceOptions): Promise<boolean> {
  const [draft, rebuild] = await Promise.all([draftRecord.read(lake), rebuildRequest.read(lake)]);
  const isSwitchingProfile = options.deletionVectors === !snapshot.deletionVectors;
  return isSwitchingProfile || rebuild !== undefined || draft?.version === snapshot.version + 1;
}
