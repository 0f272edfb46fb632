import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { poisonMessageEvent, tableEvents, tickEvent } from "../../lib/azure/telemetry/events.ts";
import { analyse } from "./kusto.ts";

const queries = readdirSync("infra/queries").map((file) => [file, readFileSync(`infra/queries/${file}`, "utf8")]);
const manual = readFileSync("docs/monitoring.md", "utf8");
const examples = matches(manual, /```kusto\n([^`]*)```/g).map((query, index) => [`example ${index + 1}`, query]);

const error = { code: "SQL_FAILED" };
const numbers = {
  rows: 1,
  bytes: 1,
  durationMs: 1,
  lagMs: 1,
  overdueMs: 1,
  retentionLeftMs: 1,
  backlog: 1,
  sinceProgressMs: 1,
};
const report = { ref: { source: "s", table: { schema: "dbo", name: "t" } }, reason: "requested", error, ...numbers };
const events = [
  ...["loaded", "changed", "idle", "reloaded", "paused", "failed"].flatMap((outcome) =>
    tableEvents({ ...report, outcome }),
  ),
  ...tableEvents({
    ...report,
    reason: "schema-changed",
    lostColumns: true,
    differs: true,
    waiting: [{ reason: "new-column" }],
  }),
  tickEvent({ tables: [report], errors: [error] }, 1),
  poisonMessageEvent(),
];

function matches(text: string, pattern: RegExp) {
  return [...text.matchAll(pattern)].map((match) => match[1]);
}

/** The analyser cannot see into dynamic columns, so their keys and values are held against the events here. */
function neverSent(query: string) {
  const names = matches(/where name (.*)/.exec(query)[1], /"(\w+)"/g);
  const sent = events.filter(({ name }) => names.includes(name));
  const values = (bag: string, key: string) => sent.map((event) => event[bag][key]).filter(Boolean);
  const comparisons = [...query.matchAll(/customDimensions\.(\w+) [!=]= "([\w-]+)"/g)];
  return [
    ...names.filter((name) => !sent.some((event) => event.name === name)),
    ...matches(query, /customDimensions\.(\w+)/g).filter((key) => values("properties", key).length === 0),
    ...matches(query, /customMeasurements\.(\w+)/g).filter((key) => values("measurements", key).length === 0),
    ...comparisons.filter(([, key, value]) => !values("properties", key).includes(value)).map(([text]) => text),
  ];
}

test.each([...queries, ...examples])("%s is sound, and reads only what is sent", (_name, query) => {
  expect(analyse(query).problems).toEqual([]);
  expect(neverSent(query)).toEqual([]);
});

test("the checks find an unknown column, event, key and value", () => {
  const query = `customEvents | where name in ("Tick", "Tock")
    | where customDimensions.outcome == "broken" | project customMeasurements.rows, Nowhere`;
  expect(analyse(query).problems).toEqual([expect.stringContaining("Nowhere")]);
  expect(neverSent(query)).toEqual(["Tock", "rows", 'customDimensions.outcome == "broken"']);
});

test("each alert measures a number and splits by text that its query gives", () => {
  const rule = /queries\/(\S+\.kql)'\)\s+measure: '(\w+)'[^}]*splitBy: \[(.*)\]/g;
  const rules = [...readFileSync("infra/modules/alerts.bicep", "utf8").matchAll(rule)];
  expect(rules).toHaveLength(10);
  for (const [, file, measure, splitBy] of rules) {
    const { columnTypes } = analyse(Object.fromEntries(queries)[file]);
    expect(columnTypes[measure], file).toMatch(/^(long|real)$/);
    for (const column of matches(splitBy, /'(\w+)'/g)) expect(columnTypes[column], file).toBe("string");
  }
});

test("the workbook and the alerts use every query, and hold none of their own", () => {
  const bicep = ["alerts", "workbook"].map((name) => readFileSync(`infra/modules/${name}.bicep`, "utf8")).join("");
  expect(matches(bicep, /queries\/([\w-]+\.kql)/g).sort()).toEqual(queries.map(([file]) => file).sort());
  expect(bicep).not.toContain("customEvents");
});

test("the manual lists every field of every event", () => {
  const fields = events.flatMap(({ name, properties, measurements }) => [
    name,
    ...Object.keys({ ...properties, ...measurements }),
  ]);
  expect(fields.filter((field) => !manual.includes(`\`${field}\``))).toEqual([]);
});
