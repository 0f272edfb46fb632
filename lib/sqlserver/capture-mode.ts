import type { Batches, LakeType } from "../core/batch.ts";
import type { TidemarkError } from "../core/errors.ts";
import { bracket, type SourceColumn } from "../core/schema.ts";
import type { TableSettings } from "../core/settings.ts";
import type { BlindSpot, Bookmark, HistoryBreak, Position, TimedPosition } from "../core/source.ts";
import { type Cell, cellAt } from "../rows/cells.ts";
import { type CatalogColumn, type CatalogDatabase, type CatalogTable, quotedName } from "./catalog.ts";
import { allOf, type SortColumn } from "./keyset.ts";
import type { Setup } from "./modes/setup.ts";
import type { RowFilter } from "./row-filter.ts";
import type { Session, WireColumn } from "./wire/database.ts";
import type { Parameters } from "./wire/statement.ts";

/** A way to track change. Snapshots, paging, decoding, writing and committing are shared by all of them. */
export interface CaptureMode<Facts = unknown> {
  /** Whether the mode can do without a key. */
  allowsNoKey?: boolean;
  /** Whether its changes come from a table that row-level security on the source table does not filter. */
  bypassesRowFilters?: boolean;
  /** Whether it finds changes in the table itself, where a deleted row leaves none. */
  missesDeletes?: boolean;
  /** Whether its positions are entries of a log, by which a copy of the database can be told from a failover. */
  keepsLog?: boolean;
  /** Whether its tables can be read up to one position, so that they agree with each other. */
  allowsRounds?(database: CatalogDatabase): boolean;
  setup(target: Target, database: CatalogDatabase): Setup;
  /** What keeps this mode from reading the table exactly, however it is set up. */
  problemWith?(target: Target): TidemarkError | undefined;
  /** Why this mode cannot follow a filter on the column exactly. */
  obstacleToFilter?(column: CatalogColumn): string | undefined;
  /** One answer for each target, in order, from a number of round trips that does not grow with them. */
  probe(session: Session, database: CatalogDatabase, targets: Target[]): Promise<(Capture<Facts> | TidemarkError)[]>;
  open(observed: Observed<Facts>): ChangeLog;
}

/** All that is known of a table at one moment, as plain JSON. */
export interface Observed<Facts = unknown> {
  database: CatalogDatabase;
  target: Target;
  capture: Capture<Facts>;
}

export interface Target {
  table: CatalogTable;
  settings: TableSettings;
  /** Present only when it was taken from this same table. */
  bookmark?: Bookmark;
  digestKey?: string;
}

/** What a mode found for one table. */
export interface Capture<Facts = unknown> {
  now: TimedPosition;
  positionBefore?: Position;
  origin?: Position;
  /** The columns that the mode can deliver, unless that is all of them. */
  columns?: CatalogColumn[];
  notes?: string[];
  beginVersion: string;
  trackingId?: string;
  broken?: HistoryBreak;
  /** Set when the bookmark's positions are certainly in the present history, so that a new fork lost nothing. */
  provesSameHistory?: boolean;
  hasChanges: boolean;
  /** True unless set. */
  tracksChanges?: boolean;
  retentionMs?: number;
  blindSpot?: BlindSpot;
  tellsUpdatesFromInserts: boolean;
  /** `_version`, then any columns that the mode adds to change files. */
  captured: WireColumn[];
  /** Whatever else the mode's `open` needs. */
  facts: Facts;
}

/** How to select one table's changes. */
export interface ChangeLog {
  /** Ends a window inside the transaction that reads it. Without this, it ends at `now`. */
  positionInSnapshot?: PositionQuery;
  /**
   * May select changes past the window's end, and some from before it, provided that each key's newest comes last.
   * Positions go into `parameters`, so that every window has the same text.
   * No row outside the `filter` may be selected. One that has left it is a delete, unless the mode `missesDeletes`.
   */
  changes(
    window: { after: Position; through: Position; isLaterPage?: boolean; committedSince?: string },
    key: SourceColumn[],
    parameters: Parameters,
    filter: RowFilter | undefined,
  ): ChangeQuery;
  /** The position, not before `after`, from which changes carry every column. */
  hasEveryColumnAfter?(after: Position): Position;
  rewind(version: string, watermark: Position): Position;
}

/** Selects one row. */
export interface PositionQuery {
  text: string;
  columns: WireColumn[];
  read(row: Cell[]): TimedPosition;
}

export async function positionIn({ columns, read }: PositionQuery, batches: Batches): Promise<TimedPosition> {
  let row: Cell[] = [];
  for await (const { vectors } of batches) row = columns.map(({ parts }, at) => cellAt(parts[0].type, vectors[at], 0));
  return read(row);
}

/** The parts of a SELECT over the changes in a window. */
export interface ChangeQuery {
  from: string;
  where?: string;
  value(column: SourceColumn): string;
  /** A key column in a form that an index can seek. */
  key(column: SourceColumn): string;
  /** One letter; see `Operation`. */
  operation: string;
  /** One expression for each captured column. */
  captured: string[];
  /** A total order that has each key's oldest row first. The key, unless set. */
  order?: SortColumn[];
  /** Whether an index gives the changes in their order, so that a cursor can seek. */
  isIndexed?: boolean;
  /** Where `from` joins a list of keys to the table: the list alone, and the operation for a row that exists. */
  keyList?: { from: string; operation: string };
  /** Whether it reads only tables that the application does not write, and so can hold up no writer. */
  readsCopy?: boolean;
  /** True of a change whose row should exist and cannot be seen. */
  rowIsHidden?: string;
}

/** A column that a mode selects itself. */
export function wireColumn(name: string, sqlType: string, type: LakeType): WireColumn {
  return { name, sqlType, parts: [{ suffix: "", type }] };
}

export const textColumn = (name: string): WireColumn => wireColumn(name, "nvarchar(max)", "string");

export const longColumn = (name: string): WireColumn => wireColumn(name, "bigint", "long");

type Rows = Pick<ChangeQuery, "from" | "value" | "key" | "isIndexed">;

export const inTable = ({ name }: { name: string }): string => `t.${bracket(name)}`;

/** For a mode that finds changes in the table itself, which it calls `t`. */
export function tableRows(table: CatalogTable): Rows {
  return { from: `${quotedName(table.name)} AS t`, value: inTable, key: inTable, isIndexed: true };
}

/**
 * For a mode that has a list of changed keys, which it calls `c`. `operation` is that of a row that exists.
 * The list does not tell what a row was, so every changed row outside the filter is a delete, unless its key rules it out.
 */
export function joinedToTable(
  keys: string,
  table: CatalogTable,
  key: SourceColumn[],
  operation: string,
  filter: RowFilter | undefined,
): Rows & Pick<ChangeQuery, "where" | "operation" | "keyList"> & { isAbsent: string } {
  const inChange = (column: SourceColumn): string => `c.${bracket(column.name)}`;
  const sameKey = (alias: string): string =>
    key.map((column) => `${alias}.${bracket(column.name)} = ${inChange(column)}`).join(" AND ");
  const isGone = `${inTable(key[0])} IS NULL`;
  return {
    from: `${keys} LEFT JOIN ${quotedName(table.name)} AS t ON ${allOf(sameKey("t"), filter?.matches("t"))}`,
    where: filter?.matchesKey("c", key),
    // The table's spelling of a key is the current one.
    value: (column) => (key.includes(column) ? `COALESCE(${inTable(column)}, ${inChange(column)})` : inTable(column)),
    key: inChange,
    operation: `CASE WHEN ${isGone} THEN 'D' ELSE ${operation} END`,
    keyList: { from: keys, operation },
    isAbsent: filter ? `NOT EXISTS (SELECT 1 FROM ${quotedName(table.name)} AS a WHERE ${sameKey("a")})` : isGone,
  };
}
