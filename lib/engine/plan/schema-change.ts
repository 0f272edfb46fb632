import { isDeepStrictEqual } from "node:util";
import { type Column, keyColumns, type TableSchema } from "../../core/schema.ts";
import type { TableSettings } from "../../core/settings.ts";
import { isSameTable, type Observation } from "../../core/source.ts";
import { lakeNames } from "../../log/column-names.ts";
import { withFieldIds } from "../../log/field-ids.ts";
import type { HeldNames, HiddenColumn, TableState } from "../../log/manifest.ts";
import { addition, alteration, foldedFieldNames, migratedColumns } from "./migration.ts";
import { heldNamesOf, withNames } from "./rewrite.ts";

/** A change that the generation can take, provided that the added columns hold no values from before, or if `isFilled` just one. */
export interface Evolution extends HeldNames {
  schema: TableSchema;
  retiredNames: string[];
  hiddenColumns: HiddenColumn[];
  added: Column[];
  /** The columns for which the generation's files must be rewritten. */
  migrated: Column[];
}

export type SchemaChange = { kind: "evolution"; evolution: Evolution } | { kind: "reload"; detail: string };

export function schemaOf(observation: Observation, previous?: TableState): TableSchema {
  const rename = namesInForce(observation, previous);
  const configured = new Map(rename?.names.map(({ id, as }) => [id, as]));
  const names = lakeNames(observation.columns, previous?.schema.columns ?? [], configured);
  const columns = observation.columns.map((column) => ({
    ...column,
    lakeName: names.get(column.id) as string,
    isRenamed: configured.has(column.id) || undefined,
    hashKeyId: observation.table.settings.hash.includes(column.name) ? observation.table.settings.hashKeyId : undefined,
  }));
  const earlier = previous && {
    schema: previous.schema,
    isSameTable: isSameTable(previous.identity, observation.identity),
  };
  return { ...withFieldIds({ columns, key: observation.key }, earlier), renamedAtMs: rename?.atMs };
}

function namesInForce({ table, identity }: Observation, state?: TableState): TableSettings["rename"] {
  const { rename } = table.settings;
  const { renamedAtMs: atMs = 0, columns = [] } = state?.schema ?? {};
  if (!state || atMs <= (rename?.atMs ?? 0) || !isSameTable(state.identity, identity)) return rename;
  return { atMs, names: columns.flatMap(({ id, lakeName, isRenamed }) => (isRenamed ? { id, as: lakeName } : [])) };
}

export function schemaChange(state: TableState, observation: Observation): SchemaChange | undefined {
  const schema = schemaOf(observation, state);
  const before = new Map(state.schema.columns.map((column) => [column.id, column]));
  for (const column of schema.columns) {
    const old = before.get(column.id);
    // The generation's key bounds were written by the rule that it began with.
    column.equality = old?.equality ?? column.equality;
    if (old ? old.isFilled : !column.nullable) column.isFilled = true;
  }
  const present = new Set(schema.columns.map((column) => column.id));
  const added = schema.columns.filter((column) => !before.has(column.id));
  const dropped = state.schema.columns.filter((column) => !present.has(column.id));
  const retiredNames = [...state.retiredNames, ...dropped.flatMap(foldedFieldNames)];

  const next = { ...state, retiredNames };
  const detail =
    keyChange(state.schema, schema) ??
    schema.columns
      .map((column) => {
        const old = before.get(column.id);
        return old ? alteration(old, column, next, observation) : addition(column, next, observation);
      })
      .find(Boolean) ??
    lateAddition(state, observation, added);
  if (detail) return { kind: "reload", detail };

  const hiddenColumns = hiddenColumnsOf(observation, state);
  const migrated = migratedColumns(state.schema, schema);
  const changed = schema.columns.filter((column) => {
    const old = before.get(column.id);
    return column.sqlType !== old?.sqlType || column.name !== old.name || column.lakeName !== old.lakeName;
  });
  if (dropped.length + changed.length === 0 && isDeepStrictEqual(state.hiddenColumns, hiddenColumns)) return undefined;
  const held = withNames(heldNamesOf(state, observation), changed);
  return { kind: "evolution", evolution: { schema, retiredNames, hiddenColumns, ...held, added, migrated } };
}

function keyChange(before: TableSchema, after: TableSchema): string | undefined {
  const describe = (schema: TableSchema): string =>
    keyColumns(schema)
      .map((column) => `${column.id}${column.descending ? " desc" : ""}`)
      .join();
  return describe(before) === describe(after) ? undefined : "the key changed";
}

/**
 * In a source that hides columns, rows may have been read while the new one was held back. The source can show that
 * it was empty only in the rows that it has now, so the lake must have no others once the next window is in.
 */
function lateAddition(state: TableState, { blindSpot, now }: Observation, added: Column[]): string | undefined {
  const mayKeepOthers = blindSpot !== undefined || now.capturedUntil !== undefined;
  const mayBeLate = added.some(({ id }) => state.hiddenColumns.length > 0 || id <= (state.lastLeftOut ?? 0));
  if (!mayKeepOthers || !mayBeLate) return undefined;
  return `${added.map(({ name }) => name).join(", ")} was let in, and earlier rows were read without it`;
}

/** The columns that the configuration now excludes or hashes, and those of the previous state that are held back. */
export function hiddenColumnsOf(observation: Observation, previous?: TableState): HiddenColumn[] {
  const known = previous ? [...previous.schema.columns, ...previous.hiddenColumns] : [];
  const by = previous && isSameTable(previous.identity, observation.identity) ? "id" : "name";
  const heldBack = observation.heldBack?.filter((column) => known.some((other) => other[by] === column[by])) ?? [];
  const hashed = observation.columns.filter(({ name }) => observation.table.settings.hash.includes(name));
  return [
    ...observation.excluded,
    ...heldBack.map((column) => ({ ...column, isHeldBack: true })),
    ...hashed.map(({ id, name }) => ({ id, name, hashKeyId: observation.table.settings.hashKeyId })),
  ];
}
