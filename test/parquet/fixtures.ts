import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { afterAll } from "vitest";
import type { Batch, Batches, Field, LakeType, Vector } from "../../lib/core/batch.ts";
import { openParquet } from "../../lib/parquet/parquet.ts";
import { type Cell, cellAt, fixedWidth } from "../../lib/rows/cells.ts";
import { folderStore } from "../../lib/store/folder-store.ts";

/** A folder store, and DuckDB to read it as an outsider would. `$lake` in a query stands for the folder. */
export async function lakeWithReader() {
  const root = await mkdtemp(join(tmpdir(), "tidemark-parquet-"));
  const duckdb = await DuckDBInstance.create(":memory:", {
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
  });
  const connection = await duckdb.connect();
  await connection.run("SET enable_external_file_cache = false");
  afterAll(async () => {
    connection.closeSync();
    duckdb.closeSync();
    await rm(root, { recursive: true });
  });
  const query = async (sql: string) => (await connection.runAndReadAll(sql.replaceAll("$lake", root))).getRowsJS();
  return { store: folderStore(root), query };
}

/** The same with the Parquet codec. `write` makes a new file from batches of rows. */
export async function parquetLake() {
  const { store, query } = await lakeWithReader();
  const parquet = openParquet();
  afterAll(() => parquet.close());
  let files = 0;
  const newPath = () => `${files++}.parquet`;
  const write = (fields: Field[], ...batches: Cell[][][]) =>
    parquet.write(store, newPath(), fields, streamOf(...batches.map((rows) => batchOf(fields, rows))));
  return { store, query, parquet, newPath, write };
}

export const id: Field = { name: "id", type: "integer" };
export const text: Field = { name: "text", type: "string" };

export const extremes: [LakeType, Cell, Cell, string, string][] = [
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

export function batchOf(fields: Field[], rows: Cell[][]): Batch {
  const column = (index: number) => rows.map((row) => row[index]);
  return { rows: rows.length, vectors: fields.map(({ type }, index) => vectorOf(type, column(index))) };
}

export async function* streamOf(...batches: Batch[]): Batches {
  yield* batches;
}

export async function rowsOf(fields: Field[], batches: Batches): Promise<Cell[][]> {
  const rows = [];
  for await (const batch of batches) {
    for (let row = 0; row < batch.rows; row++) {
      rows.push(fields.map(({ type }, index) => cellAt(type, batch.vectors[index], row)));
    }
  }
  return rows;
}

export function vectorOf(type: LakeType, cells: Cell[]): Vector {
  const validity = cells.includes(null) ? bitsOf(cells.map((cell) => cell !== null)) : undefined;
  if (type === "boolean") return { validity, values: bitsOf(cells) };
  const width = fixedWidth(type);
  if (width) {
    const values = Buffer.alloc(width * cells.length);
    for (const [row, cell] of cells.entries()) writeFixed(type, values.subarray(row * width, (row + 1) * width), cell);
    return { validity, values };
  }
  const parts = cells.map((cell) => Buffer.from((cell ?? "") as string));
  const offsets = new Int32Array(cells.length + 1);
  for (const [row, part] of parts.entries()) offsets[row + 1] = offsets[row] + part.length;
  return { validity, offsets, values: Buffer.concat(parts) };
}

function writeFixed(type: LakeType, target: Buffer, cell: Cell) {
  if (type === "float") target.writeFloatLE(Number(cell));
  else if (type === "double") target.writeDoubleLE(Number(cell));
  else {
    const whole = BigInt((cell ?? 0) as bigint);
    for (const index of target.keys()) target[index] = Number((whole >> BigInt(8 * index)) & 0xffn);
  }
}

function bitsOf(flags: unknown[]) {
  const bits = new Uint8Array(Math.ceil(flags.length / 8));
  for (const [index, flag] of flags.entries()) if (flag) bits[index >> 3] |= 1 << (index & 7);
  return bits;
}
