import { limits } from "../../../core/batch.ts";
import { TidemarkError } from "../../../core/errors.ts";
import { viewOf } from "../../../rows/bytes.ts";
import { damagedResult } from "../sql-errors.ts";
import { Framing, type WireType } from "./wire-type.ts";

export const rowToken = 0xd1;
/** A row that starts with a bitmap of its NULL columns, which then take no bytes. */
export const sparseRowToken = 0xd2;

/** Lets the scanner read a length first, and ask afterwards whether it had arrived; and a conversion read whole words. */
const slackBytes = 8;

/** The bytes of a response that have arrived and are not decoded yet: those from `at` up to `end`. */
export class Input {
  bytes = Buffer.alloc(0);
  view = viewOf(this.bytes);
  at = 0;
  end = 0;

  get pending(): number {
    return this.end - this.at;
  }

  append(pieces: Uint8Array[]): void {
    const { pending } = this;
    const needed = pieces.reduce((bytes, piece) => bytes + piece.length, pending + slackBytes);
    if (needed > this.bytes.length) {
      const larger = Buffer.alloc(2 * needed);
      larger.set(this.bytes.subarray(this.at, this.end));
      this.bytes = larger;
      this.view = viewOf(larger);
    } else if (this.at > 0) {
      this.bytes.copyWithin(0, this.at, this.end);
    }
    this.at = 0;
    this.end = pending;
    for (const piece of pieces) {
      this.bytes.set(piece, this.end);
      this.end += piece.length;
    }
  }
}

/** Where one result column's values lie in the input, for a run of rows. */
export interface Run {
  /** Can be read for eight bytes past the end of any value. */
  source: DataView;
  /** Of the values. NULLs have no place in `starts` and `lengths`. */
  count: number;
  starts: Int32Array;
  lengths: Int32Array;
  nulls: number;
  /** Ascending. */
  nullRows: Int32Array;
}

/**
 * Few enough to stay in the processor's cache and to count in nine bits.
 * No power of two, which would make the columns evict each other.
 */
const runRows = 500;
const incomplete = -1;

/**
 * Where the parts begin of the one word that the scanner reads for each value: the fewest bytes that a value takes,
 * the run's NULLs so far, and the most bytes. Below them is the framing, in which `long` stands for all later ones too.
 */
enum Shape {
  minLength = 2,
  nulls = 7,
  maxLength = 16,
}

/**
 * The first of the decoder's two passes: finds the values of a run of whole rows without looking into them.
 * The second can then take one column at a time, with no thought of packets.
 */
export class RowScanner {
  /** By column. See `Shape`. */
  private readonly shapes: Int32Array;
  private readonly starts: Int32Array;
  private readonly lengths: Int32Array;
  private readonly nullRows: Int32Array;
  /** By column. Each scan fills them anew. */
  readonly runs: Run[];

  constructor(private readonly columns: { name: string; type: WireType }[]) {
    this.shapes = Int32Array.from(
      columns,
      ({ type }) =>
        (type.maxLength << Shape.maxLength) |
        (type.minLength << Shape.minLength) |
        Math.min(type.framing, Framing.long),
    );
    this.starts = new Int32Array(columns.length * runRows);
    this.lengths = new Int32Array(columns.length * runRows);
    this.nullRows = new Int32Array(columns.length * runRows);
    const source = viewOf(new Uint8Array(0));
    this.runs = columns.map((_, column) => {
      const [starts, lengths, nullRows] = [this.starts, this.lengths, this.nullRows].map((all) =>
        all.subarray(column * runRows, (column + 1) * runRows),
      );
      return { source, count: 0, starts, lengths, nulls: 0, nullRows };
    });
  }

  /** Consumes the whole rows that start within `maxBytes`, and returns how many there were. */
  scan(input: Input, maxRows: number, maxBytes: number): number {
    const rows = this.scanRows(input, Math.min(maxRows, runRows), Math.min(input.end - 1, input.at + maxBytes));
    for (let column = 0; column < this.runs.length; column++) {
      const run = this.runs[column];
      const nulls = (this.shapes[column] >> Shape.nulls) & 511;
      this.shapes[column] -= nulls << Shape.nulls;
      run.source = input.view;
      // The last NULL may be that of a row which has not arrived whole.
      run.nulls = nulls > 0 && run.nullRows[nulls - 1] === rows ? nulls - 1 : nulls;
      run.count = rows - run.nulls;
      if (this.columns[column].type.framing === Framing.chunked) joinChunks(input, run);
    }
    return rows;
  }

  /** One function, so that the arrays are checked once for the run and not once for each row. */
  private scanRows(input: Input, wanted: number, lastStart: number): number {
    const { view, end } = input;
    const { shapes, starts, lengths, nullRows } = this;
    const columns = shapes.length | 0;
    const stride = runRows | 0;
    let at = input.at | 0;
    let row = 0;
    for (; row < wanted && at <= lastStart; row++) {
      const token = view.getUint8(at);
      if (token !== rowToken && token !== sparseRowToken) break;
      const isSparse = token === sparseRowToken;
      const bitmapAt = (at + 1) | 0;
      at = (bitmapAt + (isSparse ? (columns + 7) >> 3 : 0)) | 0;
      let bitmap = 0;

      for (let column = 0, first = 0; column < columns; column++, first = (first + stride) | 0, bitmap >>= 1) {
        if (at > end) return row;
        if (isSparse && (column & 31) === 0) bitmap = view.getInt32(bitmapAt + (column >> 3), true);
        const shape = shapes[column];
        const nulls = (shape >> Shape.nulls) & 511;
        const slot = (first + row - nulls) | 0;
        const framing = shape & 3;
        const most = shape >>> Shape.maxLength;
        let length = -1;
        if (bitmap & 1) {
          // NULL.
        } else if (framing === Framing.short) {
          length = view.getUint16(at, true);
          at = (at + 2) | 0;
          if (length > most) {
            if (length !== 0xffff && at <= end) throw this.wrongLength(column);
            length = -1;
          }
        } else if (framing === Framing.fixed) {
          length = most;
        } else if (framing === Framing.byte) {
          const given = view.getUint8(at);
          at = (at + 1) | 0;
          // Not `given`, for which the processor would have to wait before it could go on to the next value.
          if (given === most) length = most;
          else if (given < most && given >= ((shape >> Shape.minLength) & 31)) length = given;
          else if (given !== 0 && at <= end) throw this.wrongLength(column);
        } else {
          at = this.scanLargeValue(input, at, column, slot) | 0;
          if (at === incomplete) return row;
          if (lengths[slot] >= 0) continue;
        }
        if (length < 0) {
          nullRows[(first + nulls) | 0] = row;
          shapes[column] = (shape + (1 << Shape.nulls)) | 0;
        } else {
          starts[slot] = at;
          lengths[slot] = length;
          at = (at + length) | 0;
        }
      }
      if (at > end) break;
      input.at = at;
    }
    return row;
  }

  private scanLargeValue(input: Input, at: number, column: number, slot: number): number {
    const { bytes, view, end } = input;
    const { framing, maxLength } = this.columns[column].type;
    this.lengths[slot] = -1;
    if (framing === Framing.chunked) return this.scanChunks(input, at, column, slot);

    let lengthAt = at;
    if (framing === Framing.pointer) {
      if (at + 1 > end) return incomplete;
      if (bytes[at] === 0) return at + 1;
      lengthAt += 1 + bytes[at] + 8; // A text pointer and a timestamp.
    }
    if (lengthAt + 4 > end) return incomplete;
    const length = view.getUint32(lengthAt, true);
    if (framing === Framing.long && length > maxLength) throw this.wrongLength(column);
    if (length > limits.valueBytes) throw this.tooLarge(column);
    this.starts[slot] = lengthAt + 4;
    if (length > 0 || framing === Framing.pointer) this.lengths[slot] = length;
    return lengthAt + 4 + length;
  }

  /** A (max) value: its total length if the server knows it, then chunks up to an empty one. */
  private scanChunks({ view, end }: Input, at: number, column: number, slot: number): number {
    if (at + 8 > end) return incomplete;
    const announced = view.getInt32(at + 4, true) * 2 ** 32 + view.getUint32(at, true);
    if (announced === nullTotal) return at + 8;
    if (announced > limits.valueBytes) throw this.tooLarge(column);

    let total = 0;
    let next = at + 8;
    for (let chunk = 1; chunk > 0; next += 4 + chunk) {
      if (next + 4 > end) return incomplete;
      chunk = view.getUint32(next, true);
      total += chunk;
      if (announced !== unknownTotal && total > announced) throw this.wrongLength(column);
      if (total > limits.valueBytes) throw this.tooLarge(column);
    }
    if (announced !== unknownTotal && total !== announced) throw this.wrongLength(column);
    this.starts[slot] = at + 12;
    this.lengths[slot] = total;
    return next;
  }

  private wrongLength(column: number): TidemarkError {
    return damagedResult(`a value of column ${this.columns[column].name} has an impossible length`);
  }

  private tooLarge(column: number): TidemarkError {
    return new TidemarkError("LIMIT_EXCEEDED", {
      message: `Column ${this.columns[column].name} holds a value of more than ${limits.valueBytes / 2 ** 20} MB.`,
      remedy: "Find the row with DATALENGTH and shorten the value, or list the column under the table's `exclude`.",
    });
  }
}

const nullTotal = -1;
const unknownTotal = -2;

/** Moves each value's later chunks down over their headers. A chunk can end in the middle of a character. */
function joinChunks({ bytes, view }: Input, { count, starts, lengths }: Run): void {
  for (let index = 0; index < count; index++) {
    if (lengths[index] === 0) continue;
    const end = starts[index] + lengths[index];
    let joined = starts[index] + view.getUint32(starts[index] - 4, true);
    let header = joined;
    while (joined < end) {
      const chunk = view.getUint32(header, true);
      bytes.copyWithin(joined, header + 4, header + 4 + chunk);
      joined += chunk;
      header += 4 + chunk;
    }
  }
}
