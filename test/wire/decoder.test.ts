import { isUtf8 } from "node:buffer";
import { createRequire } from "node:module";
import fc from "fast-check";
import iconv from "iconv-lite";
import { describe, expect, test } from "vitest";
import { limits } from "../../lib/core/batch.ts";
import { TidemarkError } from "../../lib/core/errors.ts";
import { cellText } from "../../lib/rows/cells.ts";
import { unescapeText } from "../../lib/sqlserver/types/escapes.ts";
import { ResultDecoder } from "../../lib/sqlserver/wire/decode/result-decoder.ts";
import { packetSizes, results } from "./arbitrary-results.ts";
import { cellsOf, decode, decodeValues, response, textsOf, types, wireType } from "./decoding.ts";
import { bytes, collations, ending, frames, hex, integer, metadata, sparseRow, ucs2 } from "./tds.ts";

const DriverParser = createRequire(import.meta.url)("tedious/lib/token/stream-parser.js");
const failure = (code, words = "") => expect.objectContaining({ code, message: expect.stringContaining(words) });
const buffersOf = (batch) => batch.vectors.flatMap((vector) => Object.values(vector).filter(Boolean));
const decodeText = (type, value) => decodeValues(type, [value])[0][0];

describe("every type, wherever the packets end", () => {
  test("is exact", () => {
    const property = fc.property(results, packetSizes, ({ columns, wire, cells }, sizes) => {
      expect(cellsOf(columns, decode(columns, wire, sizes))).toEqual(cells);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("is exact in sparse rows of many columns, and in lent batches that follow one another", () => {
    const columnTypes = Array.from({ length: 70 }, (_, at) => (at % 2 ? types.int : types.nvarchar));
    const columns = columnTypes.map(({ column }) => column);
    const cellOf = (row, at) => ((row + at * at) % 7 < 3 ? null : at % 2 ? row - at : `é${at}`.repeat(300 * (row % 3)));
    const cells = Array.from({ length: 400 }, (_, row) => columns.map((_, at) => [cellOf(row, at)]));
    const wireOf = ([cell]) => (cell === null ? null : typeof cell === "number" ? integer(4, cell) : ucs2(cell));
    const rows = cells.map((row) => sparseRow(columnTypes, row.map(wireOf)));
    const decoder = new ResultDecoder(columns, () => {}, "lent");
    const batches = [];
    const whole = Buffer.concat([metadata(columnTypes.map(({ info }) => info)), ...rows, ending(rows.length)]);
    for (const batch of decoder.push([whole])) batches.push(cellsOf(columns, [batch]));
    batches.push(cellsOf(columns, decoder.end()));
    expect(batches.length).toBeGreaterThan(1);
    expect(batches.flat()).toEqual(cells);
  });

  test("agrees with tedious on all that it can hold", async () => {
    const compared = new Set();
    const property = fc.asyncProperty(results, packetSizes, async ({ columns, wire }, sizes) => {
      const ours = cellsOf(columns, decode(columns, wire, sizes));
      for await (const token of DriverParser.parseTokens([wire], {}, { useUTC: true, tdsVersion: "7_4" })) {
        if (!token.name.endsWith("ROW")) continue;
        for (const [at, parts] of ours.shift().entries()) {
          expectAgreement(columns[at], parts, token.columns[at].value);
          if (parts[0] !== null) compared.add(columns[at].sqlType.split("(")[0]);
        }
      }
      expect(ours).toEqual([]);
    });
    await fc.assert(property, { seed: 2, numRuns: 400 });
    expect(compared.size).toBe(25);
  });

  function expectAgreement({ sqlType, parts: [{ type }] }, [cell, companion], theirs) {
    if (cell === null || theirs === null) return expect(cell).toBe(theirs);
    if (sqlType === "rowversion") return expect(cell).toBe(theirs.readBigInt64BE());
    if (type === "long") return expect(String(cell)).toBe(theirs);
    if (type === "date") return expect(cell * 86_400_000).toBe(theirs.getTime());
    if (type.startsWith("decimal")) {
      return expect(Math.abs(Number(cellText(type, cell)) - theirs)).toBeLessThanOrEqual(Math.abs(theirs) * 1e-15);
    }
    if (!(theirs instanceof Date)) return expect(cell).toEqual(theirs);

    const hundredNanos = Math.round((theirs.nanosecondsDelta ?? 0) * 1e7);
    if (type === "timestamp") {
      const seventh = sqlType.endsWith("(7)") ? BigInt(companion) : 0n;
      return expect(cell * 10n + seventh).toBe(BigInt(theirs.getTime()) * 10_000n + BigInt(hundredNanos));
    }
    const clock = theirs.toISOString().slice(11, 23) + String(hundredNanos).padStart(4, "0");
    expect((cell.includes(".") ? cell : `${cell}.`).padEnd(16, "0")).toBe(clock);
  }
});

describe("damage", () => {
  test("a cut result is never taken for a whole one", () => {
    const property = fc.property(results, fc.nat(), ({ columns, wire }, place) => {
      const length = place % (wire.length - ending(0).length + 13);
      expect(() => decode(columns, wire.subarray(0, length))).toThrow(failure("SQL_RESULT_DAMAGED"));
    });
    fc.assert(property, { seed: 3, numRuns: 200 });
  });

  test("changed bytes give a coded error, or every row in a valid form", () => {
    const outcomes = new Set();
    const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 20, maxLength: 20 });
    const property = fc.property(results, changes, ({ columns, wire, cells }, changes) => {
      for (const [place, byte] of changes) {
        const at = place % wire.length;
        try {
          const batches = decode(columns, Buffer.from(wire).fill(byte, at, at + 1), [97]);
          expect(cellsOf(columns, batches)).toHaveLength(cells.length);
          const texts = columns.flatMap(({ parts }) => parts).map(({ type }) => type === "string");
          expect(batches.every(({ vectors }) => vectors.every((one, at) => !texts[at] || isUtf8(one.values)))).toBe(
            true,
          );
          outcomes.add("decoded");
        } catch (error) {
          if (!(error instanceof TidemarkError)) throw error;
          outcomes.add(error.code);
        }
      }
    });
    fc.assert(property, { seed: 4, numRuns: 250 });
    expect(outcomes).toContain("SQL_RESULT_DAMAGED");
    expect(outcomes).not.toContain("INTERNAL");
  });

  test.each([
    ["a decimal past its precision", types.decimal(38, 0), bytes(1, integer(16, 10n ** 38n))],
    ["a day after 9999", types.timed("datetime2", 0), bytes(integer(3, 0), integer(3, 3_652_059))],
    ["a time of 24:00", types.timed("time", 0), integer(3, 86_400)],
    ["an int of two bytes", types.int, integer(2, 1)],
    ["half a UTF-16 unit", types.nvarchar, hex("410042")],
  ])("%s is refused, naming the column", (_name, type, value) => {
    expect(() => decodeValues(type, [value])).toThrow(failure("SQL_RESULT_DAMAGED", "column c"));
  });

  test("a count that differs from the rows is refused", () => {
    expect(() => decode([types.int.column], bytes(metadata([types.int.info]), ending(1)))).toThrow("0 of 1 rows");
  });

  test.each([
    [[types.int], [wireType("bigint", bytes(0x7f))]],
    [[types.int], [types.int, types.int]],
    [[types.decimal(18, 2)], [types.decimal(19, 2)]],
    [[types.decimal(18, 2)], [types.decimal(18, 4)]],
    [[types.timed("datetime2", 6)], [types.timed("datetime2", 7)]],
    [[types.timed("datetime2", 3)], [types.datetime]],
    [[types.varchar("CP1252")], [types.nvarchar]],
  ])("other metadata than expected means that the schema moved (%#)", ([expected], sent) => {
    expect(() => decode([expected.column], response(sent, []))).toThrow(failure("SCHEMA_MOVED"));
  });
});

describe("text that UTF-8 cannot hold", () => {
  test("has a stated form", () => {
    expect(decodeText(types.nvarchar, ucs2("a\ud83d😀\ude00\ufdd0"))).toBe("a\ufdd0D83D😀\ufdd0DE00\ufdd0FDD0");
    expect(decodeText(types.varchar("utf-8"), hex("efbbbf 61 ff c3a9 c3"))).toBe("\ufeffa\ufdd000FFé\ufdd000C3");
    expect(decodeText(types.varchar("CP1252"), hex("81 8d 8f 90 9d 80"))).toBe("\x81\x8d\x8f\x90\x9d€");
    expect(decodeText(types.varchar("CP1253"), hex("e1 aa"))).toBe("α\ufdd000AA");
  });

  test("can be recovered from UTF-16", () => {
    const unit = fc.constantFrom(..."ab0Dé漢", "\ud800", "\udbff", "\udc00", "\udfff", "\ufdd0", "\uffff");
    const property = fc.property(fc.string({ unit, maxLength: 30 }), (text) => {
      expect(unescapeText(decodeText(types.nvarchar, ucs2(text)))).toEqual([text]);
    });
    fc.assert(property, { seed: 5, numRuns: 300 });
  });

  test.each(Object.keys(collations).filter((name) => name !== "unknown"))("can be recovered from %s", (encoding) => {
    const values = [
      ...Array.from({ length: 256 }, (_, byte) => bytes(byte)),
      ...fc.sample(fc.uint8Array({ min: 0x3e }), { seed: 6, numRuns: 1000 }).map((data) => bytes(data)),
      // Two spellings of one character in CP932; an overlong form, a surrogate, the marker and U+110000 in UTF-8.
      ...["8754", "fa4a", "c080", "eda080", "efb790", "f4908080"].map(hex),
    ];
    const encoded = (piece) => (typeof piece === "number" ? piece : iconv.encode(piece, encoding));
    const recovered = decodeValues(types.varchar(encoding), values).map(([text]) =>
      bytes(...unescapeText(text).map(encoded)),
    );
    expect(recovered.map((value) => value.toString("hex"))).toEqual(values.map((value) => value.toString("hex")));
  });

  test("is not guessed at when the code page is unknown", () => {
    expect(decodeText(types.varchar("unknown"), hex("41"))).toBe("A");
    expect(() => decodeText(types.varchar("unknown"), hex("e9"))).toThrow(failure("UNSUPPORTED_COLUMN", "Column c"));
  });
});

test.each([
  ["38 00 feffffff", "-2", "int"],
  ["32 00 01", "1", "bit"],
  ["3b 00 cdcccc3d", "0.10000000149011612", "real"],
  ["3c 00 ffffff7f ffffffff", "922337203685477.5807", "money"],
  ["6c 02 12 02 00 ffff63a7b3b6e00d", "-9999999999999999.99", "numeric(18,2)"],
  ["3d 00 00000000 02000000", "1900-01-01T00:00:00.007", "datetime"],
  ["29 01 03 01000000", "00:00:00.001", "time(3)"],
  ["2b 01 07 0100000000 3af90a b6fe", "1969-12-31T18:30:00.0000001-05:30", "datetimeoffset(7)"],
  ["24 00 04030201 0605 0807 090a0b0c0d0e0f10", "01020304-0506-0708-090A-0B0C0D0E0F10", "uniqueidentifier"],
  ["a5 02 0a00 ff00", "0xff00", "varbinary(10)"],
  ["a7 07 1904d00000 0a00 df", "Я", "varchar(10) COLLATE Cyrillic_General_CI_AS"],
  ["e7 07 1904d00000 0a00", "", "nvarchar(5) COLLATE Cyrillic_General_CI_AS"],
])("the sql_variant %s is %s of type %s", (value, text, baseType) => {
  const variant = wireType("sql_variant", bytes(0x62, integer(4, 8016)), frames.long);
  const rows = [
    [hex(value), baseType.includes("COLLATE") ? ucs2("Cyrillic_General_CI_AS") : null],
    [null, null],
  ];
  const batches = decode([variant.column], response([variant, types.nvarchar], rows), [3]);
  expect(cellsOf([variant.column], batches)).toEqual([[[text, baseType]], [[null, null]]]);
});

test("each sql_variant gets its own row's collation, among NULLs and other types", () => {
  const variant = wireType("sql_variant", bytes(0x62, integer(4, 8016)), frames.long);
  const text = (collation) => [hex("e7 07 1904d00000 0a00"), ucs2(collation)];
  const [none, bit] = [
    [null, null],
    [hex("32 00 01"), null],
  ];
  const typesOf = (rows) =>
    cellsOf([variant.column], decode([variant.column], response([variant, types.nvarchar], rows))).map(
      ([parts]) => parts[1],
    );
  const [a, b, c] = ["A", "B", "C"].map((name) => `nvarchar(5) COLLATE ${name}`);
  expect(typesOf([none, bit, text("A"), none, none, text("B"), bit, text("C")])).toEqual([
    null,
    "bit",
    a,
    null,
    null,
    b,
    "bit",
    c,
  ]);
  expect(() => typesOf([[text("A")[0], null], text("B")])).toThrow(failure("SQL_RESULT_DAMAGED"));
});

test("a spatial value is its text and its SRID", () => {
  const { column } = wireType("geography");
  const wire = response([types.nvarchar, types.int], [[ucs2("POINT (1 2 3 4)"), integer(4, 4326)]]);
  expect(textsOf(column, cellsOf([column], decode([column], wire))[0][0])).toEqual(["POINT (1 2 3 4)", "4326"]);
});

describe("limits", () => {
  const repeated = (columnTypes, oneRow, count) =>
    bytes(metadata(columnTypes.map(({ info }) => info)), Buffer.alloc(oneRow.length * count, oneRow), ending(count));

  test("batches end at the row limit, and each can be transferred without harming the next", () => {
    const columnTypes = [types.int, types.nvarchar, types.int];
    const columns = columnTypes.map(({ column }) => column);
    const oneRow = sparseRow(columnTypes, [integer(4, 7), ucs2("x"), null]);
    const sizes = [8192, 16_384, 32_768, limits.batchRows, limits.batchRows, 2];
    const batches = decode(
      columns,
      repeated(
        columnTypes,
        oneRow,
        sizes.reduce((sum, rows) => sum + rows),
      ),
    );
    expect(batches.map(({ rows }) => rows)).toEqual(sizes);
    const [first, second] = [batches[0], batches.at(-1)];
    expect(buffersOf(first).every((array) => array.byteLength === array.buffer.byteLength)).toBe(true);
    structuredClone(first, { transfer: buffersOf(first).map(({ buffer }) => buffer) });
    expect(cellsOf(columns, [second])).toEqual(Array(2).fill([[7], ["x"], [null]]));
  });

  test.each([
    ["text that grows sevenfold", [types.varchar("utf-8")], [Buffer.alloc(1000, 0xff)], 7004],
    ["1,024 NULL decimals", Array(1024).fill(types.decimal(38, 0)), Array(1024).fill(null), 16 * 1024],
  ])("batches of %s pass the byte limit by one row at most", (_name, columnTypes, values, rowBytes) => {
    const wire = repeated(columnTypes, sparseRow(columnTypes, values), 1300);
    const [first] = decode(
      columnTypes.map(({ column }) => column),
      wire,
      [wire.length],
    );
    expect(first.rows).toBe(Math.ceil(limits.batchBytes / rowBytes));
  });

  test("a value of 100 MB arrives whole, in the smallest packets", () => {
    const type = types.varbinaryMax(false);
    const value = Buffer.alloc(limits.valueBytes, "0123456");
    const [{ vectors }] = decode([type.column], response([type], [[value]]), [504]);
    expect(value.equals(vectors[0].values)).toBe(true);
  });

  test.each([
    ["its total", types.varbinaryMax(true), integer(8, limits.valueBytes + 1)],
    ["a chunk", types.varbinaryMax(false), bytes(integer(8, -2), integer(4, 1), 0, integer(4, limits.valueBytes))],
    ["an image", types.image, bytes(16, Buffer.alloc(24), integer(4, limits.valueBytes + 1))],
  ])("a larger one is refused as soon as %s announces it", (_name, type, start) => {
    const decoder = new ResultDecoder([type.column], () => {});
    expect(() => [...decoder.push([bytes(metadata([type.info]), 0xd1, start)])]).toThrow(
      failure("LIMIT_EXCEEDED", "Column c"),
    );
  });
});
