import { type Batch, limits, type Ownership } from "../../../core/batch.ts";
import { TidemarkError } from "../../../core/errors.ts";
import type { ColumnPart } from "../../../core/schema.ts";
import { selectedTypes } from "../../types/column-sql.ts";
import { declarationOf, typeNameOf, type WireColumn } from "../../types/column-type.ts";
import { damagedResult } from "../sql-errors.ts";
import { UnknownCodePage } from "./code-pages.ts";
import { ImpossibleValue } from "./conversion.ts";
import { conversionOf } from "./conversions.ts";
import { type Input, RowScanner } from "./row-scanner.ts";
import { variantText, variantType } from "./variant.ts";
import { VectorBuilder } from "./vector-builder.ts";
import type { WireType } from "./wire-type.ts";

/** Gathers the rows of one result into batches that keep within the limits. */
export class BatchBuilder {
  rows = 0;
  bytes = 0;
  private readonly scanner: RowScanner;
  private readonly fields: { column: string; builder: VectorBuilder }[] = [];
  private readonly bytesPerRow: number;
  /** The most batch bytes that one wire byte can become. */
  private readonly growth: number;

  /** Fails with SCHEMA_MOVED unless `types` is what selecting these columns gives. */
  constructor(
    columns: WireColumn[],
    private readonly types: WireType[],
    /** The rows that fill the next batch. They double with each one, up to the limit. */
    private fullRows: number,
  ) {
    this.scanner = new RowScanner(matchColumns(columns, types));
    let position = 0;
    let growth = 1;
    for (const column of columns) {
      const builders = column.parts.map((part) => this.builderOf(part, position));
      this.fields.push(...builders.map((builder) => ({ column: column.name, builder })));
      growth = Math.max(growth, sum(builders.map(({ conversion }) => conversion.growth)));
      position += selectedTypes(column).length;
    }
    this.growth = growth;
    this.bytesPerRow = sum(this.fields.map(({ builder }) => builder.bytesPerRow));
  }

  get isFull(): boolean {
    return this.rows >= this.fullRows || this.bytes >= limits.batchBytes;
  }

  /** Decodes a run of whole rows, of which only the last can fill the batch, and returns how many there were. */
  read(input: Input): number {
    const halfOfRoom = (limits.batchBytes - this.bytes) / 2;
    const maxRows = Math.min(this.fullRows - this.rows, Math.ceil(halfOfRoom / this.bytesPerRow));
    const rows = this.scanner.scan(input, maxRows, Math.floor(halfOfRoom / this.growth));
    if (rows === 0) return 0;

    this.rows += rows;
    this.bytes = 0;
    for (const { column, builder } of this.fields) {
      try {
        builder.append(rows);
      } catch (error) {
        throw conversionFailure(error, column);
      }
      this.bytes += builder.bytes;
    }
    return rows;
  }

  take(ownership: Ownership): Batch {
    const batch = { rows: this.rows, vectors: this.fields.map(({ builder }) => builder.take(ownership)) };
    this.rows = 0;
    this.bytes = 0;
    this.fullRows = Math.min(2 * this.fullRows, limits.batchRows);
    return batch;
  }

  private builderOf(part: ColumnPart, columnPosition: number): VectorBuilder {
    const position = part.suffix === "__srid" ? columnPosition + 1 : columnPosition;
    const type = this.types[position];
    const run = this.scanner.runs[position];
    if (type.typeName !== "sql_variant") return new VectorBuilder(part.type, run, conversionOf(type, part));
    const conversion = part.suffix === "__type" ? variantType(run, this.scanner.runs[position + 1]) : variantText;
    return new VectorBuilder(part.type, run, conversion);
  }
}

function matchColumns(columns: WireColumn[], types: WireType[]): { name: string; type: WireType }[] {
  const expected = columns.flatMap((column) =>
    selectedTypes(column).map((sqlType) => ({ name: column.name, sqlType })),
  );
  if (types.length !== expected.length) {
    throw schemaMoved(`A result has ${types.length} columns where ${expected.length} were expected.`);
  }
  return expected.map(({ name, sqlType }, position) => {
    const type = types[position];
    if (shapeOf(declarationOf(type)) !== shapeOf(sqlType)) {
      throw schemaMoved(`Column ${name} arrived as ${declarationOf(type)} where ${sqlType} was expected.`);
    }
    return { name, type };
  });
}

/** What decides how values are read. A string's declared length does not, and an expression may change it. */
function shapeOf(sqlType: string): string {
  const typeName = typeNameOf(sqlType);
  if (["char", "varchar", "text"].includes(typeName)) return "varchar";
  if (["nchar", "nvarchar", "ntext"].includes(typeName)) return "nvarchar";
  if (["binary", "varbinary", "image"].includes(typeName)) return "varbinary";
  return sqlType.replace("numeric", "decimal");
}

function schemaMoved(message: string): TidemarkError {
  return new TidemarkError("SCHEMA_MOVED", {
    message,
    remedy: "The table changed while it was being read. Run it again.",
  });
}

function conversionFailure(error: unknown, column: string): unknown {
  if (error instanceof ImpossibleValue)
    return damagedResult(`column ${column} holds a value that its type cannot have`);
  if (!(error instanceof UnknownCodePage)) return error;
  return new TidemarkError("UNSUPPORTED_COLUMN", {
    message: `Column ${column} has a collation whose code page Tidemark does not know.`,
    remedy: "Change the column to nvarchar, or list it under the table's `exclude`.",
  });
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
