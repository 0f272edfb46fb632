// Reads several files as one stream of batches.
import { groupsOf, mapAtOnce, requestsAtOnce } from "../../core/at-once.ts";
import type { Batch, Batches } from "../../core/batch.ts";
import { MemoryTaken, withoutLargeRows } from "../../core/memory.ts";
import type { DataFile } from "./protocol/table.ts";

const readAheadBytes = 1024 * 1024;

/** In order. It streams a large file, and reads small ones together, since they cost only round trips. */
export async function* readInTurn<Item extends { file: DataFile }>(
  items: Item[],
  read: (item: Item) => Batches,
): Batches {
  for (const group of smallTogether(items)) yield* readGroup(group, read);
}

/**
 * The same for reads that give few rows for their work. A large file is begun during the one before it, which keeps two
 * cores busy. It is begun again if it has large rows, so a read must change nothing until its first batch is ready.
 */
export async function* readOverlapping<Item extends { file: DataFile }>(
  items: Item[],
  read: (item: Item) => Batches,
): Batches {
  const groups = smallTogether(items);
  let next: Begun | undefined;
  try {
    for (const [index, group] of groups.entries()) {
      const begun = next;
      next = groups[index + 1]?.length === 1 ? begin(() => read(groups[index + 1][0])) : undefined;
      yield* begun ? begun.batches() : readGroup(group, read);
    }
  } finally {
    await next?.abandon();
  }
}

interface Begun {
  batches(): Batches;
  abandon(): Promise<unknown>;
}

function begin(read: () => Batches): Begun {
  const source = read()[Symbol.asyncIterator]();
  const first = withoutLargeRows(() => source.next());
  // Its failure is met when its turn comes.
  const settled = first.catch(() => {});
  const abandon = () => settled.then(() => source.return?.());
  async function* batches(): Batches {
    try {
      let next = await first.catch((error) => (error instanceof MemoryTaken ? undefined : Promise.reject(error)));
      if (!next) return yield* read();
      for (; !next.done; next = await source.next()) yield next.value;
    } finally {
      await abandon();
    }
  }
  return { batches, abandon };
}

function smallTogether<Item extends { file: DataFile }>(items: Item[]): Item[][] {
  return groupsOf(items, ({ file }) => Math.max(file.bytes / readAheadBytes, 1 / requestsAtOnce));
}

async function* readGroup<Item>(group: Item[], read: (item: Item) => Batches): Batches {
  if (group.length === 1) yield* read(group[0]);
  else yield* (await mapAtOnce(group, (item) => collect(read(item)))).flat();
}

async function collect(batches: Batches): Promise<Batch[]> {
  const collected: Batch[] = [];
  for await (const batch of batches) collected.push(batch);
  return collected;
}
