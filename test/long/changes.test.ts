import { expect } from "vitest";
import { inBothIsolations, insertSeries, standInTest, test, twoRows } from "../sync/fixture.ts";

inBothIsolations(test, () => {
  test("inserts, updates, key changes and deletes reach the change files and the Delta table", async ({
    database,
    sync,
    lake,
  }) => {
    await database.run("INSERT dbo.t VALUES (3, 3), (4, 4); UPDATE dbo.t SET v = 10 WHERE id = 1;");
    await database.run("UPDATE dbo.t SET id = 22 WHERE id = 2; DELETE dbo.t WHERE id = 4;");

    expect(await sync()).toMatchObject({ "dbo.t": { outcome: "changed", rows: 5 }, "dbo.other": { outcome: "idle" } });
    expect((await lake.changes("dbo.t")).map(({ _op, id, v }) => [_op, id, v])).toEqual([
      ["S", 1, 1],
      ["S", 2, 2],
      ["U", 1, 10],
      ["D", 2, null],
      ["I", 3, 3],
      ["D", 4, null],
      ["I", 22, 2],
    ]);
    expect(await lake.rows("dbo.t")).toEqual([
      { id: 1, v: 10 },
      { id: 3, v: 3 },
      { id: 22, v: 2 },
    ]);
  });

  test("a change is delivered once, in a folder named after its version", async ({ database, sync, lake }) => {
    await database.run("UPDATE dbo.t SET v = v + 1");
    const [{ version }] = await database.query("SELECT CHANGE_TRACKING_CURRENT_VERSION() AS version");

    expect((await sync())["dbo.t"].rows).toBe(2);
    expect((await sync())["dbo.t"]).toMatchObject({ outcome: "idle", rows: 0 });
    const head = (await lake.manifests("dbo.t")).at(-1);
    expect(head.state.watermark.position).toBe(version);
    expect(head.files[0].path).toContain(`sync_generation=1/sync_version=${version}/`);
  });

  test("a transaction that commits after a later one is not lost", async ({ database, sync, lake }) => {
    const slow = await database.connect();
    await slow.run("BEGIN TRANSACTION; INSERT dbo.other VALUES (7);");
    await database.run("UPDATE dbo.t SET v = 5");
    await sync("dbo.t");
    await slow.run("COMMIT");
    await sync();
    expect(await lake.rows("dbo.other")).toEqual([{ id: 7 }]);
  });

  test("an idle run writes nothing", async ({ sync, lake }) => {
    const before = await lake.files();
    await sync();
    expect(await lake.files()).toEqual(before);
  });

  test("an empty table is readable and has its schema", async ({ lake }) => {
    expect((await lake.delta("dbo.other")).fields).toMatchObject([{ name: "id", type: "integer" }]);
    expect(await lake.rows("dbo.other")).toEqual([]);
  });

  test("a delta larger than an invocation finishes, and the Delta table shows it all at once", async ({
    database,
    configure,
    sync,
    lake,
  }) => {
    await database.run(insertSeries("dbo.t", 3, 10));
    await sync();
    await configure({ "dbo.t": { rangeRows: 3 } });
    await database.run("UPDATE dbo.t SET v = -1");

    const updatedAfterEachRun = [];
    for (let backlog = 1; backlog > 0 && updatedAfterEachRun.length < 30; ) {
      ({ backlog } = (await sync("--max-seconds", "0"))["dbo.t"]);
      updatedAfterEachRun.push((await lake.rows("dbo.t")).filter(({ v }) => v === -1).length);
    }
    expect(updatedAfterEachRun.slice(0, 3)).toEqual([0, 0, 0]);
    expect(new Set(updatedAfterEachRun)).toEqual(new Set([0, 10]));
  });

  standInTest(
    "a quiet table beside a busy one outlives three retention periods without a reload",
    async ({ database, wait, sync, lake }) => {
      await database.run("ALTER DATABASE CURRENT SET CHANGE_TRACKING (CHANGE_RETENTION = 8 HOURS)");
      const before = (await lake.manifests("dbo.t")).length;
      for (let hour = 1; hour <= 24; hour++) {
        await database.run(`INSERT dbo.other VALUES (${hour})`);
        await wait(60);
        expect((await sync())["dbo.t"].outcome).toBe("idle");
      }
      const heartbeats = (await lake.manifests("dbo.t")).slice(before);
      expect(heartbeats.map(({ files }) => files)).toEqual(Array(12).fill([]));
      expect(await lake.rows("dbo.t")).toEqual(twoRows);
    },
  );

  standInTest("a live row that the server records as deleted stays", async ({ database, sync, lake }) => {
    await database.run("EXEC standin.behave 'wrongOperation', 1; UPDATE dbo.t SET v = 9 WHERE id = 1;");
    await sync();
    expect(await lake.rows("dbo.t")).toEqual([{ id: 1, v: 9 }, twoRows[1]]);
  });
});
