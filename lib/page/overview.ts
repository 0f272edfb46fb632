// What concerns more than one table.
import { count, notifySentences } from "../cli/text.ts";
import type { Status } from "../commands/status.ts";
import { byId, type Child, element, fill } from "./dom.ts";
import { healthOf, needsAttention } from "./health.ts";
import { actionButton, box, localTime } from "./parts.ts";

export function showOverview(status: Status): void {
  const { tables, errors, syncPoints } = status;
  const troubles =
    tables.filter(needsAttention).length + errors.length + syncPoints.filter(({ notify }) => notify?.error).length;
  document.title = troubles > 0 ? `(${troubles}) Tidemark` : "Tidemark";

  const tally = [...Map.groupBy(tables.map(healthOf), ({ label }) => label)].map(([label, group]) =>
    element("span", { className: `state ${group[0].tone}` }, `${count(group.length)} ${label.toLowerCase()}`),
  );
  fill(byId("headline"), element("strong", {}, count(tables.length, "table")), ...tally);
  const points = syncPoints.map(({ source, mode, at, tables }) =>
    element("p", {}, `Newest sync point of ${source} (${mode}): ${localTime(at)}, with ${count(tables, "table")}.`),
  );
  fill(byId("sync-points"), ...points);
  fill(byId("banners"), ...banners(status));
}

function banners({ tables, errors, syncPoints }: Status): Child[] {
  const waiting = tables.filter(({ waiting }) => waiting).length;
  const approval = `${count(waiting, "table")} ${waiting === 1 ? "is" : "are"} waiting for approval.`;
  return [
    ...errors.map(({ source, at, error }) =>
      box("bad", `${source} cannot be read: ${error.code}`, error.message, error.remedy, `It was last tried on ${at}.`),
    ),
    ...syncPoints.map(({ source, notify }) => {
      const { error } = notify ?? {};
      const title = `Notifications for ${source} are failing: ${error?.code}`;
      return error && box("bad", title, error.message, error.remedy, notifySentences(notify).join(" "));
    }),
    waiting > 0 && box("warning", undefined, approval, actionButton("show-waiting", "Show what waits")),
  ];
}
