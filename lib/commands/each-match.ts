// Lets a request about one table take a pattern.
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import type { App } from "./app.ts";
import { isPattern, type TableSelector } from "./table-selection.ts";
import { lakeTables, sourceTables } from "./tables.ts";

export interface Refused {
  table: string;
  error: ErrorReport;
}

export interface Matches<Result> {
  results: Result[];
  /** They hold up no other. The refusal of a table that is named in full is thrown instead. */
  refused: Refused[];
}

/** A pattern stands for the lake's tables, or with `orInSource` for the source's if the lake has none that fit. */
export async function eachMatch<Result>(
  app: App,
  selector: string,
  act: (table: TableSelector, name: string) => Promise<Result>,
  { orInSource = false } = {},
): Promise<Matches<Result>> {
  if (!isPattern(selector)) return { results: [await act(selector, selector)], refused: [] };
  const tables = await lakeTables(app, [selector]).catch((error) => {
    if (!orInSource || !hasCode(error, "UNKNOWN_TABLE")) throw error;
    return sourceTables(app, [selector], { isTrial: true });
  });
  const matches: Matches<Result> = { results: [], refused: [] };
  // In turn, because they share a summary.
  for (const { name, ref } of tables) {
    await act(ref, name).then(
      (result) => matches.results.push(result),
      (error) => matches.refused.push({ table: name, error: asTidemarkError(error).toJSON() }),
    );
  }
  return matches;
}

export function asFailed({ table, error }: Refused): Refused & { outcome: "failed" } {
  return { table, outcome: "failed", error };
}
