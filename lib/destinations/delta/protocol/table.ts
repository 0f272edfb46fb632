import type { Field } from "../../../core/batch.ts";
import type { KeyBounds } from "../../../rows/key-bounds.ts";

/** Everything that a Delta log says about one version of a table. */
export interface DeltaTable {
  id: string;
  createdAtMs: number;
  schemaString: string;
  /** Whether they are in use. The protocol can list the feature while they are not. */
  deletionVectors: boolean;
  features: Features;
  settings: Settings;
  progress: Progress;
  files: DataFile[];
}

/** One version of a Delta table. */
export interface Snapshot extends DeltaTable {
  version: number;
  /** Of its commit. */
  atMs: number;
  operation: string;
  /** The newest one, as far as is known. */
  checkpoint?: Hint;
  /** Whether this very version must get a checkpoint before anything is committed on top of it. */
  needsCheckpoint: boolean;
  /** What the commits after that checkpoint have removed, newest first, if all of them were at hand. */
  removedSince?: Tombstone[];
}

/** What a commit builds on: a snapshot, or as much as is known of a table that is new or damaged. */
export type Base = Partial<Snapshot> & Pick<Snapshot, "version">;

/** What `_last_checkpoint` says. */
export interface Hint {
  version: number;
  /** How many actions the checkpoint holds. */
  size: number;
}

export type CommitOperation =
  "MERGE" | "REPLACE TABLE" | "OPTIMIZE" | "PURGE" | `BARRIER ${1 | 2 | 3}` | "DROP FEATURE" | "SET TBLPROPERTIES";

/** The table features that the protocol lists. */
export interface Features {
  reader: string[];
  writer: string[];
}

/** Table properties that one version hands on to the next. */
export interface Settings {
  /** How often the table has been purged. */
  purges?: number;
  /** The version that last dropped a feature, while the log reaches back before it. */
  protectedBefore?: number;
  tombstoneHours?: number;
  /** Whether each commit has a change data feed. The protocol lists the feature from the first that had. */
  changeFeed?: true;
}

/** Manifest sequences, or 0 for none. Each is a `txn` action, so it moves with the rows and outlives checkpoints. */
export interface Progress {
  publishedThrough: number;
  /** Not a sequence: it tells that manifest from another of its number, as after the manifests were deleted. */
  publishedAttempt: number;
  /** The newest manifests at which an update or a delete of a text key found no row to replace. */
  unmatchedUpdateAt: number;
  unmatchedDeleteAt: number;
  /** Not a sequence: how many erasures it shows. */
  erasures?: number;
  /** Not sequences, and only in a history table: the source's times of the first and the last read that it shows. */
  firstReadAtMs?: number;
  lastReadAtMs?: number;
}

export const noProgress: Progress = {
  publishedThrough: 0,
  publishedAttempt: 0,
  unmatchedUpdateAt: 0,
  unmatchedDeleteAt: 0,
};

export interface DataFile {
  /** Relative to the Delta table's folder, or to the table's `changes` folder while `isChangeFile`. */
  path: string;
  /** Set in a draft until the file's rows are brought into the Delta table's folder. */
  isChangeFile?: boolean;
  /** Of a change file, unless format 1 wrote it. */
  crc32?: number;
  bytes: number;
  /** Masked rows included. */
  rows: number;
  modifiedAtMs: number;
  stats: string;
  keyBounds?: KeyBounds;
  /** How often its rows were regrouped by key. Absent for a snapshot range, which the source cut by key. */
  level?: number;
  deletionVector?: DeletionVector;
}

/** What the protocol calls a change data file. It belongs to one commit, and to no version's rows. */
export type FeedFile = Pick<DataFile, "path" | "bytes">;

/** What is read back of a `remove` action. */
export interface Tombstone extends Pick<DataFile, "path" | "deletionVector"> {
  deletionTimestamp?: number;
}

/** The protocol's descriptor. */
export interface DeletionVector {
  storageType: string;
  pathOrInlineDv: string;
  offset?: number;
  sizeInBytes: number;
  cardinality: number;
}

export function maskedRows(file: DataFile): number {
  return file.deletionVector?.cardinality ?? 0;
}

export function liveRows(file: DataFile): number {
  return file.rows - maskedRows(file);
}

export function totalLiveRows(files: DataFile[]): number {
  return files.reduce((sum, file) => sum + liveRows(file), 0);
}

/** What the protocol calls a logical file: a data file together with its deletion vector. */
export function logicalId({ path, deletionVector }: Pick<DataFile, "path" | "deletionVector">): string {
  return deletionVector ? `${path} ${deletionVector.pathOrInlineDv}@${deletionVector.offset}` : path;
}

export function schemaStringOf(fields: Field[]): string {
  const columns = fields.map(({ name, type }) => ({ name, type, nullable: true, metadata: {} }));
  return JSON.stringify({ type: "struct", fields: columns });
}

export function replacing(files: DataFile[], old: DataFile[], fresh: DataFile[]): DataFile[] {
  const gone = new Set(old.map(({ path }) => path));
  return [...files.filter(({ path }) => !gone.has(path)), ...fresh];
}
