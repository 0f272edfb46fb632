import type { TableFiles } from "../../log/table-lake.ts";
import { type DeltaOptions, deltaTable } from "../delta/delta-table.ts";
import type { Layout } from "../delta/layout.ts";
import type { Destination } from "../destination.ts";
import { DraftContext, type SourceKnowledge } from "./draft-context.ts";
import { type HistoryDraft, newHistoryDraft } from "./history-draft.ts";
import { HistorySteps } from "./history-steps.ts";
import { historySchema, isClosed } from "./periods.ts";

export type HistoryOptions = Pick<DeltaOptions, "deletionVectors" | "keysAtOnce" | "fileTarget" | "lastSeen"> &
  SourceKnowledge;

/** Every version of every row, as a Delta Lake table: a slowly changing dimension of type 2. It pins its current versions. */
export function historyTable(lake: TableFiles, options: HistoryOptions = {}): Destination {
  const { deletionVectors, keysAtOnce, fileTarget, hash, hashKeyId, observation } = options;
  const layout: Layout<HistoryDraft> = {
    schemaOf: historySchema,
    existsFor: ({ schema }) => schema.key.length > 0,
    newDraft: newHistoryDraft,
    steps: (stage, draft, target, job) =>
      new HistorySteps(new DraftContext(stage, draft, target, { ...job, hash, hashKeyId, observation })),
    isPast: isClosed,
  };
  const lastSeen = options.lastSeen && { isIdle: options.lastSeen.isIdle };
  return deltaTable(historyFiles(lake), { deletionVectors, keysAtOnce, fileTarget, lastSeen }, layout);
}

/** The table's part of the lake, with the history table in the place of the current one. */
export function historyFiles(lake: TableFiles): TableFiles {
  const { paths } = lake;
  const [work, heads] = [`${paths.work}/history`, `${paths.heads}/history`];
  return { ...lake, paths: { ...paths, delta: paths.history, work, heads } };
}

/** Files that were only staged count too. */
export async function hasHistoryTable({ store, paths }: TableFiles): Promise<boolean> {
  for await (const _ of store.list(paths.history)) return true;
  return false;
}
