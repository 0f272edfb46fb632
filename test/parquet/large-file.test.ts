import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { limits } from "../../lib/core/batch.ts";
import { ascendingIntegers, repeatedInteger } from "../../lib/rows/vectors.ts";
import { countingStore } from "../harness/counting-store.ts";
import { id, parquetLake, rowsOf, streamOf } from "./fixtures.ts";

const { store, query, parquet, newPath } = await parquetLake();

describe("a file of several row groups", async () => {
  const rows = 72 * limits.batchRows;
  async function* numbers() {
    for (let first = 0; first < rows; first += limits.batchRows) {
      const ids = ascendingIntegers(first, limits.batchRows);
      yield { rows: limits.batchRows, vectors: [ids, { values: randomBytes(4 * limits.batchRows) }, ids] };
    }
  }
  const fields = [id, { ...id, name: "noise" }, { ...id, name: "again" }];
  const file = await parquet.write(store, "groups.parquet", fields, numbers());

  test("has about two million rows in each, with their own bounds", async () => {
    const { rowGroups, statistics } = await parquet.footer(store, file);
    expect(rowGroups.map((group) => [group.rows, group.statistics.get("id")?.min])).toEqual([
      [2097152, "0"],
      [2097152, "2097152"],
      [524288, "4194304"],
    ]);
    expect(statistics.get("id")).toEqual({ nulls: 0, min: "0", max: String(rows - 1) });
    expect(await query("SELECT count(*), sum(again) FROM '$lake/groups.parquet' WHERE id = again")).toEqual([
      [BigInt(rows), BigInt((rows * (rows - 1)) / 2)],
    ]);
  });

  test("is fetched only as far as the wanted columns and row groups", async () => {
    const counted = countingStore(store);
    const read = await rowsOf([id], parquet.read(counted, file, [id], [2]));
    expect(read.length).toBe(524288);
    expect(read.every(([value], row) => value === 4194304 + row)).toBe(true);
    expect(counted.count().requests).toBe(2);
    expect(counted.count().bytesRead).toBeLessThan(524288 * 4 * 1.1);
  });

  test("gives chosen rows, and fetches only the row groups that hold them", async () => {
    const edges = [0, 1, 65535, 65536, 1_500_000, 2097151, 2097152, 4194304, rows - 1];
    const read = await rowsOf([id], parquet.readAt(store, file, [id], Uint32Array.from(edges)));
    expect(read.flat()).toEqual(edges);

    const counted = countingStore(store);
    const adjacent = Uint32Array.from({ length: 350 }, (_, row) => 4_300_000 + row);
    expect((await rowsOf([id], parquet.readAt(counted, file, [id], adjacent))).flat()).toEqual([...adjacent]);
    expect(counted.count().bytesRead).toBeLessThan(524288 * 4 * 1.1);

    const beyond = rowsOf([id], parquet.readAt(store, file, [id], Uint32Array.of(rows)));
    await expect(beyond).rejects.toMatchObject({ code: "PARQUET_FAILED" });
  });

  test("gains a column without being decoded, and scattered rows of that come back in few batches", async () => {
    const [kept, added] = [fields.toReversed(), [{ ...id, name: "seven" }]];
    const vectorsOf = (count: number) => [repeatedInteger(7, count)];
    const lacking = await parquet.extend(store, file, "lacking.parquet", { kept: added, added, vectorsOf });
    expect([lacking, await store.read("lacking.parquet")]).toEqual([undefined, undefined]);

    const extended = await parquet.extend(store, file, newPath(), { kept, added, vectorsOf });
    const sums = (path: string, seven: string) =>
      query(`SELECT count(*), sum(noise::hugeint * id), sum(again), sum(${seven}) FROM '$lake/${path}'`);
    expect(await sums(extended.path, "seven")).toEqual(await sums(file.path, "7"));

    const some = Uint32Array.from({ length: 4000 }, (_, n) => 1171 * n);
    const wanted = [...fields, ...added];
    const batches = [];
    for await (const batch of parquet.readAt(store, extended, wanted, some)) batches.push(batch);
    expect(batches.length).toBe(3);
    expect(await rowsOf(wanted, streamOf(...batches))).toEqual(
      await query(`SELECT id, noise, again, 7 FROM '$lake/${file.path}' WHERE id % 1171 = 0 ORDER BY id LIMIT 4000`),
    );
  });

  test("can be rewritten many times at once, each write fed by a read", async () => {
    const copies = await Promise.all(
      Array.from({ length: 8 }, () => parquet.write(store, newPath(), [id], parquet.read(store, file, [id], [2]))),
    );
    for (const { path } of copies) {
      expect(await query(`SELECT count(*), max(id) FROM '$lake/${path}'`)).toEqual([[524288n, rows - 1]]);
    }
  });
});
