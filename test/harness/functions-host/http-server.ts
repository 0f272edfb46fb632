import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { Trigger, Worker } from "./worker-process.ts";

/** Serves HTTP triggers on loopback. Unlike `func start`, and like Azure, it enforces keys. */
export async function serveHttp(worker: Worker, triggers: Trigger[], { keys, routePrefix, port }) {
  // As in Azure, the first function by name that matches takes a request.
  const routes = triggers
    .toSorted((a, b) => a.functionName.localeCompare(b.functionName))
    .map((trigger) => ({
      trigger,
      pattern: routePattern([routePrefix, trigger.route ?? trigger.functionName].filter(Boolean).join("/")),
    }));
  const acceptedKeys = { function: [keys.function, keys.admin], admin: [keys.admin] };

  async function answer(request: IncomingMessage) {
    const { method, headers } = request;
    const url = new URL(request.url, `http://${headers.host}`);
    const route = routes.find(
      ({ trigger, pattern }) => pattern.test(url.pathname) && (trigger.methods?.includes(method) ?? true),
    );
    if (!route) return { statusCode: 404 };
    const key = headers["x-functions-key"] ?? url.searchParams.get("code");
    const { authLevel, functionName } = route.trigger;
    const isOwnKey = authLevel === "function" && key === keys[functionName];
    if (authLevel !== "anonymous" && !isOwnKey && !acceptedKeys[authLevel].includes(key)) return { statusCode: 401 };

    const segments = Object.entries(route.pattern.exec(url.pathname).groups ?? {});
    const params = Object.fromEntries(segments.map(([name, segment]) => [name, decodeSegment(segment)]));
    const query = Object.fromEntries(url.searchParams);
    const http = { method, url: url.href, headers, query, params, body: { bytes: await buffer(request) } };
    const { error, returned } = await worker.invoke(route.trigger, { http });
    return error === undefined ? (returned?.http ?? { statusCode: 204 }) : { statusCode: 500 };
  }

  const server = createServer(async (request, response) => {
    const { statusCode, headers, body } = await answer(request).catch(() => ({ statusCode: 400 }));
    response.writeHead(Number(statusCode), headers).end(body?.bytes);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

/** Knows literal segments, `{name}` and `{*rest}`. */
function routePattern(route: string) {
  const segments = route.split("/").map((segment) => {
    const [, isRest, name] = /^\{(\*?)(\w+)\}$/.exec(segment) ?? [];
    if (name) return `(?<${name}>${isRest ? ".*" : "[^/]+"})`;
    if (segment.includes("{")) throw new Error(`The local host cannot route ${route}.`);
    return segment.replace(/\W/g, "\\$&");
  });
  return new RegExp(`^/${segments.join("/")}/?$`, "i");
}

/** ASP.NET leaves an encoded slash as it is. */
function decodeSegment(segment: string) {
  return decodeURIComponent(segment.replace(/%(2F)/gi, "%25$1"));
}
