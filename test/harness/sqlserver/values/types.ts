import { fail } from "../errors.ts";
import { type Collation, SERVER_COLLATION } from "./collation.ts";

/**
 * Integers up to int and floats are numbers. bigint is a bigint, and so are decimals (unscaled) and dates and times
 * (100 ns ticks since the year 1). Text and GUIDs are strings; binary and CLR values are buffers.
 */
export type Value = null | number | bigint | string | Buffer | Instant | Variant;
export type Row = Value[];
export type Instant = { utc: bigint; offset: number };
export type Variant = { type: SqlType; value: Value };

export interface SqlType {
  name: TypeName;
  /** Characters for nchar and nvarchar, dimensions for vector, otherwise bytes; MAX for (max). */
  length: number;
  precision: number;
  scale: number;
  collation: Collation;
  alias?: { name: string; id: number; schemaId: number };
}

export const MAX = Number.POSITIVE_INFINITY;

/** Family, system_type_id, and the default bytes, precision and scale. In order of precedence, lowest first. */
const TYPES = {
  binary: ["binary", 173, 1, 0, 0],
  varbinary: ["binary", 165, 1, 0, 0],
  char: ["text", 175, 1, 0, 0],
  varchar: ["text", 167, 1, 0, 0],
  nchar: ["text", 239, 1, 0, 0],
  nvarchar: ["text", 231, 1, 0, 0],
  uniqueidentifier: ["guid", 36, 16, 0, 0],
  timestamp: ["binary", 189, 8, 0, 0],
  image: ["binary", 34, MAX, 0, 0],
  text: ["text", 35, MAX, 0, 0],
  ntext: ["text", 99, MAX, 0, 0],
  bit: ["integer", 104, 1, 1, 0],
  tinyint: ["integer", 48, 1, 3, 0],
  smallint: ["integer", 52, 2, 5, 0],
  int: ["integer", 56, 4, 10, 0],
  bigint: ["integer", 127, 8, 19, 0],
  smallmoney: ["decimal", 122, 4, 10, 4],
  money: ["decimal", 60, 8, 19, 4],
  decimal: ["decimal", 106, 17, 18, 0],
  numeric: ["decimal", 108, 17, 18, 0],
  real: ["float", 59, 4, 24, 0],
  float: ["float", 62, 8, 53, 0],
  time: ["time", 41, 5, 16, 7],
  date: ["time", 40, 3, 10, 0],
  smalldatetime: ["time", 58, 4, 16, 0],
  datetime: ["time", 61, 8, 23, 3],
  datetime2: ["time", 42, 8, 27, 7],
  datetimeoffset: ["time", 43, 10, 34, 7],
  vector: ["document", 165, 1, 0, 0],
  xml: ["document", 241, MAX, 0, 0],
  json: ["document", 244, MAX, 0, 0],
  sql_variant: ["variant", 98, 8016, 0, 0],
  hierarchyid: ["clr", 240, 892, 0, 0],
  geometry: ["clr", 240, MAX, 0, 0],
  geography: ["clr", 240, MAX, 0, 0],
} as const;
const USER_TYPE_IDS: Partial<Record<TypeName, number>> = {
  hierarchyid: 128,
  geometry: 129,
  geography: 130,
  vector: 255,
};

export type TypeName = keyof typeof TYPES;
export type Family = (typeof TYPES)[TypeName][0];
export const TYPE_NAMES = Object.keys(TYPES) as TypeName[];

export function typeOf(name: TypeName, details: Partial<SqlType> = {}): SqlType {
  const [, , length, precision, scale] = TYPES[name];
  return { name, length, precision, scale, collation: SERVER_COLLATION, ...details };
}

export const INT = typeOf("int");
export const BIGINT = typeOf("bigint");
export const FLOAT = typeOf("float");
export const DATETIME = typeOf("datetime");
export const DATETIME2 = typeOf("datetime2");
export const VARIANT = typeOf("sql_variant");
export const TEXT = typeOf("nvarchar", { length: MAX });
export const NAME = typeOf("nvarchar", { length: 128 });
export const BYTES = typeOf("varbinary", { length: MAX });
export const SYSNAME: SqlType = { ...NAME, alias: { name: "sysname", id: 256, schemaId: 4 } };

export const familyOf = (type: SqlType): Family => TYPES[type.name][0];
export const systemTypeId = (type: SqlType): number => TYPES[type.name][1];
export const userTypeId = (type: SqlType): number => type.alias?.id ?? USER_TYPE_IDS[type.name] ?? systemTypeId(type);
export const isUnicode = ({ name }: SqlType): boolean => name === "nvarchar" || name === "nchar" || name === "ntext";
export const isLegacyLob = ({ name }: SqlType): boolean => name === "text" || name === "ntext" || name === "image";
export const isDecimal = ({ name }: SqlType): boolean => name === "decimal" || name === "numeric";
export const hasTimeScale = ({ name }: SqlType): boolean => ["time", "datetime2", "datetimeoffset"].includes(name);
export const timeBytes = (scale: number): number => (scale <= 2 ? 3 : scale <= 4 ? 4 : 5);

/** A built-in type as T-SQL declares it. `defaultLength` is 1 in declarations and 30 in conversions. */
export function declaredType(written: string, [first, second]: number[], defaultLength = 1): SqlType | undefined {
  const synonyms: Record<string, string> = { rowversion: "timestamp", integer: "int", dec: "decimal" };
  const name = (synonyms[written] ?? written) as TypeName;
  if (written === "sysname") return SYSNAME;
  if (!Object.hasOwn(TYPES, name)) return undefined;
  const type = typeOf(name);
  if (isDecimal(type)) {
    if (first > 38 || second > first) fail(2750, `Invalid precision or scale for ${name}.`);
    return typeOf(name, { precision: first ?? 18, scale: second ?? 0 });
  }
  if (hasTimeScale(type)) {
    if (first > 7) fail(1002, `Specified scale ${first} is invalid.`);
    return typeOf(name, { scale: first ?? 7 });
  }
  if (name === "float") return first <= 24 ? typeOf("real") : type;
  if (/char$|binary$|^vector$/.test(name)) {
    const tooLong = first === MAX ? !name.includes("var") : first > (isUnicode(type) ? 4000 : 8000);
    if (tooLong || first === 0) fail(131, `The size (${first}) given to the type '${name}' is not allowed.`);
    return typeOf(name, { length: first ?? defaultLength });
  }
  if (first !== undefined) fail(2716, `Cannot specify a column width on data type ${name}.`);
  return type;
}

/** max_length, precision and scale, as the catalog shows them. */
export function catalogSizes(type: SqlType): [number, number, number] {
  const { name, length, precision, scale } = type;
  if (isLegacyLob(type)) return [16, 0, 0];
  if (name === "vector") return [8 + 4 * length, 0, 0];
  if (isDecimal(type)) return [precision <= 9 ? 5 : precision <= 19 ? 9 : precision <= 28 ? 13 : 17, precision, scale];
  if (hasTimeScale(type)) return [length - 5 + timeBytes(scale), precision - (scale ? 7 - scale : 8), scale];
  return [length === MAX ? -1 : length * (isUnicode(type) ? 2 : 1), precision, scale];
}

/** The type that two operands are converted to. */
export function commonType(a: SqlType, b: SqlType): SqlType {
  const [low, high] = TYPE_NAMES.indexOf(a.name) > TYPE_NAMES.indexOf(b.name) ? [b, a] : [a, b];
  const family = familyOf(high);
  if (isDecimal(high) && ["integer", "decimal"].includes(familyOf(low))) {
    const whole = Math.max(a.precision - a.scale, b.precision - b.scale);
    const scale = Math.min(Math.max(a.scale, b.scale), 38 - whole);
    return typeOf(high.name, { precision: whole + scale, scale });
  }
  if (hasTimeScale(high) && familyOf(low) === "time") {
    return typeOf(high.name, { scale: low.name === "datetime" ? 7 : Math.max(a.scale, b.scale) });
  }
  if ((family === "text" || family === "binary") && high.name !== "timestamp") {
    return { ...high, alias: undefined, length: Math.max(a.length, b.length) };
  }
  return high;
}
