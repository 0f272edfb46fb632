import { collationOfBytes } from "../values/collation.ts";
import {
  catalogSizes,
  familyOf,
  hasTimeScale,
  isDecimal,
  isLegacyLob,
  isUnicode,
  MAX,
  type SqlType,
  type Value,
  type Variant,
} from "../values/types.ts";
import { type Body, bodyOf } from "./bodies.ts";
import { ByteReader, ByteWriter } from "./bytes.ts";
import { hasFixedForm, sentAs, typeWithWireId, wireId } from "./type-info.ts";

/** One column's values as they stand in a ROW token. */
export interface Codec {
  write(out: ByteWriter, value: Value): void;
  read(input: ByteReader): Value;
  /** Where the value that starts at `position` ends. */
  end(bytes: Buffer, position: number): number;
}

export const ROW_TOKEN = 0xd1;
const CHUNK_BYTES = 8001; // Odd, so that chunks split characters.
const TEXT_POINTER = Buffer.concat([Buffer.of(16), Buffer.alloc(24, 0x64)]);

export function codecOf(column: { type: SqlType; nullable: boolean }): Codec {
  const type = sentAs(column.type);
  if (type.name === "sql_variant") return prefixed(VARIANT, 4, 0);
  const body = bodyOf(type);
  if (isLegacyLob(type)) return pointed(body);
  if (type.length === MAX || familyOf(type) === "clr") return chunked(body);
  if (familyOf(type) === "text" || familyOf(type) === "binary") return prefixed(body, 2, 0xffff);
  if (column.nullable || !hasFixedForm(type)) return prefixed(body, 1, 0);
  return {
    write: body.write,
    read: (input) => body.read(input, type.length),
    end: (_, position) => position + type.length,
  };
}

function prefixed(body: Body, width: number, nullMark: number): Codec {
  return {
    write(out, value) {
      const at = out.reserve(width);
      if (value !== null) body.write(out, value);
      let size = value === null ? nullMark : out.length - at - width;
      for (let i = 0; i < width; i++, size >>= 8) out.buffer[at + i] = size;
    },
    read(input) {
      const size = input.unsigned(width);
      return size === nullMark ? null : body.read(input, size);
    },
    end(bytes, position) {
      const size = width === 1 ? bytes[position] : bytes[position] | (bytes[position + 1] << 8);
      return position + width + (size === nullMark ? 0 : size);
    },
  };
}

/** text, ntext and image */
function pointed(body: Body): Codec {
  const data = prefixed(body, 4, -1);
  return {
    write: (out, value) => (value === null ? out.u8(0) : data.write(out.bytes(TEXT_POINTER), value)),
    read(input) {
      if (input.u8() === 0) return null;
      input.skip(24);
      return data.read(input);
    },
    end: (bytes, position) => position + (bytes[position] === 0 ? 1 : 29 + bytes.readInt32LE(position + 25)),
  };
}

/** Partially length-prefixed values: (max), xml and CLR types. */
function chunked(body: Body): Codec {
  const chunksOf = (input: ByteReader) => {
    if (input.i64() === -1n) return null;
    const chunks = [];
    for (let size = input.i32(); size > 0; size = input.i32()) chunks.push(input.bytes(size));
    return chunks;
  };
  return {
    write(out, value) {
      if (value === null) return void out.i64(-1n);
      const whole = new ByteWriter();
      body.write(whole, value);
      // Like a real server, state the total only for values that fit in a page.
      out.i64(whole.length > CHUNK_BYTES ? -2n : BigInt(whole.length));
      for (let start = 0; start < whole.length; start += CHUNK_BYTES) {
        const end = Math.min(start + CHUNK_BYTES, whole.length);
        out.i32(end - start).bytes(whole.buffer, start, end);
      }
      out.i32(0);
    },
    read(input) {
      const chunks = chunksOf(input);
      const whole = chunks && Buffer.concat(chunks);
      return whole && body.read(new ByteReader(whole), whole.length);
    },
    end(bytes, position) {
      let at = position + 8;
      if (bytes.readInt32LE(position) === -1) return at;
      for (let size = bytes.readInt32LE(at); size > 0; size = bytes.readInt32LE(at)) at += 4 + size;
      return at + 4;
    },
  };
}

const VARIANT: Body<Variant> = {
  write(out, { type, value }) {
    const [size] = catalogSizes(type);
    out.u8(wireId(type));
    if (isDecimal(type)) out.u8(2).u8(type.precision).u8(type.scale);
    else if (hasTimeScale(type)) out.u8(1).u8(type.scale);
    else if (familyOf(type) === "binary") out.u8(2).u16(size);
    else if (familyOf(type) === "text") out.u8(7).bytes(type.collation.bytes).u16(size);
    else out.u8(0);
    bodyOf(type).write(out, value);
  },
  read(input, size) {
    const type = typeWithWireId(input.u8());
    const propertyBytes = input.u8();
    if (isDecimal(type)) [type.precision, type.scale] = input.bytes(2);
    if (hasTimeScale(type)) type.scale = input.u8();
    if (familyOf(type) === "text") type.collation = collationOfBytes(input.bytes(5));
    if (familyOf(type) === "text" || familyOf(type) === "binary") type.length = input.u16() / (isUnicode(type) ? 2 : 1);
    return { type, value: bodyOf(type).read(input, size - 2 - propertyBytes) };
  },
};
