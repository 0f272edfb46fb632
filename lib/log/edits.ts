// What a rewrite does to one file. A new kind of edit goes here, and the rest of a rewrite stays as it is.

import { isDeepStrictEqual } from "node:util";
import type { Batch, Batches, Field, Vector } from "../core/batch.ts";
import { invariant, TidemarkError } from "../core/errors.ts";
import type { FileRef, WrittenFile } from "../core/parquet.ts";
import { type Column, fieldsOf } from "../core/schema.ts";
import type { Hasher } from "../core/source.ts";
import { castColumn } from "../rows/cast.ts";
import { cellAt } from "../rows/cells.ts";
import { filterRows, repeatRow } from "../rows/filter-rows.ts";
import { bitsOf, nullVector, textVector } from "../rows/vectors.ts";
import { expectIntact, operationAt, operationField } from "./change-file.ts";
import type { LaneWork } from "./lane-work.ts";
import type { ChangeFile, Edit, Migration } from "./manifest.ts";
import { changeFileRef, type Lake } from "./table-lake.ts";

/** Stands for the key of a column whose hashes have become NULL. */
export const noHashKey = "none";

/** What the edits leave of a generation's columns. Values are hashed only under the key that is at hand. */
export function editColumns(columns: Column[], generation: number, edits: Edit[], keyAtHand?: string): Column[] {
  const clearing = edits.findLast((edit) => edit.kind === "clear-hashes");
  const applying = edits
    .filter((edit) => "column" in edit)
    .filter(({ generations: { first, last } }) => first <= generation && generation <= last);
  const migrations = edits.filter((edit) => edit.kind === "migrate").filter((edit) => edit.generation === generation);
  return migrations.reduce(migrate, columns).flatMap((column) => {
    const own = applying.filter((edit) => edit.column === column.id);
    if (own.some(({ kind }) => kind === "drop")) return [];
    if (column.hashKeyId) {
      const isStale = clearing && column.hashKeyId !== clearing.exceptKeyId && column.hashKeyId !== noHashKey;
      return isStale ? { ...column, hashKeyId: noHashKey } : column;
    }
    if (own.length === 0) return column;
    if (!own.some((edit) => edit.kind === "hash" && edit.hashKeyId === keyAtHand)) throw keyMissing(column);
    return { ...column, hashKeyId: keyAtHand };
  });
}

/** Whether a column is hashed stays as the file has it, because the other edits see to that. */
function migrate(columns: Column[], { columns: targets, fill }: Migration): Column[] {
  const kept = columns.map((column) => {
    const target = targets.find(({ id }) => id === column.id);
    return target ? { ...target, hashKeyId: column.hashKeyId } : column;
  });
  const lacking = targets.filter(({ id }) => fill?.columns.includes(id) && !columns.some((it) => it.id === id));
  return [...kept, ...lacking];
}

function keyMissing({ name }: Column): TidemarkError {
  return new TidemarkError("BAD_CONFIG", {
    message: `The lake is in the middle of hashing ${name}, which the configuration no longer hashes with that key.`,
    remedy: `Put ${name} back under \`hash\`, or under \`exclude\`, until a sync has finished.`,
  });
}

export interface FileEdit {
  before: Column[];
  after: Column[];
  hash: Hasher;
  /** For a file whose `_version` repeats a column. */
  clearsVersions?: boolean;
  /** The numbers of the rows that are left out. */
  erasedRows?: Set<number>;
  /** For each column that only `after` has. */
  fills?: Fill[];
}

/** One row of a column's parts. */
export interface Fill {
  column: Column;
  parts: Vector[];
}

/** Fields of the new file, and how they are made from a batch of the old one. */
interface Output {
  fields: Field[];
  make(batch: Batch): Vector[];
}

export const editing: LaneWork<Omit<FileEdit, "hash"> & { file: ChangeFile; to: string }, WrittenFile> = {
  name: "edit",
  readsSource: false,
  async run(source, lake, { file, to, ...edit }) {
    const hash: Hasher = (...values) => {
      invariant(source.hash, "a source with hashed columns has a key");
      return source.hash(...values);
    };
    // A rewrite would otherwise give damaged rows a checksum that fits them.
    await expectIntact(lake, file);
    return editFile(lake, changeFileRef(lake, file), to, { ...edit, hash });
  },
};

/** Streams a file's rows, in their order, into another. Columns that are dropped are not read. */
async function editFile(lake: Lake, from: FileRef, to: string, edit: FileEdit): Promise<WrittenFile> {
  const { store, parquet } = lake;
  const dropped = edit.before.filter(({ id }) => !edit.after.some((column) => column.id === id));
  const droppedFields = new Set(dropped.flatMap(fieldsOf).map(({ name }) => name));
  const inputs = (await parquet.footer(store, from)).fields.filter(({ name }) => !droppedFields.has(name));
  const owners = new Map(edit.before.flatMap((column) => fieldsOf(column).map(({ name }) => [name, column])));

  // A file of format 1 has no field ids, and is read by name as long as it has none at all.
  const hasIds = inputs.some(({ id }) => id !== undefined);
  const operations = inputs.findIndex(({ name }) => name === operationField.name);

  function continued(old: Column, partsIn: Output["make"]): Output {
    const column = edit.after.find(({ id }) => id === old.id) as Column;
    const fields = fieldsOf(column).map((field) => (hasIds ? field : { ...field, id: undefined }));
    return { fields, make: (batch) => editValues(partsIn(batch), batch.rows, old, column, edit.hash) };
  }
  const added = (edit.fills ?? []).map((fill) => continued(fill.column, (batch) => filled(fill, batch, operations)));
  const outputs = inputs.flatMap((field, index): Output[] => {
    const owner = owners.get(field.name);
    if (owner) {
      const partsIn = ({ vectors }: Batch) => vectors.slice(index, index + fieldsOf(owner).length);
      // A column's companions follow it.
      return field.name === owner.lakeName ? [continued(owner, partsIn)] : [];
    }
    const make = ({ rows, vectors }: Batch): Vector[] => {
      if (field.name === changedColumnsField) return [editNames(vectors[index], rows, edit)];
      return [field.name === "_version" && edit.clearsVersions ? nullVector("string", rows) : vectors[index]];
    };
    return [...(index === operations ? added : []), { fields: [field], make }];
  });

  const fields = outputs.flatMap((output) => output.fields);
  if (hasIds && keepsValues(edit) && !inputs.some(({ name }) => name === changedColumnsField)) {
    // Columns are found by id, so their pages can be copied under the new names.
    const copied = await parquet.extend(store, from, to, { kept: fields, added: [], vectorsOf: () => [] });
    if (copied) return copied;
  }

  const { erasedRows } = edit;
  async function* edited(): Batches {
    let first = 0;
    for await (const stored of parquet.scan(store, from, inputs)) {
      const batch = erasedRows?.size ? filterRows(inputs, stored, (row) => !erasedRows.has(first + row)) : stored;
      first += stored.rows;
      yield { rows: batch.rows, vectors: outputs.flatMap(({ make }) => make(batch)) };
    }
  }
  return parquet.write(store, to, fields, edited());
}

/** Whether the edit only drops and renames columns. */
function keepsValues({ before, after, erasedRows, clearsVersions }: FileEdit): boolean {
  const valuesOf = (column?: Column) => column && [column.sqlType, column.parts, column.fieldIds, column.hashKeyId];
  const isKept = (column: Column) =>
    isDeepStrictEqual(valuesOf(column), valuesOf(before.find(({ id }) => id === column.id)));
  return !erasedRows?.size && !clearsVersions && after.every(isKept);
}

function editValues(parts: Vector[], rows: number, from: Column, to: Column, hash: Hasher): Vector[] {
  if (from.hashKeyId) return from.hashKeyId === to.hashKeyId ? parts : [nullVector("string", rows)];
  const values = castColumn(parts, rows, from, to);
  return to.hashKeyId ? [hash(to, values, rows)] : values;
}

/** A delete gets no value. */
function filled({ column, parts }: Fill, { rows, vectors }: Batch, operations: number): Vector[] {
  const validity = bitsOf(Array.from({ length: rows }, (_, row) => operationAt(vectors[operations], row) !== "D"));
  return repeatRow(column.parts, parts, rows).map((vector) => ({ ...vector, validity }));
}

const changedColumnsField = "_changed_columns";

/** That a column has changed is something known of it too. */
function editNames(lists: Vector, rows: number, { before, after }: FileEdit): Vector {
  const names = new Map(before.map(({ id, name }) => [name, after.find((column) => column.id === id)?.name]));
  if ([...names].every(([old, name]) => old === name)) return lists;
  const edited = (name: string) => (names.has(name) ? (names.get(name) ?? []) : name);
  const texts = Array.from({ length: rows }, (_, row) => {
    const list = cellAt("string", lists, row);
    return list === null ? "" : JSON.stringify(JSON.parse(String(list)).flatMap(edited));
  });
  return { ...textVector(texts), validity: lists.validity };
}
