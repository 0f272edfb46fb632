import { type Batch, type Batches, type Field, limits, type Ownership, totalRows } from "../core/batch.ts";
import { TidemarkError } from "../core/errors.ts";
import type { FileRef } from "../core/parquet.ts";
import type { Store } from "../core/store.ts";
import { nullVector } from "../rows/vectors.ts";
import type { Column } from "./column-types.ts";
import { within } from "./excerpts.ts";
import type { RowGroup } from "./file-metadata.ts";
import { type Found, type Part, type ReadContext, readRowGroup, rowBytes } from "./read-row-group.ts";
import { StoredFile } from "./stored-file.ts";

/** With neither, the whole file. */
export interface Selection {
  rowGroups?: number[];
  /** Ascending, and counted through the file. */
  rows?: Uint32Array;
  ownership?: Ownership;
}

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
    // The NULLs of absent fields take memory too.
    const absentRowBytes = rowBytes(fields.filter((_, index) => !located[index]));
    const batchRows = Math.min(limits.batchRows, Math.floor(limits.batchBytes / (absentRowBytes + 1)));
    for (const part of chosen(stored.metadata.rowGroups, selection)) {
      const batches =
        found.length > 0 ? readRowGroup(context, stored, part, found, batchRows) : withoutFields(part, batchRows);
      for await (const { rows, vectors } of batches) {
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

export function locate(fields: Field[], columns: Column[]): (Found | undefined)[] {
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

function* withoutFields({ group, picked }: Part, batchRows: number): Iterable<Batch> {
  const rows = picked?.length ?? group.rows;
  for (let row = 0; row < rows; row += batchRows) yield { rows: Math.min(batchRows, rows - row), vectors: [] };
}
