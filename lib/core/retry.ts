import { isTransient } from "./errors.ts";
import { type Deadline, noDeadline, type Runtime } from "./runtime.ts";
import type { Source } from "./source.ts";
import type { Store } from "./store.ts";

const waitsMs = [200, 1000, 4000];

/** Errors that have had their retries, so that those of an outer layer do not multiply them. */
const exhausted = new WeakSet<object>();

/** Tries again with back-off, for as long as the failure is a transient one and there is time. */
export async function retrying<T>(
  runtime: Pick<Runtime, "sleep">,
  work: () => Promise<T>,
  deadline: Deadline = noDeadline,
): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (!isTransient(error) || exhausted.has(error as object) || deadline.passed()) throw error;
      if (tries === waitsMs.length) {
        exhausted.add(error as object);
        throw error;
      }
      await runtime.sleep(waitsMs[tries]);
    }
  }
}

/** A stream cannot be sent or read again, so `upload` and `list` are left to retry their own pieces. */
export function retryingStore(store: Store, runtime: Pick<Runtime, "sleep">): Store {
  return {
    read: (path, range) => retrying(runtime, () => store.read(path, range)),
    createIfAbsent: (path, content) => retrying(runtime, () => store.createIfAbsent(path, content)),
    overwrite: (path, content) => retrying(runtime, () => store.overwrite(path, content)),
    copy: (from, to) => retrying(runtime, () => store.copy(from, to)),
    delete: (path) => retrying(runtime, () => store.delete(path)),
    deletePartialFiles: (folder) => retrying(runtime, async () => store.deletePartialFiles?.(folder)),
    topFolders: () => retrying(runtime, () => store.topFolders()),
    upload: (path, chunks) => store.upload(path, chunks),
    copyAhead: (from) => store.copyAhead?.(from),
    dropCopiesAhead: async (folder) => store.dropCopiesAhead?.(folder),
    list: (folder) => store.list(folder),
  };
}

/** A read of rows that breaks off is not repeated here: the engine observes the table and plans again. */
export function retryingSource(source: Source, runtime: Pick<Runtime, "sleep">, deadline?: Deadline): Source {
  return {
    ...source,
    connect: () => retrying(runtime, () => source.connect(), deadline),
    list: (request) => retrying(runtime, () => source.list(request), deadline),
    observe: (requests, listing) => retrying(runtime, () => source.observe(requests, listing), deadline),
  };
}
