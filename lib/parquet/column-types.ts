import type { Field, LakeType } from "../core/batch.ts";
import { decimalShape } from "../rows/cells.ts";
import { plainWidth } from "../rows/plain-vector.ts";
import type { SchemaElement } from "./thrift.ts";

export const physical = { boolean: 0, int32: 1, int64: 2, float: 4, double: 5, bytes: 6, fixedBytes: 7 };

export interface Column {
  name: string;
  /** Undefined for a type that the lake does not use. */
  type: LakeType | undefined;
  element: SchemaElement;
}

/** How a field is stored. Every column is optional. */
export function columnOf({ name, type, id }: Field): Column {
  const stored = storedTypes[type] ?? storedDecimal(type);
  return { name, type, element: { ...stored, name: Buffer.from(name), repetition_type: optional, field_id: id } };
}

export function isStoredAsOurs({ name, type, element }: Column): boolean {
  const ours = type && columnOf({ name, type }).element;
  return (["type", "type_length", "repetition_type"] as const).every((member) => ours?.[member] === element[member]);
}

export function parseColumn(element: SchemaElement): Column {
  return { name: Buffer.from(element.name).toString(), type: lakeType(element), element };
}

type StoredType = Omit<SchemaElement, "name">;

const optional = 1;
const converted = { utf8: 0, decimal: 5, date: 6, timestampMicros: 10, int16: 16, int32: 17, int64: 18 };
const utcMicros = { TIMESTAMP: { isAdjustedToUTC: true, unit: { MICROS: {} } } };
const int16 = { INTEGER: { bitWidth: 16, isSigned: true } };

const storedTypes: Partial<Record<LakeType, StoredType>> = {
  boolean: { type: physical.boolean },
  short: { type: physical.int32, converted_type: converted.int16, logicalType: int16 },
  integer: { type: physical.int32 },
  long: { type: physical.int64 },
  float: { type: physical.float },
  double: { type: physical.double },
  date: { type: physical.int32, converted_type: converted.date, logicalType: { DATE: {} } },
  timestamp: { type: physical.int64, converted_type: converted.timestampMicros, logicalType: utcMicros },
  string: { type: physical.bytes, converted_type: converted.utf8, logicalType: { STRING: {} } },
  binary: { type: physical.bytes },
};

function storedDecimal(type: LakeType): StoredType {
  const shape = decimalShape(type);
  const bytes = plainWidth(type) ?? 0;
  const storage =
    bytes > 8
      ? { type: physical.fixedBytes, type_length: bytes }
      : { type: bytes > 4 ? physical.int64 : physical.int32 };
  return { ...storage, ...shape, converted_type: converted.decimal, logicalType: { DECIMAL: shape } };
}

function lakeType(element: SchemaElement): LakeType | undefined {
  const { type, converted_type: annotation, scale = 0, precision = 0 } = element;
  if (annotation === converted.decimal) return `decimal(${precision},${scale})`;
  // Other writers spell these out.
  if (annotation === converted.int32) return "integer";
  if (annotation === converted.int64) return "long";
  if (annotation === undefined && element.logicalType) return undefined;
  const types = Object.keys(storedTypes) as LakeType[];
  return types.find((each) => storedTypes[each]?.type === type && storedTypes[each]?.converted_type === annotation);
}
