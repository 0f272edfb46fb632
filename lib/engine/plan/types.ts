import type { Batch } from "../../core/batch.ts";
import type { Budget } from "../../core/budget.ts";
import type { ErrorReport } from "../../core/errors.ts";
import type { Column, Key } from "../../core/schema.ts";
import type { Observation, Position } from "../../core/source.ts";
import type { Exposure, PendingRange, ReloadReason } from "../../log/manifest.ts";
import type { Postponed } from "../../log/summary.ts";
import type { Tally } from "../events.ts";
import type { Evolution } from "./schema-change.ts";

/** What a run is for. */
export type Goal =
  /** With `now`, an operator has asked, so heavy work does not wait for its hours. */
  | { kind: "sync"; now?: boolean }
  | { kind: "verify"; repair: boolean }
  | { kind: "maintain"; force: boolean }
  | { kind: "rebuild" }
  // These four are only recorded, each as a manifest, so a sync that runs beside one collides with it and yields.
  | { kind: "pause" }
  | { kind: "resume" }
  | { kind: "reload"; purges?: boolean }
  | { kind: "replay"; version: string }
  /** For a folder that is no longer synced: carry out its erasure, and hide there what the table, as observed, hides now. */
  | { kind: "hide"; observation?: Observation }
  /** It is only recorded too, and a sync carries it out. */
  | { kind: "erase"; request: ErasureRequest }
  /** Likewise for a folder that is no longer synced. An older one joins the table's own erasure, by its `id`. */
  | { kind: "erase-in-lake"; request: ErasureRequest; id?: string }
  /** One lane's share of a load. */
  | { kind: "ranges" };

/** The keys in the clear, which only this run's memory ever holds. */
export interface ErasureRequest {
  /** The key's columns, for which they were typed. */
  columns: Column[];
  /** Each as one row of those columns' fields, and as text. */
  keys: { batch: Batch; texts: Key }[];
}

/** All that a run knows besides the table's state, as plain data. */
export interface Facts {
  /** The table, as a user would type it. */
  name: string;
  /** Whether the last sync left nothing to do, so that no worker is busy with the table. */
  wasIdle?: boolean;
  /** How long ago the destination's files were last known to be there. */
  filesUncheckedMs?: number;
  /** Why the source or the configuration refuses the table. */
  obstacle?: ErrorReport;
  /** Absent until the source has been observed, and again once another writer has committed. */
  source?: SourceFacts;
  /** What other lanes of this run are working on. */
  claimsInHand?: string[];
  tally: Tally;
}

export interface SourceFacts {
  observation: Observation;
  /** In the middle of a load, the source need not have looked for changes or for its present position. */
  isPartial?: boolean;
  /** The run has committed since, so the changes that the observation tells of may be in the lake already. */
  predatesCommit?: boolean;
  /** Answers to the planner's questions, until the next commit. */
  addedColumns?: "uniform" | "varied" | "unknown";
  /** Of uniform columns, the one row that those with `isFilled` hold. The others are empty. */
  fill?: Batch;
  isEmpty?: boolean;
  replayAfter?: Position;
}

/** A budget as it stands at one moment. */
export type BudgetLeft = Omit<Budget, "deadline" | "bytes"> & { isOutOfTime: boolean };

/** A step with a `claim` is taken only under that claim, and only if no other writer has committed meanwhile. */
export type Step = { claim?: string } & (
  | { kind: "observe"; inFull?: boolean }
  | { kind: "check-added-columns"; evolution: Evolution }
  | { kind: "check-emptiness" }
  | { kind: "find-version"; version: string }
  | { kind: "wait"; ms: number }
  | { kind: "begin"; reload?: Reload }
  | { kind: "evolve"; evolution: Evolution; fill?: Batch }
  | { kind: "split" | "read-range"; range: PendingRange; rows: number }
  | { kind: "read-in-lanes"; lanes: number }
  | { kind: "pull"; rows: number; pages: number }
  | { kind: "replay"; after: Position }
  | { kind: "halt" | "pause" | "resume" }
  | { kind: "publish" }
  | { kind: "rebuild" | "check-files" }
  /** `rows` is how many are published. */
  | { kind: "check-row-count" | "find-deletes"; rows: number }
  | { kind: "start-rewrite"; exposure: Exposure; observation: Observation }
  | { kind: "erase"; request: ErasureRequest }
  | { kind: "erase-in-lake"; request: ErasureRequest; id?: string }
  | { kind: "rewrite" }
  /** With nothing published that may stay, the destination goes altogether. */
  | { kind: "purge"; publishedThrough?: number }
  /** With `byChecksum`, the rows are read only if the source's checksum differs from the lake's. */
  | { kind: "verify"; repairs: boolean; byChecksum?: boolean }
  | { kind: "maintain"; force: boolean; onlySmall?: boolean }
);

export interface Reload {
  reason: ReloadReason;
  detail?: string;
  /** Automatic reloads in a row that did not last, this one included. */
  streak: number;
  /** Deletes the older generations once the new one is published. */
  purges: boolean;
}

/** How a run ends. */
export type Ending =
  /** `idleUntilMs`, by the source's clock, is there when nothing is due before then unless the source changes. */
  | { kind: "done"; idleUntilMs?: number; postponed?: Postponed }
  /** Nothing can be read before that work has been done. */
  | { kind: "postponed"; postponed: Postponed }
  /** Out of budget, or others hold the rest. `backlog` is how many workers could usefully go on. */
  | { kind: "unfinished"; backlog: number; isCurrent?: boolean }
  | { kind: "paused" }
  | Refusal;

export type Refusal = { kind: "failed"; error: ErrorReport };

export type Decision = Step | Ending;

export function isEnding(decision: Decision): decision is Ending {
  return ["done", "postponed", "unfinished", "paused", "failed"].includes(decision.kind);
}

export function refuse({ code, message, remedy }: ErrorReport): Refusal {
  return { kind: "failed", error: { code, message, remedy } };
}
