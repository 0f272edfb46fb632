import type { RunPage } from "../commands/runs.ts";
import type { Status } from "../commands/status.ts";
import type { Job } from "../work/jobs.ts";
import { Remembered } from "./address.ts";

export interface Problem {
  code: string;
  message: string;
  remedy: string;
}

export type JobView = Pick<Job, "id" | "state" | "result" | "error">;

export const key = new Remembered("key", "");

export const keyRefused = "Key refused";

const [leastPatienceMs, mostPatienceMs] = [15_000, 120_000];

/** It grows after each time-out, so that a lake that is only slow is shown in the end. */
let patienceMs = leastPatienceMs;

export async function readStatus(): Promise<Status> {
  const startedAtMs = Date.now();
  try {
    return await call<Status>("status", patienceMs);
  } finally {
    patienceMs = Math.min(Math.max(2 * (Date.now() - startedAtMs), leastPatienceMs), mostPatienceMs);
  }
}

export function readRuns(table: string, before?: number): Promise<RunPage> {
  return call(`history?${new URLSearchParams({ table, ...(before && { before: String(before) }) })}`, patienceMs);
}

export function readJob(id: string): Promise<JobView> {
  return call(`jobs/${id}`, patienceMs);
}

/** Undefined when that could not be found out. */
export function readMayChange(): Promise<boolean | undefined> {
  return call("access", leastPatienceMs, {}).then(
    () => true,
    ({ code }: Problem) => (code === keyRefused ? false : undefined),
  );
}

export function post<T>(path: string, body: object): Promise<T> {
  return call(path, mostPatienceMs, body);
}

/** Rejects with a `Problem`, whatever went wrong. */
async function call<T>(path: string, timeoutMs: number, input?: object): Promise<T> {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutMs);
  const response = await fetch(`/api/${path}`, {
    ...(input && { method: "POST", body: JSON.stringify(input) }),
    // No key has other characters, and a header cannot hold them.
    headers: { "content-type": "application/json", "x-functions-key": key.value.replace(/[^ -~]/g, "?") },
    signal: abort.signal,
  }).catch(() => undefined);
  const body = await response?.json().catch(() => undefined);
  clearTimeout(timer);
  if (response?.ok && body) return body;
  if (response?.status === 401) {
    throw {
      code: keyRefused,
      message: "This key does not allow that.",
      remedy: "Press “Change key”, and give one that does.",
    };
  }
  if (body?.detail) throw { code: body.code, message: body.detail, remedy: body.remedy };
  const doubt = input ? " It may have got the request, so look at the table before you try again." : "";
  throw {
    code: response && !response.ok ? `HTTP ${response.status}` : "No answer",
    message: `Tidemark did not answer${abort.signal.aborted ? ` within ${Math.round(timeoutMs / 1000)} seconds` : ""}.${doubt}`,
    remedy: "Check your connection, and that Tidemark is running.",
  };
}
