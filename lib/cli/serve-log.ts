import type { TableReport } from "../commands/sync-report.ts";
import type { ErrorReport } from "../core/errors.ts";
import type { Start } from "../serve/serve.ts";
import type { ServiceEvent } from "../serve/service.ts";
import type { Invocation } from "./invocation.ts";
import { reportRow } from "./sync-command.ts";
import { count, duration, printable, printableJson } from "./text.ts";

/** One line an event, on standard error. Keys that were made go to standard output, so that the log never has one. */
export class ServeLog {
  readonly #invocation: Invocation;

  constructor(invocation: Invocation) {
    this.#invocation = invocation;
  }

  readonly onListening = ({ address: { address, family, port }, schedule, madeKeys }: Start): void => {
    const url = `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
    const { read, change } = madeKeys;
    const lines = [
      `Status page  ${url}/api/page${change ? `#code=${change}` : ""}`,
      `Read key     ${read ?? "from TIDEMARK_READ_KEY"}`,
      `Change key   ${change ?? "from TIDEMARK_CHANGE_KEY"}`,
    ];
    this.#invocation.answer({ url, keys: madeKeys }, lines);
    this.#write("listening", `listening on ${url}, with the schedule ${schedule} (UTC)`, { url, schedule });
    if (!/^(127\.|::1$)/.test(address)) {
      this.note("warning", "other machines can connect, and keys travel unencrypted: put a proxy with TLS in front");
    }
  };

  readonly onEvent = (told: ServiceEvent): void => {
    if (told.event === "tick") this.#tick(told);
    else if (told.event === "turn") this.#table(told.report);
    else if (told.event === "error") this.#error(told.error);
    else if (told.event === "configuration") this.note(told.event, "the configuration file has changed");
    else {
      const { id, request, state, error } = told.job;
      const { action, table } = request;
      const text = `job ${id}: ${action} of ${table} ${state}${error ? `. ${describe(error)}` : ""}`;
      this.#write("job", text, { id, action, table, state, error });
    }
  };

  note(event: string, message: string): void {
    this.#write(event, message, { message });
  }

  #tick({ tables, errors, notifyErrors = [], durationMs }: ServiceEvent & { event: "tick" }): void {
    // A source that is down fails all of its tables, which is said once.
    const isShared = ({ error }: TableReport): boolean => errors.some(({ message }) => message === error?.message);
    for (const report of tables) if (!isShared(report)) this.#table(report);
    for (const error of [...errors, ...notifyErrors]) this.#error(error);

    const counts = {
      changed: tables.filter(hasWorked).length,
      failed: tables.filter(({ error }) => error).length,
      unfinished: tables.filter(({ backlog }) => backlog > 0).length,
      postponed: tables.filter(({ postponed }) => postponed).length,
      waiting: tables.filter(({ waiting }) => waiting?.length).length,
    };
    const rows = tables.reduce((sum, report) => sum + report.rows, 0);
    const outcome = errors.length > 0 ? "failed" : "succeeded";
    const parts = [
      count(tables.length, "table"),
      `${counts.changed} changed`,
      counts.failed > 0 && `${counts.failed} failed`,
      counts.unfinished > 0 && `${counts.unfinished} left to the workers`,
      counts.postponed > 0 && `${counts.postponed} waiting for the hours of heavyWork`,
      counts.waiting > 0 && `${counts.waiting} waiting for approval`,
      `${count(rows, "row")} in ${duration(durationMs)}`,
    ];
    const text = `tick${errors.length > 0 ? " failed" : ""}: ${parts.filter(Boolean).join(", ")}`;
    this.#write("tick", text, { outcome, tables: tables.length, ...counts, rows, durationMs });
  }

  #table(report: TableReport): void {
    const { ref: _, ...facts } = report;
    if (report.error) this.#write("sync", `${report.table} failed. ${describe(report.error)}`, facts);
    else if (hasWorked(report)) {
      const [table, outcome, remarks] = reportRow({ ...report, backlog: 0 });
      this.#write("sync", `${table} ${outcome}: ${remarks}${report.backlog > 0 ? "; more to come" : ""}`, facts);
    }
  }

  #error(error: ErrorReport): void {
    this.#write("error", describe(error), { error });
  }

  #write(event: string, text: string, facts: object): void {
    const at = new Date().toISOString();
    const { isJson, surroundings } = this.#invocation;
    surroundings.stderr.write(`${isJson ? printableJson({ at, event, ...facts }) : `${at} ${printable(text)}`}\n`);
  }
}

function hasWorked({ outcome }: TableReport): boolean {
  return outcome === "loaded" || outcome === "reloaded" || outcome === "changed";
}

function describe({ code, message, remedy }: ErrorReport): string {
  return `${code}: ${message} ${remedy}`.replaceAll("\n", " ");
}
