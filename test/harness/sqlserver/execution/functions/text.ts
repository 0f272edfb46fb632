import { createHash } from "node:crypto";
import { fail } from "../../errors.ts";
import { trimSpaces } from "../../values/collation.ts";
import {
  BIGINT,
  BYTES,
  familyOf,
  INT,
  isUnicode,
  MAX,
  type SqlType,
  TEXT,
  typeOf,
  type Variant,
} from "../../values/types.ts";
import { bodyOf } from "../../wire/bodies.ts";
import { ByteWriter } from "../../wire/bytes.ts";
import { sentAs } from "../../wire/type-info.ts";
import { coerce, unify } from "../operands.ts";
import type { Scalar } from "../scope.ts";
import { type Builtin, type Builtins, strict } from "./define.ts";

const HASHES: Record<string, string> = { MD5: "md5", SHA1: "sha1", SHA2_256: "sha256", SHA2_512: "sha512" };
const nonNegative = (length: number) =>
  length >= 0 ? length : fail(537, "Invalid length parameter passed to the function.");

/** The variable-length type, with the collation, that a function of these texts returns. */
function resultFor(args: Scalar[], scope: Parameters<Builtin>[1]): { type: SqlType; collationRank: number } {
  const texts = args.filter(({ type }) => familyOf(type) === "text");
  const { type, collationRank } =
    texts.length > 0
      ? unify(texts)
      : { type: typeOf("varchar", { collation: scope.database.collation }), collationRank: 0 };
  const length = type.length === MAX ? MAX : isUnicode(type) ? 4000 : 8000;
  return {
    type: typeOf(isUnicode(type) ? "nvarchar" : "varchar", { length, collation: type.collation }),
    collationRank,
  };
}

/** Text in, and text of the same kind out, cut at 8,000 bytes unless it is (max). */
function editing(parameters: SqlType[], edit: (text: string, ...rest: never[]) => string | null): Builtin {
  return (args, scope) => {
    const result = resultFor(args, scope);
    const { get } = strict([TEXT, ...parameters], TEXT, (text, ...rest) =>
      edit(text, ...(rest as never[]))?.slice(0, result.type.length),
    )(args, scope);
    return { ...result, nullable: true, get };
  };
}

function joining(join: (texts: (string | null)[]) => string): Builtin {
  return (args, scope) => {
    const result = resultFor(args, scope);
    const texts = args.map((argument) => coerce(argument, TEXT).get);
    return {
      ...result,
      nullable: false,
      get: () => join(texts.map((get) => get() as string | null)).slice(0, result.type.length),
    };
  };
}

function searching(args: Scalar[], text: string, wanted: string): RegExp | undefined {
  const flags = unify(args.slice(0, 2)).type.collation.name.includes("_CI") ? "gi" : "g";
  return text && wanted ? new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags) : undefined;
}

function storedBytes({ type, value }: Variant): number {
  if (type.name === "sql_variant") return storedBytes(value as Variant);
  if (isUnicode(type)) return 2 * (value as string).length;
  const out = new ByteWriter();
  bodyOf(sentAs(type)).write(out, value);
  return out.length;
}

const slice = <T extends string | Buffer>(whole: T, start: number, length: number) =>
  whole.slice(Math.max(start - 1, 0), Math.max(start - 1 + nonNegative(length), 0)) as T;

export const TEXT_FUNCTIONS: Builtins = {
  UPPER: editing([], (text) => text.toUpperCase()),
  LOWER: editing([], (text) => text.toLowerCase()),
  LTRIM: editing([], (text) => text.replace(/^ +/, "")),
  RTRIM: editing([], trimSpaces),
  TRIM: editing([], (text) => trimSpaces(text).replace(/^ +/, "")),
  REVERSE: editing([], (text) => [...text].reverse().join("")),
  LEFT: editing([INT], (text, count: number) => text.slice(0, nonNegative(count))),
  RIGHT: editing([INT], (text, count: number) => text.slice(Math.max(0, text.length - nonNegative(count)))),
  REPLICATE: editing([INT], (text, count: number) => (count < 0 ? null : text.repeat(count))),
  STUFF: editing([INT, INT, TEXT], (text, start: number, count: number, added: string) =>
    start < 1 || start > text.length ? null : text.slice(0, start - 1) + added + text.slice(start - 1 + count),
  ),
  REPLACE: (args, scope) =>
    editing([TEXT, TEXT], (text, old: string, replacement: string) => {
      const pattern = searching(args, text, old);
      return pattern ? text.replace(pattern, () => replacement) : text;
    })(args, scope),
  CHARINDEX: (args, scope) =>
    strict([TEXT, TEXT], INT, (wanted, text) => {
      const pattern = searching(args, text, wanted);
      return pattern ? text.search(pattern) + 1 : 0;
    })(args, scope),
  SUBSTRING: (args, scope) => {
    if (familyOf(args[0].type) !== "binary") return editing([INT, INT], slice<string>)(args, scope);
    return strict([BYTES, INT, INT], typeOf("varbinary", { length: args[0].type.length }), slice)(args, scope);
  },
  CONCAT: joining((texts) => texts.join("")),
  CONCAT_WS: joining(([separator, ...texts]) => texts.filter((text) => text !== null).join(separator ?? "")),
  LEN: (args, scope) => {
    const length = (text: string) => (args[0].type.length === MAX ? BigInt : Number)(trimSpaces(text).length);
    return strict([TEXT], args[0].type.length === MAX ? BIGINT : INT, length)(args, scope);
  },
  DATALENGTH: (args, scope) => {
    const [{ type }] = args;
    const isLarge = type.length === MAX && type.name.includes("var");
    return strict([type], isLarge ? BIGINT : INT, (value) => (isLarge ? BigInt : Number)(storedBytes({ type, value })))(
      args,
      scope,
    );
  },
  SPACE: strict([INT], typeOf("varchar", { length: 8000 }), (count) => " ".repeat(Math.min(count, 8000))),
  CHAR: (args, scope) =>
    strict([INT], typeOf("char"), (code) =>
      code >> 8 ? null : scope.database.collation.codePage.decode(Buffer.of(code)),
    )(args, scope),
  NCHAR: strict([INT], typeOf("nchar"), (code) => (code >> 16 ? null : String.fromCharCode(code))),
  ASCII: (args, scope) => strict([TEXT], INT, (text) => args[0].type.collation.codePage.encode(text)[0])(args, scope),
  UNICODE: strict([TEXT], INT, (text) => (text ? text.charCodeAt(0) : null)),
  QUOTENAME: strict([TEXT], typeOf("nvarchar", { length: 258 }), (name) =>
    name.length > 128 ? null : `[${name.replaceAll("]", "]]")}]`,
  ),
  HASHBYTES: strict([TEXT, BYTES], typeOf("varbinary", { length: 8000 }), (name, bytes) => {
    const algorithm = HASHES[name.toUpperCase()];
    return algorithm && createHash(algorithm).update(bytes).digest();
  }),
};
