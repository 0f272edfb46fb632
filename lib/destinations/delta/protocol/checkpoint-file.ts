import type { RecordShape } from "../../../core/parquet.ts";
import { hourMs } from "../../../core/runtime.ts";
import { actionsBetween } from "./actions.ts";
import { type DeltaTable, logicalId, type Tombstone } from "./table.ts";

/** Delta's default, which holds unless the table's settings name another period. */
const defaultTombstoneHours = 7 * 24;

export function tombstoneMs({ settings }: DeltaTable): number {
  return (settings.tombstoneHours ?? defaultTombstoneHours) * hourMs;
}

/** The rows of a checkpoint. A tombstone names a file, and holds none of its values. */
export function checkpointActions(table: DeltaTable, tombstones: Tombstone[]): object[] {
  const byId = new Map(tombstones.toReversed().map((tombstone) => [logicalId(tombstone), tombstone]));
  for (const file of table.files) byId.delete(logicalId(file));
  return [
    ...actionsBetween(undefined, table, { atMs: 0, dataChange: false }),
    ...[...byId.values()].map((tombstone) => ({ remove: { ...tombstone, dataChange: false } })),
  ];
}

const deletionVector: RecordShape = {
  storageType: "string",
  pathOrInlineDv: "string",
  offset: "integer",
  sizeInBytes: "integer",
  cardinality: "long",
};

export const checkpointShape: RecordShape = {
  txn: { appId: "string", version: "long", lastUpdated: "long" },
  add: {
    path: "string",
    partitionValues: "map",
    size: "long",
    modificationTime: "long",
    dataChange: "boolean",
    stats: "string",
    tags: "map",
    deletionVector,
  },
  remove: { path: "string", deletionTimestamp: "long", dataChange: "boolean", deletionVector },
  metaData: {
    id: "string",
    name: "string",
    description: "string",
    format: { provider: "string", options: "map" },
    schemaString: "string",
    partitionColumns: "list",
    createdTime: "long",
    configuration: "map",
  },
  protocol: {
    minReaderVersion: "integer",
    minWriterVersion: "integer",
    readerFeatures: "list",
    writerFeatures: "list",
  },
};
