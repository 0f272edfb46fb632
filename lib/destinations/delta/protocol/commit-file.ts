import * as z from "zod";
import { checksumOf } from "../../../log/sealed-json.ts";
import { type Action, actionsBetween, feedActions, parseActions } from "./actions.ts";
import type { CommitOperation, DeltaTable, FeedFile, Tombstone } from "./table.ts";

/** The actions of a commit that is not ours are those that could be made out. */
export type Commit = { actions: Action[] } & (
  | { kind: "ours"; atMs: number; operation: string; tableChecksum: string }
  | { kind: "foreign" | "damaged" }
);

const engineInfo = "Tidemark";

/** Whether readers or later writers rely on a checkpoint at the very version of such a commit. */
export function needsCheckpoint(operation: string): boolean {
  return !["MERGE", "REPLACE TABLE", "OPTIMIZE"].includes(operation);
}

export function encodeCommit(
  before: Partial<DeltaTable> | undefined,
  after: DeltaTable,
  { operation, atMs, feed }: { operation: CommitOperation; atMs: number; feed?: FeedFile[] },
): Uint8Array {
  // Where a commit names no feed file, readers of the feed take its other files for changes unless told otherwise.
  const dataChange = operation !== "OPTIMIZE" && feed?.length !== 0;
  const actions = [...actionsBetween(before, after, { atMs, dataChange }), ...feedActions(feed ?? [])];
  const info = { timestamp: atMs, operation, operationParameters: {}, engineInfo, tableChecksum: tableChecksum(after) };
  return jsonLines([{ commitInfo: { ...info, checksum: checksumOf([info, actions]) } }, ...actions]);
}

export function decodeCommit(content: Uint8Array): Commit {
  const [first, ...rest] = parseJsonLines(content);
  const actions = parseActions([first, ...rest]);
  const { checksum, ...info } = opening.safeParse(first).data?.commitInfo ?? {};
  if (checksum === checksumOf([info, rest])) {
    return {
      kind: "ours",
      actions,
      atMs: Number(info.timestamp),
      operation: String(info.operation),
      tableChecksum: String(info.tableChecksum),
    };
  }
  const isForeign = info.engineInfo !== engineInfo && ![first, ...rest].includes(undefined);
  return { kind: isForeign ? "foreign" : "damaged", actions };
}

export function removalsIn({ actions }: Commit): Tombstone[] {
  return actions.flatMap(({ remove }) => remove ?? []);
}

/** A line that is not JSON comes back as undefined. */
export function parseJsonLines(content: Uint8Array): unknown[] {
  const lines = Buffer.from(content).toString().trimEnd().split("\n");
  return lines.map((line) => {
    try {
      return JSON.parse(line);
    } catch {
      return undefined;
    }
  });
}

/** Each commit states this of the table that it leads to, which exposes a damaged checkpoint or a swapped commit. */
export function tableChecksum(table: DeltaTable): string {
  const actions = actionsBetween(undefined, table, { atMs: 0, dataChange: false });
  return checksumOf(actions.map((action) => JSON.stringify(action)).sort());
}

const opening = z.object({ commitInfo: z.record(z.string(), z.unknown()) });

function jsonLines(records: object[]): Uint8Array {
  return Buffer.from(records.map((record) => `${JSON.stringify(record)}\n`).join(""));
}
