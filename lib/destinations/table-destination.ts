import type { Done, Unfinished } from "../core/budget.ts";
import type { TableFiles } from "../log/table-lake.ts";
import { type DeltaOptions, deltaTable } from "./delta/delta-table.ts";
import type { Destination, Publication } from "./destination.ts";
import { type HistoryOptions, hasHistoryTable, historyTable } from "./history/history-table.ts";

/**
 * All that is made from one table's changes, as one destination: the current table, and then its history table.
 * A history table that is switched off stays as it is, except that it must still lose what is hidden.
 */
export function destinationOf(
  lake: TableFiles,
  options: DeltaOptions & HistoryOptions & { history?: boolean },
): Destination {
  const [current, history] = [deltaTable(lake, options), historyTable(lake, options)];
  const isOn = options.history === true;
  const exists = async (): Promise<boolean> => isOn || hasHistoryTable(lake);

  return {
    ...current,
    history: isOn ? history : undefined,
    async prefetch(changes) {
      await Promise.all([current.prefetch(changes), isOn && history.prefetch(changes)]);
    },
    async publish(changes, budget) {
      const first = await current.publish(changes, budget);
      return isOn && first.kind === "published" ? both(first, await history.publish(changes, budget)) : first;
    },
    async rebuild(changes, budget) {
      const first = await current.rebuild(changes, budget);
      return (await exists()) ? both(first, await history.rebuild(changes, budget)) : first;
    },
    async purge(changes, budget) {
      const first = await current.purge(changes, budget);
      if (first.kind !== "done" || !(await exists())) return first;
      const { kind } = await history.publish(changes, budget);
      return kind === "published" ? history.purge(changes, budget) : { kind };
    },
    delete: async (budget) => worse(await current.delete(budget), await history.delete(budget)),
    async maintain(changes, budget, scope) {
      const first = await current.maintain(changes, budget, scope);
      if (!isOn && !(scope.force && (await exists()))) return first;
      const second = await history.maintain(changes, budget, scope);
      return {
        ...worse(first, second),
        publishedThrough: Math.min(first.publishedThrough, (isOn ? second : first).publishedThrough),
        filesCompacted: first.filesCompacted + second.filesCompacted,
        filesVacuumed: first.filesVacuumed + second.filesVacuumed,
        logFilesExpired: first.logFilesExpired + second.logFilesExpired,
      };
    },
    async checkFiles() {
      await current.checkFiles();
      if (isOn) await history.checkFiles();
    },
  };
}

function both(current: Publication, history: Publication): Publication {
  const { version, rows, publishedThrough } = history;
  const contents = { ...current, history: version === undefined ? undefined : { version, rows, publishedThrough } };
  if (current.kind !== "published") return { ...contents, kind: "unfinished" };
  if (history.kind !== "published") return { ...contents, kind: "unfinished", pending: "to its history table" };
  const due = [current, history].filter(({ isMaintenanceDue }) => isMaintenanceDue);
  const isMaintenanceSmall = due.every((each) => each.isMaintenanceSmall);
  return { ...contents, kind: "published", isMaintenanceDue: due.length > 0, isMaintenanceSmall };
}

function worse(first: Done | Unfinished, second: Done | Unfinished): Done | Unfinished {
  return { kind: first.kind === "done" ? second.kind : first.kind };
}
