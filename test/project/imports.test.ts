import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { expect, test } from "vitest";

const imports = readdirSync("lib", { recursive: true })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => join("lib", path))
  .flatMap((file) =>
    [...readFileSync(file, "utf8").matchAll(/(?:from |import\()"([^"]+)"/g)].map(([, target]) => ({ file, target })),
  );

const mayImport = {
  core: [],
  rows: ["core"],
  store: ["core"],
  threads: ["core"],
  parquet: ["core", "rows", "threads"],
  sqlserver: ["core", "rows"],
  log: ["core", "rows"],
  config: ["core", "sqlserver", "log"],
  destinations: ["core", "rows", "log"],
  verify: ["core", "rows", "log", "destinations"],
  engine: ["core", "rows", "log", "destinations", "verify"],
  lanes: ["core", "store", "threads", "parquet", "sqlserver", "log", "verify", "engine"],
  show: ["core", "rows", "log", "config", "destinations"],
  notify: ["core", "log"],
  commands: [
    "notify",
    "core",
    "rows",
    "store",
    "parquet",
    "sqlserver",
    "log",
    "config",
    "destinations",
    "verify",
    "engine",
    "threads",
    "lanes",
    "show",
  ],
  work: ["core", "config", "engine", "commands"],
  http: ["core", "config", "commands", "work"],
  azure: ["core", "store", "commands", "work"],
  serve: ["core", "log", "config", "commands", "work", "http"],
  cli: ["serve", "core", "log", "config", "engine", "commands"],
  page: ["core", "commands", "work", "cli"],
};

test("imports run one way, towards core", () => {
  const wrongWay = imports.filter(({ file, target }) => {
    if (!target.startsWith(".") || target.endsWith(".json")) return false;
    const [, from] = file.split(sep);
    const [top, to] = join(dirname(file), target).split(sep);
    return top !== "lib" || (to !== from && !mayImport[from].includes(to));
  });
  expect(wrongWay).toEqual([]);
});

test.for([
  [/^(mssql|tedious)/, join("lib", "sqlserver", "wire")],
  [/^(parquet-wasm|compress-utils|hyparquet)/, join("lib", "parquet")],
])("%s is imported only in %s", ([library, folder]) => {
  const importers = imports.filter(({ target }) => library.test(target)).map(({ file }) => file);
  expect(importers).not.toEqual([]);
  expect(importers.filter((file) => !file.startsWith(folder))).toEqual([]);
});

test("the engine and verification know a destination only by its interface", () => {
  const knowing = imports.filter(({ file }) => /^lib.(engine|verify)/.test(file));
  expect(knowing.filter(({ target }) => target.includes("destinations/destination.ts"))).not.toEqual([]);
  expect(knowing.filter(({ target }) => target.includes("/delta/"))).toEqual([]);
});

test("no file imports itself by way of others", () => {
  let edges = imports
    .filter(({ target }) => target.startsWith("."))
    .map(({ file, target }) => [file, join(dirname(file), target)]);
  // Imports of files that import nothing, or by files that nothing imports, are in no circle.
  for (let before = 0; before !== edges.length; ) {
    before = edges.length;
    const [importers, imported] = [0, 1].map((end) => new Set(edges.map((edge) => edge[end])));
    edges = edges.filter(([from, to]) => imported.has(from) && importers.has(to));
  }
  expect(edges).toEqual([]);
});
