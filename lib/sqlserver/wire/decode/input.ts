import { viewOf } from "../../../rows/bytes.ts";

/** Lets the scanner read a length first, and ask afterwards whether it had arrived. */
const slackBytes = 2;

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
