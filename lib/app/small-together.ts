import { mapAtOnce } from "../core/at-once.ts";

const smallRows = 50_000;

/**
 * A small table mostly waits for round trips, so those go side by side. Any other takes the memory and the cores
 * alone, afterwards. The results are in the tables' order.
 */
export async function mapSmallTogether<Table, Result>(
  tables: Table[],
  rowsOf: (table: Table) => number | undefined,
  work: (table: Table) => Promise<Result>,
): Promise<Result[]> {
  const isSmall = (table: Table): boolean => (rowsOf(table) ?? Number.POSITIVE_INFINITY) <= smallRows;
  const ofSmall = await mapAtOnce(tables.filter(isSmall), work);
  const results: Result[] = [];
  for (const table of tables) results.push(isSmall(table) ? (ofSmall.shift() as Result) : await work(table));
  return results;
}
