import type { Field, LakeType } from "./batch.ts";

export interface TableName {
  schema: string;
  name: string;
}

/** A source column is one lake field, plus companions for what that field's type cannot hold. */
export interface ColumnPart {
  suffix: "" | "__100ns" | "__offset" | "__srid" | "__type";
  type: LakeType;
}

/**
 * What is certain about how the source compares a column's values.
 * `padded` ignores trailing spaces, `caseless` also ASCII letter case, and `caseless-latin` also that of À to Ý.
 * `accentless` also ignores the accents on those. `guid` sorts in the server's byte order.
 */
export type Equality = "exact" | "padded" | "caseless" | "caseless-latin" | "accentless" | "guid";

export interface SourceColumn {
  /** Tells a renamed column from a new one. */
  id: number;
  name: string;
  /** As T-SQL declares it, with aliases resolved: `decimal(18,2)`. */
  sqlType: string;
  nullable: boolean;
  collation?: string;
  /** Set on a key column that its index, and so every range and cursor, orders downwards. */
  descending?: boolean;
  parts: ColumnPart[];
  equality: Equality;
}

export interface Column extends SourceColumn {
  lakeName: string;
  /** The configuration chose that name. */
  isRenamed?: boolean;
  /** The lake's own id for each of its parts. It outlasts renames and reloads, and is never given to another. */
  fieldIds: number[];
  /** Set where the lake holds a keyed hash instead of the value; names the key without revealing it. */
  hashKeyId?: string;
  /** It was added during the generation, whose earlier rows were all given one value in it. */
  isFilled?: boolean;
}

export interface TableSchema {
  columns: Column[];
  /** Column ids in key order. Empty for a table with no key. */
  key: number[];
  /** The highest field id that the table has given out. */
  lastFieldId: number;
  /** When the configured names came into force. A run that knows only older ones leaves them alone. */
  renamedAtMs?: number;
}

/** A key, or a place in a result: the `cellText` of each part of each of its columns. */
export type Key = string[];

/** The `_op` of a row in a change file: snapshot, insert, update, delete, or the image before an update. */
export type Operation = "S" | "I" | "U" | "D" | "B";

export function displayName(table: TableName): string {
  return `${table.schema}.${table.name}`;
}

/** Unlike the display name, this tells `[a.b].[c]` from `[a].[b.c]`. */
export function tableId(table: TableName): string {
  return `${idPart(table.schema)}.${idPart(table.name)}`;
}

function idPart(part: string): string {
  return /[.[*"]|^\s|\s$/.test(part) ? bracket(part) : part;
}

export function bracket(name: string): string {
  return `[${name.replaceAll("]", "]]")}]`;
}

export function fieldsOf(column: Column): Field[] {
  const { lakeName, fieldIds } = column;
  if (column.hashKeyId) return [{ name: lakeName, type: "string", id: fieldIds[0] }];
  return column.parts.map(({ suffix, type }, index) => ({ name: lakeName + suffix, type, id: fieldIds[index] }));
}

/** The fields of the Delta table, which are also the first fields of a change file. */
export function tableFields(schema: TableSchema): Field[] {
  return schema.columns.flatMap(fieldsOf);
}

/** Only such a key can be spelled in two ways that the server takes for one and the lake does not. */
export function hasTextKey(schema: TableSchema): boolean {
  return keyColumns(schema).some((key) => key.parts[0].type === "string" && key.equality !== "guid");
}

export function keyColumns(schema: TableSchema): Column[] {
  return schema.key.flatMap((id) => schema.columns.filter((column) => column.id === id));
}
