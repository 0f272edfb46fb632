import { groupsOf, mapAtOnce, numbersBetween } from "../core/at-once.ts";
import type { Budget, Done, Unfinished } from "../core/budget.ts";
import { invariant } from "../core/errors.ts";
import { type Deadline, dayMs } from "../core/runtime.ts";
import { hasDeltaTable, isSlotOpen, type Manifest, type TableState } from "./manifest.ts";
import { type FilePurpose, parseChangeFileName } from "./paths.ts";
import { isRedactedPath } from "./redaction.ts";
import { stagedLeftovers } from "./revisions.ts";
import type { TableFiles, TableLake } from "./table-lake.ts";
import { WorkRecord } from "./work-record.ts";

export interface Deletion {
  deleted: number;
  /** False when the deadline came first. */
  done: boolean;
  /** When something that had to be kept can go. */
  againAtMs?: number;
}

/** How the last daily deletion left a log. */
export interface CleanUp {
  atMs: number;
  /** How far the log had come. Absent if the deletion was unfinished. */
  version?: number;
  againAtMs?: number;
}

/** The process remembers its time, and so need not read it again that day. */
export class CleanUpRecord<T extends CleanUp> extends WorkRecord<T> {
  override async read(lake: TableFiles): Promise<T | undefined> {
    const last = await super.read(lake);
    lake.held?.put(this.path(lake), last?.atMs);
    return last;
  }

  override write(lake: TableFiles, value: T): Promise<void> {
    lake.held?.put(this.path(lake), value.atMs);
    return super.write(lake, value);
  }

  /** Whether it is known without a request that no clean-up is due. */
  isTooEarly(lake: TableFiles, createdAtMs: number): boolean {
    return lake.runtime.nowMs() - (lake.held?.get<number>(this.path(lake)) ?? createdAtMs) < dayMs;
  }
}

export interface SweepOptions {
  /** Sweep now, and the table's whole history. */
  force: boolean;
  /** How far the destinations have come. That generation stays, because a rebuild needs it. */
  publishedThrough: number;
  keepGenerationsMs?: number;
}

/** `filesRetired` counts the change files of superseded generations. */
export type Sweep = (Done | Unfinished) & { filesSwept: number; filesRetired: number };

export const nothingSwept: Sweep = { kind: "done", filesSwept: 0, filesRetired: 0 };

const sweepRecord = new CleanUpRecord<CleanUp & { sweptThrough: number; retiredBefore: number }>("sweep");

const piecesPerDeadlineCheck = 256;

/** A sweep has to list a whole generation. It waits for this share of it to be new, so its cost per commit is flat. */
const newShareToSweep = 0.01;

/** At most one read as a rule, which can run beside those of publishing. */
export async function isSweepDue(lake: TableLake, head: Manifest): Promise<boolean> {
  const { number, from } = head.state.generation;
  if (sweepRecord.isTooEarly(lake, number === 1 ? Date.parse(from.at) : 0)) return false;
  return isDueAfter(lake, head, await sweepRecord.read(lake));
}

/** Deletes the change files that are no longer needed, if that is due or forced. */
export async function sweep(
  lake: TableLake,
  head: Manifest,
  { deadline }: Budget,
  options: SweepOptions,
): Promise<Sweep> {
  const { force, keepGenerationsMs: keepMs } = options;
  const last = await sweepRecord.read(lake);
  const isDue = await isDueAfter(lake, head, last);
  if (!isDue && !force) return nothingSwept;

  const { sweptThrough = 0, retiredBefore = 1 } = force ? {} : (last ?? {});
  const age = head.sequence - head.state.generation.firstSequence + 1;
  // A rewrite may be about to put a file back under its name, and sweeps when it has.
  const isRewriting = head.state.rewrite?.edits !== undefined;
  const swept =
    isRewriting || head.sequence - sweptThrough < age * newShareToSweep
      ? { deleted: 0, done: true, sweptThrough }
      : await deleteUncommitted(lake, head, sweptThrough, deadline);
  const published = await publishedManifest(lake, head, options.publishedThrough);
  const retired =
    published && keepMs !== undefined && !isRewriting
      ? await retireGenerations(lake, published, { keepMs, retiredBefore, deadline })
      : { deleted: 0, done: true, retiredBefore };

  const next = cleanUpAfter(
    [swept, retired],
    Math.min(published?.sequence ?? 0, head.state.publishThrough),
    lake.runtime.nowMs(),
  );
  const isDone = swept.done && retired.done;
  if (isDue || !isDone || next.againAtMs !== last?.againAtMs || swept.deleted + retired.deleted > 0) {
    await sweepRecord.write(lake, { ...next, sweptThrough: swept.sweptThrough, retiredBefore: retired.retiredBefore });
  }
  return { kind: isDone ? "done" : "unfinished", filesSwept: swept.deleted, filesRetired: retired.deleted };
}

/**
 * Deletes the generations before the head's `purgeBefore`, once a later one is published, if any is to be.
 * It comes before the destinations' purges, so that a writer that has fallen behind finds nothing more to copy.
 */
export async function purgeChangeFiles(
  lake: TableLake,
  head: Manifest,
  { deadline }: Budget,
  publishedThrough: number | undefined,
): Promise<(Done | Unfinished) & { deleted: number }> {
  const { purgeBefore = 1 } = head.state;
  if (publishedThrough !== undefined) {
    const published = await publishedManifest(lake, head, publishedThrough);
    invariant(published && published.state.generation.number >= purgeBefore, "a purge follows the swap");
  }
  const { done, deleted } = await deleteGenerations(lake, 1, purgeBefore, deadline);
  return { kind: done ? "done" : "unfinished", deleted };
}

/** At most daily, and never for a table that has been quiet since it was left with nothing to delete. */
export function isCleanUpDue(last: CleanUp, version: number, nowMs: number): boolean {
  if (nowMs - last.atMs < dayMs) return false;
  return last.version !== version || nowMs >= (last.againAtMs ?? Number.POSITIVE_INFINITY);
}

export function cleanUpAfter(deletions: Deletion[], version: number, nowMs: number): CleanUp {
  const [againAtMs] = deletions.flatMap((deletion) => deletion.againAtMs ?? []).sort((left, right) => left - right);
  return deletions.every(({ done }) => done) ? { atMs: nowMs, version, againAtMs } : { atMs: 0 };
}

async function isDueAfter(lake: TableLake, head: Manifest, last: CleanUp | undefined): Promise<boolean> {
  const { generation, publishThrough } = head.state;
  const firstLoad = last || generation.number === 1 ? generation : (await lake.log.find(1))?.state.generation;
  return isCleanUpDue(
    last ?? { atMs: Date.parse((firstLoad ?? generation).from.at) },
    publishThrough,
    lake.runtime.nowMs(),
  );
}

/** The manifest whose rows readers see. Those of a table without a Delta table read the change files themselves. */
async function publishedManifest(lake: TableLake, head: Manifest, sequence: number): Promise<Manifest | undefined> {
  if (head.state.publishThrough === 0) return undefined;
  const whole = await lake.log.at(head.state.publishThrough, head);
  if (!hasDeltaTable(whole.state)) return whole;
  return sequence > 0 ? lake.log.at(sequence, whole) : undefined;
}

/**
 * Deletes the change files that no manifest names and none ever can, among the slots that have closed since the
 * manifest `sweptThrough`. Age says nothing: a slow attempt may still commit a file of any age.
 * The head's rewrite, if it has one, must have been through all files.
 */
export async function deleteUncommitted(
  lake: TableLake,
  head: Manifest,
  sweptThrough: number,
  deadline: Deadline,
): Promise<Deletion & { sweptThrough: number }> {
  const start = sweptThrough > 0 ? (await lake.log.read(sweptThrough)).state : undefined;
  const unnamed = await listChangeFiles(lake, start?.generation.number ?? 1, head.state.generation.number + 1);
  let reached = head;
  for await (reached of lake.log.between(sweptThrough + 1, head.sequence)) {
    for (const { path } of reached.files) unnamed.delete(path);
    if ((reached.sequence - sweptThrough) % piecesPerDeadlineCheck === 0 && deadline.passed()) break;
  }
  const orphans = [...unnamed]
    .filter(([name]) => !isRedactedPath(name))
    .filter(([, file]) => !start || canCommit(start, file))
    .filter(([, file]) => !canCommit(reached.state, file))
    .map(([name]) => `${lake.paths.changes}/${name}`);
  const staged = head.state.rewrite ? await stagedLeftovers(lake, head.state.rewrite.sequence) : [];
  const { deleted, done } = await deleteFiles(lake, [...orphans, ...staged], deadline);
  return {
    deleted,
    done: done && reached.sequence === head.sequence,
    sweptThrough: done ? reached.sequence : sweptThrough,
  };
}

/** Once false, it stays false. A rewrite voids whatever was read before it. */
function canCommit(state: TableState, { generation, slot, rewrite = 0 }: FilePurpose): boolean {
  return isSlotOpen(state, generation, slot) && rewrite >= (state.rewrite?.sequence ?? 0);
}

/** Deletes whole generations before the published one, once their successor began `keepMs` ago. */
async function retireGenerations(
  lake: TableLake,
  published: Manifest,
  { keepMs, retiredBefore, deadline }: { keepMs: number; retiredBefore: number; deadline: Deadline },
): Promise<Deletion & { retiredBefore: number }> {
  let oldestKept = published.state.generation;
  let againAtMs: number | undefined;
  while (oldestKept.number > retiredBefore) {
    const expiresAtMs = Date.parse((await lake.log.read(oldestKept.firstSequence)).committedAt) + keepMs;
    if (expiresAtMs <= lake.runtime.nowMs()) break;
    againAtMs = expiresAtMs;
    oldestKept = (await lake.log.read(oldestKept.firstSequence - 1)).state.generation;
  }
  const deletion = await deleteGenerations(lake, retiredBefore, oldestKept.number, deadline);
  return { ...deletion, againAtMs, retiredBefore: deletion.done ? oldestKept.number : retiredBefore };
}

/** From the generation `first` up to, but not including, `before`. */
async function deleteGenerations(
  lake: TableLake,
  first: number,
  before: number,
  deadline: Deadline,
): Promise<Deletion> {
  const names = [...(await listChangeFiles(lake, first, before)).keys()];
  const paths = names.map((name) => `${lake.paths.changes}/${name}`);
  return deleteFiles(lake, paths, deadline);
}

/** In about the given order. Deletes some, whatever the deadline. */
export async function deleteFiles(lake: TableFiles, paths: string[], deadline: Deadline): Promise<Deletion> {
  let deleted = 0;
  for (const group of groupsOf(paths, () => 1 / piecesPerDeadlineCheck)) {
    if (deleted > 0 && deadline.passed()) break;
    await mapAtOnce(group, (path) => lake.store.delete(path));
    deleted += group.length;
  }
  return { deleted, done: deleted === paths.length };
}

/** Each list is gone before the next is begun. */
export async function deleteInTurn(lake: TableFiles, lists: string[][], deadline: Deadline): Promise<Deletion> {
  let deleted = 0;
  for (const paths of lists) {
    const deletion = await deleteFiles(lake, paths, deadline);
    deleted += deletion.deleted;
    if (!deletion.done) return { deleted, done: false };
  }
  return { deleted, done: true };
}

/** By name. A file that is not named as ours are is left out, and so left alone. */
async function listChangeFiles(lake: TableLake, first: number, before: number): Promise<Map<string, FilePurpose>> {
  const files = new Map<string, FilePurpose>();
  await mapAtOnce(numbersBetween(first, before - 1), async (generation) => {
    for await (const { path } of lake.store.list(`${lake.paths.changes}/sync_generation=${generation}`)) {
      const name = path.slice(lake.paths.changes.length + 1);
      const parsed = parseChangeFileName(name);
      if (parsed) files.set(name, parsed);
    }
  });
  return files;
}
