import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { featuresOf, noFeatures, protocolOf } from "./features.ts";
import { enableDeletionVectors, propertiesOf, settingsOf } from "./properties.ts";
import { recordCount, withWideBounds } from "./statistics.ts";
import { type DataFile, type DeltaTable, type FeedFile, logicalId, noProgress, type Progress } from "./table.ts";

const integer = z.union([z.int(), z.bigint().transform(Number)]);

function optional<T extends z.ZodType>(type: T) {
  return type.nullish().transform((value) => value ?? undefined);
}

const textMap = optional(z.record(z.string(), optional(z.string())));

const deletionVector = optional(
  z.object({
    storageType: z.string(),
    pathOrInlineDv: z.string(),
    offset: optional(integer),
    sizeInBytes: integer,
    cardinality: integer,
  }),
);

/** The parts of the protocol's actions that are read back. */
const action = z.object({
  protocol: optional(
    z.object({
      minReaderVersion: integer,
      readerFeatures: optional(z.array(z.string())),
      writerFeatures: optional(z.array(z.string())),
    }),
  ),
  metaData: optional(
    z.object({ id: z.string(), schemaString: z.string(), createdTime: optional(integer), configuration: textMap }),
  ),
  txn: optional(z.object({ appId: z.string(), version: integer })),
  add: optional(
    z.object({
      path: z.string(),
      size: integer,
      modificationTime: integer,
      stats: optional(z.string()),
      tags: textMap,
      deletionVector,
    }),
  ),
  remove: optional(z.object({ path: z.string(), deletionTimestamp: optional(integer), deletionVector })),
  cdc: optional(z.object({ path: z.string() })),
});

export type Action = z.infer<typeof action>;

/** Leaves out what is not an action. The checksums of a commit and of its table then show the loss. */
export function parseActions(records: unknown[]): Action[] {
  return records.flatMap((record) => action.safeParse(record).data ?? []);
}

/** The table that these actions lead to. Undefined when they hold no metadata. */
export function replay(actions: Action[]): DeltaTable | undefined {
  const metaData = actions.findLast((each) => each.metaData)?.metaData;
  if (!metaData) return undefined;
  const progress = { ...noProgress };
  const added = new Map<string, NonNullable<Action["add"]>>();
  for (const { txn, add, remove } of actions) {
    const member = progressNames.find((name) => appIds[name] === txn?.appId);
    if (txn && member) progress[member] = txn.version;
    if (remove) added.delete(logicalId(remove));
    if (add) added.set(logicalId(add), add);
  }
  const protocol = actions.findLast((each) => each.protocol)?.protocol;
  const properties = metaData.configuration ?? {};
  return {
    id: metaData.id,
    createdAtMs: metaData.createdTime ?? 0,
    schemaString: metaData.schemaString,
    deletionVectors: properties[enableDeletionVectors] === "true",
    features: protocol ? featuresOf(protocol) : noFeatures,
    settings: settingsOf(properties),
    progress,
    files: [...added.values()].map(dataFileOf),
  };
}

/** The actions that lead from one version to the next. With nothing `before`, they describe the whole table. */
export function actionsBetween(
  before: Partial<DeltaTable> | undefined,
  after: DeltaTable,
  { atMs, dataChange }: { atMs: number; dataChange: boolean },
): object[] {
  // Of a damaged table too little is known to leave anything out.
  const known = before?.progress && (before as DeltaTable);
  const isNewProtocol = !isDeepStrictEqual(known?.features, after.features);
  const moved = progressNames.filter((name) => before?.progress?.[name] !== after.progress[name]);
  const oldFiles = before?.files ?? [];
  const isNewMetaData =
    known?.schemaString !== after.schemaString || !isDeepStrictEqual(propertiesOf(known), propertiesOf(after));
  return [
    ...(isNewProtocol ? [{ protocol: protocolOf(after.features) }] : []),
    ...(isNewMetaData ? [{ metaData: metaDataOf(after) }] : []),
    ...moved.map((name) => ({ txn: { appId: appIds[name], version: after.progress[name] } })),
    ...without(oldFiles, after.files).map((file) => ({ remove: removeOf(file, atMs, dataChange) })),
    ...without(after.files, oldFiles).map((file) => ({ add: addOf(file, dataChange) })),
  ];
}

export function publishedThroughIn(actions: Action[]): number | undefined {
  return actions.find(({ txn }) => txn?.appId === appIds.publishedThrough)?.txn?.version;
}

export function feedActions(files: FeedFile[]): object[] {
  return files.map(({ path, bytes }) => ({ cdc: { path, partitionValues: {}, size: bytes, dataChange: false } }));
}

const appIds: Record<keyof Progress, string> = {
  publishedThrough: "tidemark",
  publishedAttempt: "tidemark.attempt",
  unmatchedUpdateAt: "tidemark.unmatched-update",
  unmatchedDeleteAt: "tidemark.unmatched-delete",
  erasures: "tidemark.erasures",
  firstReadAtMs: "tidemark.first-read",
  lastReadAtMs: "tidemark.last-read",
};
const progressNames = Object.keys(appIds) as (keyof Progress)[];

function without(files: DataFile[], others: DataFile[]): DataFile[] {
  const ids = new Set(others.map(logicalId));
  return files.filter((file) => !ids.has(logicalId(file)));
}

function metaDataOf(table: DeltaTable): object {
  return {
    id: table.id,
    format: { provider: "parquet", options: {} },
    schemaString: table.schemaString,
    partitionColumns: [],
    createdTime: table.createdAtMs,
    configuration: propertiesOf(table),
  };
}

function addOf(file: DataFile, dataChange: boolean): object {
  const { keyBounds, level } = file;
  return {
    path: file.path,
    partitionValues: {},
    size: file.bytes,
    modificationTime: file.modifiedAtMs,
    dataChange,
    stats: file.deletionVector ? withWideBounds(file.stats) : file.stats,
    tags: {
      ...(keyBounds && { "tidemark.keys": `${keyBounds.min}-${keyBounds.max}` }),
      ...(level !== undefined && { "tidemark.level": String(level) }),
    },
    deletionVector: descriptorOf(file),
  };
}

function removeOf(file: DataFile, atMs: number, dataChange: boolean): object {
  return {
    path: file.path,
    deletionTimestamp: atMs,
    dataChange,
    extendedFileMetadata: true,
    partitionValues: {},
    size: file.bytes,
    deletionVector: descriptorOf(file),
  };
}

/** With its members in a fixed order, because a table's checksum is taken over its actions. */
function descriptorOf(file: DataFile): object | undefined {
  if (!file.deletionVector) return undefined;
  const { storageType, pathOrInlineDv, offset, sizeInBytes, cardinality } = file.deletionVector;
  return { storageType, pathOrInlineDv, offset, sizeInBytes, cardinality };
}

function dataFileOf(add: NonNullable<Action["add"]>): DataFile {
  const [min, max] = add.tags?.["tidemark.keys"]?.split("-") ?? [];
  const level = add.tags?.["tidemark.level"];
  const stats = add.stats ?? "";
  return {
    path: add.path,
    bytes: add.size,
    rows: recordCount(stats),
    modifiedAtMs: add.modificationTime,
    stats,
    keyBounds: min && max ? { min, max } : undefined,
    level: level === undefined ? undefined : Number(level),
    deletionVector: add.deletionVector,
  };
}
