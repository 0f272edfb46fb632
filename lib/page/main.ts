import { count, printable } from "../cli/text.ts";
import type { Status, TableStatus } from "../commands/status.ts";
import { actions } from "./actions.ts";
import { currentView, recordView, takeKeyFromAddress, type View } from "./address.ts";
import { key, keyRefused, type Problem, readMayChange, readStatus } from "./api.ts";
import { showDetail } from "./detail.ts";
import { byId, fill } from "./dom.ts";
import { problemsFirst } from "./health.ts";
import { reviewNotices } from "./notices.ts";
import { carryOut, followOpenJobs } from "./orders.ts";
import { showOverview } from "./overview.ts";
import { box, learnNames } from "./parts.ts";
import { TableList, tablesIn } from "./table-list.ts";

const retryMs = 5_000;

let status: (Status & { readAt: Date }) | undefined;
/** Undefined until Tidemark has said. */
let mayChange: boolean | undefined;
let view = currentView();
let selected: TableStatus | undefined;
let refreshTimer: number | undefined;
let latestRefresh = 0;

const list = new TableList(changeView);
const keyField = byId<HTMLInputElement>("key");

byId("refresh").addEventListener("click", refresh);
byId("change-key").addEventListener("click", () => {
  if (byId("key-form").hidden || !key.value) askForKey("");
  else byId("key-form").hidden = true;
});
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(keyField.value.trim());
});
document.addEventListener("click", ({ target }) => {
  const action = (target as Element).closest<HTMLButtonElement>("button[name=action]")?.value;
  if (action === "show-waiting") changeView({ filter: "waiting", onlyProblems: false }, true);
  else if (action) act(action);
});
document.addEventListener("visibilitychange", refresh);
window.addEventListener("popstate", () => {
  const given = takeKeyFromAddress();
  view = currentView();
  if (given) useKey(given);
  render();
});

useKey(takeKeyFromAddress() ?? key.value);
followOpenJobs({ render, refresh });

function useKey(given: string): void {
  key.value = given;
  mayChange = undefined;
  keyField.value = "";
  byId("key-form").hidden = true;
  if (given) refresh();
  else askForKey("");
}

function askForKey(why: string): void {
  byId("key-form").hidden = false;
  fill(byId("key-problem"), why);
  keyField.focus();
}

async function refresh(): Promise<void> {
  window.clearTimeout(refreshTimer);
  const turn = ++latestRefresh;
  // Every refresh costs storage requests, which a forgotten tab should not run up.
  if (document.hidden || !key.value) return;
  const [answer, access] = await Promise.all([
    readStatus().catch((problem: Problem) => problem),
    mayChange ?? readMayChange(),
  ]);
  if (turn !== latestRefresh) return;
  mayChange = access;

  const isRead = "tables" in answer;
  const isRefused = !isRead && answer.code === keyRefused;
  if (isRead) {
    status = { ...answer, tables: problemsFirst(answer.tables), readAt: new Date() };
    learnNames(status.tables);
    reviewNotices(status.tables);
  }
  fill(byId("outage"), !isRead && !isRefused && outage(answer));
  document.body.classList.toggle("stale", !isRead);
  if (isRefused) {
    [key.value, status] = ["", undefined];
    askForKey("That key was not accepted.");
  }
  render();
  // Five seconds for a few tables, a minute for 300.
  refreshTimer = window.setTimeout(refresh, Math.max(retryMs, isRead ? answer.tables.length * 200 : 0));
}

function outage({ code, message, remedy }: Problem): HTMLElement {
  const age = status ? `What you see is from ${status.readAt.toLocaleTimeString()}. ` : "";
  return box("bad", code, message, remedy, `${age}The page keeps trying.`);
}

function changeView(change: Partial<View>, isStep = false): void {
  view = { ...view, ...change };
  if (isStep) recordView(view, true);
  render();
}

function render(): void {
  document.body.classList.toggle("unread", !status);
  if (!status) {
    document.title = "Tidemark";
    return;
  }
  const { tables, errors, readAt } = status;
  const shown = tablesIn(view, tables);
  // An address that names a table must not lead to another, and no button may act on one that the filter hides.
  const isUnknown = view.table !== undefined && !tables.some(({ table }) => table === view.table);
  selected = isUnknown ? undefined : (shown.find(({ table }) => table === view.table) ?? shown[0]);
  view.table = selected?.table ?? view.table;
  recordView(view);

  showOverview(status);
  if (document.body.classList.contains("stale")) document.title = "(No answer) Tidemark";
  list.show(shown, view);
  showDetail(selected, mayChange !== false);
  const noTables =
    errors.length > 0
      ? "No table can be loaded until the source can be read."
      : "No tables yet. The first sync brings them.";
  fill(byId("updated"), `Updated ${readAt.toLocaleTimeString()}`);
  fill(byId("shown"), shown.length < tables.length && `${count(shown.length)} of ${count(tables.length)}`);
  fill(byId("empty"), shown.length === 0 && (tables.length > 0 ? "No table matches." : noTables));
  fill(byId("unknown"), isUnknown && `The lake has no table ${printable(view.table ?? "")}. Select one from the list.`);
}

async function act(action: string): Promise<void> {
  const table = selected;
  const order = table && (await actions[action](table));
  if (order) await carryOut(table.table, order, { render, refresh });
}
