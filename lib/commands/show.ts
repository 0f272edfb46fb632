import { parseTablePattern } from "../config/table-names.ts";
import { TidemarkError } from "../core/errors.ts";
import type { TableSchema } from "../core/schema.ts";
import { parseTime, wholeUnits } from "../core/typed-time.ts";
import { openLatest } from "../destinations/delta/log/snapshot.ts";
import { totalLiveRows } from "../destinations/delta/protocol/table.ts";
import { isFileFault } from "../destinations/delta/stage.ts";
import { beingRewritten } from "../engine/plan/rewrite.ts";
import { notLoaded } from "../engine/plan.ts";
import { ChangeStream, type StreamEntry } from "../log/change-stream.ts";
import { hasDeltaTable, isBeingRewritten, type Manifest } from "../log/manifest.ts";
import { discoverSources } from "../log/summary.ts";
import type { TableLake } from "../log/table-lake.ts";
import { keyedRows, latestChanges } from "../show/change-rows.ts";
import { type History, openHistory, rowsAt, versionsOfKey } from "../show/history-rows.ts";
import type { Wanted } from "../show/lowest-rows.ts";
import { earliestEntry, entryAt, readAtMs, schemaLeftOf } from "../show/past.ts";
import { publishedIn, versionUpTo } from "../show/published.ts";
import { instantText, type ShownRow, shownNames } from "../show/shown-rows.ts";
import { parseKey } from "../show/typed-key.ts";
import type { App } from "./app.ts";
import { headOf, lakeTable } from "./tables.ts";

export type { ShownRow };

export interface Shown {
  table: string;
  /** The time that was asked for, in UTC. */
  asOf?: string;
  /** When the source was read for these rows, unless a history table has later reads too. */
  readAt?: string;
  columns: string[];
  /** Those with the lowest keys, or the one key's. Of a CDC table without a key, its last changes, each with its `_op`. */
  rows: ShownRow[];
  /** They are just any rows, of a table with no key in mode compare. */
  isUnordered?: true;
  /** Of the whole table, where that is known without counting. */
  totalRows?: number;
  /** With a key and a history table: oldest first. */
  versions?: ShownRow[];
  /** Where the history table is behind the change files, or has been turned off: how far it goes. */
  versionsUntil?: string;
}

type Rows = Pick<Shown, "columns" | "rows" | "totalRows" | "readAt" | "isUnordered">;

/** A table's part of the lake, and what is asked of it. */
interface Question {
  name: string;
  lake: TableLake;
  head: Manifest;
  changes: ChangeStream;
  /** Each is `COLUMN=VALUE`. */
  key: string[];
}

export const shownRowsLimit = 10;

/** Reads the lake alone, and writes nothing. */
export async function show(app: App, selector: string, options: { key?: string[]; asOf?: string }): Promise<Shown> {
  const { key = [] } = options;
  const micros = options.asOf === undefined ? undefined : parseAsOf(options.asOf);
  if (!parseTablePattern(selector).isExact) {
    throw new TidemarkError("BAD_USAGE", { message: "show takes no pattern.", remedy: "Name one table." });
  }
  if (app.sources.length === 0 && (await discoverSources(app.lake.store)).length === 0) {
    throw new TidemarkError("UNKNOWN_TABLE", { message: "The lake has no tables.", remedy: "Check TIDEMARK_LAKE." });
  }
  const table = await lakeTable(app, selector);
  const { name, lake } = table;
  const head = await headOf(table);
  if (!head?.state.publishThrough) throw TidemarkError.from(notLoaded(name));
  if (isBeingRewritten(head.state)) throw TidemarkError.from(beingRewritten(head.state));

  const question = { name, lake, head, changes: new ChangeStream(lake, head), key };
  const needsHistory = key.length > 0 || micros !== undefined;
  const history = needsHistory ? await openHistory(lake, question.changes, hiddenAt(head)) : undefined;
  const [rows, versions] = await Promise.all([
    micros === undefined ? rowsOf(question) : rowsAsOf(question, micros, history),
    history && versionsIn(question, history),
  ]);
  return { table: name, asOf: micros === undefined ? undefined : instantText(micros), ...rows, ...versions };
}

function parseAsOf(text: string): bigint {
  const time = parseTime(text);
  if (time) return wholeUnits(time.ticks, 10n);
  throw new TidemarkError("BAD_USAGE", {
    message: `${text} is not a time.`,
    remedy: "Write it as 2027-03-01, 2027-03-01T12:00 or 2027-03-01T12:00:00+01:00. Without a zone it is in UTC.",
  });
}

async function rowsAsOf(question: Question, micros: bigint, history: History | undefined): Promise<Rows> {
  const { name, lake, changes } = question;
  const atMs = Number(wholeUnits(micros, 1000n));
  if (history && history.fromMs <= atMs && atMs <= history.untilMs) {
    const rows = await rowsAt(history, micros, wantedOf(question, history.schema));
    // A table that has stopped syncing must not pass its old rows off as those of a later time.
    const readAt = atMs > history.readAtMs ? new Date(history.readAtMs).toISOString() : undefined;
    return { columns: shownNames(history.columns), rows, readAt };
  }
  const earliest = await earliestEntry(lake, changes);
  if (readAtMs(earliest) <= atMs) {
    const entry = await entryAt(lake, changes, earliest, atMs);
    return { ...(await rowsOf(question, entry)), readAt: entry.readAt };
  }
  // A history table that was turned off may end before the change files begin.
  const isAfterHistory = history && history.untilMs < atMs;
  const fromMs = Math.min(readAtMs(earliest), isAfterHistory || !history ? Infinity : history.fromMs);
  const from = new Date(fromMs).toISOString();
  throw new TidemarkError("TIME_UNAVAILABLE", {
    message: `The lake does not have ${name} as of ${instantText(micros)}. The earliest ${isAfterHistory ? "later " : ""}time that it has is ${from}.`,
    remedy: `Use --as-of ${from} or later.`,
  });
}

/** As one manifest left them, or else as readers see them. */
async function rowsOf(question: Question, asked?: StreamEntry): Promise<Rows> {
  const { lake, head, changes } = question;
  // The Delta table that a table had before it lost its key is no longer kept up.
  const hasTable = hasDeltaTable(changes.last);
  const newest = hasTable ? await openLatest(lake) : undefined;
  const version = newest && asked ? await versionUpTo(lake, newest, asked.sequence) : newest;
  const published = await publishedIn(changes, version, hiddenAt(head));
  const entry = asked ?? published?.entry ?? (await changes.at(changes.through));
  const schema = await schemaLeftOf(lake, head, entry);
  const wanted = wantedOf(question, schema);
  const table = { lake, changes, entry, schema };
  const columns = shownNames(schema.columns);
  if (entry.generation.isReplacedWhole) {
    const rows = (await latestChanges(table, wanted.limit)).map(({ _op, ...row }) => row);
    const totalRows =
      published?.entry.sequence === entry.sequence ? totalLiveRows(published.snapshot.files) : undefined;
    return { columns, rows, totalRows, isUnordered: true };
  }
  if (schema.key.length === 0) return { columns: [...columns, "_op"], rows: await latestChanges(table, wanted.limit) };

  const base = published && published.entry.sequence >= entry.startsOverAt ? published : undefined;
  const rows = await keyedRows(table, wanted, base).catch((error) => {
    // An older version's files may have been vacuumed. The change files have the same rows.
    if (base && version !== newest && isFileFault(error)) return keyedRows(table, wanted);
    throw error;
  });
  return {
    columns,
    rows,
    totalRows: base?.entry.sequence === entry.sequence ? totalLiveRows(base.snapshot.files) : undefined,
  };
}

async function versionsIn(question: Question, history: History): Promise<Pick<Shown, "versions" | "versionsUntil">> {
  const { key } = wantedOf(question, history.schema);
  if (!key) return {};
  const versionsUntil = Number.isFinite(history.untilMs) ? new Date(history.untilMs).toISOString() : undefined;
  return { versions: await versionsOfKey(history, key), versionsUntil };
}

function wantedOf({ name, key }: Question, schema: TableSchema): Wanted {
  if (key.length === 0) return { limit: shownRowsLimit };
  if (schema.key.length > 0) return { key: parseKey(name, schema, key), limit: 1 };
  throw new TidemarkError("BAD_USAGE", {
    message: `${name} has no key.`,
    remedy: "Leave --key out.",
  });
}

/** A table that was made from earlier manifests than this holds values that have been hidden since. */
function hiddenAt({ state }: Manifest): number {
  return state.rewrite?.sequence ?? 0;
}
