// Which Delta versions of a source's tables agree with each other. Each mode that has rounds has its own sequence.
import { isDeepStrictEqual } from "node:util";
import { mapAtOnce } from "../core/at-once.ts";
import { dayMs } from "../core/runtime.ts";
import type { CaptureModeName } from "../core/settings.ts";
import type { Position } from "../core/source.ts";
import type { Store, StoredFile } from "../core/store.ts";
import type { Announcement } from "./heads.ts";
import { lakeFormat } from "./manifest.ts";
import { latestSyncPointPath, syncPointHeadPath, syncPointPath, syncPointsFolder } from "./paths.ts";
import { checksumOf, seal, unseal } from "./sealed-json.ts";
import type { Lake, TableLake } from "./table-lake.ts";

/** The modes in which several tables can be read up to one position. */
export const syncPointModes: readonly CaptureModeName[] = ["change-tracking", "cdc"];

/** One sequence of sync points. */
export interface Series {
  source: string;
  mode: CaptureModeName;
}

export interface SyncPoint extends Series, SyncPointContents {
  format: number;
  /** From 1, without gaps. The oldest are deleted. */
  sequence: number;
  /** A UUID, so unlike the number it is never given out again. */
  id: string;
  recordedAt: string;
  /** No vacuum takes a file of its versions before this, or while they are the current ones. */
  keptUntil: string;
}

export interface SyncPointContents {
  /** By the source's clock, in UTC. */
  at: string;
  /** Absent when no table is in it. */
  position?: Position;
  tables: TableVersion[];
  leftOut: LeftOut[];
  /** Set if it was recorded with `notify` on. It has an event if any table has changed. */
  notify?: { since: NotifyStart; changed: string[] };
}

/** The first sync point after `notify` was last switched on. */
export type NotifyStart = Pick<SyncPoint, "sequence" | "at">;

export interface TableVersion {
  /** `SCHEMA.TABLE` */
  table: string;
  /** Of its Delta table, from the top of the lake. */
  path: string;
  version: number;
  rows: number;
  /** The rows of changes since the last sync point that the table was in. After a load, all of its rows. */
  rowsChanged: number;
  /** The newest manifest that the version shows. */
  manifest: number;
  /** Set afterwards, when the version is deleted before its time. */
  isPurged?: true;
}

export interface LeftOut {
  table: string;
  path: string;
  reason: Absence;
  /** Of the last sync point that it was in, from which `rowsChanged` will count. */
  lastManifest?: number;
}

/** Why a table is not in a sync point. */
export type Absence =
  | "other-mode"
  | "no-snapshot-isolation"
  | "no-key"
  | "loading"
  | "catching-up"
  | "paused"
  | "failed"
  | "not-selected"
  | "not-due"
  | "postponed";

/** What the summary keeps of the newest, so that a quiet sync need not read it. */
export interface SyncPointNote extends Pick<SyncPoint, "sequence" | "at"> {
  digest: string;
  /** The tables that it leaves out, and why. */
  leftOut?: Record<string, Absence>;
}

// A replaced version is vacuumed after seven days, and may have been replaced a little before it was recorded.
const keepMs = 6 * dayMs;

/** The same for two sync points that tell a reader the same. */
export function digestOf(contents: { tables: Omit<TableVersion, "rowsChanged">[]; leftOut: LeftOut[] }): string {
  return checksumOf([
    contents.tables.map(({ table, path, version, manifest, isPurged }) => [table, path, version, manifest, isPurged]),
    contents.leftOut.map(({ table, reason }) => [table, reason]),
  ]);
}

export function noteOn(point: SyncPoint): SyncPointNote {
  return { sequence: point.sequence, at: point.at, digest: digestOf(point), leftOut: absencesIn(point) };
}

export function absencesIn({ leftOut }: Pick<SyncPoint, "leftOut">): Record<string, Absence> {
  return Object.fromEntries(leftOut.map(({ table, reason }) => [table, reason]));
}

/** Undefined when there is none with that number, or it is damaged. */
export function readSyncPoint(store: Store, series: Series, sequence: number): Promise<SyncPoint | undefined> {
  return readAt(store, syncPointPath(series, sequence));
}

/** The copy in `latest.json`, as outside readers find it. A crash can leave that behind until the next sync. */
export function latestSyncPoint(store: Store, series: Series): Promise<SyncPoint | undefined> {
  return readAt(store, latestSyncPointPath(series));
}

/**
 * Records what `make` gives, and answers with the newest sync point. After another writer's, or a lost response to
 * our own, `make` is asked again about that one. It gives undefined when it has nothing to add.
 * `readAhead` is `latest.json`, if that has just been read.
 */
export async function appendSyncPoint(
  { store, runtime }: Lake,
  series: Series,
  make: (previous: SyncPoint | undefined, sequence: number) => Promise<SyncPointContents | undefined>,
  readAhead?: SyncPoint,
  onAnnounced?: (announcement: Announcement) => void,
): Promise<SyncPoint | undefined> {
  const latest = readAhead ?? (await latestSyncPoint(store, series));
  // The numbers after an old one may be free only because their sync points have expired.
  const isRecent = latest && runtime.nowMs() < Date.parse(latest.keptUntil) - dayMs;
  let sequence = isRecent ? latest.sequence : ((await listSyncPoints(store, series)).at(-1)?.sequence ?? 0);
  let newest = isRecent ? latest : sequence > 0 ? await readSyncPoint(store, series, sequence) : undefined;

  for (;;) {
    const path = syncPointPath(series, ++sequence);
    const contents = await make(newest, sequence);
    const point = contents && {
      format: lakeFormat,
      sequence,
      id: runtime.newId(),
      ...series,
      ...timesAt(runtime.nowMs()),
      ...contents,
    };
    // No manifest may be announced to show that the summary's note is outdated. See heads.ts.
    if (point && newest && !isOfSameTables(point, newest)) {
      const announcement = { path: syncPointHeadPath(series, sequence), sequence };
      await store.overwrite(announcement.path, new Uint8Array());
      onAnnounced?.(announcement);
    }
    if (point && (await store.createIfAbsent(path, seal(point))) === "created") {
      newest = point;
      break;
    }
    const other = await store.read(path);
    if (!other) break;
    newest = unseal<SyncPoint>(other);
  }
  if (!newest || newest.id === latest?.id) return newest;
  await store.overwrite(latestSyncPointPath(series), seal(newest));
  const isNewDay = latest && latest.recordedAt.slice(0, 10) !== newest.recordedAt.slice(0, 10);
  if (isNewDay) await deleteExpired(store, newest, runtime.nowMs());
  return newest;
}

function isOfSameTables(...points: [SyncPoint, SyncPoint]): boolean {
  const [one, other] = points.map((point) => [point.tables.map(({ path }) => path), absencesIn(point)]);
  return isDeepStrictEqual(one, other);
}

function timesAt(nowMs: number): Pick<SyncPoint, "recordedAt" | "keptUntil"> {
  return { recordedAt: new Date(nowMs).toISOString(), keptUntil: new Date(nowMs + keepMs).toISOString() };
}

/** Oldest first. */
export async function listSyncPoints(store: Store, series: Series): Promise<(StoredFile & { sequence: number })[]> {
  const found = [];
  for await (const file of store.list(syncPointsFolder(series))) {
    const sequence = Number(/\/(\d{20})\.json$/.exec(file.path)?.[1]);
    if (sequence) found.push({ ...file, sequence });
  }
  return found.sort((a, b) => a.sequence - b.sequence);
}

/** Comes before a table's Delta versions are deleted ahead of their time. Safe to repeat. */
export async function markPurged({
  store,
  source,
  paths,
}: Pick<TableLake, "store" | "source" | "paths">): Promise<void> {
  for (const mode of syncPointModes) {
    const numbered = await listSyncPoints(store, { source, mode });
    if (numbered.length === 0) continue;
    await mapAtOnce([...numbered.map(({ path }) => path), latestSyncPointPath({ source, mode })], async (path) => {
      const point = await readAt(store, path);
      const named = point?.tables.find((table) => table.path === paths.delta);
      if (!point || !named || named.isPurged) return;
      named.isPurged = true;
      await store.overwrite(path, seal(point));
    });
  }
}

async function deleteExpired(store: Store, newest: SyncPoint, nowMs: number): Promise<void> {
  const earlier = (await listSyncPoints(store, newest)).filter(({ sequence }) => sequence < newest.sequence);
  // Marking one makes its file look younger than those after it.
  const expired = earlier.slice(0, earlier.findLastIndex(({ modifiedAtMs }) => modifiedAtMs + keepMs < nowMs) + 1);
  await mapAtOnce(expired, ({ path }) => store.delete(path));
}

async function readAt(store: Store, path: string): Promise<SyncPoint | undefined> {
  const content = await store.read(path);
  return content && unseal<SyncPoint>(content);
}
