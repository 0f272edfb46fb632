import { randomBytes } from "node:crypto";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { limits } from "../../lib/core/batch.ts";
import { openParquet } from "../../lib/parquet/parquet.ts";
import { ascendingIntegers, repeatedText } from "../../lib/rows/vectors.ts";
import { lakeWithReader } from "./fixtures.ts";

const { store, query } = await lakeWithReader();
const parquet = openParquet();
afterAll(() => parquet.close());
afterEach(() => vi.unstubAllEnvs());

const { batchRows } = limits;
const noiseBytes = 64;
const noise = {
  values: randomBytes(noiseBytes * batchRows),
  offsets: repeatedText("x".repeat(noiseBytes), batchRows).offsets,
};
const fields = [
  { name: "id", type: "integer" },
  { name: "noise", type: "binary" },
  { name: "batch", type: "string" },
];

/** Writes rows of about 70 bytes that do not compress, has DuckDB check them, and gives the rows of each row group. */
async function rowGroupsOf(path: string, batches: number, meanwhile = async () => {}) {
  async function* source() {
    for (let batch = 0; batch < batches; batch++) {
      const ids = ascendingIntegers(batch * batchRows, batchRows);
      yield { rows: batchRows, vectors: [ids, noise, repeatedText(String(batch), batchRows)] };
    }
    await meanwhile();
  }
  const file = await parquet.write(store, path, fields, source());
  const [[rows]] = await query(`SELECT count(*) FROM read_parquet('$lake/${path}', file_row_number = true)
    WHERE id = file_row_number AND batch::INT = id // ${batchRows} AND octet_length(noise) = ${noiseBytes}`);
  expect(Number(rows)).toBe(batches * batchRows);
  return (await parquet.footer(store, file)).rowGroups.map(({ rows }) => rows / batchRows);
}

test("a row group has two million rows though they do not fit in memory, and no file shows them meanwhile", async () => {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-spill-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  vi.stubEnv("TMPDIR", folder);
  const expectNoFile = async () => expect(await readdir(folder)).toEqual([]);
  expect(await rowGroupsOf("large.parquet", 34, expectNoFile)).toEqual([32, 2]);
});

test("without a temporary folder the row groups are smaller, and the rows are all there", async () => {
  vi.stubEnv("TMPDIR", join(tmpdir(), "tidemark-no-such-folder"));
  expect(await rowGroupsOf("small.parquet", 19)).toEqual([9, 8, 2]);
});
