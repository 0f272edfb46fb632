import { PassThrough, Readable } from "node:stream";
import { expect } from "vitest";
import { runProgram } from "../../lib/cli/program.ts";
import { test } from "../harness/scenario.ts";
import { contentsOf, customers, hidingSsn } from "./fixture.ts";

test("plan says what the next sync does, and changes nothing", async ({
  database,
  configure,
  sync,
  tidemark,
  lake,
}) => {
  const names = ["busy", "Customer", "emptied", "gone", "hiding", "paused", "quiet", "wider"];
  await database.run(names.map((name) => customers(`dbo.${name}`)).join(""));
  await configure(hidingSsn);
  await sync();
  await tidemark("pause", "dbo.paused");
  await database.run(`UPDATE dbo.busy SET v = 2; TRUNCATE TABLE dbo.emptied; INSERT dbo.emptied (id) VALUES (1), (2);
    DROP TABLE dbo.gone; ALTER TABLE dbo.Customer ADD passport int; ${customers("dbo.new")}
    ALTER TABLE dbo.wider ADD w int; ALTER TABLE dbo.wider DROP COLUMN v;`);
  await configure({ ...hidingSsn, "dbo.hiding": { exclude: ["SSN"] } });

  const before = await contentsOf(lake.root);
  expect((await tidemark("plan", "--json")).json.tables).toMatchObject([
    { table: "dbo.Customer", action: "verify", gains: [], waiting: [{ column: "passport" }] },
    { table: "dbo.busy", action: "pull" },
    { table: "dbo.emptied", action: "reload", reason: "tracking-restarted", rows: 2 },
    { table: "dbo.gone", action: "fail", error: { code: "TABLE_MISSING" } },
    { table: "dbo.hiding", action: "rewrite", loses: ["SSN"] },
    { table: "dbo.new", action: "load", rows: 1, waiting: [{ column: "SSN" }] },
    { table: "dbo.paused", action: "paused" },
    { table: "dbo.quiet", action: "none" },
    { table: "dbo.wider", action: "change-columns", gains: ["w"], loses: ["v"] },
  ]);
  expect((await tidemark("plan", "dbo.n*")).stdout).toMatch(/^dbo.new +load +about 1 row; holds back SSN\n/);
  expect(await contentsOf(lake.root)).toEqual(before);
  // An ALTER can change values without a trace, even one that adds a column that is held back.
  await sync("dbo.Customer");
  expect((await lake.manifests("dbo.Customer")).at(-1).kind).toBe("compared");
});

test("at a terminal, approve asks, and approves no more than it has shown", async ({
  database,
  configure,
  env,
  folder,
  sync,
}) => {
  await database.run(customers());
  await configure(hidingSsn);
  await sync();
  await database.run("ALTER TABLE dbo.Customer ADD a int");
  async function answering(answer: string, meanwhile?: string) {
    async function* typed() {
      if (meanwhile) await database.run(meanwhile);
      yield `${answer}\n`;
    }
    const [stdout, stderr] = [new PassThrough(), new PassThrough()];
    const stdin = () => Object.assign(Readable.from(typed()), { isTTY: true });
    await runProgram(["approve"], { env, stdin, stdout, stderr, app: { cwd: folder } });
    expect(String(stderr.read())).toMatch(/column a is held back.*\n.*\[y\/N\]/);
    return (await sync())["dbo.Customer"].waiting.map(({ column }) => column);
  }
  expect(await answering("")).toEqual(["a"]);
  expect(await answering("y", "ALTER TABLE dbo.Customer ADD b int")).toEqual(["b"]);
});
