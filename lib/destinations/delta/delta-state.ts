// What a publication starts from: read from the lake, or as this process left it.
import type { ChangeStream, StreamEntry } from "../../log/change-stream.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import { namesOf } from "./data-files.ts";
import { logFolder } from "./log/log-files.ts";
import { isInLog, noTable, openLatest, salvage } from "./log/snapshot.ts";
import { type LastVacuum, lastVacuumOf } from "./maintenance/maintain.ts";
import { attemptNumber, type Draft, draftRecord, rebuildRequest } from "./merge/draft.ts";
import { type Base, noProgress, type Snapshot } from "./protocol/table.ts";

/** The Delta log and the work records, read together. */
export interface DeltaState {
  /** Absent when there is no table, or when a rebuild finds it damaged. */
  snapshot?: Snapshot;
  base: Base;
  published?: StreamEntry;
  isRebuild: boolean;
  saved?: Draft;
  lastVacuum?: LastVacuum;
  /** It comes from memory, so the log may have later versions. */
  isHeld?: boolean;
}

/** What the summary says of the table. It only saves requests. */
export interface LastSeen {
  /** -1 if there was no table. Absent for a history table, whose versions it does not keep. */
  version?: number;
  /** No draft and no rebuild is waiting: the table is new, or nothing has been asked for since it was left idle. */
  isIdle: boolean;
}

export async function readState(lake: TableFiles, changes: ChangeStream, lastSeen?: LastSeen): Promise<DeltaState> {
  const isIdle = lastSeen?.isIdle === true;
  const held = isIdle ? await heldVersion(lake, changes, lastSeen) : undefined;
  if (held) return { ...(await stateOf(lake, changes, held)), isHeld: true };

  holdVersion(lake);
  const opening = openLatest(lake, lastSeen?.version);
  const [request, saved, [opened]] = await Promise.all([
    isIdle ? undefined : rebuildRequest.read(lake),
    isIdle ? undefined : draftRecord.read(lake),
    Promise.allSettled([opening]),
  ]);
  const state = await stateOf(lake, changes, request && opened.status === "rejected" ? undefined : await opening);
  if (!request) return { ...state, saved };
  const base = await salvage(lake);
  // Another writer may have come between the two readings of the log.
  const published = base.version === state.snapshot?.version ? state.published : undefined;
  return { ...state, base, published, isRebuild: true, saved };
}

async function stateOf(lake: TableFiles, changes: ChangeStream, found: Snapshot | undefined): Promise<DeltaState> {
  const [entry, lastVacuum] = await Promise.all([
    found && changes.find(found.progress.publishedThrough),
    lastVacuumOf(lake, found),
  ]);
  // That manifest may have been deleted, and another may have taken its number. Then all rows are replaced.
  const published = entry && attemptNumber(entry) === found?.progress.publishedAttempt ? entry : undefined;
  const snapshot = found && !published ? { ...found, progress: noProgress } : found;
  return { snapshot, base: snapshot ?? noTable, published, isRebuild: false, lastVacuum };
}

/** Keeps the version that this process has left the table at. Without one, forgets it. */
export function holdVersion(lake: TableFiles, snapshot?: Snapshot): void {
  const actions = [...(snapshot?.files ?? []), ...(snapshot?.removedSince ?? [])];
  lake.held?.put(versionKey(lake), snapshot, JSON.stringify(actions).length);
  if (!snapshot) return;
  // Nobody asks again for what a version has replaced, and a process that runs for months would fill up with it.
  const names = namesOf(snapshot.files);
  lake.held?.forget(lake.paths.delta, (path) => names.has(path) || path.startsWith("_"));
}

/** Never one whose files hold what has since been hidden or erased, or whose log has been deleted. */
async function heldVersion(
  lake: TableFiles,
  changes: ChangeStream,
  { version = 0 }: LastSeen,
): Promise<Snapshot | undefined> {
  const held = lake.held?.get<Snapshot>(versionKey(lake));
  if (!held || held.version < version || changes.awaitsPurge) return undefined;
  const { startsOverAt, erasures } = changes.last;
  const isOutdated = held.progress.publishedThrough < startsOverAt || held.progress.erasures !== erasures;
  return !isOutdated && (await isInLog(lake, held)) ? held : undefined;
}

const versionKey = (lake: TableFiles): string => `${logFolder(lake)}/version`;
