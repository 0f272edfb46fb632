import { randomUUID } from "node:crypto";
import { constants } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { type ByteRange, checkedPath, fileMissing, type Store, type StoredFile } from "../core/store.ts";
import { CopiesAhead } from "./copies-ahead.ts";
import { folderError } from "./folder-errors.ts";

/** A lake in a folder. Every file is written and flushed under a hidden name, then given its own in one step. */
export function folderStore(root: string): Store {
  return new FolderStore(resolve(root));
}

const draftPattern = /^\.[0-9a-f-]{36}\.tidemark-draft$/;
const flushEveryBytes = 32 * 1024 * 1024;
const abandonedAfterMs = 24 * 60 * 60 * 1000;

class FolderStore implements Store {
  private readonly ahead = new CopiesAhead();

  constructor(private readonly root: string) {}

  read(path: string, range?: ByteRange): Promise<Uint8Array | undefined> {
    return this.at(path, (file) => unlessMissing(readRange(file, range)));
  }

  createIfAbsent(path: string, content: Uint8Array): Promise<"created" | "exists"> {
    return this.at(path, (file) =>
      withDraft(file, async (draft) => {
        await writeDurably(draft, [content]);
        try {
          // Unlike a rename, a link never replaces its target.
          await fs.link(draft, file);
          return "created";
        } catch (error) {
          if (codeOf(error) === "EEXIST") return "exists";
          throw error;
        }
      }),
    );
  }

  async overwrite(path: string, content: Uint8Array): Promise<void> {
    await this.replace(path, (draft) => writeDurably(draft, [content]));
  }

  upload(path: string, chunks: AsyncIterable<Uint8Array>): Promise<number> {
    return this.replace(path, (draft) => writeDurably(draft, chunks));
  }

  async copy(from: string, to: string): Promise<void> {
    const source = await this.at(from, async (file) => ((await unlessMissing(fs.stat(file)))?.isFile() ? file : null));
    if (!source) throw fileMissing(from);
    await this.replace(to, async (draft) => {
      if (await this.ahead.take(source, draft)) return;
      await copyDurably(source, draft).catch((error) => {
        throw codeOf(error) === "ENOENT" ? fileMissing(from) : error;
      });
    });
  }

  copyAhead(from: string): void {
    const file = join(this.root, checkedPath(from));
    const draft = draftBeside(file);
    this.ahead.start(file, draft, () => copyDurably(file, draft));
  }

  dropCopiesAhead(folder: string): Promise<void> {
    return this.ahead.drop(join(this.root, checkedPath(folder)));
  }

  list(folder: string): AsyncIterable<StoredFile> {
    // A killed process leaves its draft behind. Removing a live one could only fail that write.
    return this.walk(folder, async ({ path, modifiedAtMs }) => {
      if (Date.now() - modifiedAtMs > abandonedAfterMs) await this.delete(path).catch(() => {});
    });
  }

  async deletePartialFiles(folder: string): Promise<void> {
    for await (const _ of this.walk(folder, ({ path }) => this.delete(path)));
  }

  private async *walk(folder: string, onDraft: (draft: StoredFile) => Promise<void>): AsyncIterable<StoredFile> {
    const parent = folder.replace(/\/$/, "");
    const entries = await this.at(parent, (directory) => unlessMissing(fs.readdir(directory, { withFileTypes: true })));
    for (const entry of entries ?? []) {
      const path = parent ? `${parent}/${entry.name}` : entry.name;
      const stats = await this.at(path, (file) => unlessMissing(fs.stat(file)));
      if (!stats) continue;
      const file = { path, bytes: stats.size, modifiedAtMs: stats.mtimeMs };
      if (stats.isDirectory()) yield* this.walk(path, onDraft);
      else if (draftPattern.test(entry.name)) await onDraft(file);
      else yield file;
    }
  }

  async topFolders(): Promise<string[]> {
    const entries = await this.at("", (root) => unlessMissing(fs.readdir(root, { withFileTypes: true })));
    return (entries ?? []).filter((entry) => entry.isDirectory()).map(({ name }) => name);
  }

  delete(path: string): Promise<void> {
    return this.at(path, async (file) => {
      await unlessMissing(fs.unlink(file));
      await removeEmptyFolders(dirname(file), this.root);
    });
  }

  private replace<T>(path: string, fill: (draft: string) => Promise<T>): Promise<T> {
    return this.at(path, (file) =>
      withDraft(file, async (draft) => {
        const result = await fill(draft);
        await fs.rename(draft, file);
        return result;
      }),
    );
  }

  private async at<T>(path: string, work: (file: string) => Promise<T>): Promise<T> {
    const file = join(this.root, checkedPath(path));
    try {
      return await work(file);
    } catch (error) {
      throw error instanceof SourceFailure ? error.cause : folderError(error, file);
    }
  }
}

/** Carries an error of the caller's chunks past the translation of file-system errors. */
class SourceFailure extends Error {}

async function readRange(file: string, range?: ByteRange): Promise<Uint8Array> {
  if (!range) return fs.readFile(file);
  const handle = await fs.open(file);
  try {
    const content =
      range.into ??
      Buffer.allocUnsafeSlow(Math.max(0, Math.min(range.bytes, (await handle.stat()).size - range.offset)));
    let filled = 0;
    while (filled < content.length) {
      const { bytesRead } = await handle.read(content, filled, content.length - filled, range.offset + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return content.subarray(0, filled);
  } finally {
    await handle.close();
  }
}

function draftBeside(file: string): string {
  return join(dirname(file), `.${randomUUID()}.tidemark-draft`);
}

async function copyDurably(file: string, draft: string): Promise<void> {
  await fs.copyFile(file, draft, constants.COPYFILE_FICLONE);
  await flush(draft, "r+");
}

async function withDraft<T>(file: string, publish: (draft: string) => Promise<T>): Promise<T> {
  const draft = draftBeside(file);
  const changedFolders = await createDraft(draft);
  try {
    const result = await publish(draft);
    // Windows cannot flush a folder, and journals its entries without being asked.
    if (process.platform !== "win32") await Promise.all(changedFolders.map((folder) => flush(folder, "r")));
    return result;
  } finally {
    await fs.rm(draft, { force: true });
  }
}

/** Returns the folders whose entries must be flushed for a file beside the draft to survive a power cut. */
async function createDraft(draft: string): Promise<string[]> {
  for (let attempt = 1; ; attempt++) {
    try {
      const firstMade = await fs.mkdir(dirname(draft), { recursive: true });
      await fs.writeFile(draft, "", { flag: "wx" });
      const folders = [dirname(draft)];
      while (firstMade && folders[0].length >= firstMade.length) folders.unshift(dirname(folders[0]));
      return folders;
    } catch (error) {
      // A delete may take the folder away before the draft is in it.
      if (codeOf(error) !== "ENOENT" || attempt === 10) throw error;
      await expectWritable(dirname(draft));
    }
  }
}

/** A recursive mkdir says ENOENT whatever kept it from making a folder. The nearest one that exists tells why. */
async function expectWritable(folder: string): Promise<void> {
  await fs.access(folder, fs.constants.W_OK).catch((error) => {
    if (codeOf(error) !== "ENOENT" || dirname(folder) === folder) throw error;
    return expectWritable(dirname(folder));
  });
}

async function writeDurably(file: string, chunks: AsyncIterable<Uint8Array> | Uint8Array[]): Promise<number> {
  const handle = await fs.open(file, "r+");
  try {
    let bytes = 0;
    let flushedBytes = 0;
    let flushing = Promise.resolve();
    for await (const chunk of markingFailures(chunks)) {
      // `writeFile` would cut it into small writes, each of which waits its turn on a busy thread.
      for (let at = 0; at < chunk.length; ) at += (await handle.write(chunk, at)).bytesWritten;
      bytes += chunk.length;
      if (bytes - flushedBytes < flushEveryBytes) continue;
      // The disk works while the rest is made. A failure is met below.
      flushedBytes = bytes;
      flushing = flushing.then(() => handle.datasync());
      flushing.catch(() => {});
    }
    await flushing;
    await handle.sync();
    return bytes;
  } finally {
    await handle.close();
  }
}

async function* markingFailures(chunks: AsyncIterable<Uint8Array> | Uint8Array[]): AsyncIterable<Uint8Array> {
  try {
    yield* chunks;
  } catch (cause) {
    throw new SourceFailure("The source of an upload failed.", { cause });
  }
}

async function flush(path: string, mode: "r" | "r+"): Promise<void> {
  const handle = await fs.open(path, mode);
  await handle.sync().finally(() => handle.close());
}

async function removeEmptyFolders(deepest: string, root: string): Promise<void> {
  try {
    for (let folder = deepest; folder.length > root.length; folder = dirname(folder)) await fs.rmdir(folder);
  } catch {
    // The folder still holds something.
  }
}

async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "EISDIR") return undefined;
    throw error;
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}
