import { describePostponed, toTheSecond } from "../commands/schedule-text.ts";
import type { NotifyStatus } from "../commands/status.ts";
import type { Freshness } from "../commands/summary-entry.ts";
import { count, duration } from "../core/amounts.ts";
import type { ErrorReport } from "../core/errors.ts";
import type { Waiting } from "../core/listing.ts";

export { count, duration };

const unprintable = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** A name or a value can hold line breaks and terminal escapes. They are shown, not obeyed. */
export function printable(text: string): string {
  return text.replace(unprintable, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/** JSON.stringify leaves some of those as they are, and JSON is often printed on a terminal too. */
export function printableJson(value: object): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(unprintable, escaped);
}

export function errorLines(error: Record<keyof ErrorReport, string>): string[] {
  const [first, ...rest] = error.message.split("\n");
  return [`${error.code}: ${first}`, ...[...rest, ...error.remedy.split("\n")].map((line) => `  ${line}`)].map(
    printable,
  );
}

export function notifySentences({ pending, deliveredAt, missed }: NotifyStatus = { pending: 0 }): string[] {
  return [
    pending > 0 && `notify is behind by ${count(pending, "sync point")}.`,
    deliveredAt && `The last event was delivered at ${deliveredAt}.`,
    missed && `At ${missed.at}, notify passed over ${count(missed.syncPoints, "sync point")} that had expired unsent.`,
  ].filter((sentence) => typeof sentence === "string");
}

export function scheduleRemark({
  postponed,
  nextSyncAt,
}: Pick<Freshness, "postponed" | "nextSyncAt">): string | undefined {
  return postponed ? describePostponed(postponed) : nextSyncAt && `next due at ${toTheSecond(nextSyncAt)}`;
}

type WaitingTable = { table: string; waiting?: Waiting[] };

/** Many tables can wait for one thing, which is then said once. */
export function waitingByMessage(tables: WaitingTable[]): string[] {
  const names = new Map<string, string[]>();
  for (const { table, waiting = [] } of tables) {
    for (const { message } of waiting) names.set(message, [...(names.get(message) ?? []), table]);
  }
  return [...names].map(([message, tables]) => printable(`  ${tables.join(", ")}: ${message}`));
}

export function waitingLines(tables: WaitingTable[]): string[] {
  const lines = waitingByMessage(tables);
  return lines.length > 0 ? ["", "Waiting for `tidemark approve`:", ...lines] : [];
}

export function aligned(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0]?.map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]))
      .join("  ")
      .trimEnd(),
  );
}
