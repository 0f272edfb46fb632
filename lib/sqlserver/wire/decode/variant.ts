import { invariant } from "../../../core/errors.ts";
import type { ColumnPart } from "../../../core/schema.ts";
import { bytesOf } from "../../../rows/bytes.ts";
import { cellAt, cellText } from "../../../rows/cells.ts";
import { plainVector } from "../../../rows/plain-vector.ts";
import { declarationOf, describeType } from "../../types/column-type.ts";
import { literalOf } from "../../types/literal.ts";
import { type Conversion, ImpossibleValue, variable } from "./conversion.ts";
import { conversionOf } from "./conversions.ts";
import type { Run } from "./row-scanner.ts";
import { escapeLength } from "./unicode.ts";
import { targetOf } from "./vector-builder.ts";
import { Cursor, readVariantType, type WireType } from "./wire-type.ts";

/** A sql_variant as the text that converts back to it. It is decoded as a column of its base type would be. */
export const variantText = variable(escapeLength, (source, at, length, target, to) => {
  const cursor = new Cursor(bytesOf(source, at, length), 0, length);
  const type = readVariantType(cursor);
  const column = describeType(type);
  invariant(column, "every base type of a sql_variant has a place in the lake");
  const texts = column.parts.map((part) => partText(type, part, source, at + cursor.at, length - cursor.at));
  return to + bytesOf(target, to).write(literalOf(column, texts));
});

/** A sql_variant's base type in full, with the collation name that is selected beside it. */
export function variantType(variants: Run, collations: Run): Conversion {
  // The shortest value that has a collation is 9 bytes, and its type has up to 151 characters.
  return variable(17, (source, at, length, target, to, index) => {
    const type = readVariantType(new Cursor(bytesOf(source, at, length), 0, length));
    let text = declarationOf(type);
    if (type.typeName.endsWith("char")) text += ` COLLATE ${collationName(variants, index, collations)}`;
    return to + bytesOf(target, to).write(text);
  });
}

const longestVariant = 0xffff;
const scratch = new Uint8Array(longestVariant * escapeLength);

function partText(type: WireType, part: ColumnPart, source: DataView, at: number, length: number): string {
  const run = {
    source,
    count: 1,
    starts: Int32Array.of(at),
    lengths: Int32Array.of(length),
    nulls: 0,
    nullRows: new Int32Array(0),
  };
  const bytes = scratch.subarray(0, conversionOf(type, part).write(run, targetOf(scratch), 0));
  return cellText(part.type, cellAt(part.type, plainVector({ type: part.type, rows: 1, count: 1, bytes }), 0));
}

/** Of the variant at this index. Each run leaves out its own NULLs, so the row is what they have in common. */
function collationName(variants: Run, index: number, collations: Run): string {
  const nullRowsOf = ({ nullRows, nulls }: Run) => nullRows.subarray(0, nulls);
  const row = nullRowsOf(variants).reduce((found, nullRow) => (nullRow <= found ? found + 1 : found), index);
  if (nullRowsOf(collations).includes(row)) throw new ImpossibleValue();
  const place = row - 1 - nullRowsOf(collations).findLastIndex((nullRow) => nullRow < row);
  const { source, starts, lengths } = collations;
  const name = bytesOf(source, starts[place], lengths[place]).toString("utf16le");
  if (!/^\w{1,128}$/.test(name)) throw new ImpossibleValue();
  return name;
}
