import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Command } from "commander";
import type { App } from "../commands/app.ts";
import {
  finishErasure,
  type PreparedErasure,
  prepareErasure,
  type Receipt,
  receiptOf,
  recordErasure,
  type TypedKeys,
} from "../commands/erase.ts";
import { sync } from "../commands/sync.ts";
import { registeredTable } from "../commands/tables.ts";
import type { Budget } from "../core/budget.ts";
import { type ErrorReport, TidemarkError } from "../core/errors.ts";
import { pausedMeanwhile } from "../engine/plan.ts";
import { yes } from "./confirmed-commands.ts";
import { type Invocation, maxSecondsOption } from "./invocation.ts";
import { count, printable } from "./text.ts";

interface EraseOptions {
  key?: string[];
  keysFrom?: string[];
  yes?: boolean;
  maxSeconds?: number;
}

const collect = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function addEraseCommand(program: Command, invocation: Invocation): void {
  program
    .command("erase")
    .description("forget the past of some keys, everywhere in the lake; what the source holds now stays")
    .argument("<table>")
    .option("--key <column=value>", "once for each column of the key, and again for each further key", collect)
    .option("--keys-from <file>", "a text or CSV file with one key on each line", collect)
    .option(...yes)
    .addOption(maxSecondsOption())
    .action((table: string, options: EraseOptions) => erase(invocation, table, options));
}

async function erase(invocation: Invocation, selector: string, options: EraseOptions): Promise<void> {
  const typed = await typedKeys(options, invocation.surroundings.app?.cwd);
  const app = await invocation.app();
  const prepared = await prepareErasure(app, selector, typed);
  const { table, request, isUnsynced, losesDeltaTables } = prepared;
  if (!options.yes) {
    const keys = count(request.keys.length, "key");
    const lines = [
      isUnsynced
        ? `${table.name} is gone or left out, so it would lose every row of ${keys}. If it is synced again, it reloads.`
        : `${table.name} would lose every past version of ${keys}. What the source holds for them now stays.`,
      losesDeltaTables
        ? "Its last load or window never ended, so its Delta table and history table go altogether. Its change files stay."
        : "Its earlier Delta versions go too, and with them time travel and the change data feed up to now.",
    ];
    await invocation.confirm(lines.map(printable), "Erase this for good?");
  }
  const budget = await invocation.budget(options.maxSeconds);
  const id = await recordErasure(prepared, budget);
  const failures = await carryOut(app, prepared, budget);
  // The sync may have moved the table.
  const receipt = await receiptOf(await registeredTable(app, table.ref), id);
  const isDone = receipt.outcome === "erased";
  invocation.answer({ tables: [receipt], error: failures[0] }, describe(receipt, prepared), isDone ? [] : [receipt]);
  invocation.reportErrors(failures);
}

async function carryOut(app: App, { table, isUnsynced }: PreparedErasure, budget: Budget): Promise<ErrorReport[]> {
  if (isUnsynced) return [(await finishErasure(table, { budget })) ?? []].flat();
  const { tables, errors, notified } = await sync(app, { tables: [table.ref], budget, now: true });
  await notified;
  const failures = [...errors, ...tables].flatMap(({ error }) => error ?? []);
  return tables[0]?.outcome === "paused" ? [...failures, pausedMeanwhile(table.name)] : failures;
}

async function typedKeys({ key = [], keysFrom = [] }: EraseOptions, cwd = ""): Promise<TypedKeys> {
  if (key.length + keysFrom.length === 0) {
    const remedy = "Give --key COLUMN=VALUE, or --keys-from FILE.";
    throw new TidemarkError("BAD_USAGE", { message: "No key was given.", remedy });
  }
  const { keysInFile } = await import("./key-file.ts");
  const files = await Promise.all(keysFrom.map((path) => readKeyFile(resolve(cwd, path))));
  return (columns) => [
    ...key.flatMap((_, index) => (index % columns.length === 0 ? [key.slice(index, index + columns.length)] : [])),
    ...files.flatMap((content) => keysInFile(content, columns)),
  ];
}

function readKeyFile(path: string): Promise<Uint8Array> {
  return readFile(path).catch(({ code }) => {
    const message = `The file ${path} cannot be read (${code}).`;
    throw new TidemarkError("BAD_USAGE", { message, remedy: "Check the path after --keys-from." });
  });
}

const mostPlacesShown = 20;

function describe(receipt: Receipt, { isUnsynced }: PreparedErasure): string[] {
  const { table, outcome, erasure, at, keys, keysInSource, notFound = [], notSearched } = receipt;
  const { rowsErased = 0, filesRewritten = 0 } = receipt;
  const places = notFound.slice(0, mostPlacesShown).join(", ") + (notFound.length > mostPlacesShown ? ", …" : "");
  const next = isUnsynced ? "run this again" : "any sync goes on with it";
  const lines = [
    `${table}: the past of ${count(keys, "key")} up to ${at} is ${outcome === "erased" ? "erased" : `not yet erased; ${next}`}`,
    `  erasure ${erasure}`,
    outcome === "erased" && `  ${count(rowsErased, "row")} taken out of ${count(filesRewritten, "change file")}`,
    keysInSource > 0 && `  ${count(keysInSource, "key")} still in the source, whose present row stays`,
    notFound.length > 0 &&
      `  ${count(notFound.length, "key")} in no change file, so check the spelling of number ${places}`,
    notSearched && `  not searched, for want of the key's columns: generation ${notSearched.join(", ")}`,
  ];
  return lines.filter((line) => typeof line === "string").map(printable);
}
