import { invariant, TidemarkError } from "./errors.ts";

export interface StoredFile {
  path: string;
  bytes: number;
  modifiedAtMs: number;
}

export interface ByteRange {
  offset: number;
  bytes: number;
  /** Memory of that size, which the store may fill and answer with rather than allocate its own. */
  into?: Uint8Array;
}

/** Files under `/`-separated paths. No reader ever sees a file half written. */
export interface Store {
  /** The file or a range of it, or undefined when there is no such file. */
  read(path: string, range?: ByteRange): Promise<Uint8Array | undefined>;
  /** The only commit primitive. After a lost response, `exists` may be about the caller's own write. */
  createIfAbsent(path: string, content: Uint8Array): Promise<"created" | "exists">;
  /** For hints and caches: the last writer wins. */
  overwrite(path: string, content: Uint8Array): Promise<void>;
  /**
   * Streams to a name that nobody else uses, and returns the size. If `chunks` throws, so does this, and no file appears.
   * Each chunk is only lent, until the next is asked for.
   */
  upload(path: string, chunks: AsyncIterable<Uint8Array>): Promise<number>;
  /** Fails with LAKE_FILE_MISSING when there is nothing at `from`. */
  copy(from: string, to: string): Promise<void>;
  /** For a store that would do a `copy` itself: begins that work now, for a file that is about to be copied. */
  copyAhead?(from: string): void;
  /** Gives up the copies of this folder's files that no `copy` has used. Never rejects. */
  dropCopiesAhead?(folder: string): Promise<void>;
  /** Every file below a folder, at any depth, in no particular order. */
  list(folder: string): AsyncIterable<StoredFile>;
  /** The names of the folders at the top, at a cost that does not grow with what is in them. */
  topFolders(): Promise<string[]>;
  /** Deleting a file that is not there succeeds. */
  delete(path: string): Promise<void>;
  /** For a store that keeps what unfinished writes have written, which `list` does not show. Those writes then fail. */
  deletePartialFiles?(folder: string): Promise<void>;
}

export async function filesIn(store: Store, folder: string): Promise<StoredFile[]> {
  const files: StoredFile[] = [];
  for await (const file of store.list(folder)) files.push(file);
  return files;
}

/** Both a file system and a URL would resolve `..`, and either may take `\` for `/`. */
export function checkedPath(path: string): string {
  invariant(!/(^|[/\\])\.\.?([/\\]|$)|^[/\\]/.test(path), "a path stays inside the lake");
  return path;
}

export function fileMissing(path: string): TidemarkError {
  return new TidemarkError("LAKE_FILE_MISSING", {
    message: `The lake has no file ${path}.`,
    remedy: "Restore the file, or take a new snapshot with `tidemark replay TABLE --reload`.",
  });
}
