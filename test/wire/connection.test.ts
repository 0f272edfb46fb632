import { createRequire } from "node:module";
import { PassThrough } from "node:stream";
import { setImmediate as turn } from "node:timers/promises";
import { inspect } from "node:util";
import fc from "fast-check";
import { Connection } from "tedious";
import { describe, expect, test } from "vitest";
import { watchLogin } from "../../lib/sqlserver/wire/seam.ts";
import { Parameters } from "../../lib/sqlserver/wire/statement.ts";
import { password, scriptedDatabase } from "./scripted-server.ts";
import * as tds from "./tds.ts";

const { bytes, done, ending, integer, packet, serverError } = tds;
const columns = [{ name: "id", sqlType: "int", parts: [{ suffix: "", type: "integer" }] }];
const head = tds.metadata([bytes(0x38)]);
const rows = (count) => Buffer.alloc(count * 5, bytes(0xd1, integer(4, 7)));
const good = () => [packet(bytes(head, rows(3), ending(3)))];
const failing = (number, message) => [packet(bytes(serverError(number, message), done(2, 0, 0xfe)))];
const select = { text: "SELECT" };

function* endless() {
  yield packet(head, false);
  const full = packet(rows(6000), false);
  while (true) yield full;
}

async function streamedRows(session, statement = select) {
  let count = 0;
  for await (const batch of session.stream(statement, columns)) count += batch.rows;
  return count;
}

const readers = {
  stream: streamedRows,
  query: async (session, statement = select) => (await session.query(statement))[0].length,
};

/** The first statement gets `fault`, and the later ones a good result. */
function withFault(fault, options) {
  let statements = 0;
  return scriptedDatabase((_text, socket) => (statements++ === 0 ? fault(socket) : good()), options);
}

describe("the seam", () => {
  test("is where it was in the pinned drivers", () => {
    const require = createRequire(import.meta.url);
    const fromMssql = createRequire(require.resolve("mssql"));
    expect([require("mssql/package.json").version, fromMssql("tedious/package.json").version]).toEqual([
      "12.8.9",
      "19.2.2",
    ]);
    expect(fromMssql.resolve("tedious")).toBe(require.resolve("tedious"));
    expect(Connection.prototype.createTokenStreamParser).toHaveLength(2);
    expect(Connection.prototype.sendLogin7Packet).toBeTypeOf("function");
  });

  test("keeps rows from the driver's decoder", async () => {
    const info = bytes(0x6a, 9, 18, 2);
    const value = bytes(0xd1, 9, 1, integer(8, 999_999_999_999_999_999n));
    const { database } = scriptedDatabase(() => [packet(bytes(tds.metadata([info]), value, ending(1)))]);
    const price = { name: "price", sqlType: "decimal(18,2)", parts: [{ suffix: "", type: "decimal(18,2)" }] };
    const values = [];
    for await (const batch of database.stream(select, [price])) values.push(Buffer.from(batch.vectors[0].values));
    expect(values).toEqual([integer(16, 999_999_999_999_999_999n)]);
  });

  test("takes a service principal's tenant from the server", async () => {
    const options = { clientId: "app", clientSecret: "secret", tenantId: "" };
    const authentication = { type: "azure-active-directory-service-principal-secret", options };
    const connection = new Connection({ server: "localhost", authentication });
    connection.messageIo = { incomingMessageStream: new PassThrough() };
    watchLogin(connection, (error) => expect.fail(error));

    const url = tds.ucs2("https://login.example/my-tenant");
    const body = bytes(integer(4, 1), 1, integer(4, url.length), integer(4, 13), url);
    const message = new PassThrough().end(bytes(0xee, integer(4, body.length), body));
    await new Promise((onFedAuthInfo) => connection.createTokenStreamParser(message, { onFedAuthInfo }));
    expect(connection.config.authentication.options.tenantId).toBe("my-tenant");
  });
});

describe.each(Object.keys(readers))("%s", (kind) => {
  const read = readers[kind];
  const start = packet(bytes(head, rows(3)), false);
  const whole = (...pieces) => [packet(bytes(head, rows(3), ...pieces))];
  const later = (act) => (socket) => {
    setImmediate(() => act(socket));
    return [start];
  };

  test.each([
    ["a connection that ends", "SQL_UNREACHABLE", later((socket) => socket.push(null))],
    ["a connection that is reset", "SQL_UNREACHABLE", later((socket) => socket.destroy(new Error("reset")))],
    ["a connection that closes", "SQL_UNREACHABLE", later((socket) => socket.destroy())],
    ["a stall before the first packet", "SQL_STALLED", () => []],
    ["a stall after it", "SQL_STALLED", () => [start]],
    ["an error after rows", "SQL_TRANSIENT", () => whole(serverError(1205, "Deadlock."), done(2, 0, 0xfe))],
    ["a failure with no message", "SQL_RESULT_DAMAGED", () => whole(done(2))],
    ["an end between rows", "SQL_RESULT_DAMAGED", () => whole()],
    ["an end inside a row", "SQL_RESULT_DAMAGED", () => whole(0xd1, 1)],
    ["an end that promises more", "SQL_RESULT_DAMAGED", () => whole(done(0x11, 3))],
    ["an unknown token", "SQL_RESULT_DAMAGED", () => whole(0x01, ending(3))],
    ["a token that belongs to a login", "SQL_RESULT_DAMAGED", () => whole(tds.loginAck, ending(3))],
    ["an impossible packet", "SQL_RESULT_DAMAGED", later((socket) => socket.push(Buffer.alloc(8)))],
    ["a packet after the last", "SQL_RESULT_DAMAGED", () => [bytes(...good(), packet(head))]],
    ["an impossible packet at once", "SQL_RESULT_DAMAGED", () => [bytes(packet(head, false), Buffer.alloc(8))]],
  ])("%s is %s, and the next statement works", async (_name, code, fault) => {
    const { database } = withFault(fault, code === "SQL_STALLED" ? { stallMs: 150 } : {});
    await expect(read(database)).rejects.toMatchObject({ code });
    expect(await read(database)).toBe(3);
  });

  test("a response is whole wherever the network cuts it", async () => {
    const response = bytes(packet(head, false), packet(bytes(), false), packet(rows(3), false), packet(ending(3)));
    let sizes = [1];
    const { database, sockets } = scriptedDatabase(() => tds.cut(response, sizes));
    for (; sizes[0] <= response.length; sizes = [sizes[0] + 1]) expect(await read(database)).toBe(3);
    expect(sockets).toHaveLength(1);
  });

  test("a damaged response gives every row or a coded error", async () => {
    const response = bytes(head, rows(3), serverError(0, "Note.").fill(0xab, 0, 1), ending(3));
    let damaged = response;
    const { database } = scriptedDatabase(() => [packet(damaged)]);
    const damage = fc.tuple(fc.nat(response.length - 1), fc.nat(255), fc.boolean());
    const property = fc.asyncProperty(damage, async ([at, byte, isCut]) => {
      damaged = isCut ? response.subarray(0, at) : Buffer.from(response).fill(byte, at, at + 1);
      const outcome = await read(database).catch((error) => error.code);
      if (isCut) expect(outcome).toBe("SQL_RESULT_DAMAGED");
      else expect(String(outcome)).toMatch(/^(3|SQL_\w+|SCHEMA_MOVED)$/);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test.each([
    [207, "SCHEMA_MOVED"],
    [208, "SCHEMA_MOVED"],
    [3961, "SCHEMA_MOVED"],
    [22105, "SCHEMA_MOVED"],
    [229, "SQL_PERMISSION_DENIED"],
    [40501, "SQL_TRANSIENT"],
    [8134, "SQL_FAILED"],
  ])("error %i is %s, and costs no connection", async (number, code) => {
    const { database, sockets } = withFault(() => failing(number, "It failed."));
    await expect(read(database)).rejects.toMatchObject({ code, number });
    expect(await read(database)).toBe(3);
    expect(sockets).toHaveLength(1);
  });

  test.each([
    [245, "Conversion failed when converting the varchar value 'it's 4111' to data type int."],
    [220, "Arithmetic overflow error for data type tinyint, value = 4111."],
  ])("error %i does not show the value that it quotes", async (number, message) => {
    const error = await read(withFault(() => failing(number, message)).database).catch((error) => error);
    expect(error.message).toContain(message.slice(0, 20));
    expect(inspect(error, { depth: 9 })).not.toMatch(/4111|it's/);
  });
});

describe("streams", () => {
  test("an empty result has no batch", async () => {
    const { database } = scriptedDatabase(() => [packet(bytes(head, ending(0)))]);
    for await (const batch of database.stream(select, columns)) expect.fail(`A batch of ${batch.rows} rows.`);
    expect(await database.query(select)).toEqual([[]]);
  });

  test("a slow consumer holds the server back, and that is no stall", async () => {
    const { database, sockets } = scriptedDatabase(endless, { stallMs: 150 });
    const batches = database.stream(select, columns)[Symbol.asyncIterator]();
    await batches.next();
    // A real stall of the same length, started later, shows that the time has passed.
    await expect(streamedRows(scriptedDatabase(() => [], { stallMs: 150 }).database)).rejects.toThrow("sent nothing");
    expect(sockets[0].sentBytes).toBeLessThan(2 ** 20);
    for (const rows of [16_384, 32_768, 65_536, 65_536, 65_536]) expect((await batches.next()).value.rows).toBe(rows);
  });

  test("stopping early closes the connection without reading on", async () => {
    const { database, sockets } = withFault(endless);
    for await (const _ of database.stream(select, columns)) break;
    expect(sockets[0].destroyed).toBe(true);
    expect(await streamedRows(database)).toBe(3);
  });

  test("closing the database fails a stream that is under way", async () => {
    const { database } = scriptedDatabase(endless);
    const batches = database.stream(select, columns)[Symbol.asyncIterator]();
    await batches.next();
    await database.close();
    // What had already arrived may still be delivered.
    const readOn = async () => {
      while (!(await batches.next()).done);
    };
    await expect(readOn()).rejects.toMatchObject({ code: "SQL_UNREACHABLE" });
  });
});

describe("transactions", () => {
  test("take two round trips, and leave the connection at READ COMMITTED", async () => {
    const { database, sockets } = scriptedDatabase(good);
    expect(await database.transaction("snapshot", streamedRows)).toBe(3);
    await streamedRows(database);
    expect(sockets.map(({ requests }) => requests)).toEqual([
      [/SNAPSHOT; BEGIN/, /SELECT/, /COMMIT.*READ COMMITTED/, /SELECT/].map((text) => expect.stringMatching(text)),
    ]);
  });

  const stop = async (session) => {
    for await (const _ of session.stream(select, columns)) break;
  };
  const abandon = (session) => session.stream(select, columns)[Symbol.asyncIterator]().next();

  test.each([
    ["a stopped", stop],
    ["an abandoned", abandon],
  ])("succeed after %s stream, whose connection is not used again", async (_name, leave) => {
    const { database, sockets } = withFault(endless);
    expect(await database.transaction("snapshot", (session) => leave(session).then(() => "result"))).toBe("result");
    expect(sockets[0].destroyed).toBe(true);
    expect(await streamedRows(database)).toBe(3);
  });

  test("end with their connection when the work fails", async () => {
    const { database, sockets } = scriptedDatabase(good);
    await expect(database.transaction("snapshot", () => Promise.reject(new Error("mine")))).rejects.toThrow("mine");
    expect(sockets[0].destroyed).toBe(true);
    expect(await streamedRows(database)).toBe(3);
  });

  test("run nothing more once the server has rolled them back", async () => {
    const rollback = bytes(serverError(3961, "Changed."), tds.transactionRolledBack, done(2, 0, 0xfe));
    const { database } = withFault(() => [packet(rollback)]);
    const work = (session) => streamedRows(session).catch(() => streamedRows(session));
    await expect(database.transaction("snapshot", work)).rejects.toMatchObject({ code: "SQL_TRANSIENT" });
  });

  test("refuse a session that is used after their end", async () => {
    const { database } = scriptedDatabase(good);
    const session = await database.transaction("snapshot", async (session) => session);
    await database.transaction("snapshot", () => expect(session.query(select)).rejects.toThrow("invariant"));
  });
});

describe("the pool", () => {
  test("connects on first use, once, and sends nothing but the statements", async () => {
    const { database, sockets } = scriptedDatabase(good);
    await turn();
    expect(sockets).toHaveLength(0);
    await Promise.all([streamedRows(database), database.query(select), streamedRows(database)]);
    expect(sockets.map(({ requests }) => requests.length)).toEqual([3]);
  });

  test("replaces a connection that the server closed while it was idle", async () => {
    const { database, sockets } = scriptedDatabase(good);
    await streamedRows(database);
    await new Promise((closed) => sockets[0].once("close", closed).push(null));
    expect(await streamedRows(database)).toBe(3);
  });

  test("sends each text once, as nvarchar of one of two lengths", async () => {
    const { database, sockets } = scriptedDatabase(good);
    const parameters = new Parameters();
    expect(["a", "b".repeat(4001), "a", ""].map((text) => parameters.bind(text))).toEqual(["@p0", "@p1", "@p0", "@p2"]);
    await database.query({ text: "SELECT", parameters });
    expect(sockets[0].requests[0]).toContain("@p0 nvarchar(4000), @p1 nvarchar(max), @p2 nvarchar(4000)");
  });
});

describe("logging in", () => {
  const refusal = (...numbers) => [packet(bytes(...numbers.map((number) => serverError(number, "No.")), done(2)))];
  const hangUp = (socket) => {
    setImmediate(() => socket.push(null));
    return [];
  };

  test.each([
    ["a wrong password", () => refusal(18456), "SQL_LOGIN_FAILED", /Password .* in TIDEMARK_SQL/],
    ["an unknown database", () => refusal(4060, 18456), "SQL_LOGIN_FAILED", /database \[Sales\]/],
    ["a firewall", () => refusal(40615), "SQL_LOGIN_FAILED", /firewall/],
    ["an expired password", () => refusal(18487), "SQL_LOGIN_FAILED", /password/],
    ["a paused database", () => refusal(40613), "SQL_TRANSIENT", /passes by itself/],
    ["a hang-up", hangUp, "SQL_UNREACHABLE", /server and port/],
    ["nonsense", () => [packet(bytes(1, 2, 3))], "SQL_UNREACHABLE", /server and port/],
  ])("%s is explained, not retried, and not remembered", async (_name, fault, code, remedy) => {
    let attempts = 0;
    const login = (socket) => (attempts++ === 0 ? fault(socket) : [packet(bytes(tds.loginAck, done()))]);
    const { database } = scriptedDatabase(good, { login });
    const error = await database.query(select).catch((error) => error);
    expect(error).toMatchObject({ code, remedy: expect.stringMatching(remedy) });
    expect(inspect(error, { depth: 9 })).not.toContain(password);
    expect(attempts).toBe(1);
    expect(await streamedRows(database)).toBe(3);
  });

  test("a response that stops half way times out", async () => {
    const login = () => [packet(tds.loginAck, false)];
    const { database, sockets } = scriptedDatabase(good, { login, address: "Server=localhost;Timeout=1" });
    await expect(database.query(select)).rejects.toMatchObject({ code: "SQL_UNREACHABLE" });
    expect(sockets[0].destroyed).toBe(true);
  });

  test("no password goes to a remote server that does not encrypt, unless the setting says so", async () => {
    const { database, sockets } = scriptedDatabase(good, { address: "Server=remote.invalid" });
    await expect(database.query(select)).rejects.toThrow("does not offer encryption");
    expect(sockets[0].sawLogin).toBe(false);
    expect(
      await streamedRows(scriptedDatabase(good, { address: "Server=remote.invalid;Encrypt=False" }).database),
    ).toBe(3);
  });

  test.each([
    ["DEPTH_ZERO_SELF_SIGNED_CERT", "SQL_LOGIN_FAILED", /TrustServerCertificate/],
    ["ECONNREFUSED", "SQL_UNREACHABLE", /server and port in TIDEMARK_SQL/],
  ])("%s is %s", async (socketCode, code, remedy) => {
    const connector = () => Promise.reject(Object.assign(new Error("Refused."), { code: socketCode }));
    const { database } = scriptedDatabase(good, { connector });
    await expect(database.query(select)).rejects.toMatchObject({ code, remedy: expect.stringMatching(remedy) });
  });
});
