// The tables that a source lists, and what the configuration makes of them.
import { TidemarkError } from "./errors.ts";
import { displayName, type TableName } from "./schema.ts";
import type { CaptureModeName, TableSettings } from "./settings.ts";

/** Tells a table from every other, whatever it is named. */
export interface SourceObject {
  objectId: number;
  createdAt: string;
}

/** What the catalog says about a table or view, for the configuration to decide on. */
export interface ListedTable {
  name: TableName;
  isView: boolean;
  /** Holds the past versions of a temporal table. */
  isHistory?: boolean;
  hasChangeTracking: boolean;
  hasPrimaryKey: boolean;
  /** These two are absent unless the columns were asked for, and while the table is locked. */
  columns?: ListedColumn[];
  object?: SourceObject;
}

export interface ListedColumn {
  id: number;
  name: string;
  isKey: boolean;
  /** The definition is absent when the login may not see it. */
  computed?: { definition?: string };
}

export interface ListRequest {
  /** The tables that will probably be observed. A right guess saves a round trip. */
  expected: TableName[];
  /** The tables whose columns must be listed too. */
  needsColumns(tables: ListedTable[]): TableName[];
}

export interface Listing {
  /** Every table and view that the login can see. */
  tables: ListedTable[];
  /** What the database overlooks when it compares their names. */
  ignores?: { letterCase: boolean; accents: boolean };
  /** How long the database keeps what Change Tracking records. */
  retentionMs?: number;
  /** What to tell a user whose configuration chooses none of them. */
  nothingToSync: TidemarkError;
  /** What `Source.observe` can use again. Only the source reads it. */
  details: unknown;
}

export function tableIsLocked(table: TableName): TidemarkError {
  return new TidemarkError("SQL_TRANSIENT", {
    message: `Another session holds a schema lock on ${displayName(table)}.`,
    remedy: "The next run tries again. If it lasts, look for an open transaction or an index rebuild on the table.",
  });
}

/** Something that looks like a slip, and goes ahead only when the operator approves it. */
export interface Waiting {
  reason:
    | "new-column"
    | "hidden-elsewhere"
    | "computed-column"
    | "renamed"
    | "left-out"
    | "lost-filter"
    | "older-configuration"
    | "absent-column"
    | "hash-key"
    | "lake-name"
    | "other-database"
    | "other-source-name";
  column?: string;
  message: string;
}

interface ChosenTable {
  name: TableName;
  /** `SCHEMA/TABLE`, as the registry has it. */
  folder: string;
  waiting: Waiting[];
}

declare const resolved: unique symbol;

/**
 * A table that may be read, with its columns' names spelled as the catalog spells them.
 * Only the resolver in lib/config makes one, from a listing and the registry, so nothing is read under settings that were guessed.
 */
export interface ResolvedTable extends ChosenTable {
  readonly [resolved]: true;
  settings: TableSettings;
  /** When more of it was last hidden, or its filter last changed. */
  hiddenAtMs?: number;
  /** These settings overrule whatever was hidden up to then, and nothing that was hidden later. */
  decidedAtMs?: number;
  hiddenIds?: HiddenId[];
}

/** A column that was hidden after it had been let in. A rewrite reaches it even if it is renamed or dropped first. */
export interface HiddenId {
  object: SourceObject;
  id: number;
  /** The name that hides it. */
  name: string;
  hiddenAtMs?: number;
}

/** A chosen table that must not be read, which stops it alone. */
export interface RefusedTable extends ChosenTable {
  mode?: CaptureModeName;
  error: TidemarkError;
}

export type Resolution = ResolvedTable | RefusedTable;

export function isResolved(table: Resolution): table is ResolvedTable {
  return "settings" in table;
}
