import type { Done, Unfinished } from "../core/budget.ts";
import type { TableFiles } from "../log/table-lake.ts";
import { type DeltaOptions, deltaTable } from "./delta/delta-table.ts";
import type { MergeListener } from "./delta/merge/merge-steps.ts";
import type { Destination, Publication } from "./destination.ts";
import { type HistoryOptions, hasHistoryTable, historyTable } from "./history/history-table.ts";

export { hasHistoryTable };

const heavySearchBytes = 64 * 1024 * 1024;

/**
 * All that is made from one table's changes, as one destination: the current table and its history table.
 * A history table that is switched off stays as it is, except that it must still lose what is hidden.
 */
export function destinationOf(
  lake: TableFiles,
  options: DeltaOptions & HistoryOptions & { history?: boolean },
): Destination {
  const isOn = options.history === true;
  let onStoring = (): void => {};
  const listener: MergeListener = {
    onSearch(files) {
      // The history table will have to read about as much.
      if (files.reduce((sum, { bytes }) => sum + bytes, 0) > heavySearchBytes) lake.parquet.expectHeavyReads();
    },
    onStoring: () => onStoring(),
  };
  const [current, history] = [deltaTable(lake, isOn ? { ...options, listener } : options), historyTable(lake, options)];
  const exists = async (): Promise<boolean> => isOn || hasHistoryTable(lake);

  const publishBoth: Destination["publish"] = async (changes, budget) => {
    // The history table begins once the current one only waits for the store, so the two do not hold rows together.
    let second: Promise<Publication> | undefined;
    const publishHistory = () => (second ??= history.publish(changes, budget));
    onStoring = () => void publishHistory().catch(() => {});
    try {
      const first = await current.publish(changes, budget);
      return first.kind === "published" || second ? both(first, await publishHistory()) : first;
    } finally {
      onStoring = () => {};
      await second?.catch(() => {});
    }
  };

  return {
    ...current,
    history: isOn ? history : undefined,
    async prefetch(changes) {
      await Promise.all([current.prefetch(changes), isOn && history.prefetch(changes)]);
    },
    async publish(changes, budget) {
      const publication = await (isOn ? publishBoth : current.publish)(changes, budget);
      // Nothing reads a change file again once it is published.
      if (publication.kind === "published") lake.held?.forget(lake.paths.changes);
      return publication;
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
