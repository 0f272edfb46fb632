import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { TidemarkError } from "../core/errors.ts";
import type { HttpResponse } from "../http/messages.ts";
import { problem } from "../http/problem.ts";
import { badMethod, commonHeaders, respond } from "../http/router.ts";
import { type Access, type Keys, keySettings } from "./keys.ts";
import type { Monitor } from "./monitor.ts";
import type { Service, ServiceEvent } from "./service.ts";

export interface Site {
  service: Service;
  keys: Keys;
  monitor: Monitor;
  onEvent(event: ServiceEvent): void;
}

/** These hold no names and no data, and whoever asks for them may have no way to send a key. */
const openPaths = ["/", "/health", "/api/page"];

/** For a request to arrive whole. The work that it asks for may take longer. */
const limits = { headersTimeout: 10_000, requestTimeout: 30_000, connectionsCheckingInterval: 5_000 };

export async function listen(site: Site, host: string, port: number): Promise<Server> {
  const server = createServer(limits, (request, response) =>
    site.service.run(async () => send(await answer(site, request), request, response)),
  );
  await once(server.listen(port, host), "listening").catch((cause: NodeJS.ErrnoException) => {
    const [problem, remedy] = listenFailures[cause.code ?? ""] ?? [
      `this machine may have no such address (${cause.code})`,
      "Give --host an address of this machine, or leave it out to listen on loopback.",
    ];
    const message = `Tidemark cannot listen on port ${port} of ${host}: ${problem}.`;
    throw new TidemarkError("CANNOT_LISTEN", { message, remedy, cause });
  });
  return server;
}

const listenFailures: Record<string, [problem: string, remedy: string]> = {
  EADDRINUSE: [
    "it is in use",
    "Stop what listens there, which may be another `tidemark serve`, or give another --port.",
  ],
  EACCES: ["this user may not", "Give another --port, above 1023."],
};

async function answer(site: Site, request: IncomingMessage): Promise<HttpResponse> {
  const { service, keys, monitor } = site;
  const { method = "", url: target = "" } = request;
  // Neither the Host header nor the target decides the origin, so this cannot fail.
  const url = new URL(`http://localhost/${target.replace(/^\//, "")}`);
  const needed: Access = method === "GET" || method === "HEAD" ? "read" : "change";
  if (needed === "change" || !openPaths.includes(url.pathname)) {
    const access = keys.accessOf(keyOf(request, url));
    if (access !== needed && access !== "change") return refusal(needed, access);
  }

  const own = ownAnswers[url.pathname];
  if (own) return needed === "read" ? own(monitor, url) : badMethod(url.pathname, method, "GET");
  // Giving up on a long body must leave the connection open for the answer that says so.
  const body = request.iterator({ destroyOnReturn: false });
  const onError = (error: TidemarkError): void => {
    // A client that hangs up is no fault of the server's.
    if (!request.errored) site.onEvent({ event: "error", error: error.toJSON() });
  };
  return respond({ method, url: url.href, body }, { instance: () => service.instance(), onError });
}

/** What Azure has other services for. */
const ownAnswers: Record<string, (monitor: Monitor, url: URL) => HttpResponse | Promise<HttpResponse>> = {
  // The query may hold the key. A browser keeps the fragment by itself.
  "/": (_, { search }) => ({ status: 302, headers: { location: `api/page${search}` } }),
  "/health": (monitor) => monitor.health(),
  "/metrics": (monitor) => monitor.metrics(),
};

/** Where Azure looks for it, and as a bearer token, which is how Prometheus sends one. */
function keyOf({ headers }: IncomingMessage, url: URL): string {
  const bearer = /^Bearer +(.+)/i.exec(headers.authorization ?? "")?.[1];
  return String(headers["x-functions-key"] ?? url.searchParams.get("code") ?? bearer ?? "");
}

/** 401 also for a key that only reads, as in Azure. */
function refusal(needed: Access, access?: Access): HttpResponse {
  const error = new TidemarkError("BAD_KEY", {
    message: access ? "This key can only read." : "The request has no key, or a wrong one.",
    remedy: `Send the ${needed} key in the header x-functions-key. It is in ${keySettings[needed]}, or was printed at the start.`,
  });
  return problem(error, { "www-authenticate": "Bearer" });
}

function send(answer: HttpResponse, request: IncomingMessage, response: ServerResponse): void {
  const { status = 200, headers, jsonBody, body = JSON.stringify(jsonBody) } = answer;
  const type = jsonBody === undefined ? {} : { "content-type": "application/json" };
  response.writeHead(status, { ...commonHeaders, ...type, ...headers }).end(body);
  // The rest of a body is thrown away, since a client that is still sending reads no answer.
  request.resume();
}
