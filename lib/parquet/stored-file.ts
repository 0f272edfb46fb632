import pLimit from "p-limit";
import type { FileRef } from "../core/parquet.ts";
import { fileMissing, type Store } from "../core/store.ts";
import { type Allocate, ChunkReader } from "./chunk-reader.ts";
import { type Chunk, type FileMetadata, footerBytes, parseFooter, type RowGroup } from "./file-metadata.ts";

/** A file up to this size is fetched whole, in the request for its footer. */
const smallFileBytes = 1024 * 1024;
const likelyFooterBytes = 64 * 1024;
/** Fetching this much more is cheaper than another request. */
const cheapBytes = 64 * 1024;
const requestBytes = 8 * 1024 * 1024;

/** A Parquet file in a store, of which only the footer has been fetched. */
export class StoredFile {
  static async open(store: Store, file: FileRef, purpose: "footer" | "rows"): Promise<StoredFile> {
    const fetchTail = (bytes: number) => fetchRange(store, file, file.bytes - bytes, bytes);
    const whole = purpose === "rows" && file.bytes <= smallFileBytes;
    let tail = await fetchTail(whole ? file.bytes : Math.min(file.bytes, likelyFooterBytes));
    if (footerBytes(tail) > tail.length) tail = await fetchTail(footerBytes(tail));
    return new StoredFile(store, file, tail, parseFooter(tail));
  }

  private readonly requests = pLimit(6);

  private constructor(
    private readonly store: Store,
    private readonly file: FileRef,
    private readonly tail: Uint8Array,
    readonly metadata: FileMetadata,
  ) {}

  /** Fetches the same share of each column's chunk, about `budgetBytes` in all, with one request for whole neighbours. */
  async readersOf(group: RowGroup, columns: number[], budgetBytes: number, allocate: Allocate): Promise<ChunkReader[]> {
    const chunks = columns.map((column) => group.chunks[column]);
    const share = budgetBytes / chunks.reduce((sum, { bytes }) => sum + bytes, 1);
    const fetchBytes = ({ bytes }: Chunk) => Math.min(requestBytes, Math.max(cheapBytes, Math.ceil(bytes * share)));
    const isWhole = (chunk: Chunk) => chunk.bytes <= fetchBytes(chunk) || this.isInTail(chunk.offset);
    const spans = spansOver(chunks.filter(isWhole));
    const contents = Promise.all(spans.map(({ offset, bytes }) => this.fetch(offset, bytes, allocate)));
    const source = { fetch: this.fetch, allocate };
    return Promise.all(
      chunks.map(async (chunk, index) => {
        const reader = new ChunkReader(this.metadata.columns[columns[index]], chunk, source, fetchBytes(chunk));
        if (!isWhole(chunk)) return reader.start();
        const span = spans.findLastIndex(({ offset }) => offset <= chunk.offset);
        return reader.start(
          (await contents)[span].subarray(chunk.offset - spans[span].offset).subarray(0, chunk.bytes),
        );
      }),
    );
  }

  private readonly fetch = async (offset: number, bytes: number, allocate: Allocate): Promise<Uint8Array> => {
    expectInside(this.file, offset, bytes);
    if (this.isInTail(offset)) return this.tail.subarray(offset - this.file.bytes).subarray(0, bytes);
    return this.requests(() => fetchRange(this.store, this.file, offset, bytes, allocate(bytes)));
  };

  private isInTail(offset: number): boolean {
    return offset >= this.file.bytes - this.tail.length;
  }
}

interface Span {
  offset: number;
  bytes: number;
}

function spansOver(ranges: Span[]): Span[] {
  const spans: Span[] = [];
  for (const { offset, bytes } of ranges.toSorted((a, b) => a.offset - b.offset)) {
    const last = spans.at(-1);
    if (last && offset <= last.offset + last.bytes + cheapBytes && last.bytes < requestBytes) {
      last.bytes = Math.max(last.bytes, offset + bytes - last.offset);
    } else {
      spans.push({ offset, bytes });
    }
  }
  return spans;
}

async function fetchRange(
  store: Store,
  file: FileRef,
  offset: number,
  bytes: number,
  into?: Uint8Array,
): Promise<Uint8Array> {
  expectInside(file, offset, bytes);
  const content = await store.read(file.path, { offset, bytes, into });
  if (!content) throw fileMissing(file.path);
  if (content.length !== bytes) throw new Error(`it is shorter than the ${file.bytes} bytes that were written`);
  return content;
}

function expectInside(file: FileRef, offset: number, bytes: number): void {
  if (!(offset >= 0 && bytes >= 0 && offset + bytes <= file.bytes)) throw new Error("its footer points outside it");
}
