import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setImmediate as turn } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { parseConnectionString } from "../../lib/sqlserver/wire/connection-string.ts";
import { openDatabase } from "../../lib/sqlserver/wire/database.ts";
import { readDirectly } from "../../lib/sqlserver/wire/direct-reads.ts";
import { standInTest as test } from "../harness/scenario.ts";

test("this version of Node lets a socket be read into one buffer", async () => {
  const sent = Buffer.alloc(2 ** 20, "abcdefg");
  const server = createServer((peer) => peer.once("data", () => peer.end(sent))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const socket = connect(server.address().port, "127.0.0.1").resume();
  await once(socket, "connect");
  const [buffers, copies] = [new Set(), []];
  readDirectly({ socket }, (chunk) => buffers.add(chunk.buffer) && copies.push(chunk.slice()));
  await once(socket.end("?"), "close");
  expect(buffers.size).toBe(1);
  expect(Buffer.concat(copies).equals(sent)).toBe(true);
});

test.for(["False", "True"])("with Encrypt=%s, a slow reader gets every row, or an error", async (tls, { database }) => {
  await database.run("EXEC standin.fill_customers 100000");
  const settings = parseConnectionString(database.connectionString.replace("Encrypt=False", `Encrypt=${tls}`), "SQL");
  const connection = openDatabase(settings, { maxConnections: 1 });
  onTestFinished(() => connection.close());
  const columns = [
    { name: "CustomerID", sqlType: "int", parts: [{ suffix: "", type: "integer" }] },
    { name: "Email", sqlType: "nvarchar(200)", parts: [{ suffix: "", type: "string" }] },
  ];
  async function sumOfIds(): Promise<number> {
    let sum = 0;
    const text = "SELECT CustomerID, Email FROM dbo.Customer";
    for await (const { rows, vectors } of connection.stream({ text }, columns)) {
      const { buffer, byteOffset } = vectors[0].values;
      for (const id of new Int32Array(buffer, byteOffset, rows)) sum += id;
      for (let turns = 0; turns < 100; turns++) await turn();
    }
    return sum;
  }
  expect(await sumOfIds()).toBe(50_000 * 100_001);
  await database.run("EXEC standin.cut_after 60000");
  await expect(sumOfIds()).rejects.toMatchObject({ code: "SQL_UNREACHABLE" });
});
