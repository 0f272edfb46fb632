import type { FileRef, Parquet } from "../core/parquet.ts";
import type { Runtime } from "../core/runtime.ts";
import type { TableName } from "../core/schema.ts";
import type { Store } from "../core/store.ts";
import type { Held } from "./held.ts";
import { ManifestLog } from "./manifest-log.ts";
import { type TablePaths, tableFolder, tablePaths } from "./paths.ts";
import type { RegisteredTable } from "./registry.ts";

export interface Lake {
  store: Store;
  parquet: Parquet;
  runtime: Runtime;
  /** Absent for work that must see the files as they are stored. */
  held?: Held;
}

/** One table's part of the lake. */
export interface TableLake extends Lake, Pick<RegisteredTable, "move" | "formerFolders"> {
  source: string;
  table: TableName;
  /** `SCHEMA/TABLE`, which a rename does not change. */
  folder: string;
  /** Those that hold the same object's past under other names, which hiding a column must reach too. */
  olderFolders?: Pick<RegisteredTable, "name" | "folder">[];
  paths: TablePaths;
  log: ManifestLog;
  /** The checksums of the change files that this run has written or checked, by name. */
  intactFiles: Map<string, number>;
}

/** The same without the manifests, which a destination reads only as a change stream. */
export type TableFiles = Omit<TableLake, "log">;

export function tableLake(lake: Lake, source: string, table: TableName, folder = tableFolder(table)): TableLake {
  const paths = tablePaths(source, folder);
  return { ...lake, source, table, folder, paths, log: new ManifestLog(lake.store, paths), intactFiles: new Map() };
}

export function changeFileRef(lake: TableFiles, file: FileRef): FileRef {
  return { path: `${lake.paths.changes}/${file.path}`, bytes: file.bytes };
}
