// A lane's own store, Parquet and connection, and the work that it can do with them.
import { asTidemarkError, invariant, type TidemarkError } from "../core/errors.ts";
import { withReservations } from "../core/memory.ts";
import { retryingStore } from "../core/retry.ts";
import type { Source } from "../core/source.ts";
import type { Store } from "../core/store.ts";
import { systemRuntime as runtime } from "../core/system-runtime.ts";
import { extracting } from "../engine/extract.ts";
import { editing } from "../log/edits.ts";
import type { LaneWork } from "../log/lane-work.ts";
import { tableLake } from "../log/table-lake.ts";
import { openParquet } from "../parquet/parquet.ts";
import { withHashing } from "../sqlserver/hashing.ts";
import { sqlServerSource } from "../sqlserver/source.ts";
import { type Database, loadDriver, openDatabase } from "../sqlserver/wire/database.ts";
import { openStore } from "../store/open-store.ts";
import { MainThread, setup } from "../threads/jobs.ts";
import { printing } from "../verify/source-page.ts";
import type { LaneConnection, LaneSetup, ProcessCalls, WorkCalls, WorkOrder } from "./messages.ts";

const works: LaneWork<never, unknown>[] = [extracting, editing, printing];

const { lake: location, hashKey } = setup as LaneSetup;
const main = new MainThread<ProcessCalls>();
const parquet = openParquet({ inThread: true });
const databases = new Map<number, Database>();
let store: Promise<Store> | undefined;

export async function carryOut({ work: name, input, table, connection, isPastDeadline }: WorkOrder, id: number) {
  const work = works.find((known) => known.name === name);
  invariant(work, "a lane knows the work that it is given");
  parquet.warmUp();
  store ??= openStore(location, reasonFrom("checkLake")).then((opened) => retryingStore(opened, runtime));
  const lake = tableLake({ store: await store, parquet, runtime }, table.source, table.name, table.folder);
  const caller = new MainThread<WorkCalls>(id);
  const controls = {
    deadline: { passed: () => Atomics.load(isPastDeadline, 0) === 1 },
    onRows: (rows: number) => caller.tell("onRows", rows),
    onReadEnded: () => caller.tell("onReadEnded"),
  };
  let reserved = 0;
  function reserve(bytes: number): void {
    if (bytes > reserved) caller.ask("reserveMemory", bytes);
    reserved = Math.max(reserved, bytes);
  }
  const output = await withReservations(reserve, () => work.run(sourceOn(connection), lake, input as never, controls));
  return { output, intactFiles: lake.intactFiles };
}

export async function warmUp(): Promise<void> {
  parquet.warmUp();
  await loadDriver();
}

export async function disconnect(lane: number): Promise<void> {
  const database = databases.get(lane);
  databases.delete(lane);
  await database?.close();
}

function sourceOn(connection?: LaneConnection): Source {
  function database(): Database {
    invariant(connection, "work that reads the source has a connection");
    const { lane, settings, ...limits } = connection;
    const deadline = { passed: () => main.ask("isPastLoginDeadline") };
    const loginWait = { runtime, deadline, warn: (line: string) => main.tell("warn", line) };
    const options = { ...limits, maxConnections: 1, reasonToAbandon: reasonFrom("checkSource"), loginWait };
    const opened = databases.get(lane) ?? openDatabase(settings, options);
    databases.set(lane, opened);
    return opened;
  }
  const plain = sqlServerSource(database, async () => {});
  return hashKey ? withHashing(plain, hashKey) : plain;
}

function reasonFrom(check: "checkSource" | "checkLake"): (silentMs: number) => TidemarkError | undefined {
  return (silentMs) => {
    try {
      return void main.ask(check, silentMs);
    } catch (reason) {
      return asTidemarkError(reason);
    }
  };
}
