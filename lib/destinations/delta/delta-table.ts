import { readAhead } from "../../core/at-once.ts";
import type { Budget } from "../../core/budget.ts";
import { invariant } from "../../core/errors.ts";
import { minuteMs } from "../../core/runtime.ts";
import type { ChangeStream, StreamEntry } from "../../log/change-stream.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import { mayOverlap } from "../../rows/key-bounds.ts";
import type { Contents, Destination, Publication } from "../destination.ts";
import type { FileTarget } from "./compaction-plan.ts";
import { holdSmallFiles, listDataFolder, namesOf } from "./data-files.ts";
import { type DeltaState, holdVersion, type LastSeen, readState } from "./delta-state.ts";
import { currentRows, type Layout } from "./layout.ts";
import { completeLog } from "./log/commit.ts";
import { damaged, isOvertaken } from "./log/log-files.ts";
import { noTable, openLatest } from "./log/snapshot.ts";
import { compactIfSmall, maintain, maintenanceDue } from "./maintenance/maintain.ts";
import { deleteAllBut, purge } from "./maintenance/purge.ts";
import { rebuildRequest } from "./merge/draft.ts";
import { merge } from "./merge/merge.ts";
import type { MergeListener } from "./merge/merge-steps.ts";
import { openPinned, pin } from "./pin.ts";
import { loadBitmaps } from "./protocol/deletion-vector.ts";
import { type Base, type DataFile, noProgress, type Snapshot, totalLiveRows } from "./protocol/table.ts";

export interface DeltaOptions {
  /** Undefined keeps the profile that the table has. */
  deletionVectors?: boolean;
  /** Undefined leaves the change data feed on or off, as it is. Only the current rows can have one. */
  changeFeed?: boolean;
  /** How many changed keys to hold in memory at once. Unless set, it follows from the key's width. */
  keysAtOnce?: number;
  fileTarget?: FileTarget;
  lastSeen?: LastSeen;
  listener?: MergeListener;
}

/** A Delta Lake table: of the current rows, unless it is given another layout. */
export function deltaTable(lake: TableFiles, settings: DeltaOptions = {}, layout = currentRows): Destination {
  const options = { ...settings, layout };
  // Whatever looks for damage, or mends it, goes by the files as they are stored.
  const stored = { ...lake, held: undefined };
  let { lastSeen } = settings;
  /** The version that this run has published. */
  let shown: Snapshot | undefined;
  let prefetched: (() => Promise<DeltaState | undefined>) | undefined;
  let prefetchedFiles: Promise<DataFile[]> | undefined;

  function forget(): void {
    shown = undefined;
    lastSeen = undefined;
    for (const folder of [lake.paths.delta, lake.paths.changes]) lake.held?.forget(folder);
  }

  /** Once, and only where nothing unusual is under way. If the table has moved since, the commit loses a race. */
  async function takePrefetched(): Promise<DeltaState | undefined> {
    const state = await prefetched?.();
    return state?.published && !state.isRebuild && !state.saved ? state : undefined;
  }

  return {
    async prefetch(changes) {
      const reading = readState(lake, changes, lastSeen);
      prefetched = readAhead(lake.runtime, minuteMs, () => reading);
      prefetchedFiles = reading.then(({ snapshot }) => snapshot?.files ?? []).catch(() => []);
      await reading.then(({ snapshot }) => (snapshot?.deletionVectors ? loadBitmaps() : undefined)).catch(() => {});
    },
    async prefetchRows(bounds) {
      const mayBeTouched = ({ keyBounds }: DataFile): boolean => bounds.some((it) => mayOverlap(it, keyBounds));
      await holdSmallFiles(lake, (await prefetchedFiles)?.filter(mayBeTouched) ?? []);
    },
    async publish(changes, budget) {
      const known = { ...options, lastSeen };
      // Unless this ends well, it may leave a draft.
      lastSeen = undefined;
      const { publication, snapshot } = await publish(lake, changes, budget, known, await takePrefetched());
      shown = snapshot;
      if (snapshot) lastSeen = { version: snapshot.version, isIdle: known.lastSeen?.isIdle === true };
      return publication;
    },
    async rebuild(changes, budget) {
      invariant(changes.through > 0, "a table is loaded before it is rebuilt");
      if (layout.existsFor(changes.last)) await rebuildRequest.write(lake, { requestedAtMs: lake.runtime.nowMs() });
      forget();
      return (await publish(stored, changes, budget, { ...options, lastSeen: undefined })).publication;
    },
    purge: (changes, { deadline }) => purge(lake, changes, layout, deadline).finally(forget),
    delete: ({ deadline }) => deleteAllBut(lake, undefined, deadline).finally(forget),
    async maintain(changes, { deadline }, { force, onlySmall }) {
      if (!onlySmall) return maintain(lake, changes, { ...options, deadline, force }).finally(() => holdVersion(lake));
      if (!shown)
        return { kind: "unfinished", publishedThrough: 0, filesCompacted: 0, filesVacuumed: 0, logFilesExpired: 0 };
      const { maintenance, snapshot } = await compactIfSmall(lake, changes, shown, layout);
      holdVersion(lake, snapshot);
      return maintenance;
    },
    async checkFiles() {
      const snapshot = await openLatest(lake);
      const stored = await listDataFolder(lake);
      const missing = [...namesOf(snapshot?.files ?? [])].find((name) => !stored.has(name));
      // A purge may have come between the two.
      if (missing && !(await isOvertaken(lake, snapshot ?? noTable)))
        throw damaged(lake, `${lake.paths.delta}/${missing}`);
    },
    pin: (changes) => pin(stored, changes, layout),
    open: (file) => openPinned(stored, file),
  };
}

async function publish(
  lake: TableFiles,
  changes: ChangeStream,
  { deadline, isTrial }: Budget,
  options: DeltaOptions & { layout: Layout },
  prefetched?: DeltaState,
): Promise<{ publication: Publication; snapshot?: Snapshot }> {
  const { layout, lastSeen } = options;
  if (changes.through === 0)
    return { publication: { kind: "published", ...contentsOf(undefined), isMaintenanceDue: false } };
  for (let isFirstTry = true; ; isFirstTry = false) {
    let state = (isFirstTry && prefetched) || (await readState(lake, changes, isFirstTry ? lastSeen : undefined));
    // Only a commit on top of a held version shows that it was the newest.
    if (state.isHeld && (state.published?.sequence ?? 0) >= changes.through) {
      holdVersion(lake);
      state = await readState(lake, changes, { version: state.base.version, isIdle: true });
    }
    const { snapshot, lastVacuum } = state;
    const target = await targetOf(changes, state);
    const deletionVectors = options.deletionVectors ?? snapshot?.deletionVectors ?? true;
    const changeFeed = layout === currentRows && (options.changeFeed ?? hasChangeFeed(state.base));
    const isCurrent = (table: Snapshot): boolean =>
      table.progress.publishedThrough >= target.sequence &&
      table.deletionVectors === deletionVectors &&
      hasChangeFeed(table) === changeFeed;
    const published = (table: Snapshot | undefined): Publication => ({
      kind: "published",
      ...contentsOf(table),
      ...maintenanceDue(table, lastVacuum, lake.runtime.nowMs(), layout),
    });

    if (!layout.existsFor(target)) {
      // The table that it had while it had a key is still vacuumed.
      const old = published(snapshot && { ...snapshot, files: [], progress: noProgress });
      return { publication: { ...old, version: undefined, publishedThrough: target.sequence } };
    }
    const settings = {
      layout,
      deletionVectors,
      changeFeed,
      keysAtOnce: options.keysAtOnce,
      listener: options.listener,
    };
    const job = { ...state, ...settings, changes, target: changeFeed ? firstStop(state, target) : target, deadline };
    const mustMerge = !snapshot || state.isRebuild || !isCurrent(snapshot);
    if (isTrial) {
      const left = { kind: "unfinished", ...contentsOf(snapshot), pending: pendingIn(state, settings) } as const;
      return { publication: mustMerge ? left : published(snapshot) };
    }
    const mayMerge = isFirstTry || !deadline.passed();
    const merged = !mustMerge ? snapshot : mayMerge ? await merge(lake, job) : "paused";
    if (merged === "paused") return { publication: { kind: "unfinished", ...contentsOf(snapshot) } };
    const completed = merged && isCurrent(merged) && (await completeLog(lake, merged));
    if (!completed) continue;
    holdVersion(lake, completed);
    return { publication: published(completed), snapshot: completed };
  }
}

/** Never an entry before the one that is published already. */
async function targetOf(known: ChangeStream, { published, isRebuild }: DeltaState): Promise<StreamEntry> {
  // A damaged log cannot say how far it had come, so only the newest entry is safe from going back.
  const changes = isRebuild ? await known.refreshed() : known;
  return published && published.sequence >= changes.through ? published : changes.at(changes.through);
}

/**
 * With a feed, a rebuild first restores the rows that are published. Later changes then have their pre-images,
 * even if the files that held them were lost.
 */
function firstStop({ isRebuild, published }: DeltaState, target: StreamEntry): StreamEntry {
  return isRebuild && published && published.sequence >= target.startsOverAt ? published : target;
}

function pendingIn({ snapshot, isRebuild }: DeltaState, wanted: DeltaOptions): string | undefined {
  if (isRebuild) return "its rebuild goes on";
  const present = snapshot && { changeFeed: hasChangeFeed(snapshot), deletionVectors: snapshot.deletionVectors };
  const switched = (["changeFeed", "deletionVectors"] as const).filter((it) => present && present[it] !== wanted[it]);
  return switched.map((it) => `${it} is switched ${wanted[it] ? "on" : "off"}`).join(", ") || undefined;
}

function hasChangeFeed({ settings }: Base): boolean {
  return settings?.changeFeed === true;
}

function contentsOf(snapshot: Snapshot | undefined): Contents {
  const { progress = noProgress, files = [], version } = snapshot ?? {};
  return {
    version,
    publishedThrough: progress.publishedThrough,
    rows: totalLiveRows(files),
    files: files.length,
    unmatchedUpdateAt: progress.unmatchedUpdateAt || undefined,
    unmatchedDeleteAt: progress.unmatchedDeleteAt || undefined,
  };
}
