import type { Command } from "commander";
import type { Shown, ShownRow } from "../commands/show.ts";
import type { Invocation } from "./invocation.ts";
import { aligned, count, printable } from "./text.ts";

export function addShowCommand(program: Command, invocation: Invocation): void {
  program
    .command("show")
    .description("print a few rows, or one key's row and its versions, from the lake alone")
    .argument("<table>")
    .option(
      "--key <column=value>",
      "once for each column of the key; the value alone if it has but one",
      (text, earlier: string[] = []) => [...earlier, text],
    )
    .option("--as-of <time>", "as it was then, such as 2027-03-01T12:00+01:00; in UTC unless a zone is given")
    .action(async (selector: string, options: { key?: string[]; asOf?: string }) => {
      const { show, shownRowsLimit } = await import("../commands/show.ts");
      const shown = await show(await invocation.app({ onlyReadsLake: true }), selector, options);
      invocation.answer(shown, options.key ? oneRow(shown) : someRows(shown, shownRowsLimit));
    });
}

/** Wider values are cut short where rows share the screen. */
const widestCell = 40;

function someRows(shown: Shown, limit: number): string[] {
  const { columns, rows, totalRows } = shown;
  if (rows.length === 0) return [heading(shown, "no rows")];
  const isAll = rows.length < limit || rows.length === totalRows;
  const which = shown.isUnordered ? `any ${rows.length}${totalRows ? "" : " rows"}` : `the ${rows.length} lowest keys`;
  const some = `${which}${totalRows ? ` of ${count(totalRows, "row")}` : ""}`;
  const keyed = isAll ? count(rows.length, "row") : some;
  const last = rows.length === 1 ? "change" : count(rows.length, "change");
  const what = columns.includes("_op") ? `no key, so its last ${last}` : keyed;
  return [heading(shown, what), "", ...grid(columns, rows)];
}

function oneRow(shown: Shown): string[] {
  const { columns, rows, versions, versionsUntil } = shown;
  const row = rows.flatMap((values) => ["", ...aligned(columns.map((name) => [name, valueText(values[name])]))]);
  const lines = [heading(shown, rows.length > 0 ? "1 row" : "no row has that key"), ...row];
  if (!versions?.length) return lines;
  const period = ["_valid_from", "_valid_to"];
  const others = Object.keys(versions[0]).filter((name) => ![...period, "_is_current"].includes(name));
  const title = `${count(versions.length, "version")}${versionsUntil ? `, as far as ${versionsUntil}` : ""}:`;
  return [...lines, "", title, ...grid([...period, ...others], versions)];
}

function heading({ table, asOf, readAt }: Shown, what: string): string {
  return printable(`${table}${asOf ? ` as of ${asOf}` : ""}${readAt ? `, as read at ${readAt}` : ""}: ${what}`);
}

function grid(columns: string[], rows: ShownRow[]): string[] {
  return aligned([columns, ...rows.map((row) => columns.map((name) => valueText(row[name], widestCell)))]);
}

/** Text is quoted where it could pass for NULL, or for other text. */
function valueText(value: ShownRow[string], widest = Number.POSITIVE_INFINITY): string {
  if (typeof value !== "string") return value === null ? "NULL" : String(value);
  // A decimal can be one character wider, and its last digit matters.
  const isTooWide = value.length > widest + 1;
  const text = isTooWide ? `${value.slice(0, widest - 1).replace(/\p{Cs}$/u, "")}…` : value;
  return /^$|^NULL$|^[\s"]|\s$/.test(text) ? `"${text}"` : text;
}
