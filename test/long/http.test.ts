import { rm } from "node:fs/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { BlobJobs } from "../../lib/azure/jobs.ts";
import { openWorkStorage } from "../../lib/azure/work-storage.ts";
import { openApp } from "../../lib/commands/app.ts";
import { unlimited } from "../../lib/core/budget.ts";
import { endpoints } from "../../lib/http/endpoints.ts";
import { jobTurn } from "../../lib/work/turns.ts";
import { call, startFunctionApp } from "../harness/function-app.ts";
import { startFunctionsHost } from "../harness/functions-host.ts";
import { duck } from "../harness/lake-reader.ts";
import { trackedTable } from "../harness/tracked-table.ts";

let app: Awaited<ReturnType<typeof startFunctionApp>>;
const loaded = [
  { id: 1, v: 1 },
  { id: 2, v: 2 },
];

beforeAll(async () => {
  app = await startFunctionApp();
  const names = ["shown", "grown", "held", "replayed", "reloaded", "rebuilt", "checked", "dropped", "stalled"];
  for (const name of [...names, "[a/b?c=%41&<d>]", "[h*]"]) {
    await app.database.run(trackedTable(`dbo.${name}`, "id int PRIMARY KEY, v int"));
    await app.database.run(`INSERT dbo.${name} VALUES (1, 1), (2, 2)`);
  }
  await tick();
});

afterAll(() => app?.close());

async function tick() {
  expect((await app.host.fireTimer()).error).toBeUndefined();
  await app.host.drainQueues();
}

/** Follows a 202 to the job's end. */
async function finish({ status, headers, body }) {
  expect({ status, location: headers.get("location") }).toEqual({ status: 202, location: body.statusUrl });
  const read = async () => (await app.get(body.statusUrl.replace("/api", ""))).body;
  expect(await read()).toMatchObject({ state: "queued" });
  await app.host.drainQueues();
  return read();
}

async function statusOf(table: string) {
  const { body } = await app.get(`/status?${new URLSearchParams({ table })}`);
  expect(body.tables).toHaveLength(1);
  return body.tables[0];
}

describe("looking", () => {
  test("status gives a table's state, rows, lag and retention left", async () => {
    const table = await statusOf("dbo.shown");
    expect(table).toMatchObject({ table: "dbo.shown", state: "current", rows: 2, generation: 1 });
    expect(table.lagMs).toBeGreaterThanOrEqual(0);
    expect(table.retentionLeftMs).toBeGreaterThan(0);
  });

  test("every name that status gives selects that table again", async () => {
    const names = (await app.get("/status")).body.tables.map(({ table }) => table);
    expect(names).toEqual(expect.arrayContaining(["dbo.a/b?c=%41&<d>", "dbo.[h*]"]));
    for (const name of names) expect((await statusOf(name)).table).toBe(name);
  });

  test("history gives the runs newest first, page by page", async () => {
    await app.database.run("INSERT dbo.grown VALUES (3, 3), (4, 4), (5, 5)");
    await tick();
    const { body: first } = await app.get("/history?table=dbo.grown&limit=1");
    expect(first.runs).toMatchObject([{ kind: "changes", rows: 3 }]);
    const { body: rest } = await app.get(`/history?table=dbo.grown&before=${first.nextBefore}`);
    expect(rest.nextBefore).toBeUndefined();
    const manifests = await app.lake.manifests("dbo.grown");
    expect([...first.runs, ...rest.runs].map(({ kind }) => kind)).toEqual(manifests.map(({ kind }) => kind).reverse());
  });
});

describe("steering", () => {
  test("a paused table takes no changes until it is resumed", async () => {
    expect((await app.post("/pause", { table: "dbo.held" })).body).toMatchObject({
      table: "dbo.held",
      outcome: "paused",
      changed: true,
    });
    await app.database.run("DELETE dbo.held");
    await tick();
    expect(await statusOf("dbo.held")).toMatchObject({ state: "paused" });
    expect(await app.lake.rows("dbo.held")).toEqual(loaded);

    await app.post("/resume", { table: "dbo.held" });
    await tick();
    expect(await app.lake.rows("dbo.held")).toEqual([]);
  });

  test("a replay pulls the changes after a version again", async () => {
    const { watermark } = await statusOf("dbo.replayed");
    await app.database.run("UPDATE dbo.replayed SET v = 7 WHERE id = 1");
    await tick();
    const job = await finish(
      await app.post("/replay", { table: "dbo.replayed", fromVersion: Number(watermark), reload: false }),
    );
    expect(job).toMatchObject({ state: "succeeded", result: { rows: 1 } });
    expect((await app.lake.changes("dbo.replayed")).map(({ _op }) => _op)).toEqual(["S", "S", "U", "U"]);
  });

  test("a reload that takes several turns is running until readers see the new snapshot", async () => {
    await app.database.run("DELETE dbo.reloaded WHERE id = 2");
    const { id } = (await app.post("/replay", { table: "dbo.reloaded", reload: true })).body;

    const worker = await openApp(app.env);
    onTestFinished(worker.close);
    const turn = {
      app: worker,
      budget: { ...unlimited, deadline: { passed: () => true } },

      onReport() {},
    };
    await jobTurn(turn, new BlobJobs((await openWorkStorage(app.env)).container), id);
    expect((await app.get(`/jobs/${id}`)).body).toMatchObject({ state: "running" });
    expect(await app.lake.rows("dbo.reloaded")).toEqual(loaded);

    await app.host.drainQueues();
    const job = (await app.get(`/jobs/${id}`)).body;
    expect(job).toMatchObject({ state: "succeeded", result: { outcome: "reloaded", reason: "requested" } });
    expect(await app.lake.rows("dbo.reloaded")).toEqual([{ id: 1, v: 1 }]);
    const { runs } = (await app.get("/history?table=dbo.reloaded")).body;
    expect(runs).toContainEqual(expect.objectContaining({ kind: "begin", generation: 2, reason: "requested" }));
  });

  test("a rebuild brings back a deleted Delta table", async () => {
    await rm(app.lake.path("tables", "dbo.rebuilt"), { recursive: true });
    const job = await finish(await app.post("/replay", { table: "dbo.rebuilt", rebuild: true }));
    expect(job).toMatchObject({ state: "succeeded", result: { rows: 2 } });
    expect(await app.lake.rows("dbo.rebuilt")).toEqual(loaded);
  });

  test("verify finds a row that was altered in the lake, and repairs it when asked", async () => {
    const table = "dbo.checked";
    const [{ path }] = (await app.lake.delta(table)).files;
    await duck(`COPY (FROM (VALUES (1, 1), (2, 99)) AS rows(id, v)) TO '${path}' (FORMAT parquet)`);
    const verify = async (repair: boolean) => (await finish(await app.post("/verify", { table, repair }))).result;

    expect(await verify(false)).toMatchObject({ outcome: "differs", samples: { different: [{ id: "2" }] } });
    const { verification } = await statusOf(table);
    expect([verification.different, verification.samples]).toEqual([1, undefined]);
    expect((await app.post("/differences", { table })).body.verification.samples.different).toEqual([{ id: "2" }]);
    expect(await verify(true)).toMatchObject({ outcome: "repaired", different: 1 });
    expect(await verify(false)).toMatchObject({ outcome: "equal", rows: 2 });
    expect(await app.lake.rows(table)).toEqual(loaded);
  });

  test("maintain runs as a job", async () => {
    const job = await finish(await app.post("/maintain", { table: "dbo.shown" }));
    expect(job).toMatchObject({ state: "succeeded", result: { done: true } });
  });

  test("a job that fails says why", async () => {
    const accepted = await app.post("/replay", { table: "dbo.dropped", reload: true });
    await app.database.run("DROP TABLE dbo.dropped");
    expect(await finish(accepted)).toMatchObject({ state: "failed", error: { code: "TABLE_MISSING" } });
  });

  test("a reload that a pause has stopped does not count as done, and goes on after the resume", async () => {
    const accepted = await app.post("/replay", { table: "dbo.stalled", reload: true });
    await app.post("/pause", { table: "dbo.stalled" });
    expect(await finish(accepted)).toMatchObject({ state: "failed", error: { code: "TABLE_PAUSED" } });
    await app.post("/resume", { table: "dbo.stalled" });
    await tick();
    expect(await statusOf("dbo.stalled")).toMatchObject({ state: "current", generation: 2 });
  });
});

describe("a pattern", () => {
  const [table, names] = ["dbo.re*ed", ["dbo.reloaded", "dbo.replayed"]];
  const namesIn = ({ body }) => body.tables.map(({ table }) => table);

  test("is answered for each of its tables", async () => {
    for (const path of ["/status", "/plan", "/history"])
      expect(namesIn(await app.get(`${path}?table=${table}`))).toEqual(names);
    for (const path of ["/differences", "/pause", "/resume"])
      expect(namesIn(await app.post(path, { table }))).toEqual(names);
  });

  test.for([["/sync"], ["/verify"], ["/maintain"], ["/replay", { rebuild: true }]])(
    "%s gives each a job",
    async ([path, more]) => {
      const answer = await app.post(path, { table, ...more });
      expect([answer.status, namesIn(answer)]).toEqual([200, names]);
      await app.host.drainQueues();
      for (const { id } of answer.body.tables) expect((await app.get(`/jobs/${id}`)).body.state).toBe("succeeded");
    },
  );

  test("goes on past a table that refuses", async () => {
    await app.post("/pause", { table: names[0] });
    const { body } = await app.post("/replay", { table, reload: true });
    expect(body.tables).toMatchObject([
      { table: names[1], state: "queued" },
      { table: names[0], error: { code: "TABLE_PAUSED" } },
    ]);
    await app.post("/resume", { table });
    await app.host.drainQueues();
  });
});

describe("refusing", () => {
  const table = "dbo.shown";

  test.for(endpoints.filter(({ path }) => path !== "/page"))("$method $path needs a key", async ({ method, path }) => {
    expect((await fetch(`${app.host.url}/api${path}`, { method })).status).toBe(401);
  });

  test.for([
    ["/pause", "", 400, /not JSON/],
    ["/pause", "[]", 400, /expected object/],
    ["/pause", {}, 400, /^table: /],
    ...["/sync", "/verify", "/maintain", "/approve", "/differences", "/pause", "/resume"].map((path) => [
      path,
      { table: "dbo.x*" },
      404,
      /no table dbo\.x\*/,
    ]),
    ...["/status", "/plan", "/history"].map((path) => [`${path}?table=dbo.x*`, undefined, 404, /no table/]),
    ["/replay", { table: "dbo.x*", reload: true }, 404, /no table/],
    ["/replay", { table: "dbo.re*", fromVersion: "999999" }, 400, /oldest/],
    ["/erase", { table: "dbo.sho*", keys: [{ id: 1 }] }, 400, /pattern/],
    ["/pause", { table: "dbo.shwon" }, 404, /dbo\.shown\?/],
    ["/pause", { table: "x".repeat(20_000) }, 413, /16384/],
    ["/resume", { table: "../../x" }, 404, /no table/],
    ["/replay", { table }, 400, /exactly one/],
    ["/replay", { table, reload: true, rebuild: true }, 400, /exactly one/],
    ["/replay", { table, reload: false }, 400, /exactly one/],
    ["/replay", { table, fromVersion: 2 ** 53 }, 400, /^fromVersion: /],
    ["/replay", { table, fromVersion: "999999" }, 400, /oldest/],
    ["/replay", { table: "dbo.nothing", rebuild: true }, 404, /no table/],
    ["/verify", { table, repiar: true }, 400, /repiar/],
    ["/verify?repair=true", { table }, 400, /JSON body/],
    ["/history", undefined, 400, /^table: /],
    ["/history?table=dbo.shown&limit=201", undefined, 400, /^limit: /],
    ["/history?table=dbo.shown&before=x", undefined, 400, /^before: /],
    ["/status?table=a&table=b", undefined, 400, /twice/],
    ["/jobs/nothing", undefined, 404, /no such job/],
  ])("bad request %#, to %s, gets a problem and changes nothing", async ([path, body, status, detail]) => {
    const before = await app.lake.files();
    const answer = body === undefined ? await app.get(path) : await app.post(path, body);
    expect(answer).toMatchObject({ status, body: { status, detail: expect.stringMatching(detail) } });
    expect(await app.lake.files()).toEqual(before);
  });

  test("a wrong path or method gets a problem, and a GET never changes anything", async () => {
    expect(await (await app.host.fetch("/api/tables")).json()).toMatchObject({ status: 404, code: "UNKNOWN_ROUTE" });
    const response = await app.host.fetch(`/api/pause?table=${table}`);
    expect([response.status, response.headers.get("allow")]).toEqual([405, "POST"]);
    expect(await statusOf(table)).toMatchObject({ state: "current" });
  });

  test("a fault in the app's settings gets 500 with its remedy", async () => {
    const host = await startFunctionsHost({ env: { ...app.env, TIDEMARK_LAKE: "" }, queues: false });
    onTestFinished(host.close);
    const { body } = await call(host, "GET", "/status");
    expect(body).toMatchObject({ status: 500, code: "BAD_SETTING", detail: expect.stringContaining("TIDEMARK_LAKE") });
  });
});
