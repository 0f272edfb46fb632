import type { MessagePort } from "node:worker_threads";
import { type ErrorReport, TidemarkError } from "../core/errors.ts";

/** Functions of the main thread that another may call, with plain data. */
export type Calls = Record<string, (...input: never[]) => unknown>;

export interface ThreadData {
  setup: unknown;
  /** Where the answer to a question arrives, and what is raised once it has. */
  answers: MessagePort;
  isAnswered: Int32Array;
}

export interface JobMessage {
  id: number;
  job: string;
  input: unknown;
}

/** A call with no `id` is to the pool's own calls. */
export type ThreadMessage =
  { id: number; outcome: Outcome } | { id?: number; call: string; input: unknown[]; isQuestion: boolean };

/** Cloning an error would lose its code and remedy. */
export type Outcome = { output: unknown } | { failure: ErrorReport | string };

export function failed(error: unknown): Outcome {
  if (error instanceof TidemarkError) return { failure: error.toJSON() };
  return { failure: error instanceof Error ? error.message : String(error) };
}

export function outputOf(outcome: Outcome): unknown {
  if ("output" in outcome) return outcome.output;
  throw typeof outcome.failure === "string" ? new Error(outcome.failure) : TidemarkError.from(outcome.failure);
}
