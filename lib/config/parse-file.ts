import type * as z from "zod";
import type { TidemarkError } from "../core/errors.ts";
import { defaultTableSettings } from "../core/settings.ts";
import {
  configurationError,
  didYouMean,
  joinErrors,
  type SourceEntry,
  sourceDefaults,
  type TableEntry,
  type Written,
  wrongModeError,
} from "./entries.ts";
import { fileSchema, type SourceInFile, sourceSchema, type TableInFile, tableSchema } from "./file-schema.ts";
import { lakeNameProblem } from "./lake-names.ts";
import { foldCase, parseTablePattern } from "./table-names.ts";
import { modesOfSetting } from "./table-settings.ts";
import { parseWhere } from "./where-parser.ts";
import { type Path, parseYamlFile, type YamlFile } from "./yaml-file.ts";

/** Checks all that can be checked without the source's catalog. */
export function parseConfigurationFile(name: string, content: Uint8Array): SourceEntry[] {
  const file = parseYamlFile(name, content);
  const parsed = fileSchema.safeParse(file.value, { reportInput: true });
  if (!parsed.success) throw joinErrors(parsed.error.issues.flatMap((issue) => explain(file, issue)));

  const sources = Object.entries(parsed.data.sources).map(([name, source]) => sourceEntry(file, name, source ?? {}));
  const errors = [
    ...sourceNameErrors(file, sources),
    ...connectionErrors(file, sources, parsed.data.sources),
    ...sources.flatMap((source) => tableErrors(file, source)),
  ];
  if (errors.length > 0) throw joinErrors(errors);
  return sources;
}

const { overlapMs, ...sameInFile } = modesOfSetting;
const modesOfKey = { ...sameInFile, overlap: overlapMs };

function sourceEntry(file: YamlFile, name: string, { tables, ...settings }: SourceInFile): SourceEntry {
  const entries = Object.entries(tables ?? {}).map(([text, table]) => ({
    ...tableEntry(file, ["sources", name, "tables", text], table instanceof Object ? table : {}),
    text,
    pattern: parseTablePattern(text),
    included: table !== false,
  }));
  const source = { name, ...sourceDefaults, ...settings, ...(tables && { tables: entries }) };
  if (source.tables.some(({ included }) => included)) return source;
  const at = { place: file.placeOf(["sources", name, "tables"]) };
  return {
    ...source,
    nothingChosen: configurationError(at, `no table of ${name} is chosen.`, "Name a table to sync."),
  };
}

function tableEntry(file: YamlFile, path: Path, table: TableInFile): Omit<TableEntry, "text" | "pattern" | "included"> {
  const {
    as,
    rename = {},
    include,
    exclude = [],
    hash = [],
    key,
    column,
    where,
    every,
    verifyEvery,
    keepGenerations,
    overlap,
    ...options
  } = table;
  const written = (text: string, ...steps: Path): Written => ({ text, place: file.placeOf([...path, ...steps]) });
  const list = (name: string, texts: string[]): Written[] => texts.map((text, index) => written(text, name, index));
  return {
    place: file.placeOf(path),
    options: {
      ...options,
      ...(every !== undefined && { everyMs: every }),
      ...(verifyEvery !== undefined && { verifyEveryMs: verifyEvery }),
      ...(keepGenerations !== undefined && { keepGenerationsMs: keepGenerations }),
      ...(overlap !== undefined && { overlapMs: overlap }),
    },
    as: as === undefined ? undefined : written(as, "as"),
    rename: Object.entries(rename).map(([from, to]) => ({
      from: written(from, "rename", from),
      to: written(to, "rename", from),
    })),
    include: include && list("include", include),
    exclude: list("exclude", exclude),
    hash: list("hash", hash),
    key: key && list("key", key),
    column: column === undefined ? undefined : written(column, "column"),
    where: where === undefined ? undefined : /^\s*all\s*$/i.test(where) ? "all" : parseWhere(written(where, "where")),
    modeKeys: Object.entries(modesOfKey)
      .filter(([name]) => name in table)
      .map(([name, modes]) => ({ ...written(name, name), modes })),
  };
}

function sourceNameErrors(file: YamlFile, sources: SourceEntry[]): TidemarkError[] {
  if (sources.length === 0) {
    return [configurationError({ place: file.placeOf(["sources"]) }, "there is no source.", "Run tidemark init.")];
  }
  const folded = sources.map(({ name }) => foldCase(name));
  return sources
    .filter((_, index) => folded.indexOf(folded[index]) < index)
    .map(({ name }) => {
      const problem = `${name} differs from another source only in letter case, so they could share a folder.`;
      return configurationError({ place: file.placeOf(["sources", name]) }, problem, "Rename one of them.");
    });
}

/** A source that falls back on another's connection would fill its folder with that one's rows. */
function connectionErrors(
  file: YamlFile,
  sources: SourceEntry[],
  written: Record<string, SourceInFile | null | undefined>,
): TidemarkError[] {
  const sharing = sources.filter(({ connection }) => connection === sourceDefaults.connection);
  return sharing
    .filter(({ name }) => sharing.length > 1 && !written[name]?.connection)
    .map(({ name }) => {
      const problem = `${name} names no connection, so it would read ${sourceDefaults.connection}, as another source does.`;
      return configurationError(
        { place: file.placeOf(["sources", name]) },
        problem,
        "Give each source its `connection`.",
      );
    });
}

function tableErrors(file: YamlFile, { name, tables }: SourceEntry): TidemarkError[] {
  const errors: TidemarkError[] = [];
  const patternModes = tables.filter((entry) => !entry.pattern.isExact).flatMap((entry) => entry.options.mode ?? []);
  for (const entry of tables) {
    const possibleModes = entry.options.mode ? [entry.options.mode] : [defaultTableSettings.mode, ...patternModes];
    const misplaced = entry.modeKeys.filter((key) => !key.modes.some((mode) => possibleModes.includes(mode)));
    errors.push(...misplaced.map(wrongModeError));

    for (const { from, to } of entry.rename ?? []) {
      const problem = lakeNameProblem("column", to.text);
      if (problem) errors.push(configurationError(to, `the name for ${from.text} ${problem}.`, "Choose another name."));
    }

    const { as } = entry;
    const misnaming = as && lakeNameProblem("table", as.text);
    if (misnaming) errors.push(configurationError(as, `the name under as ${misnaming}.`, "Choose another name."));
    if (as && !entry.pattern.isExact) {
      errors.push(configurationError(as, `as cannot stand on the pattern ${entry.text}.`, "Put it on one table."));
    }

    if (entry.options.accept && !entry.pattern.isExact) {
      const place = file.placeOf(["sources", name, "tables", entry.text, "accept"]);
      const problem = `accept cannot stand on the pattern ${entry.text}, where it would cover tables added later.`;
      errors.push(configurationError({ place }, problem, "Put it on each table that needs it."));
    }
  }
  return errors;
}

/** By the length of the path to the mapping that holds them. */
const keysAtDepth: Record<number, string[]> = {
  0: Object.keys(fileSchema.shape),
  2: Object.keys(sourceSchema.shape),
  4: Object.keys(tableSchema.shape),
};

function explain(file: YamlFile, issue: z.core.$ZodIssue, parent: Path = []): TidemarkError[] {
  const path = [...parent, ...issue.path];
  // Each union ends with its mapping, whose complaints are the helpful ones.
  if (issue.code === "invalid_union") return (issue.errors.at(-1) ?? []).flatMap((inner) => explain(file, inner, path));

  if (issue.code === "unrecognized_keys") {
    // Inside braces a comma ends the filter, and its other values, which may be secrets, become keys.
    if (issue.input?.where !== undefined && issue.keys.some((key) => issue.input?.[key] === null)) {
      const place = file.placeOf([...path, "where"]);
      return [
        configurationError({ place }, "YAML ends where at its first comma.", "Put the whole filter in double quotes."),
      ];
    }
    const allowed = keysAtDepth[path.length];
    return issue.keys.map((key) => {
      const problem = `${shownKey(key)} is not a key here.${didYouMean(key, allowed)}`;
      const remedy = `Check its spelling and indentation. The keys at that level are ${allowed.join(", ")}.`;
      return configurationError({ place: file.placeOf([...path, key]) }, problem, remedy);
    });
  }

  const key = path.findLast((step) => typeof step === "string");
  const hint = issue.code === "invalid_value" ? didYouMean(String(issue.input), issue.values.map(String)) : "";
  const problem = `${key === undefined ? "the file" : shownKey(key)} ${issue.message}.${hint}`;
  return [configurationError({ place: file.placeOf(path) }, problem, "Correct that line.")];
}

/** A connection string or a URL pasted in the wrong place can be read as a key. */
function shownKey(key: string): string {
  return key.replace(/(=|:\/\/).*/s, "$1…").slice(0, 260);
}
