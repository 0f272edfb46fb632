// The only file that touches the internals of `mssql` and `tedious`, whose versions are pinned for its sake.
import type { EventEmitter } from "node:events";
import type { Readable, Transform } from "node:stream";
import mssql from "mssql";
import type { Connection } from "tedious";
import { Collation } from "tedious/lib/collation.js";
import { type Layers, readDirectly } from "./direct-reads.ts";
import { LoginFailure, type ServerMessage } from "./sql-errors.ts";

export interface Token {
  name: string;
  handlerName: string;
  more?: boolean;
  stsurl?: string;
}

export interface TokenWatcher {
  onToken(token: Token): void;
  /** Each of these would otherwise be an uncaught exception, or a wait without end. */
  onDamage(error: unknown): void;
}

/** Takes a chunk, which is only lent, and says whether more may come at once. */
type Receive = (chunk: Uint8Array) => boolean;

const diversions = new WeakMap<MessageIo, Diversion>();

/**
 * Until this is called again, what arrives on the connection goes to `receive`, packet headers and all.
 * In place of the next response, the driver parses `standIn`. Returns what lets more come.
 */
export function divertResponse(connection: Connection, standIn: Readable, receive: Receive): () => void {
  const { messageIo } = connection as unknown as ConnectionInternals;
  const diversion = diversions.get(messageIo) ?? new Diversion(messageIo);
  diversions.set(messageIo, diversion);
  let hasBegun = false;
  diversion.receive = (chunk) => {
    if (!hasBegun) messageIo.incomingMessageStream.push(standIn);
    hasBegun = true;
    return receive(chunk);
  };
  return () => diversion.askForMore();
}

class Diversion {
  receive?: Receive;
  private goOn?: () => void;

  constructor(messageIo: MessageIo) {
    const { incomingMessageStream, socket } = messageIo;
    incomingMessageStream._transform = (chunk, _encoding, goOn) => {
      if (this.receive?.(chunk)) goOn();
      else this.goOn = goOn;
    };
    readDirectly(messageIo, (chunk) => {
      if (this.receive?.(chunk)) return;
      socket.pause();
      this.goOn = () => socket.resume();
    });
  }

  askForMore(): void {
    const { goOn } = this;
    this.goOn = undefined;
    goOn?.();
  }
}

/** Applies to the responses on this connection until it is called again. */
export function watchTokens(connection: Connection, watcher: TokenWatcher): void {
  const internals = connection as unknown as ConnectionInternals;
  const { createTokenStreamParser } = Object.getPrototypeOf(connection) as ConnectionInternals;
  internals.createTokenStreamParser = (message, handler) => {
    const packets = internals.messageIo.incomingMessageStream;
    if (packets.errored) queueMicrotask(() => watcher.onDamage(packets.errored));
    packets.once("error", watcher.onDamage);
    message.once("close", () => packets.off("error", watcher.onDamage));

    const tokens = createTokenStreamParser.call(connection, message, guarded(handler, watcher));
    tokens.parser.on("error", watcher.onDamage);
    // Closing has already failed the request, and the driver would throw on completing it a second time.
    tokens.parser.prependListener("end", () => connection.closed && tokens.removeAllListeners("end"));
    return tokens;
  };
}

/** The encoding of the five collation bytes at `at`, by the name that iconv-lite knows. */
export function encodingOfCollation(bytes: Buffer, at: number): string | undefined {
  return Collation.fromBuffer(bytes, at).codepage;
}

/** Adds to `mssql`'s pool what it keeps to itself: its connections, and the numbers of login errors. */
export class DriverPool extends mssql.ConnectionPool {
  declare private config: mssql.config;
  /** What aborts each login that is under way, and how long it has taken. */
  private readonly logins = new Map<(cause: Error) => void, number>();

  /** `sessionSql` joins the batch that the driver sends after each login. `onLost` is for a connection that the other side ends. */
  constructor(
    config: mssql.config,
    private readonly sessionSql: string,
    private readonly onLost: () => void,
  ) {
    super(config);
    // Whoever is using the connection gets the same error.
    this.on("error", () => {});
  }

  borrow(): Promise<Connection> {
    return poolInternals.acquire.call(this, this);
  }

  giveBack(connection: Connection): void {
    poolInternals.release.call(this, connection);
  }

  /** Those that are open and not borrowed. The pool drops one that has been closed when it next meets it. */
  idleConnections(): Connection[] {
    const { free = [] } = (this.pool ?? {}) as unknown as { free?: { resource: Connection }[] };
    return free.map(({ resource }) => resource).filter(({ closed }) => !closed);
  }

  get isLoggingIn(): boolean {
    return (this.pool?.numPendingCreates() ?? 0) > 0;
  }

  /** Adds to the time that each login has taken, and returns the longest. */
  countLoginSilence(ms: number): number {
    for (const [abort, soFarMs] of this.logins) this.logins.set(abort, soFarMs + ms);
    return Math.max(0, ...this.logins.values());
  }

  /** Closing would otherwise wait for each to time out. */
  abortLogins(): void {
    for (const abort of this.logins.keys()) abort(new Error("The connection was closed."));
  }

  _poolCreate(): Promise<Connection | undefined> {
    // `connect` would log in once just to throw that connection away.
    if (this.connecting) return Promise.resolve(undefined);
    const messages: ServerMessage[] = [];
    let connection: Connection | undefined;
    let abort: (cause: unknown) => void;
    let timer: NodeJS.Timeout;
    const login = new Promise<Connection>((resolve, reject) => {
      abort = (cause) => {
        reject(cause);
        // Only an error on its socket makes the driver leave the login and clear its timer.
        connection?.socket?.destroy(new Error("The login was abandoned."));
        connection?.close();
      };
      this.logins.set(abort, 0);
      // The driver's own timer does not cover a login response that stops half way.
      timer = setTimeout(abort, (this.config.connectionTimeout ?? 0) + 1000, new Error("The login timed out."));
      this.config.beforeConnect = (created) => {
        connection = created;
        created.on("errorMessage", (message) => messages.push(message));
        watchLogin(created, abort);
        addToInitialSql(created, this.sessionSql);
      };
      poolInternals._poolCreate.call(this).then(resolve, reject);
    });
    return login
      .then((opened) => watchForLoss(opened, this.onLost))
      .catch((cause) => Promise.reject(new LoginFailure(cause, messages)))
      .finally(() => {
        clearTimeout(timer);
        this.logins.delete(abort);
      });
  }
}

/** Ahead of the driver's own listeners, which close the connection. */
function watchForLoss(connection: Connection, onLost: () => void): Connection {
  for (const event of ["end", "error", "close"]) {
    connection.socket?.prependOnceListener(event, () => connection.closed || onLost());
  }
  return connection;
}

export function watchLogin(connection: Connection, onDamage: (error: unknown) => void): void {
  const internals = connection as unknown as ConnectionInternals;
  const sendLogin = internals.sendLogin7Packet;
  // This runs again after a redirect, on the new socket.
  internals.sendLogin7Packet = () => {
    refusePlainText(connection, internals.messageIo);
    keepToPacketLimits(internals.messageIo);
    sendLogin.call(connection);
  };
  watchTokens(connection, {
    onToken({ stsurl }) {
      // ADO.NET strings name no tenant for a service principal, because the server does.
      const login = connection.config.authentication.options as { tenantId?: string };
      if (stsurl && login.tenantId === "") login.tenantId = new URL(stsurl).pathname.split("/")[1];
    },
    onDamage,
  });
}

function addToInitialSql(connection: Connection, sql: string): void {
  const initialSql = connection.getInitialSql();
  connection.getInitialSql = () => `${initialSql}\n${sql}`;
}

/** Asked to encrypt, the driver still sends the password in the clear to a server that says it cannot. */
function refusePlainText(connection: Connection, { tlsNegotiationComplete }: MessageIo): void {
  const { server, options } = connection.config;
  const isLocal = /^(localhost|127(\.\d+){3}|::1)$/i.test(connection.routingData?.server ?? server);
  if (options.encrypt === true && !tlsNegotiationComplete && !isLocal) {
    throw Object.assign(new Error("The server does not offer encryption."), { code: "EENCRYPT" });
  }
}

/** A server hangs up, without a word, on a packet or a TLS record that is larger than it expects. */
function keepToPacketLimits({ outgoingMessageStream, securePair, socket }: MessageIo): void {
  // The driver would use the size that it is only asking for, and an Entra token fills more than this. It takes up
  // the agreed size from the server's answer. Its own setter would also shrink TLS records, and for good.
  outgoingMessageStream.packetSize = 4096;
  // Node joins waiting writes into one record. Without that, each packet is one record, whatever size is agreed.
  (securePair?.cleartext ?? socket)._writev = undefined;
}

/** A handler throws on a token that it does not expect. */
function guarded(handler: TokenHandler, { onToken, onDamage }: TokenWatcher): TokenHandler {
  const handle = (token: Token) => {
    try {
      onToken(token);
      handler[token.handlerName](token);
    } catch (error) {
      onDamage(error);
    }
  };
  return new Proxy(handler, { get: () => handle });
}

type TokenHandler = Record<string, (token: Token) => void>;

interface MessageIo extends Layers {
  incomingMessageStream: Transform;
  outgoingMessageStream: { packetSize: number };
  tlsNegotiationComplete: boolean;
}

interface ConnectionInternals {
  messageIo: MessageIo;
  createTokenStreamParser(message: Readable, handler: TokenHandler): EventEmitter & { parser: EventEmitter };
  sendLogin7Packet(): void;
}

const poolInternals = mssql.ConnectionPool.prototype as unknown as {
  acquire(requester: object): Promise<Connection>;
  release(connection: Connection): void;
  _poolCreate(): Promise<Connection>;
};
