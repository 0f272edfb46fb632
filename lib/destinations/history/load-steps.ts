// The parts of a load that are no slice of changes: its start, a first snapshot, and the rows that it did not find.
import { isDeepStrictEqual } from "node:util";
import { groupsOf, mapAtOnce } from "../../core/at-once.ts";
import type { Batches } from "../../core/batch.ts";
import { Backlog, type Span } from "../delta/merge/backlog.ts";
import { ChangeSet } from "../delta/merge/change-set.ts";
import { type DataFile, liveRows } from "../delta/protocol/table.ts";
import { bringsPast, readOf, readThrough, snapshotTimeField, timesOf } from "./dating.ts";
import type { DraftContext, Generation } from "./draft-context.ts";
import type { Load } from "./history-draft.ts";
import { endOfTime, isClosed, microsOf, periodFields, periodVectors, timesIn, versionsOf } from "./periods.ts";
import { type Part, someOf, withMask } from "./slice.ts";

/** It makes a file by itself. */
const largeRangeBytes = 8 * 1024 * 1024;

export async function beginLoad(context: DraftContext, first: number): Promise<void> {
  const { draft, changes } = context;
  const begin = await changes.at(first);
  const { through, atMs } = await readOf(context, begin, draft.progress.lastReadAtMs);
  const unmet = draft.files.filter((file) => !isClosed(file));
  draft.load = { through, atMs, isFirst: draft.files.length === 0, nextRanges: first, ranges: [], unmet };
  draft.progress.firstReadAtMs ??= bringsPast(begin) ? 0 : atMs;
  draft.progress.lastReadAtMs = atMs;
}

export async function addRanges(context: DraftContext, load: Load, from: number): Promise<void> {
  const { files, next } = await new Backlog(context.changes, await context.entry(load.through)).ranges(from);
  load.ranges = [...load.ranges, ...files];
  load.nextRanges = next;
}

/** A window's word on a key is newer than a range's. This works in the generation's own columns. */
export class RangeMasker {
  readonly #context: DraftContext;
  readonly #load: Load;
  readonly #changes: ChangeSet;

  static async read(context: DraftContext, load: Load, { last }: Generation, spans: Span[]): Promise<RangeMasker> {
    return new RangeMasker(context, load, await ChangeSet.read(context.stage.lake, last.schema, spans));
  }

  private constructor(context: DraftContext, load: Load, changes: ChangeSet) {
    this.#context = context;
    this.#load = load;
    this.#changes = changes;
  }

  filesToSearch(): string[] {
    return this.#load.ranges.filter((file) => this.#changes.mayTouch(file)).map(({ path }) => path);
  }

  /** Gives the paths that are left. */
  async searchSome(paths: string[]): Promise<string[]> {
    const [{ stage }, load] = [this.#context, this.#load];
    const remaining = new Set(paths);
    const files = someOf(load.ranges.filter(({ path }) => remaining.has(path)));
    const masks = await mapAtOnce(files, async (file) => {
      const mask = await stage.maskOf(file);
      await this.#changes.maskReplaced(file, mask, file.rows);
      return mask;
    });
    for (const [index, file] of files.entries()) {
      load.ranges = await withMask(stage, load.ranges, file, masks[index]);
      remaining.delete(file.path);
    }
    return [...remaining];
  }
}

/** The next rows of the snapshot. Only a range that is too large by itself is cut. */
export async function nextSnapshotParts(
  context: DraftContext,
  load: Load,
  generation: Generation,
  most: number,
): Promise<Part[]> {
  const [read, timeField] = [
    readThrough(load.through, load.atMs),
    snapshotTimeField(context, generation.last, generation.projection),
  ];
  return mapAtOnce(someRanges(load, most), async (file) => {
    const rows = (await context.stage.maskOf(file)).complement().rows().subarray(0, most);
    return { file, rows, read, timeField };
  });
}

export async function markApplied({ stage }: DraftContext, load: Load, parts: Part[]): Promise<void> {
  for (const { file, rows } of parts) {
    const mask = await stage.maskOf(file);
    for (const row of rows) mask.add(row);
    load.ranges = await withMask(stage, load.ranges, file, mask);
  }
}

/** With no earlier versions to follow, the snapshot's rows stream through. */
export async function copyRanges(context: DraftContext, load: Load): Promise<void> {
  const { stage } = context;
  const generation = await context.generation();
  const { reader, keyed } = generation;
  const [read, timeField] = [
    readThrough(load.through, load.atMs),
    snapshotTimeField(context, generation.last, generation.projection),
  ];
  const files = load.ranges[0].bytes >= largeRangeBytes ? load.ranges.slice(0, 1) : someRanges(load, 1_000_000);
  const extended = files.length === 1 && !timeField && (await extendedRange(context, generation, files[0], read.at));
  async function* versions(): Batches {
    for await (const batch of stage.liveRows(files, [...reader.fields, ...(timeField ? [timeField] : [])])) {
      const periods = { from: timesOf(batch, timeField, read), to: new BigInt64Array(batch.rows).fill(endOfTime) };
      yield versionsOf("current", stage.fields, reader.project(batch), periods);
    }
  }
  if (extended) context.draft.files = [...context.draft.files, extended];
  else await context.write("current", versions(), keyed, true);
  load.ranges = load.ranges.slice(files.length);
}

/** A range whose rows are all versions, just as they are stored, needs only the period's columns. */
async function extendedRange(
  { stage, rowFields }: DraftContext,
  { projection, reader }: Generation,
  file: DataFile,
  from: bigint,
): Promise<DataFile | undefined> {
  const isAsStored = projection.keepsFiles && isDeepStrictEqual(reader.fields, rowFields);
  if (!isAsStored || file.deletionVector || !file.keyBounds) return undefined;
  return stage.extend(file, periodFields.length, (rows) => periodVectors(new BigInt64Array(rows).fill(from)));
}

/** Closes the versions whose keys the load has not met. */
export async function closeUnmet(context: DraftContext, load: Load): Promise<void> {
  const { stage, draft, rowFields } = context;
  const files = someOf(load.unmet);
  async function* closed(): Batches {
    for await (const batch of stage.liveRows(files, stage.fields)) {
      const from = timesIn(batch.vectors[rowFields.length], batch.rows);
      yield versionsOf("closed", stage.fields, batch, {
        from,
        to: new BigInt64Array(batch.rows).fill(microsOf(load.atMs)),
      });
    }
  }
  await context.write("closed", closed(), (await context.generation()).keyed);
  for (const unmet of files) {
    const file = draft.files.find(({ path }) => path === unmet.path) as DataFile;
    const [mask, met] = await mapAtOnce([file, unmet], (each) => stage.maskOf(each));
    for (const row of met.complement().rows()) mask.add(row);
    draft.files = await withMask(stage, draft.files, file, mask);
  }
  load.unmet = load.unmet.slice(files.length);
}

function someRanges({ ranges }: Load, rows: number): DataFile[] {
  return groupsOf(ranges, (file) => Math.max(liveRows(file) / rows, file.bytes / 2 ** 28, 1 / 128))[0];
}
