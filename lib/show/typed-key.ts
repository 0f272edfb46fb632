import { findColumns } from "../config/table-names.ts";
import type { Batch, LakeType } from "../core/batch.ts";
import { TidemarkError } from "../core/errors.ts";
import { dayMs } from "../core/runtime.ts";
import { type Column, fieldsOf, keyColumns, type TableSchema } from "../core/schema.ts";
import { parseClock, parseTime, ticksPerMs, wholeUnits } from "../core/typed-time.ts";
import { type Cell, cellText, decimalShape } from "../rows/cells.ts";
import { KeyEncoder } from "../rows/key-encoder.ts";
import type { Keys } from "../rows/keys.ts";
import { singleValue } from "../rows/vectors.ts";

/** One key, from a `COLUMN=VALUE` for each of its columns, or the value alone if it has but one. Its errors repeat no value. */
export function parseKey(table: string, schema: TableSchema, assignments: string[]): Keys {
  const keyOnly = { ...schema, columns: keyColumns(schema) };
  return new KeyEncoder(keyOnly).encodeRows(parseKeyRow(table, schema, assignments));
}

/** The columns that are typed for a key, each with its own `COLUMN=VALUE`. */
export function typedColumns(schema: TableSchema): Column[] {
  return keyColumns(schema).flatMap(typedApart);
}

/** The same key as one row of its columns' fields. */
export function parseKeyRow(table: string, schema: TableSchema, assignments: string[]): Batch {
  const columns = typedColumns(schema);
  const usage = (message: string): TidemarkError => {
    const example = columns.map(({ lakeName }) => `--key ${lakeName}=VALUE`).join(" ");
    return new TidemarkError("BAD_USAGE", { message, remedy: `Give each column of the key once: ${example}` });
  };

  const cells = new Map<string, Cell>();
  for (const assignment of assignments) {
    const found = columnOf(assignment, columns);
    if (!found) {
      const name = /^([^=]+)=/.exec(assignment)?.[1];
      throw usage(name ? `${name} is not a column of the key of ${table}.` : "--key takes COLUMN=VALUE.");
    }
    if (cells.has(found.column.lakeName)) throw usage(`${found.column.name} is given twice.`);
    const values = parseValue(found.column, found.text);
    for (const [index, { name }] of fieldsOf(found.column).entries()) cells.set(name, values[index]);
  }
  const missing = columns.filter(({ lakeName }) => !cells.has(lakeName)).map(({ name }) => name);
  if (missing.length > 0) throw usage(`The key of ${table} also has ${missing.join(" and ")}.`);

  const fields = keyColumns(schema).flatMap(fieldsOf);
  return { rows: 1, vectors: fields.map(({ name, type }) => singleValue(type, cells.get(name) as NonNullable<Cell>)) };
}

/** A variant's base type is part of its key, and no text of its value could say it. */
function typedApart(column: Column): Column[] {
  if (!column.parts.some(({ suffix }) => suffix === "__type")) return [column];
  return fieldsOf(column).map(({ name, type }) => ({ ...column, name, lakeName: name, parts: [{ suffix: "", type }] }));
}

/** By its name in the source or in the lake. Both the name and the value may hold `=`. */
function columnOf(assignment: string, columns: Column[]): { column: Column; text: string } | undefined {
  if (columns.length === 1 && !assignment.includes("=")) return { column: columns[0], text: assignment };
  const names = [...new Set(columns.flatMap(({ name, lakeName }) => [name, lakeName]))];
  for (const { index } of assignment.matchAll(/=/g)) {
    const found = findColumns(assignment.slice(0, index), names);
    const named = columns.filter(({ name, lakeName }) => found.includes(name) || found.includes(lakeName));
    if (named.length === 1) return { column: named[0], text: assignment.slice(index + 1) };
  }
  return undefined;
}

/** A cell for each of the column's parts. */
function parseValue(column: Column, text: string): Cell[] {
  const { parse, example } = formOf(column);
  const cells = parse(text);
  if (cells !== undefined) return Array.isArray(cells) ? cells : [cells];
  throw new TidemarkError("BAD_USAGE", {
    message: `The value for ${column.name} is not one that its type, ${column.sqlType}, can have.`,
    remedy: `Write it as in ${column.lakeName}=${example}.`,
  });
}

interface Form {
  parse(text: string): Cell | Cell[] | undefined;
  example: string;
}

const booleans = new Map(Object.entries({ 0: false, 1: true, false: false, true: true }));
const integerBits: Partial<Record<LakeType, number>> = { short: 16, integer: 32, long: 64 };

function formOf(column: Column): Form {
  const { type } = column.parts[0];
  const bits = integerBits[type];
  if (bits) return { parse: (text) => integer(text, bits), example: "2000, with no thousands separator" };
  if (type.startsWith("decimal"))
    return { parse: (text) => decimal(text, decimalShape(type)), example: "0, with no thousands separator" };
  if (type === "boolean") return { parse: (text) => booleans.get(text.trim().toLowerCase()), example: "1" };
  if (type === "float" || type === "double") return { parse: float, example: "1.5" };
  if (type === "date") return { parse: date, example: "2027-03-01" };
  if (type === "timestamp") return { parse: (text) => timestamp(text, column), example: "2027-03-01T12:00:00" };
  if (type === "binary") return { parse: (text) => binary(text, column), example: "0x0A" };
  if (column.equality === "guid") return { parse: guid, example: "6F9619FF-8B86-D011-B42D-00C04FC964FF" };
  if (/^time\b/.test(column.sqlType)) return { parse: (text) => clock(text, column), example: "13:05:00" };
  return { parse: (text) => text, example: "text" };
}

function integer(text: string, bits: number): bigint | undefined {
  const value = decimal(text, { precision: 19, scale: 0 });
  return value !== undefined && BigInt.asIntN(bits, value) === value ? value : undefined;
}

/** Unscaled. Rounding would find the row of another key. */
function decimal(text: string, { precision, scale }: { precision: number; scale: number }): bigint | undefined {
  const [, sign, whole, fraction = ""] = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?$/.exec(text.trim()) ?? [];
  if (whole === undefined || /[1-9]/.test(fraction.slice(scale))) return undefined;
  // In much of Europe, 2.000 is two thousand.
  if (scale < 3 && fraction.length === 3 && /^[1-9]\d{0,2}$/.test(whole)) return undefined;
  const size = BigInt(whole + fraction.padEnd(scale, "0").slice(0, scale));
  if (size >= 10n ** BigInt(precision)) return undefined;
  return sign === "-" ? -size : size;
}

function float(text: string): number | undefined {
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text.trim()) ? Number(text) : undefined;
}

function date(text: string): bigint | undefined {
  const time = parseTime(text);
  const ticksPerDay = BigInt(dayMs) * ticksPerMs;
  return time && !time.offset && time.ticks % ticksPerDay === 0n ? time.ticks / ticksPerDay : undefined;
}

/** A column without an offset holds a wall clock, which no zone converts to. */
function timestamp(text: string, { parts }: Column): Cell[] | undefined {
  const time = parseTime(text);
  if (!time) return undefined;
  const micros = wholeUnits(time.ticks, 10n);
  const values = { "": micros, __100ns: time.ticks - micros * 10n, __offset: time.offset ?? 0 };
  const lacks = (suffix: keyof typeof values) => values[suffix] && !parts.some((part) => part.suffix === suffix);
  if (lacks("__100ns") || lacks("__offset")) return undefined;
  return parts.map(({ suffix }) => values[suffix as keyof typeof values]);
}

function clock(text: string, { sqlType }: Column): string | undefined {
  const ticks = parseClock(text);
  const scale = Number(/\d/.exec(sqlType)?.[0] ?? 7);
  if (ticks === undefined || ticks % 10n ** BigInt(7 - scale) !== 0n) return undefined;
  const exact = `${cellText("timestamp", ticks / 10n).slice(11)}${ticks % 10n}`;
  return exact.slice(0, scale === 0 ? 8 : 9 + scale);
}

function binary(text: string, { sqlType }: Column): Uint8Array | undefined {
  const digits = /^(?:0x)?((?:[0-9a-f]{2})*)$/i.exec(text.trim())?.[1];
  const fixedBytes = Number(/^binary\((\d+)\)/.exec(sqlType)?.[1] ?? 0);
  return digits === undefined ? undefined : Buffer.from(digits.padEnd(fixedBytes * 2, "0"), "hex");
}

function guid(text: string): string | undefined {
  const groups = /^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$/i.exec(
    text.trim(),
  );
  return groups?.slice(1).join("-").toUpperCase();
}
