import { setFlagsFromString } from "node:v8";
import {
  type Configuration,
  type Environment,
  loadConfiguration,
  type SourceConfiguration,
} from "../config/configuration.ts";
import { hasCode, TidemarkError } from "../core/errors.ts";
import type { Parquet } from "../core/parquet.ts";
import { retryingSource, retryingStore } from "../core/retry.ts";
import type { Deadline, Runtime } from "../core/runtime.ts";
import type { Source } from "../core/source.ts";
import type { Store } from "../core/store.ts";
import { systemRuntime } from "../core/system-runtime.ts";
import { Lanes } from "../lanes/lanes.ts";
import type { LaneSetup, ProcessCalls } from "../lanes/messages.ts";
import { Held } from "../log/held.ts";
import { type OnLane, rowsWorthAThread } from "../log/lane-work.ts";
import type { Lake } from "../log/table-lake.ts";
import { openParquet } from "../parquet/parquet.ts";
import { withHashing } from "../sqlserver/hashing.ts";
import { sqlServerSource } from "../sqlserver/source.ts";
import { type Database, type DatabaseOptions, openDatabase } from "../sqlserver/wire/database.ts";
import type { Patience } from "../store/blob-container.ts";
import type { LakeSettings } from "../store/lake-location.ts";
import { openStore } from "../store/open-store.ts";
import { Threads } from "../threads/threads.ts";

/** The configured lake and sources. Nothing connects until it is used, and it can be kept between runs. */
export interface App {
  lake: Lake;
  sources: AppSource[];
  close(): Promise<void>;
}

export interface AppSource {
  name: string;
  configuration: SourceConfiguration;
  database(): Database;
  source: Source;
  onLane: OnLane;
  warmUpLanes(rows: number, lanes: number): void;
  /** The same source through a pool of its own, which is kept, and closes with this one. */
  share(pool: Pick<DatabaseOptions, "maxConnections" | "streamStallMs">): AppSource;
}

export interface AppOptions {
  cwd?: string;
  /** Where the lake is when TIDEMARK_LAKE is not set. Without it, that is an error. */
  defaultLake?: string;
  /** For work that only reads the lake. It does without a configuration that cannot be loaded, as for want of the hash key. */
  onlyReadsLake?: boolean;
  runtime?: Runtime;
  store?: Store;
  parquet?: Parquet;
  connection?: Omit<DatabaseOptions, "maxConnections" | "loginWait">;
  /** The most threads, and the fewest rows that are worth one. A store, a clock or a connector of the caller's rules them out. */
  lanes?: { threads?: number; fromRows?: number };
  /** For a command, which has no requests to answer and no timer to keep while it reads. */
  isMainThreadALane?: boolean;
  /** Ends the wait for a database that is waking, and the retries of one that is down. */
  loginDeadline?: Deadline;
  reasonToAbandon?: DatabaseOptions["reasonToAbandon"];
  reasonToAbandonLake?: Patience["reasonToAbandon"];
  /** Takes the lines that tell of a wait for a database. */
  warn?(line: string): void;
}

// V8 counts the buffers that pass through against a heap that hardly grows, and would mark all of it every few
// megabytes, which takes a third of a load's CPU time. This is the most room that it ever chooses by itself.
const heapGrowth = "--heap-growing-percent=300";
const heapGrowthAfterMs = 800;

/** A sync that finds nothing to do starts sooner without them. */
export const loadDestinations = () => import("../destinations/table-destination.ts");

export async function openApp(env: Environment, options: AppOptions = {}): Promise<App> {
  // Not at once: after any flag has changed, Node compiles each of its own modules anew, in every thread.
  setTimeout(() => setFlagsFromString(heapGrowth), heapGrowthAfterMs).unref();
  const { cwd = process.cwd(), runtime = systemRuntime } = options;
  const { sources: configured, hashKey } = await loadConfiguration(env, cwd).catch((error): Configuration => {
    if (options.onlyReadsLake && hasCode(error, "BAD_CONFIG", "BAD_SETTING")) return { sources: [] };
    throw error;
  });
  const store = await openLakeStore(env, options);
  const threads = openThreads({ lake: lakeSettings(env, options), hashKey }, options);
  const parquet = options.parquet ?? openParquet({ threads });
  const sources = configured.map((configuration) => appSource(configuration, hashKey, options, threads));
  return {
    lake: { store, parquet, runtime, held: new Held() },
    sources,
    async close() {
      await Promise.all([threads.close(), parquet.close(), ...sources.map(({ source }) => source.close())]);
    },
  };
}

export async function openLakeStore(env: Environment, options: AppOptions): Promise<Store> {
  const { store, runtime = systemRuntime, reasonToAbandonLake } = options;
  return retryingStore(store ?? (await openStore(lakeSettings(env, options), reasonToAbandonLake)), runtime);
}

function lakeSettings(env: Environment, { defaultLake }: AppOptions): LakeSettings {
  return { lake: env.TIDEMARK_LAKE, storage: env.TIDEMARK_STORAGE, defaultLake };
}

function openThreads(setup: LaneSetup, options: AppOptions): Threads {
  const refuse = (reason?: TidemarkError): void => {
    if (reason) throw reason;
  };
  const calls: ProcessCalls = {
    checkSource: (silentMs) => refuse(options.reasonToAbandon?.(silentMs)),
    checkLake: (silentMs) => refuse(options.reasonToAbandonLake?.(silentMs)),
    isPastLoginDeadline: () => options.loginDeadline?.passed() ?? false,
    warn: (line) => options.warn?.(line),
  };
  return new Threads(setup, calls, options.lanes?.threads);
}

export function appSource(
  configuration: SourceConfiguration,
  hashKey?: string,
  options: AppOptions = {},
  threads?: Threads,
): AppSource {
  const { name, maxConnections } = configuration;
  const { connection, runtime = systemRuntime, loginDeadline: deadline, warn, reasonToAbandon } = options;
  let opened: Database | undefined;
  const database = (): Database => {
    opened ??= openDatabase(configuration.connection(), {
      ...connection,
      maxConnections,
      reasonToAbandon,
      loginWait: { runtime, deadline, warn },
    });
    return opened;
  };
  let shared: AppSource | undefined;
  const share: AppSource["share"] = ({ maxConnections, streamStallMs }) => {
    const pool = { ...options, connection: { streamStallMs, ...connection } };
    shared ??= appSource({ ...configuration, maxConnections }, hashKey, pool, threads);
    return shared;
  };
  const plain = sqlServerSource(database, async () => {
    await Promise.all([opened?.close(), shared?.source.close()]);
  });
  const source = retryingSource(hashKey ? withHashing(plain, hashKey) : plain, runtime, deadline);
  const canMove = !options.store && !options.parquet && !options.runtime && !connection?.connector;
  const laneConnection = () => {
    const { stallMs, streamStallMs } = connection ?? {};
    return { settings: configuration.connection(), stallMs, streamStallMs, losses: database().losses };
  };
  const lanes =
    canMove && threads && threads.most > 1
      ? new Lanes(threads, database, laneConnection, options.isMainThreadALane ? source : undefined)
      : undefined;
  const lanesFor = (rows: number) => (rows >= (options.lanes?.fromRows ?? rowsWorthAThread) ? lanes : undefined);
  const onLane: OnLane = (work, lake, input, controls) =>
    lanesFor(controls.rows)?.run(work, lake, input, controls) ?? work.run(source, lake, input, controls);
  const warmUpLanes = (rows: number, count: number) => lanesFor(rows)?.warmUp(count);
  return { name, configuration, database, share, source, onLane, warmUpLanes };
}

export function requireSources(app: App): AppSource[] {
  if (app.sources.length > 0) return app.sources;
  throw new TidemarkError("BAD_SETTING", {
    message: "TIDEMARK_SQL is not set.",
    remedy: "Set TIDEMARK_SQL to the database's connection string, as the Azure portal shows it.",
  });
}
