import type { Batches, Field } from "../core/batch.ts";
import type { FileRef, Parquet } from "../core/parquet.ts";
import type { Store } from "../core/store.ts";
import { Threads } from "../threads/threads.ts";
import { inThreadPool, workerPool } from "./codec-pool.ts";
import { Decoders } from "./decoders.ts";
import { unwritable } from "./errors.ts";
import { readFile, type Selection, unreadable } from "./read-file.ts";
import { describeFile } from "./statistics.ts";
import { StoredFile } from "./stored-file.ts";

/** An idle run does without the encoders and Snappy. */
const loadWriter = () => import("./write-file.ts");

/** Only checkpoints need it. */
async function loadRecords() {
  await (await import("./page-encoder.ts")).loadSnappy();
  return import("./records.ts");
}

const mebibyte = 1024 * 1024;
/** The rest of a row group waits on disk, which makes 512 MB in all. A Function's temporary disk has 800. */
const rowGroupPerMemory = 8;

/** With `inThread` the same code runs on the calling thread, in an order that a simulation can replay. */
export function openParquet({ inThread = false, threads = new Threads() } = {}): Parquet {
  const pool = inThread ? inThreadPool() : workerPool(threads);
  const writing = new MemoryShare({ total: 64 * mebibyte, most: 32 * mebibyte, least: 4 * mebibyte });
  const limits = () => ({ memoryBytes: writing.bytes(), bytes: writing.bytes() * rowGroupPerMemory });
  const reading = new MemoryShare({ total: 16 * mebibyte, most: 16 * mebibyte, least: 2 * mebibyte });
  const decoders = new Decoders(pool, () => !inThread && threads.hasSpareCore);

  async function* read(store: Store, file: FileRef, fields: Field[], selection: Selection): Batches {
    reading.users++;
    try {
      const context = { decoders, shareBytes: reading.bytes, alone: () => reading.users === 1 };
      yield* readFile(context, store, file, fields, selection);
    } finally {
      reading.users--;
    }
  }

  return {
    async write(store, path, fields, batches) {
      writing.users++;
      try {
        return await (await loadWriter()).writeFile(limits, store, path, fields, batches);
      } finally {
        writing.users--;
      }
    },

    extend: async (...input) => (await import("./extend-file.ts")).extendFile(...input),

    read: (store, file, fields, rowGroups) => read(store, file, fields, { rowGroups }),
    scan: (store, file, fields) => read(store, file, fields, { ownership: "lent" }),
    readAt: (store, file, fields, rows) => read(store, file, fields, { rows }),

    async footer(store, file) {
      try {
        return describeFile((await StoredFile.open(store, file, "footer")).metadata);
      } catch (error) {
        throw unreadable(file.path, error);
      }
    },

    encodeRecords: (shape, records) =>
      loadRecords()
        .then(({ encodeRecords }) => encodeRecords(shape, records))
        .catch((error) => {
          throw unwritable("A checkpoint", error);
        }),

    decodeRecords: (file) =>
      loadRecords()
        .then(({ decodeRecords }) => decodeRecords(file))
        .catch((error) => {
          throw unreadable("A checkpoint", error);
        }),

    warmUp() {
      // A failure is met again by the write.
      loadWriter()
        .then(({ loadSnappy }) => loadSnappy())
        .catch(() => {});
    },
    close: () => threads.close(),
    expectHeavyReads: () => decoders.warmUp(),
  };
}

/** Work that overlaps takes smaller pieces. Nothing waits for memory, so nothing can deadlock on it. */
class MemoryShare {
  users = 0;

  constructor(private readonly budget: { total: number; most: number; least: number }) {}

  readonly bytes = (): number => {
    const { total, most, least } = this.budget;
    return Math.max(least, Math.min(most, Math.floor(total / this.users)));
  };
}
