// Pages of a kind that Tidemark does not write, as in a file that another tool has rewritten.
import { readParquet, wasmMemory } from "parquet-wasm";
import type { Batch, LakeType } from "../core/batch.ts";
import { joined, totalLength } from "../rows/bytes.ts";
import { takeRows } from "../rows/filter-rows.ts";
import { rowsWithValues } from "../rows/plain-vector.ts";
import type { ChunkPages } from "./chunk-reader.ts";
import { encodeFooter, magic } from "./file-metadata.ts";
import { type Window, withinLimits } from "./rows-decoder.ts";

/** The library reads from memory, where damage is an exception. In its asynchronous reader it is a panic that never returns. */
export function decodeForeignRows(parts: ChunkPages[], window: Window): Batch[] {
  const { types, offset, rows, picked = rowsWithValues(rows) } = window;
  const decoded = readParquet(fileOf(parts), { offset, limit: rows, batchSize: rows }).intoFFI();
  try {
    const all = decoded.numArrays() === 1 ? viewBatch(decoded.arrayAddr(0), types) : undefined;
    if (all?.rows !== rows) throw new Error("its pages do not hold the rows that they claim");
    return withinLimits(takeRows(types, all, picked), window);
  } finally {
    decoded.free();
  }
}

function fileOf(parts: ChunkPages[]): Uint8Array {
  let end = magic.length;
  const chunks = parts.map(({ dictionary, pages, chunk }) => {
    const [offset, bytes] = [end, totalLength([dictionary, pages])];
    end += bytes;
    return { ...chunk, offset, bytes, dictionaryBytes: dictionary.length, nulls: undefined, bounds: undefined };
  });
  const footer = encodeFooter({
    columns: parts.map(({ column }) => column),
    rowGroups: [{ rows: parts[0].rows, chunks }],
  });
  return joined([magic, ...parts.flatMap(({ dictionary, pages }) => [dictionary, pages]), footer]);
}

export function memoryBytes(): number {
  return wasmMemory().buffer.byteLength;
}

/** Positions of 32-bit words in an ArrowArray of the C data interface, on wasm32. */
const arrowArray = { length: 0, nullCount: 2, buffers: 10, children: 11 };

/** Vectors that point into the library's memory, so that each value is copied out only once. */
function viewBatch(address: number, types: LakeType[]): Batch {
  const { buffer } = wasmMemory();
  const words = new Uint32Array(buffer);
  const word = (base: number, index: number) => words[(base >>> 2) + index];
  const rows = word(address, arrowArray.length);
  const vectors = types.map((type, index) => {
    const array = word(word(address, arrowArray.children), index);
    const bufferAt = (position: number) => word(word(array, arrowArray.buffers), position);
    const validity = word(array, arrowArray.nullCount) > 0 ? new Uint8Array(buffer, bufferAt(0)) : undefined;
    if (type !== "string" && type !== "binary") return { validity, values: new Uint8Array(buffer, bufferAt(1)) };
    return {
      validity,
      offsets: new Int32Array(buffer, bufferAt(1), rows + 1),
      values: new Uint8Array(buffer, bufferAt(2)),
    };
  });
  return { rows, vectors };
}
