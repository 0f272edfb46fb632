import type { Row } from "../values/types.ts";
import { ByteReader, ByteWriter } from "../wire/bytes.ts";
import { type Codec, ROW_TOKEN } from "../wire/codecs.ts";

/** Consecutive packed rows. They reach the wire without being decoded. */
export interface Run {
  packed: PackedRows;
  from: number;
  to: number;
  /** The columns wanted, when they are not all of them in order. */
  columns?: number[];
}

export type Piece = Row | Run;

const PAGE_ROWS = 1024;
const PAGE_BYTES = 1 << 20;

/** Committed rows in key order, kept as ROW tokens. Never changed once made. */
export class PackedRows {
  constructor(
    readonly codecs: Codec[],
    readonly bytes: Buffer = Buffer.alloc(0),
    /** Where each row starts, and where the last one ends. */
    readonly offsets: Uint32Array = Uint32Array.of(0),
  ) {}

  get count(): number {
    return this.offsets.length - 1;
  }

  row(index: number): Row {
    const input = new ByteReader(this.bytes, this.offsets[index] + 1);
    return this.codecs.map((codec) => codec.read(input));
  }

  values(index: number, columns: number[]): Row {
    const input = new ByteReader(this.bytes);
    let next = Number.POSITIVE_INFINITY;
    return columns.map((column) => {
      if (column < next) [next, input.position] = [0, this.offsets[index] + 1];
      while (next < column) input.position = this.codecs[next++].end(this.bytes, input.position);
      return this.codecs[next++].read(input);
    });
  }

  /** A row that has only these columns, which ascend. */
  sparseRow(index: number, columns: number[]): Row {
    const row: Row = new Array(this.codecs.length);
    const input = new ByteReader(this.bytes, this.offsets[index] + 1);
    let next = 0;
    for (const column of columns) {
      while (next < column) input.position = this.codecs[next++].end(this.bytes, input.position);
      row[column] = this.codecs[next++].read(input);
    }
    return row;
  }

  slice(from: number, to: number): PackedRows {
    return new PackedRows(this.codecs, this.bytes, this.offsets.subarray(from, to + 1));
  }
}

/** Packs rows that arrive in key order into pages. */
export class Packer {
  private readonly pages: PackedRows[] = [];
  private readonly out = new ByteWriter();
  private offsets = [0];

  constructor(private readonly codecs: Codec[]) {}

  add(piece: Piece): void {
    if (Array.isArray(piece)) {
      this.addEncoded((out) => this.codecs.forEach((codec, i) => void codec.write(out, piece[i])));
      return;
    }
    const { bytes, offsets } = piece.packed;
    for (let i = piece.from; i < piece.to; i++)
      this.addEncoded((out) => out.bytes(bytes, offsets[i] + 1, offsets[i + 1]));
  }

  addEncoded(writeValues: (out: ByteWriter) => unknown): void {
    writeValues(this.out.u8(ROW_TOKEN));
    this.offsets.push(this.out.length);
    if (this.offsets.length > PAGE_ROWS || this.out.length > PAGE_BYTES) this.closePage();
  }

  finish(): PackedRows[] {
    if (this.offsets.length > 1) this.closePage();
    return this.pages;
  }

  private closePage(): void {
    const bytes = Buffer.from(this.out.buffer.subarray(0, this.out.length));
    this.pages.push(new PackedRows(this.codecs, bytes, Uint32Array.from(this.offsets)));
    this.out.length = 0;
    this.offsets = [0];
  }
}

export function sizeOf(piece: Piece): number {
  return Array.isArray(piece) ? 1 : piece.to - piece.from;
}

export function* rowsOf(pieces: Iterable<Piece>): Generator<Row> {
  for (const piece of pieces) {
    if (Array.isArray(piece)) {
      yield piece;
      continue;
    }
    const { packed, from, to, columns } = piece;
    for (let i = from; i < to; i++) yield columns ? packed.values(i, columns) : packed.row(i);
  }
}

/** Leaves out `skip` rows and ends after `take`, without decoding any. */
export function* window(pieces: Iterable<Piece>, skip: number, take: number): Generator<Piece> {
  if (take === 0) return;
  let position = 0;
  for (const piece of pieces) {
    const [from, to] = [Math.max(0, skip - position), Math.min(sizeOf(piece), skip + take - position)];
    if (from < to) yield Array.isArray(piece) ? piece : { ...piece, from: piece.from + from, to: piece.from + to };
    position += sizeOf(piece);
    if (position >= skip + take) return;
  }
}

/** Writes a run as ROW tokens. */
export function writeRun(out: ByteWriter, { packed, from, to, columns }: Run): void {
  const { bytes, offsets, codecs } = packed;
  if (!columns) {
    out.bytes(bytes, offsets[from], offsets[to]);
    return;
  }
  const spans: [number, number][] = [];
  for (const column of columns) {
    const last = spans.at(-1);
    if (last?.[1] === column) last[1]++;
    else spans.push([column, column + 1]);
  }
  const starts = new Uint32Array(Math.max(...columns) + 2);
  for (let row = from; row < to; row++) {
    starts[0] = offsets[row] + 1;
    for (let i = 1; i < starts.length; i++) starts[i] = codecs[i - 1].end(bytes, starts[i - 1]);
    out.u8(ROW_TOKEN);
    for (const span of spans) out.bytes(bytes, starts[span[0]], starts[span[1]]);
  }
}
