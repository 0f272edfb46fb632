import type { ColumnPart } from "../../../core/schema.ts";
import { codePage } from "./code-pages.ts";
import { type Conversion, copiedBytes, variable } from "./conversion.ts";
import { bit, decimal, eightBytes, fourBytes, money, rowversion, smallint, smallmoney, tinyint } from "./numbers.ts";
import { date, datetime, datetime2, offsetMinutes, seventhDigit, smalldatetime, time } from "./times.ts";
import { hexPairs, utf16 } from "./unicode.ts";
import type { WireType } from "./wire-type.ts";

/** The conversion that fills one part of a column from a value of any type but sql_variant. */
export function conversionOf(type: WireType, part: ColumnPart): Conversion {
  if (part.suffix === "__100ns") return seventhDigit;
  if (part.suffix === "__offset") return offsetMinutes;
  switch (type.typeName) {
    case "decimal":
    case "numeric":
      return decimal(type.precision);
    case "time":
      return time(type.scale);
    case "datetime2":
    case "datetimeoffset":
      return datetime2(type.scale);
    case "char":
    case "varchar":
    case "text":
      return codePage(type.encoding);
    case "binary":
    case "varbinary":
    case "image":
      return part.type === "long" ? rowversion : copiedBytes;
    default:
      return plainConversions[type.typeName];
  }
}

const hyphen = 0x2d;

/** Its first three groups are little-endian. */
const uniqueidentifier = variable(3, (source, at, _length, target, to) => {
  const first = source.getInt32(at, true);
  const second = source.getInt32(at + 4, true);
  const third = source.getInt32(at + 8);
  const fourth = source.getInt32(at + 12);
  const a = fourDigits(second & 0xffff);
  const b = fourDigits(second >>> 16);
  const c = fourDigits(third >>> 16);
  target.setInt32(to, fourDigits(first >>> 16));
  target.setInt32(to + 4, fourDigits(first & 0xffff));
  target.setInt32(to + 8, (hyphen << 24) | (a >> 8));
  target.setInt32(to + 12, (a << 24) | (hyphen << 16) | (b >> 16));
  target.setInt32(to + 16, (b << 16) | (hyphen << 8) | (c >> 24));
  target.setInt32(to + 20, (c << 8) | hyphen);
  target.setInt32(to + 24, fourDigits(third & 0xffff));
  target.setInt32(to + 28, fourDigits(fourth >>> 16));
  target.setInt32(to + 32, fourDigits(fourth & 0xffff));
  return to + 36;
});

function fourDigits(twoBytes: number): number {
  return (hexPairs[twoBytes >> 8] << 16) | hexPairs[twoBytes & 0xff];
}

const plainConversions: Record<string, Conversion> = {
  bit,
  tinyint,
  smallint,
  int: fourBytes,
  bigint: eightBytes,
  real: fourBytes,
  float: eightBytes,
  smallmoney,
  money,
  date,
  smalldatetime,
  datetime,
  uniqueidentifier,
  nchar: utf16,
  nvarchar: utf16,
  ntext: utf16,
  xml: utf16,
};
