import { crc32 } from "node:zlib";
import { groupsOf, mapAtOnce, requestsAtOnce } from "../../core/at-once.ts";
import type { Batch, Batches, Field, Ownership } from "../../core/batch.ts";
import { hasCode, TidemarkError } from "../../core/errors.ts";
import type { FileRef } from "../../core/parquet.ts";
import type { Store, StoredFile } from "../../core/store.ts";
import { expectIntact } from "../../log/change-file.ts";
import { heldFile, holdFile, mostHeldFileBytes, serving } from "../../log/held.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import { filterRows } from "../../rows/filter-rows.ts";
import { RowSet } from "../../rows/row-set.ts";
import { damaged, logFolder } from "./log/log-files.ts";
import { decodeFrame, framingBytes, vectorFileName } from "./protocol/deletion-vector.ts";
import type { DataFile, DeletionVector } from "./protocol/table.ts";

export function dataFileRef(lake: TableFiles, file: DataFile): FileRef {
  return { path: `${file.isChangeFile ? lake.paths.changes : lake.paths.delta}/${file.path}`, bytes: file.bytes };
}

/** The names that must stay in the table's folder for these files to be read. */
export function namesOf(files: Pick<DataFile, "path" | "deletionVector">[]): Set<string> {
  const vectors = files.flatMap(({ deletionVector }) => deletionVector ?? []);
  return new Set([...files.map(({ path }) => path), ...vectors.map(vectorFileName)]);
}

/** The rows of a file that are no longer in the table. `frame` is its deletion vector, if the caller holds it. */
export async function readMask(lake: TableFiles, file: DataFile, frame?: Uint8Array): Promise<RowSet> {
  const vector = file.deletionVector;
  if (!vector) return new RowSet(file.rows);
  const path = `${lake.paths.delta}/${vectorFileName(vector)}`;
  const range = { offset: vector.offset ?? 0, bytes: vector.sizeInBytes + framingBytes };
  const content = frame ?? lake.held?.get<Uint8Array>(maskKey(lake, vector)) ?? (await lake.store.read(path, range));
  const mask = content && (await decodeFrame(content, vector, file.rows));
  if (!mask) throw damaged(lake, path);
  if (!frame) holdMask(lake, vector, content);
  return mask;
}

export function holdMask(lake: TableFiles, vector: DeletionVector, frame: Uint8Array): void {
  // A copy, because a small buffer is a piece of one of Node's 8 KB blocks, and would keep all of it.
  lake.held?.put(maskKey(lake, vector), new Uint8Array(frame), frame.length);
}

function maskKey(lake: TableFiles, vector: DeletionVector): string {
  return `${lake.paths.delta}/${vectorFileName(vector)} ${vector.offset}`;
}

/** A small file, whole and held. Undefined for any other, and for one that is not as it should be. */
export async function smallContent(lake: TableFiles, file: DataFile): Promise<Uint8Array | undefined> {
  const isUnchecked = file.isChangeFile && file.crc32 === undefined;
  if (!lake.held || file.bytes > mostHeldFileBytes || isUnchecked) return undefined;
  const ref = { ...dataFileRef(lake, file), crc32: file.isChangeFile ? file.crc32 : undefined };
  const known = heldFile(lake.held, ref);
  if (known) return known;
  const content = await lake.store.read(ref.path, { offset: 0, bytes: file.bytes });
  if (content?.length !== file.bytes || (file.isChangeFile && crc32(content) !== file.crc32)) return undefined;
  holdFile(lake.held, ref, content);
  return content;
}

/** With their masks, up to a megabyte in all. One that cannot be read is left to whoever needs it. */
export async function holdSmallFiles(lake: TableFiles, files: DataFile[]): Promise<void> {
  const small = lake.held ? files.filter(({ bytes }) => bytes <= mostHeldFileBytes) : [];
  const [some = []] = groupsOf(small, ({ bytes }) => Math.max(bytes / mostHeldFileBytes, 1 / requestsAtOnce));
  await Promise.allSettled(some.flatMap((file) => [smallContent(lake, file), readMask(lake, file)]));
}

/** Every row, masked or not. Each batch comes with the number of its first row. */
export async function* readRows(
  lake: TableFiles,
  file: DataFile,
  fields: Field[],
  ownership: Ownership = "given",
): AsyncGenerator<[Batch, number]> {
  let rows = 0;
  const read = ownership === "lent" ? "scan" : "read";
  for await (const batch of checked(lake, file, (store, ref) => lake.parquet[read](store, ref, fields))) {
    const first = rows;
    rows += batch.rows;
    yield [batch, first];
  }
  expectRows(lake, file, rows);
}

/** The rows with these ascending numbers. Each batch comes with the place of its first row among them. */
export async function* readRowsAt(
  lake: TableFiles,
  file: DataFile,
  fields: Field[],
  rows: Uint32Array,
): AsyncGenerator<[Batch, number]> {
  if (rows.length === 0) return;
  let done = 0;
  for await (const batch of checked(lake, file, (store, ref) => lake.parquet.readAt(store, ref, fields, rows))) {
    const first = done;
    done += batch.rows;
    yield [batch, first];
  }
}

async function* checked(lake: TableFiles, file: DataFile, read: (store: Store, ref: FileRef) => Batches): Batches {
  const ref = dataFileRef(lake, file);
  const content = await smallContent(lake, file);
  if (file.isChangeFile && !content) await expectIntact(lake, file);
  try {
    yield* read(serving(lake.store, content), ref);
  } catch (error) {
    const rebuildMendsIt = !file.isChangeFile && hasCode(error, "LAKE_FILE_MISSING", "PARQUET_FAILED");
    throw rebuildMendsIt ? damaged(lake, ref.path, error) : error;
  }
}

/** The rows that a reader of the table sees. */
export async function* readLiveRows(lake: TableFiles, file: DataFile, fields: Field[], mask?: RowSet): Batches {
  const masked = mask ?? (await readMask(lake, file));
  for await (const [batch, first] of readRows(lake, file, fields)) {
    const live = masked.size === 0 ? batch : filterRows(fields, batch, (row) => !masked.has(first + row));
    if (live.rows > 0) yield live;
  }
}

export function expectRows(lake: TableFiles, file: DataFile, rows: number): void {
  if (rows === file.rows) return;
  const { path } = dataFileRef(lake, file);
  if (!file.isChangeFile) throw damaged(lake, path);
  throw new TidemarkError("PARQUET_FAILED", {
    message: `The change file ${path} holds ${rows} rows, and its manifest says ${file.rows}.`,
    remedy: "Restore it from a backup or soft delete, or run `tidemark replay TABLE --reload`.",
  });
}

/** Data files, deletion vectors and feed files, by their path in the table's folder. */
export async function listDataFolder(lake: TableFiles): Promise<Map<string, StoredFile>> {
  const files = new Map<string, StoredFile>();
  for await (const file of lake.store.list(lake.paths.delta)) {
    if (!file.path.startsWith(`${logFolder(lake)}/`)) files.set(file.path.slice(lake.paths.delta.length + 1), file);
  }
  return files;
}

/**
 * The files as they really are. One that was rewritten behind our back comes back as a new object, with its real
 * size and rows and no key bounds; the others come back as they were given.
 */
export async function asStored(lake: TableFiles, files: DataFile[]): Promise<DataFile[]> {
  const stored = await listDataFolder(lake);
  return mapAtOnce(files, async (file) => {
    const bytes = file.isChangeFile ? file.bytes : stored.get(file.path)?.bytes;
    if (bytes === file.bytes) return file;
    const { path } = dataFileRef(lake, file);
    if (bytes === undefined) throw damaged(lake, path);
    const { rows } = await lake.parquet.footer(lake.store, { path, bytes });
    return { ...file, bytes, rows, keyBounds: undefined };
  });
}
