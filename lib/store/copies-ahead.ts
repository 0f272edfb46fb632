import * as fs from "node:fs/promises";
import { sep } from "node:path";

interface Copy {
  /** What the original was before it was read. */
  version: string;
  draft: string;
}

/** Flushed copies of files, under hidden names, for a `copy` that is still to come. Any that fails is just not there. */
export class CopiesAhead {
  readonly #copies = new Map<string, Promise<Copy | undefined>>();
  #last: Promise<unknown> = Promise.resolve();

  /** They are made one at a time, which leaves Node's few threads for files to the work that is waited for. */
  start(file: string, draft: string, fill: () => Promise<void>): void {
    if (this.#copies.has(file)) return;
    const make = async (): Promise<Copy | undefined> => {
      if (this.#copies.get(file) !== copy) return undefined;
      const version = await versionOf(file);
      await fill();
      return { version, draft };
    };
    const copy: Promise<Copy | undefined> = this.#last.then(make).catch(() => remove(draft));
    this.#copies.set(file, copy);
    this.#last = copy;
  }

  /** Moves the file's copy to `to`, unless there is none or the file has been replaced since. */
  async take(file: string, to: string): Promise<boolean> {
    const copy = await this.#claim(file);
    if (!copy) return false;
    try {
      if ((await versionOf(file)) !== copy.version) return false;
      await fs.rename(copy.draft, to);
      return true;
    } catch {
      return false;
    } finally {
      await remove(copy.draft);
    }
  }

  async drop(folder: string): Promise<void> {
    const files = [...this.#copies.keys()].filter((file) => file.startsWith(folder + sep));
    await Promise.all(files.map((file) => this.#claim(file).then((copy) => copy && remove(copy.draft))));
  }

  /** One that has not been begun by now never is. */
  async #claim(file: string): Promise<Copy | undefined> {
    const copy = this.#copies.get(file);
    this.#copies.delete(file);
    return copy;
  }
}

async function versionOf(file: string): Promise<string> {
  const { ino, size, mtimeNs, ctimeNs } = await fs.stat(file, { bigint: true });
  return [ino, size, mtimeNs, ctimeNs].join();
}

function remove(draft: string): Promise<undefined> {
  return fs.rm(draft, { force: true }).then(
    () => undefined,
    () => undefined,
  );
}
