// Recognises erased keys. A key is digested as text, so that it is still known after its columns' types have changed.
import { createHmac } from "node:crypto";
import type { Batch, Field, LakeType, Vector } from "../core/batch.ts";
import { type Column, fieldsOf, type Key, keyColumns, type TableSchema } from "../core/schema.ts";
import { cellAt, cellText, isNull } from "../rows/cells.ts";
import { KeyEncoder } from "../rows/key-encoder.ts";
import { hashKey, type Keys, keyAt, wordsToHex } from "../rows/keys.ts";
import { textVector } from "../rows/vectors.ts";
import { foldName } from "./column-names.ts";
import type { ErasedColumn, Erasure, ErasureList, FindingsById } from "./erasures.ts";

/** Whose row it is: a key's place in the newest erasure that has it. */
export interface Match {
  erasure: Erasure;
  key: number;
}

/** Finds the rows of erased keys in batches of one schema. */
export interface RowMatcher {
  /** All that it needs of a row. There are none if the schema lacks the keys' columns. */
  fields: Field[];
  /** By row, ascending. The batch has these fields, unless others are named. */
  matches(batch: Batch, fields?: Field[]): Map<number, Match>;
}

/** The erased keys of one set of key columns. */
interface Group {
  digester: KeyDigester;
  byDigest: Map<string, Match>;
  hints: Set<number>;
}

export class ErasedKeys {
  readonly #groups = new Map<string, Group>();
  readonly #ids: Set<string>;

  constructor({ salt, erasures }: ErasureList) {
    this.#ids = new Set(erasures.map(({ id }) => id));
    for (const erasure of erasures) {
      const name = JSON.stringify(erasure.columns);
      const group = this.#groups.get(name) ?? {
        digester: new KeyDigester(salt, erasure.columns),
        byDigest: new Map(),
        hints: new Set(),
      };
      this.#groups.set(name, group);
      for (const [key, { digests }] of erasure.keys.entries()) {
        for (const digest of digests) {
          group.byDigest.set(digest, { erasure, key });
          group.hints.add(Number.parseInt(digest.slice(0, hintDigits), 16));
        }
      }
    }
  }

  matcherFor(stored: Column[]): RowMatcher {
    const searches = this.#searchesIn(stored);
    const own = [...new Set(searches.flatMap(({ columns }) => columns))].flatMap(fieldsOf);
    const matches = ({ rows, vectors }: Batch, fields = own): Map<number, Match> => {
      const partsOf = (column: Column): Vector[] =>
        fieldsOf(column).map(({ name }) => vectors[fields.findIndex((field) => field.name === name)]);
      const found = searches.flatMap(({ group, columns }) => {
        const texts = columns.map((column) => textsOf(column, partsOf(column), rows));
        return matchesIn(group, texts, rows).filter(([row]) => !columns.some((it) => isNull(partsOf(it)[0], row)));
      });
      return new Map(found.sort(([left], [right]) => left - right));
    };
    return { fields: own, matches };
  }

  /** For the end of a range, or a cursor that begins with the schema's key. */
  holds(schema: TableSchema, place: Key): boolean {
    const key = keyColumns(schema);
    const starts = key.map((_, index) => key.slice(0, index).flatMap(fieldsOf).length);
    if (place.length < key.flatMap(fieldsOf).length) return false;
    return this.#searchesIn(key).some(({ group, columns }) => {
      const texts = columns.map((column) => textVector([plainText(column, place.slice(starts[key.indexOf(column)]))]));
      return matchesIn(group, texts, 1).length > 0;
    });
  }

  /** Leaves out what other erasures have found. */
  own(findings: FindingsById = {}): FindingsById {
    return Object.fromEntries(Object.entries(findings).filter(([id]) => this.#ids.has(id)));
  }

  #searchesIn(stored: Column[]): { group: Group; columns: Column[] }[] {
    return [...this.#groups.values()].flatMap((group) => {
      const columns = columnsFor(group.digester.columns, stored);
      return columns ? { group, columns } : [];
    });
  }
}

/** What a schema has for each of an erasure's columns, which need not be its key. Undefined if it lacks one. */
export function columnsFor(erased: ErasedColumn[], stored: Column[]): Column[] | undefined {
  const columns = erased.map(
    ({ fieldId, name }) =>
      stored.find(({ fieldIds }) => fieldIds[0] === fieldId) ??
      stored.find((column) => foldName(column.name) === foldName(name)),
  );
  return columns.every((column) => column !== undefined) ? columns : undefined;
}

/** A digest begins with a few bits of a quick hash, which spare nearly all rows the slow one. */
const hintDigits = 4;
const digestDigits = 32;

export class KeyDigester {
  readonly columns: ErasedColumn[];
  readonly #salt: string;
  readonly #encoder: KeyEncoder;

  constructor(salt: string, columns: ErasedColumn[]) {
    this.#salt = salt;
    this.columns = columns;
    const asText = columns.map(({ equality }, id): Column => {
      const names = { name: String(id), lakeName: String(id), sqlType: "", nullable: false, fieldIds: [] };
      const parts: Column["parts"] = [{ suffix: "", type: "string" }];
      return { id, ...names, parts, equality: equality === "guid" ? "caseless" : equality };
    });
    this.#encoder = new KeyEncoder({ columns: asText, key: asText.map(({ id }) => id), lastFieldId: 0 });
  }

  /** From a vector of `textsOf` for each column. */
  encode(texts: Vector[], rows: number): Keys {
    const vectors = texts.map(({ values, offsets }, index) =>
      foldsAlphabets(this.columns[index]) ? inSmallLetters({ values, offsets }, rows) : { values, offsets },
    );
    return this.#encoder.encode({ rows, vectors });
  }

  digest(keys: Keys, row: number): string {
    const hmac = createHmac("sha256", this.#salt).update(wordsToHex(keyAt(keys, row)));
    return hintOf(keys, row).toString(16).padStart(hintDigits, "0") + hmac.digest("hex").slice(0, digestDigits);
  }
}

function hintOf(keys: Keys, row: number): number {
  return hashKey(keys, row) >>> (32 - 4 * hintDigits);
}

function matchesIn({ digester, byDigest, hints }: Group, texts: Vector[], rows: number): [number, Match][] {
  const keys = digester.encode(texts, rows);
  const found: [number, Match][] = [];
  for (let row = 0; row < rows; row++) {
    const match = hints.has(hintOf(keys, row)) && byDigest.get(digester.digest(keys, row));
    if (match) found.push([row, match]);
  }
  return found;
}

/** One column's values as text that a wider type would leave as it is. */
export function textsOf(column: Column, parts: Vector[], rows: number): Vector {
  const types = fieldsOf(column).map(({ type }) => type);
  if (types.length === 1 && types[0] === "string" && !isClock(column)) return parts[0];
  // Most keys are such, and every row of the table passes here.
  const Integers = types.length === 1 && integerArrays[types[0]];
  if (Integers) return digitsOf(new Integers(parts[0].values.buffer as ArrayBuffer, parts[0].values.byteOffset, rows));
  const textAt = (row: number): string[] => types.map((type, part) => cellText(type, cellAt(type, parts[part], row)));
  return textVector(Array.from({ length: rows }, (_, row) => plainText(column, textAt(row))));
}

const integerArrays: Partial<Record<LakeType, typeof Int16Array | typeof Int32Array | typeof BigInt64Array>> = {
  short: Int16Array,
  integer: Int32Array,
  long: BigInt64Array,
};
const comma = 0x2c;

/** With no string for each row. */
function digitsOf(numbers: Int16Array | Int32Array | BigInt64Array): Vector {
  const [text, offsets] = [new TextEncoder().encode(numbers.join()), new Int32Array(numbers.length + 1)];
  let end = 0;
  for (let at = 0, row = 1; at < text.length; at++) {
    if (text[at] === comma) row++;
    else text[end++] = text[at];
    offsets[row] = end;
  }
  return { values: text.subarray(0, end), offsets };
}

/** From the `cellText` of each part. */
function plainText(column: Column, texts: string[]): string {
  const { parts, hashKeyId } = column;
  if (hashKeyId) return texts[0];
  const [{ type }] = parts;
  if (type === "date") return `${texts[0]}T00:00:00.0000000`;
  // One instant is one key, whatever its offset.
  if (type === "timestamp") return texts[0] + (texts[parts.findIndex(({ suffix }) => suffix === "__100ns")] ?? "0");
  if (type.startsWith("decimal") || isClock(column)) return texts[0].replace(/\.0*$|(\.\d*[1-9])0+$/, "$1");
  return parts.length === 1 ? texts[0] : texts.slice(0, parts.length).join("|");
}

function isClock({ sqlType, hashKeyId }: Column): boolean {
  return !hashKeyId && sqlType.startsWith("time(");
}

function foldsAlphabets({ equality }: ErasedColumn): boolean {
  return equality === "caseless-latin" || equality === "accentless";
}

// In UTF-8, the first bytes of the plain Greek and Cyrillic capitals.
const capitalLeads = [0xce, 0xd0];

/** The lake keeps such spellings apart, but the source takes them for one key, and so they are one person's. */
function inSmallLetters(vector: Vector, rows: number): Vector {
  if (!capitalLeads.some((lead) => vector.values.includes(lead))) return vector;
  const small = (row: number): string =>
    String(cellAt("string", vector, row)).replace(/[Α-ΩЁА-Я]/g, (letter) => letter.toLowerCase());
  return textVector(Array.from({ length: rows }, (_, row) => small(row)));
}
