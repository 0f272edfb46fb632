// The built command, because the build changes how the driver comes by its credentials.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer as createHttpServer } from "node:http";
import { createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { noEncryption, packetTypes } from "./scripted-server.ts";
import { bytes, done, integer, packet, serverError, ucs2 } from "./tds.ts";

const audience = "https://database.example";

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as { port: number }).port;
}

/** Asks for a token, keeps the one that it is sent, and refuses it. */
function serverAskingForToken(tenant: string, received: string[]): Server {
  const [url, name] = [ucs2(`https://127.0.0.1/${tenant}`), ucs2(audience)];
  const option = (id, value, offset) => bytes(id, integer(4, value.length), integer(4, offset));
  const info = bytes(integer(4, 2), option(1, url, 22), option(2, name, 22 + url.length), url, name);
  return createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", (request) => {
        if (request[0] === packetTypes.prelogin) return socket.write(packet(noEncryption));
        if (request[0] === packetTypes.login) return socket.write(packet(bytes(0xee, integer(4, info.length), info)));
        received.push(request.toString("utf16le", 16));
        socket.write(packet(bytes(serverError(18456, "Login failed.", 14), done(2))));
      }),
  );
}

async function syncWith(login: string, tenant: string, env = {}) {
  const received: string[] = [];
  const port = await listen(serverAskingForToken(tenant, received));
  const cwd = await mkdtemp(join(tmpdir(), "tidemark-entra-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const TIDEMARK_SQL = `Server=127.0.0.1,${port};Database=Sales;Encrypt=False;${login}`;
  const command = [resolve("dist/cli.js"), "sync", "--json"];
  const stdout = await new Promise<string>((ended) =>
    execFile(process.execPath, command, { cwd, env: { TIDEMARK_SQL, ...env } }, (_, stdout) => ended(stdout)),
  );
  return { received, error: JSON.parse(stdout).error };
}

test("a managed identity's token for the server's audience reaches the server", async () => {
  // With these two settings, as on App Service, the library asks this endpoint and no other.
  const identity = createHttpServer((request, response) => {
    const asked = new URL(request.url, "http://127.0.0.1").searchParams;
    const access_token = `${asked.get("client_id")} at ${asked.get("resource")}`;
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ access_token, expires_on: String(Math.round(Date.now() / 1000) + 3600) }));
  });
  const env = { IDENTITY_ENDPOINT: `http://127.0.0.1:${await listen(identity)}`, IDENTITY_HEADER: "unchecked" };
  const { received } = await syncWith("Authentication=Active Directory Managed Identity;User Id=the-app", "t", env);
  expect(received).toEqual([`the-app at ${audience}`]);
});

test("a service principal whose credential cannot be made gets a clear error", async () => {
  const login = "Authentication=Active Directory Service Principal;User Id=the-app;Password=secret";
  // The library refuses this tenant before it contacts anyone.
  const { received, error } = await syncWith(login, "not_a_tenant!");
  expect(received).toEqual([]);
  expect(error.message).toContain("Invalid tenant id");
});
