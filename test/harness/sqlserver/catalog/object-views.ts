import { rowsByPartition } from "../definition/partitions.ts";
import type { Session } from "../execution/session.ts";
import { LATEST } from "../storage/transaction.ts";
import {
  catalogSizes,
  familyOf,
  type SqlType,
  SYSNAME,
  systemTypeId,
  TYPE_NAMES,
  typeOf,
  userTypeId,
} from "../values/types.ts";
import { type Fields, listing, perObject, type SystemView } from "./listing.ts";
import {
  type Column,
  type Identity,
  type Index,
  type OfKind,
  objectType,
  type SchemaObject,
  type Table,
} from "./objects.ts";
import { isVisible, withViewState } from "./permissions.ts";

type ObjectRow = Identity & { type: string; parent?: Identity; isSystem?: boolean };
type ColumnRow = { owner: Identity; column: Column };

export const RETENTION_UNITS = ["", "MINUTES", "HOURS", "DAYS", "WEEKS", "MONTHS", "YEARS"];
const TYPE_DESCRIPTIONS: Record<string, string> = {
  U: "USER_TABLE",
  V: "VIEW",
  IF: "SQL_INLINE_TABLE_VALUED_FUNCTION",
  TR: "SQL_TRIGGER",
  P: "SQL_STORED_PROCEDURE",
  SP: "SECURITY_POLICY",
  IT: "INTERNAL_TABLE",
  D: "DEFAULT_CONSTRAINT",
};

const visible = <Kind extends SchemaObject["kind"]>(session: Session, kind: Kind) =>
  session.database
    .all(kind)
    .filter((object) => isVisible(session, object))
    .map((object): OfKind<Kind> & { type: string } => ({ ...object, type: objectType(object) }));
const tables = (session: Session) => session.database.all("table").filter((table) => isVisible(session, table));
export const trackingOf = (table: SchemaObject) =>
  table.kind === "table" && table.tracking ? [{ table, tracking: table.tracking }] : [];
const collationName = (type: SqlType) => (familyOf(type) === "text" ? type.collation.name : null);
const triggers = (session: Session) =>
  visible(session, "trigger").map((trigger) => ({ ...trigger, parent: trigger.table }));

function isHistory(id: number, { objects }: Session["database"]): boolean {
  for (const object of objects.values())
    if (object.kind === "table" && object.versioning?.history.id === id) return true;
  return false;
}

function objects(session: Session): ObjectRow[] {
  const all = [...session.database.objects.values()].filter((object) => isVisible(session, object));
  const own = all.map((object) => {
    const { id, schema, name, createdAt, modifiedAt } = object;
    const [parent, isSystem] = [
      object.kind === "trigger" ? object.table : undefined,
      object.kind === "table" && object.isSystem,
    ];
    return { id, schema, name, createdAt, modifiedAt, type: objectType(object), parent, isSystem };
  });
  return [...own, ...all.flatMap(internalTables), ...all.flatMap(defaults)];
}

function internalTables(object: SchemaObject): ObjectRow[] {
  return trackingOf(object).map(({ table, tracking: { sideTable } }) => ({
    id: sideTable.id,
    createdAt: sideTable.createdAt,
    modifiedAt: sideTable.createdAt,
    schema: "sys",
    name: `change_tracking_${table.id}`,
    type: "IT",
    parent: table,
    isSystem: true,
  }));
}

function defaults(table: SchemaObject) {
  return (table.kind === "table" ? table.columns : []).flatMap((column) =>
    column.default ? [{ ...table, ...column.default, type: "D", parent: table, column }] : [],
  );
}

function columns(owner: SchemaObject): ColumnRow[] {
  if (owner.kind === "table") return owner.columns.map((column) => ({ owner, column }));
  const described = (owner.kind === "view" && owner.described) || [];
  return described.map(({ name, type, nullable }, i) => ({ owner, column: { name, type, nullable, id: i + 1 } }));
}

/** A table with no clustered index has a heap, with index id 0. */
function indexes(table: SchemaObject): { table: Table; index?: Index }[] {
  if (table.kind !== "table") return [];
  const heap = table.indexes.some((index) => index.id === 1) ? [] : [{ table }];
  return [...heap, ...table.indexes.map((index) => ({ table, index }))];
}

function indexColumns(object: SchemaObject) {
  return indexes(object).flatMap(({ table, index }) => {
    const keys = (index?.columns ?? []).map((key, i) => ({ ...key, ordinal: i + 1 }));
    const included = (index?.included ?? []).map((column) => ({ column, descending: false, ordinal: 0 }));
    // In column order, so that a query which forgets to sort by key_ordinal goes wrong.
    const all = [...keys, ...included].sort((a, b) => a.column.id - b.column.id);
    return all.map((entry, i) => ({ ...entry, table, index, id: i + 1 }));
  });
}

const OBJECT: Fields<ObjectRow> = {
  "name sysname": (object) => object.name,
  "object_id int": (object) => object.id,
  "schema_id int": (object, { database }) => database.schema(object.schema).id,
  "parent_object_id int": (object) => object.parent?.id ?? 0,
  "type char(2)": (object) => object.type.padEnd(2),
  "type_desc nvarchar(60)": (object) => TYPE_DESCRIPTIONS[object.type],
  "create_date datetime": (object, session) => session.localTime(object.createdAt),
  "modify_date datetime": (object, session) => session.localTime(object.modifiedAt),
  "is_ms_shipped bit": (object) => !!object.isSystem,
};

const SIZES: Fields<{ column: { type: SqlType } }> = {
  "system_type_id tinyint": ({ column }) => systemTypeId(column.type),
  "user_type_id int": ({ column }) => userTypeId(column.type),
  "max_length smallint": ({ column }) => catalogSizes(column.type)[0],
  "precision tinyint": ({ column }) => catalogSizes(column.type)[1],
  "scale tinyint": ({ column }) => catalogSizes(column.type)[2],
  "collation_name sysname?": ({ column }) => collationName(column.type),
};

const COLUMN: Fields<ColumnRow> = {
  "object_id int": ({ owner }) => owner.id,
  "name sysname?": ({ column }) => column.name,
  "column_id int": ({ column }) => column.id,
  ...SIZES,
  "is_nullable bit?": ({ column }) => column.nullable,
  "is_identity bit": ({ column }) => !!column.identity,
  "is_computed bit": ({ column }) => !!column.computed,
  "is_filestream bit": () => false,
  "is_sparse bit?": ({ column }) => !!column.sparse,
  "is_column_set bit?": () => false,
  "is_hidden bit?": ({ column }) => !!column.hidden,
  "is_masked bit": ({ column }) => !!column.mask,
  "generated_always_type tinyint?": ({ column }) => [undefined, "START", "END"].indexOf(column.generated),
  "encryption_type int?": ({ column }) => (column.encrypted ? 1 : null),
  "default_object_id int": ({ column }) => column.default?.id ?? 0,
};

function partitions(object: SchemaObject) {
  return indexes(object).flatMap(({ table, index }) => {
    const counts = table.partitioning
      ? rowsByPartition(table).map(({ length }) => length)
      : [table.store.count({ stamp: LATEST })];
    return counts.map((rows, i) => ({ table, index, rows, number: i + 1 }));
  });
}

const estimatedRows = ({ rows }: { rows: number }, { database }: Session) =>
  Math.max(0, rows + database.controls.behaviour.rowEstimateError);

const PARTITION: Fields<{ table: Table; index?: Index; number: number }> = {
  "object_id int": ({ table }) => table.id,
  "index_id int": ({ index }) => index?.id ?? 0,
  "partition_number int": ({ number }) => number,
};

export const OBJECT_VIEWS: Record<string, SystemView> = {
  objects: listing(objects, OBJECT),
  tables: perObject(
    "object_id",
    (object) => (object.kind === "table" ? [{ ...object, type: objectType(object) }] : []),
    {
      ...OBJECT,
      "is_tracked_by_cdc bit?": (table) => table.captures.length > 0,
      "is_memory_optimized bit?": (table) => !!table.isInMemory,
      "is_external bit": () => false,
      "max_column_id_used int": (table) => table.lastColumnId,
      "temporal_type tinyint?": ({ id, versioning }, { database }) => (versioning ? 2 : +isHistory(id, database)),
      "history_table_id int?": ({ versioning }) => versioning?.history.id,
      "history_retention_period int?": ({ versioning }) => versioning && (versioning.retention?.count ?? -1),
      "history_retention_period_unit int?": ({ versioning }) =>
        versioning && RETENTION_UNITS.indexOf(versioning.retention?.unit ?? "?"),
    },
  ),
  views: listing<ObjectRow>((session) => visible(session, "view"), OBJECT),
  triggers: listing(triggers, {
    "name sysname": (trigger) => trigger.name,
    "object_id int": (trigger) => trigger.id,
    "parent_class tinyint": () => 1,
    "parent_id int": (trigger) => trigger.table.id,
    "create_date datetime": (trigger, session) => session.localTime(trigger.createdAt),
    "modify_date datetime": (trigger, session) => session.localTime(trigger.modifiedAt),
    "is_disabled bit": (trigger) => !trigger.enabled,
    "is_instead_of_trigger bit": () => false,
  }),
  sql_modules: perObject("object_id", (object) => ("text" in object ? [object] : []), {
    "object_id int": ({ id }) => id,
    "definition nvarchar(max)?": ({ id, text }, session) => (session.canViewDefinition(id) ? text : null),
  }),
  internal_tables: perObject("parent_object_id", internalTables, {
    ...OBJECT,
    "internal_type tinyint?": () => 209,
    "internal_type_desc nvarchar(60)?": () => "CHANGE_TRACKING",
    "parent_id int?": (object) => object.parent?.id,
  }),
  default_constraints: perObject("parent_object_id", defaults, {
    ...OBJECT,
    "parent_column_id int": ({ column }) => column.id,
    "definition nvarchar(max)?": ({ text }) => text,
  }),
  columns: perObject("object_id", columns, COLUMN),
  computed_columns: perObject("object_id", (object) => columns(object).filter(({ column }) => column.computed), {
    ...COLUMN,
    "definition nvarchar(max)?": ({ owner, column }, session) =>
      session.canViewDefinition(owner.id) ? column.computed?.text : null,
    "is_persisted bit": ({ column }) => column.computed?.persisted,
  }),
  masked_columns: perObject("object_id", (object) => columns(object).filter(({ column }) => column.mask), {
    ...COLUMN,
    "masking_function nvarchar(4000)?": ({ column }) => column.mask,
  }),
  indexes: perObject("object_id", indexes, {
    "object_id int": ({ table }) => table.id,
    "name sysname?": ({ index }) => index?.name,
    "index_id int": ({ index }) => index?.id ?? 0,
    "type tinyint": ({ index }) => Math.min(index?.id ?? 0, 2),
    "type_desc nvarchar(60)?": ({ index }) => ["HEAP", "CLUSTERED"][index?.id ?? 0] ?? "NONCLUSTERED",
    "is_unique bit?": ({ index }) => !!index && index.role !== "plain",
    "is_primary_key bit?": ({ index }) => index?.role === "primary",
    "is_unique_constraint bit?": ({ index }) => index?.role === "unique constraint",
    "is_disabled bit?": () => false,
    "is_hypothetical bit?": () => false,
    "has_filter bit?": ({ index }) => !!index?.filter,
  }),
  index_columns: perObject("object_id", indexColumns, {
    "object_id int": ({ table }) => table.id,
    "index_id int": ({ index }) => index?.id,
    "index_column_id int": ({ id }) => id,
    "column_id int": ({ column }) => column.id,
    "key_ordinal tinyint": ({ ordinal }) => ordinal,
    "partition_ordinal tinyint": () => 0,
    "is_descending_key bit?": ({ descending }) => descending,
    "is_included_column bit?": ({ ordinal }) => ordinal === 0,
  }),
  partitions: perObject("object_id", partitions, {
    ...PARTITION,
    "rows bigint?": estimatedRows,
  }),
  dm_db_partition_stats: perObject("object_id", (object, session) => withViewState(session, partitions(object)), {
    ...PARTITION,
    "row_count bigint?": estimatedRows,
  }),
  periods: listing((session) => tables(session).filter((table) => table.columns.some((column) => column.generated)), {
    "name sysname?": () => "SYSTEM_TIME",
    "period_type tinyint?": () => 1,
    "object_id int": (table) => table.id,
    "start_column_id int": (table) => table.columns.find((column) => column.generated === "START")?.id,
    "end_column_id int": (table) => table.columns.find((column) => column.generated === "END")?.id,
  }),
  schemas: listing(({ database }) => database.schemas, {
    "name sysname": ({ name }) => name,
    "schema_id int": ({ id }) => id,
  }),
  types: listing(
    ({ database }) =>
      [...TYPE_NAMES.map((name) => typeOf(name)), SYSNAME, ...database.aliasTypes].map((type) => ({
        column: { type },
      })),
    {
      "name sysname": ({ column: { type } }) => type.alias?.name ?? type.name,
      "schema_id int": ({ column }) => column.type.alias?.schemaId ?? 4,
      ...SIZES,
      "is_user_defined bit": ({ column }) => userTypeId(column.type) > 256,
      "is_assembly_type bit": ({ column }) => familyOf(column.type) === "clr",
    },
  ),
  security_policies: listing((session) => visible(session, "policy"), {
    ...OBJECT,
    "is_enabled bit": (policy) => policy.enabled,
  }),
  security_predicates: listing(
    (session) => visible(session, "policy").flatMap(({ id, filters }) => filters.map(({ table }) => ({ id, table }))),
    {
      "object_id int": ({ id }) => id,
      "target_object_id int": ({ table }) => table.id,
      "predicate_type int?": () => 0,
      "predicate_type_desc nvarchar(60)?": () => "FILTER",
    },
  ),
};
