import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { createDatabase } from "../harness/database.ts";
import { LakeReader } from "../harness/lake-reader.ts";
import { checkServe } from "./serve.ts";

// Installs the package outside the checkout, in both ways that a user can, and syncs a table with it.
// With the argument `serve`, it stops after trying that command.

const run = promisify(execFile);
const rows = 1000;
const scratch = await mkdtemp(join(tmpdir(), "tidemark-install-"));
const database = await createDatabase();
try {
  await database.run("CREATE TABLE dbo.t (id int PRIMARY KEY); ALTER TABLE dbo.t ENABLE CHANGE_TRACKING;");
  const [{ filename }] = JSON.parse((await run("npm", ["pack", "--json", "--pack-destination", scratch])).stdout);
  await installAndSync("npm pack", join(scratch, filename));
  await checkServe(join(scratch, "npm pack"));
  if (process.argv[2] !== "serve") await installAndSync("a git URL", `git+${pathToFileURL(".")}`);
} finally {
  await database.close();
  await rm(scratch, { recursive: true, force: true });
}

async function installAndSync(way: string, spec: string) {
  const cwd = join(scratch, way);
  await mkdir(cwd);
  await writeFile(join(cwd, "package.json"), "{}");
  await run("npm", ["install", spec], { cwd });

  const env = { PATH: process.env.PATH, TIDEMARK_SQL: database.connectionString };
  const sync = () => run(join(cwd, "node_modules", ".bin", "tidemark"), ["sync"], { cwd, env });
  await database.run(`TRUNCATE TABLE dbo.t; INSERT dbo.t SELECT value FROM GENERATE_SERIES(1, ${rows});`);
  const loaded = await sync();
  await database.run("DELETE dbo.t WHERE id = 1");
  await sync();
  assert.equal(await new LakeReader(join(cwd, "lake"), database.name).count("dbo.t"), rows - 1);
  console.log(`From ${way}: ${loaded.stdout.trim()}`);
}
