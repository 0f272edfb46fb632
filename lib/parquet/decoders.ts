import { availableParallelism } from "node:os";
import { type Batch, limits } from "../core/batch.ts";
import { copyRun, totalLength } from "../rows/bytes.ts";
import type { Allocate, ChunkPages } from "./chunk-reader.ts";
import type { CodecPool } from "./codec-pool.ts";
import { batchesOf, decodeRows, type Window } from "./rows-decoder.ts";

/** So many jobs keep a thread busy while the calling thread does one itself. */
const jobsForEachThread = 3;
const mostThreads = 3;

/** Chooses where pages are decoded: on another thread while one has room for more, and otherwise on this one. */
export class Decoders {
  /** The memory in which a thread is shown a job's pages. Only what is touched takes any. */
  private readonly free: SharedArrayBuffer[] = [];
  private unallocated = jobsForEachThread * Math.min(mostThreads, availableParallelism() - 1);

  constructor(
    private readonly pool: CodecPool,
    readonly hasSpareCore: () => boolean,
  ) {}

  /** It has done with the pages by the time that it returns its promise. */
  async decode(parts: ChunkPages[], window: Window, mayUseThread: boolean, allocate?: Allocate): Promise<Batch[]> {
    const bytes = totalLength(parts.flatMap(({ dictionary, pages }) => [dictionary, pages]));
    // The library can give up for good, so it is kept off this thread whatever the others are doing.
    if (parts.some(({ isForeign }) => isForeign)) {
      const memory = new ArrayBuffer(bytes);
      const copies = copiedInto(memory, parts);
      return this.pool("decodeForeignRows", [copies, window], [memory]);
    }
    const shared = mayUseThread && bytes <= limits.batchBytes && this.hasSpareCore() ? this.take() : undefined;
    if (!shared) return batchesOf(decodeRows(parts, window, allocate), window);
    const copies = copiedInto(shared, parts);
    const decoding = this.pool("decodeRows", [copies, window]);
    return batchesOf(await decoding.finally(() => this.free.push(shared)), window);
  }

  /** Starts a thread, if there is a core for one. A failure is met again by the read. */
  warmUp(): void {
    const nothing = { types: [], offset: 0, rows: 0, batchRows: 0 };
    if (this.hasSpareCore()) this.pool("decodeRows", [[], nothing]).catch(() => {});
  }

  private take(): SharedArrayBuffer | undefined {
    if (this.free.length > 0 || this.unallocated === 0) return this.free.pop();
    this.unallocated--;
    return new SharedArrayBuffer(limits.batchBytes);
  }
}

function copiedInto(buffer: ArrayBufferLike, parts: ChunkPages[]): ChunkPages[] {
  const memory = new Uint8Array(buffer);
  let end = 0;
  function copy(bytes: Uint8Array): Uint8Array {
    copyRun(bytes, memory, end);
    end += bytes.length;
    return memory.subarray(end - bytes.length, end);
  }
  return parts.map((part) => ({ ...part, dictionary: copy(part.dictionary), pages: copy(part.pages) }));
}
