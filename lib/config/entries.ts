import { closestMatch } from "leven";
import { TidemarkError } from "../core/errors.ts";
import type { Condition } from "../core/filter.ts";
import type { Hours } from "../core/hours.ts";
import type { CaptureModeName, TableSettings } from "../core/settings.ts";
import { parseTablePattern, type TablePattern } from "./table-names.ts";

/** A word of the configuration, and where it stands: `tidemark.yaml, line 7`. */
export interface Written {
  text: string;
  place: string;
}

export interface SourceEntry {
  name: string;
  connection: string;
  connections: number;
  notify?: string;
  heavyWork?: Hours;
  tables: TableEntry[];
  nothingChosen?: TidemarkError;
}

/** One key under `tables`, with what the file says about it. */
export interface TableEntry extends Written {
  pattern: TablePattern;
  included: boolean;
  /** Not from a file, so it cannot be misspelt. */
  isDefault?: boolean;
  /** Only the ones that the entry sets. */
  options: Partial<
    Omit<
      TableSettings,
      "include" | "exclude" | "hash" | "absent" | "hashKeyId" | "letIn" | "key" | "column" | "where" | "rename"
    >
  >;
  as?: Written;
  rename?: { from: Written; to: Written }[];
  include?: Written[];
  exclude: Written[];
  hash: Written[];
  key?: Written[];
  column?: Written;
  /** `all` lifts the conditions of wider patterns. */
  where?: Condition | "all";
  /** The keys that it sets which suit some modes only. */
  modeKeys: (Written & { modes: readonly CaptureModeName[] })[];
}

const everyTable: TableEntry = {
  text: "*",
  place: "The default configuration",
  pattern: parseTablePattern("*"),
  included: true,
  isDefault: true,
  options: {},
  exclude: [],
  hash: [],
  modeKeys: [],
};

export const sourceDefaults = { connection: "TIDEMARK_SQL", connections: 8, tables: [everyTable] };

export function configurationError(at: { place: string }, problem: string, remedy: string): TidemarkError {
  return new TidemarkError("BAD_CONFIG", { message: `${at.place}: ${problem}`, remedy });
}

/** One error for all that is wrong, so that a file is mended in one sitting. */
export function joinErrors(errors: TidemarkError[]): TidemarkError {
  const lines = [...new Set(errors.map((error) => error.message))];
  const shown = lines.length > 20 ? [...lines.slice(0, 20), `There are ${lines.length - 20} more.`] : lines;
  return new TidemarkError("BAD_CONFIG", {
    message: shown.join("\n"),
    remedy: [...new Set(errors.slice(0, 20).map((error) => error.remedy))].join("\n"),
  });
}

/** Suits the end of a message: ` Did you mean Email?`, or nothing when no choice is close. */
export function didYouMean(word: string, choices: readonly string[]): string {
  const byLowerCase = new Map(choices.map((choice) => [choice.toLowerCase(), choice]));
  const maxDistance = Math.max(2, Math.floor(word.length / 3));
  const match = closestMatch(word.toLowerCase(), [...byLowerCase.keys()], { maxDistance });
  return match === undefined ? "" : ` Did you mean ${byLowerCase.get(match)}?`;
}

export function wrongModeError(key: TableEntry["modeKeys"][number]): TidemarkError {
  const modes = new Intl.ListFormat("en", { type: "disjunction" }).format(key.modes);
  return configurationError(key, `${key.text} applies only to mode ${modes}.`, `Set the mode, or remove ${key.text}.`);
}
