import { createHash } from "node:crypto";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import type { Field } from "../../lib/core/batch.ts";
import { openParquet } from "../../lib/parquet/parquet.ts";
import { type Cell, cellText } from "../../lib/rows/cells.ts";
import { batchOf, lakeWithReader, streamOf } from "./fixtures.ts";

const { store, query } = await lakeWithReader();
const parquet = openParquet();
afterAll(() => parquet.close());

let files = 0;

async function written(type: Field["type"], cells: Cell[]) {
  const fields = [{ name: "x", type }];
  const rows = cells.map((cell) => [cell]);
  const file = await parquet.write(store, `encoded-${files++}.parquet`, fields, streamOf(batchOf(fields, rows)));
  return { file, path: `'$lake/${file.path}'` };
}

const noise = (seed: number, outputLength: number) =>
  createHash("shake128", { outputLength }).update(`${seed}`).digest();
const hexOf = (cells: (Buffer | null)[]) => cells.map((cell) => cell?.toString("hex").toUpperCase() ?? null);

test("decimals of every precision, and their bounds, are the same to DuckDB", async () => {
  for (let precision = 1; precision <= 38; precision++) {
    const type = `decimal(${precision},0)` as const;
    const largest = 10n ** BigInt(precision) - 1n;
    const values = fc.sample(fc.bigInt(-largest, largest), { seed: precision, numRuns: 30 });
    for (const cells of [[...values, null], [largest, -largest], values.map((value) => value % 1000n)]) {
      const { path } = await written(type, cells);
      const sorted = cells.filter((cell) => cell !== null).sort((a, b) => (a < b ? -1 : 1));
      expect((await query(`SELECT x::text FROM ${path}`)).flat()).toEqual(
        cells.map((cell) => cell?.toString() ?? null),
      );
      expect(await query(`SELECT stats_min_value, stats_max_value FROM parquet_metadata(${path})`)).toEqual([
        [sorted[0], sorted.at(-1)].map((bound) => cellText(type, bound)),
      ]);
    }
  }
});

test("64-bit bounds are told apart by either half", async () => {
  const half = fc.constantFrom(0n, 1n, 0x7fffffffn, 0x80000000n, 0xffffffffn);
  const long = fc.tuple(half, half).map(([high, low]) => BigInt.asIntN(64, (high << 32n) | low));
  const property = fc.asyncProperty(fc.array(long, { minLength: 1, maxLength: 4 }), async (cells) => {
    const { statistics } = await parquet.footer(store, (await written("long", cells)).file);
    const sorted = cells.toSorted((a, b) => (a < b ? -1 : 1)).map(String);
    expect(statistics.get("x")).toEqual({ nulls: 0, min: sorted[0], max: sorted.at(-1) });
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("short binary is bounded exactly, whatever it shares with its neighbours", async () => {
  const tail = fc.array(fc.constantFrom(0, 1, 0x7f, 0x80, 0xff), { maxLength: 6 });
  const values = fc.tuple(fc.nat(18), fc.array(tail, { minLength: 1, maxLength: 8 }));
  const property = fc.asyncProperty(values, async ([shared, tails]) => {
    const cells = tails.map((bytes) => Buffer.concat([Buffer.alloc(shared, 0x80), Buffer.from(bytes)]));
    const { statistics } = await parquet.footer(store, (await written("binary", cells)).file);
    const sorted = cells.toSorted(Buffer.compare).map((cell) => cellText("binary", cell));
    expect(statistics.get("x")).toEqual({ nulls: 0, min: sorted[0], max: sorted.at(-1) });
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("bytes that would be a NaN keep every bit", async () => {
  const cells = ["010000000000f07f", "010000000000f0ff", "0000000000000080"].map((eight) =>
    Buffer.from(eight.repeat(3), "hex"),
  );
  expect((await query(`SELECT hex(x) FROM ${(await written("binary", cells)).path}`)).flat()).toEqual(hexOf(cells));
});

test("a dictionary tells apart numbers that share either half, as it grows", async () => {
  const distinct = Array.from(
    { length: 3000 },
    (_, at) => (BigInt((at % 50) - 25) << 32n) + BigInt(Math.floor(at / 50)),
  );
  const cells = [...distinct, null, ...distinct.toReversed()];
  const { path } = await written("long", cells);
  expect(`${await query(`SELECT encodings FROM parquet_metadata(${path})`)}`).toContain("RLE_DICTIONARY");
  expect((await query(`SELECT x FROM ${path}`)).flat()).toEqual(cells);
});

test("a vector that was read can be written as a wider decimal, or only in part", async () => {
  const narrow: Field[] = [{ name: "x", type: "decimal(9,0)" }];
  const { file } = await written(narrow[0].type, [-7n, null, 8n]);
  for await (const { vectors } of parquet.read(store, file, narrow)) {
    const wide = await parquet.write(
      store,
      "wide.parquet",
      [{ name: "x", type: "decimal(20,0)" }],
      streamOf({ rows: 3, vectors }),
    );
    await parquet.write(store, "part.parquet", narrow, streamOf({ rows: 2, vectors }));
    expect(wide.rows).toBe(3);
  }
  expect((await query("SELECT x::text FROM '$lake/wide.parquet'")).flat()).toEqual(["-7", null, "8"]);
  expect((await query("SELECT x::text FROM '$lake/part.parquet'")).flat()).toEqual(["-7", null]);
});

test("a dictionary tells apart values that differ in one byte, wherever it is", async () => {
  const distinct = Array.from({ length: 24 }, (_, length) =>
    Array.from({ length: length + 1 }, (_, at) => Buffer.alloc(length).fill(1, at, Math.min(at + 1, length))),
  ).flat();
  const cells = [...distinct, null, ...distinct.toReversed()];
  const { path } = await written("binary", cells);
  expect(`${await query(`SELECT encodings FROM parquet_metadata(${path})`)}`).toContain("RLE_DICTIONARY");
  expect((await query(`SELECT hex(x) FROM ${path}`)).flat()).toEqual(hexOf(cells));
});

test("a page that compresses only in parts is whole, and those parts are compressed", async () => {
  const cells = Array.from({ length: 4000 }, (_, row) =>
    row < 2000 ? noise(row, 500) : Buffer.concat([noise(row, 4), Buffer.alloc(496)]),
  );
  const { file, path } = await written("binary", cells);
  expect((await query(`SELECT hex(x) FROM ${path}`)).flat()).toEqual(hexOf(cells));
  expect(file.bytes).toBeLessThan(2600 * 500);
});

test("long binary is bounded so that a filter in DuckDB finds every row", async () => {
  const value = fc.array(fc.constantFrom(0, 0x7f, 0xfe, 0xff, 0xff), { minLength: 63, maxLength: 67 }).map(Buffer.from);
  const property = fc.asyncProperty(
    fc.uniqueArray(value, { minLength: 1, maxLength: 3, selector: String }),
    async (cells) => {
      const { path } = await written("binary", cells);
      for (const hex of hexOf(cells))
        expect(await query(`SELECT hex(x) FROM ${path} WHERE x = unhex('${hex}')`)).toEqual([[hex]]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 30, examples: [[[Buffer.alloc(70, 0xff)]]] });
});
