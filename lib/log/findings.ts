// What a verification finds, as the lake keeps it.
import type { Position } from "../core/source.ts";

export type DifferenceKind = "missing" | "extra" | "different";

export interface Findings extends Record<DifferenceKind, number> {
  /** Source rows verified so far. */
  rows: number;
  /** Rows that differ because they have changed since the last sync. */
  pending: number;
  /** Data files that are not the ones that the Delta log names. */
  alteredFiles: number;
  /** Of the history table's current versions, where one is kept. */
  history?: "equal" | "differs" | "behind";
  /** Of a table with no key, whose rows cannot be told apart, and so are not counted by kind. */
  differsAsWhole?: { lakeRows: number };
  samples: Record<DifferenceKind, Record<string, string>[]>;
}

export interface VerificationResult extends Omit<Findings, "samples"> {
  outcome: "equal" | "differs" | "repaired";
  at: string;
  /** The manifest whose rows were verified. */
  sequence: number;
  /** The table's, when the verification ended. While it stays, the `pending` rows are still to come. */
  watermark?: Position;
  /** Row values, so they are in the table's `work` folder alone, which a purge and a removal reach. */
  samples?: Findings["samples"];
}
