import * as z from "zod";
import { type Hours, isTimeZone } from "../core/hours.ts";
import { dayMs, hourMs, minuteMs } from "../core/runtime.ts";
import { captureModes, defaultTableSettings } from "../core/settings.ts";
import { sourceDefaults } from "./entries.ts";

// Each `error` completes a sentence that starts with the key. None repeats the value, which could be a secret.

const unitMs: Record<string, number> = { s: 1000, m: minuteMs, h: hourMs, d: dayMs };
const durationForm = /^(\d{1,6}(?:\.\d+)?) ?([smhd])$/;

const duration = z
  .string("must be a number and a unit (s, m, h or d), such as 10m or 30d")
  .regex(durationForm)
  .transform((text) => Math.round(Number.parseFloat(text) * unitMs[text.slice(-1)]));

const hoursForm = /^((?:[01]?\d|2[0-3]):[0-5]\d) ?- ?((?:[01]?\d|2[0-3]):[0-5]\d|24:00) +(\S+)$/;

const hours = z
  .string('must be two times of day and a time zone, such as "20:00-06:00 Europe/Oslo"')
  .regex(hoursForm)
  .transform(parseHours)
  .refine(({ zone }) => isTimeZone(zone), "must end in UTC or a zone's IANA name, such as America/New_York")
  .refine(({ from, to }) => from !== to, "must end at another time than it begins; leave it out to allow all hours");

function parseHours(text: string): Hours {
  const [, start, end, zone] = hoursForm.exec(text) ?? [];
  const [from, to] = [start, end].map((time) => (Number.parseInt(time, 10) % 24) * 60 + Number(time.slice(-2)));
  return { from, to, zone };
}

const column = z.string('must name columns; a name in brackets needs quotes, as in "[Unit Price]"').min(1).max(260);
const columns = z.array(column, "must be a list of columns, such as [Email, Phone]");
const settingName = /^[A-Za-z_][\w.:-]{0,127}$/;
const flag = z.boolean("must be true or false");
const count = (most: number) =>
  z.int(`must be a whole number from 1 to ${most}, without quotes or commas`).min(1).max(most);

const acceptable = ["row-level-security", "masking"] as const;

export const tableSchema = z
  .strictObject(
    {
      mode: z
        .enum(captureModes, `must be one of ${captureModes.join(", ")}`)
        .meta({ description: "How changes are found.", default: defaultTableSettings.mode }),
      as: z.string("must be a name, such as SalesLine").describe("The table's name in the lake. Not on a pattern."),
      rename: z
        .record(
          column,
          z.string("must be given a name, in quotes if it looks like a number"),
          "must map columns to names, such as { Amount (LCY): Amount }",
        )
        .describe("Columns' names in the lake. Adds to those of wider patterns."),
      include: columns.describe("The only columns that are selected, beside the key. Replaces a wider pattern's list."),
      exclude: columns.describe("Columns that are never selected. Adds to the lists of wider patterns."),
      hash: columns.describe("Columns that reach the lake as an HMAC-SHA-256 under TIDEMARK_HASH_KEY."),
      where: z
        .string(`must be a condition in quotes, such as "Type IN (1, 2)"`)
        .describe("Only the rows that meet this condition. Adds to those of wider patterns, unless it is all."),
      rangeRows: count(1_000_000_000).meta({
        description: "The rows in one snapshot range or one page of changes.",
        default: defaultTableSettings.rangeRows,
      }),
      deletionVectors: flag.meta({
        description: "false rewrites changed files at once, for readers that lack deletion vectors.",
        default: defaultTableSettings.deletionVectors,
      }),
      changeFeed: flag.meta({
        description: "Also write Delta's change data feed, with pre-images and whole deleted rows.",
        default: defaultTableSettings.changeFeed,
      }),
      history: flag.meta({
        description: "Also keep every version of every row, as a Delta table under history/.",
        default: false,
      }),
      accept: z
        .array(z.enum(acceptable, `can hold ${acceptable.join(" and ")}`), "must be a list, such as [masking]")
        .describe("Sync although the login sees other data than the table holds. Not on a pattern."),
      every: duration.describe("How long to leave the table alone after a sync, such as 1h. 0s is at every sync."),
      verifyEvery: duration.describe("How often to compare the lake with the source and repair it, such as 1d."),
      keepGenerations: duration.describe("How long to keep the change files from before a reload, such as 30d."),
      key: columns.min(1).describe("The key of a table or view that has no primary key. Not for change-tracking."),
      column: column.describe("Mode timestamp: the modified-date column."),
      overlap: duration.describe("Mode timestamp: how far back each read reaches for late commits, such as 10m."),
      beforeImages: flag.describe("Mode cdc: also write each row as it was before an update."),
      changedColumns: flag.describe("Mode change-tracking: also write _changed_columns."),
    },
    "must be false, {} or settings such as { exclude: [Phone] }",
  )
  .partial();

export const sourceSchema = z
  .strictObject(
    {
      connection: z
        .string("must be the name of a setting, such as TIDEMARK_SQL, never the connection string itself")
        .regex(settingName)
        .meta({ description: "The setting that holds the connection string.", default: sourceDefaults.connection }),
      connections: count(1000).meta({
        description: "The most connections that Tidemark opens to this source at once.",
        default: sourceDefaults.connections,
      }),
      notify: z
        .string("must be the name of a setting, such as SALES_WEBHOOK, never the URL itself")
        .regex(settingName)
        .describe(
          "The setting that holds the URL of a webhook or an Event Grid topic, which gets an event for each sync point.",
        ),
      heavyWork: hours.describe(
        "When reloads, comparisons and rewrites may start by themselves, such as 20:00-06:00 Europe/Oslo.",
      ),
      tables: z
        .record(
          z.string().min(1).max(520),
          z.union([z.boolean(), z.null(), tableSchema]),
          "must map names or patterns to settings, such as dbo.*: {}",
        )
        .describe("Names or patterns with *; false leaves tables out. Unless set, every table with Change Tracking."),
    },
    "must hold settings such as connection: TIDEMARK_SQL",
  )
  .partial();

export const fileSchema = z
  .strictObject(
    {
      sources: z
        .record(
          z.string().min(1).max(128),
          z.union([z.null(), sourceSchema]),
          "must map each source's name to its settings, such as SalesDB: { connection: TIDEMARK_SQL }",
        )
        .describe("The databases to sync. Each name is a folder in the lake."),
    },
    "must have the key sources at its top",
  )
  .meta({ title: "Tidemark configuration" });

export type TableInFile = z.output<typeof tableSchema>;
export type SourceInFile = z.output<typeof sourceSchema>;

/** What docs/tidemark.schema.json holds. */
export function editorSchema(): object {
  return z.toJSONSchema(fileSchema, { io: "input", target: "draft-7" });
}
