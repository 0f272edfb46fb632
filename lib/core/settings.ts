import type { Filter } from "./filter.ts";
import type { Hours } from "./hours.ts";

export const captureModes = [
  "change-tracking",
  "cdc",
  "temporal",
  "rowversion",
  "trigger",
  "timestamp",
  "compare",
] as const;

export type CaptureModeName = (typeof captureModes)[number];

/** One table's configuration, after patterns and defaults are applied. */
export interface TableSettings {
  mode: CaptureModeName;
  /** The only columns that are selected beside the key. The resolver puts all others in `exclude`. */
  include?: string[];
  /** Columns that are never selected. */
  exclude: string[];
  /** Columns that reach the lake as a keyed hash. */
  hash: string[];
  /** Names on those two lists that the table lacks. The lake may hold them from before they were dropped. */
  absent?: { name: string; isHashed: boolean }[];
  hashKeyId?: string;
  /** Where the source hides anything: the only columns that are selected, whatever the table gains during a run. */
  letIn?: { id: number; name: string }[];
  /** Only these rows reach the lake. */
  where?: Filter;
  /** The names that are in force, by column id, and since when. */
  rename?: { names: { id: number; as: string }[]; atMs: number };
  /** The rows in one snapshot range or one page of changes. */
  rangeRows: number;
  /** Undefined keeps the profile that the Delta table has. */
  deletionVectors: boolean | undefined;
  /** Whether the Delta table has a change data feed. Undefined leaves it as it is. */
  changeFeed: boolean | undefined;
  /** Whether a history table is kept too. */
  history?: boolean;
  /** Filters that the user accepts although the login then sees other data than the table holds. */
  accept: ("row-level-security" | "masking")[];
  /** How long to leave the table alone after a sync. */
  everyMs?: number;
  /** Its source's: when heavy work may start unasked. */
  heavyWork?: Hours;
  /** How often to compare with the source and repair, where the user asks for that. */
  verifyEveryMs?: number;
  /** How long to keep the change files of a superseded generation; for ever unless set. */
  keepGenerationsMs?: number;
  /** Names the key of a table or view that has no primary key. */
  key?: string[];
  /** `timestamp`: the modified-date column, and how far back each read reaches for late commits. */
  column?: string;
  overlapMs?: number;
  /** `cdc`: also write the row as it was before each update. */
  beforeImages?: boolean;
  /** `change-tracking`: also write `_changed_columns`. */
  changedColumns?: boolean;
}

/** What work on the lake alone needs. It names no columns, so it is no way to read the source. */
export type LakeSettings = Pick<TableSettings, "deletionVectors" | "changeFeed" | "history" | "keepGenerationsMs">;

export const defaultTableSettings: TableSettings = {
  mode: "change-tracking",
  exclude: [],
  hash: [],
  rangeRows: 1_000_000,
  deletionVectors: true,
  changeFeed: false,
  accept: [],
};
