import { setImmediate } from "node:timers/promises";
import { type Batch, type Batches, type Field, limits, type Ownership } from "../core/batch.ts";
import { memoryLoan } from "../core/spare-memory.ts";
import { totalLength } from "../rows/bytes.ts";
import { fixedWidth } from "../rows/cells.ts";
import type { Decoders } from "./decoders.ts";
import { type Excerpt, type ExcerptSize, excerptsOf, within } from "./excerpts.ts";
import type { RowGroup } from "./file-metadata.ts";
import { gathered } from "./gathering.ts";
import type { Window } from "./rows-decoder.ts";
import type { StoredFile } from "./stored-file.ts";

export interface ReadContext {
  decoders: Decoders;
  /** About how much to fetch, and to decode, at a time. */
  shareBytes(): number;
  /** Whether this is the only read. */
  alone(): boolean;
}

/** A wanted field that the file has. */
export type Found = Field & { column: number };

/** A row group, or those of its rows that are `picked`, counted from its first. */
export interface Part {
  group: RowGroup;
  picked?: Int32Array;
  ownership?: Ownership;
}

/** Uncompressed. Less is decoded before a thread has started. */
const heavyBytes = 16 * 1024 * 1024;
/** With fewer than one row in so many, what is decoded takes little memory, so much can be under way. */
const scatteredBelow = 8;
const scatteredAhead = 8;

/** How a part is best read, going by the footer. */
interface Plan extends Part, Pick<Window, "types" | "batchRows"> {
  columns: number[];
  wanted: { from: number; to: number };
  decodedRowBytes: number;
  enough: ExcerptSize;
  isHeavy: boolean;
  usesThreads: boolean;
  isScattered: boolean;
}

/** Of at least one field, in batches of at most `batchRows`. */
export function readRowGroup(
  context: ReadContext,
  stored: StoredFile,
  part: Part,
  found: Found[],
  batchRows: number,
): Batches {
  const plan = planOf(context, part, found, batchRows);
  const batches = decoded(context, stored, plan);
  return plan.isScattered ? gathered(batches, batchRows) : batches;
}

function planOf({ decoders }: ReadContext, part: Part, found: Found[], batchRows: number): Plan {
  const { group, picked } = part;
  const variable = found.filter(({ type }) => type === "string" || type === "binary");
  const variableBytes = variable.reduce((sum, { column }) => sum + group.chunks[column].valueBytes, 0);
  const decodedRowBytes = rowBytes(found) + Math.max(0, variableBytes / group.rows);
  const wanted = { from: picked?.[0] ?? 0, to: picked ? picked[picked.length - 1] + 1 : group.rows };
  const pageBytes = found.reduce((sum, { column }) => sum + group.chunks[column].uncompressedBytes, 0);
  const isHeavy = (pageBytes / group.rows) * (wanted.to - wanted.from) > heavyBytes;
  const usesThreads = isHeavy && decoders.hasSpareCore();
  const isScattered = picked !== undefined && picked.length * scatteredBelow < wanted.to - wanted.from;
  const enough = isScattered
    ? { pageBytes: limits.batchBytes, rows: (scatteredBelow * limits.batchBytes) / decodedRowBytes }
    : { pageBytes: limits.batchBytes / 2, rows: Math.min(batchRows, limits.batchBytes / 2 / decodedRowBytes) };
  const [types, columns] = [found.map(({ type }) => type), found.map(({ column }) => column)];
  return { ...part, types, columns, batchRows, wanted, decodedRowBytes, enough, isHeavy, usesThreads, isScattered };
}

async function* decoded(context: ReadContext, stored: StoredFile, plan: Plan): Batches {
  const { decoders, shareBytes } = context;
  const [loan, lent] = [memoryLoan(), memoryLoan()];
  const allocate = plan.ownership === "lent" && !plan.usesThreads ? lent.take : undefined;
  const readers = await stored.readersOf(plan.group, plan.columns, shareBytes(), loan.take);
  const ahead: Promise<Batch[]>[] = [];
  for await (const excerpt of excerptsOf(readers, plan.group.rows, plan.wanted, plan.enough)) {
    for (const window of windowsOf(excerpt, plan, shareBytes())) {
      const decoding = decoders.decode(excerpt.parts, window, plan.usesThreads, allocate);
      // Its failure is met when its turn comes.
      decoding.catch(() => {});
      ahead.push(decoding);
      // Threads, lanes too, are heard from only between turns of the event loop.
      if (plan.isHeavy) await setImmediate();
      while (ahead.length > mostAhead(context, plan, excerpt, window)) {
        // It lets go of each batch as it leaves.
        for (const batches = await (ahead.shift() as Promise<Batch[]>); batches.length > 0; )
          yield batches.shift() as Batch;
      }
      lent.giveBack();
    }
  }
  // Not after a failure, when a request may still be filling it.
  loan.giveBack();
  for (const decoding of ahead) yield* await decoding;
}

/** Each window decompresses its pages again, so one that is smaller than they are would save nothing. */
function windowsOf(
  excerpt: Excerpt,
  { picked, types, batchRows, decodedRowBytes }: Plan,
  shareBytes: number,
): Window[] {
  const kept = picked && within(picked, excerpt.first, excerpt.rows);
  const count = kept?.length ?? excerpt.rows;
  const windowBytes = Math.max(shareBytes, 2 * totalLength(excerpt.parts.map(({ pages }) => pages)));
  const windowRows = Math.ceil(count / Math.ceil((count * decodedRowBytes) / windowBytes));
  const windows: Window[] = [];
  for (let start = 0; start < count; start += windowRows) {
    const end = Math.min(start + windowRows, count);
    const [offset, rows] = kept ? [kept[start], kept[end - 1] + 1 - kept[start]] : [start, end - start];
    windows.push({
      types,
      offset,
      rows,
      batchRows,
      picked: kept && rows > end - start ? within(kept, offset, rows) : undefined,
    });
  }
  return windows;
}

/** A thread decodes some rows while the caller works on those before, if memory allows. */
function mostAhead({ alone }: ReadContext, plan: Plan, { pageBytes }: Excerpt, { picked, rows }: Window): number {
  const isLarge = Math.max(pageBytes, (picked?.length ?? rows) * plan.decodedRowBytes) > 2 * limits.batchBytes;
  if (!plan.usesThreads || isLarge) return 0;
  return plan.isScattered ? scatteredAhead : Number(alone());
}

/** Without the bytes of strings and binary, but with their offsets. */
export function rowBytes(fields: Field[]): number {
  return fields.reduce((sum, { type }) => sum + (fixedWidth(type) ?? (type === "boolean" ? 1 : 4)), 0);
}
