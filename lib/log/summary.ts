import pLimit, { type LimitFunction } from "p-limit";
import { mapAtOnce } from "../core/at-once.ts";
import type { ErrorReport } from "../core/errors.ts";
import type { Waiting } from "../core/listing.ts";
import { type TableName, tableId } from "../core/schema.ts";
import type { Bookmark, Position } from "../core/source.ts";
import type { Store } from "../core/store.ts";
import type { VerificationResult } from "./findings.ts";
import { lakeFormat, type Manifest, type ReloadReason, type TableState } from "./manifest.ts";
import {
  folderName,
  manifestPath,
  manifestPathPattern,
  manifestsFolder,
  summaryIn,
  summaryPath,
  tableFolder,
} from "./paths.ts";
import type { Registry } from "./registry.ts";
import { seal, unseal } from "./sealed-json.ts";
import type { SyncPointNote } from "./sync-points.ts";
import { upgradeSummary } from "./upgrade.ts";

/** What the last run found for a table. It saves work and informs `status`; losing it loses no data. */
export interface TableSummary {
  table: TableName;
  folder: string;
  /** The newest manifest that was known; 0 before the first. */
  sequence: number;
  /** The earlier manifest that holds its schema, so that both can be fetched at once. */
  schemaSequence?: number;
  checkedAtMs: number;
  /** Readers see the source as it was at this time, or newer. */
  currentAtMs?: number;
  /** How far capture trailed the source then. */
  captureLagMs?: number;
  /** How far the source's clock is ahead of ours. */
  clockOffsetMs?: number;
  retentionMs?: number;
  watermark?: Position;
  watermarkAt?: string;
  /** What the Delta table last showed. */
  publishedThrough?: number;
  deltaVersion?: number;
  rows?: number;
  /** What the history table last showed. It stays when that is switched off. */
  history?: { publishedThrough: number; rows: number };
  /** A verification that is made on every run and finds nothing leaves no manifest. */
  verifiedAtMs?: number;
  /** The last one that finished, without its keys. */
  verification?: VerificationResult;
  /** The manifest that began the newest generation that is whole. */
  loadedFrom?: number;
  /** When its load last moved on. Absent once readers have the load's rows. */
  progressAtMs?: number;
  filesCheckedAtMs?: number;
  /** For each command, since when its runs have ended before they came to the table. */
  leftSinceMs?: Partial<Record<"sync" | "verify" | "maintain", number>>;
  notes?: string[];
  waiting?: Waiting[];
  error?: ErrorReport;
  /** Present when nothing was left to do. */
  idle?: Idle;
  /** How long its schedule lets it go without a sync. */
  intervalMs?: number;
  /** It is not due before then, as long as its settings have this fingerprint. */
  nextSync?: { atMs: number; fingerprint: string };
  postponed?: Postponed;
}

/** Heavy work that waits for the source's hours. Unless it is a verification, the table takes no changes meanwhile. */
export interface Postponed {
  work: "load" | "reload" | "rewrite" | "verify";
  reason?: ReloadReason;
  detail?: string;
  /** In UTC, by the source's clock. */
  until: string;
}

/** A tick may skip the table while the source reports no change since the bookmark and the rest still holds. */
export interface Idle {
  bookmark: Bookmark;
  /** Of the table's schema, identity and configuration. */
  fingerprint: string;
  /** By the source's clock: when a quiet table next needs attention. */
  dueAtMs?: number;
  headReadAtMs: number;
}

/** By `tableId`. With the copy of the registry, which may be out of date, a cold start need not fetch that. */
export type Summary = Map<string, TableSummary> &
  Copies & {
    /** How often this process had written the file when it read this. */
    writesBefore?: number;
  };

interface Copies {
  registry?: Registry;
  /** By mode. */
  syncPoints?: Record<string, SyncPointNote | undefined>;
  /** Why the last sync could not read the source at all. It shows even while the lake has no table. */
  failure?: { at: string; error: ErrorReport };
}

/** This process's writes of one summary. A tick and its workers would otherwise undo each other's. */
interface Writes {
  inTurn: LimitFunction;
  count: number;
}

const writesByStore = new WeakMap<Store, Map<string, Writes>>();

function writesOf(store: Store, source: string): Writes {
  const bySource = writesByStore.get(store) ?? new Map<string, Writes>();
  const writes = bySource.get(source) ?? { inTurn: pLimit(1), count: 0 };
  writesByStore.set(store, bySource.set(source, writes));
  return writes;
}

/** A summary that is lost starts again from the manifests, so that no table is forgotten. */
export async function readSummary(store: Store, source: string): Promise<Summary> {
  const writesBefore = writesOf(store, source).count;
  const content = await store.read(summaryPath(source));
  const stored = content && unseal<{ format: number; tables: TableSummary[] } & Copies>(content);
  const usable = stored && stored.format <= lakeFormat ? stored : undefined;
  const tables = usable
    ? upgradeSummary(usable.format, usable.tables)
    : (await discoverTables(store, manifestsFolder(folderName(source)))).map(({ table, folder, sequence }) => ({
        table,
        folder,
        sequence,
        checkedAtMs: 0,
      }));
  // Before there was a registry, a table's name gave its folder.
  const entries = tables.map((entry) => ({ ...entry, folder: entry.folder ?? tableFolder(entry.table) }));
  const copies = { registry: usable?.registry, syncPoints: usable?.syncPoints, failure: usable?.failure };
  return Object.assign(new Map(entries.map((entry) => [tableId(entry.table), entry])), copies, { writesBefore });
}

export interface SummaryUpdate extends Copies {
  /** Drops the tables that are no longer synced. */
  keep?(entry: TableSummary): boolean;
  /** Saves reading the file, unless this process has written it since. */
  current?: Summary;
}

/** Merges into the file as it is now, since other workers write it too. */
export async function updateSummary(
  store: Store,
  source: string,
  entries: TableSummary[],
  changes: SummaryUpdate = {},
): Promise<void> {
  const writes = writesOf(store, source);
  await writes.inTurn(async () => {
    const { current } = changes;
    const summary = current?.writesBefore === writes.count ? current : await readSummary(store, source);
    const content = { format: lakeFormat, source, ...merged(summary, entries, changes) };
    await store.overwrite(summaryPath(source), seal(content)).finally(() => writes.count++);
  });
}

function merged(
  summary: Summary,
  entries: TableSummary[],
  changes: SummaryUpdate,
): Copies & { tables: TableSummary[] } {
  const { keep, registry, syncPoints: notes } = changes;
  for (const entry of entries) {
    const id = tableId(entry.table);
    const other = summary.get(id);
    const isOutdated =
      other?.folder === entry.folder && other.sequence > entry.sequence && other.checkedAtMs >= entry.checkedAtMs;
    // A sync that began before a verification ended knows nothing of it.
    const isOtherNewer =
      other?.folder === entry.folder && (other.verification?.at ?? "") > (entry.verification?.at ?? "");
    const { verification } = isOtherNewer ? other : entry;
    summary.set(id, { ...(isOutdated ? other : entry), verification });
  }
  const tables = [...summary.values()].filter((entry) => keep?.(entry) ?? true);
  const copy = (registry?.sequence ?? 0) > (summary.registry?.sequence ?? 0) ? registry : summary.registry;
  const syncPoints = { ...summary.syncPoints, ...notes };
  const { failure } = "failure" in changes ? changes : summary;
  return { tables, registry: copy, syncPoints, failure };
}

/** The folders of sources other than these. A folder with no summary may be anyone's, and does not count. */
export async function otherSourceFolders(store: Store, sources: string[]): Promise<string[]> {
  const own = new Set(sources.map(folderName));
  const others = (await store.topFolders()).filter((folder) => /^\w+$/.test(folder) && !own.has(folder));
  const summaries = await mapAtOnce(others, (folder) => store.read(summaryIn(folder)));
  return others.filter((_, index) => summaries[index] && !isOnlyFailure(unseal<Stored>(summaries[index])));
}

type Stored = { source?: string; tables?: TableSummary[] } & Copies;

/** As a mistyped database leaves it. */
function isOnlyFailure(stored?: Stored): boolean {
  return stored?.failure !== undefined && !stored.registry?.sequence && !stored.tables?.length;
}

/** The sources that have tables in the lake, or else those that have only failed. Only one whose summary does not say so has its manifests listed. */
export async function discoverSources(store: Store): Promise<string[]> {
  const folders = (await store.topFolders()).filter((folder) => /^\w+$/.test(folder)).sort();
  const failed: string[] = [];
  const names = await mapAtOnce(folders, async (folder) => {
    const content = await store.read(summaryIn(folder));
    const { source, tables, failure } = (content && unseal<Stored>(content)) ?? {};
    if (source && failure) failed.push(source);
    if (source && folderName(source) === folder && tables?.some(({ sequence }) => sequence > 0)) return [source];
    return (await discoverTables(store, manifestsFolder(folder))).map(({ source }) => source);
  });
  return names.flat().length > 0 ? [...new Set(names.flat())] : failed.sort();
}

/** The tables below a folder, each with its highest manifest number. The name is the one that it was first loaded under. */
export async function discoverTables(
  store: Store,
  folder: string,
): Promise<(Pick<TableState, "source" | "table"> & { folder: string; sequence: number })[]> {
  const highest = new Map<string, number>();
  for await (const { path } of store.list(folder)) {
    const [, manifests, sequence] = manifestPathPattern.exec(path) ?? [];
    if (manifests) highest.set(manifests, Math.max(highest.get(manifests) ?? 0, Number(sequence)));
  }
  const tables = await mapAtOnce([...highest].sort(), async ([manifests, sequence]) => {
    const content = await store.read(manifestPath({ manifests }, 1));
    const state = content && unseal<Manifest>(content)?.state;
    const folder = manifests.split("/").slice(2).join("/");
    return state ? [{ source: state.source, table: state.table, folder, sequence }] : [];
  });
  return tables.flat();
}
