import { count, printable } from "../cli/text.ts";
import type { PauseReport } from "../commands/requests.ts";
import type { TableStatus } from "../commands/status.ts";
import type { TableReport } from "../commands/sync-report.ts";
import type { VerifyReport } from "../commands/verify.ts";
import { type JobView, post } from "./api.ts";
import { choice, confirm } from "./confirm.ts";
import { element } from "./dom.ts";
import { isStopped } from "./health.ts";
import { box, paragraph, problemBox } from "./parts.ts";
import { verdict } from "./verification.ts";

export interface Answer {
  /** Absent when the table's status says it all. */
  box?: HTMLElement;
  holds?(status: TableStatus): boolean;
}

/** What the user has agreed to. */
export interface Order {
  title: string;
  send(): Promise<Answer | JobView>;
}

type Action = (table: TableStatus) => Promise<Order | undefined>;

const togglePause: Action = async (status) => {
  const { table } = status;
  const wasStopped = isStopped(status);
  const [verb, effect] = wasStopped
    ? ["Resume", "The next sync goes on from where the table stopped."]
    : ["Pause", "Readers keep the rows that they have. A pause that outlasts the retention ends in a reload."];
  if (!(await confirm(`${verb} ${printable(table)}?`, verb, paragraph(effect)))) return undefined;
  const send = async (): Promise<Answer> => {
    const { changed, message } = await post<PauseReport>(verb.toLowerCase(), { table });
    return { box: box(changed ? "good" : "", undefined, `${message}.`), holds: (now) => isStopped(now) !== wasStopped };
  };
  return { title: verb, send };
};

const sync: Action = async (status) => {
  const { table, postponed } = status;
  const effect = postponed
    ? `This starts its ${postponed.work === "verify" ? "verification" : postponed.work} now, outside the hours for heavy work.`
    : "This brings the table up to date now, whatever its schedule.";
  if (!(await confirm(`Sync ${printable(table)} now?`, "Sync", paragraph(effect)))) return undefined;
  return { title: "Sync", send: () => post<JobView>("sync", { table }) };
};

const replay: Action = async ({ table }) => {
  const answer = await confirm(`Replay ${printable(table)}?`, "Replay", replayChoices());
  if (!answer) return undefined;
  const way = String(answer.get("way"));
  const value = way === "fromVersion" ? String(answer.get("version")).trim() : true;
  const title = { reload: "Reload", rebuild: "Rebuild" }[way] ?? "Replay";
  return { title, send: () => post<JobView>("replay", { table, [way]: value }) };
};

const readsAll = "This reads the whole table from the source, and compares it with the lake row by row.";

const verify: Action = async ({ table }) => {
  const option = choice({ type: "checkbox", name: "repair" }, "Repair", "Commits the rows that differ.");
  const answer = await confirm(`Verify ${printable(table)}?`, "Verify", paragraph(readsAll), option);
  return answer && verification(table, answer.has("repair"));
};

const repair: Action = async ({ table }) => {
  const effect = paragraph(`${readsAll} The rows that differ are then committed as the source has them.`);
  return (await confirm(`Repair ${printable(table)}?`, "Repair", effect)) && verification(table, true);
};

function verification(table: string, repair: boolean): Order {
  return { title: repair ? "Repair" : "Verification", send: () => post<JobView>("verify", { table, repair }) };
}

const approve: Action = async ({ table, waiting = [] }) => {
  const only = waiting.map(({ message }) => message);
  const effect = "Approving lets this go ahead at the next sync. If it is a slip, mend the configuration instead.";
  if (!(await confirm(`Approve for ${printable(table)}?`, "Approve", ...[...only, effect].map(paragraph))))
    return undefined;
  const send = async (): Promise<Answer> => {
    const { tables } = await post<{ tables: object[] }>("approve", { table, only });
    if (tables.length > 0) return { box: box("good", undefined, "Approved. The work is left to the table's syncs.") };
    return { box: box("warning", undefined, "Nothing was approved, because that is no longer what waits.") };
  };
  return { title: "Approval", send };
};

export const actions: Record<string, Action> = { pause: togglePause, sync, replay, verify, repair, approve };

export function answerTo(title: string, { result, error }: JobView): Answer {
  if (error) return { box: problemBox(error) };
  if (result && "isFinished" in result) {
    const report = result as VerifyReport;
    if (report.outcome === "skipped")
      return { box: box("warning", undefined, "It has no key, and so no Delta table to verify.") };
    if (report.notKept) return { box: box("warning", "The result could not be kept in the lake", verdict(report)) };
    // Screen readers announce notices, and not the remarks that hold the details.
    if (report.outcome === "differs") return { box: box("", undefined, `${title} finished, and found differences.`) };
    return { box: report.notPublished && box("warning", undefined, "Readers see the repair after the next sync.") };
  }
  const { outcome, rows, reason, detail } = result as TableReport;
  if (outcome === "reloaded" && reason !== "requested") {
    const why = `${reason}${detail ? ` (${detail})` : ""}`;
    return { box: box("warning", undefined, `${title} finished, but the whole table had to be reloaded: ${why}.`) };
  }
  // Of a long job, only the last turn's rows are known.
  const amount = title === "Rebuild" ? ` with ${count(rows, "row")}` : "";
  return { box: box("good", undefined, `${title} finished${amount}.`) };
}

function replayChoices(): HTMLElement {
  const way = (value: string) => ({ type: "radio", name: "way", value, checked: value === "fromVersion" });
  const version = element("input", { name: "version", required: true, placeholder: "Version", ariaLabel: "Version" });
  const choices = element(
    "div",
    { role: "radiogroup", ariaLabel: "Kind of replay" },
    choice(way("fromVersion"), "From a version", "Pulls the changes after this version again."),
    version,
    choice(way("reload"), "Reload", "Reads the whole table from the source. Readers see the old rows meanwhile."),
    choice(way("rebuild"), "Rebuild", "Remakes the Delta table from the change files in the lake."),
  );
  choices.addEventListener("change", () => {
    version.disabled = !choices.querySelector("[value=fromVersion]:checked");
  });
  return choices;
}
