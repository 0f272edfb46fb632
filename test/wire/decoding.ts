import { cellAt, cellText } from "../../lib/rows/cells.ts";
import { describeType } from "../../lib/sqlserver/types/column-type.ts";
import { ResultDecoder } from "../../lib/sqlserver/wire/decode/result-decoder.ts";
import { bytes, collations, cut, ending, frames, integer, metadata, pointerInfo, row } from "./tds.ts";

/** A column as the product expects it, and as the server describes and frames it. */
export function wireType(typeName, info, frame, facts = {}) {
  const column = { name: "c", ...describeType({ typeName, maxLength: -1, precision: 0, scale: 0, ...facts }) };
  return { column, info, frame };
}

export const types = {
  int: wireType("int", bytes(0x26, 4), frames.byte),
  datetime: wireType("datetime", bytes(0x6f, 8), frames.byte),
  nvarchar: wireType("nvarchar", bytes(0xe7, integer(2, 8000), collations.CP1252), frames.short),
  varchar: (encoding) => wireType("varchar", bytes(0xa7, integer(2, 8000), collations[encoding]), frames.short),
  varbinaryMax: (announced) => wireType("varbinary", bytes(0xa5, integer(2, -1)), frames.chunked(8000, announced)),
  image: wireType("image", pointerInfo(0x22), frames.pointer),
  decimal: (precision, scale) =>
    wireType("decimal", bytes(0x6a, 17, precision, scale), frames.byte, { precision, scale }),
  timed: (typeName, scale) => {
    const id = { time: 0x29, datetime2: 0x2a, datetimeoffset: 0x2b }[typeName];
    return wireType(typeName, bytes(id, scale), frames.byte, { scale });
  },
};

export function response(columnTypes, rows) {
  const head = metadata(columnTypes.map(({ info }) => info));
  return Buffer.concat([head, ...rows.map((values) => row(columnTypes, values)), ending(rows.length)]);
}

export function decode(columns, whole, packetSizes = [32_759]) {
  const decoder = new ResultDecoder(columns, () => {});
  const batches = cut(whole, packetSizes).flatMap((packet) => [...decoder.push([packet])]);
  return [...batches, ...decoder.drain(), ...decoder.end()];
}

/** By row, then column, then part. */
export function cellsOf(columns, batches) {
  return batches.flatMap(({ rows, vectors }) =>
    Array.from({ length: rows }, (_, at) => {
      let field = 0;
      return columns.map(({ parts }) => parts.map(({ type }) => cellAt(type, vectors[field++], at)));
    }),
  );
}

export function textsOf(column, cells) {
  return cells.map((cell, part) => cellText(column.parts[part].type, cell));
}

/** The parts of each of these values of one column. */
export function decodeValues(type, values) {
  const rows = values.map((value) => [value]);
  return cellsOf([type.column], decode([type.column], response([type], rows))).map(([parts]) => parts);
}
