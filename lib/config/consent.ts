// An edited configuration applies by itself. What looks like a slip waits until the operator approves it.
import { shellWord, TidemarkError } from "../core/errors.ts";
import type { ListedColumn, ListedTable, Waiting } from "../core/listing.ts";
import { displayName, type TableName, tableId } from "../core/schema.ts";
import type { TableSettings } from "../core/settings.ts";
import type { HoldReason, RegisteredColumn, RegisteredTable } from "../log/registry.ts";
import { isSameObject } from "./folders.ts";
import { isKeyColumn } from "./including.ts";
import { findColumns, foldCase } from "./table-names.ts";

/** What the operator has just approved. The registry holds what was approved before. */
export type Approval = (table: TableName, waiting: Waiting) => boolean;

export interface Candidate {
  listed: ListedTable;
  settings: TableSettings;
  /** Absent for a new table. */
  before?: RegisteredTable;
  /** The operator has seen the table: an entry names it exactly, or it was there at the source's first sync. */
  isExpected: boolean;
  /** Whether an entry of its own hides a column, even one that it lacks. */
  isMeantToHide: boolean;
  /** For a table that has just been renamed: its settings if it had the entries for its old name too. */
  underBothNames?: TableSettings;
}

/** What the other tables of the source hide, and with which keys. */
export interface Elsewhere {
  hiddenNames: string[];
  hashKeyIds: string[];
}

export interface Consent extends Pick<RegisteredTable, "hashKeyId"> {
  columns: RegisteredColumn[];
  waiting: Waiting[];
  /** Set when the whole table waits. */
  error?: TidemarkError;
}

export function consentFor(candidate: Candidate, elsewhere: Elsewhere, isApproved: Approval): Consent {
  const { listed, settings, before } = candidate;
  const columns = judgeColumns(candidate, elsewhere.hiddenNames, isApproved);
  const waiting = columns.flatMap(({ name, heldBack, isInLake }) =>
    heldBack ? holding(name, heldBack, isInLake) : [],
  );
  const needed = [...(settings.key ?? []), settings.column, ...(listed.columns ?? []).map((it) => it.isKey && it.name)];
  const obstacles = waiting.filter(({ column }) => needed.includes(column));

  // History that is hashed with a mistaken key cannot be mended, so a table's first key must be the source's too.
  const keysInUse = before?.hashKeyId ? [before.hashKeyId] : elsewhere.hashKeyIds;
  const isOtherKey = settings.hashKeyId && keysInUse.length > 0 && !keysInUse.includes(settings.hashKeyId);
  const waitsForKey = isOtherKey && !isApproved(listed.name, otherKey);
  if (waitsForKey) for (const list of [waiting, obstacles]) list.unshift(otherKey);
  return {
    columns,
    hashKeyId: (waitsForKey ? undefined : settings.hashKeyId) ?? before?.hashKeyId,
    waiting,
    error: obstacles.length > 0 ? approvalNeeded(listed.name, obstacles[0]) : undefined,
  };
}

function judgeColumns(candidate: Candidate, hiddenElsewhere: string[], isApproved: Approval): RegisteredColumn[] {
  const { listed, settings, before, isExpected, isMeantToHide, underBothNames = settings } = candidate;
  const { columns = [] } = listed;
  const earlier = before?.columns;
  const isSame = before !== undefined && isSameObject(listed, before);
  const isRenamed = before !== undefined && foldCase(displayName(before.name)) !== foldCase(displayName(listed.name));
  const isListedAsHidden = (column: ListedColumn) => hidingOf(column, settings) ?? hidingOf(column, underBothNames);
  const hidesAny = isMeantToHide || columns.some(isListedAsHidden) || earlier?.some((column) => !isLetIn(column));
  // A view's column ids are only positions, and another object's mean nothing.
  const byId = new Map(isSame && !listed.isView ? earlier?.map((column) => [column.id, column]) : []);
  const byName = new Map(earlier?.map((column) => [column.name, column]));

  function asBefore({ id, name }: ListedColumn): RegisteredColumn | undefined {
    return byId.get(id) ?? byName.get(name) ?? byName.get(findColumns(name, [...byName.keys()])[0]);
  }
  function reasonToHold(column: ListedColumn, withheld: ListedColumn[]): HoldReason | undefined {
    const old = asBefore(column);
    if (old?.heldBack && old.heldBack !== "computed-column") return old.heldBack;
    // Under the same names, only an edit can have ended its hiding.
    if (old?.hidden && (isRenamed || foldCase(old.name) !== foldCase(column.name))) return "renamed";
    // It, or its table, lost its name just as the file began to hide it.
    if (isListedAsHidden(column) || (old && isAbsent(old, underBothNames))) return "renamed";
    const inputs = withheld.filter((input) => input !== column && isComputedFrom(column, input));
    // One that was let in beside the same hidden columns has been approved.
    const hasNewInput = !old || old.heldBack || inputs.some((input) => isLetIn(asBefore(input)));
    if (inputs.length > 0 && hasNewInput) return "computed-column";
    if (old) return undefined;
    // What `include` lets in has been asked for by name.
    if (earlier && hidesAny && !settings.include) return "new-column";
    const isNewTable = before ? earlier && !isSame : !isExpected;
    const isSuspect = isNewTable && hiddenElsewhere.some((text) => findColumns(text, [column.name]).length > 0);
    return isSuspect ? "hidden-elsewhere" : undefined;
  }
  function judge(column: ListedColumn, withheld: ListedColumn[]): RegisteredColumn {
    const { id, name } = column;
    const hidden = hidingOf(column, settings);
    const reason = hidden ? undefined : reasonToHold(column, withheld);
    const old = asBefore(column);
    const isInLake = isLetIn(old) || old?.isInLake;
    const waits = reason && !isApproved(listed.name, holding(name, reason, isInLake));
    const isKey = (settings.include && isKeyColumn(column, settings)) || undefined;
    return waits ? { id, name, heldBack: reason, isInLake } : { id, name, hidden, isKey };
  }

  // No computed column can read another, so the stored ones are judged first.
  const withheld = columns.filter((column) => !column.computed && !isLetIn(judge(column, [])));
  return columns.map((column) => judge(column, withheld));
}

function hidingOf({ name }: ListedColumn, { exclude, hash }: TableSettings): RegisteredColumn["hidden"] {
  return exclude.includes(name) ? "excluded" : hash.includes(name) ? "hashed" : undefined;
}

function isAbsent({ name }: RegisteredColumn, { absent = [] }: TableSettings): boolean {
  return absent.some((hidden) => foldCase(hidden.name) === foldCase(name));
}

function isLetIn(column?: RegisteredColumn): boolean {
  return column !== undefined && !column.hidden && !column.heldBack;
}

/** A definition that the login cannot see may read any column. */
function isComputedFrom({ computed }: ListedColumn, input: ListedColumn): boolean {
  if (computed?.definition === undefined) return computed !== undefined;
  const names = computed.definition.match(/'(?:[^']|'')*'|\[(?:[^\]]|\]\])*\]|"(?:[^"]|"")*"|[\p{L}\p{M}\p{N}_@#$]+/gu);
  return (names ?? []).some((name) => findColumns(name, [input.name]).length > 0);
}

const explanations: Record<HoldReason, string> = {
  "new-column": "it is new, in a table that hides columns",
  "hidden-elsewhere": "its table is new, and a column of that name is hidden elsewhere in the source",
  "computed-column": "it may be computed from a hidden column",
  renamed: "it was hidden until it, or its table, was renamed",
};

function holding(column: string, reason: HoldReason, isInLake?: boolean): Waiting {
  const past = isInLake ? ` The lake still holds its earlier values. Exclude ${column} to remove them.` : "";
  return { reason, column, message: `The column ${column} is held back, because ${explanations[reason]}.${past}` };
}

const otherKey: Waiting = {
  reason: "hash-key",
  message: "TIDEMARK_HASH_KEY is not the key that the lake's hashes were made with. A new key erases the old hashes.",
};

/** Stops a whole table or source, and leaves what the registry says of it as it is. */
export interface Slip {
  waiting: Waiting;
  error: TidemarkError;
}

/** Without `columns`, it is the filter that would change. */
export function olderConfiguration(table: TableName, columns: string[]): Slip {
  const name = displayName(table);
  const message =
    columns.length > 0
      ? `This configuration would let ${columns.join(", ")} in, but its file is older than their hiding.`
      : "This configuration would let other rows in, but its file is older than the table's filter.";
  return {
    waiting: { reason: "older-configuration", message },
    error: new TidemarkError("APPROVAL_NEEDED", {
      message: `${name} waits. ${message}`,
      remedy: `Restart with the present file. To let them in, save this file again, or run \`tidemark approve ${shellWord(tableId(table))}\`.`,
    }),
  };
}

export function lostFilter(table: TableName, former: TableName): Slip {
  const name = displayName(table);
  const message = `As ${displayName(former)} it had a filter, which does not apply to its new name.`;
  return {
    waiting: { reason: "lost-filter", message },
    error: new TidemarkError("APPROVAL_NEEDED", {
      message: `${name} waits. ${message}`,
      remedy: `Give ${name} the same \`where\`. To let other rows in, run \`tidemark approve ${shellWord(tableId(table))}\`.`,
    }),
  };
}

export function wasLeftOut(table: TableName, former: TableName): Slip {
  const name = displayName(table);
  const message = `It looks like ${displayName(former)}, which is left out, under another name.`;
  return {
    waiting: { reason: "left-out", message },
    error: new TidemarkError("APPROVAL_NEEDED", {
      message: `${name} waits. ${message}`,
      remedy: `Leave it out with \`${name}: false\`. To let it in, run \`tidemark approve ${shellWord(tableId(table))}\`.`,
    }),
  };
}

function approvalNeeded(table: TableName, { column, message }: Waiting): TidemarkError {
  const approve = `run \`tidemark approve ${shellWord(tableId(table))}\`.`;
  return new TidemarkError("APPROVAL_NEEDED", {
    message: `${displayName(table)} waits. ${message}${column ? " The table cannot be synced without it." : ""}`,
    remedy: column
      ? `Leave the table out with false. To let the column in, ${approve}`
      : `Set the earlier key again. To change the key, ${approve}`,
  });
}
