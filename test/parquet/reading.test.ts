import { describe, expect, test } from "vitest";
import { type Field, type LakeType, limits } from "../../lib/core/batch.ts";
import type { Cell } from "../../lib/rows/cells.ts";
import { repeatedText } from "../../lib/rows/vectors.ts";
import { countingStore } from "../harness/counting-store.ts";
import { batchOf, extremes, id, parquetLake, rowsOf, streamOf, text } from "./fixtures.ts";

const { store, query, parquet, newPath, write } = await parquetLake();

describe("reading", () => {
  test("a small file takes one request, and a field that it lacks is NULL", async () => {
    const file = await write([id, text], [[1, "one"]]);
    const counted = countingStore(store);
    const wanted: Field[] = [text, { name: "added", type: "date" }, id];
    expect(await rowsOf(wanted, parquet.read(counted, file, wanted))).toEqual([["one", null, 1]]);
    expect(counted.count().requests).toBe(1);
    expect(await rowsOf([wanted[1]], parquet.read(store, file, [wanted[1]]))).toEqual([[null]]);
  });

  test("a field of another type is an error that names it", async () => {
    const reading = rowsOf([], parquet.read(store, await write([id], [[1]]), [{ ...id, type: "long" }]));
    await expect(reading).rejects.toMatchObject({
      code: "PARQUET_FAILED",
      message: expect.stringContaining("id is integer"),
    });
  });

  test("values that compress to nothing still come in bounded batches", async () => {
    const batch = { rows: 800, vectors: [repeatedText("x".repeat(10_000), 800)] };
    const file = await parquet.write(store, newPath(), [text], streamOf(...Array(20).fill(batch)));
    let bytes = 0;
    for await (const { vectors } of parquet.read(store, file, [text])) {
      expect(vectors[0].values.length).toBeLessThanOrEqual(limits.batchBytes);
      bytes += vectors[0].values.length;
    }
    expect(bytes).toBe(20 * 800 * 10_000);
  });

  test("NULLs and booleans stay in step where batches are cut between bytes", async () => {
    const fields: Field[] = [text, { name: "flag", type: "boolean" }];
    const rows = Array.from({ length: 45 }, (_, n) => [n % 3 ? "y".repeat(700_001) : null, n % 5 ? n % 2 === 0 : null]);
    expect(await rowsOf(fields, parquet.read(store, await write(fields, rows), fields))).toEqual(rows);
  });

  test("a file that DuckDB wrote is read too", async () => {
    await query("COPY (SELECT 7::int AS id, 'seven' AS text) TO '$lake/foreign.parquet'");
    const file = { path: "foreign.parquet", bytes: (await store.read("foreign.parquet"))?.length ?? 0 };
    expect(await rowsOf([id, text], parquet.read(store, file, [id, text]))).toEqual([[7, "seven"]]);
  });

  test("scattered rows are those of a whole read, whatever the type, the encoding and the NULLs", async () => {
    const nulls = [() => false, (n: number) => n % 3 === 0, (n: number) => n % 900 > 250, () => true];
    const kinds = [...extremes, ["float", -1.5, 2], ["double", -0.1, 2], ["binary", Buffer.of(), Buffer.of(0, 255)]];
    const values: [LakeType, (n: number) => Cell][] = [
      ...kinds.map(([type, low, high]) => [type, (n: number) => (n % 7 < 3 || n % 500 < 90 ? low : high)] as never),
      ["integer", (n) => n],
      ["integer", () => 7],
      ["long", (n) => BigInt(n % 300)],
      ["decimal(28,9)", (n) => BigInt(-n) * 10n ** 20n],
      ["string", (n) => `${n}`.repeat(n % 100)],
    ];
    const columns = values.flatMap(([type, value]) => nulls.map((isNull) => ({ type, value, isNull })));
    const fields = columns.map(({ type }, index) => ({ name: `c${index}`, type }));
    const rows = Array.from({ length: 2000 }, (_, n) =>
      columns.map(({ value, isNull }) => (isNull(n) ? null : value(n))),
    );
    const batches = [rows.slice(0, 1000), rows.slice(1000, 1003), rows.slice(1003)];
    // Too short a first batch leaves every column without a dictionary.
    for (const file of [await write(fields, ...batches), await write(fields, rows.slice(0, 9), rows.slice(9))]) {
      for (const some of [[0, 1999], [5, 6, 7, 999, 1000, 1002, 1003], [...rows.keys()].filter((n) => n % 23 === 11)]) {
        const read = await rowsOf(fields, parquet.readAt(store, file, fields, Uint32Array.from(some)));
        expect(read).toEqual(some.map((row) => rows[row]));
      }
    }
  });

  test("NULLs and booleans stay in step where scattered rows of many pages are joined", async () => {
    const fields: Field[] = [text, { name: "flag", type: "boolean" }];
    const rows = Array.from({ length: 300 }, (_, n) => [
      n > 99 && n % 3 === 0 ? null : `${n}`.padEnd(100_000),
      n < 200 && n % 7 === 0 ? null : n % 4 < 2,
    ]);
    const file = await write(fields, ...Array.from({ length: 10 }, (_, page) => rows.slice(30 * page, 30 * page + 30)));
    const some = [...rows.keys()].filter((n) => n % 11 === 0);
    const read = await rowsOf(fields, parquet.readAt(store, file, fields, Uint32Array.from(some)));
    expect(read).toEqual(some.map((row) => rows[row]));
  });

  test.each(["COMPRESSION snappy", "COMPRESSION zstd", "PARQUET_VERSION v2"])(
    "scattered rows are found in a file that DuckDB wrote with %s",
    async (option) => {
      const path = newPath();
      const rows = "SELECT n::int AS id, if(n % 4 = 0, NULL, 'v' || n % 50) AS text FROM range(5000) AS _(n)";
      await query(`COPY (${rows}) TO '$lake/${path}' (${option})`);
      const file = { path, bytes: (await store.read(path))?.length ?? 0 };
      expect(
        await rowsOf([id, text], parquet.readAt(store, file, [id, text], Uint32Array.of(0, 3, 2000, 4999))),
      ).toEqual([
        [0, null],
        [3, "v3"],
        [2000, null],
        [4999, "v49"],
      ]);
    },
  );

  test("damage to any byte gives scattered rows or an error, and never hangs", async () => {
    const fields = [id, text];
    const file = await write(
      fields,
      Array.from({ length: 70 }, (_, n) => [n % 7 ? n : null, `v${n % 3}`]),
    );
    const intact = (await store.read(file.path)) as Uint8Array;
    const outcomes = new Set();
    for (const position of intact.keys()) {
      const damaged = new Uint8Array(intact).fill(~intact[position], position, position + 1);
      const reading = parquet.readAt({ ...store, read: async () => damaged }, file, fields, Uint32Array.of(1, 69));
      outcomes.add(
        await rowsOf(fields, reading).then(
          ({ length }) => length,
          ({ code }) => code,
        ),
      );
    }
    expect(outcomes).toEqual(new Set([2, "PARQUET_FAILED"]));
  });

  test("bounds that could mislead are left out", async () => {
    const fields: Field[] = [text, { name: "ratio", type: "double" }, id];
    const file = await write(fields, [
      ["a", 1, null],
      ["z".repeat(500), Number.NaN, null],
    ]);
    expect([...(await parquet.footer(store, file)).statistics.values()]).toEqual([
      { nulls: 0 },
      { nulls: 0 },
      { nulls: 2 },
    ]);
  });

  test("a missing file and a truncated file are told apart", async () => {
    const file = await write([id], [[1]]);
    await store.overwrite(file.path, (await store.read(file.path, { offset: 0, bytes: 50 })) as Uint8Array);
    await expect(parquet.footer(store, file)).rejects.toMatchObject({ code: "PARQUET_FAILED" });
    await store.delete(file.path);
    await expect(rowsOf([id], parquet.read(store, file, [id]))).rejects.toMatchObject({ code: "LAKE_FILE_MISSING" });
  });

  test.each([
    ["read here", undefined, []],
    ["left to the library", "COMPRESSION uncompressed", ["PARQUET_FAILED, by a panic"]],
  ])(
    "damage to any byte of a file that is %s never hangs, crashes or harms a write in progress",
    async (_, foreign, panics) => {
      const fields = [id, text];
      const rows = Array.from({ length: 70 }, (_, n) => [n % 7 ? n : null, `v${n % 3}`]);
      const ours = await write(fields, rows);
      const path = foreign ? newPath() : ours.path;
      if (foreign) await query(`COPY (FROM '$lake/${ours.path}') TO '$lake/${path}' (${foreign})`);
      const intact = (await store.read(path)) as Uint8Array;
      const file = { path, bytes: intact.length };
      const outcomes = new Set();
      async function* meanwhile() {
        for (const position of intact.keys()) {
          yield batchOf([id], [[position]]);
          const damaged = new Uint8Array(intact).fill(~intact[position], position, position + 1);
          const reading = rowsOf(fields, parquet.read({ ...store, read: async () => damaged }, file, fields));
          outcomes.add(
            await reading
              .then(({ length }) => length)
              .catch(({ code, message }) => (/gave up/.test(message) ? `${code}, by a panic` : code)),
          );
        }
      }
      const written = await parquet.write(store, newPath(), [id], meanwhile());
      // Pages carry no checksum, so a changed value can go unnoticed.
      expect(outcomes).toEqual(new Set([70, "PARQUET_FAILED", ...panics]));
      expect((await rowsOf([id], parquet.read(store, written, [id]))).flat()).toEqual([...intact.keys()]);
    },
  );
});
