import { expect, test } from "vitest";
import type { Batches } from "../../lib/core/batch.ts";
import { reserveMemory } from "../../lib/core/memory.ts";
import { readOverlapping } from "../../lib/destinations/delta/file-series.ts";

const mebibyte = 1024 * 1024;

/** Large files of two batches each. The number of a batch's rows names its file. */
function series(...rowBytes: number[]) {
  const seen = { open: 0, mostOpen: 0, largeRowsBeside: [] as number[] };
  async function* read({ number }: { number: number }): Batches {
    seen.mostOpen = Math.max(seen.mostOpen, ++seen.open);
    try {
      await Promise.resolve();
      if (rowBytes[number] < 0) throw new Error("damaged");
      reserveMemory(rowBytes[number]);
      if (rowBytes[number] > 0) seen.largeRowsBeside.push(seen.open - 1);
      yield* [
        { rows: number, vectors: [] },
        { rows: number, vectors: [] },
      ];
    } finally {
      seen.open--;
    }
  }
  const items = rowBytes.map((_, number) => ({ number, file: { bytes: 30 * mebibyte } as never }));
  return { seen, batches: readOverlapping(items, read) };
}

async function filesOf(batches: Batches): Promise<number[]> {
  const files = [];
  for await (const { rows } of batches) files.push(rows);
  return files;
}

test("large files are read two at a time, and come in order", async () => {
  const { seen, batches } = series(0, 0, 0, 0);
  expect(await filesOf(batches)).toEqual([0, 0, 1, 1, 2, 2, 3, 3]);
  expect(seen).toMatchObject({ open: 0, mostOpen: 2 });
});

test("a file with a large row waits for its turn", async () => {
  const { seen, batches } = series(0, 100 * mebibyte);
  expect(await filesOf(batches)).toEqual([0, 0, 1, 1]);
  expect(seen.largeRowsBeside).toEqual([0]);
});

test("a failure leaves no file open", async () => {
  const { seen, batches } = series(0, -1, 0);
  await expect(filesOf(batches)).rejects.toThrow("damaged");
  expect(seen.open).toBe(0);
});
