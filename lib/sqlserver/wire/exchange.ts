import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type { Connection } from "tedious";
import { TidemarkError } from "../../core/errors.ts";
import { divertResponse, type Token, watchTokens } from "./seam.ts";
import { damagedResult } from "./sql-errors.ts";

/** Enough to make the cost of handing it over small, and little enough to be decoded from the processor's cache. */
const portionBytes = 128 * 1024;

/**
 * One request's response. Its bytes come here first, and the driver sees only those passed on to it.
 *
 * The driver takes any end of its input for success. So its input ends only in `finish`, and every
 * failure goes to `abort`, which closes the connection instead.
 */
export class Exchange {
  /** Whether the response was read to its end, so that the connection can take another request. */
  isComplete = false;
  private silentMs = 0;
  private readonly toDriver = new PassThrough();
  private readonly message = new Message();
  private readonly askForMore: () => void;
  private onReady?: () => void;
  private onOutcome?: (serverError?: Error) => void;
  private stallTimer?: NodeJS.Timeout;
  private lastToken?: Token;
  private failure?: unknown;

  constructor(
    private readonly connection: Connection,
    private readonly stallMs: number,
  ) {
    this.askForMore = divertResponse(connection, this.toDriver, (chunk) => this.receive(chunk));
    watchTokens(connection, {
      onToken: (token) => {
        this.lastToken = token;
      },
      onDamage: () => this.abort(damagedResult("the driver could not read it")),
    });
  }

  /** The response's bytes, a portion at a time, each lent until the next is asked for. Meanwhile the server is held back. */
  async *response(): AsyncGenerator<Uint8Array[]> {
    this.stallTimer = setTimeout(() => this.onReady && this.abort(stalled(this.stallMs)), this.stallMs);
    try {
      for (let isLast = false; !isLast; ) {
        if (!this.isReady) await this.untilReady();
        if (this.failure) throw this.failure;
        isLast = this.message.hasEnded;
        const portion = this.message.take();
        this.askForMore();
        yield [portion];
        this.message.dropTaken();
        // Node would read megabytes before its next turn, and each step of a file's write or a commit waits for one.
        if (!isLast) await setImmediate();
      }
    } finally {
      clearTimeout(this.stallTimer);
    }
  }

  passToDriver(bytes: Uint8Array): void {
    this.toDriver.write(bytes);
  }

  /** Throws unless the server ended the response properly and reported no error. */
  async finish(): Promise<void> {
    if (this.failure) throw this.failure;
    const serverError = await new Promise<Error | undefined>((resolve) => {
      this.onOutcome = resolve;
      this.toDriver.end();
    });
    if (this.failure) throw this.failure;
    const { name, more } = this.lastToken ?? {};
    this.isComplete = (name === "DONE" || name === "DONEPROC") && !more;
    if (serverError) throw serverError;
    if (!this.isComplete) throw damagedResult("it ended early");
  }

  /** The request's callback. Before `finish` it can only mean that the connection is gone. */
  onDriverDone(error: Error | null | undefined): void {
    if (this.onOutcome) this.onOutcome(error ?? undefined);
    else this.abort(error ?? damagedResult("it ended early"));
  }

  /** Adds to the time for which the server has kept the caller waiting, and returns that. */
  countSilence(ms: number): number {
    this.silentMs = this.onReady ? this.silentMs + ms : 0;
    return this.silentMs;
  }

  abort(cause: unknown): void {
    if (this.failure) return;
    this.failure = cause;
    clearTimeout(this.stallTimer);
    this.onOutcome?.();
    this.onReady?.();
    this.connection.close();
  }

  private get isReady(): boolean {
    return this.message.waitingBytes >= portionBytes || this.message.hasEnded || this.failure !== undefined;
  }

  private receive(chunk: Uint8Array): boolean {
    try {
      this.message.add(chunk);
    } catch (error) {
      this.abort(error);
      return false;
    }
    this.silentMs = 0;
    this.stallTimer?.refresh();
    if (this.isReady) this.onReady?.();
    return this.message.waitingBytes < 2 * portionBytes;
  }

  private async untilReady(): Promise<void> {
    this.stallTimer?.refresh();
    await new Promise<void>((resolve) => {
      this.onReady = resolve;
    });
    this.onReady = undefined;
  }
}

const headerBytes = 8;
const endOfMessage = 1;

/** One message without its packet headers, wherever the network has cut it, in a buffer that is used again and again. */
class Message {
  private bytes = Buffer.alloc(0);
  private taken = 0;
  private end = 0;
  private readonly header = Buffer.alloc(headerBytes);
  private headerFilled = 0;
  private bodyLeft = 0;

  get hasEnded(): boolean {
    return this.headerFilled === headerBytes && this.bodyLeft === 0 && (this.header[1] & endOfMessage) !== 0;
  }

  get waitingBytes(): number {
    return this.end - this.taken;
  }

  take(): Uint8Array {
    const waiting = this.bytes.subarray(this.taken, this.end);
    this.taken = this.end;
    return waiting;
  }

  dropTaken(): void {
    this.bytes.copyWithin(0, this.taken, this.end);
    this.end -= this.taken;
    this.taken = 0;
  }

  add(chunk: Uint8Array): void {
    const needed = this.end + chunk.length;
    if (needed > this.bytes.length) this.bytes = Buffer.concat([this.bytes.subarray(0, this.end)], 2 * needed);
    for (let at = 0; at < chunk.length; ) {
      if (this.bodyLeft > 0) {
        const length = Math.min(this.bodyLeft, chunk.length - at);
        this.bytes.set(chunk.subarray(at, at + length), this.end);
        this.end += length;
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

function stalled(stallMs: number): TidemarkError {
  return new TidemarkError("SQL_STALLED", {
    message: `SQL Server sent nothing for ${stallMs / 1000} seconds.`,
    remedy: "If it keeps happening, look in sys.dm_exec_requests for a session that blocks Tidemark's.",
  });
}
