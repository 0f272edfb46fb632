import { findTables, parseTablePattern } from "../config/table-names.ts";
import { mapAtOnce } from "../core/at-once.ts";
import { type Budget, type Claims, unlimited } from "../core/budget.ts";
import { asTidemarkError, type ErrorReport, hasCode, invariant, shellWord, TidemarkError } from "../core/errors.ts";
import { keyColumns } from "../core/schema.ts";
import type { ErasureRequest } from "../engine/plan/types.ts";
import { notLoaded } from "../engine/plan.ts";
import { runTable } from "../engine/run.ts";
import { type Erasure, readErasures, readFindings } from "../log/erasures.ts";
import { awaitsPurge } from "../log/manifest.ts";
import { parseKeyRow, typedColumns } from "../show/typed-key.ts";
import { RowShape } from "../verify/row-prints.ts";
import { type App, requireSources } from "./app.ts";
import { olderJobs, olderLakes } from "./older-folders.ts";
import { readRecords } from "./registration.ts";
import { noteRun } from "./summary-entry.ts";
import { selectSources, theOnly } from "./table-selection.ts";
import { headOf, jobOf, registeredTable, runOn, sourceTables, type Table } from "./tables.ts";

/** Gives each key as a `COLUMN=VALUE` for each of these columns, which have a name in the source and one in the lake. */
export type TypedKeys = (columns: { name: string; lakeName: string }[]) => string[][];

export interface PreparedErasure {
  table: Table;
  request: ErasureRequest;
  /** The table is gone or left out. So the keys' last rows go too, and no sync carries the erasure out. */
  isUnsynced: boolean;
  /** Such a table was left in the middle of a load or a window, from which no Delta table can be made. */
  losesDeltaTables: boolean;
}

/** It holds no key and no value, so it can be kept and passed on. */
export interface Receipt {
  table: string;
  outcome: "erased" | "unfinished";
  erasure: string;
  /** By the source's clock, or for a table that is not synced by this process's. Every version that had ended by then goes. */
  at: string;
  keys: number;
  /** How many of them the source had a row for, which stays. */
  keysInSource: number;
  /** These three are of the change files, and absent until it has finished. */
  rowsErased?: number;
  filesRewritten?: number;
  /** The keys that no change file has ever held, by their places in the request, from 1. */
  notFound?: number[];
  /** The generations that lack a column of the key, so that they could not be searched. */
  notSearched?: number[];
}

/** Finds the table and reads the keys, all or none. It erases nothing. */
export async function prepareErasure(app: App, selector: string, typed: TypedKeys): Promise<PreparedErasure> {
  if (!parseTablePattern(selector).isExact) {
    throw new TidemarkError("BAD_USAGE", { message: "erase takes no pattern.", remedy: "Name one table." });
  }
  const table = await tableToErase(app, selector);
  const { name } = table;
  const { state } = (await headOf(table)) ?? {};
  if (!state) throw table.survey?.error ?? TidemarkError.from(notLoaded(name));
  const { schema } = state;
  if (schema.key.length === 0) {
    throw new TidemarkError("NO_KEY", {
      message: `${name} has no key, so nothing tells whose rows it holds.`,
      remedy: `Name unique columns with \`key\` and sync, or give up its history with \`tidemark replay ${shellWord(name)} --reload --purge\`.`,
    });
  }
  const shape = new RowShape(schema, 0);
  const assignments = typed(typedColumns(schema));
  const keys = assignments.map((key, index) => {
    try {
      const batch = parseKeyRow(name, schema, key);
      return { batch, texts: shape.keyTexts(batch)[0] };
    } catch (thrown) {
      const error = asTidemarkError(thrown).toJSON();
      const place = assignments.length > 1 ? `Key ${index + 1}: ` : "";
      throw TidemarkError.from({ ...error, message: place + error.message });
    }
  });
  const isUnsynced = !table.survey;
  const losesDeltaTables = isUnsynced && Boolean(state.load ?? state.window);
  return { table, request: { columns: keyColumns(schema), keys }, isUnsynced, losesDeltaTables };
}

/** One that is left out or gone has no survey. For the first the source is not asked, so it need not be there. */
async function tableToErase(app: App, selector: string): Promise<Table> {
  const [{ source, selectors = [] }] = selectSources(requireSources(app), [selector]);
  const records = await readRecords(app.lake.store, source.name);
  const registered = records.registry.tables.filter((it) => !it.continuesIn && !it.isBeingRemoved);
  const named = findTables(
    parseTablePattern(String(selectors[0])),
    registered.map(({ name }) => name),
  );
  if (named.length === 1 && source.configuration.leavesOut(named[0]))
    return registeredTable(app, { source: source.name, table: named[0] });
  const table = theOnly(await sourceTables(app, [selector]));
  const isGone = named.length === 1 && hasCode(table.survey?.error, "TABLE_MISSING");
  return isGone ? { ...table, survey: undefined } : table;
}

/** Gives the erasure's id. From then on the keys are not needed. */
export async function recordErasure(prepared: PreparedErasure, budget = unlimited): Promise<string> {
  const { table, request, isUnsynced } = prepared;
  const run = await runOn(table, { kind: isUnsynced ? "erase-in-lake" : "erase", request }, { budget });
  if (run.ending.kind === "failed") {
    const { error } = run.ending;
    const orElse = " If the table is to stay as it is, leave it out with `false` under `tables`, and erase again.";
    const isStopped = table.survey?.error ?? run.head?.state.stopped;
    throw TidemarkError.from(isStopped && !isUnsynced ? { ...error, remedy: error.remedy + orElse } : error);
  }
  const id = run.tally.erasure;
  invariant(id, "an erasure is recorded, or fails");
  for (const job of await olderJobs(await jobOf(table))) {
    const { ending } = await runTable(
      job,
      { kind: "erase-in-lake", request, id },
      { budget, head: await job.lake.log.head() },
    );
    if (ending.kind === "failed") throw TidemarkError.from(ending.error);
  }
  if (table.summary || !isUnsynced) await noteRun(table, run);
  return id;
}

/** Does for a table that is gone or left out what a sync does for the others. Gives the error, if it fails. */
export async function finishErasure(
  table: Table,
  options: { budget: Budget; claims?: Claims },
): Promise<ErrorReport | undefined> {
  const run = await runOn(table, { kind: "hide" }, options);
  if (table.summary) await noteRun(table, run);
  return run.ending.kind === "failed" ? run.ending.error : undefined;
}

/** From the lake alone. */
export async function receiptOf({ name, lake }: Table, id: string): Promise<Receipt> {
  const folders = await Promise.all(
    [lake, ...olderLakes(lake)].map(async (folder) => {
      const { state } = (await folder.log.head()) ?? {};
      const { erasures = [] } = state?.erased ? await readErasures(folder, state.erased) : {};
      const erasure: Erasure | undefined = erasures.find((each) => each.id === id);
      const isDone = !state || !awaitsPurge(state);
      // A key that an earlier erasure has found was spelled rightly, though nothing of it is left.
      const digests = new Set(erasure?.keys.flatMap((key) => key.digests));
      const related = erasures.filter(({ keys }) => keys.some((key) => digests.has(key.digests[0])));
      const all = await mapAtOnce(related, async (each) => ({ each, found: await readFindings(folder, each.id) }));
      const known = all.flatMap(({ each, found }) => found?.keys.flatMap((place) => each.keys[place].digests) ?? []);
      return { erasure, isDone, known, found: all.find(({ each }) => each === erasure)?.found };
    }),
  );
  const [{ erasure, known }] = folders;
  invariant(erasure, "a receipt is for an erasure that was recorded");
  const { at, keys, unsearchable: notSearched } = erasure;
  const asked = { erasure: id, at, keys: keys.length, keysInSource: keys.filter((key) => key.isInSource).length };
  if (!folders.every(({ isDone }) => isDone)) return { table: name, outcome: "unfinished", ...asked, notSearched };

  const findings = folders.flatMap(({ found }) => found ?? []);
  // A key that was given twice is found under only one of its places, and each folder has its own salt.
  const found = new Set([...known, ...findings.flatMap((it) => it.keys).flatMap((place) => keys[place].digests)]);
  return {
    table: name,
    outcome: "erased",
    ...asked,
    rowsErased: findings.reduce((sum, { rows }) => sum + rows, 0),
    filesRewritten: findings.reduce((sum, { files }) => sum + files, 0),
    notFound: keys.flatMap(({ digests }, place) => (digests.some((digest) => found.has(digest)) ? [] : place + 1)),
    notSearched,
  };
}
