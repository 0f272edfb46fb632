import { setImmediate } from "node:timers/promises";
import { type Batch, type Batches, type Field, limits, type Ownership, totalRows } from "../core/batch.ts";
import { TidemarkError } from "../core/errors.ts";
import type { FileRef } from "../core/parquet.ts";
import type { Store } from "../core/store.ts";
import { totalLength } from "../rows/bytes.ts";
import { fixedWidth } from "../rows/cells.ts";
import { nullVector } from "../rows/vectors.ts";
import type { Column } from "./column-types.ts";
import type { Decoders } from "./decoders.ts";
import { excerptsOf, within } from "./excerpts.ts";
import type { RowGroup } from "./file-metadata.ts";
import type { SpareMemory } from "./spare-memory.ts";
import { StoredFile } from "./stored-file.ts";

export interface ReadContext {
  decoders: Decoders;
  memory: SpareMemory;
  /** About how much to fetch, and to decode, at a time. */
  shareBytes(): number;
  /** Whether this is the only read. */
  alone(): boolean;
}

/** With neither, the whole file. */
export interface Selection {
  rowGroups?: number[];
  /** Ascending, and counted through the file. */
  rows?: Uint32Array;
  ownership?: Ownership;
}

/** A wanted field that the file has. */
type Found = Field & { column: number };

export async function* readFile(
  context: ReadContext,
  store: Store,
  file: FileRef,
  fields: Field[],
  selection: Selection,
): Batches {
  try {
    const stored = await StoredFile.open(store, file, "rows");
    const located = locate(fields, stored.metadata.columns);
    const found = located.filter((field) => field !== undefined);
    const absentRowBytes = rowBytes(fields.filter((_, index) => !located[index]));
    for (const part of chosen(stored.metadata.rowGroups, selection)) {
      for await (const { rows, vectors } of readRowGroup(context, stored, part, found, absentRowBytes)) {
        let next = 0;
        yield {
          rows,
          vectors: fields.map(({ type }, index) => (located[index] ? vectors[next++] : nullVector(type, rows))),
        };
      }
    }
  } catch (error) {
    throw unreadable(file.path, error);
  }
}

/** A coded error, such as the store's, passes through. */
export function unreadable(file: string, cause: unknown): TidemarkError {
  if (cause instanceof TidemarkError) return cause;
  return new TidemarkError("PARQUET_FAILED", {
    message: `${file} cannot be read: ${(cause as Error).message}.`,
    remedy: "Restore the file, or take a new snapshot with `tidemark replay TABLE --reload`.",
    cause,
  });
}

function locate(fields: Field[], columns: Column[]): (Found | undefined)[] {
  const byName = new Map(columns.map(({ name }, index) => [name, index]));
  const byId = new Map(columns.map(({ element }, index) => [element.field_id, index]));
  byId.delete(undefined);
  return fields.map(({ name, type, id }) => {
    const column = id !== undefined && byId.size > 0 ? byId.get(id) : byName.get(name);
    if (column === undefined) return undefined;
    const actual = columns[column].type;
    if (actual !== type) throw new Error(`its column ${name} is ${actual ?? "of a foreign type"}, not ${type}`);
    return { name, type, column };
  });
}

/** A row group, or those of its rows that are `picked`, counted from its first. */
interface Part {
  group: RowGroup;
  picked?: Int32Array;
  ownership?: Ownership;
}

function* chosen(all: RowGroup[], { rowGroups, rows, ownership }: Selection): Iterable<Part> {
  const lacking = rowGroups?.find((index) => !all[index]);
  if (lacking !== undefined) throw new Error(`it has no row group ${lacking}`);
  if ((rows?.at(-1) ?? -1) >= totalRows(all)) throw new Error(`it has no row ${rows?.at(-1)}`);
  let first = 0;
  for (const [index, group] of all.entries()) {
    const picked = rows && within(rows, first, group.rows);
    if ((picked?.length ?? group.rows) > 0 && (rowGroups?.includes(index) ?? true)) yield { group, picked, ownership };
    first += group.rows;
  }
}

/** Uncompressed. Less is decoded before a thread has started. */
const heavyBytes = 16 * 1024 * 1024;
/** With fewer than one row in so many, what is decoded takes little memory, so much can be under way. */
const scatteredBelow = 8;
const scatteredAhead = 8;

async function* readRowGroup(
  { decoders, memory, shareBytes, alone }: ReadContext,
  stored: StoredFile,
  { group, picked, ownership }: Part,
  found: Found[],
  absentRowBytes: number,
): Batches {
  // The NULLs of absent fields take memory too.
  const batchRows = Math.min(limits.batchRows, Math.floor(limits.batchBytes / (absentRowBytes + 1)));
  if (found.length === 0) {
    const rows = picked?.length ?? group.rows;
    for (let row = 0; row < rows; row += batchRows) yield { rows: Math.min(batchRows, rows - row), vectors: [] };
    return;
  }

  const types = found.map(({ type }) => type);
  const variable = found.filter(({ type }) => type === "string" || type === "binary");
  const variableBytes = variable.reduce((sum, { column }) => sum + group.chunks[column].valueBytes, 0);
  const decodedRowBytes = rowBytes(found) + Math.max(0, variableBytes / group.rows);
  const wanted = { from: picked?.[0] ?? 0, to: picked ? picked[picked.length - 1] + 1 : group.rows };
  const pageBytes = found.reduce((sum, { column }) => sum + group.chunks[column].uncompressedBytes, 0);
  const isHeavy = (pageBytes / group.rows) * (wanted.to - wanted.from) > heavyBytes;
  const isScattered = picked !== undefined && picked.length * scatteredBelow < wanted.to - wanted.from;
  const enough = isScattered
    ? { pageBytes: limits.batchBytes, rows: (scatteredBelow * limits.batchBytes) / decodedRowBytes }
    : { pageBytes: limits.batchBytes / 2, rows: Math.min(batchRows, limits.batchBytes / 2 / decodedRowBytes) };

  // A thread decodes some rows while the caller works on those before, if memory allows.
  const ahead: Promise<Batch[]>[] = [];
  const [loan, lent] = [memory.loan(), memory.loan()];
  const allocate = ownership === "lent" && !isHeavy ? lent.take : undefined;
  const columns = found.map(({ column }) => column);
  const readers = await stored.readersOf(group, columns, shareBytes(), loan.take);
  for await (const excerpt of excerptsOf(readers, group.rows, wanted, enough)) {
    // Each window decompresses its pages again, so one that is smaller than they are would save nothing.
    const storedBytes = totalLength(excerpt.parts.map(({ pages }) => pages));
    const kept = picked && within(picked, excerpt.first, excerpt.rows);
    const count = kept?.length ?? excerpt.rows;
    const windowRows = Math.ceil(
      count / Math.ceil((count * decodedRowBytes) / Math.max(shareBytes(), 2 * storedBytes)),
    );
    for (let start = 0; start < count; start += windowRows) {
      const last = Math.min(start + windowRows, count) - 1;
      const [offset, end] = kept ? [kept[start], kept[last] + 1] : [start, last + 1];
      const window = {
        types,
        offset,
        rows: end - offset,
        picked: kept && end - offset > last + 1 - start ? within(kept, offset, end - offset) : undefined,
        batchRows,
      };
      const decoding = decoders.decode(excerpt.parts, window, isHeavy, allocate);
      // Its failure is met when its turn comes.
      decoding.catch(() => {});
      ahead.push(decoding);
      const isLarge = Math.max(excerpt.pageBytes, windowRows * decodedRowBytes) > 2 * limits.batchBytes;
      const mostAhead = !isHeavy || isLarge ? 0 : isScattered ? scatteredAhead : alone() ? 1 : 0;
      // Threads are heard from only between turns of the event loop.
      if (isHeavy) await setImmediate();
      while (ahead.length > mostAhead) yield* drained(await (ahead.shift() as Promise<Batch[]>));
      lent.giveBack();
    }
  }
  // Not after a failure, when a request may still be filling it.
  loan.giveBack();
  for (const decoding of ahead) yield* drained(await decoding);
}

/** Lets go of each batch as it leaves. */
function* drained(batches: Batch[]): Iterable<Batch> {
  while (batches.length > 0) yield batches.shift() as Batch;
}

/** Without the bytes of strings and binary, but with their offsets. */
function rowBytes(fields: Field[]): number {
  return fields.reduce((sum, { type }) => sum + (fixedWidth(type) ?? (type === "boolean" ? 1 : 4)), 0);
}
