import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { defaultSource, loadConfiguration } from "../lib/config/configuration.ts";
import { editorSchema } from "../lib/config/file-schema.ts";
import { exactName } from "../lib/config/table-names.ts";
import { displayName } from "../lib/core/schema.ts";
import { defaultTableSettings } from "../lib/core/settings.ts";
import { tableFolder } from "../lib/log/paths.ts";
import { emptyRegistry } from "../lib/log/registry.ts";

const hashKey = { TIDEMARK_HASH_KEY: "0f1e2d3c4b5a69788796a5b4c3d2e1f0" };

async function load(files, env = {}) {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
  return loadConfiguration(env, folder);
}

/** The first entry stands on line 4. */
const fileWith = (...entries) => `sources:\n  Sales:\n    tables:\n${entries.map((e) => `      ${e}\n`).join("")}`;
const sourceWith = async (...entries) => (await load({ "tidemark.yaml": fileWith(...entries) }, hashKey)).sources[0];

function table(schema, name, columns = [], facts = {}) {
  return {
    name: { schema, name },
    isView: false,
    hasChangeTracking: true,
    hasPrimaryKey: true,
    columns: ["Id", ...columns].map((column, id) => ({ id, name: column, isKey: column === "Id" })),
    ...facts,
  };
}

const customer = table("dbo", "Customer", ["Email", "Phone", "Unit Price", "2024", "Modified"]);
const catalog = [
  customer,
  table("dbo", "Orders", ["Modified"]),
  table("dbo", "Scratch1"),
  table("dbo", "Untracked", [], { hasChangeTracking: false }),
  table("dbo", "Report", [], { hasChangeTracking: false, isView: true }),
  table("hr", "Staff", ["EMAIL"]),
];

/** `known` are in the lake. */
async function resolve(source, tables, known = []) {
  const registry = { ...emptyRegistry, tables: known.map((name) => ({ name, folder: tableFolder(name) })) };
  return (await source.resolve({ listing: { tables }, registry, known })).tables;
}

const byName = (choices) => Object.fromEntries(choices.map((choice) => [displayName(choice.name), choice]));
const choose = async (...entries) => byName(await resolve(await sourceWith(...entries), catalog));
const namesChosen = async (...entries) => Object.keys(await choose(...entries));
const badConfig = (message) => ({ code: "BAD_CONFIG", message: expect.stringMatching(message) });

const unconfigured = { ...defaultTableSettings, deletionVectors: undefined, changeFeed: undefined };

describe("finding the configuration", () => {
  test("with no file, the source is named after its database and has every tracked table", async () => {
    const { sources } = await load({}, { TIDEMARK_SQL: "Server=127.0.0.1;Database=Shop;User ID=sa;Password=x" });
    expect(sources).toMatchObject([{ name: "Shop", maxConnections: 8 }]);
    expect(sources[0].connection().database).toBe("Shop");
    const chosen = byName(await resolve(sources[0], catalog));
    expect(Object.keys(chosen)).toEqual(["dbo.Customer", "dbo.Orders", "dbo.Scratch1", "hr.Staff"]);
    expect(chosen["hr.Staff"].settings).toEqual(unconfigured);
    expect(await resolve(sources[0], [])).toEqual([]);
  });

  test("work on the lake alone needs no connection string", async () => {
    expect(await load({})).toEqual({ sources: [] });
    const { sources } = await load({ "tidemark.yaml": "sources:\n  A:\n  B: { connection: SQL_B, connections: 2 }" });
    expect(sources.map((source) => source.maxConnections)).toEqual([8, 2]);
    expect(sources[1].connection).toThrow("SQL_B is not set");
    expect(defaultSource("Old").lakeSettings(customer.name)).toStrictEqual({
      deletionVectors: undefined,
      changeFeed: undefined,
      history: undefined,
      keepGenerationsMs: undefined,
    });
  });

  test("a file that was meant to be read is never skipped", async () => {
    await expect(load({}, { TIDEMARK_CONFIG: "prod.yaml" })).rejects.toMatchObject(badConfig(/prod.yaml cannot be/));
    for (const name of ["tidemark.yml", "Tidemark.yaml", "tidemark.yaml.txt"]) {
      await expect(load({ [name]: fileWith("dbo.*:") })).rejects.toMatchObject(badConfig(name));
    }
    const named = await load({ "tidemark.yml": fileWith("dbo.*:") }, { TIDEMARK_CONFIG: "tidemark.yml" });
    expect(named.sources[0].name).toBe("Sales");
  });

  test("files are read as Windows saves them and web pages paste them", async () => {
    const text = `\uFEFF${fileWith("dbo.Größe:\u00A0{}").replaceAll("\n", "\r\n")}`;
    for (const bytes of [Buffer.from(text), Buffer.from(text, "utf16le"), Buffer.from(text, "utf16le").swap16()]) {
      const { sources } = await load({ "tidemark.yaml": bytes });
      expect(await resolve(sources[0], [table("dbo", "Größe")])).toHaveLength(1);
    }
    const ansi = Buffer.from(fileWith("dbo.Größe: {}"), "latin1");
    await expect(load({ "tidemark.yaml": ansi })).rejects.toMatchObject(badConfig(/line 4: this text is not UTF-8/));
  });
});

describe("choosing tables", () => {
  test("a pattern takes tracked tables, and an exact name takes any", async () => {
    expect(await namesChosen("dbo.*: {}", "dbo.Scratch*: false", "dbo.Untracked:")).toEqual([
      "dbo.Customer",
      "dbo.Orders",
      "dbo.Untracked",
    ]);
  });

  test("a pattern in another mode takes untracked tables, and views once it names their key", async () => {
    expect(await namesChosen('"*t*r*": { mode: compare }', '"*ort": { mode: compare }')).toEqual([
      "dbo.Customer",
      "dbo.Untracked",
    ]);
    expect(await namesChosen("dbo.Rep*: { mode: compare, key: [id] }")).toEqual(["dbo.Report"]);
  });

  test("a prefix that is left out need not match a table", async () => {
    expect(await namesChosen("dbo.*: {}", "dbo.Workbench*: false", "dbo.Ore*: false")).toEqual(
      await namesChosen("dbo.*: {}"),
    );
  });

  test("a table in the lake stays chosen when it loses tracking or vanishes, unless it is left out", async () => {
    const known = ["Untracked", "Gone", "ScratchGone"].map((name) => ({ schema: "dbo", name }));
    const source = await sourceWith("dbo.*:", "dbo.Scratch*: false");
    const chosen = Object.keys(byName(await resolve(source, catalog, known)));
    expect(chosen).toEqual(["dbo.Customer", "dbo.Orders", "dbo.Untracked", "dbo.Gone"]);
  });

  test("specific entries refine wider ones in any order, and hidden columns add up", async () => {
    const entries = [
      "dbo.Customer: { exclude: [phone], mode: cdc }",
      "dbo.*: { rangeRows: 5, changedColumns: true, exclude: [Modified] }",
      '"*": { rangeRows: 9, hash: [email] }',
    ];
    vi.setSystemTime(1000);
    onTestFinished(() => void vi.useRealTimers());
    const chosen = await choose(...entries);
    expect(await choose(...entries.toReversed())).toEqual(chosen);
    expect(chosen["dbo.Customer"]).toEqual({
      name: customer.name,
      hiddenAtMs: 1000,
      decidedAtMs: 1000,
      folder: "dbo/Customer",
      waiting: [],
      settings: {
        letIn: ["Id", "Email", "Unit Price", "2024"].map((name) => ({ id: expect.any(Number), name })),
        ...defaultTableSettings,
        mode: "cdc",
        rangeRows: 5,
        exclude: ["Modified", "Phone"],
        hash: ["Email"],
        hashKeyId: expect.any(String),
      },
    });
    expect(chosen["dbo.Orders"].settings).toMatchObject({ changedColumns: true, exclude: ["Modified"], hash: [] });
    expect(chosen["hr.Staff"].settings).toMatchObject({ rangeRows: 9, hash: ["EMAIL"] });
  });

  test("every setting has a key", async () => {
    const source = await sourceWith(
      "dbo.Customer: { mode: timestamp, column: modified, overlap: 10m, key: [email], verifyEvery: 1.5h,",
      '  keepGenerations: 30d, deletionVectors: false, accept: [masking], exclude: ["[unit price]", 2024] }',
      "dbo.Orders: { mode: cdc, beforeImages: true }",
    );
    const [first, second] = await resolve(source, catalog);
    expect(first.error).toBeUndefined();
    expect(first.settings).toMatchObject({
      column: "Modified",
      overlapMs: 600_000,
      key: ["Email"],
      verifyEveryMs: 5_400_000,
      keepGenerationsMs: 2_592_000_000,
      deletionVectors: false,
      accept: ["masking"],
      exclude: ["2024", "Unit Price"],
    });
    expect(second.settings.beforeImages).toBe(true);
    expect(source.lakeSettings(customer.name)).toEqual({
      keepGenerationsMs: 2_592_000_000,
      deletionVectors: false,
      changeFeed: false,
    });
  });

  test("YAML anchors share settings", async () => {
    const chosen = await choose("dbo.Customer: &quiet { exclude: [Modified] }", "dbo.Orders: { <<: *quiet }");
    expect(chosen["dbo.Orders"].settings.exclude).toEqual(["Modified"]);
  });

  test.each(["DBO.customer", "Customer", '"[dbo].[Customer]"', "dbo.[Customer]", `'"dbo"."Customer"'`])(
    "%s names dbo.Customer",
    async (name) => expect(await namesChosen(`${name}:`)).toEqual(["dbo.Customer"]),
  );

  test("dots and letter case count where they tell tables apart", async () => {
    const twins = [table("a.b", "c"), table("a", "b.c"), table("a", "v1.2"), table("a", "t"), table("a", "T")];
    const chosen = async (name) => (await resolve(await sourceWith(`${name}:`), twins)).map((choice) => choice.name);
    expect(await chosen("a.v1.2")).toEqual([twins[2].name]);
    expect(await chosen("a.[b.c]")).toEqual([twins[1].name]);
    expect(await chosen("a.T")).toEqual([twins[4].name]);
    await expect(chosen("a.b.c")).rejects.toMatchObject(badConfig(/could be \[a.b\].c or a.\[b.c\]/));
    await expect(chosen("A.T")).rejects.toMatchObject(badConfig(/could be a.T or a.t/));
  });

  test("any table can be named exactly", async () => {
    const part = fc.string({ unit: fc.constantFrom(..."aA.[]*\"' #:é"), minLength: 1, maxLength: 4 });
    const names = fc.uniqueArray(fc.tuple(part, part), { minLength: 1, selector: (name) => JSON.stringify(name) });
    const property = fc.asyncProperty(names, async (pairs) => {
      const tables = pairs.map(([schema, name]) => table(schema, name));
      const source = await sourceWith(`${JSON.stringify(exactName(tables[0].name))}:`);
      expect((await resolve(source, tables)).map((choice) => choice.name)).toEqual([tables[0].name]);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

describe("a typing slip cannot leak a column", () => {
  test.each([
    ["dbo.Customer: { exclued: [Phone] }", /line 5: exclued is not a key here. Did you mean exclude\?/],
    ["dbo.Custmer: { exclude: [Phone] }", /line 5: dbo.Custmer matches no table.*Did you mean dbo.Customer\?/],
    ["dob.*: { exclude: [Phone] }", /line 5: dob.\* matches no table.*Did you mean dbo.\*\?/],
    ["dbo.Scrach*: false", /line 5: dbo.Scrach\* matches no table/],
    ["dbo.Customer:\n      exclude: [Phone]", /line 6: exclude must be false, \{\} or settings/],
    ["dbo.Customer:\n        exclude:", /line 6: exclude must be a list/],
    ["dbo.Customer: { exclude: [Phone], exclude: [Email] }", /line 5: .*keys must be unique/],
    ["dbo.Customer: { exclude: [[Unit Price]] }", /line 5: exclude .* needs quotes/],
    ["dbo.Customer: no", /line 5: dbo.Customer must be false/],
    ["*.Customer: false", /line 5: /],
    ["dbo.Customer: { mode: rowverison }", /line 5: mode must be one of .*Did you mean rowversion\?/],
    ["dbo.Customer: { verifyEvery: 24 }", /line 5: verifyEvery must be a number and a unit/],
    ["dbo.Customer: { rangeRows: 0 }", /line 5: rangeRows must be a whole number/],
    ["dbo.Customer: { beforeImages: true }", /line 5: beforeImages applies only to mode cdc/],
    ["hr.*: { accept: [masking] }", /line 5: accept cannot stand on the pattern/],
  ])("%s stops the source", async (entry, message) => {
    await expect(choose("dbo.*: {}", entry)).rejects.toMatchObject(badConfig(message));
  });

  test.each([
    ["{ exclude: [Phone,\n        Emial] }", /line 6: dbo.Customer has no column Emial. Did you mean Email\?/],
    ["{ hash: [id] }", /line 5: id is a key column of dbo.Customer/],
    ["{ mode: compare, key: [Email], exclude: [Email] }", /Email is a key column/],
    ["{ mode: timestamp, column: Modified, hash: [Modified] }", /Modified is the timestamp column/],
    ["{ mode: timestamp }", /line 5: mode timestamp needs the modified-date column/],
  ])("dbo.Customer: %s stops that table alone", async (settings, message) => {
    const chosen = await choose("dbo.*: {}", `dbo.Customer: ${settings}`);
    expect(chosen["dbo.Customer"].error).toMatchObject(badConfig(message));
    expect(chosen["dbo.Orders"].error).toBeUndefined();
  });

  test("a column that no table of its pattern has stops every table", async () => {
    const chosen = Object.values(await choose("dbo.*: {}", "dbo.C*: { hash: [Emial] }"));
    const error = badConfig(/line 5: no table that matches dbo.C\* has a column Emial. Did you mean Email\?/);
    expect(chosen).toMatchObject([{ error }, { error }, { error }]);
  });

  test("a renamed table does not slip out from under its exclusions", async () => {
    const source = await sourceWith("dbo.*: {}", "dbo.Customer: { exclude: [Phone] }");
    const renamedTo = async (name) => (await resolve(source, [table("dbo", name, ["Phone"])], [customer.name]))[0];
    expect((await renamedTo("CUSTOMER")).settings.exclude).toEqual(["Phone"]);
    expect(await renamedTo("Client")).toMatchObject({
      waiting: [{ column: "Phone" }],
      settings: { letIn: [{ name: "Id" }] },
    });
  });

  test("sources that would all read the default connection are refused", async () => {
    await expect(load({ "tidemark.yaml": "sources: {a: {}, b: {}}" })).rejects.toMatchObject(
      badConfig(/a names no connection/),
    );
    const named = "sources: {a: {connection: TIDEMARK_SQL}, b: {connection: TIDEMARK_SQL}}";
    expect((await load({ "tidemark.yaml": named })).sources).toHaveLength(2);
  });

  test("a list that only leaves tables out is an error rather than an empty lake", async () => {
    expect((await sourceWith("dbo.Scratch*: false")).nothingChosen).toMatchObject(
      badConfig(/line 3: no table of Sales/),
    );
  });

  test.each([
    "sources:\n  A:\n    connection: Server=x;Password=hunter2",
    "sources:\n  A: { Server=x;Password=hunter2 }",
    'sources:\n  A:\n    connection: "Server=x;Password=hunter2',
    "Server=x;Password=hunter2",
  ])("a pasted connection string is refused and not repeated: %j", async (text) => {
    const error = await load({ "tidemark.yaml": text }).catch((thrown) => thrown);
    expect(error.code).toBe("BAD_CONFIG");
    expect(JSON.stringify(error)).not.toContain("hunter2");
  });

  test("hash needs a key, whose id changes with it", async () => {
    const files = { "tidemark.yaml": fileWith("dbo.Customer: { hash: [Email] }") };
    const keyId = async (key) =>
      (await resolve((await load(files, { TIDEMARK_HASH_KEY: key })).sources[0], catalog))[0].settings.hashKeyId;
    await expect(keyId("")).rejects.toMatchObject(badConfig(/line 4: hash needs the setting TIDEMARK_HASH_KEY/));
    await expect(keyId("@Microsoft.KeyVault(VaultName=v;SecretName=s)")).rejects.toThrow("has not resolved");
    expect(await keyId("one\n")).toBe(await keyId("one"));
    expect(await keyId("two")).not.toBe(await keyId("one"));
  });
});

test.for([
  ["20:00-06:00", /two times of day and a time zone, such as/],
  ["8pm-6am UTC", /two times of day/],
  ["25:00-06:00 UTC", /two times of day/],
  ["20:00-06:00 Europe/Olso", /IANA name, such as/],
  ["20:00-06:00 EST", /IANA name/],
  ["00:00-24:00 UTC", /leave it out to allow all hours/],
])("heavyWork: %s is refused with a remedy", async ([hours, remedy]) => {
  const loading = load({ "tidemark.yaml": `sources:\n  A:\n    heavyWork: ${hours}` });
  await expect(loading).rejects.toMatchObject(badConfig(new RegExp(`line 3: heavyWork .*${remedy.source}`)));
});

test("the schema for editors is current (update it with vitest --update)", async () => {
  await expect(`${JSON.stringify(editorSchema(), null, 2)}\n`).toMatchFileSnapshot("../docs/tidemark.schema.json");
});

test("the manual's example loads", async () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(await readFile("docs/configuration.md", "utf8"));
  const { sources } = await load({ "tidemark.yaml": example }, hashKey);
  expect(sources.map((source) => source.name)).toEqual(["SalesDB", "Billing"]);
});
