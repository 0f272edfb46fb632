import { type Batch, type Batches, totalRows } from "../core/batch.ts";
import { pageDeadline } from "../core/budget.ts";
import { invariant } from "../core/errors.ts";
import type { Key, TableSchema } from "../core/schema.ts";
import type {
  ChangePage,
  ChangeRequest,
  KeyRange,
  Observation,
  Position,
  Source,
  TableReader,
  TimedPosition,
} from "../core/source.ts";
import { changeMaker, discardChangeFiles, writeChangeFile } from "../log/change-file.ts";
import type { LaneControls, LaneWork } from "../log/lane-work.ts";
import type { ChangeFile, Slot } from "../log/manifest.ts";
import type { FilePurpose } from "../log/paths.ts";
import type { TableLake } from "../log/table-lake.ts";
import { ErasedChanges, type ErasedSince } from "./erased-changes.ts";

/** A read from the source into change files. It is plain JSON and commits nothing, so any thread can carry it out. */
export type Extraction = FileTarget & { rows: number } & (
    | { kind: "range"; range: KeyRange; version: Position }
    /** Each later page takes the next slot. */
    | { kind: "changes"; request: ChangeRequest; pages: number; erased?: ErasedSince }
  );

export interface FileTarget extends FilePurpose {
  observation: Observation;
  schema: TableSchema;
}

/** What is compared before and after a read, to tell whether it may be wrong. */
export type Signs = Pick<Observation, "identity" | "alteredAt" | "modifyDate" | "connectionLosses">;

/** One page, written and not yet committed. A page without rows has no file, and the last has no cursor. */
export interface WrittenPage {
  slot: Slot;
  attempt: string;
  startedAtMs: number;
  files: ChangeFile[];
  cursor?: Key;
  through: TimedPosition;
  /** The source as it was before the read. */
  before: Signs;
}

export const extracting: LaneWork<Extraction, WrittenPage[]> = { name: "extract", readsSource: true, run: extract };

/** `changes` is for a window that is part of a round. */
export async function extract(
  source: Source,
  lake: TableLake,
  extraction: Extraction,
  { deadline, onRows, onReadEnded, changes }: LaneControls & { changes?: TableReader["changes"] },
): Promise<WrittenPage[]> {
  const { observation, slot, rows } = extraction;
  const reader = source.open(observation, extraction.schema);
  const limit = { rows, deadline: pageDeadline(lake.runtime, deadline) };
  async function* counted(batches: Batches, asChanges = (batch: Batch) => batch): Batches {
    for await (const batch of batches) {
      onRows?.(batch.rows);
      yield asChanges(batch);
    }
    if (extraction.kind === "range") onReadEnded?.();
  }

  if (extraction.kind === "range") {
    const page = reader.rows(extraction.range, limit);
    const batches = counted(page.batches, changeMaker("S", extraction.version, observation.captureFields));
    return [await writePage(lake, extraction, { ...page, batches, through: observation.now }, extraction.version)];
  }
  const { request, erased: since, schema } = extraction;
  const erased = since && (await ErasedChanges.open(lake, since, schema, observation));
  const pages: WrittenPage[] = [];
  /** A page whose cursor must not be stored. The next one goes on with its batch, and they are committed as one. */
  let open: WrittenPage | undefined;
  async function consume(page: ChangePage): Promise<boolean> {
    const firstOrdinal = totalRows(open?.files ?? []);
    const target = { ...extraction, slot: { ...slot, number: slot.number + pages.length }, firstOrdinal };
    const batches = counted(erased ? erased.filter(page) : page.batches);
    const written = await writePage(lake, target, { ...page, batches });
    const whole = { ...written, files: [...(open?.files ?? []), ...written.files] };
    open = erased?.endsOnErasedKey ? whole : undefined;
    if (!open) pages.push(whole);
    return true;
  }
  try {
    await (changes ?? reader.changes.bind(reader))(request, { ...limit, pages: extraction.pages }, consume);
    while (open) {
      // The round holds the connection. The table drops out of it, and is read by itself.
      invariant(!changes, "a round's read does not end on an erased key");
      await reader.changes({ ...request, through: open.through, cursor: open.cursor }, { ...limit, pages: 1 }, consume);
    }
  } catch (error) {
    await discardChangeFiles(lake, open ? [...pages, open] : pages);
    throw error;
  }
  return pages;
}

export async function writePage(
  lake: TableLake,
  {
    observation: { captureFields, identity, alteredAt, modifyDate, connectionLosses },
    schema,
    generation,
    slot,
    rewrite,
    firstOrdinal,
  }: FileTarget & { firstOrdinal?: number },
  { batches, cursor, through }: ChangePage,
  version = through.position,
): Promise<WrittenPage> {
  const [attempt, startedAtMs] = [lake.runtime.newId(), lake.runtime.nowMs()];
  const spec = { generation, version, slot, rewrite, attempt, schema, captureFields, firstOrdinal };
  const files = await writeChangeFile(lake, spec, batches);
  return {
    slot,
    attempt,
    startedAtMs,
    files,
    cursor: cursor(),
    through,
    before: { identity, alteredAt, modifyDate, connectionLosses },
  };
}
