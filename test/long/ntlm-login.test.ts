// The built command, because NTLM needs MD4, which Node's own cryptography no longer has.
import { createHmac } from "node:crypto";
import { createServer } from "node:net";
import { expect, onTestFinished } from "vitest";
import { listen } from "../azure/proxies.ts";
import { test } from "../harness/scenario.ts";
import { startServe } from "../harness/serve.ts";
import { noEncryption, packetTypes } from "../wire/scripted-server.ts";
import { bytes, done, hex, integer, packet, serverError, ucs2 } from "../wire/tds.ts";

/** The MD4 of "Password" in UTF-16, which is all that a domain keeps of it. */
const passwordHash = hex("a4f49c406510bdcab6824ee7c30fd852");
const nonce = hex("0123456789abcdef");
const hmac = (key: Buffer, text: Buffer) => createHmac("md5", key).update(text).digest();

function challenge() {
  const field = (length: number) => bytes(integer(2, length), integer(2, length), integer(4, 56));
  const message = bytes(
    "NTLMSSP\0",
    integer(4, 2),
    field(0),
    integer(4, 0x8201),
    nonce,
    integer(8, 0),
    field(4),
    integer(8, 0),
    integer(4, 0),
  );
  return bytes(0xed, integer(2, message.length), message);
}

test("a login as DOMAIN\\USER answers the server's challenge with NTLMv2, and never sends the password", async ({
  folder,
}) => {
  const requests: Buffer[] = [];
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", (request) => {
        requests.push(request.subarray(8));
        if (request[0] === packetTypes.prelogin) socket.write(packet(noEncryption));
        else if (request[0] === packetTypes.login) socket.write(packet(challenge()));
        else socket.write(packet(bytes(serverError(18456, "Login failed.", 14), done(2))));
      }),
  );
  onTestFinished(() => void server.close());
  const TIDEMARK_SQL = `Server=127.0.0.1,${await listen(server)};Database=Sales;User Id=corp\\tidemark;Password=Password;Encrypt=False`;
  const served = await startServe({ cwd: folder, env: { TIDEMARK_SQL } });
  await served.until(() => served.ticks().length).finally(served.stop);
  expect(served.events).toContainEqual(
    expect.objectContaining({ error: expect.objectContaining({ code: "SQL_LOGIN_FAILED" }) }),
  );

  const [, login, answer] = requests;
  const fieldAt = (at: number) => answer.subarray(answer.readUInt32LE(at + 4)).subarray(0, answer.readUInt16LE(at));
  expect([28, 36].map((at) => fieldAt(at).toString("utf16le"))).toEqual(["CORP", "tidemark"]);
  const response = answer.subarray(answer.readUInt32LE(24));
  const proof = hmac(hmac(passwordHash, ucs2("TIDEMARKCORP")), bytes(nonce, response.subarray(16)));
  expect(response.subarray(0, 16)).toEqual(proof);
  const passwordLengthAt = 46;
  expect(login.readUInt16LE(passwordLengthAt)).toBe(0);
});
