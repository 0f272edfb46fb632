import type { StreamEntry } from "../../../log/change-stream.ts";
import { shortHash } from "../../../log/paths.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import { WorkRecord } from "../../../log/work-record.ts";
import type { FeedDraft } from "../feed/feed-draft.ts";
import { type Base, type DataFile, noProgress, type Progress } from "../protocol/table.ts";

/** The next version of a Delta table, while it is being prepared. */
export interface Draft {
  version: number;
  /** Whether it starts from no files, as a first load, a reload, a rewrite and a rebuild do. */
  replacesAll: boolean;
  /** As they will be committed: `publishedThrough` is the manifest to reach. */
  progress: Progress;
  files: DataFile[];
  /** Present when it goes on from files that are older than an erasure. */
  erasing?: Erasing;
  /** The next manifest to look for snapshot ranges in. They all come first, whenever they were committed. */
  nextRanges?: number;
  nextChange: Cursor;
  /** How far the search for the rows that the next changes replace has come. */
  search?: Search;
  /** The files that were found rewritten behind our back, as they are. */
  altered?: DataFile[];
  /** Begun once the rows are final. Where it is `implied`, readers take removed files for deletes and new ones for inserts. */
  feed?: FeedDraft | "implied";
}

export interface Erasing {
  /** The manifest that those files show, and how many erasures it has had. */
  writtenFor: number;
  after?: number;
  /** The paths of the files that are still to be searched. */
  remaining: string[];
}

/** A row of one of a manifest's files. */
export interface Cursor {
  sequence: number;
  file: number;
  row: number;
}

export interface Search {
  /** Where those changes end. */
  end: Cursor;
  /** The paths of the files that are still to be searched. */
  remaining: string[];
  /** The numbers of the keys that wait for a row to replace and have found one. */
  matched: number[];
}

export const draftRecord = new WorkRecord<Draft>("delta-draft");

/** Stays until a rebuild is published, so that any writer finishes it. */
export const rebuildRequest = new WorkRecord<{ requestedAtMs: number }>("delta-rebuild", "heads");

/** Goes on from the base unless the table has started over since. */
export function newDraft(base: Base, target: StreamEntry): Draft {
  const { firstSequence } = target.generation;
  const { progress = noProgress, files = [] } = base;
  const replacesAll = progress.publishedThrough < target.remadeAt;
  return {
    version: base.version + 1,
    replacesAll,
    progress: {
      ...(replacesAll ? noProgress : progress),
      publishedThrough: target.sequence,
      publishedAttempt: attemptNumber(target),
      erasures: target.erasures,
    },
    files: replacesAll ? [] : files,
    erasing: replacesAll ? undefined : erasingFrom(progress, files, target),
    nextRanges: replacesAll ? firstSequence : undefined,
    nextChange: { sequence: replacesAll ? firstSequence : progress.publishedThrough + 1, file: 0, row: 0 },
  };
}

export function erasingFrom(shown: Progress, files: DataFile[], { erasures }: StreamEntry): Erasing | undefined {
  if (shown.erasures === erasures) return undefined;
  return { writtenFor: shown.publishedThrough, after: shown.erasures, remaining: files.map(({ path }) => path) };
}

export function feedOf({ feed }: Draft): FeedDraft | undefined {
  return feed === "implied" ? undefined : feed;
}

export function attemptNumber({ attempt }: StreamEntry): number {
  return Number.parseInt(shortHash(attempt), 16);
}

/** A saved draft is finished before later manifests are taken on, or a busy table would never be published. */
export function canResume(saved: Draft, base: Base, target: StreamEntry): boolean {
  // A record that another release wrote may have another shape. It keeps its name so that a purge finds it.
  if (!saved.progress) return false;
  const isSuperseded = saved.progress.publishedThrough < target.startsOverAt;
  return saved.version === base.version + 1 && !isSuperseded && (saved.replacesAll || base.progress !== undefined);
}

/** Deletes the saved draft if its version is taken. A later one is another writer's work in progress. */
export async function discardDraft(lake: TableFiles, takenVersion: number): Promise<void> {
  const saved = await draftRecord.read(lake);
  if (!saved || saved.version <= takenVersion) await draftRecord.delete(lake);
}
