// Adds, drops and renames the columns of a file without decoding those that it keeps: their pages are copied as they are.
import { type Field, totalRows } from "../core/batch.ts";
import { reserveMemory } from "../core/memory.ts";
import type { Extension, FileRef, WrittenFile } from "../core/parquet.ts";
import { memoryLoan } from "../core/spare-memory.ts";
import type { Store } from "../core/store.ts";
import { plainValues } from "../rows/plain-values.ts";
import { ChunkBuilder } from "./chunk-builder.ts";
import { columnOf, isStoredAsOurs } from "./column-types.ts";
import { type Chunk, encodeFooter, magic, type RowGroup } from "./file-metadata.ts";
import { loadSnappy } from "./page-encoder.ts";
import { locate, unreadable } from "./read-file.ts";
import { StoredFile } from "./stored-file.ts";
import { inLargePieces, uploadWithChecksum } from "./write-file.ts";

const copiedAtOnce = 16 * 1024 * 1024;

export async function extendFile(
  store: Store,
  from: FileRef,
  path: string,
  { kept, added, vectorsOf }: Extension,
): Promise<WrittenFile | undefined> {
  const failed = (error: unknown): never => {
    throw unreadable(from.path, error);
  };
  const [stored] = await Promise.all([StoredFile.open(store, from, "rows").catch(failed), loadSnappy()]);
  const columns = await columnsOf(stored, kept).catch(failed);
  if (columns.length < kept.length) return undefined;
  const rowGroups: RowGroup[] = [];
  let offset = magic.length;

  async function* pagesOf(group: RowGroup): AsyncIterable<Uint8Array[]> {
    const loan = memoryLoan();
    const chunks: Chunk[] = [];
    const builders = added.map((field) => new ChunkBuilder(columnOf(field)));
    for (const [index, reader] of (await stored.readersOf(group, columns, copiedAtOnce, loan.take)).entries()) {
      while (reader.rows < group.rows) {
        const isFirst = reader.rows === 0;
        await reader.advanceTo(reader.rows + 1, reserveMemory);
        const { dictionary, pages, rows } = reader.take();
        yield isFirst ? [dictionary, pages] : [pages];
        // A reader cuts a row group where every column ends a page.
        if (index > 0) continue;
        for (const [column, vector] of vectorsOf(rows).entries())
          builders[column].append(plainValues(added[column], vector, rows));
      }
      if (reader.rows > group.rows || !reader.isAtEnd) throw new Error("its pages are not those that its footer names");
      const chunk = group.chunks[columns[index]];
      chunks.push({ ...chunk, offset });
      offset += chunk.bytes;
    }
    loan.giveBack();
    for (const builder of builders) {
      const { dictionaryPage = new Uint8Array(0), chunk } = builder.finish(offset);
      yield [dictionaryPage, ...builder.takePages()];
      chunks.push(chunk);
      offset += chunk.bytes;
    }
    rowGroups.push({ rows: group.rows, chunks });
  }

  async function* pages(): AsyncIterable<Uint8Array[]> {
    yield [magic];
    try {
      for (const group of stored.metadata.rowGroups) yield* pagesOf(group);
    } catch (error) {
      failed(error);
    }
    yield [encodeFooter({ columns: [...kept, ...added].map(columnOf), rowGroups })];
  }

  return { ...(await uploadWithChecksum(store, path, inLargePieces(pages()))), rows: totalRows(rowGroups) };
}

/** Of those fields whose pages can be copied. */
async function columnsOf({ metadata: { columns } }: StoredFile, fields: Field[]): Promise<number[]> {
  return locate(fields, columns).flatMap((found) =>
    found && isStoredAsOurs(columns[found.column]) ? found.column : [],
  );
}
