import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdir, readdir, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, vi } from "vitest";
import { tickTimes } from "../../lib/config/schedule.ts";
import { endpoints } from "../../lib/http/endpoints.ts";
import { Monitor } from "../../lib/serve/monitor.ts";
import { listen } from "../azure/proxies.ts";
import { startAzurite } from "../harness/azurite.ts";
import { call } from "../harness/function-app.ts";
import { startFunctionsHost } from "../harness/functions-host.ts";
import { test as scenario, trackedTable } from "../harness/scenario.ts";
import { series } from "../harness/series.ts";
import { type Served, startServe } from "../harness/serve.ts";

const test = scenario.extend({
  /** Starts with dbo.t, which has two rows. */
  serve: async ({ database, folder, env }, use) => {
    await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, v int")} INSERT dbo.t VALUES (1, 1), (2, 2)`);
    const started: Served[] = [];
    await use(async (settings = {}, args?: string[]) => {
      const served = await startServe({ cwd: folder, env: { ...env, ...settings }, args });
      started.push(served);
      return served;
    });
    await Promise.all(started.map((served) => served.stop("SIGKILL")));
  },
});

const ownKeys = { TIDEMARK_READ_KEY: "a-key-that-only-reads", TIDEMARK_CHANGE_KEY: "a-key-that-also-changes" };
const has = (program: string) => !spawnSync(program, ["--version"]).error;
const metricsOf = async (served: Served) => (await served.fetch("/metrics")).text();

function endOf(served: Served, { statusUrl }) {
  return served.until(() => served.get(statusUrl).then((job) => job.endedAt && job), 50);
}

describe("syncing", () => {
  test("it ticks on its schedule, and logs one line for each sync and no key", async ({ serve, database, lake }) => {
    const served = await serve({ TIDEMARK_SCHEDULE: "* * * * * *" }, []);
    const logged = (pattern: RegExp) => served.until(() => served.log.some((line) => pattern.test(line)));
    await logged(/^\S+Z dbo\.t loaded: 2 rows in /);
    await database.run("DELETE dbo.t WHERE id = 1");
    await logged(/^\S+Z dbo\.t changed: 1 row in /);
    await logged(/^\S+Z tick: 1 table, 1 changed, 1 row in /);
    expect(await lake.rows("dbo.t")).toEqual([{ id: 2, v: 2 }]);

    const [page, read, change] = served.printed.map((line) => line.split(" ").at(-1));
    expect(page).toBe(`${served.url}/api/page#code=${change}`);
    expect(served.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await (await fetch(page)).text()).toContain("<title>");
    expect((await fetch(`${served.url}/api/status?code=${read}`)).status).toBe(200);
    expect((await fetch(`${served.url}/api/pause?code=${change}`, { method: "POST" })).status).toBe(400);
    expect(await served.stop()).toBe(0);
    expect(served.log.at(-1)).toMatch(/stopped by SIGTERM$/);
    expect(served.log.join()).not.toMatch(new RegExp(`${read}|${change}`));
  });

  test("a schedule is read as Azure reads it: in UTC, with both the day and the weekday", async () => {
    const next = async (schedule: string) => new Date((await tickTimes(schedule))(Date.parse("2026-01-01T00:00Z")));
    expect(await next("0 */5 * * * *")).toEqual(new Date("2026-01-01T00:05Z"));
    expect(await next("30 2 13 * Friday")).toEqual(new Date("2026-02-13T02:30Z"));
  });

  test("a source that is down is said once, and shows in the health and the metrics", async ({ serve, database }) => {
    await database.run(trackedTable("dbo.u", "id int PRIMARY KEY"));
    const served = await serve();
    await served.tick();
    expect(await served.get("/health")).toMatchObject({ state: "ok" });
    const before = served.events.length;
    await database.run("EXEC standin.fail_logins 1000, 18456; EXEC standin.disconnect");
    expect(await served.tick()).toMatchObject({ outcome: "failed", failed: 2 });
    expect(served.events.slice(before, -1)).toMatchObject([{ error: { code: "SQL_LOGIN_FAILED" } }]);
    const health = await fetch(`${served.url}/health`);
    expect([health.status, await health.json()]).toMatchObject([503, { state: "failing", code: "SQL_LOGIN_FAILED" }]);
    const metrics = await metricsOf(served);
    expect(metrics).toContain('tidemark_table_failures_total{table="dbo.t"} 1\n');
    expect(metrics).toContain('tidemark_table_state{table="dbo.t",state="failed"} 1\n');
    expect(metrics).toContain('tidemark_ticks_total{outcome="failed"} 1\n');
    const lagIn = (text: string) => Number(/lag_seconds\{table="dbo.t"\} (.*)/.exec(text)[1]);
    await served.until(async () => lagIn(await metricsOf(served)) > lagIn(metrics));

    await database.run("EXEC standin.clear_faults");
    expect(await served.tick()).toMatchObject({ outcome: "succeeded", failed: 0 });
    expect((await fetch(`${served.url}/health`)).status).toBe(200);
  });

  test("what waits for its hours or for approval shows in the log and the metrics", async ({
    serve,
    database,
    folder,
  }) => {
    const [from, to] = [3, 4].map((hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(11, 16));
    const source = { heavyWork: `${from}-${to} UTC`, tables: { "dbo.*": {}, "dbo.u": { exclude: ["v"] } } };
    await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources: { [database.name]: source } }));
    await database.run(trackedTable("dbo.u", "id int PRIMARY KEY, v int"));
    const served = await serve();
    await served.tick();
    await database.run("TRUNCATE TABLE dbo.t; ALTER TABLE dbo.u ADD w int");
    expect(await served.tick()).toMatchObject({ postponed: 1, waiting: 1 });
    const metrics = await metricsOf(served);
    expect(metrics).toContain('tidemark_table_state{table="dbo.t",state="postponed"} 1\n');
    expect(metrics).toContain('tidemark_table_waiting{table="dbo.u"} 1\n');
  });

  test("events that are not delivered show in the metrics", async ({ serve, database, folder }) => {
    const receiver = createServer((socket) => socket.once("data", () => socket.end("HTTP/1.1 403 No\r\n\r\n")));
    onTestFinished(() => void receiver.close());
    await writeFile(
      join(folder, "tidemark.yaml"),
      JSON.stringify({ sources: { [database.name]: { notify: "HOOK" } } }),
    );
    const served = await serve({ HOOK: `http://127.0.0.1:${await listen(receiver)}/` });
    await served.tick();
    expect(await metricsOf(served)).toMatch(
      /^tidemark_notifications_pending\{source=".*",mode="change-tracking"\} 1$/m,
    );
  });

  test("a tick that does not end shows in the health", () => {
    vi.useFakeTimers({ toFake: ["performance"] });
    onTestFinished(() => void vi.useRealTimers());
    const monitor = new Monitor(() => Promise.reject());
    monitor.tickBegan();
    expect(monitor.health()).toMatchObject({ status: 200, jsonBody: { state: "starting" } });
    vi.advanceTimersByTime(11 * 60_000);
    expect(monitor.health()).toMatchObject({ status: 503, jsonBody: { state: "stalled" } });
  });

  test("an edit of the file counts from the next tick, and a bad one stops the syncs until it is mended", async ({
    serve,
    configure,
    database,
    lake,
  }) => {
    await configure({ "dbo.t": {} });
    const served = await serve();
    await served.tick();
    await configure({ "dbo.t": { exclud: ["v"] } }).catch(() => {});
    await database.query("INSERT dbo.t VALUES (3, 3)");
    expect(await served.tick()).toMatchObject({ outcome: "failed" });
    expect(await served.get("/api/status")).toMatchObject({
      code: "BAD_CONFIG",
      detail: expect.stringContaining("exclud"),
    });
    expect(await metricsOf(served)).toContain("tidemark_status_up 0\n");
    expect(await lake.count("dbo.t")).toBe(2);

    await configure({ "dbo.t": { exclude: ["v"] } });
    expect(await served.tick()).toMatchObject({ outcome: "succeeded" });
    await served.until(async () => (await served.get("/api/status")).tables[0].state === "current");
    await served.tick();
    expect(await lake.rows("dbo.t")).toEqual([{ id: 1 }, { id: 2 }, { id: 3 }]);
    expect(await served.stop()).toBe(0);
  });

  test("a load goes on through an edit, beside a second serve and a sync", async ({
    serve,
    configure,
    database,
    lake,
    sync,
    tidemark,
  }) => {
    await database.run(`INSERT dbo.t SELECT value, value FROM ${series(3, 210_000)}`);
    await configure({ "dbo.t": { rangeRows: 10_000 } });
    const both = await Promise.all([serve(), serve()]);
    await Promise.all(both.map((served) => served.until(() => served.ticks().length)));
    await configure({ "dbo.t": { rangeRows: 20_000 } });
    await database.run("DELETE dbo.t WHERE id <= 10");
    await Promise.all([sync(), ...both.map((served) => served.tick())]);
    await both[0].until(async () => (await both[0].tick()).unfinished === 0);

    expect(await Promise.all(both.map((served) => served.stop()))).toEqual([0, 0]);
    expect(both.flatMap(({ events }) => events.filter(({ error }) => error))).toEqual([]);
    expect(await lake.count("dbo.t")).toBe(209_990);
    expect((await tidemark("verify")).status).toBe(0);
  });
});

describe("ending", () => {
  test.for(["SIGTERM", "SIGKILL"])(
    "a job that %s cuts short is finished after the restart",
    async (signal, { serve, database }) => {
      const first = await serve();
      await first.tick();
      await database.run("EXEC standin.stall_after 1, @containing = 'FROM [dbo].[t]'");
      const job = await first.post("/api/replay", { table: "dbo.t", reload: true });
      await first.until(async () => (await database.query("EXEC standin.counters"))[0].pendingFaults === 0);
      // Nor does a client that never ends its request keep the process alive.
      const client = connect(Number(new URL(first.url).port), "127.0.0.1").on("error", () => {});
      client.write(`POST /api/pause?code=${first.keys.change} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{`);
      await first.get("/health");
      expect(await first.stop(signal)).toBe(signal === "SIGTERM" ? 0 : signal);

      const second = await serve();
      expect(await endOf(second, job)).toMatchObject({ state: "succeeded" });
      await second.until(() => second.events.some(({ id, state }) => id === job.id && state === "succeeded"));
      await second.tick();
      expect((await second.get("/api/status")).tables).toMatchObject([{ state: "current", generation: 2, rows: 2 }]);
    },
  );

  test("the record of a job goes after 30 days", async ({ serve, lake }) => {
    const folder = join(lake.root, "tidemark-work", "jobs");
    await mkdir(folder, { recursive: true });
    for (const days of [29, 31]) {
      const at = new Date(Date.now() - days * 86_400_000);
      await writeFile(join(folder, `${days}.json`), "");
      await utimes(join(folder, `${days}.json`), at, at);
    }
    await (await serve()).tick();
    expect(await readdir(folder)).toEqual(["29.json"]);
  });
});

describe("answering", () => {
  test("every endpoint takes the same keys in serve as in the Functions host", async ({ serve, env }) => {
    const [served, azurite] = await Promise.all([serve(ownKeys), startAzurite()]);
    const host = await startFunctionsHost({ env: { ...env, AzureWebJobsStorage: azurite.connectionString } });
    onTestFinished(() => host.close().then(azurite.close));
    await served.tick();
    const hosts = [served, { url: host.url, keys: { read: host.readKey, change: host.functionKey } }];

    for (const { method, path } of endpoints) {
      const body = method === "POST" ? "{}" : undefined;
      const [own, azure] = await Promise.all(
        hosts.map(({ url, keys: { read, change } }) => {
          const statuses = [undefined, "", "wrong", change.slice(0, -1), read, change].flatMap((key) => [
            fetch(`${url}/api${path}`, { method, body, headers: key === undefined ? {} : { "x-functions-key": key } }),
            fetch(`${url}/api${path}${key === undefined ? "" : `?code=${key}`}`, { method, body }),
          ]);
          return Promise.all(statuses.map(async (answer) => (await answer).status));
        }),
      );
      const refused = path === "/page" ? 0 : method === "GET" ? 8 : 10;
      const expected = own.map((_, index) => (index < refused ? 401 : own.at(-1)));
      expect(own.at(-1), path).toBeOneOf([200, 400, 404]);
      expect({ path, own, azure }).toEqual({ path, own: expected, azure: expected });
    }
    const scrape = async (key = "") => (await served.fetch("/metrics", { headers: { authorization: key } })).status;
    expect([await scrape(), await scrape("Bearer wrong")]).toEqual([401, 401]);
    expect([await scrape(`Bearer ${served.keys.read}`), await scrape(`Bearer ${served.keys.change}`)]).toEqual([
      200, 200,
    ]);
    expect([...served.printed, ...served.log].join()).not.toContain("a-key-that");
  });

  test("on a lake in Azure Storage, answers fit the API's description, and bad requests get problems", async ({
    serve,
  }) => {
    const azurite = await startAzurite();
    onTestFinished(azurite.close);
    const served = await serve({ TIDEMARK_LAKE: "azure://lake", TIDEMARK_STORAGE: azurite.connectionString });
    await served.tick();
    const accepted = await call(served, "POST", "/verify", JSON.stringify({ table: "dbo.t" }));
    expect(await endOf(served, accepted.body)).toMatchObject({ state: "succeeded", result: { outcome: "equal" } });
    expect((await call(served, "GET", `/jobs/${accepted.body.id}`)).status).toBe(200);
    expect((await call(served, "GET", "/jobs/..%2F..%2Fx")).body.code).toBe("UNKNOWN_JOB");
    expect((await call(served, "GET", "/status")).body.tables).toMatchObject([{ table: "dbo.t", rows: 2 }]);
    expect((await call(served, "POST", "/pause", "x".repeat(20_000))).status).toBe(413);
    expect((await call(served, "POST", "/erase", "x".repeat(20_000_000))).status).toBe(413);
    for (const path of ["//", "/%", "/constructor"]) expect((await served.get(path)).code).toBe("UNKNOWN_ROUTE");
    expect((await served.post("/metrics", {})).code).toBe("BAD_METHOD");
    expect((await fetch(served.url)).url).toBe(`${served.url}/api/page`);
    expect(served.events.filter(({ error }) => error)).toEqual([]);
  });

  test("a table's name stays text in the metrics and the log", async ({ serve, database, skip }) => {
    await database.run(`${trackedTable('dbo.[a"b\\c\nd]', "id int PRIMARY KEY")}`);
    const served = await serve(ownKeys, []);
    await served.until(() => served.log.some((line) => line.includes("tick: 2 tables")));
    expect(served.log.filter((line) => !/^\d{4}-/.test(line))).toEqual([]);
    const metrics = await metricsOf(served);
    expect(metrics).toMatch(/^tidemark_table_retention_left_seconds\{table="dbo\.\[a\\"b\\\\c\\nd\]"\} 1\d{5}\b/m);
    const documented = await readFile("docs/serve.md", "utf8");
    const names = [...metrics.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    expect(names.filter((name) => !documented.includes(`\`${name}\``))).toEqual([]);

    if (!has("promtool")) skip("promtool is not installed");
    const checked = spawnSync("promtool", ["check", "metrics"], { input: metrics, encoding: "utf8" });
    expect(checked).toMatchObject({ status: 0, stderr: "" });
  });
});

describe("starting", () => {
  test("what keeps it from starting is said with a remedy", async ({ serve, folder }) => {
    const { TIDEMARK_READ_KEY: key } = ownKeys;
    const refusals = [
      [{ TIDEMARK_SQL: "" }, [], /with 2: BAD_SETTING: TIDEMARK_SQL is not set.\n {2}Set /],
      [{ TIDEMARK_SCHEDULE: "often" }, [], /with 2: BAD_SETTING: TIDEMARK_SCHEDULE .*\n {2}Give /],
      [{ TIDEMARK_READ_KEY: "secret" }, [], /with 2: BAD_SETTING: TIDEMARK_READ_KEY has fewer than 16/],
      [{ TIDEMARK_READ_KEY: key, TIDEMARK_CHANGE_KEY: key }, [], /with 2: BAD_SETTING: .* is the same as/],
      [{}, ["--port", "65536"], /with 2: BAD_USAGE: .* from 0 to 65535/],
      [{}, ["--host", ""], /with 2: BAD_USAGE: .* must be an address/],
    ];
    await Promise.all(refusals.map(([env, args, error]) => expect(serve(env, args)).rejects.toThrow(error)));
    await writeFile(join(folder, "tidemark.yaml"), "sorces: {}");
    await expect(serve({}, [])).rejects.toThrow(/with 2: BAD_CONFIG: tidemark.yaml, line 1: .*Did you mean sources/s);
    await rm(join(folder, "tidemark.yaml"));

    const occupant = createServer();
    const args = ["--port", String(await listen(occupant))];
    await expect(serve({}, args)).rejects.toThrow(/with 1: CANNOT_LISTEN: .* it is in use.\n.* another --port/);
    await once(occupant.close(), "close");
    expect((await serve({}, args)).url).toBe(`http://127.0.0.1:${args[1]}`);
  });

  test.skipIf(!has("systemd-analyze"))("systemd takes the unit in the docs", async ({ folder }) => {
    const [unit] = /^\[Unit\][^`]+/m.exec(await readFile("docs/serve.md", "utf8"));
    const file = join(folder, "tidemark.service");
    // It checks that each program is installed.
    await writeFile(file, unit.replace(/(?<=^Exec\w+=)\S+/gm, process.execPath));
    expect(spawnSync("systemd-analyze", ["verify", file], { encoding: "utf8" })).toMatchObject({
      status: 0,
      stderr: "",
    });
  });
});
