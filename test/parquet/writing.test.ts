import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { promisify } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Field, type LakeType, limits } from "../../lib/core/batch.ts";
import { openParquet } from "../../lib/parquet/parquet.ts";
import type { Cell } from "../../lib/rows/cells.ts";
import { ascendingIntegers } from "../../lib/rows/vectors.ts";
import { batchOf, extremes, id, parquetLake, rowsOf, streamOf, text } from "./fixtures.ts";

const { store, query, parquet, newPath, write } = await parquetLake();

describe("writing", () => {
  test.each(extremes)("%s keeps its extremes, in the rows and in the footer", async (type, low, high, min, max) => {
    const fields = [{ name: "x", type }];
    const file = await write(fields, [[high], [null], [low]]);
    expect(await rowsOf(fields, parquet.read(store, file, fields))).toEqual([[high], [null], [low]]);
    expect((await parquet.footer(store, file)).statistics.get("x")).toEqual({ nulls: 1, min, max });
    const asText = type === "timestamp" ? "strftime(make_timestamp(epoch_us(x)), '%Y-%m-%dT%H:%M:%S.%f')" : "x::text";
    expect(await query(`SELECT '<' || ${asText} FROM '$lake/${file.path}'`)).toEqual([
      [`<${max}`],
      [null],
      [`<${min}`],
    ]);
  });

  test("any rows, in any batches, come back as they were, with the same bytes on either thread", async () => {
    const columns: [LakeType, fc.Arbitrary<Cell>][] = [
      ["boolean", fc.boolean()],
      ["short", fc.integer({ min: -2, max: 2 })],
      ["long", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
      ["float", fc.float()],
      ["double", fc.double()],
      ["decimal(28,9)", fc.bigInt(1n - 10n ** 28n, 10n ** 28n - 1n)],
      ["string", fc.string({ unit: "grapheme" })],
      ["binary", fc.uint8Array().map((bytes) => Buffer.from(bytes))],
    ];
    const fields = columns.map(([type]) => ({ name: type, type }));
    const row = fc.tuple(...columns.map(([, values]) => fc.option(values)));
    const inThread = openParquet({ inThread: true });
    const property = fc.asyncProperty(fc.array(fc.array(row, { maxLength: 40 }), { maxLength: 4 }), async (batches) => {
      const file = await write(fields, ...batches);
      const twin = await inThread.write(
        store,
        newPath(),
        fields,
        streamOf(...batches.map((rows) => batchOf(fields, rows))),
      );
      expect(await store.read(twin.path)).toEqual(await store.read(file.path));
      expect(await rowsOf(fields, parquet.read(store, file, fields))).toEqual(batches.flat());
      expect(await rowsOf(fields, inThread.read(store, file, fields))).toEqual(batches.flat());
      const some = Uint32Array.from(batches.flat().keys()).filter((row) => row % 5 > 0 && row % 5 !== 3);
      expect(await rowsOf(fields, inThread.readAt(store, file, fields, some))).toEqual(
        Array.from(some, (row) => batches.flat()[row]),
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  test("every file is Snappy, with dictionaries only where values repeat, plain booleans and Spark's key", async () => {
    const fields: Field[] = [id, text, { name: "flag", type: "boolean" }, { name: "at", type: "timestamp" }];
    const rows = Array.from({ length: 2000 }, (_, n) => [n, `city ${n % 5}`, true, BigInt(n)]);
    await write(fields, rows);
    const file = `'$lake/${(await write(fields, rows)).path}'`;
    expect(await query(`SELECT compression, encodings FROM parquet_metadata(${file}) ORDER BY column_id`)).toEqual([
      ["SNAPPY", "PLAIN, RLE"],
      ["SNAPPY", "PLAIN, RLE, RLE_DICTIONARY"],
      ["SNAPPY", "PLAIN, RLE"],
      ["SNAPPY", "PLAIN, RLE"],
    ]);
    expect(await query(`SELECT key::text FROM parquet_kv_metadata(${file})`)).toEqual([["org.apache.spark.version"]]);
    expect(await query(`SELECT converted_type, logical_type FROM parquet_schema(${file}) WHERE name = 'at'`)).toEqual([
      ["TIMESTAMP_MICROS", expect.stringContaining("isAdjustedToUTC=1")],
    ]);
  });

  test("values that repeat, in runs, or stop repeating read the same in DuckDB, within the footer's bounds", async () => {
    const cellsOf: [LakeType, (n: number) => Cell][] = [
      ["short", (n) => (n % 60_000) - 30_000],
      ["long", (n) => BigInt(n) * 2n ** 40n - 5n],
      ["double", (n) => n / 4],
      ["decimal(9,0)", (n) => BigInt(7 - n)],
      ["decimal(30,0)", (n) => BigInt(n) * 10n ** 22n],
      ["string", (n) => (n === 0 ? "" : "é".repeat(n % 5) + n)],
    ];
    const fields = cellsOf.map(([type], index) => ({ name: `c${index}`, type }));
    const stretch = fc.record({
      rows: fc.constantFrom(1, 7, 64, 505, 1500, 1500, 17_000),
      distinct: fc.constantFrom(1, 2, 3, 256, 257, 700, 1e6),
      run: fc.constantFrom(1, 1, 9, 16, 23),
      nullEvery: fc.constantFrom(1, 2, 37, 1e9, 1e9),
    });
    const examples: [{ rows: number; distinct: number; run: number; nullEvery: number }[]][] = [
      [[2, 1e6, 2].map((distinct) => ({ rows: distinct > 2 ? 17_000 : 100, distinct, run: 1, nullEvery: 37 }))],
      [[1, 16_384].map((distinct) => ({ rows: 64 + distinct, distinct, run: 1, nullEvery: 1e9 }))],
    ];
    const property = fc.asyncProperty(fc.array(stretch, { minLength: 1, maxLength: 3 }), async (stretches) => {
      const batches = stretches.map(({ rows, distinct, run, nullEvery }) =>
        Array.from({ length: rows }, (_, row) =>
          cellsOf.map(([, cell]) => ((row + 1) % nullEvery === 0 ? null : cell(Math.floor(row / run) % distinct))),
        ),
      );
      const file = await write(fields, ...batches);
      const asLines = (rows: unknown[][]) => rows.map((row) => row.map(String).join()).join("\n");
      const expected = asLines(batches.flat());
      const from = `FROM '$lake/${file.path}'`;
      expect(asLines(await query(`SELECT c0, c1, c2, c3::text, c4::text, c5 ${from}`)) === expected).toBe(true);
      expect(asLines(await rowsOf(fields, parquet.read(store, file, fields))) === expected).toBe(true);
      const { statistics } = await parquet.footer(store, file);
      for (const name of ["c0", "c1", "c3", "c4", "c5"]) {
        // Sorting keeps DuckDB from answering out of the footer that is being checked.
        const [[values]] = await query(`SELECT list_sort(list(${name}) FILTER (${name} IS NOT NULL))::text[] ${from}`);
        const sorted = (values ?? []) as string[];
        expect(statistics.get(name)).toEqual({ nulls: file.rows - sorted.length, min: sorted[0], max: sorted.at(-1) });
      }
    });
    await fc.assert(property, { seed: 2, numRuns: 12, examples });
  });

  test("long text is bounded by whole characters, so that a filter in DuckDB finds every row", async () => {
    const character = fc.constantFrom("a", "\x7f", "é", "¿", "\u07ff", "订", "\ud7ff", "\uffff", "📦", "\u{10ffff}");
    const values = fc.uniqueArray(fc.string({ unit: character, minLength: 17, maxLength: 40 }), { minLength: 1 });
    const property = fc.asyncProperty(values, async (texts) => {
      const from = `'$lake/${
        (
          await write(
            [text],
            texts.map((each) => [each]),
          )
        ).path
      }'`;
      const sorted = texts.map((each) => Buffer.from(each)).sort(Buffer.compare);
      for (const extreme of [sorted[0], sorted[sorted.length - 1]]) {
        const found = await query(`SELECT text FROM ${from} WHERE text = decode(unhex('${extreme.toString("hex")}'))`);
        expect(found).toEqual([[extreme.toString()]]);
      }
      const bounds = `SELECT stats_min_value || stats_max_value FROM parquet_metadata(${from})`;
      expect(`${await query(bounds)}`).not.toMatch(/\\x|\ufffd/);
    });
    await fc.assert(property, { seed: 3, numRuns: 40 });
  });

  test("strings that differ only in where they end are not taken for one value", async () => {
    const rows = Array.from({ length: 100 }, (_, n) => [n % 2 ? "aaa" : "a"]);
    expect(await query(`FROM '$lake/${(await write([text], rows)).path}'`)).toEqual(rows);
  });

  test("fields keep their names and their order, whatever the names are", async () => {
    const names = ["10", "2", "__proto__", "a", "a.b", "é😀 ,;", "constructor"];
    const fields = names.map((name) => ({ ...id, name }));
    const file = await write(fields, [[...names.keys()]]);
    expect((await query(`SELECT column_name FROM (DESCRIBE FROM '$lake/${file.path}')`)).flat()).toEqual(names);
    for (const [index, field] of fields.entries()) {
      expect(await rowsOf([field], parquet.read(store, file, [field]))).toEqual([[index]]);
    }
  });

  test("a file without rows has its columns", async () => {
    const file = await write([id, text]);
    expect(await query(`SELECT count(text) FROM '$lake/${file.path}'`)).toEqual([[0n]]);
    expect(await parquet.footer(store, file)).toMatchObject({ rows: 0, rowGroups: [] });
  });

  test("a NULL after a first batch without any stays NULL", async () => {
    const file = await write([id], [[1]], [[null]]);
    expect(await query(`FROM '$lake/${file.path}'`)).toEqual([[1], [null]]);
  });

  test("a source that fails leaves no short file, and its own error comes out", async () => {
    const failure = new Error("the connection was cut");
    async function* failing() {
      yield batchOf([id], [[1]]);
      throw failure;
    }
    await expect(parquet.write(store, "cut.parquet", [id], failing())).rejects.toBe(failure);
    expect(await store.read("cut.parquet")).toBeUndefined();
  });

  const price: Field = { name: "price", type: "decimal(9,2)" };
  const invalidText = { rows: 1, vectors: [{ values: Uint8Array.of(0xff), offsets: Int32Array.of(0, 1) }] };
  test.each([
    ["a batch of another type", id, batchOf([text], [["four"]])],
    ["a batch with fewer fields", id, { rows: 1, vectors: [] }],
    ["a decimal beyond its precision", price, batchOf([price], [[-(10n ** 9n)]])],
    ["text that is not UTF-8", text, invalidText],
  ])("%s is refused, not dropped or altered", async (_, field, bad) => {
    const good = batchOf([field], [[null]]);
    const writing = parquet.write(store, "bad.parquet", [field], streamOf(good, bad, good, good));
    await expect(writing).rejects.toMatchObject({ code: "PARQUET_FAILED" });
    expect(await store.read("bad.parquet")).toBeUndefined();
  });

  test("a store that is slow to take a row group holds the source back", async () => {
    let batchesRead = 0;
    async function* counted() {
      while (++batchesRead < 72) yield { rows: limits.batchRows, vectors: [ascendingIntegers(0, limits.batchRows)] };
    }
    const readAtEachPiece = new Set<number>();
    async function upload(_: string, chunks: AsyncIterable<Uint8Array>) {
      for await (const _piece of chunks) {
        await write([id], [[1]]);
        readAtEachPiece.add(batchesRead);
      }
      return 0;
    }
    await parquet.write({ ...store, upload }, newPath(), [id], counted());
    expect([...readAtEachPiece]).toEqual([0, 32, 64, 72]);
  });

  test("a huge value is kept whole", async () => {
    const fields: Field[] = [{ name: "blob", type: "binary" }];
    const huge = randomBytes(40 * 1024 * 1024);
    const rows = await rowsOf(fields, parquet.read(store, await write(fields, [[null]], [[huge]]), fields));
    expect(rows.map(([cell]) => cell && huge.equals(cell as Uint8Array))).toEqual([null, true]);
  });

  test("an idle thread does not keep a process alive", async () => {
    const script = `
      import { Threads } from "./lib/threads/threads.ts";
      console.log(await new Threads().idlest().run("codec", { job: "none", input: [] }).then(Boolean));`;
    const { stdout } = await promisify(execFile)(process.execPath, [
      "--import=tsx",
      "--input-type=module",
      "-e",
      script,
    ]);
    expect(stdout).toContain("true");
  });

  test("a store that fails stops the source", async () => {
    let stopped = false;
    async function* endless() {
      try {
        for (;;) yield { rows: limits.batchRows, vectors: [ascendingIntegers(0, limits.batchRows)] };
      } finally {
        stopped = true;
      }
    }
    async function upload(_: string, chunks: AsyncIterable<Uint8Array>): Promise<number> {
      for await (const chunk of chunks) if (chunk.length > 100) throw new Error("disk on fire");
      return 0;
    }
    await expect(parquet.write({ ...store, upload }, newPath(), [id], endless())).rejects.toThrow("disk on fire");
    expect(stopped).toBe(true);
  });
});
