import { InvalidArgumentError, Option } from "commander";
import { type App, type AppOptions, openApp } from "../commands/app.ts";
import type { Environment } from "../config/configuration.ts";
import { type Budget, unlimited } from "../core/budget.ts";
import { type ErrorReport, errorCodes, TidemarkError } from "../core/errors.ts";
import { count, errorLines, printable, printableJson } from "./text.ts";
import { TimeLimit } from "./time-limit.ts";

export interface Output extends NodeJS.WritableStream {
  isTTY?: boolean;
}

export interface Surroundings {
  env: Environment;
  /** Opens it. Only a question does, because that takes time. */
  stdin?(): NodeJS.ReadableStream & { isTTY?: boolean };
  stdout: Output;
  stderr: Output;
  /** Asks the command to commit what it has and end. */
  stop?: AbortSignal;
  app?: AppOptions;
}

const defaultLake = "./lake";

/** What every command shares: the app, the two forms of output, and the exit status. */
export class Invocation {
  readonly surroundings: Surroundings;
  readonly isJson: boolean;
  exitStatus = 0;
  #app: App | undefined;
  readonly #limit: TimeLimit;

  constructor(surroundings: Surroundings, isJson: boolean) {
    this.surroundings = surroundings;
    this.isJson = isJson;
    this.#limit = new TimeLimit(surroundings.stop);
  }

  appOptions(): AppOptions {
    const { stderr, app } = this.surroundings;
    return {
      defaultLake,
      loginDeadline: this.#limit,
      reasonToAbandon: this.#limit.reasonToAbandon,
      reasonToAbandonLake: this.#limit.reasonToAbandonLake,
      warn: (line) => stderr.write(`${printable(line)}\n`),
      ...app,
    };
  }

  async app(options?: AppOptions): Promise<App> {
    this.#app ??= await openApp(this.surroundings.env, { isMainThreadALane: true, ...this.appOptions(), ...options });
    return this.#app;
  }

  async budget(maxSeconds = Number.POSITIVE_INFINITY): Promise<Budget> {
    this.#limit.start((await this.app()).lake.runtime, maxSeconds);
    return { ...unlimited, deadline: this.#limit };
  }

  /** Says what is about to happen, and fails unless the user agrees. */
  async confirm(lines: string[], question: string): Promise<void> {
    const { stdin, stderr, stop } = this.surroundings;
    const input = stdin?.();
    if (!input?.isTTY) {
      const message = ["Nothing was done, because there is no terminal to ask at.", ...lines].join("\n");
      throw new TidemarkError("BAD_USAGE", { message, remedy: "Run it again with --yes." });
    }
    stderr.write(`${[...lines, question].join("\n")} [y/N] `);
    const { createInterface } = await import("node:readline");
    const answers = createInterface({ input, terminal: false, signal: stop });
    const { value = "" } = await answers[Symbol.asyncIterator]().next();
    answers.close();
    if (/^y(es)?$/i.test(value.trim())) return;
    throw new TidemarkError("BAD_USAGE", { message: "Nothing was done.", remedy: "Answer y to go ahead." });
  }

  /** Prints the result in the form that was asked for. `left` are the tables that still have work. */
  answer(json: object, lines: string[], left: { table: string }[] = []): void {
    const { stdout, stderr } = this.surroundings;
    const by = left.length > 0 ? this.#limit.cause : undefined;
    const stopped = by && { by, left: left.map(({ table }) => table) };
    const output = this.isJson ? [printableJson({ ...json, stopped })] : lines;
    stdout.write(output.map((line) => `${line}\n`).join(""));
    if (by && !this.isJson)
      stderr.write(`Stopped by ${by} with ${count(left.length, "table")} left. Run it again to go on.\n`);
  }

  /** Sets the exit status and, in text, prints each distinct error once. JSON has them in the answer. */
  reportErrors(errors: ErrorReport[]): void {
    for (const error of new Map(errors.map((error) => [error.message, error])).values()) {
      this.exitStatus = Math.max(this.exitStatus, errorCodes[error.code] === "usage" ? 2 : 1);
      this.warn(error);
    }
  }

  /** Prints an error, in text only, and leaves the exit status alone. */
  warn(error: ErrorReport): void {
    if (!this.isJson) this.surroundings.stderr.write(`${errorLines(error).join("\n")}\n`);
  }

  /** For an error that ends the command. */
  fail(error: ErrorReport): void {
    this.answer({ error }, []);
    this.reportErrors([error]);
  }

  async close(): Promise<void> {
    await this.#app?.close();
  }
}

export function maxSecondsOption(): Option {
  return new Option(
    "--max-seconds <seconds>",
    "stop cleanly after this long; the next run goes on from there",
  ).argParser((text) => {
    if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number of seconds.");
    return Number(text);
  });
}
