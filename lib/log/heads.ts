// A crash or a slow worker leaves the summary outdated, and a restore can take the source back to just what it describes.
// So a writer announces a manifest before it moves a table on. That lies beside the registry, so that one listing
// shows all that is newer than the summary.
import type { Store } from "../core/store.ts";
import { folderName, registryFolder } from "./paths.ts";

export interface Heads {
  /** The number of the newest registry. */
  registry: number;
  /** Of manifests, by folder. */
  tables: Map<string, Announcement[]>;
  /** By mode. */
  syncPoints: Map<string, Announcement[]>;
  /** The folders with a record of work that has been asked for. */
  requested: Set<string>;
}

export interface Announcement {
  path: string;
  sequence: number;
}

export async function listHeads(store: Store, source: string): Promise<Heads> {
  const heads: Heads = { registry: 0, tables: new Map(), syncPoints: new Map(), requested: new Set() };
  for await (const { path } of store.list(registryFolder(folderName(source)))) {
    const [, folder, digits = 0] = /^\w+\/registry\/(?:heads\/(.+)\/)?(\d{20})(?:\.json)?$/.exec(path) ?? [];
    const sequence = Number(digits);
    const [, requested] = /^\w+\/registry\/heads\/(\w+\/\w+)\/.*\.json$/.exec(path) ?? [];
    if (requested) heads.requested.add(requested);
    const [, mode] = /^sync-points\/(.+)$/.exec(folder ?? "") ?? [];
    const [announced, key] = mode ? [heads.syncPoints, mode] : [heads.tables, folder];
    if (key) announced.set(key, [...(announced.get(key) ?? []), { path, sequence }]);
    else heads.registry = Math.max(heads.registry, sequence);
  }
  return heads;
}

/** 0 if there is none. */
export function highestOf(announced: Announcement[] = []): number {
  return announced.reduce((highest, { sequence }) => Math.max(highest, sequence), 0);
}

export function highestAnnounced(heads: Heads, folder: string): number {
  return highestOf(heads.tables.get(folder));
}

/** Whether a table's entry in the summary still tells all that there is to do in the lake. */
export function isAsSummarized(heads: Heads, folder: string, sequence: number): boolean {
  return highestAnnounced(heads, folder) <= sequence && !heads.requested.has(folder);
}

/** All but the highest. What cannot be deleted is left to the next run. */
export async function deletePassed(store: Store, announced: Announcement[]): Promise<void> {
  const highest = highestOf(announced);
  for (const { path, sequence } of announced) if (sequence < highest) await store.delete(path).catch(() => {});
}
