import { compressSync, preload } from "compress-utils/snappy/compress";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decompressed } from "../../lib/parquet/snappy.ts";
import { Scratch } from "../../lib/rows/bytes.ts";

const scratch = new Scratch();
const expand = (hex: string, bytes: number) =>
  Buffer.from(decompressed(Buffer.from(hex, "hex"), bytes, scratch)).toString("hex");

test("what Google's Snappy makes comes back, however its copies overlap", async () => {
  await preload();
  const run = fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 80, size: "max" }), fc.nat(3000));
  const property = fc.property(fc.array(run), fc.integer({ min: 1, max: 9 }), (runs, short) => {
    const parts = runs.flatMap(([bytes, length]) => [
      Buffer.alloc(length, bytes),
      Buffer.alloc(70, bytes.slice(0, short)),
    ]);
    const whole = Buffer.concat([...parts, ...parts]);
    expect(whole.equals(decompressed(compressSync(whole), whole.length, scratch))).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test("a copy with a four-byte offset, which Google's never makes, is read too", () => {
  expect(expand("07" + "04abcd" + "1302000000", 7)).toBe("abcdabcdabcdab");
});

test.each([
  ["another length than its header", "03" + "04abcd", 2],
  ["too few bytes", "03" + "04abcd", 3],
  ["too many bytes", "01" + "04abcd", 1],
  ["a literal past its end", "03" + "08abcd", 3],
  ["a copy from before its start", "06" + "04abcd" + "0103", 6],
  ["a copy from itself", "06" + "04abcd" + "0100", 6],
  ["a literal of 4 GB", "02" + "fcffffffff" + "abcd", 2],
])("a stream with %s is refused", (_, hex, bytes) => {
  expect(() => expand(hex, bytes)).toThrow();
});
