// Turns what a round has brought about into a sync point.
import { mapAtOnce } from "../core/at-once.ts";
import { totalRows } from "../core/batch.ts";
import { hasCode } from "../core/errors.ts";
import { tableId } from "../core/schema.ts";
import { type TimedPosition, timeAfter } from "../core/source.ts";
import { isScheduled, isSyncPointDue, wouldDropOthers } from "../engine/plan/round.ts";
import { type Announcement, highestAnnounced, listHeads } from "../log/heads.ts";
import type { Manifest } from "../log/manifest.ts";
import type { TableSummary } from "../log/summary.ts";
import {
  type Absence,
  absencesIn,
  appendSyncPoint,
  digestOf,
  noteOn,
  type Series,
  type SyncPoint,
  type SyncPointNote,
  type TableVersion,
} from "../log/sync-points.ts";
import type { Lake, TableLake } from "../log/table-lake.ts";

/** As `sync --json` has it. */
export interface SyncPointReport extends Series {
  at: string;
  sequence: number;
  /** Their Delta versions. */
  tables: Record<string, number>;
  leftOut: Record<string, Absence>;
}

export interface Candidate {
  series: Series;
  /** Where the round ended. If no table is in it, only its time is used. */
  through: TimedPosition;
  /** Every table of the source. One without an `absence` is in it, at the version that its entry has. */
  tables: { lake: TableLake; absence?: Absence; entry?: TableSummary; head?: Manifest; hasHistory?: boolean }[];
  /** The newest that was known when the round began. */
  known?: SyncPointNote;
  /** What `latest.json` held a moment ago, if it has been read. */
  latest?: SyncPoint;
  /** No table has had a run, and no sync point after `known` has been announced. */
  isQuiet: boolean;
  /** The source has `notify`. */
  notifies: boolean;
}

type Member = Candidate["tables"][number] & Pick<TableVersion, "table" | "path" | "manifest">;

/** Writes only if there is news. Gives the newest sync point, whichever that is. */
export async function recordSyncPoint(
  lake: Lake,
  candidate: Candidate,
  onAnnounced: (announcement: Announcement) => void,
): Promise<{ report: SyncPointReport; note: SyncPointNote } | undefined> {
  const { series, through, known } = candidate;
  const all = candidate.tables
    .map((it) => {
      const { deltaVersion: version = 0, rows = 0, publishedThrough: manifest = 0 } = it.entry ?? {};
      return { ...it, table: tableId(it.lake.table), path: it.lake.paths.delta, version, rows, manifest };
    })
    .sort((a, b) => (a.table < b.table ? -1 : 1));
  const contentsOf = (these: typeof all) => ({
    tables: these.flatMap(({ table, path, version, rows, manifest, absence }) =>
      absence ? [] : [{ table, path, version, rows, manifest }],
    ),
    leftOut: these.flatMap(({ table, path, absence }) => (absence ? [{ table, path, reason: absence }] : [])),
  });
  // A table that is not looked at stands as the known sync point has it.
  const asKnown = contentsOf(
    all.map((it) => (isScheduled(it.absence) ? { ...it, absence: known?.leftOut?.[it.table] } : it)),
  );
  if (candidate.isQuiet && known?.digest === digestOf(asKnown)) {
    return { report: reportOn({ ...series, ...known, ...asKnown }), note: known };
  }
  const members = all.filter(({ absence }) => !absence);
  const { tables, leftOut } = contentsOf(all);

  // Where capture trails the source, the position stands for an earlier time than that of its read.
  const at = timeAfter(through.capturedUntil ?? through.at, [known?.at], 0, through.at);
  const make = async (previous: SyncPoint | undefined, sequence: number) => {
    const isOvertaken = previous && previous.sequence !== known?.sequence && previous.at > at;
    if (isOvertaken || wouldDropOthers(previous, all, lake.runtime.nowMs()) || !isSyncPointDue(previous, all))
      return undefined;
    const unsure = await mayBeOutdated(lake, series, members, previous, at);
    if ((await mapAtOnce(unsure, isOutdated)).includes(true)) return undefined;
    const last = lastManifests(previous);
    const counted = await mapAtOnce([...tables.entries()], async ([index, table]) => {
      const rowsChanged = await rowsBetween(members[index], last.get(table.path), table.manifest);
      return { ...table, rowsChanged: rowsChanged ?? table.rows };
    });
    const position = tables.length > 0 ? through.position : undefined;
    // Not by `rowsChanged`, which a truncate leaves at 0, nor by `version`, which a compaction moves.
    const changed = tables.filter(({ path, manifest }) => last.get(path) !== manifest).map(({ table }) => table);
    const since = previous?.notify?.since ?? { sequence, at };
    return {
      ...(candidate.notifies && { notify: { since, changed } }),
      at,
      position,
      tables: counted,
      leftOut: leftOut.map((it) => ({ ...it, lastManifest: last.get(it.path) })),
    };
  };
  const newest = await appendSyncPoint(lake, series, make, candidate.latest, onAnnounced);
  return newest && { report: reportOn(newest), note: noteOn(newest) };
}

/**
 * Whether another worker has moved the table on. The source need not show that: the worker may have reloaded, repaired,
 * erased or moved it, or a restore may have taken back what it read.
 */
async function isOutdated({ lake, entry, manifest }: Member): Promise<boolean> {
  try {
    const state = (await lake.log.head(entry?.sequence, entry?.schemaSequence))?.state;
    return !state || state.hasUnpublished || state.publishThrough > manifest;
  } catch (error) {
    return hasCode(error, "TABLE_MOVING") || (unlessDamaged(error) ?? false);
  }
}

/** The members that are worth a request to see whether they are outdated. An ordinary sync has none. */
async function mayBeOutdated(
  { store }: Lake,
  { source }: Series,
  members: Member[],
  previous: SyncPoint | undefined,
  at: string,
): Promise<Member[]> {
  // A history table dates rows by their read, and one that this sync has not heard of may lie before the sync point.
  const mayBeRedated = ({ hasHistory, entry }: Member) => hasHistory && (entry?.watermarkAt ?? "") < at;
  const heads = members.some(mayBeRedated) ? await listHeads(store, source) : undefined;
  const last = lastManifests(previous);
  const named = new Map(previous?.tables.map((it) => [it.table, it]));
  return members.filter((member) => {
    const { lake, table, path, manifest, entry } = member;
    const before = named.get(table);
    if (manifest < (last.get(path) ?? 0) || (before && (before.isPurged || before.path !== path))) return true;
    return heads && mayBeRedated(member) && highestAnnounced(heads, lake.folder) > (entry?.sequence ?? 0);
  });
}

/** One table's damage must not keep the others from their sync points. */
function unlessDamaged(error: unknown): undefined {
  if (!hasCode(error, "MANIFEST_DAMAGED", "LAKE_FILE_MISSING", "TABLE_MOVING")) throw error;
}

/** By path. */
function lastManifests(point?: SyncPoint): Map<string, number | undefined> {
  return new Map([
    ...(point?.tables ?? []).map(({ path, manifest }) => [path, manifest] as const),
    ...(point?.leftOut ?? []).map(({ path, lastManifest }) => [path, lastManifest] as const),
  ]);
}

/** The rows of the changes after one manifest and up to another. Undefined if the table was loaded in between. */
async function rowsBetween(
  { lake: { log }, head }: Member,
  after: number | undefined,
  through: number,
): Promise<number | undefined> {
  if (after === through) return 0;
  if (after === undefined || after > through) return undefined;
  try {
    const last = await (head ? log.at(through, head) : log.read(through));
    if (last.state.generation.firstSequence > after) return undefined;
    let rows = totalRows(last.files);
    for await (const { files } of log.between(after + 1, through - 1)) rows += totalRows(files);
    return rows;
  } catch (error) {
    return unlessDamaged(error);
  }
}

function reportOn(
  point: Series & Pick<SyncPoint, "at" | "sequence" | "leftOut"> & { tables: { table: string; version: number }[] },
): SyncPointReport {
  const { source, mode, at, sequence } = point;
  const tables = Object.fromEntries(point.tables.map(({ table, version }) => [table, version]));
  return { source, mode, at, sequence, tables, leftOut: absencesIn(point) };
}
