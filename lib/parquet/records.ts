import * as arrow from "apache-arrow";
import {
  Compression,
  EnabledStatistics,
  readParquet,
  Table,
  WriterPropertiesBuilder,
  writeParquet,
} from "parquet-wasm";
import type { RecordShape } from "../core/parquet.ts";

export function encodeRecords(shape: RecordShape, records: object[]): Uint8Array {
  const data = structData(shape, records);
  const batch = new arrow.RecordBatch(new arrow.Schema(data.type.children), data);
  const table = Table.fromIPCStream(arrow.tableToIPC(new arrow.Table(batch), "stream"));
  const properties = new WriterPropertiesBuilder()
    .setCompression(Compression.SNAPPY)
    .setDictionaryEnabled(false)
    .setStatisticsEnabled(EnabledStatistics.Chunk);
  return writeParquet(table, properties.build());
}

/** A long comes back as a number where that is exact, as it would from JSON, and otherwise as a bigint. */
export function decodeRecords(file: Uint8Array): unknown[] {
  const { batches } = arrow.tableFromIPC(readParquet(file).intoIPCStream());
  return batches.flatMap(({ data }) => valuesOf(data));
}

function dataOf(shape: RecordShape[string], values: unknown[]): arrow.Data {
  if (typeof shape === "object") return structData(shape, values);
  if (shape === "list") return listData(values as (string[] | undefined)[]);
  if (shape === "map") return mapData(values as (object | undefined)[]);
  const builder = arrow.makeBuilder<arrow.DataType>({ type: new scalarTypes[shape](), nullValues: [null, undefined] });
  for (const value of values) builder.append(shape === "long" && typeof value === "number" ? BigInt(value) : value);
  return builder.finish().flush();
}

function structData(shape: RecordShape, values: unknown[]): arrow.Data<arrow.Struct> {
  const records = values as (Record<string, unknown> | undefined)[];
  const members = Object.entries(shape).map(([name, member]) => {
    const data = dataOf(
      member,
      records.map((record) => record?.[name]),
    );
    return { field: new arrow.Field(name, data.type, true), data };
  });
  const type = new arrow.Struct(members.map(({ field }) => field));
  return arrow.makeData({ type, ...presence(values), children: members.map(({ data }) => data) });
}

function listData(lists: (string[] | undefined)[]): arrow.Data {
  const child = dataOf(
    "string",
    lists.flatMap((list) => list ?? []),
  );
  const type = new arrow.List(new arrow.Field("element", child.type, true));
  return arrow.makeData({ type, ...presence(lists), valueOffsets: offsetsOf(lists), child });
}

function mapData(maps: (object | undefined)[]): arrow.Data {
  const lists = maps.map((map) => Object.entries(map ?? {}));
  const entries = lists.flat();
  const children = [0, 1].map((part) =>
    dataOf(
      "string",
      entries.map((entry) => entry[part]),
    ),
  );
  const entry = new arrow.Struct<{ key: arrow.Utf8; value: arrow.Utf8 }>([
    new arrow.Field("key", new arrow.Utf8(), false),
    new arrow.Field("value", new arrow.Utf8(), true),
  ]);
  const type = new arrow.Map_(new arrow.Field("key_value", entry, false));
  // The constructor renames the group to `entries`, which Parquet readers do not expect.
  Object.assign(type.children[0], { name: "key_value" });
  const child = arrow.makeData({ type: entry, length: entries.length, nullCount: 0, children });
  return arrow.makeData({ type, ...presence(maps), valueOffsets: offsetsOf(lists), child });
}

function presence(values: unknown[]): { length: number; nullCount: number; nullBitmap: Uint8Array } {
  const present = values.map((value) => value !== null && value !== undefined);
  const nullCount = present.filter((isPresent) => !isPresent).length;
  return { length: values.length, nullCount, nullBitmap: arrow.util.packBools(present) };
}

function offsetsOf(lists: (unknown[] | undefined)[]): Int32Array {
  const offsets = new Int32Array(lists.length + 1);
  for (const [index, list] of lists.entries()) offsets[index + 1] = offsets[index] + (list?.length ?? 0);
  return offsets;
}

function valuesOf(data: arrow.Data): unknown[] {
  const valueAt = readerOf(data);
  return Array.from({ length: data.length }, (_, row) => (data.getValid(row) ? valueAt(row) : null));
}

function readerOf(data: arrow.Data): (row: number) => unknown {
  const { type, children, valueOffsets } = data;
  const within = <T>(values: T[], row: number) => values.slice(valueOffsets[row], valueOffsets[row + 1]);
  if (arrow.DataType.isStruct(type)) {
    const members = children.map((child, index) => ({ name: type.children[index].name, values: valuesOf(child) }));
    return (row) =>
      Object.fromEntries(
        members.filter(({ values }) => values[row] !== null).map(({ name, values }) => [name, values[row]]),
      );
  }
  if (arrow.DataType.isMap(type)) {
    const [keys, values] = children[0].children.map(valuesOf);
    const entries = keys.map((key, index) => [key, values[index]]);
    return (row) => Object.fromEntries(within(entries, row));
  }
  if (arrow.DataType.isList(type)) {
    const elements = valuesOf(children[0]);
    return (row) => within(elements, row);
  }
  const vector = arrow.makeVector(data);
  return (row) => {
    const value = vector.get(row);
    return typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  };
}

const scalarTypes = { boolean: arrow.Bool, integer: arrow.Int32, long: arrow.Int64, string: arrow.Utf8 };
