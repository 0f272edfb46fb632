import { type Column, isStoredAsOurs } from "./column-types.ts";
import { type Chunk, snappy } from "./file-metadata.ts";
import { encodings, type PageHeader, pageHeader, pageTypes } from "./thrift.ts";

/** Enough for any page header, even with statistics in it. */
const headerBytes = 16 * 1024;

export type Allocate = (bytes: number) => Uint8Array;

export interface ChunkSource {
  /** It may answer with the memory that it is offered. */
  fetch(offset: number, bytes: number, offer: Allocate): Promise<Uint8Array>;
  allocate: Allocate;
}

export interface PageFacts {
  isDictionary: boolean;
  /** Undefined for a kind of page that Tidemark does not write. */
  holds?: "plain" | "indexes";
  /** For a dictionary, its entries. */
  values: number;
  /** Of its body, counted from its header. */
  start: number;
  end: number;
  uncompressedBytes: number;
}

/** Some data pages of a chunk, and its dictionary page, which may be empty. */
export interface ChunkPages {
  column: Column;
  chunk: Chunk;
  dictionary: Uint8Array;
  pages: Uint8Array;
  rows: number;
  /** What the headers say: of the dictionary, if there is one, and of each data page. */
  dictionaryFacts?: PageFacts;
  facts: PageFacts[];
  /** Whether any is of a kind that Tidemark does not write. */
  isForeign: boolean;
}

/** Walks the pages of a column chunk, and fetches more of it only when it has to. */
export class ChunkReader {
  /** In the pages that have been passed. */
  rows = 0;
  private facts: PageFacts[] = [];
  private dictionaryFacts?: PageFacts;
  private isForeign: boolean;
  private dictionary: Uint8Array = new Uint8Array(0);
  /** From `kept` it holds the pages that have been passed, and from `unread` to `end` what follows them. */
  private memory: Uint8Array = new Uint8Array(0);
  private kept = 0;
  private unread = 0;
  private end = 0;
  private fetchedBytes = 0;

  constructor(
    private readonly column: Column,
    private readonly chunk: Chunk,
    private readonly source: ChunkSource,
    private readonly fetchBytes: number,
  ) {
    this.isForeign = chunk.codec !== snappy || !isStoredAsOurs(column);
  }

  /** With the whole chunk, which it leaves as it is, or else with a first fetch. */
  async start(whole?: Uint8Array): Promise<this> {
    if (whole) [this.memory, this.end, this.fetchedBytes] = [whole, whole.length, this.chunk.bytes];
    if (this.lacks(headerBytes)) await this.fill(headerBytes);
    return this;
  }

  /** Passes whole pages until they hold this many rows. `onPage` hears of each one's uncompressed size before it is fetched. */
  async advanceTo(rows: number, onPage: (bytes: number) => void): Promise<void> {
    while (this.rows < rows) {
      if (this.lacks(headerBytes)) await this.fill(headerBytes);
      const page = pageAt(this.memory.subarray(this.unread, this.end));
      onPage(page.uncompressedBytes);
      if (this.lacks(page.end)) await this.fill(page.end);
      this.pass(page);
    }
  }

  private pass(page: PageFacts): void {
    this.unread += page.end;
    if (this.unread > this.end) throw new Error("a page runs past the end of its column");
    this.isForeign ||= !page.holds;
    if (!page.isDictionary) {
      this.rows += page.values;
      this.facts.push(page);
      return;
    }
    if (this.rows > 0) throw new Error("a dictionary follows its values");
    this.dictionaryFacts = page;
    // A copy, because the dictionary outlives the bytes that it was fetched with.
    this.dictionary = new Uint8Array(this.memory.subarray(this.unread - page.end, this.unread));
    this.forget();
  }

  get isAtEnd(): boolean {
    return this.unread === this.end && this.fetchedBytes === this.chunk.bytes;
  }

  /** Drops the pages passed since the last time. */
  forget(): void {
    this.kept = this.unread;
    this.facts = [];
  }

  /** The pages passed since the last time. Good until the reader advances. */
  take(): ChunkPages {
    const { column, chunk, dictionary, dictionaryFacts, facts, isForeign } = this;
    const [pages, rows] = [
      this.memory.subarray(this.kept, this.unread),
      facts.reduce((sum, { values }) => sum + values, 0),
    ];
    this.forget();
    return { column, chunk, dictionary, pages, rows, dictionaryFacts, facts, isForeign };
  }

  private lacks(wanted: number): boolean {
    return wanted > this.end - this.unread && this.fetchedBytes < this.chunk.bytes;
  }

  private async fill(wanted: number): Promise<void> {
    const missing = wanted - (this.end - this.unread);
    const left = this.chunk.bytes - this.fetchedBytes;
    const bytes = Math.min(Math.max(missing + headerBytes, this.fetchBytes), left);
    const held = this.memory.subarray(this.kept, this.end);
    // With room for the pages that the next fetch will find here.
    const needed = held.length + bytes;
    if (needed > this.memory.length)
      this.memory = this.source.allocate(needed + Math.min(this.fetchBytes, left - bytes));
    this.memory.set(held);
    [this.kept, this.unread, this.end] = [0, this.unread - this.kept, needed];
    const room = this.memory.subarray(held.length, needed);
    const content = await this.source.fetch(this.chunk.offset + this.fetchedBytes, bytes, () => room);
    if (content.buffer !== room.buffer) room.set(content);
    this.fetchedBytes += bytes;
  }
}

/** Of the page that these bytes begin with. */
function pageAt(bytes: Uint8Array): PageFacts {
  const { struct: header, length: start } = pageHeader.decode(bytes);
  const { compressed_page_size: storedBytes, uncompressed_page_size: uncompressedBytes } = header;
  const isDictionary = header.type === pageTypes.dictionary;
  const values =
    (header.dictionary_page_header ?? header.data_page_header ?? header.data_page_header_v2)?.num_values ?? 0;
  if (![storedBytes, uncompressedBytes, values].every((count) => Number.isInteger(count) && count >= 0))
    throw new Error("a page header is damaged");
  return { isDictionary, holds: contentOf(header), values, start, end: start + storedBytes, uncompressedBytes };
}

function contentOf({
  type,
  data_page_header: data,
  dictionary_page_header: dictionary,
}: PageHeader): PageFacts["holds"] {
  if (type === pageTypes.dictionary) return dictionary?.encoding === encodings.plain ? "plain" : undefined;
  if (type !== pageTypes.data || data?.definition_level_encoding !== encodings.rle) return undefined;
  return data.encoding === encodings.plain
    ? "plain"
    : data.encoding === encodings.rleDictionary
      ? "indexes"
      : undefined;
}
