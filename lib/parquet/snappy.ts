import { compressSync, preload } from "compress-utils/snappy/compress";
import { totalLength } from "./pages.ts";
import { varint } from "./thrift.ts";

/** Must have settled before the first `compressed`. */
export const loadSnappy: () => Promise<void> = preload;

/** The library's memory never shrinks, so a large value passes through it in pieces. */
const pieceBytes = 256 * 1024;
const sampleBytes = 8 * 1024;
const worthwhileRatio = 7 / 8;
const literalWithLongLength = 63 << 2;

/** Pieces that together are the Snappy stream of all the parts. Some may be views of the parts. */
export function compressed(parts: Uint8Array[]): ArrayLike<number>[] {
  const stream: ArrayLike<number>[] = [varint(totalLength(parts))];
  for (const part of parts) {
    for (let at = 0; at < part.length; at += pieceBytes) stream.push(...elementsOf(part.subarray(at, at + pieceBytes)));
  }
  return stream;
}

/** Snappy is at its slowest where it saves least, as on GUIDs and timestamps. Those are left as they are. */
function elementsOf(piece: Uint8Array): ArrayLike<number>[] {
  const isWorthIt =
    piece.length <= 2 * sampleBytes ||
    compressSync(piece.subarray(-sampleBytes)).length < sampleBytes * worthwhileRatio;
  if (isWorthIt) return [compressSync(piece).subarray(varint(piece.length).length)];
  return [[literalWithLongLength], new Uint8Array(Uint32Array.of(piece.length - 1).buffer), piece];
}
