import { groupsOf, mapAtOnce, requestsAtOnce } from "../../core/at-once.ts";
import type { Batch, Batches, Field } from "../../core/batch.ts";
import { keyColumns, tableFields } from "../../core/schema.ts";
import { operationField } from "../../log/change-file.ts";
import { filterRows } from "../../rows/filter-rows.ts";
import { fingerprints, newSeed } from "../../rows/fingerprints.ts";
import { KeyEncoder } from "../../rows/key-encoder.ts";
import type { RowSet } from "../../rows/row-set.ts";
import { readRowsAt } from "../delta/data-files.ts";
import { readInTurn, readOverlapping } from "../delta/file-series.ts";
import { type DataFile, liveRows, replacing } from "../delta/protocol/table.ts";
import { RowFinder } from "../delta/row-finder.ts";
import type { Stage } from "../delta/stage.ts";
import { timesOf } from "./dating.ts";
import type { DraftContext, Generation } from "./draft-context.ts";
import {
  endOfTime,
  hasKeyIn,
  isClosed,
  type Periods,
  spanOf,
  timesIn,
  type VersionKind,
  validTo,
  versionsOf,
} from "./periods.ts";
import { type Changes, type Read, Timeline } from "./timeline.ts";

/** Some rows of a change file. */
export interface Part {
  file: DataFile;
  rows: Uint32Array;
  read: Read;
  timeField?: Field;
}

/** A file of current versions and, once it has been searched, its new mask and the rows that have a changed key. */
interface Search {
  file: DataFile;
  mask?: RowSet;
  met?: Uint32Array;
}

const searchedAtOnce = { rows: 16_000_000, bytes: 512 * 1024 * 1024, files: 4 * requestsAtOnce };

/**
 * As many changes as fit in memory, which holds only their keys, dates and fingerprints.
 * The table is searched for the versions that they follow, and then the rows that make new ones are read again.
 */
export class Slice {
  readonly timeline: Timeline;
  readonly #context: DraftContext;
  readonly #generation: Generation;
  readonly #parts: Part[];
  readonly #encoder: KeyEncoder;
  readonly #finder: RowFinder;
  readonly #seed: number;

  static async read(context: DraftContext, generation: Generation, parts: Part[]): Promise<Slice> {
    const slice = new Slice(context, generation, parts);
    for (const changes of (await mapAtOnce(parts, (part) => slice.#changesOf(part))).flat())
      slice.timeline.add(changes);
    return slice;
  }

  private constructor(context: DraftContext, generation: Generation, parts: Part[]) {
    const { lake } = context.stage;
    this.timeline = new Timeline(parts.reduce((sum, { rows }) => sum + rows.length, 0));
    this.#context = context;
    this.#generation = generation;
    this.#parts = parts;
    this.#encoder = new KeyEncoder(generation.keyed);
    this.#finder = new RowFinder(lake, this.#encoder, this.timeline.keys);
    this.#seed = newSeed(lake.runtime);
  }

  filesToSearch(): string[] {
    return this.#context.draft.files.filter((file) => this.#finder.mayTouch(file)).map(({ path }) => path);
  }

  /** Searches some of these files, the current versions first, and gives the paths that are left. */
  async searchSome(paths: string[]): Promise<string[]> {
    const remaining = new Set(paths);
    const files = this.#context.draft.files.filter(({ path }) => remaining.has(path));
    const current = files.filter((file) => !isClosed(file));
    const searched = someOf(current);
    await this.#closeReplaced(searched);
    if (searched.length < current.length)
      return files.filter((file) => !searched.includes(file)).map(({ path }) => path);

    // Only a change that the source has dated can fall before the end of a deleted key's last version.
    const earliest = this.timeline.earliestUnmet();
    const closed = files.filter((file) => isClosed(file) && spanOf(file).toMs * 1000 > earliest);
    const some = someOf(closed);
    await mapAtOnce(some, (file) => this.#noteClosed(file));
    return closed.slice(some.length).map(({ path }) => path);
  }

  /** Once every file was searched. */
  async writeVersions(isSnapshot: boolean): Promise<void> {
    const periods = this.timeline.periods();
    for (const kind of ["current", "closed"] as const) {
      let first = 0;
      const chosen = this.#parts.flatMap(({ file, rows }) => {
        const some = rowsOfKind(kind, rows, periods, first);
        first += rows.length;
        return some.rows.length > 0 ? { file, ...some } : [];
      });
      const batches = readInTurn(chosen, (some) => this.#versionsIn(kind, some));
      await this.#context.write(kind, batches, this.#generation.keyed, isSnapshot);
    }
  }

  async *#versionsIn(kind: VersionKind, { file, rows, from, to }: Pick<Part, "file" | "rows"> & Periods): Batches {
    const [{ stage }, { reader }] = [this.#context, this.#generation];
    for await (const [batch, first] of readRowsAt(stage.lake, file, reader.fields, rows)) {
      const end = first + batch.rows;
      yield versionsOf(kind, stage.fields, reader.project(batch), {
        from: from.slice(first, end),
        to: to.slice(first, end),
      });
    }
  }

  async #changesOf({ file, rows, read, timeField }: Part): Promise<Changes[]> {
    const { reader } = this.#generation;
    // A snapshot's time is one of the table's own fields, which may be asked for twice.
    const fields = [...reader.fields, operationField, ...(timeField ? [timeField] : [])];
    const pieces: Changes[] = [];
    for await (const [stored] of readRowsAt(this.#context.stage.lake, file, fields, rows)) {
      const batch = reader.project(stored);
      const keys = this.#encoder.encodeRows(batch);
      const operations = stored.vectors[reader.fields.length];
      pieces.push({ read, keys, operations, prints: this.#printsOf(batch), times: timesOf(batch, timeField, read) });
    }
    return pieces;
  }

  /** Moves the current versions that these changes end into one file of closed ones. */
  async #closeReplaced(files: DataFile[]): Promise<void> {
    const { stage, draft } = this.#context;
    const searches = files.map((file): Search => ({ file }));
    const closed = readOverlapping(searches, (search) => this.#closedIn(search));
    await this.#context.write("closed", closed, this.#generation.keyed);

    for (const { file, mask, met: rows } of searches) {
      if (!mask || !rows?.length) continue;
      draft.files = await withMask(stage, draft.files, file, mask);
      const unmet = draft.load?.unmet.find(({ path }) => path === file.path);
      if (!draft.load || !unmet) continue;
      const met = await stage.maskOf(unmet);
      for (const row of rows) met.add(row);
      draft.load.unmet = await withMask(stage, draft.load.unmet, unmet, met);
    }
  }

  async *#closedIn(search: Search): Batches {
    const [{ stage, rowFields }, { file }] = [this.#context, search];
    const mask = await stage.maskOf(file);
    const { rows, keys } = await this.#finder.find(file, mask);
    Object.assign(search, { mask, met: rows });
    for await (const [batch, first] of readRowsAt(
      stage.lake,
      file,
      stage.fields.slice(0, rowFields.length + 1),
      rows,
    )) {
      yield this.#closedOf(batch, rows.subarray(first), keys.subarray(first), mask);
    }
  }

  /** Masks the versions that end. `rows` and `keys` begin with the batch's. */
  #closedOf(batch: Batch, rows: Uint32Array, keys: Int32Array, mask: RowSet): Batch {
    const { stage, rowFields } = this.#context;
    const prints = this.#printsOf(batch);
    const from = timesIn(batch.vectors[rowFields.length], batch.rows);
    const to = from.map((start, row) => {
      const end = this.timeline.endOfCurrent(keys[row], prints, row, start);
      if (end !== endOfTime) mask.add(rows[row]);
      return end;
    });
    return versionsOf("closed", stage.fields, batch, { from, to });
  }

  async #noteClosed(file: DataFile): Promise<void> {
    const { keyed } = this.#generation;
    const keyOnly = { ...keyed, columns: keyColumns(keyed) };
    const [encoder, fields] = [new KeyEncoder(keyOnly), [...tableFields(keyOnly), validTo]];
    for await (const stored of this.#context.stage.liveRows([file], fields)) {
      const batch = filterRows(fields, stored, hasKeyIn(keyOnly, stored));
      const [keys, ends] = [encoder.encodeRows(batch), timesIn(batch.vectors[fields.length - 1], batch.rows)];
      for (let row = 0; row < batch.rows; row++) {
        const key = this.timeline.keys.find(keys, row);
        if (key >= 0) this.timeline.noteClosed(key, ends[row]);
      }
    }
  }

  #printsOf(batch: Batch): Int32Array {
    return fingerprints(this.#context.rowFields, batch, this.#seed);
  }
}

/** The list with this file's mask grown, or without the file once it has no rows. */
export async function withMask(stage: Stage, files: DataFile[], file: DataFile, mask: RowSet): Promise<DataFile[]> {
  if (file.rows - mask.size === liveRows(file)) return files;
  if (mask.size === file.rows) return replacing(files, [file], []);
  const masked = await stage.masked(file, mask);
  return files.map((other) => (other.path === file.path ? masked : other));
}

export function someOf(files: DataFile[]): DataFile[] {
  const most = searchedAtOnce;
  return groupsOf(files, ({ rows, bytes }) => Math.max(rows / most.rows, bytes / most.bytes, 1 / most.files))[0] ?? [];
}

/** `first` is the number of the first row's change. */
function rowsOfKind(
  kind: VersionKind,
  rows: Uint32Array,
  { from, to }: Periods,
  first: number,
): Pick<Part, "rows"> & Periods {
  const chosen = {
    rows: new Uint32Array(rows.length),
    from: new BigInt64Array(rows.length),
    to: new BigInt64Array(rows.length),
  };
  let count = 0;
  for (let change = first; change < first + rows.length; change++) {
    if (from[change] >= to[change] || (to[change] === endOfTime) !== (kind === "current")) continue;
    chosen.rows[count] = rows[change - first];
    chosen.from[count] = from[change];
    chosen.to[count++] = to[change];
  }
  return { rows: chosen.rows.slice(0, count), from: chosen.from.slice(0, count), to: chosen.to.slice(0, count) };
}
