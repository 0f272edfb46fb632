import type { Result } from "./race.ts";

export const legend = `
Seconds   From the start of a process to its end: the median. Ratio is that over the first row's.
Written   Tidemark keeps each row twice, in a change file and in the Delta table.
Requests  To blob storage, so none for a lake in a folder.
Output    "exact" when DuckDB finds every value; "as expected" when a step's answer is right.
          The server's ceiling is timed from the query on, without the client's start.
`;

const megabytes = (bytes?: number) => bytes && (bytes / 1e6).toFixed(bytes < 1e7 ? 2 : 0);

const raceColumns: Record<string, (result: Result, first: Result) => unknown> = {
  Contestant: ({ name }) => name,
  Runs: ({ runs }) => runs,
  Seconds: ({ seconds }) => seconds?.toFixed(2),
  Ratio: ({ seconds }, first) => seconds && (seconds / first.seconds).toFixed(2),
  "CPU s": ({ cpuSeconds }) => cpuSeconds?.toFixed(2),
  "Server CPU s": ({ serverCpuSeconds }) => serverCpuSeconds?.toFixed(2),
  "Peak MB": ({ peakBytes }) => megabytes(peakBytes),
  "Written MB": ({ writtenBytes }) => megabytes(writtenBytes),
  Files: ({ files }) => files,
  Requests: ({ requests }) => requests,
  Output: ({ verdict, processes }) => (processes > 1 ? `${verdict}, after ${processes} runs` : verdict),
};

const { Contestant: Step, Ratio: _, ...figures } = raceColumns;
const stepColumns = { Step, ...figures };

/** One race as a Markdown table. Ratios are to the first row. */
export function tableOf(results: Result[]): string {
  const [first] = results;
  const columns = first.isStep ? stepColumns : raceColumns;
  const cells = results.map((result) => Object.values(columns).map((cell) => `${cell(result, first) ?? ""}`));
  const rows = [Object.keys(columns), ...cells];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const last = widths.length - 1;
  const padded = (text: string, column: number) =>
    column === last ? text : column === 0 ? text.padEnd(widths[0]) : text.padStart(widths[column]);
  const rule = widths.map((width, column) => (column % last === 0 ? "---" : `${"-".repeat(width - 1)}:`));
  const lines = rows.toSpliced(1, 0, rule).map((row) => `| ${row.map(padded).join(" | ")} |`);
  return `\n### ${first.work} (${first.rows.toLocaleString("en")} rows)\n\n${lines.join("\n")}\n`;
}
