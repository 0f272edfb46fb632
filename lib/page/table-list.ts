import { count, duration, printable } from "../cli/text.ts";
import type { TableStatus } from "../commands/status.ts";
import type { View } from "./address.ts";
import { byId, type Child, element, fill } from "./dom.ts";
import { healthsOf, needsAttention } from "./health.ts";
import { shortTime } from "./parts.ts";

const arrowSteps: Record<string, number> = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };

export function tablesIn({ filter, onlyProblems }: View, tables: TableStatus[]): TableStatus[] {
  const words = filter.toLowerCase().split(/\s+/);
  return tables
    .filter((table) => words.every((word) => searchText(table).includes(word)))
    .filter((table) => !onlyProblems || needsAttention(table));
}

/** The list and its filter. The list is one stop for the Tab key, and the arrow keys move within it. */
export class TableList {
  readonly #body = byId<HTMLTableSectionElement>("tables");
  readonly #filter = byId<HTMLInputElement>("filter");
  readonly #onlyProblems = byId<HTMLInputElement>("only-problems");
  readonly #onChange: (change: Partial<View>, isStep?: boolean) => void;
  #shown: TableStatus[] = [];

  constructor(onChange: (change: Partial<View>, isStep?: boolean) => void) {
    this.#onChange = onChange;
    this.#filter.addEventListener("input", () => onChange({ filter: this.#filter.value }));
    this.#filter.addEventListener("keydown", (event) => this.#onFilterKey(event));
    this.#onlyProblems.addEventListener("change", () => onChange({ onlyProblems: this.#onlyProblems.checked }));
    this.#body.addEventListener("click", (event) => this.#onClick(event));
    this.#body.addEventListener("keydown", (event) => this.#onKey(event));
  }

  show(tables: TableStatus[], view: View): void {
    const focused = this.#shown[this.#focusedIndex()]?.table;
    this.#shown = tables;
    if (this.#filter.value !== view.filter) this.#filter.value = view.filter;
    this.#onlyProblems.checked = view.onlyProblems;
    const stop = Math.max(
      tables.findIndex(({ table }) => table === view.table),
      0,
    );
    fill(this.#body, ...tables.map((table, index) => row(table, table.table === view.table, index === stop)));
    this.#button(tables.findIndex(({ table }) => table === focused))?.focus({ preventScroll: true });
  }

  #onClick({ target }: MouseEvent): void {
    const clicked = (target as Element).closest("tr");
    if (!clicked) return;
    this.#onChange({ table: this.#shown[clicked.sectionRowIndex].table }, true);
    // On a narrow screen it is below the list.
    byId("actions").scrollIntoView({ block: "nearest" });
  }

  #onFilterKey(event: KeyboardEvent): void {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    this.#body.querySelector<HTMLElement>("[tabindex='0']")?.focus();
  }

  #onKey(event: KeyboardEvent): void {
    const step = arrowSteps[event.key];
    if (!step) return;
    event.preventDefault();
    const index = Math.min(Math.max(this.#focusedIndex() + step, 0), this.#shown.length - 1);
    this.#button(index)?.focus();
    this.#onChange({ table: this.#shown[index].table });
  }

  #focusedIndex(): number {
    return [...this.#body.rows].findIndex((row) => row.contains(document.activeElement));
  }

  #button(index: number): HTMLButtonElement | null | undefined {
    return this.#body.rows[index]?.querySelector("button");
  }
}

function searchText(table: TableStatus): string {
  const labels = healthsOf(table).map(({ label }) => label);
  return [table.table, ...labels, table.error?.code, table.error?.message].join(" ").toLowerCase();
}

function row(table: TableStatus, isSelected: boolean, isTabStop: boolean): HTMLElement {
  const [{ label, tone }, ...others] = healthsOf(table);
  const asides = [...others.map(({ label }) => label.toLowerCase()), ...scheduleOf(table)].join(", ");
  const number = (content: Child, className = ""): HTMLElement =>
    element("td", { className: `number ${className}` }, content);
  const toneIf = (reason: string): string => (table.attention?.some((it) => it.reason === reason) ? "warning" : "");
  const button = { type: "button", tabIndex: isTabStop ? 0 : -1, ariaCurrent: String(isSelected) } as const;
  return element(
    "tr",
    { className: isSelected ? "selected" : "" },
    element(
      "th",
      { scope: "row" },
      element("button", button, printable(table.table)),
      table.error && element("small", {}, table.error.message),
    ),
    element("td", {}, element("span", { className: `state ${tone}` }, label), asides && element("small", {}, asides)),
    number(table.load ? progress(table.load) : optional(table.rows, count), "wide"),
    number(optional(table.lagMs, duration), toneIf("behind")),
    number(optional(table.retentionLeftMs, duration), `wide ${toneIf("expiring")}`),
  );
}

function scheduleOf({ state, postponed, nextSyncAt }: TableStatus): string[] {
  if (state === "postponed" && postponed) return [`${postponed.work} waits until ${shortTime(postponed.until)}`];
  return nextSyncAt ? [`not due until ${shortTime(nextSyncAt)}`] : [];
}

function progress({ rows, estimatedRows }: NonNullable<TableStatus["load"]>): HTMLElement {
  const share = rows / Math.max(estimatedRows, 1);
  return element(
    "label",
    { title: `${count(rows)} of about ${count(estimatedRows, "row")}` },
    element("progress", { value: share }),
    ` ${Math.floor(share * 100)}%`,
  );
}

function optional(value: number | undefined, format: (value: number) => string): string {
  return value === undefined ? "–" : format(value);
}
