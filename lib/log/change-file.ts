import { crc32 } from "node:zlib";
import pLimit from "p-limit";
import { mapAtOnce } from "../core/at-once.ts";
import type { Batch, Batches, Field, Vector } from "../core/batch.ts";
import type { Budget } from "../core/budget.ts";
import { TidemarkError } from "../core/errors.ts";
import { type Operation, type TableSchema, tableFields } from "../core/schema.ts";
import type { Position } from "../core/source.ts";
import { memoryLoan } from "../core/spare-memory.ts";
import { fileMissing, type Store } from "../core/store.ts";
import { KeyBoundsTracker } from "../rows/key-bounds.ts";
import { ascendingIntegers, nullVector, repeatedInteger, repeatedLong, repeatedText } from "../rows/vectors.ts";
import { holdFile, recording } from "./held.ts";
import { batchNumber, type ChangeFile, hasDeltaTable, type TableState } from "./manifest.ts";
import { changeFileName, type FilePurpose } from "./paths.ts";
import { changeFileRef, type TableFiles, type TableLake } from "./table-lake.ts";

export const operationField: Field = { name: "_op", type: "string" };

export interface ChangeFileSpec extends FilePurpose {
  version: Position;
  attempt: string;
  schema: TableSchema;
  captureFields: Field[];
  /** For a file that goes on with the batch of another. */
  firstOrdinal?: number;
}

/**
 * Writes batches of table fields, `_op` and capture fields, adding `_batch` and `_ordinal`.
 * Rows keep their order, so the later of two rows in a file is the newer. No rows means no file.
 */
export async function writeChangeFile(lake: TableLake, spec: ChangeFileSpec, batches: Batches): Promise<ChangeFile[]> {
  const source = batches[Symbol.asyncIterator]();
  const first = await source.next();
  if (first.done) return [];

  const fields = tableFields(spec.schema);
  const bounds = new KeyBoundsTracker(spec.schema);
  const batch = batchNumber(spec.slot);
  const batchNumbers = reused((rows) => repeatedInteger(batch, rows));
  let ordinal = spec.firstOrdinal ?? 0;
  let tombstones = 0;

  async function* numbered(): Batches {
    for (let next = first; !next.done; next = await source.next()) {
      const { rows, vectors }: Batch = next.value;
      bounds.add(next.value);
      if (batch > 0) tombstones += countTombstones(vectors[fields.length], rows);
      const ordinals = batch > 0 ? ascendingIntegers(ordinal, rows) : batchNumbers(rows);
      ordinal += rows;
      yield { rows, vectors: [...vectors, batchNumbers(rows), ordinals] };
    }
  }

  const name = changeFileName(spec);
  const allFields = [...fields, operationField, ...spec.captureFields, ...orderFields];
  try {
    const { store, content } = recording(lake.store);
    const written = await lake.parquet.write(store, `${lake.paths.changes}/${name}`, allFields, numbered());
    lake.intactFiles.set(name, written.crc32);
    holdFile(lake.held, written, content());
    return [{ ...written, path: name, tombstones, keyBounds: bounds.bounds() }];
  } finally {
    await source.return?.();
  }
}

const bytesCheckedAtOnce = 8 * 1024 * 1024;
// Callers check a whole load's files at once, and each check holds a buffer.
const largeInTurn = pLimit(3);

/** Holds a change file against its checksum, unless it has none or this run has written or checked it. */
export async function expectIntact(
  lake: TableFiles,
  file: Pick<ChangeFile, "path" | "bytes" | "crc32">,
): Promise<void> {
  if (file.crc32 === undefined || lake.intactFiles.get(file.path) === file.crc32) return;
  const path = `${lake.paths.changes}/${file.path}`;
  const sum = () => checksumOfFile(lake.store, path, file.bytes);
  const checksum = await (file.bytes > bytesCheckedAtOnce ? largeInTurn(sum) : sum());
  if (checksum !== file.crc32) {
    throw new TidemarkError("PARQUET_FAILED", {
      message: `The change file ${path} is not as it was written.`,
      remedy:
        "Restore it from a backup or soft delete, or run `tidemark replay TABLE --reload`. If a column is waiting to be hidden, use `--reload --purge`, which gives up the history.",
    });
  }
  lake.intactFiles.set(file.path, checksum);
}

async function checksumOfFile(store: Store, path: string, bytes: number): Promise<number> {
  const loan = memoryLoan();
  const buffer = loan.take(Math.min(bytesCheckedAtOnce, bytes));
  let checksum = 0;
  for (let offset = 0; offset < bytes; offset += bytesCheckedAtOnce) {
    const into = buffer.subarray(0, bytes - offset);
    const piece = await store.read(path, { offset, bytes: into.length, into });
    if (!piece) throw fileMissing(path);
    checksum = crc32(piece, checksum);
  }
  loan.giveBack();
  return checksum;
}

const bytesWorthCopyingAhead = 4 * 1024 * 1024;

/** The Delta table will take copies of these files. A worker, which has one lane, seldom gets as far as that itself. */
export function copyAhead(lake: TableFiles, state: TableState, files: ChangeFile[], { lanes }: Budget): void {
  if (lanes === 1 || !hasDeltaTable(state)) return;
  for (const file of files) {
    if (file.bytes >= bytesWorthCopyingAhead) lake.store.copyAhead?.(changeFileRef(lake, file).path);
  }
}

/** Only for files that certainly are in no manifest. After a commit has failed that is unknown, and the sweep decides. */
export async function discardChangeFiles(lake: TableLake, pages: { files: ChangeFile[] }[]): Promise<void> {
  const files = pages.flatMap((page) => page.files);
  await mapAtOnce(files, (file) => lake.store.delete(changeFileRef(lake, file).path));
}

/** Makes plain rows into changes that all have one operation and version, for `writeChangeFile`. */
export function changeMaker(operation: Operation, version: Position, captureFields: Field[]): (batch: Batch) => Batch {
  const [versionField, ...extras] = captureFields;
  const captured = reused((rows) => [
    repeatedText(operation, rows),
    versionField.type === "long" ? repeatedLong(BigInt(version), rows) : repeatedText(version, rows),
    ...extras.map(({ type }) => nullVector(type, rows)),
  ]);
  return ({ rows, vectors }) => ({ rows, vectors: [...vectors, ...captured(rows)] });
}

/** Every `_op` is one ASCII letter, so a row's is the byte at its offset. */
export function operationAt(operations: Vector, row: number): Operation {
  return String.fromCharCode(operations.values[operations.offsets?.[row] ?? row]) as Operation;
}

const orderFields: Field[] = [
  { name: "_batch", type: "integer" },
  { name: "_ordinal", type: "integer" },
];

export function countTombstones(operations: Vector, rows: number): number {
  let count = 0;
  for (let row = 0; row < rows; row++) {
    const operation = operationAt(operations, row);
    if (operation === "D" || operation === "B") count++;
  }
  return count;
}

/** Batches are mostly of one size, so a vector of repeated values serves many. */
function reused<T>(make: (rows: number) => T): (rows: number) => T {
  let last: { rows: number; made: T } | undefined;
  return (rows) => {
    if (last?.rows !== rows) last = { rows, made: make(rows) };
    return last.made;
  };
}
