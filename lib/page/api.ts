import type { RunPage } from "../commands/runs.ts";
import type { TableStatus } from "../commands/status.ts";
import type { Job } from "../work/jobs.ts";

export interface Problem {
  code: string;
  message: string;
  remedy: string;
}

export type JobView = Pick<Job, "id" | "state" | "result" | "error">;

const key = new URLSearchParams(location.search).get("code");

export async function readStatus(): Promise<TableStatus[]> {
  return (await call<{ tables: TableStatus[] }>("status")).tables;
}

export function readRuns(table: string): Promise<RunPage> {
  return call(`history?${new URLSearchParams({ table })}`);
}

export function readJob(id: string): Promise<JobView> {
  return call(`jobs/${id}`);
}

export function post<T>(path: string, body: object): Promise<T> {
  return call(path, { method: "POST", body: JSON.stringify(body) });
}

/** Rejects with a `Problem`, whatever went wrong. */
async function call<T>(path: string, init?: RequestInit): Promise<T> {
  const headers = { "content-type": "application/json", ...(key && { "x-functions-key": key }) };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch(() => undefined);
  const body = await response?.json().catch(() => undefined);
  if (response?.ok && body) return body;
  throw body?.detail ? { code: body.code, message: body.detail, remedy: body.remedy } : hostProblem(response);
}

function hostProblem(response?: Response): Problem {
  if (response?.status === 401) {
    return {
      code: "HTTP 401",
      message: "The key in this page's address does not allow that.",
      remedy: "Open the page with one of the function app's host keys. The key of the read function can only look.",
    };
  }
  return {
    code: response ? `HTTP ${response.status}` : "No answer",
    message: "The function app did not answer.",
    remedy: "Check your connection, and that the app is running.",
  };
}
