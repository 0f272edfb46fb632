// What has come of the actions on each table. A notice goes when it may no longer be true.
import type { TableStatus } from "../commands/status.ts";

export interface Notice {
  table: string;
  box: HTMLElement;
  /** Absent while the action is under way. */
  ended?: { holds?(status: TableStatus): boolean; standing?: string };
}

let notices: Notice[] = [];

/** Ends the answers to the table's earlier actions, which could be taken for this one's. */
export function addNotice(table: string, box: HTMLElement): Notice {
  const notice = { table, box };
  notices = [...notices.filter((other) => other.table !== table || !other.ended), notice];
  return notice;
}

export function dropNotice(notice: Notice): void {
  notices = notices.filter((other) => other !== notice);
}

export function noticesOn(table: string): HTMLElement[] {
  return notices.filter((notice) => notice.table === table).map(({ box }) => box);
}

/** An answer lasts while the table stands as it did just after the action. */
export function reviewNotices(tables: TableStatus[]): void {
  notices = notices.filter(({ table, ended }) => {
    const status = tables.find((each) => each.table === table);
    if (!ended || !status) return !ended;
    const { state, generation, error, verification, attention, waiting } = status;
    const reasons = attention?.map(({ reason }) => reason);
    const standing = JSON.stringify([state, generation, error?.code, verification?.at, reasons, waiting]);
    ended.standing ??= standing;
    return ended.standing === standing && ended.holds?.(status) !== false;
  });
}
