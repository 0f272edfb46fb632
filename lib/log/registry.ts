// What a source's part of the lake belongs to, and what the operator has let into it.
import { TidemarkError } from "../core/errors.ts";
import type { HiddenId, SourceObject } from "../core/listing.ts";
import type { TableName } from "../core/schema.ts";
import type { Store } from "../core/store.ts";
import { lakeFormat } from "./manifest.ts";
import { registryFolder, registryPath } from "./paths.ts";
import { seal, unseal } from "./sealed-json.ts";

export interface Registry {
  /** From 1, and 0 until it is first written. */
  sequence: number;
  database?: string;
  /** The server's. A lake that had no registry does not tell it. */
  address?: string;
  /** A configuration file has been read for this database, so it is never read without one. */
  isGoverned?: boolean;
  tables: RegisteredTable[];
  /** Of tables that were renamed or removed. An entry for one of these is out of date, and no misspelling. */
  formerNames: TableName[];
  /** The objects last seen under names that an entry leaves out. Another name does not let them in. */
  leftOut?: LeftOutTable[];
  /** The columns that tables hid before they were removed. */
  formerlyHidden?: string[];
  /** Columns that an entry hides, and that its tables need not have. */
  absentColumns: { entry: string; column: string }[];
}

export interface RegisteredTable {
  name: TableName;
  /** `SCHEMA/TABLE`, below each of the source's areas. Only a move changes it. */
  folder: string;
  /** The setting that gave it its folder, or its move. */
  as?: string;
  /** It has been approved. The folder changes last of all, when the old one has been cleared. */
  move?: { to: string; isCopied?: true };
  /** Those that it has moved out of. They hold tombstones, so no other table can have them. */
  formerFolders?: string[];
  object?: SourceObject;
  /** Absent where no manifest could tell them. */
  columns?: RegisteredColumn[];
  hiddenIds?: HiddenId[];
  /** Its columns are chosen by `include`, so any that it gains is excluded. */
  hasInclude?: true;
  hashKeyId?: string;
  /** Of its filter, and the names of that filter's columns. */
  filterId?: string;
  /** When the configuration was read that last hid more of it, or changed its filter. No file that is older can undo that. */
  hiddenAtMs?: number;
  /** Likewise for the names of its columns. */
  renamedAtMs?: number;
  /** The name is gone from the source, and the object goes on in this other folder. */
  continuesIn?: string;
  isBeingRemoved?: boolean;
}

export interface LeftOutTable extends Pick<RegisteredTable, "name" | "object"> {
  columnNames: string[];
}

/** A column with neither `hidden` nor `heldBack` has been let in. */
export interface RegisteredColumn {
  id: number;
  name: string;
  hidden?: "excluded" | "hashed";
  heldBack?: HoldReason;
  /** It is held back now, but was let in before. */
  isInLake?: boolean;
  /** The name that `rename` has given it. */
  as?: string;
  /** Recorded only under `include`, which lets the key in without naming it. */
  isKey?: true;
}

export type HoldReason = "new-column" | "hidden-elsewhere" | "computed-column" | "renamed";

export const emptyRegistry: Registry = { sequence: 0, tables: [], formerNames: [], absentColumns: [] };

/** Undefined if there is none. A `copy`, however old, may save all but the one request that shows it to be the newest. */
export async function readRegistry(store: Store, sourceFolder: string, copy?: Registry): Promise<Registry | undefined> {
  if (copy && !(await store.read(registryPath(sourceFolder, copy.sequence + 1)))) return copy;
  let newest = 0;
  for await (const { path } of store.list(registryFolder(sourceFolder))) {
    newest = Math.max(newest, Number(/\/(\d{20})\.json$/.exec(path)?.[1] ?? 0));
  }
  if (newest === 0) return undefined;

  const path = registryPath(sourceFolder, newest);
  const content = await store.read(path);
  const stored = content && unseal<Registry & { format: number }>(content);
  if (stored?.sequence !== newest) {
    throw new TidemarkError("REGISTRY_DAMAGED", {
      message: `The registry ${path} is cut short or was altered.`,
      remedy: "Restore the file, or delete it. What was approved in it must then be approved again.",
    });
  }
  const { format, ...registry } = stored;
  if (format <= lakeFormat) return registry;
  throw new TidemarkError("LAKE_TOO_NEW", {
    message: `The registry ${path} has format ${format}, and this Tidemark reads formats up to ${lakeFormat}.`,
    remedy: "Upgrade Tidemark.",
  });
}

/**
 * Writes what `change` makes of the registry, unless that is the same, and gives the registry as it then stands.
 * After another writer's commit, or a lost response to our own, `change` is asked again about the newer one.
 */
export async function updateRegistry(
  store: Store,
  sourceFolder: string,
  known: Registry,
  change: (registry: Registry) => Registry | Promise<Registry>,
): Promise<Registry> {
  for (let registry = known; ; registry = (await readRegistry(store, sourceFolder)) ?? known) {
    const changed = await change(registry);
    if (JSON.stringify(changed) === JSON.stringify(registry)) return registry;
    const next = { ...changed, sequence: registry.sequence + 1 };
    const content = seal({ format: lakeFormat, ...next });
    if ((await store.createIfAbsent(registryPath(sourceFolder, next.sequence), content)) === "created") return next;
  }
}

export function hiddenNamesOf(tables: RegisteredTable[]): string[] {
  return tables.flatMap(({ columns = [] }) => columns.filter(({ hidden }) => hidden).map(({ name }) => name));
}

/** All that are its own: where it is, is going, and has been. */
export function foldersOf({ folder, move, formerFolders = [] }: RegisteredTable): string[] {
  return [folder, ...(move ? [move.to] : []), ...formerFolders];
}

/** The folders that hold the same object's past under other names. */
export function olderFolders({ tables }: Registry, folder: string): RegisteredTable[] {
  return tables.filter(({ continuesIn }) => continuesIn === folder);
}
