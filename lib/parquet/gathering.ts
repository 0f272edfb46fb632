// Scattered rows come a few to a page. Every batch costs its reader time, and makes a page of the file that it goes to.
import { type Batch, type Batches, limits, totalRows } from "../core/batch.ts";
import { joined } from "../rows/bytes.ts";
import { bitAt } from "../rows/cells.ts";
import { type Plain, plainOf, plainVector } from "../rows/plain-vector.ts";
import { vectorBytes } from "./rows-decoder.ts";

/** Joins small batches that have the plain layout, and passes others on. */
export async function* gathered(batches: Batches, batchRows: number): Batches {
  const held: Plain[][] = [];
  let [rows, bytes] = [0, 0];
  for await (const batch of batches) {
    const columns = batch.vectors.flatMap((vector) => plainOf(vector) ?? []);
    const more = columns.length > 0 ? vectorBytes(columns) : limits.batchBytes;
    if (held.length > 0 && (rows + batch.rows > batchRows || bytes + more > limits.batchBytes / 2)) {
      yield joinedBatch(held.splice(0));
      [rows, bytes] = [0, 0];
    }
    if (more > limits.batchBytes / 2) yield batch;
    else {
      held.push(columns);
      [rows, bytes] = [rows + batch.rows, bytes + more];
    }
  }
  if (held.length > 0) yield joinedBatch(held);
}

function joinedBatch(batches: Plain[][]): Batch {
  const columns = batches[0].map((_, column) => joinedPlain(batches.map((batch) => batch[column])));
  return { rows: columns[0].rows, vectors: columns.map((plain) => plainVector(plain)) };
}

function joinedPlain(parts: Plain[]): Plain {
  const [{ type }] = parts;
  const [rows, count] = [totalRows(parts), parts.reduce((sum, part) => sum + part.count, 0)];
  const bytes =
    type === "boolean"
      ? joinedBits(
          count,
          parts.map((part) => [part.bytes, part.count]),
        )
      : joined(parts.map((part) => part.bytes));
  const validity =
    count < rows
      ? joinedBits(
          rows,
          parts.map((part) => [part.validity, part.rows]),
        )
      : undefined;
  return { type, rows, count, bytes, validity };
}

/** Absent bits are all set. */
function joinedBits(total: number, parts: [bits: Uint8Array | undefined, count: number][]): Uint8Array {
  const all = new Uint8Array(Math.ceil(total / 8));
  let to = 0;
  for (const [bits, count] of parts) {
    for (let index = 0; index < count; index++, to++) all[to >> 3] |= Number(!bits || bitAt(bits, index)) << (to & 7);
  }
  return all;
}
