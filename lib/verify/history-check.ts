// Holds a history table's current versions against the current table, which a verification holds against the source.

import type { Deadline, Runtime } from "../core/runtime.ts";
import { tableFields } from "../core/schema.ts";
import type { Destination, PinnedFile } from "../destinations/destination.ts";
import type { ChangeStream } from "../log/change-stream.ts";
import type { Findings } from "../log/findings.ts";
import { newSeed } from "../rows/fingerprints.ts";
import { RowSum } from "../rows/row-sum.ts";

/** `behind` says that a sync has yet to bring it up to the current table. */
export type HistoryVerdict = NonNullable<Findings["history"]>;

/** The rows of one table are added up and those of the other taken away, so their order does not matter. */
export interface HistoryCheck {
  /** The manifest that both show. */
  sequence: number;
  seed: number;
  files: { pinned: PinnedFile; sign: number }[];
  /** As a `RowSum` saves them. */
  sums: number[];
}

export interface BothTables {
  current: Destination;
  history: Destination;
  changes: ChangeStream;
}

export async function startHistoryCheck(tables: BothTables, runtime: Runtime): Promise<HistoryCheck | HistoryVerdict> {
  const { changes } = tables;
  const [current, history] = await Promise.all([tables.current.pin(changes), tables.history.pin(changes)]);
  if (!current || history?.publishedThrough !== current.publishedThrough) return "behind";
  if (history.alteredFiles > 0) return "differs";
  return {
    sequence: current.publishedThrough,
    seed: newSeed(runtime),
    files: [
      ...current.files.map((pinned) => ({ pinned, sign: 1 })),
      ...history.files.map((pinned) => ({ pinned, sign: -1 })),
    ],
    sums: [0, 0, 0],
  };
}

/** Reads at least one file. What the deadline leaves comes back, and can be saved. */
export async function continueHistoryCheck(
  { current, history, changes }: BothTables,
  check: HistoryCheck,
  deadline: Deadline,
): Promise<HistoryCheck | HistoryVerdict> {
  const fields = tableFields((await changes.at(check.sequence)).schema);
  const sum = new RowSum(fields, check.seed, check.sums);
  for (const [index, { pinned, sign }] of check.files.entries()) {
    if (index > 0 && deadline.passed()) return { ...check, files: check.files.slice(index), sums: sum.saved() };
    await sum.addFile(sign, (sign > 0 ? current : history).open(pinned));
  }
  return sum.isZero ? "equal" : "differs";
}
