import { execSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { trackedTable } from "../harness/scenario.ts";
import { failures, test } from "./cloud.ts";

/** Ends the build in a user's copy of the project, and returns the folder that azd would deploy. */
function stage(project: string, ownFiles: Record<string, string>): string {
  mkdirSync(project);
  for (const name of ["dist", "node_modules"]) symlinkSync(resolve(name), join(project, name), "junction");
  for (const name of ["package.json", "host.json", "infra/stage.mjs"]) cpSync(name, join(project, name));
  for (const [name, text] of Object.entries(ownFiles)) writeFileSync(join(project, name), text);
  execSync(JSON.parse(readFileSync("package.json", "utf8")).scripts.postbuild, { cwd: project });
  return join(project, parse(readFileSync("azure.yaml", "utf8")).services.tidemark.dist);
}

test("the deployed package holds only what runs, and syncs by itself with the sample settings", async ({
  cloud,
  env: settings,
  database,
  folder,
  lake,
  azurite,
}) => {
  const root = stage(join(folder, "project"), {
    "tidemark.yaml": `sources: { ${database.name}: { tables: { dbo.t: { exclude: [secret] } } } }`,
    "local.settings.json": "{}",
  });
  const files = readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => !entry.isDirectory())
    .map((entry) => relative(root, join(entry.parentPath, entry.name)).replaceAll("\\", "/"));
  const code = /^(dist\/(?!cli|chunks\/cli)|node_modules\/(compress-utils|parquet-wasm|roaring-wasm)\/)/;
  const others = files.filter((file) => !code.test(file));
  expect(others.sort()).toEqual([".funcignore", "host.json", "package.json", "tidemark.yaml"]);

  // Without a connection string the telemetry SDK is not loaded, so the app must do without it.
  const sdk = files.filter((file) => file.includes("application-insights"));
  expect(sdk).toHaveLength(1);
  rmSync(join(root, sdk[0]));

  const sample = JSON.parse(readFileSync("local.settings.sample.json", "utf8")).Values;
  const env = {
    ...sample,
    AzureWebJobsStorage: azurite.connectionString,
    TIDEMARK_SQL: settings.TIDEMARK_SQL,
    TIDEMARK_LAKE: lake.root,
    TIDEMARK_CONFIG: "",
  };
  const host = await cloud.startHost({ root, env });
  await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, secret int")} INSERT dbo.t VALUES (1, 7), (2, 7)`);
  await host.fireTimer();
  await database.run("DELETE dbo.t WHERE id = 1");
  await host.fireTimer();
  expect(failures(host)).toEqual([]);
  expect(await lake.rows("dbo.t")).toEqual([{ id: 2 }]);
});
