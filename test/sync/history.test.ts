import { describe, expect } from "vitest";
import { asAdministrator, onSqlServer, trackedTable } from "../harness/scenario.ts";
import { inBothIsolations, loginWith, standInTest, test, twoRows } from "./fixture.ts";

async function expectReload({ sync, lake }, reason: string, rows: object[]) {
  expect((await sync())["dbo.t"]).toMatchObject({ outcome: "reloaded", reason });
  expect(await lake.rows("dbo.t")).toEqual(rows);
  expect((await lake.manifests("dbo.t")).at(-1).state.generation.reason).toBe(reason);
  expect((await sync())["dbo.t"].outcome).toBe("idle");
}

async function expectRefusal({ trySync, lake }, code: string, remedy: string) {
  const before = await lake.files();
  const { outcome, error } = (await trySync())["dbo.t"];
  expect({ outcome, ...error }).toMatchObject({ outcome: "failed", code, remedy: expect.stringContaining(remedy) });
  expect(await lake.files()).toEqual(before);
}

async function updateTimes(database, times: number, value: string) {
  for (let time = 0; time < times; time++) await database.run(`UPDATE dbo.t SET v = ${value} WHERE id = 1`);
}

inBothIsolations(test, () => {
  standInTest("an expired watermark gives a reload", async ({ database, sync, lake }) => {
    await database.run("DELETE dbo.t WHERE id = 1; EXEC standin.expire_changes;");
    await expectReload({ sync, lake }, "expired", [twoRows[1]]);
  });

  standInTest(
    "a watermark that expires between its check and the read gives a reload",
    async ({ database, store, sync, lake }) => {
      await database.run("DELETE dbo.t WHERE id = 1");
      // The newest manifest is fetched after the poll, and before the read.
      const newest = new RegExp(`manifests/dbo/t/0+${(await lake.manifests("dbo.t")).length}\\.json`);
      store.after("read", newest, () => database.run("EXEC standin.expire_changes"));
      await expectReload({ sync, lake }, "expired", [twoRows[1]]);
    },
  );

  standInTest(
    "a read that a clean-up overtakes moves no watermark, so the reload may be left to a later run",
    async ({ database, sync, lake }) => {
      await database.run(`DELETE dbo.t WHERE id = 1;
      EXEC standin.run_after 0, 'EXEC standin.expire_changes', @containing = 'SYS_CHANGE_OPERATION'`);
      await sync("dbo.t", "--max-seconds", "0");
      await sync();
      expect(await lake.rows("dbo.t")).toEqual([twoRows[1]]);
    },
  );

  standInTest(
    "a clean-up just after the catalog was read is not taken for no change",
    async ({ database, sync, lake }) => {
      await database.run("DELETE dbo.t WHERE id = 1");
      await database.run("EXEC standin.run_after 0, 'EXEC standin.expire_changes', @containing = '/* changes */'");
      await expectReload({ sync, lake }, "expired", [twoRows[1]]);
    },
  );

  standInTest(
    "a table that is dropped while the catalog is read is missing, not keyless",
    async ({ database, trySync, lake }) => {
      await database.run("EXEC standin.run_after 2, 'DROP TABLE dbo.t', @containing = 'sys.columns'");
      await expectRefusal({ trySync, lake }, "TABLE_MISSING", "GRANT SELECT");
    },
  );

  test("a truncate with no later write empties the table", async ({ database, sync, lake }) => {
    await database.run("TRUNCATE TABLE dbo.t");
    await expectReload({ sync, lake }, "tracking-restarted", []);
  });

  test("a truncate that moves no version at all empties the table too", async ({ database, sync, lake }) => {
    await database.run("CREATE TABLE dbo.u (id int PRIMARY KEY); INSERT dbo.u VALUES (1);");
    await database.run("ALTER TABLE dbo.u ENABLE CHANGE_TRACKING");
    await sync();
    await database.run("TRUNCATE TABLE dbo.u");
    expect((await sync())["dbo.u"].outcome).toBe("reloaded");
    expect(await lake.rows("dbo.u")).toEqual([]);
  });

  standInTest(
    "what such a truncate hides behind an equal row count is mended within a day",
    async ({ database, wait, tidemark, sync, lake }) => {
      await database.run("CREATE TABLE dbo.u (id int PRIMARY KEY); INSERT dbo.u VALUES (1);");
      await database.run("ALTER TABLE dbo.u ENABLE CHANGE_TRACKING");
      await sync();
      expect((await tidemark("status", "dbo.u")).stdout).toContain("a truncate would not show");
      await database.run("TRUNCATE TABLE dbo.u; INSERT dbo.u VALUES (2);");
      await sync();
      expect(await lake.rows("dbo.u")).toEqual([{ id: 2 }]);
      await wait(25 * 60);
      await sync();
      expect((await tidemark("status", "dbo.u")).stdout).not.toContain("a truncate would not show");
    },
  );

  test("tracking turned off and on gives a reload", async ({ database, sync, lake }) => {
    await database.run("ALTER TABLE dbo.t DISABLE CHANGE_TRACKING");
    await database.run("UPDATE dbo.t SET v = 9 WHERE id = 2");
    await database.run("ALTER TABLE dbo.t ENABLE CHANGE_TRACKING");
    await expectReload({ sync, lake }, "tracking-restarted", [twoRows[0], { id: 2, v: 9 }]);
  });

  test("a table that is dropped and created again gives a reload", async ({ database, sync, lake }) => {
    await database.run("DROP TABLE dbo.t");
    await database.run(`${trackedTable("dbo.t", "id int PRIMARY KEY, v int")} INSERT dbo.t VALUES (3, 3);`);
    await expectReload({ sync, lake }, "table-replaced", [{ id: 3, v: 3 }]);
  });

  test("a rename swap gives a reload", async ({ database, sync, lake }) => {
    await database.run(`${trackedTable("dbo.staged", "id int PRIMARY KEY, v int")} INSERT dbo.staged VALUES (3, 3);`);
    await sync();
    await database.run(
      "EXEC sp_rename 'dbo.t', 'x'; EXEC sp_rename 'dbo.staged', 't'; EXEC sp_rename 'dbo.x', 'staged';",
    );
    await expectReload({ sync, lake }, "table-replaced", [{ id: 3, v: 3 }]);
    expect(await lake.rows("dbo.staged")).toEqual(twoRows);
  });

  describe("where the login sees the fork", () => {
    test.override(onSqlServer);

    test.for([0, 7])("a restore gives a reload, with %i commits since", async (commits, { database, sync, lake }) => {
      const restore = await database.backUp();
      await updateTimes(database, 5, "v + 10");
      await sync();
      await restore();
      for (let id = 0; id < commits; id++) await database.run(`INSERT dbo.other VALUES (${id})`);
      await expectReload({ sync, lake }, "database-restored", twoRows);
    });
  });

  describe("where the login sees each commit at once, and no fork", () => {
    test.override(asAdministrator);

    standInTest("the commit table alone shows a restore", async ({ database, sync, lake }) => {
      const restore = await database.backUp();
      await updateTimes(database, 2, "v + 10");
      await sync();
      await restore();
      for (let id = 0; id < 3; id++) await database.run(`INSERT dbo.other VALUES (${id})`);
      await expectReload({ sync, lake }, "database-restored", twoRows);
    });

    standInTest(
      "a restore whose new history skips the watermark's version is seen",
      async ({ database, sync, lake }) => {
        const restore = await database.backUp();
        await updateTimes(database, 1, "v + 10");
        await sync();
        await restore();
        await database.run("EXEC standin.behave 'versionGaps', 1; INSERT dbo.other VALUES (1);");
        await expectReload({ sync, lake }, "database-restored", twoRows);
      },
    );
  });

  describe("where the login sees each commit at once, and the fork", () => {
    test.override({ ...onSqlServer, ...asAdministrator });

    test("a new fork that has lost nothing gives no reload", async ({ database, sync }) => {
      await (await database.backUp())();
      await database.run("UPDATE dbo.t SET v = 5");
      expect((await sync())["dbo.t"]).toMatchObject({ outcome: "changed", rows: 2 });
    });

    test("a restore to a load's own beginning voids the range that was read since", async ({
      database,
      store,
      sync,
      lake,
    }) => {
      await database.run(`${trackedTable("dbo.fresh", "id int PRIMARY KEY")} INSERT dbo.fresh VALUES (1)`);
      const restore = await database.backUp();
      store.after("createIfAbsent", /manifests.dbo.fresh/, () => database.run("INSERT dbo.fresh VALUES (2)"));
      store.after("upload", /range-/, restore);
      await sync("dbo.fresh");
      await sync();
      expect(await lake.rows("dbo.fresh")).toEqual([{ id: 1 }]);
    });
  });

  standInTest(
    "a restore that no probe may see is mended within a day, and status says why",
    async ({ database, wait, tidemark, sync, lake }) => {
      await database.run("EXEC standin.behave 'restoreProbes', 'denied'");
      const restore = await database.backUp();
      await updateTimes(database, 1, "v + 10");
      await sync();
      expect((await tidemark("status", "dbo.t")).stdout).toContain("no probe that would show a restore");
      await restore();
      for (let id = 0; id < 3; id++) await database.run(`INSERT dbo.other VALUES (${id})`);
      await wait(25 * 60);
      expect((await sync())["dbo.t"]).toMatchObject({ outcome: "changed", rows: 1 });
      expect(await lake.rows("dbo.t")).toEqual(twoRows);
    },
  );

  test("tracking turned off is an error that leaves the lake alone", async ({ database, tidemark, trySync, lake }) => {
    await database.run("ALTER TABLE dbo.t DISABLE CHANGE_TRACKING");
    await expectRefusal({ trySync, lake }, "TABLE_NOT_TRACKED", "tidemark doctor");
    await database.run((await tidemark("doctor", "--script")).stdout);
    expect((await trySync())["dbo.t"].outcome).toBe("reloaded");
  });

  test("a lost permission is an error, and granting it again needs no reload", async ({
    database,
    env,
    trySync,
    lake,
  }) => {
    env.TIDEMARK_SQL = await loginWith(database, "SELECT ON SCHEMA::dbo");
    await database.run("UPDATE dbo.t SET v = 5");
    await expectRefusal(
      { trySync, lake },
      "TRACKING_NOT_VISIBLE",
      "GRANT VIEW CHANGE TRACKING ON [dbo].[t] TO [reader",
    );
    await database.run((await trySync())["dbo.t"].error.remedy);
    expect((await trySync())["dbo.t"]).toMatchObject({ outcome: "changed", rows: 2 });
  });

  test("a table that has vanished is an error that leaves the lake alone", async ({ database, trySync, lake }) => {
    await database.run("DROP TABLE dbo.t");
    await expectRefusal({ trySync, lake }, "TABLE_MISSING", "`dbo.t: false`");
  });

  standInTest("a read-only replica is an error that leaves the lake alone", async ({ database, trySync, lake }) => {
    await database.run("UPDATE dbo.t SET v = 5; ALTER DATABASE CURRENT SET READ_ONLY;");
    await expectRefusal({ trySync, lake }, "SOURCE_IS_REPLICA", "primary");
  });

  standInTest(
    "a replica that answers incoherently is an error, not a loop of reloads",
    async ({ database, trySync, lake }) => {
      await database.run("EXEC standin.behave 'replica', 'incoherent'");
      await expectRefusal({ trySync, lake }, "SOURCE_IS_REPLICA", "primary");
    },
  );

  test("readers see both rows throughout two reloads, in one table", async ({ tidemark, lake }) => {
    const { id } = await lake.delta("dbo.t");
    await tidemark("replay", "dbo.t", "--reload");
    await tidemark("replay", "dbo.t", "--reload");
    expect(await lake.delta("dbo.t")).toMatchObject({ id, version: 2 });
    for (const version of [0, 1, 2]) expect(await lake.rows("dbo.t", version)).toEqual(twoRows);
  });
});

test("a table that keeps reloading stops until it is resumed", async ({ database, tidemark, trySync, sync, lake }) => {
  const outcomes = [];
  for (let round = 1; round <= 7; round++) {
    await database.run(`INSERT dbo.other VALUES (${round}); TRUNCATE TABLE dbo.t; INSERT dbo.t VALUES (${round}, 0);`);
    const { outcome, error } = (await trySync())["dbo.t"];
    outcomes.push(error?.code ?? outcome);
  }
  expect(outcomes).toEqual([...Array(5).fill("reloaded"), "RELOAD_LOOP", "RELOAD_LOOP"]);
  expect((await tidemark("resume", "dbo.t")).stdout).toContain("the next sync tries the reload again");
  expect(await tidemark("status", "dbo.t")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("catching-up"),
  });
  await sync();
  expect(await lake.rows("dbo.t")).toEqual([{ id: 7, v: 0 }]);
});

standInTest("a table that is truncated every night never stops", async ({ database, wait, sync }) => {
  for (let night = 1; night <= 7; night++) {
    await wait(24 * 60);
    await database.run(`INSERT dbo.other VALUES (${night}); TRUNCATE TABLE dbo.t;`);
    expect((await sync())["dbo.t"].outcome).toBe("reloaded");
  }
});
