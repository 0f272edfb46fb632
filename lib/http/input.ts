import type * as z from "zod";
import { TidemarkError } from "../core/errors.ts";
import type { HttpRequest } from "./messages.ts";

/** A POST's JSON body, or else the parameters in the query and the path. */
export async function readInput<Input>(
  request: HttpRequest,
  params: Record<string, string>,
  schema: z.ZodType<Input>,
  longestBodyBytes = 16 * 1024,
): Promise<Input> {
  const query = queryOf(request);
  const isPost = request.method === "POST";
  // Ignoring `?repair=true` would do something other than what was meant.
  if (isPost && Object.keys(query).length > 0) throw badRequest("A POST takes its input as a JSON body only.");
  const parsed = schema.safeParse(isPost ? await bodyOf(request, longestBodyBytes) : { ...query, ...params });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => `${[...path, message].join(": ")}.`);
  throw badRequest(faults.join(" "));
}

function queryOf(request: HttpRequest): Record<string, string> {
  // `code` is the key, which the host has checked.
  const entries = [...new URL(request.url).searchParams].filter(([name]) => name !== "code");
  const query = Object.fromEntries(entries);
  if (Object.keys(query).length < entries.length) throw badRequest("A parameter is given twice.");
  return query;
}

async function bodyOf(request: HttpRequest, longestBodyBytes: number): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of request.body ?? []) {
    bytes += chunk.byteLength;
    if (bytes > longestBodyBytes) {
      throw new TidemarkError("BODY_TOO_LARGE", {
        message: `The body has more than the limit of ${longestBodyBytes} bytes.`,
        remedy: "Send one table's name and the options, and nothing else. Split a long list of keys.",
      });
    }
    chunks.push(chunk);
  }
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)));
  } catch {
    throw badRequest("The body is not JSON.");
  }
}

function badRequest(message: string): TidemarkError {
  return new TidemarkError("BAD_USAGE", { message, remedy: "docs/openapi.yaml describes every request." });
}
