import { app, type HttpRequest, type HttpResponseInit, type InvocationContext } from "@azure/functions";
import { respond } from "../lib/http/router.ts";
import { instance } from "./instance.ts";
import { describe } from "./reporting.ts";

// The page holds no data, and its address holds no key. The host tries routes in the order of their
// functions' names, so this name must sort before `read`.
app.http("page", { route: "page", methods: ["GET"], authLevel: "anonymous", handler });
// Each function has keys of its own, so the key of `read` can be given to someone who may only look.
app.http("read", { route: "{*path}", methods: ["GET"], authLevel: "function", handler });
app.http("change", { route: "{*path}", methods: ["POST", "PUT", "PATCH", "DELETE"], authLevel: "function", handler });

function handler(request: HttpRequest, context: InvocationContext): Promise<HttpResponseInit> {
  return respond(request, { instance, onError: (error) => context.error(describe(error)) });
}
