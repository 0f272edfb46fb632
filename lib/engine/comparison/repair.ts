import type { Batch, Batches } from "../../core/batch.ts";
import { noDeadline } from "../../core/runtime.ts";
import type { KeyRange, TableReader } from "../../core/source.ts";
import { changeMaker } from "../../manifest/change-file.ts";
import type { TableState } from "../../manifest/manifest.ts";
import { filterRows } from "../../rows/filter-rows.ts";
import { KeySet } from "../../rows/key-set.ts";
import { type SlotWork, startSlot } from "../extract.ts";
import { planUpheaval } from "../plan.ts";
import type { TableSession } from "../table-session.ts";
import { fillRepair, isSameShape } from "../transitions.ts";
import { type RowShape, rowCount } from "./row-prints.ts";

/** The keys to read again, and the stretch of the source in which they were found to differ. */
export interface Wanted {
  keys: Batch[];
  stretch: KeyRange & { rows: number };
  /** Then a key that a scan does not meet is gone, and need not be looked up. */
  isWholeTable?: boolean;
}

/**
 * Commits what the source now has under these keys as an ordinary batch of changes.
 * False when the table is no longer the one that was compared.
 */
export async function repair(
  session: TableSession,
  compared: TableState,
  shape: RowShape,
  wanted: Wanted,
): Promise<boolean> {
  await session.refresh();
  for (;;) {
    const { state } = session;
    if (!isSameShape(compared, state) || planUpheaval(state, await session.observe(), session.job.settings))
      return false;
    const work = await startSlot(session, { kind: "batch", number: state.nextBatch });
    const files = await work.write(work.observation.now.position, corrections(work, shape, wanted));
    if (await work.commit({ kind: "repair", files }, undefined, fillRepair)) return true;
  }
}

async function* corrections({ start, observation }: SlotWork, shape: RowShape, wanted: Wanted): Batches {
  const { captureFields, now } = observation;
  const reader = observation.read(start.schema);
  const found = new KeySet();
  const notFound = (): Batch[] =>
    wanted.keys.map((keys) => shape.keysWhere(keys, (it, row) => found.find(it, row) < 0));

  async function* updates(batches: Batches): Batches {
    for await (const rows of batches) {
      const identities = shape.identify(rows);
      for (let row = 0; row < rows.rows; row++) found.add(identities, row);
      yield changeMaker("U", now.position, captureFields)(rows);
    }
  }

  const { keys, stretch, isWholeTable } = wanted;
  if (isWholeTable || (stretch.rows > 0 && isWorthScanning(rowCount(keys), stretch.rows))) {
    yield* updates(scanFor(reader, shape, wanted));
  }
  if (!isWholeTable) yield* updates(reader.rowsByKey(notFound().flatMap((some) => shape.keyTexts(some))));
  // The source may have answered in another spelling, and then the lake's spelling has to go.
  for (const gone of notFound()) {
    if (gone.rows > 0) yield changeMaker("D", now.position, captureFields)(shape.rowsOf(gone));
  }
}

// A look-up by key costs about as much as scanning this many rows.
const rowsPerLookup = 50;

export function isWorthScanning(keys: number, rows: number): boolean {
  return keys * rowsPerLookup > rows;
}

const rowsPerScan = 1_000_000;

async function* scanFor(reader: TableReader, shape: RowShape, { keys, stretch }: Wanted): Batches {
  const wanted = shape.setOf(keys);
  let { after } = stretch;
  do {
    const page = reader.rows({ after, through: stretch.through }, { rows: rowsPerScan, deadline: noDeadline });
    for await (const batch of page.batches) {
      const identities = shape.identify(batch);
      const rows = filterRows(shape.fields, batch, (row) => wanted.find(identities, row) >= 0);
      if (rows.rows > 0) yield rows;
    }
    after = page.cursor();
  } while (after);
}
