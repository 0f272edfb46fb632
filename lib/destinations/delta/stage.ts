import { mapAtOnce } from "../../core/at-once.ts";
import type { Batches, Field } from "../../core/batch.ts";
import { hasCode, TidemarkError } from "../../core/errors.ts";
import type { Extension } from "../../core/parquet.ts";
import { type TableSchema, tableFields } from "../../core/schema.ts";
import { expectIntact } from "../../log/change-file.ts";
import { holdFile, recording, serving } from "../../log/held.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import { KeyBoundsTracker } from "../../rows/key-bounds.ts";
import type { RowSet } from "../../rows/row-set.ts";
import { dataFileRef, expectRows, holdMask, namesOf, readLiveRows, readMask, smallContent } from "./data-files.ts";
import { readInTurn } from "./file-series.ts";
import { isOvertaken, readCommit } from "./log/log-files.ts";
import { openFromListing, unlessBroken } from "./log/snapshot.ts";
import { describeFrame, encodeFrame, fileHeader, vectorFileName } from "./protocol/deletion-vector.ts";
import { statisticsOf } from "./protocol/statistics.ts";
import { type Base, type DataFile, type FeedFile, logicalId, type Snapshot } from "./protocol/table.ts";

/** A file's name begins with the version that it was staged for, and with what wrote it. */
const writerCodes = { merge: "71de", compaction: "71df" };
const stagedName = /^(?:part-|deletion_vector_|_change_data\/cdc-)([0-9a-f]{8})-(71d[ef])-/;

/**
 * 0 for a file that is not ours. Until that version exists the file is safe, however old. After that, a merge's file
 * that the log does not name is garbage.
 */
export function stagedFor(name: string): number {
  return Number.parseInt(stagedName.exec(name)?.[1] ?? "0", 16);
}

/** Such a file can also be committed by a later version than it was staged for. */
export function isFromCompaction(name: string): boolean {
  return stagedName.exec(name)?.[2] === writerCodes.compaction;
}

/** What it looks like when a file is not as its writer left it. */
export function isFileFault(error: unknown): boolean {
  return hasCode(error, "LAKE_FILE_MISSING", "PARQUET_FAILED", "DELTA_LOG_DAMAGED");
}

/** Writes the files of one version, which no reader sees until that version's commit names them. */
export class Stage {
  readonly lake: TableFiles;
  readonly schema: TableSchema;
  readonly fields: Field[];
  readonly version: number;
  readonly #base: Base;
  readonly #writerCode: string;
  readonly #written: string[] = [];
  #kept: FeedFile[] = [];
  /** Deletion vectors that will share one file, in order. */
  readonly #frames = new Map<string, Uint8Array>();
  #vectorFile: { id: string; bytes: number; name?: string } | undefined;

  constructor(lake: TableFiles, schema: TableSchema, base: Base, writer: keyof typeof writerCodes) {
    this.lake = lake;
    this.schema = schema;
    this.fields = tableFields(schema);
    this.version = base.version + 1;
    this.#base = base;
    this.#writerCode = writerCodes[writer];
  }

  get unsavedBytes(): number {
    return this.#vectorFile?.bytes ?? 0;
  }

  /**
   * Runs work that fills the stage and commits it, then deletes the staged files that the table has no use for.
   * The work gives undefined when it has lost to another writer, and so does this.
   */
  async attempt<Outcome extends Snapshot | "paused">(
    work: () => Promise<Outcome | undefined>,
  ): Promise<Outcome | undefined> {
    const outcome = await work().catch(async (error) => {
      if (isFileFault(error)) this.lake.held?.forget(this.lake.paths.delta);
      // Files vanish under a writer that has fallen behind a vacuum or a purge. It has only lost the race.
      if (isFileFault(error) && (await isOvertaken(this.lake, this.#base))) return undefined;
      throw error;
    });
    if (outcome === "paused" || this.#written.length === 0) return outcome;
    const needed = outcome ? namesOf([...outcome.files, ...this.#kept]) : await this.#namesNeededByWinner();
    const unneeded = needed ? this.#written.filter((name) => !needed.has(name)) : [];
    await mapAtOnce(unneeded, (name) => this.lake.store.delete(`${this.lake.paths.delta}/${name}`));
    return outcome;
  }

  maskOf(file: DataFile): Promise<RowSet> {
    return readMask(this.lake, file, this.#frames.get(frameId(file)));
  }

  hasUnsavedMask(file: DataFile): boolean {
    return this.#frames.has(frameId(file));
  }

  /** The file with another mask, which is stored by `saveMasks`. */
  async masked(file: DataFile, mask: RowSet): Promise<DataFile> {
    if (mask.size === 0) return { ...file, deletionVector: undefined };
    const frame = await encodeFrame(mask);
    this.#vectorFile ??= { id: this.#newId(), bytes: fileHeader.length };
    const deletionVector = describeFrame(this.#vectorFile.id, this.#vectorFile.bytes, frame, mask.size);
    this.#vectorFile.bytes += frame.length;
    this.#vectorFile.name = vectorFileName(deletionVector);
    this.#frames.set(frameId({ ...file, deletionVector }), frame);
    holdMask(this.lake, deletionVector, frame);
    return { ...file, deletionVector };
  }

  /** Stores the new masks, unless none of these files needs them. */
  async saveMasks(files: DataFile[]): Promise<void> {
    const name = this.#vectorFile?.name;
    if (name && namesOf(files).has(name)) {
      await this.lake.store.createIfAbsent(this.#claim(name), Buffer.concat([fileHeader, ...this.#frames.values()]));
    }
    this.#vectorFile = undefined;
    this.#frames.clear();
  }

  /** Brings a change file into the table's folder as it is. Readers ignore its extra columns. */
  async copy(file: DataFile): Promise<DataFile> {
    const { store, parquet, runtime } = this.lake;
    const from = dataFileRef(this.lake, file);
    const name = this.#newDataFileName();
    const [content, to] = [await smallContent(this.lake, file), this.#claim(name)];
    if (content) await store.createIfAbsent(to, content);
    else await mapAtOnce([() => expectIntact(this.lake, file), () => store.copy(from.path, to)], (work) => work());
    holdFile(this.lake.held, { path: to, bytes: file.bytes }, content);
    // Only afterwards does this show that no rewrite had replaced the file when it was copied.
    const footer = await parquet.footer(serving(store, content), from);
    expectRows(this.lake, file, footer.rows);
    expectNames(from.path, footer.fields, this.fields);
    const stats = statisticsOf(this.fields, footer);
    return { ...file, path: name, isChangeFile: undefined, crc32: undefined, modifiedAtMs: runtime.nowMs(), stats };
  }

  /** Brings a whole change file in with the stage's last fields added. Undefined if it lacks one of the others. */
  async extend(file: DataFile, added: number, vectorsOf: Extension["vectorsOf"]): Promise<DataFile | undefined> {
    const { store, parquet, runtime } = this.lake;
    const [from, path] = [dataFileRef(this.lake, file), this.#newDataFileName()];
    await expectIntact(this.lake, file);
    const extension = { kept: this.fields.slice(0, -added), added: this.fields.slice(-added), vectorsOf };
    const written = await parquet.extend(store, from, this.#claim(path), extension);
    if (!written) return undefined;
    // As for a copy, the change file must still be the same afterwards.
    const [footer] = await mapAtOnce([written, from], (each) => parquet.footer(store, each));
    expectRows(this.lake, file, footer.rows);
    const stats = statisticsOf(this.fields, footer);
    return {
      path,
      bytes: written.bytes,
      rows: file.rows,
      modifiedAtMs: runtime.nowMs(),
      stats,
      keyBounds: file.keyBounds,
    };
  }

  /** Makes one file of the live rows of several. A lone file keeps its level. */
  rewrite(files: DataFile[]): Promise<DataFile[]> {
    return this.write(this.liveRows(files, this.fields), files.length === 1 ? files[0].level : 0);
  }

  /** One file, or none when there are no rows. Its bounds are those of `keyed`'s key. */
  async write(
    batches: Batches,
    level: number | undefined,
    keyed = this.schema,
    fields = this.fields,
  ): Promise<DataFile[]> {
    const { store, parquet, runtime } = this.lake;
    const bounds = new KeyBoundsTracker(keyed);
    async function* tracked(): Batches {
      for await (const batch of batches) {
        bounds.add(batch);
        yield batch;
      }
    }
    const path = this.#newDataFileName();
    const upload = recording(store);
    const written = await parquet.write(upload.store, this.#claim(path), fields, tracked());
    if (written.rows === 0) return [];
    const content = upload.content();
    holdFile(this.lake.held, { path: written.path, bytes: written.bytes }, content);
    const stats = statisticsOf(fields, await parquet.footer(serving(store, content), written));
    return [{ ...written, path, modifiedAtMs: runtime.nowMs(), stats, keyBounds: bounds.bounds(), level }];
  }

  /** One file of the change data feed, or none when there are no rows. */
  async writeFeed(fields: Field[], batches: Batches): Promise<FeedFile[]> {
    const path = `_change_data/cdc-${this.#newId()}.parquet`;
    const { rows, bytes } = await this.lake.parquet.write(this.lake.store, this.#claim(path), fields, batches);
    return rows === 0 ? [] : [{ path, bytes }];
  }

  /** Says that the commit names these too, although they are no part of the table. */
  keep(files: FeedFile[]): void {
    this.#kept = files;
  }

  liveRows(files: DataFile[], fields: Field[]): Batches {
    const items = files.map((file) => ({ file }));
    return readInTurn(items, ({ file }) => this.#liveRowsOf(file, fields));
  }

  async *#liveRowsOf(file: DataFile, fields: Field[]): Batches {
    yield* readLiveRows(this.lake, file, fields, await this.maskOf(file));
  }

  /** The winner may have gone on from our saved draft. Undefined when the log cannot say what it needs. */
  async #namesNeededByWinner(): Promise<Set<string> | undefined> {
    const winner = await readCommit(this.lake, this.version);
    const latest = await unlessBroken(openFromListing(this.lake));
    return latest && namesOf([...latest.files, ...(winner?.actions.flatMap(({ add, cdc }) => add ?? cdc ?? []) ?? [])]);
  }

  #claim(name: string): string {
    this.#written.push(name);
    return `${this.lake.paths.delta}/${name}`;
  }

  #newDataFileName(): string {
    return `part-${this.#newId()}.parquet`;
  }

  #newId(): string {
    return `${this.version.toString(16).padStart(8, "0")}-${this.#writerCode}${this.lake.runtime.newId().slice(13)}`;
  }
}

/** A rename can leave a file's size as it was, and Delta's readers find columns by name. */
function expectNames(path: string, stored: Field[], fields: Field[]): void {
  const names = new Map(fields.map(({ id, name }) => [id, name]));
  if (stored.every(({ id, name }) => id === undefined || (names.get(id) ?? name) === name)) return;
  throw new TidemarkError("PARQUET_FAILED", {
    message: `The columns of ${path} have been renamed since its manifest was read.`,
    remedy: "Run it again.",
  });
}

/** Without the path, which changes when a masked change file is copied. */
function frameId({ deletionVector }: DataFile): string {
  return logicalId({ path: "", deletionVector });
}
