import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { sqlProxy } from "../azure/proxies.ts";
import { runCommand } from "../harness/command.ts";
import { countingStore } from "../harness/counting-store.ts";
import { isRealServer } from "../harness/database.ts";
import { trackedTable } from "../harness/scenario.ts";
import { test as withTimer } from "../harness/timer-app.ts";
import { latestIn, versionsOf } from "../sync-points/fixture.ts";

const hour = 60;
const tables = ["dbo.a", "dbo.b"]
  .map(
    (name) =>
      `${trackedTable(name, "id int PRIMARY KEY, v int, note nvarchar(20)")} INSERT ${name} VALUES (1, 1, 'x');`,
  )
  .join("");
const changeBoth = "UPDATE dbo.a SET v += 1; UPDATE dbo.b SET v += 1";

const test = withTimer.skipIf(isRealServer).extend({
  /** The hours begin three hours from now, and last for two. */
  hours: ({ clock }, use) => {
    const startMs = Math.floor(clock.nowMs() / 60_000) * 60_000 + 3 * 3_600_000;
    const [until, end] = [0, 2].map((hours) => new Date(startMs + hours * 3_600_000).toISOString());
    return use({ until, heavyWork: `${until.slice(11, 16)}-${end.slice(11, 16)} UTC` });
  },
  /** Gives dbo.a these settings. */
  schedule: ({ folder, database, hours }, use) =>
    use(async (a: object, source: object = { heavyWork: hours.heavyWork }) => {
      const sources = { [database.name]: { ...source, tables: { "dbo.*": {}, "dbo.a": a } } };
      await writeFile(join(folder, "tidemark.yaml"), JSON.stringify({ sources }));
    }),
  load: ({ database, schedule, sync }, use) =>
    use(async (a: object = {}, source?: object) => {
      await database.run(tables);
      await schedule(a, source);
      await sync();
    }),
  /** What a command says of dbo.a. */
  ask: ({ tidemark }, use) =>
    use(async (...args: string[]) =>
      (await tidemark(...args, "--json")).json.tables.find((it) => it.table === "dbo.a"),
    ),
});

describe("every", () => {
  test("leaves a table alone until it is due, and its lag is not held against it", async ({
    database,
    load,
    ask,
    wait,
    lake,
    tidemark,
  }) => {
    await load({ every: "6h" }, {});
    await database.run(changeBoth);
    await wait(5 * hour);
    const { nextSyncAt, ...report } = await ask("sync");
    expect(report).toMatchObject({ outcome: "not-due", overdueMs: 0, intervalMs: 6 * 3_600_000 });
    expect(report.lagMs).toBeGreaterThanOrEqual(5 * 3_600_000);
    expect([await lake.rows("dbo.a"), await lake.rows("dbo.b")]).toMatchObject([[{ v: 1 }], [{ v: 2 }]]);
    expect(await ask("plan")).toMatchObject({ action: "not-due", nextSyncAt });
    expect(await ask("plan", "--now")).toMatchObject({ action: "pull" });
    const status = { state: "current", overdueMs: 0, nextSyncAt, notInSyncPoint: { reason: "not-due" } };
    expect(await ask("status")).toMatchObject(status);
    expect((await tidemark("sync", "dbo.*")).stdout).toContain(`not-due  next due at ${nextSyncAt.slice(0, 19)}Z`);
    expect((await latestIn(lake)).leftOut).toMatchObject([{ table: "dbo.a", reason: "not-due" }]);

    await wait(3 * hour);
    expect((await ask("status")).overdueMs / 3_600_000).toBeCloseTo(2, 1);
    expect(await ask("sync")).toMatchObject({ outcome: "changed" });
    expect(versionsOf(await latestIn(lake))).toEqual({ "dbo.a": 1, "dbo.b": 1 });
  });

  test("a table that is not due costs no request of its own", async ({
    database,
    load,
    schedule,
    sync,
    env,
    folder,
    store,
    clock,
    wait,
  }) => {
    await load({}, {});
    const sql = await sqlProxy(env.TIDEMARK_SQL);
    onTestFinished(sql.close);
    const settings = { ...env, TIDEMARK_SQL: sql.connectionString };
    async function cost() {
      const [counted, before] = [countingStore(store), sql.counts.roundTrips];
      await runCommand(["sync"], settings, { cwd: folder, runtime: clock, store: counted });
      return { trips: sql.counts.roundTrips - before, paths: counted.requests.map(({ path }) => path).sort() };
    }
    // The first takes the new address.
    await cost();
    const idle = await cost();
    // In a mode of its own, an observation of it would be a round trip more.
    await schedule({ mode: "compare", every: "1d" }, {});
    await sync();
    await cost();
    await database.run("UPDATE dbo.a SET v = 2");
    await wait(10);
    expect(await cost()).toEqual(idle);

    await schedule({ every: "1d" }, {});
    await cost();
    expect(await cost()).toEqual(idle);
    await database.run("UPDATE dbo.b SET v = 2");
    await cost();
    expect(await cost()).toEqual(idle);
  });

  test("never outlasts retention", async ({ database, load, ask, wait, lake }) => {
    await database.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 2 DAYS)");
    await load({ every: "30d" }, {});
    const outcomes = [];
    for (let step = 0; step < 6; step++) {
      await database.run(changeBoth);
      await wait(13 * hour);
      outcomes.push((await ask("sync")).outcome);
    }
    expect(outcomes).toEqual(Array(3).fill(["not-due", "changed"]).flat());
    expect(await lake.rows("dbo.a")).toMatchObject([{ v: 7 }]);

    await database.run(`ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 2 HOURS); ${changeBoth}`);
    expect((await ask("sync")).outcome).toBe("changed");
  });

  test("an interval that retention cuts short excuses no more lag than that", async ({ database, load, ask, wait }) => {
    await database.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 2 DAYS)");
    await load({ every: "30d" }, {});
    await wait(40 * hour);
    expect(await ask("status")).toMatchObject({
      intervalMs: 24 * 3_600_000,
      attention: [{ reason: "expiring" }, { reason: "behind" }],
    });
  });

  test("a daily sync that comes a moment early does not leave it to the end of retention", async ({
    database,
    load,
    ask,
    wait,
  }) => {
    await database.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 2 DAYS)");
    await load({ every: "30d" }, {});
    await database.run(changeBoth);
    await wait(24 * hour - 0.25);
    expect((await ask("sync")).outcome).toBe("changed");
  });

  test("yields to an operator, and to a column that is hidden", async ({ database, load, schedule, ask, lake }) => {
    await load({ every: "1d" });
    for (const asked of ["--now", "a"]) {
      await database.run(changeBoth);
      expect((await ask("sync")).outcome).toBe("not-due");
      expect((await ask("sync", asked)).outcome).toBe("changed");
    }
    await ask("sync");
    expect((await latestIn(lake)).leftOut).toEqual([]);
    await schedule({ every: "1d", exclude: ["note"] });
    expect((await ask("sync")).removed).toContain("the values of note");
    expect(await lake.rows("dbo.a")).toEqual([{ id: 1, v: 3 }]);
  });
});

describe("heavyWork", () => {
  test("a reload waits for the hours, and every command says so", async ({
    database,
    load,
    ask,
    tidemark,
    hours,
    wait,
    lake,
  }) => {
    await load();
    await database.run(`TRUNCATE TABLE dbo.a; INSERT dbo.a VALUES (2, 1, 'y'); ${changeBoth}`);
    const postponed = { work: "reload", reason: "tracking-restarted", until: hours.until };
    expect(await ask("plan")).toMatchObject({ action: "postponed", postponed });
    expect(await ask("sync")).toMatchObject({ outcome: "postponed", postponed, backlog: 0 });
    expect(await ask("status")).toMatchObject({
      state: "postponed",
      postponed,
      notInSyncPoint: { reason: "postponed" },
    });
    for (const command of ["sync", "plan", "status"]) {
      const { stdout, status } = await tidemark(command);
      expect([stdout, status]).toEqual([expect.stringContaining(`waits until ${hours.until.slice(0, 19)}Z`), 0]);
    }
    expect(await latestIn(lake)).toMatchObject({ tables: [{ version: 1 }], leftOut: [{ reason: "postponed" }] });
    expect(await lake.rows("dbo.a")).toMatchObject([{ id: 1 }]);

    await wait(3 * hour + 1);
    expect(await ask("sync")).toMatchObject({ outcome: "reloaded" });
    expect(await lake.rows("dbo.a")).toMatchObject([{ id: 2 }]);
    expect(await ask("status")).not.toHaveProperty("postponed");
  });

  test.for([
    ["sync", "dbo.a"],
    ["sync", "--now"],
    ["replay", "dbo.a", "--reload"],
    ["erase", "dbo.a", "--key", "id=1", "--yes"],
  ])("%s %s does not wait", async (args, { database, load, ask, tidemark, lake }) => {
    await load();
    await database.run("TRUNCATE TABLE dbo.a");
    expect((await ask("sync")).outcome).toBe("postponed");
    expect((await tidemark(...args)).status).toBe(0);
    expect(await lake.rows("dbo.a")).toEqual([]);
    expect((await ask("status")).state).toBe("current");
  });

  test.for([
    ["TRUNCATE TABLE dbo.a", "reload"],
    [changeBoth, "verify"],
  ])(
    "a sync a moment before the hours takes what waits after %s",
    async ([sql, work], { database, load, ask, wait, hours, clock }) => {
      await load({ verifyEvery: "1h" });
      await wait(2 * hour);
      await database.run(sql);
      expect((await ask("sync")).postponed.work).toBe(work);
      await wait((Date.parse(hours.until) - clock.nowMs()) / 60_000 - 0.4);
      expect(await ask("sync")).not.toHaveProperty("postponed");
    },
  );

  test("a large first load waits after a pause too, and is stalled once it has missed its hours", async ({
    database,
    schedule,
    ask,
    tidemark,
    wait,
  }) => {
    await database.run(
      `${trackedTable("dbo.a", "id int PRIMARY KEY")} INSERT dbo.a SELECT value FROM GENERATE_SERIES(0, 200000)`,
    );
    await schedule({});
    expect((await ask("sync")).outcome).toBe("postponed");
    await tidemark("pause", "dbo.*");
    await tidemark("resume", "dbo.*");
    expect(await ask("sync")).toMatchObject({ outcome: "postponed", postponed: { work: "load" } });
    await wait(2 * hour);
    expect(await ask("status")).not.toHaveProperty("attention");

    await wait(4 * hour);
    expect((await ask("sync")).outcome).toBe("postponed");
    const { attention } = await ask("status");
    expect(attention).toMatchObject([{ reason: "stalled" }]);
    await tidemark(.../`tidemark (.*)`/.exec(attention[0].remedy)[1].split(" "));
    expect(await ask("status")).toMatchObject({ state: "current", rows: 200_001 });
  });

  test("a migration waits, unless the setting goes", async ({ database, load, schedule, ask, lake }) => {
    await load();
    await database.run("EXEC sp_rename 'dbo.a.v', 'w', 'COLUMN'");
    expect((await ask("sync")).postponed).toMatchObject({ work: "rewrite", detail: "v becomes w" });
    await schedule({}, {});
    await ask("sync");
    expect(await lake.rows("dbo.a")).toMatchObject([{ w: 1 }]);
  });

  test("changes flow while a verification waits", async ({ database, load, ask, wait, hours }) => {
    await load({ verifyEvery: "1h" });
    await wait(2 * hour);
    const postponed = { work: "verify", until: hours.until };
    expect(await ask("plan")).toMatchObject({ action: "postponed", postponed });
    await database.run(changeBoth);
    expect(await ask("sync")).toMatchObject({ outcome: "changed", postponed });
    expect(await ask("sync")).toMatchObject({ outcome: "idle", postponed });
    expect(await ask("status")).toMatchObject({ state: "current", postponed });
    await wait(hour + 1);
    expect(await ask("sync")).not.toHaveProperty("postponed");
    expect(await ask("status")).toHaveProperty("comparedAt");
  });

  test("a table in mode compare is not overdue between the hours", async ({ database, load, ask, wait, lake }) => {
    await load({ mode: "compare" });
    await database.run(changeBoth);
    await wait(2 * hour);
    expect(await ask("sync")).toMatchObject({ postponed: { work: "verify" }, overdueMs: 0 });
    expect(await lake.rows("dbo.a")).toMatchObject([{ v: 1 }]);
    await wait(hour + 1);
    await ask("sync");
    expect(await lake.rows("dbo.a")).toMatchObject([{ v: 2 }]);
  });
});

test("the timer and its workers follow both", async ({ database, schedule, tick, folder, lake, hours }) => {
  await database.run(tables);
  await schedule({ every: "1h" });
  await tick({ TIDEMARK_CONFIG: join(folder, "tidemark.yaml") });
  await database.run(`${changeBoth}; TRUNCATE TABLE dbo.b`);
  expect((await tick()).at(-1).text).toBe(`"dbo.b": its reload waits until ${hours.until}.`);
  expect([await lake.rows("dbo.a"), await lake.rows("dbo.b")]).toMatchObject([[{ v: 1 }], [{ v: 1 }]]);
});
