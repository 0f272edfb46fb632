import { createHash } from "node:crypto";
import type { TableName } from "../core/schema.ts";
import type { Position } from "../core/source.ts";
import type { Slot } from "./manifest.ts";

/** A table's folders, without a trailing slash. */
export interface TablePaths {
  changes: string;
  manifests: string;
  delta: string;
  history: string;
  /** Empty files that announce manifests, and requests for a rebuild. */
  heads: string;
  /** Progress records and other files that only save work. */
  work: string;
}

/** The folder that a table had before there was a registry, which says what it has now. */
export function tableFolder(table: TableName): string {
  return `${folderName(table.schema)}/${folderName(table.name)}`;
}

export function tablePaths(source: string, folder: string): TablePaths {
  const under = (area: string): string => [folderName(source), area, folder].join("/");
  return {
    changes: under("changes"),
    manifests: under("manifests"),
    delta: under("tables"),
    history: under("history"),
    heads: under("registry/heads"),
    work: under("work"),
  };
}

export function headPath(paths: TablePaths, sequence: number): string {
  return numbered(paths.heads, sequence, "");
}

export function summaryPath(source: string): string {
  return summaryIn(folderName(source));
}

export function summaryIn(sourceFolder: string): string {
  return `${sourceFolder}/summary.json`;
}

export function manifestsFolder(sourceFolder: string): string {
  return `${sourceFolder}/manifests`;
}

export function registryFolder(sourceFolder: string): string {
  return `${sourceFolder}/registry`;
}

export function registryPath(sourceFolder: string, sequence: number): string {
  return numbered(registryFolder(sourceFolder), sequence);
}

export function syncPointsFolder({ source, mode }: { source: string; mode: string }): string {
  return `${folderName(source)}/sync-points/${mode}`;
}

export function syncPointPath(series: { source: string; mode: string }, sequence: number): string {
  return numbered(syncPointsFolder(series), sequence);
}

/** Under `registry/heads`. No table's folder has a hyphen. */
export function syncPointHeadPath({ source, mode }: { source: string; mode: string }, sequence: number): string {
  return numbered(`${registryFolder(folderName(source))}/heads/sync-points/${mode}`, sequence, "");
}

export function latestSyncPointPath(series: { source: string; mode: string }): string {
  return `${syncPointsFolder(series)}/latest.json`;
}

export function deliveredPath(series: { source: string; mode: string }): string {
  return `${syncPointsFolder(series)}/delivered.json`;
}

export const manifestPathPattern = /^(\w+\/manifests\/\w+\/\w+)\/(\d{20})\.json$/;

export function manifestPath(paths: Pick<TablePaths, "manifests">, sequence: number): string {
  return numbered(paths.manifests, sequence);
}

function numbered(folder: string, sequence: number, extension = ".json"): string {
  return `${folder}/${String(sequence).padStart(20, "0")}${extension}`;
}

/** What a change file's name says of the commit that it was written for. */
export interface FilePurpose {
  generation: number;
  slot: Slot;
  /** The manifest that began the table's newest rewrite, if it has had one. */
  rewrite?: number;
}

/** Relative to the table's `changes` folder. */
export function changeFileName(file: FilePurpose & { version: Position; attempt: string }): string {
  const { generation, version, slot, rewrite, attempt } = file;
  const name = `${slot.kind}-${String(slot.number).padStart(8, "0")}-${rewrite ? `r${rewrite}-` : ""}${attempt}`;
  return `sync_generation=${generation}/sync_version=${version}/${name}.parquet`;
}

const changeFilePattern =
  /^sync_generation=(\d+)\/sync_version=[^/]+\/(range|batch)-(\d+)-(?:r(\d+)-)?[\w-]+\.parquet$/;

export function parseChangeFileName(name: string): FilePurpose | undefined {
  const match = changeFilePattern.exec(name);
  if (!match) return undefined;
  const slot = { kind: match[2] as Slot["kind"], number: Number(match[3]) };
  return { generation: Number(match[1]), slot, rewrite: match[4] ? Number(match[4]) : undefined };
}

/** A name that every store, Fabric and Spark take. An altered one gains a hash, so two names never merge. */
export function folderName(name: string): string {
  return spelledFolderName(name, name);
}

/** The readable part comes from `spelling`, which may have in Latin letters what it would otherwise lose. */
export function spelledFolderName(name: string, spelling: string): string {
  const isOrdinary = /^[A-Za-z0-9]\w*$/.test(name) && !windowsDevice.test(name) && !looksAltered.test(name);
  if (isOrdinary) return name;
  const readable = spelling
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/\W+/g, "_")
    .replace(/^_+|_+$/g, "");
  return `${readable.slice(0, 100) || "x"}__${shortHash(name)}`;
}

export function shortHash(name: string): string {
  return createHash("sha256").update(name, "utf16le").digest("hex").slice(0, 10);
}

const windowsDevice = /^(con|prn|aux|nul|com\d|lpt\d)$/i;
const looksAltered = /__[0-9a-f]{10}$/;
