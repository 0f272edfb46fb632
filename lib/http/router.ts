import { asTidemarkError, TidemarkError } from "../core/errors.ts";
import type { Instance } from "../work/tick.ts";
import { type Endpoint, endpoints } from "./endpoints.ts";
import type { HttpRequest, HttpResponse } from "./messages.ts";
import { problem, statusOf } from "./problem.ts";

export interface HttpHost {
  instance(): Promise<Instance>;
  /** Takes the errors that are no fault of the caller's. */
  onError(error: TidemarkError): void;
}

export const commonHeaders = { "cache-control": "no-store", "x-content-type-options": "nosniff" };

/** Answers a request whose key the host has checked: a GET only reads, and any other method changes. */
export async function respond(request: HttpRequest, host: HttpHost): Promise<HttpResponse> {
  const response = await answer(request, host).catch((thrown) => {
    const error = asTidemarkError(thrown);
    if (statusOf(error) >= 500) host.onError(error);
    return problem(error);
  });
  return { ...response, headers: { ...commonHeaders, ...response.headers } };
}

async function answer(request: HttpRequest, { instance }: HttpHost): Promise<HttpResponse> {
  const { endpoint, params } = route(new URL(request.url).pathname);
  if (request.method === endpoint.method) return endpoint.answer({ request, params, instance });
  return badMethod(endpoint.path, request.method, endpoint.method);
}

export function badMethod(path: string, given: string, allow: string): HttpResponse {
  const facts = { message: `${path} does not take ${given}.`, remedy: `Use ${allow}.` };
  return problem(new TidemarkError("BAD_METHOD", facts), { allow });
}

const routes = endpoints.map((endpoint) => ({
  endpoint,
  pattern: new RegExp(`^/api${endpoint.path.replace(/\{(\w+)\}/, "(?<$1>[^/]+)")}/?$`),
}));

function route(path: string): { endpoint: Endpoint; params: Record<string, string> } {
  for (const { endpoint, pattern } of routes) {
    const match = pattern.exec(path);
    if (match) return { endpoint, params: { ...match.groups } };
  }
  throw new TidemarkError("UNKNOWN_ROUTE", {
    message: "There is nothing at this address.",
    remedy: `Use one of ${endpoints.map(({ method, path }) => `${method} /api${path}`).join(", ")}.`,
  });
}
