// A parameter for each key costs the driver and the server several times what the look-up does. So the keys of a column
// travel as one parameter, in fields of one width, and a list of numbers takes it apart.
import type { Key } from "../core/schema.ts";
import { bindKey, columnsOf, type SortColumn } from "./keyset.ts";
import { vectorCount } from "./page.ts";
import type { Parameters } from "./wire/statement.ts";

export const keysPerLookup = 1000;

const lengthBytes = 2;

/**
 * A derived table of each key's ordinal, from 1, and then its columns, in their own types and collations.
 * Its text depends on the keys' types and on how many digits their number has, so the server compiles only a few.
 */
export function keyList(order: SortColumn[], keys: Key[], parameters: Parameters): string {
  const count = parameters.add(String(keys.length), "bigint");
  // The server may convert a field before it filters, so the numbers past the end must lead to keys too.
  const field = (texts: string[]): string => packedField(texts, `(o.n % ${count})`, parameters);
  const values = order.map((column, index) => {
    const first = vectorCount(columnsOf(order.slice(0, index)));
    return converted(
      column,
      keys.map((key) => key.slice(first)),
      field,
    );
  });
  return `(SELECT o.n + 1, ${values.join(", ")} FROM ${numbers(keys.length)} AS o WHERE o.n < ${count})`;
}

/** A derived table of these texts, in one column. */
export function textList(texts: string[], parameters: Parameters): string {
  const count = parameters.add(String(texts.length), "bigint");
  const text = packedField(texts, `(o.n % ${count})`, parameters);
  return `(SELECT ${text} FROM ${numbers(texts.length)} AS o WHERE o.n < ${count})`;
}

/** One expression for the values that these keys begin with. `field` gives one for a text of each. */
function converted(column: SortColumn, keys: Key[], field: (texts: string[]) => string): string {
  const bound = keys.map((key) => {
    const literals: string[] = [];
    const [conversion] = bindKey([column], key, { add: (text) => `@${literals.push(text) - 1}` });
    return { conversion, literals };
  });
  const places = Math.max(...bound.map(({ literals }) => literals.length));
  const fields = Array.from({ length: places }, (_, place) =>
    field(bound.map(({ literals }) => literals[place] ?? "")),
  );
  const filled = (conversion: string): string => conversion.replace(/@(\d+)/g, (_, place) => fields[place]);

  const conversions = [...new Set(bound.map(({ conversion }) => conversion))];
  if (conversions.length === 1) return filled(conversions[0]);
  // Variants of several types, or text with bytes that its code page leaves undefined.
  const choice = field(bound.map(({ conversion }) => String(conversions.indexOf(conversion))));
  const branches = conversions.map((conversion, index) => `WHEN ${index} THEN ${filled(conversion)}`);
  return `CASE CONVERT(int, ${choice}) ${branches.join(" ")} END`;
}

/** An expression for the text at `index`. It is cut out as bytes, because collations differ on what a character is. */
function packedField(texts: string[], index: string, parameters: Parameters): string {
  const width = lengthBytes + 2 * Math.max(...texts.map(({ length }) => length));
  const packed = Buffer.alloc(width * texts.length);
  for (const [row, text] of texts.entries()) {
    packed.writeUInt16BE(packed.write(text, row * width + lengthBytes, "utf16le"), row * width);
  }
  const bytes = parameters.add(packed.toString("latin1"), "bytes");
  const start = `${index} * ${parameters.add(String(width), "bigint")}`;
  const length = `CONVERT(int, SUBSTRING(${bytes}, ${start} + 1, ${lengthBytes}))`;
  return `CONVERT(nvarchar(4000), SUBSTRING(${bytes}, ${start} + ${lengthBytes + 1}, ${length}))`;
}

/** From 0, up to the power of ten that gives at least `count` of them. */
function numbers(count: number): string {
  const places = Array.from(String(count - 1), (_, power) => 10 ** power).reverse();
  const digits = places.map((place) => {
    const steps = Array.from({ length: 10 }, (_, digit) => `(${digit * place})`);
    return `(VALUES ${steps}) AS d${place} (n)`;
  });
  return `(SELECT ${places.map((place) => `d${place}.n`).join(" + ")} AS n FROM ${digits.join(" CROSS JOIN ")})`;
}
