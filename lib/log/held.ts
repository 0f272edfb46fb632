// What a process keeps of the lake in memory, so that it need not read what it has just written.
import type { Store } from "../core/store.ts";
import type { TablePaths } from "./paths.ts";

/** A larger file costs more to move than to ask for. */
export const mostHeldFileBytes = 1024 * 1024;
const mostHeldBytes = 32 * 1024 * 1024;
const overheadBytes = 512;

/**
 * By path, and the least recently used goes first. Nothing here is known to be in the lake still, so whoever asks must
 * have learnt that from a log: a data file is asked for only by a version that names it.
 */
export class Held {
  readonly #entries = new Map<string, { value: unknown; bytes: number }>();
  /** By source and folder: the manifest at which this process's last run left a table. */
  readonly #leftAt = new Map<string, Map<string, { paths: TablePaths; sequence: number }>>();
  #bytes = 0;

  get<T>(key: string): T | undefined {
    const entry = this.#entries.get(key);
    if (entry && this.#entries.delete(key)) this.#entries.set(key, entry);
    return entry?.value as T | undefined;
  }

  put(key: string, value: unknown, valueBytes = 0): void {
    this.#drop(key);
    if (valueBytes > mostHeldFileBytes) return;
    const bytes = valueBytes + overheadBytes;
    this.#entries.set(key, { value, bytes });
    this.#bytes += bytes;
    for (const oldest of this.#entries.keys()) {
      if (this.#bytes <= mostHeldBytes) break;
      this.#drop(oldest);
    }
  }

  /** `keeps` is asked about each path below the folder. */
  forget(folder: string, keeps?: (path: string) => boolean): void {
    const prefix = `${folder}/`;
    for (const key of this.#entries.keys()) {
      if (key.startsWith(prefix) && !keeps?.(key.slice(prefix.length).split(" ")[0])) this.#drop(key);
    }
  }

  noteRun({ source, folder, paths }: { source: string; folder: string; paths: TablePaths }, sequence = 0): void {
    const tables = this.#leftAt.get(source) ?? new Map();
    this.#leftAt.set(source, tables.set(folder, { paths, sequence }));
  }

  /** Forgets the tables that another process has moved on or removed, because that may have erased or hidden values. */
  forgetOvertaken(source: string, summary: Iterable<{ folder: string; sequence: number }>): void {
    const newest = new Map([...summary].map(({ folder, sequence }) => [folder, sequence]));
    const tables = this.#leftAt.get(source);
    for (const [folder, { paths, sequence }] of tables ?? []) {
      if ((newest.get(folder) ?? Number.POSITIVE_INFINITY) <= sequence) continue;
      for (const each of [paths.changes, paths.delta, paths.history]) this.forget(each);
      tables?.delete(folder);
    }
  }

  #drop(key: string): void {
    this.#bytes -= this.#entries.get(key)?.bytes ?? 0;
    this.#entries.delete(key);
  }
}

interface HeldFile {
  path: string;
  bytes: number;
  /** Of a change file, which a rewrite replaces under its own name. */
  crc32?: number;
}

export function heldFile(held: Held | undefined, file: HeldFile): Uint8Array | undefined {
  return held?.get(keyOf(file));
}

export function holdFile(held: Held | undefined, file: HeldFile, content: Uint8Array | undefined): void {
  if (content) held?.put(keyOf(file), content, content.length);
}

function keyOf({ path, bytes, crc32 }: HeldFile): string {
  return `${path} ${bytes} ${crc32}`;
}

/** A store for one upload. Afterwards `content` gives the file, if it is small. */
export function recording(store: Store): { store: Store; content(): Uint8Array | undefined } {
  let pieces: Uint8Array[] | undefined;
  async function* copying(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    let bytes = 0;
    pieces = [];
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > mostHeldFileBytes) pieces = undefined;
      pieces?.push(new Uint8Array(chunk));
      yield chunk;
    }
  }
  return {
    store: { ...store, upload: (path, chunks) => store.upload(path, copying(chunks)) },
    content: () => pieces && new Uint8Array(Buffer.concat(pieces)),
  };
}

/** A store for reading one file, which makes no request if its content is at hand. */
export function serving(store: Store, content: Uint8Array | undefined): Store {
  if (!content) return store;
  // A copy, because a reader may hand its bytes to another thread.
  const read: Store["read"] = async (_, { offset, bytes } = { offset: 0, bytes: content.length }) =>
    new Uint8Array(content.subarray(offset, offset + bytes));
  return { ...store, read };
}
