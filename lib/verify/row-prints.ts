import { type Batch, type Field, totalRows } from "../core/batch.ts";
import { fieldsOf, type Key, keyColumns, type TableSchema, tableFields } from "../core/schema.ts";
import { cellAt, cellText } from "../rows/cells.ts";
import { filterRows } from "../rows/filter-rows.ts";
import { fingerprints } from "../rows/fingerprints.ts";
import { KeyEncoder } from "../rows/key-encoder.ts";
import { KeySet } from "../rows/key-set.ts";
import type { Keys } from "../rows/keys.ts";
import { nullVector } from "../rows/vectors.ts";

/** All that a verification keeps of a batch of rows. */
export interface RowPrints {
  keys: Keys;
  prints: Int32Array;
}

/** Takes rows apart for a verification. A key batch holds just the key's fields, spelled as in the row. */
export class RowShape {
  readonly fields: Field[];
  readonly keyFields: Field[];
  readonly #encoder: KeyEncoder;
  readonly #keyPositions: number[];
  readonly seed: number;

  constructor(schema: TableSchema, seed: number) {
    this.fields = tableFields(schema);
    this.keyFields = keyColumns(schema).flatMap(fieldsOf);
    this.#encoder = new KeyEncoder(schema);
    this.#keyPositions = this.keyFields.map((key) => this.fields.findIndex(({ name }) => name === key.name));
    this.seed = seed;
  }

  printsOf(rows: Batch): RowPrints {
    const keys = this.identify(rows);
    // Copied, or they would keep the whole batch in memory.
    return { keys: { ...keys, words: keys.words.slice() }, prints: fingerprints(this.fields, rows, this.seed) };
  }

  identify(rows: Batch): Keys {
    return this.#encoder.encodeRows(rows);
  }

  keyBatchOf({ rows, vectors }: Batch): Batch {
    const copies = this.#keyPositions.map((position) => {
      const { values, offsets, validity } = vectors[position];
      return {
        values: new Uint8Array(values),
        offsets: offsets?.slice(),
        validity: validity && new Uint8Array(validity),
      };
    });
    return { rows, vectors: copies };
  }

  /** Rows that hold these keys and nothing else. */
  rowsOf({ rows, vectors }: Batch): Batch {
    const vectorAt = ({ type }: Field, position: number) =>
      vectors[this.#keyPositions.indexOf(position)] ?? nullVector(type, rows);
    return { rows, vectors: this.fields.map(vectorAt) };
  }

  setOf(keyBatches: Batch[]): KeySet {
    const set = new KeySet(totalRows(keyBatches));
    for (const batch of keyBatches) {
      const identities = this.identify(this.rowsOf(batch));
      for (let row = 0; row < batch.rows; row++) set.add(identities, row);
    }
    return set;
  }

  keysWhere(keyBatch: Batch, keeps: (identities: Keys, row: number) => boolean): Batch {
    const identities = this.identify(this.rowsOf(keyBatch));
    return filterRows(this.keyFields, keyBatch, (row) => keeps(identities, row));
  }

  keyTexts({ rows, vectors }: Batch, most = rows): Key[] {
    return Array.from({ length: Math.min(rows, most) }, (_, row) =>
      this.keyFields.map(({ type }, index) => cellText(type, cellAt(type, vectors[index], row))),
    );
  }
}
