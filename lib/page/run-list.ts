import { count } from "../cli/text.ts";
import type { Run } from "../commands/runs.ts";
import type { TableStatus } from "../commands/status.ts";
import { type Problem, readRuns } from "./api.ts";
import { byId, fill } from "./dom.ts";
import { problemBox } from "./parts.ts";
import { runsView } from "./runs.ts";

/** Holding an arrow key must not ask for the runs of every table on the way. */
const settleMs = 100;

/** A table's newest runs, and as many older ones as have been asked for. */
export class RunList {
  readonly #older = byId("older");
  #status: TableStatus | undefined;
  /** Newest first, without a gap. */
  #runs: Run[] = [];
  #timer: number | undefined;

  constructor() {
    this.#older.addEventListener("click", () => this.#read(this.#runs.at(-1)?.sequence));
  }

  show(status: TableStatus | undefined): void {
    if (status === this.#status) return;
    if (status?.table !== this.#status?.table) {
      this.#runs = [];
      this.#older.hidden = true;
      fill(byId("runs"));
    }
    this.#status = status;
    window.clearTimeout(this.#timer);
    this.#timer = window.setTimeout(() => this.#read(), settleMs);
  }

  async #read(before?: number): Promise<void> {
    const table = this.#status?.table;
    const page = table && (await readRuns(table, before).catch((problem: Problem) => problem));
    if (!page || table !== this.#status?.table) return;
    const isRead = "runs" in page;
    if (isRead) this.#runs = before ? joined(this.#runs, page.runs) : joined(page.runs, this.#runs);
    fill(byId("runs"), !isRead && problemBox(page), ...(isRead || this.#runs.length > 0 ? runsView(this.#runs) : []));
    const left = (this.#runs.at(-1)?.sequence ?? 1) - 1;
    this.#older.hidden = left === 0;
    fill(this.#older, `Show older runs (${count(left)} more)`);
  }
}

function joined(newer: Run[], older: Run[]): Run[] {
  const next = older.findIndex(({ sequence }) => sequence + 1 === newer.at(-1)?.sequence);
  return next < 0 ? newer : [...newer, ...older.slice(next)];
}
