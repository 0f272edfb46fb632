import { STATUS_CODES } from "node:http";
import { type ErrorCode, isTransient, type TidemarkError } from "../core/errors.ts";
import type { HttpResponse } from "./messages.ts";

/** Any other error is no fault of the caller's. */
const statuses: Partial<Record<ErrorCode, number>> = {
  BAD_USAGE: 400,
  VERSION_UNAVAILABLE: 400,
  BAD_KEY: 401,
  UNKNOWN_TABLE: 404,
  UNKNOWN_JOB: 404,
  UNKNOWN_ROUTE: 404,
  BAD_METHOD: 405,
  NOT_LOADED: 409,
  APPROVAL_NEEDED: 409,
  NO_KEY: 409,
  TABLE_PAUSED: 409,
  RELOAD_LOOP: 409,
  SYNC_NEEDED: 409,
  TABLE_MISSING: 409,
  TABLE_NOT_TRACKED: 409,
  BODY_TOO_LARGE: 413,
};

/** An RFC 9457 problem, with the error's code and remedy as its extensions. */
export function problem(error: TidemarkError, headers: Record<string, string> = {}): HttpResponse {
  const status = statusOf(error);
  const { code, message: detail, remedy } = error;
  return {
    status,
    headers: { "content-type": "application/problem+json", ...headers },
    body: JSON.stringify({ type: "about:blank", title: STATUS_CODES[status], status, detail, code, remedy }),
  };
}

export function statusOf(error: TidemarkError): number {
  return statuses[error.code] ?? (isTransient(error) ? 503 : 500);
}
