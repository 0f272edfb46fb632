import type { Command } from "commander";
import { status, type TableStatus } from "../commands/status.ts";
import { findingsInWords, sampleLines } from "./findings.ts";
import type { Invocation } from "./invocation.ts";
import { aligned, count, duration, errorLines, notifySentences, printable, waitingLines } from "./text.ts";

export function addStatusCommand(program: Command, invocation: Invocation): void {
  program
    .command("status")
    .description("show each table's watermark, lag, retention left, load progress and last error")
    .argument("[table...]", "every table unless given")
    .action(async (selectors: string[]) => {
      const answer = await status(await invocation.app(), selectors);
      const { tables, errors } = answer;
      const failures = errors.flatMap(({ source, at, error }) => [
        printable(`The sync at ${at} could not read the source ${source}:`),
        ...errorLines(error).map((line) => `  ${line}`),
      ]);
      const empty =
        errors.length > 0 ? [] : ["The lake has no tables yet. Check TIDEMARK_LAKE, or run `tidemark sync`."];
      const gap = errors.length > 0 ? [""] : [];
      invocation.answer(answer, [...failures, ...(tables.length > 0 ? [...gap, ...report(tables)] : empty)]);
      const isWrong = ({ state, verification }: TableStatus) =>
        state === "failed" || verification?.outcome === "differs";
      if (errors.length > 0 || tables.some(isWrong)) invocation.exitStatus = 1;
    });
}

function report(tables: TableStatus[]): string[] {
  const hasHistory = tables.some(({ historyRows }) => historyRows !== undefined);
  const header = [
    "TABLE",
    "STATE",
    "MODE",
    "WATERMARK",
    "ROWS",
    ...(hasHistory ? ["HISTORY ROWS"] : []),
    "LAG",
    "RETENTION LEFT",
  ];
  const rows = tables.map((table) => row(table, hasHistory));
  // Many tables often share a remark, which is then said once.
  const remarks = new Map<string, string[]>();
  for (const table of tables) {
    for (const remark of remarksOn(table)) remarks.set(remark, [...(remarks.get(remark) ?? []), table.table]);
  }
  const headings = new Map<string, string[]>();
  for (const [remark, names] of remarks) {
    const heading = `${printable(names.join(", "))}:`;
    headings.set(heading, [...(headings.get(heading) ?? []), remark]);
  }
  const footnotes = [...headings].flatMap(([heading, lines]) => ["", heading, ...lines]);
  return [...aligned([header, ...rows]), ...syncPointLines(tables), ...footnotes, ...waitingLines(tables)];
}

function syncPointLines(tables: TableStatus[]): string[] {
  const sizes = new Map<string, number>();
  for (const { mode, syncPoint } of tables) {
    const name = syncPoint && `${mode} sync point of ${syncPoint.at}`;
    if (name) sizes.set(name, (sizes.get(name) ?? 0) + 1);
  }
  const lines = [...sizes].map(([name, size]) => `The ${name} has ${size} of these tables.`);
  return lines.length > 0 ? ["", ...lines] : [];
}

function row(status: TableStatus, hasHistory: boolean): string[] {
  const { table, state, mode, watermark, rows, historyRows, load, lagMs, retentionLeftMs } = status;
  const [current, versions] = [rows, historyRows].map((it) => (it === undefined ? "-" : count(it)));
  const size = load ? `${count(load.rows)} of about ${count(load.estimatedRows)}` : current;
  const times = [lagMs, retentionLeftMs].map((ms) => (ms === undefined ? "-" : duration(ms)));
  const reasons = status.attention?.map(({ reason }) => reason) ?? [];
  return [
    table,
    [state, ...reasons].join(", "),
    mode ?? "-",
    watermark ?? "-",
    size,
    ...(hasHistory ? [versions] : []),
    ...times,
  ];
}

function remarksOn(table: TableStatus): string[] {
  const { error, reload, notes, comparedAt, notInSyncPoint, notify, attention = [], verification } = table;
  const sentences = [
    ...(reload ? [`Reloaded at ${reload.at}: ${reload.reason}${reload.detail ? ` (${reload.detail})` : ""}.`] : []),
    ...notes,
    ...(notInSyncPoint && !error ? [notInSyncPoint.message] : []),
    ...notifySentences(notify),
    ...(comparedAt && !verification ? [`Last verified at ${comparedAt}.`] : []),
  ];
  const errors = [error, notify?.error].filter((it) => it !== undefined);
  const blocks = [
    ...errors.map(errorLines),
    ...attention.map(({ reason, ...rest }) => errorLines({ code: reason, ...rest })),
    ...sentences.map((sentence) => [printable(sentence)]),
    ...(verification ? [verificationLines(verification)] : []),
  ];
  return blocks.map((lines) => lines.map((line) => `  ${line}`).join("\n"));
}

function verificationLines(result: NonNullable<TableStatus["verification"]>): string[] {
  return [`Last verified at ${result.at}: ${result.outcome}, ${findingsInWords(result)}.`, ...sampleLines(result)];
}
