import { damagedResult } from "./sql-errors.ts";

const headerBytes = 8;
const endOfMessage = 1;

/** Strips the packet headers from one message, wherever the network has cut it, and copies nothing. */
export class PacketSplitter {
  private readonly header = Buffer.alloc(headerBytes);
  private headerFilled = 0;
  private bodyLeft = 0;

  get hasEnded(): boolean {
    return this.headerFilled === headerBytes && this.bodyLeft === 0 && (this.header[1] & endOfMessage) !== 0;
  }

  /** Adds to `bodies` the views of `chunk` that are the message's own bytes. */
  split(chunk: Uint8Array, bodies: Uint8Array[]): void {
    for (let at = 0; at < chunk.length; ) {
      if (this.bodyLeft > 0) {
        const length = Math.min(this.bodyLeft, chunk.length - at);
        bodies.push(new Uint8Array(chunk.buffer, chunk.byteOffset + at, length));
        this.bodyLeft -= length;
        at += length;
      } else {
        this.readHeaderByte(chunk[at++]);
      }
    }
  }

  private readHeaderByte(byte: number): void {
    if (this.hasEnded) throw damagedResult("more followed its last packet");
    this.headerFilled %= headerBytes;
    this.header[this.headerFilled++] = byte;
    if (this.headerFilled < headerBytes) return;
    this.bodyLeft = this.header.readUInt16BE(2) - headerBytes;
    if (this.bodyLeft < 0) throw damagedResult("a packet has an impossible length");
  }
}
