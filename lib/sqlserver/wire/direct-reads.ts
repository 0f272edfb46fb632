// Node gives every read a new buffer and passes it through its streams, which costs more than the read.
import { Socket } from "node:net";
import { Duplex } from "node:stream";

/** The layers of a connection, as the driver has piped them together. */
export interface Layers {
  /** Under Encrypt=Strict this is the TLS socket, and there is no pair. */
  socket: Duplex;
  securePair?: { cleartext: Duplex; encrypted: Duplex };
}

/** Each chunk is only lent, for the call. */
type Receive = (chunk: Uint8Array) => void;

/**
 * From now on, what arrives goes to `receive` and through no stream, and pausing `socket` holds it back.
 * Does nothing to a connection that is no socket, or in a version of Node that works in another way.
 */
export function readDirectly({ socket, securePair }: Layers, receive: Receive): void {
  const cleartext = securePair?.cleartext ?? socket;
  // TLS listens at the pair's other end, and copies what it hears.
  const underTls = securePair && symbolValues(securePair.encrypted).find(([, it]) => it instanceof Duplex)?.[1];
  if (!canReuseBuffer(socket) || !canReuseBuffer(cleartext) || (securePair && !underTls)) return;
  reuseBuffer(cleartext, receive);
  if (underTls instanceof Duplex) reuseBuffer(socket, (chunk) => underTls.emit("data", chunk));
}

/** Small enough to stay in the processor's cache. */
const readBytes = 128 * 1024;

type Handled = Duplex & { _handle: { useUserBuffer(buffer: Buffer): void } };

/** Where a socket keeps its `onread` option. The driver makes its sockets itself, and cannot pass that on. */
const onread = (() => {
  const option = { buffer: Buffer.alloc(1), callback: () => true };
  const kept = symbolValues(new Socket({ onread: option } as object));
  const [buffer, callback] = [option.buffer, option.callback].map((part) => kept.find(([, it]) => it === part)?.[0]);
  return buffer && callback && { buffer, callback };
})();

function canReuseBuffer(socket: Duplex): socket is Handled {
  return onread !== undefined && typeof (socket as Partial<Handled>)._handle?.useUserBuffer === "function";
}

function reuseBuffer(socket: Handled, receive: Receive): void {
  if (!onread) return;
  const buffer = Buffer.allocUnsafeSlow(readBytes);
  const callback = (bytes: number) => void receive(new Uint8Array(buffer.buffer, 0, bytes));
  Object.assign(socket, { [onread.buffer]: buffer, [onread.callback]: callback });
  socket._handle.useUserBuffer(buffer);
}

function symbolValues(object: object): [symbol, unknown][] {
  return Object.getOwnPropertySymbols(object).map((symbol) => [symbol, Reflect.get(object, symbol)]);
}
