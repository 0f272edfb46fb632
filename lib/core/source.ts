import type { Batch, Batches, Field, Vector } from "./batch.ts";
import type { TidemarkError } from "./errors.ts";
import type { Listing, ListRequest, ResolvedTable, SourceObject } from "./listing.ts";
import { type Deadline, dayMs } from "./runtime.ts";
import type { Key, SourceColumn, TableSchema } from "./schema.ts";
import type { CaptureModeName } from "./settings.ts";

/** A point in the source's history. Only its capture mode can order it. It is safe in a path. */
export type Position = string;

export interface TimedPosition {
  position: Position;
  /** When it was read, by the source's clock, in ISO 8601. */
  at: string;
  /** Tells this position from the same one in another history, where the source can. */
  anchor?: string;
  /** Where capture trails the source: all that was committed by this time lies at or before the position. */
  capturedUntil?: string;
  /** Where the mode reads dates that the source gave by its local clock. */
  offset?: LocalOffset;
}

/** Of the source's local time from UTC. */
export interface LocalOffset {
  minutes: number;
  /** From this instant on, a local time can have had no other offset. */
  since: string;
  /** How far the clock was put back before then. */
  fellMs?: number;
}

/** Whether all that was committed by this time lies at or before the position. */
export function hasCaptured({ capturedUntil }: TimedPosition, time = ""): boolean {
  return capturedUntil === undefined || capturedUntil >= time;
}

/**
 * The time for a read that follows others, whatever the source's clock did in between. A clock that was more than
 * a day ahead is not waited for, because retention is counted from this time. `now` is the clock, if `at` trails it.
 */
export function timeAfter(at: string, earlier: (string | undefined)[], gapMs: 0 | 1, now = at): string {
  const [atMs, endMs] = [Date.parse(at), Date.parse(now) + dayMs];
  const floors = earlier.map((time) => Date.parse(time ?? "") + gapMs).filter((ms) => ms > atMs && ms < endMs);
  return floors.length === 0 ? at : new Date(floors.reduce((a, b) => Math.max(a, b))).toISOString();
}

export interface SourceIdentity extends SourceObject {
  database: string;
  /** Moves when tracking starts again, as it does on TRUNCATE. */
  beginVersion: string;
  /** The table that holds the changes, where the login can see it. */
  trackingId?: string;
  fork?: string;
  /** Moves when another database takes this one's place. */
  databaseCreatedAt?: string;
}

/** With no key and no changes to go by, a table can only be compared and loaded as a whole. */
export function isReplacedWhole({ key, tracksChanges }: Observation): boolean {
  return key.length === 0 && !tracksChanges;
}

export function isSameTable(before: SourceIdentity, now: SourceObject): boolean {
  return before.objectId === now.objectId && before.createdAt === now.createdAt;
}

/** What the lake depends on, for the source to say whether it still holds. */
export interface Bookmark {
  mode: CaptureModeName;
  /** Changes after this position are still needed. */
  after: Position;
  /** An earlier observation found no change up to here. */
  unchangedThrough?: Position;
  /** The lake may hold data up to these positions, which lie past the watermark when a read was not isolated. */
  seen: TimedPosition[];
  /** When a load that is still going on last read the table. Where capture trails, no position may cover that yet. */
  loadedAt?: string;
  /** A load has several ranges to go. The source need not look for changes, and its position may be an old one. */
  isMidLoad?: boolean;
  identity: SourceIdentity;
}

export type HistoryBreak = "expired" | "tracking-restarted" | "table-replaced" | "database-restored";

/** Changes that capture could miss, so that only a verification finds them. */
export interface BlindSpot {
  reason: string;
  verifyEveryMs: number;
  /** For one that a single read has opened, which a verification that began earlier does not close. */
  openedAt?: string;
}

/** A filter as it applies to one table, without its literals. Its columns need not be in the lake. */
export interface AppliedFilter {
  id: string;
  columns: Pick<SourceColumn, "id" | "sqlType" | "collation">[];
}

/** A table as the source has it at one moment. It is plain JSON, so another thread can open it. */
export interface Observation {
  table: ResolvedTable;
  /** Without the excluded ones. */
  columns: SourceColumn[];
  excluded: { id: number; name: string }[];
  /** Left out too, until the operator decides. */
  heldBack?: { id: number; name: string }[];
  key: number[];
  filter?: AppliedFilter;
  isView?: boolean;
  identity: SourceIdentity;
  now: TimedPosition;
  /** Where the source was before any of this was looked at, if its mode can tell. */
  positionBefore?: Position;
  /** Where the changes of a generation that begins now start, unless that is `now`. */
  origin?: Position;
  /** Set when the bookmark no longer holds. */
  broken?: HistoryBreak;
  /** This is not the very database of the bookmark, and nothing can tell whether it continues that one. */
  mayBeCopy?: boolean;
  /** False only when nothing has changed after the bookmark. */
  hasChanges: boolean;
  /** False where nothing records changes, so that only a verification, on every run, finds them. */
  tracksChanges: boolean;
  /** Set where a deleted row leaves no change behind. */
  missesDeletes?: boolean;
  /** Whether its changes can be read in a round, up to the same position as the other tables of its mode. */
  allowsRounds?: boolean;
  /** Of the whole table, whatever its filter. Absent where the source keeps no count, as for a view. */
  estimatedRows?: number;
  /** How long the source keeps changes; absent when it keeps them for ever. */
  retentionMs?: number;
  blindSpot?: BlindSpot;
  /** Moves with the table's definition or its indexes, or the database's date. Absent where none could change a row unseen. */
  alteredAt?: string;
  /** The catalog's, which any `ALTER` or rename moves. Absent where every run compares the whole table. */
  modifyDate?: string;
  /** Grows when this process loses a connection, as it does at a restore. Absent where a fork shows a restore. */
  connectionLosses?: number;
  /** What an operator should know, as whole sentences. */
  notes?: string[];
  /** The id of the column that says when a row's version began, where the source keeps one. */
  periodStart?: number;
  /** Whether a `U` row always replaces an older one. */
  tellsUpdatesFromInserts: boolean;
  /** `_version`, then any fields that the mode adds to change files. */
  captureFields: Field[];
  /** What `Source.open` needs. Only the source reads it. */
  details: unknown;
}

export interface ObserveRequest {
  table: ResolvedTable;
  bookmark?: Bookmark;
  /** A secret, for a position that sums up hashed columns. */
  digestKey?: string;
}

/** Makes the hashes of a column's values from the vectors of its parts. */
export type Hasher = (column: SourceColumn, parts: Vector[], rows: number) => Vector;

export interface Source {
  /** How it hashes, where it has a key. A rewrite hashes what the lake holds in the same way. */
  hash?: Hasher;
  /** Logs in now, so that the next request need not. */
  connect(): Promise<void>;
  list(request: ListRequest): Promise<Listing>;
  /**
   * One answer for each request, in order, from a number of round trips that does not grow with them.
   * It reads these tables' catalog afresh, unless it is given a listing that was taken after the bookmarks were read.
   */
  observe(requests: ObserveRequest[], listing?: Listing): Promise<(Observation | TidemarkError)[]>;
  open(observation: Observation, schema: TableSchema): TableReader;
  /** For tables of one mode. `patienceMs` shortens the wait for a server that is silent. */
  openRound(reads: RoundRead[], patienceMs?: number): Round;
  close(): Promise<void>;
}

export interface RoundRead {
  observation: Observation;
  schema: TableSchema;
  after: Position;
  /** The most, in all pages together. */
  rows: number;
}

/** Windows of several tables that end at one position, from one round trip. */
export interface Round {
  /**
   * Stands in for `TableReader.changes`, for the read with this index. Each call waits for those before it.
   * When one fails or stops early, the later ones fail.
   */
  changes(index: number): TableReader["changes"];
  close(): void;
}

/** The keys above `after`, up to and including `through`. A missing end is open. */
export interface KeyRange {
  after?: Key;
  through?: Key;
}

export interface PageLimit {
  rows: number;
  /** Ends the page early. It is asked before each batch but the first. */
  deadline: Deadline;
}

export interface WindowLimit extends PageLimit {
  /** The most pages to give. `rows` is the most in each. */
  pages: number;
}

export interface Page {
  /** Read once. Throws unless every row that the page covers was delivered. */
  batches: Batches;
  /** Once the batches have ended: where the next page starts, or undefined after the last. */
  cursor(): Key | undefined;
}

export interface ChangeRequest {
  after: Position;
  /** Absent for a window's first page, which ends the window at the source's current position. */
  through?: TimedPosition;
  cursor?: Key;
  /** Changes of other keys are not needed, but may still come. */
  keys?: KeyRange;
  /** What was committed before this time is in the snapshot, and must not come again. */
  committedSince?: string;
}

export interface ChangePage extends Page {
  through: TimedPosition;
}

/** Of a range of keys, in the digests of lib/rows/row-text.ts. */
export interface Checksum {
  /** Changed or not. */
  rows: number;
  /** Over the rows that have not changed. */
  sum: bigint;
  changedKeys: string[];
}

/** Batches hold the fields of the schema that the reader was opened with. A row outside the filter does not exist. */
export interface TableReader {
  /** Up to `count` ascending keys that cut about `rows` rows each off the front of the range. */
  boundaries(range: KeyRange, rows: number, count: number): Promise<Key[]>;
  /** Its batches are lent: each is good until the next is asked for. */
  rows(range: KeyRange, limit: PageLimit): Page;
  /** The rows that the source finds under these keys, however it spells them now. */
  rowsByKey(keys: Key[]): Batches;
  /**
   * Gives `consume` a window's pages in order, from one query, until the window ends, `consume` answers false or the
   * limit is reached. No page may be committed before this has returned, because the last checks come after them all.
   * Batches also hold `_op` and the capture fields, in that order. One key's rows come oldest first.
   */
  changes(request: ChangeRequest, limit: WindowLimit, consume: (page: ChangePage) => Promise<boolean>): Promise<void>;
  /** Whether a row that has not changed since `after` has a value in one of these columns. */
  hasUntrackedValues(columnIds: number[], after: Position): Promise<boolean>;
  /** What all rows that have not changed since `after` hold in these columns, as one row. Undefined unless that is sure to be a constant. */
  sharedValues(columnIds: number[], after: Position): Promise<Batch | undefined>;
  /** Undefined where the source cannot work it out, or more than `mostChanged` keys have changed since `after`. */
  checksum(range: KeyRange, after: Position, mostChanged: number): Promise<Checksum | undefined>;
  /** `Observation.estimatedRows`, as it is now. */
  estimateRows(): Promise<number>;
  /** How many rows of the range have not changed since `after`. Only for a source that `missesDeletes`. */
  countUnchanged(range: KeyRange, after: Position): Promise<number>;
  /** Where a replay from the user's `version` starts: never past `watermark`. Fails with VERSION_UNAVAILABLE. */
  rewind(version: string, watermark: Position): Position;
}
