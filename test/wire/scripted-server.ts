import { Duplex } from "node:stream";
import { onTestFinished } from "vitest";
import { parseConnectionString } from "../../lib/sqlserver/wire/connection-string.ts";
import { openDatabase } from "../../lib/sqlserver/wire/database.ts";
import { bytes, done, hex, loginAck, packet, transactionBegan, transactionCommitted } from "./tds.ts";

export const password = "s3cret-Pa55";
export const noEncryption = hex("00 000b 0006 01 0011 0001 ff 100000000000 02");
export const packetTypes = { batch: 1, call: 3, login: 16, prelogin: 18 };

/**
 * The real driver on in-memory connections. `answer(text, socket)` gives each statement's response as an
 * iterable of packets, which is read only as fast as the driver takes it.
 */
export function scriptedDatabase(answer, { login, address = "Server=localhost", ...options } = {}) {
  const sockets = [];
  const connector = () => {
    sockets.push(new ScriptedSocket(answer, login ?? (() => [packet(bytes(loginAck, done()))])));
    return sockets.at(-1);
  };
  const settings = parseConnectionString(`${address};Database=Sales;User Id=sa;Password=${password}`, "TIDEMARK_SQL");
  const database = openDatabase(settings, { maxConnections: 1, connector, ...options });
  onTestFinished(() => database.close());
  return { database, sockets };
}

class ScriptedSocket extends Duplex {
  /** The text of each request after the login. */
  requests = [];
  sawLogin = false;
  sentBytes = 0;
  #request = [];
  #response = [].values();

  constructor(answer, login) {
    super();
    this.answer = answer;
    this.login = login;
  }

  _write(request, _encoding, next) {
    this.#request.push(request.subarray(8));
    if (request[1] & 1) {
      this.#response = this.#respond(request[0], Buffer.concat(this.#request.splice(0)))[Symbol.iterator]();
      this._read();
    }
    next();
  }

  _read() {
    const { value } = this.#response.next();
    if (!value) return;
    this.sentBytes += value.length;
    this.push(value);
  }

  #respond(type, body) {
    if (type === packetTypes.prelogin) return [packet(noEncryption)];
    if (type === packetTypes.login) {
      this.sawLogin = true;
      return this.login(this);
    }
    const text = body.toString("latin1").replaceAll("\0", "");
    if (text.includes("set ansi_nulls")) return [packet(done())];
    this.requests.push(text);
    if (type === packetTypes.call) return this.answer(text, this);
    return [packet(bytes(text.includes("BEGIN") ? transactionBegan : transactionCommitted, done()))];
  }
}
