import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { promisify } from "node:util";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { type Field, type LakeType, limits } from "../../lib/core/batch.ts";
import { openParquet } from "../../lib/parquet/parquet.ts";
import type { Cell } from "../../lib/rows/cells.ts";
import { ascendingIntegers, repeatedText } from "../../lib/rows/vectors.ts";
import { countingStore } from "../harness/counting-store.ts";
import { batchOf, lakeWithReader, rowsOf, streamOf } from "./fixtures.ts";

const { store, query } = await lakeWithReader();
const parquet = openParquet();
afterAll(() => parquet.close());

let files = 0;
const newPath = () => `${files++}.parquet`;
const write = (fields: Field[], ...batches: Cell[][][]) =>
  parquet.write(store, newPath(), fields, streamOf(...batches.map((rows) => batchOf(fields, rows))));
const id: Field = { name: "id", type: "integer" };
const text: Field = { name: "text", type: "string" };

const extremes: [LakeType, Cell, Cell, string, string][] = [
  ["boolean", false, true, "false", "true"],
  ["short", -32768, 32767, "-32768", "32767"],
  ["integer", -(2 ** 31), 2 ** 31 - 1, "-2147483648", "2147483647"],
  ["long", -(2n ** 63n), 2n ** 63n - 1n, "-9223372036854775808", "9223372036854775807"],
  ["decimal(1,0)", -9n, 9n, "-9", "9"],
  ["decimal(9,2)", -999999999n, 1n, "-9999999.99", "0.01"],
  ["decimal(18,2)", -1n, 10n ** 18n - 1n, "-0.01", "9999999999999999.99"],
  ["decimal(19,4)", -(2n ** 63n), 2n ** 63n - 1n, "-922337203685477.5808", "922337203685477.5807"],
  ["decimal(38,0)", 1n - 10n ** 38n, 10n ** 38n - 1n, `-${"9".repeat(38)}`, "9".repeat(38)],
  ["date", -719162, 2932896, "0001-01-01", "9999-12-31"],
  ["timestamp", -62135596799999999n, 253402300799999999n, "0001-01-01T00:00:00.000001", "9999-12-31T23:59:59.999999"],
  ["string", "", "\ufeff😀\0", "", "\ufeff😀\0"],
];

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
      import { openParquet } from "./lib/parquet/parquet.ts";
      console.log((await openParquet().encodeRecords({ a: "string" }, [])).length > 0);`;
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

  test("can be rewritten many times at once, each write fed by a read", async () => {
    const copies = await Promise.all(
      Array.from({ length: 8 }, () => parquet.write(store, newPath(), [id], parquet.read(store, file, [id], [2]))),
    );
    for (const { path } of copies) {
      expect(await query(`SELECT count(*), max(id) FROM '$lake/${path}'`)).toEqual([[524288n, rows - 1]]);
    }
  });
});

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

  test("damage to any byte never hangs, crashes or harms a write in progress", async () => {
    const fields = [id, text];
    const rows = Array.from({ length: 70 }, (_, n) => [n % 7 ? n : null, `v${n % 3}`]);
    const file = await write(fields, rows);
    const intact = (await store.read(file.path)) as Uint8Array;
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
    expect(outcomes).toEqual(new Set([70, "PARQUET_FAILED", "PARQUET_FAILED, by a panic"]));
    expect((await rowsOf([id], parquet.read(store, written, [id]))).flat()).toEqual([...intact.keys()]);
  });
});
