import type { Batch, Batches } from "../core/batch.ts";
import { noDeadline } from "../core/runtime.ts";
import type { ChangeRequest, TableReader } from "../core/source.ts";
import type { ChangeStream } from "../log/change-stream.ts";
import type { DifferenceKind } from "../log/findings.ts";
import { changeFileRef, type TableLake } from "../log/table-lake.ts";
import { RowSet } from "../rows/row-set.ts";
import type { RowShape } from "./row-prints.ts";

/** Keys whose rows differ, perhaps only because the source has moved on. */
export interface Suspects {
  kind: DifferenceKind;
  keys: Batch;
}

const wholeWindow = { rows: 1_000_000, pages: 1_000_000, deadline: noDeadline };

/** Drops the keys that have changed since the lake's watermark: the next sync brings those anyway. */
export async function withoutChanged(
  suspects: Suspects[],
  shape: RowShape,
  reader: TableReader,
  sinceWatermark: ChangeRequest,
  repaired?: Batches,
): Promise<Suspects[]> {
  const known = shape.setOf(suspects.map(({ keys }) => keys));
  const changed = new RowSet(known.size);
  const excuse = async (batches: Batches): Promise<boolean> => {
    for await (const batch of batches) {
      const identities = shape.identify(batch);
      for (let row = 0; row < batch.rows; row++) {
        const member = known.find(identities, row);
        if (member >= 0) changed.add(member);
      }
    }
    return true;
  };
  await reader.changes(sinceWatermark, wholeWindow, (page) => excuse(page.batches));
  if (repaired) await excuse(repaired);
  if (changed.size === 0) return suspects;

  return suspects
    .map(({ kind, keys }) => ({ kind, keys: shape.keysWhere(keys, (it, row) => !changed.has(known.find(it, row))) }))
    .filter(({ keys }) => keys.rows > 0);
}

/** What has reached the log since its `pinned` end without a change at the source to show for it, as rows of keys alone. */
export async function* repairedKeys(lake: TableLake, pinned: ChangeStream, shape: RowShape): Batches {
  const newest = await pinned.refreshed();
  if (newest.last.startsOverAt !== pinned.last.startsOverAt) return;
  const entries = await newest.between(pinned.last.sequence + 1, newest.last.sequence);
  for (const file of entries.flatMap(({ kind, files }) => (kind === "repair" ? files : []))) {
    for await (const keys of lake.parquet.read(lake.store, changeFileRef(lake, file), shape.keyFields)) {
      yield shape.rowsOf(keys);
    }
  }
}
