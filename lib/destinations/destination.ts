import type { Batch, Field, Ownership } from "../core/batch.ts";
import type { Budget, Done, Unfinished } from "../core/budget.ts";
import type { ChangeStream } from "../log/change-stream.ts";
import type { KeyBounds } from "../rows/key-bounds.ts";
import type { RowSet } from "../rows/row-set.ts";

/**
 * What readers query: one table, made from its change stream alone. An instance serves one run.
 * Whatever the deadline, each call makes some progress, and any worker's next call goes on from there.
 */
export interface Destination {
  /** The history table that it also keeps, for a verification to hold against the current one. */
  history?: Destination;
  /** Starts the reads that `publish` begins with, so that they overlap the source's. Never rejects. */
  prefetch(changes: ChangeStream): Promise<void>;
  /** After `prefetch`, also fetches the small files that changes with keys in these bounds may replace rows of. Never rejects. */
  prefetchRows(bounds: (KeyBounds | undefined)[]): Promise<void>;
  /** Brings the table up to `changes.through`. Readers see all of that or none of it. */
  publish(changes: ChangeStream, budget: Budget): Promise<Publication>;
  /** Makes the table again, whatever state it is in. If that is unfinished, `publish` goes on with it. */
  rebuild(changes: ChangeStream, budget: Budget): Promise<Publication>;
  /** Deletes all but the current rows, if `changes.awaitsPurge`. The table has started over by then. */
  purge(changes: ChangeStream, budget: Budget): Promise<Done | Unfinished>;
  /** Deletes the table, with all its versions. */
  delete(budget: Budget): Promise<Done | Unfinished>;
  /**
   * Does what is due, or with `force` all that can be done. The change files are left to `sweep` in lib/log.
   * `onlySmall` follows a publication that has found the work small.
   */
  maintain(
    changes: ChangeStream,
    budget: Budget,
    options: { force: boolean; onlySmall?: boolean },
  ): Promise<Maintenance>;
  /** Fails with DELTA_LOG_DAMAGED when a file that readers need is missing. */
  checkFiles(): Promise<void>;
  /** The current version, for verification. Undefined while the table does not hold the newest generation. */
  pin(changes: ChangeStream): Promise<PinnedVersion | undefined>;
  /** Also opens a file that another run has pinned and saved. */
  open(file: PinnedFile): PinnedFileReader;
}

/** What readers see. */
export interface Contents {
  /** The newest manifest that the table shows, or 0. */
  publishedThrough: number;
  /** Absent while there is no table, as under CDC without a key. */
  version?: number;
  rows: number;
  files: number;
  /** Of the history table, where one is kept. Its rows are versions. */
  history?: { publishedThrough: number; version: number; rows: number };
  /** The newest manifests at which an update or a delete of a text key found no row to replace. */
  unmatchedUpdateAt?: number;
  unmatchedDeleteAt?: number;
}

export interface MaintenanceDue {
  isMaintenanceDue: boolean;
  /** All that is due is a compaction of a few small files. */
  isMaintenanceSmall?: boolean;
}

export interface Published extends Contents, MaintenanceDue {
  kind: "published";
}

/** `pending` is what a trial has found to do besides publishing new changes, in words. */
export type Publication = Published | (Unfinished & Contents & { pending?: string });

export type Maintenance = (Done | Unfinished) & {
  /** For `sweep`, which must keep what the table could be rebuilt from. */
  publishedThrough: number;
  filesCompacted: number;
  filesVacuumed: number;
  logFilesExpired: number;
};

/** Plain data, which can be saved as JSON. */
export interface PinnedVersion {
  publishedThrough: number;
  files: PinnedFile[];
  /** How many of them are not as the destination wrote them. */
  alteredFiles: number;
}

/** Its other members are the destination's own. */
export interface PinnedFile {
  file: { rows: number; keyBounds?: KeyBounds };
}

export interface PinnedFileReader {
  /** Every row, masked or not. Each batch comes with the number of its first row. */
  rows(fields: Field[], ownership?: Ownership): AsyncIterable<[Batch, number]>;
  /** The rows that are not in the version, or the mask that the file was saved with. */
  mask(): Promise<RowSet>;
  /** The same file with another mask, to be saved. The table itself does not change. */
  withMask(mask: RowSet): Promise<PinnedFile>;
}
