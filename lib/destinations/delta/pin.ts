import type { ChangeStream } from "../../log/change-stream.ts";
import type { TableFiles } from "../../log/table-lake.ts";
import type { PinnedFile, PinnedFileReader, PinnedVersion } from "../destination.ts";
import { asStored, readMask, readRows } from "./data-files.ts";
import type { Layout } from "./layout.ts";
import { openLatest } from "./log/snapshot.ts";
import { decodeFrame, encodeFrame, framingBytes } from "./protocol/deletion-vector.ts";
import type { DataFile } from "./protocol/table.ts";

interface PinnedDataFile extends PinnedFile {
  file: DataFile;
  /** The mask that it was saved with, as a deletion vector in base64. */
  accounted?: { frame: string; cardinality: number };
}

export async function pin(lake: TableFiles, changes: ChangeStream, layout: Layout): Promise<PinnedVersion | undefined> {
  const snapshot = await openLatest(lake);
  if (!snapshot || snapshot.progress.publishedThrough < changes.last.startsOverAt) return undefined;
  const files = await asStored(lake, snapshot.files);
  return {
    publishedThrough: snapshot.progress.publishedThrough,
    // Statistics hold values, which a purge would not find where this is saved.
    files: files.filter((file) => !layout.isPast(file)).map((file) => ({ file: { ...file, stats: "" } })),
    alteredFiles: files.filter((file, index) => file !== snapshot.files[index]).length,
  };
}

export function openPinned(lake: TableFiles, pinned: PinnedFile): PinnedFileReader {
  const { file, accounted } = pinned as PinnedDataFile;
  return {
    rows: (fields, ownership) => readRows(lake, file, fields, ownership),
    async mask() {
      if (!accounted) return readMask(lake, file);
      const frame = Buffer.from(accounted.frame, "base64");
      const vector = { sizeInBytes: frame.length - framingBytes, cardinality: accounted.cardinality };
      return (await decodeFrame(frame, vector, file.rows)) ?? readMask(lake, file);
    },
    async withMask(mask): Promise<PinnedDataFile> {
      const frame = Buffer.from(await encodeFrame(mask)).toString("base64");
      return { file, accounted: { frame, cardinality: mask.size } };
    },
  };
}
