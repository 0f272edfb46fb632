import { scryptSync } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { TidemarkError } from "../core/errors.ts";
import type { ListRequest } from "../core/listing.ts";
import { type TableName, tableId } from "../core/schema.ts";
import type { LakeSettings, TableSettings } from "../core/settings.ts";
import { type ConnectionSettings, parseConnectionString } from "../sqlserver/wire/connection-string.ts";
import { configurationError, type SourceEntry, sourceDefaults } from "./entries.ts";
import { isLeftOut, type LakeTables, leftOutNames, settingsWithoutCatalog, tablesToDescribe } from "./matches.ts";
import { type FileTimes, type Resolved, type ResolveRequest, resolveTables } from "./resolve.ts";

export type Environment = Record<string, string | undefined>;

export interface Configuration {
  sources: SourceConfiguration[];
  hashKey?: string;
}

export interface SourceConfiguration {
  /** Its folder in the lake. */
  name: string;
  maxConnections: number;
  isFromFile: boolean;
  /** The names of all the sources in its file. */
  fileSources: string[];
  /** Set when the file leaves every table out, which only `remove` has a use for. */
  nothingChosen?: TidemarkError;
  /** Reads the setting only when called, because `status` and a rebuild need no source. */
  connection(): ConnectionSettings;
  /** The setting that `notify` names. Its value is a secret. */
  notify?(): { name: string; value?: string };
  /** What to ask the source for. */
  listRequest(lake: LakeTables): ListRequest;
  /** The chosen tables. It throws where a mistake could affect any of them. */
  resolve(request: ResolveRequest): Promise<Resolved>;
  leavesOut(table: TableName): boolean;
  lakeSettings(table: TableName): LakeSettings;
}

const asItIs: LakeSettings = { deletionVectors: undefined, changeFeed: undefined };

export const defaultFileName = "tidemark.yaml";

export async function loadConfiguration(env: Environment, cwd: string): Promise<Configuration> {
  const file = await findFile(env, cwd);
  if (!file) {
    if (!env.TIDEMARK_SQL?.trim()) return { sources: [] };
    return { sources: [defaultSource(readConnection(env, sourceDefaults.connection).database, env)] };
  }

  const { parseConfigurationFile } = await import("./parse-file.ts");
  const entries = parseConfigurationFile(file.name, file.content);
  const hashKey = readHashKey(env, entries);
  const hashKeyId = hashKey && identifyKey(hashKey);
  const withKeyId = (settings: TableSettings): TableSettings =>
    settings.hash.length > 0 || settings.absent?.some(({ isHashed }) => isHashed)
      ? { ...settings, hashKeyId }
      : settings;
  const fileSources = entries.map(({ name }) => name);
  const sources = entries.map((entry) => ({ ...configuredSource(entry, env, withKeyId, file), fileSources }));
  return { sources, hashKey };
}

/** Changes with every edit of the file, even of its date alone, and when it comes or goes. */
export async function configurationStamp(env: Environment, cwd: string): Promise<string> {
  const file = await findFile(env, cwd);
  return file ? `${(await stat(resolve(cwd, file.name))).mtimeMs} ${Buffer.from(file.content).toString("base64")}` : "";
}

/** A source that no file describes: every table that has Change Tracking on. */
export function defaultSource(name: string, env: Environment = {}): SourceConfiguration {
  const keepingProfile = (settings: TableSettings): TableSettings => ({ ...settings, ...asItIs });
  return { ...configuredSource({ name, ...sourceDefaults }, env, keepingProfile), isFromFile: false };
}

function configuredSource(
  entry: SourceEntry,
  env: Environment,
  complete: (settings: TableSettings) => TableSettings,
  times: FileTimes = { editedAtMs: 0, readAtMs: 0 },
): SourceConfiguration {
  const { notify, heavyWork } = entry;
  const shared = (settings: TableSettings): TableSettings => ({ ...complete(settings), heavyWork });
  return {
    name: entry.name,
    maxConnections: entry.connections,
    connection: () => readConnection(env, entry.connection),
    notify: notify === undefined ? undefined : () => ({ name: notify, value: env[notify] }),
    isFromFile: true,
    fileSources: [],
    nothingChosen: entry.nothingChosen,
    listRequest: (lake) => ({
      expected: [
        ...new Map(
          [...lake.known, ...leftOutNames(entry.tables, lake.registry)].map((it) => [tableId(it), it]),
        ).values(),
      ],
      needsColumns: (tables) => tablesToDescribe(entry.tables, tables, lake),
    }),
    resolve: (request) => resolveTables(entry.tables, request, shared, times),
    leavesOut: (table) => isLeftOut(entry.tables, table),
    lakeSettings(table) {
      // The defaults would change the profile and the feed that its entry gave it.
      if (isLeftOut(entry.tables, table)) return asItIs;
      const { deletionVectors, changeFeed, history, keepGenerationsMs } = complete(
        settingsWithoutCatalog(entry.tables, table),
      );
      return { deletionVectors, changeFeed, history, keepGenerationsMs };
    },
  };
}

interface ConfigurationFile extends FileTimes {
  name: string;
  content: Uint8Array;
}

async function findFile(env: Environment, cwd: string): Promise<ConfigurationFile | undefined> {
  const named = env.TIDEMARK_CONFIG?.trim();
  if (!named) await refuseLookalike(cwd);
  const name = named || defaultFileName;
  try {
    // By the clock that dates files. The date comes first, so that old content never gets the date of a later edit.
    const [readAtMs, { mtimeMs }] = [Date.now(), await stat(resolve(cwd, name))];
    return { name, content: await readFile(resolve(cwd, name)), readAtMs, editedAtMs: Math.min(mtimeMs, readAtMs) };
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (!named && !(await readdir(cwd)).includes(name)) return undefined;
    throw new TidemarkError("BAD_CONFIG", {
      message: `The configuration file ${name} cannot be read (${code}).`,
      remedy: "Set TIDEMARK_CONFIG to the path of a file that this user may read.",
      cause,
    });
  }
}

/** Going on without a file that was meant to be read would sync the columns that it excludes. */
export async function refuseLookalike(cwd: string): Promise<void> {
  const names = await readdir(cwd);
  const lookalike = names.find((name) => /^\.?tidemark\.ya?ml(\.txt)?$/i.test(name));
  if (!lookalike || names.includes(defaultFileName)) return;
  throw new TidemarkError("BAD_CONFIG", {
    message: `There is a file named ${lookalike}, but the configuration is read from ${defaultFileName}.`,
    remedy: `Rename it to ${defaultFileName}, or set TIDEMARK_CONFIG to ${lookalike}.`,
  });
}

function readConnection(env: Environment, settingName: string): ConnectionSettings {
  const text = env[settingName];
  if (text?.trim()) return parseConnectionString(text, settingName);
  throw new TidemarkError("BAD_SETTING", {
    message: `${settingName} is not set.`,
    remedy: `Set ${settingName} to the database's connection string, as the Azure portal shows it.`,
  });
}

function readHashKey(env: Environment, sources: SourceEntry[]): string | undefined {
  const hashed = sources.flatMap((source) => source.tables).flatMap((table) => table.hash);
  if (hashed.length === 0) return undefined;
  const key = env.TIDEMARK_HASH_KEY?.trim();
  if (!key) {
    const remedy = "Set TIDEMARK_HASH_KEY to a long random secret, such as the output of `openssl rand -hex 32`.";
    throw configurationError(hashed[0], "hash needs the setting TIDEMARK_HASH_KEY, which is not set.", remedy);
  }
  // Azure passes on a reference that it could not resolve as the value, and that text is no secret.
  if (/^@Microsoft\.(KeyVault|AppConfiguration)\(/i.test(key)) {
    throw new TidemarkError("BAD_SETTING", {
      message: "TIDEMARK_HASH_KEY holds a reference that Azure has not resolved.",
      remedy: "Check that the secret exists and that the app's identity may read it.",
    });
  }
  return key;
}

/** The id is stored in the lake, so it comes from a function that makes each guess at the key slow. */
function identifyKey(key: string): string {
  return scryptSync(key, "tidemark hash key id", 8).toString("hex");
}
