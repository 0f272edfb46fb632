import { expect, test } from "vitest";
import type { Batch, Batches, Field, LakeType } from "../../lib/core/batch.ts";
import type { Cell } from "../../lib/rows/cells.ts";
import { fingerprints } from "../../lib/rows/fingerprints.ts";
import { batchOf, extremes, parquetLake } from "../parquet/fixtures.ts";

const { store, query, parquet, write } = await parquetLake();

/** The two words of each row, as one number. */
const printsOf = (fields: Field[], batch: Batch) => [...new BigInt64Array(fingerprints(fields, batch, 7).buffer)];

async function allPrints(fields: Field[], batches: Batches): Promise<bigint[]> {
  const prints = [];
  for await (const batch of batches) prints.push(printsOf(fields, batch));
  return prints.flat();
}

/** Values that differ in one byte each, wherever that lies. */
function decimals(precision: number): bigint[] {
  const powers = Array.from({ length: 16 }, (_, byte) => 256n ** BigInt(byte));
  const limit = 10n ** BigInt(precision);
  return [0n, ...[limit - 1n, ...powers.filter((it) => it < limit)].flatMap((it) => [it, -it])];
}

const texts = [0, 1, 2, 3, 4, 5, 7, 8, 9, 200].flatMap((length) => [
  "\0".repeat(length),
  ...Array.from({ length }, (_, at) => `${"\0".repeat(at)}a`.padEnd(length, "\0")),
]);

const kinds: [LakeType, Cell[]][] = [
  ...extremes.map(([type, low, high]): [LakeType, Cell[]] => [type, [low, high]]),
  ...Array.from({ length: 38 }, (_, n): [LakeType, Cell[]] => [`decimal(${n + 1},0)`, decimals(n + 1)]),
  ["float", [0, -0, 1.5]],
  ["double", [0, -0, 0.1]],
  ["string", texts],
  ["binary", texts.map((text) => Buffer.from(text))],
];

test.for(kinds)("a %s has one fingerprint however it is held, and no other value has that", async ([type, values]) => {
  const fields = [{ name: "v", type }];
  const cells = [...values, null];
  const rows = Array.from({ length: 5 * cells.length + 3 }, (_, row) => [cells[row % cells.length]]);
  const own = cells.flatMap((cell) => printsOf(fields, batchOf(fields, [[cell]])));
  expect(new Set(own).size).toBe(cells.length);
  const expected = rows.map((_, row) => own[row % cells.length]);
  expect(printsOf(fields, batchOf(fields, rows))).toEqual(expected);

  const file = await write(fields, rows.slice(0, 3), rows.slice(3));
  expect(await allPrints(fields, parquet.scan(store, file, fields))).toEqual(expected);
  for await (const { vectors } of parquet.read(store, await write(fields, rows), fields)) {
    expect(printsOf(fields, { rows: 3, vectors })).toEqual(expected.slice(0, 3));
  }
  const absent = [{ name: "added", type }];
  expect(await allPrints(absent, parquet.scan(store, file, absent))).toEqual(rows.map(() => own.at(-1)));

  const path = `foreign-${file.path}`;
  await query(`COPY (FROM '$lake/${file.path}') TO '$lake/${path}' (PARQUET_VERSION v2, COMPRESSION zstd)`);
  const foreign = { path, bytes: (await store.read(path))?.length ?? 0 };
  expect(await allPrints(fields, parquet.scan(store, foreign, fields))).toEqual(expected);
});

test("a value cannot move to the next column unseen", () => {
  const fields: Field[] = ["a", "b"].map((name) => ({ name, type: "string" }));
  const cells = [null, "", "a", "aa", "aaaa", "aaaaa", "aaaaaaaa", "aaaaaaaaa"];
  const rows = cells.flatMap((a) => cells.map((b) => [a, b]));
  expect(new Set(printsOf(fields, batchOf(fields, rows))).size).toBe(rows.length);
});

test("lent batches keep their rows while other files are scanned", async () => {
  const fields: Field[] = [
    { name: "repeated", type: "long" },
    { name: "text", type: "string" },
  ];
  const batchesOf = (first: number) =>
    [0, 1, 2].map((batch) =>
      Array.from({ length: 40_000 }, (_, n) => [BigInt(first + batch + (n % 50)), n % 9 ? `${first + n}é` : null]),
    );
  const tables = [batchesOf(0), batchesOf(1000)];
  const files = await Promise.all(tables.map((batches) => write(fields, ...batches)));
  async function* slowly(batches: Batches): Batches {
    for await (const batch of batches) yield await new Promise((resolve) => setImmediate(resolve, batch));
  }
  const scanned = await Promise.all(files.map((file) => allPrints(fields, slowly(parquet.scan(store, file, fields)))));
  const expected = tables.map((batches) => batches.flatMap((rows) => printsOf(fields, batchOf(fields, rows))));
  expect(scanned.map(String)).toEqual(expected.map(String));
});
