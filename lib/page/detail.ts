import { count, duration, notifySentences, printable } from "../cli/text.ts";
import type { TableStatus } from "../commands/status.ts";
import { byId, type Child, element, fill } from "./dom.ts";
import { isStopped, reasons } from "./health.ts";
import { noticesOn } from "./notices.ts";
import { actionButton, box, localTime, problemBox, withControls, withLocalTimes } from "./parts.ts";
import { RunList } from "./run-list.ts";
import { SampleKeys, verdict, verificationBox } from "./verification.ts";

let shown: Parameters<typeof showDetail> = [undefined, false];

const runs = new RunList();
const sampleKeys = new SampleKeys(() => showDetail(...shown));

export function showDetail(table: TableStatus | undefined, mayChange: boolean): void {
  shown = [table, mayChange];
  byId("detail").hidden = !table;
  runs.show(table);
  if (!table) return;

  fill(byId("detail-name"), printable(table.table));
  fill(byId("pause"), isStopped(table) ? "Resume…" : "Pause…");
  for (const button of byId("actions").querySelectorAll("button")) button.disabled = !mayChange;
  byId("read-only").hidden = mayChange;

  const notices = noticesOn(table.table);
  const { verification } = table;
  const keys = sampleKeys.view(table, mayChange);
  // An earlier result could be taken for the answer to the latest action.
  const isTold = verification && verification.outcome !== "differs" && notices.length === 0;
  fill(byId("notices"), ...notices, isTold && verificationBox(table, verification, keys));
  fill(byId("remarks"), ...remarks(table, keys, mayChange));
  fill(byId("facts"), ...facts(table));
}

function remarks(table: TableStatus, keys: Child, mayChange: boolean): Child[] {
  const { error, attention = [], waiting, verification, notes } = table;
  const troubles = attention.map(({ reason, message, remedy }) => {
    const { tone, label } = reasons[reason];
    if (reason !== "differs" || !verification) return box(tone, label, message, withControls(remedy));
    const found = `${verdict(verification)} Verified on ${verification.at}.`;
    return box(
      tone,
      label,
      found,
      keys,
      `${message} ${withControls(remedy)}`,
      actionButton("repair", "Repair…", mayChange),
    );
  });
  const asked = waiting?.map(({ message }) => withControls(message));
  return [
    error && problemBox(error),
    ...troubles,
    asked && box("warning", "Waiting for approval", ...asked, actionButton("approve", "Approve…", mayChange)),
    notes.length > 0 && box("", undefined, ...notes.map(withControls)),
  ];
}

function facts(table: TableStatus): HTMLElement[] {
  const { mode, watermark, generation, load, reload, syncPoint, notInSyncPoint, rows, historyRows } = table;
  const { lagMs, retentionLeftMs, intervalMs, verification, comparedAt } = table;
  const why = reload?.detail ? `${reload.reason} (${reload.detail})` : reload?.reason;
  const apartFrom = verification?.pending ? `, apart from ${count(verification.pending, "changed row")}` : "";
  const values = {
    Mode: mode,
    Watermark: watermark,
    Generation: generation?.toString(),
    Rows: rows !== undefined && count(rows),
    Lag: lagMs !== undefined && duration(lagMs),
    "Retention left": retentionLeftMs !== undefined && duration(retentionLeftMs),
    "Synced every": intervalMs ? duration(intervalMs) : undefined,
    "History table": historyRows !== undefined && count(historyRows, "version"),
    Loaded: load && `${count(load.rows)} of about ${count(load.estimatedRows, "row")}`,
    "Last reload": reload && `${localTime(reload.at)}: ${why}`,
    "Last verified": verification
      ? `${localTime(verification.at)}: ${verification.outcome}${apartFrom}`
      : comparedAt && localTime(comparedAt),
    "Sync point": syncPoint ? localTime(syncPoint.at) : notInSyncPoint?.message,
    Events: withLocalTimes(notifySentences(table.notify).join(" ")),
  };
  return Object.entries(values)
    .filter(([, value]) => value)
    .map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value)));
}
