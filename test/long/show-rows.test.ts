import { readdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { test as scenario, standInTest, trackedTable } from "../harness/scenario.ts";

const fixtures = {
  /** Runs `tidemark show dbo.t`, and gives its JSON. */
  show: ({ tidemark }, use) => use(async (...args) => (await tidemark("show", "dbo.t", "--json", ...args)).json),
  /** Changes the source and syncs it. Gives a time after that, and well before the next. */
  step: ({ database, sync, wait }, use) =>
    use(async (sql) => {
      await database.run(sql);
      await sync();
      await wait(1);
      const [{ now }] = await database.query("SELECT CONVERT(varchar(23), SYSUTCDATETIME(), 126) AS now");
      await wait(1);
      return now;
    }),
};
const test = scenario.extend(fixtures);
const testOverTime = standInTest.extend(fixtures);

const idAndText = trackedTable("dbo.t", "id int PRIMARY KEY, v nvarchar(100)");
const lines = ({ rows }) => rows.map((row) => Object.values(row).join(" "));

async function fileTimes(root) {
  const names = (await readdir(root, { recursive: true })).sort();
  return Promise.all(names.map(async (name) => [name, (await stat(join(root, name))).mtimeMs]));
}

test("it prints the rows with the lowest keys, with no source, and writes nothing", async ({
  database,
  configure,
  sync,
  show,
  tidemark,
  env,
  folder,
  lake,
}) => {
  await database.run(idAndText);
  await database.run(`INSERT dbo.t VALUES ${Array.from({ length: 30 }, (_, id) => `(${id + 1}, 'old')`)}`);
  await configure({ "dbo.t": { rangeRows: 7 } });
  await sync();
  await database.run(
    "DELETE dbo.t WHERE id < 3; UPDATE dbo.t SET v = 'new' WHERE id = 4; INSERT dbo.t VALUES (-1, NULL)",
  );
  await sync();
  await rm(join(folder, "tidemark.yaml"));
  env.TIDEMARK_SQL = "";
  const before = await fileTimes(lake.root);

  expect((await show()).rows.map(({ id }) => id)).toEqual([-1, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
  expect((await show("--key", "ID=4")).rows).toEqual([{ id: 4, v: "new" }]);
  expect((await show("--key", "id=2")).rows).toEqual([]);
  const { stdout } = await tidemark("show", "t");
  expect(stdout).toMatch(/^dbo.t: the 10 lowest keys of 29 rows\n\nid {2}v\n-1 {2}NULL\n3 {3}old\n4 {3}new\n/);
  expect(await fileTimes(lake.root)).toEqual(before);

  // The hash key is not set.
  await writeFile(join(folder, "tidemark.yaml"), `sources: { ${database.name}: { tables: { dbo.t: { hash: [v] } } } }`);
  await rm(join(lake.folder, "summary.json"));
  await rm(join(lake.folder, "tables"), { recursive: true });
  expect((await show()).rows.map(({ id }) => id)).toEqual([-1, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
});

test("a key of every type is found as people type it, and every value is shown exactly", async ({
  database,
  sync,
  show,
}) => {
  const columns = [
    ["bigint", "9223372036854775807", " +9223372036854775807", "9223372036854775807"],
    ["decimal(38,2)", "-123456789012345678901234567890123456.50", "-123456789012345678901234567890123456.5"],
    ["bit", "1", "TRUE", true],
    ["tinyint", "7", "007", 7],
    ["real", "0.1", "1e-1", 0.1],
    ["date", "'0001-01-01'", "00010101", "0001-01-01"],
    ["datetime2(7)", "'1969-12-31T23:59:59.9999999'", "1969-12-31 23:59:59.9999999"],
    ["datetimeoffset(7)", "'2024-06-01T12:00:00.1234567-03:30'", "2024-06-01 17:30:00.1234567 +02:00"],
    ["datetime", "'2024-06-01T12:00:00.003'", "2024-06-01t12:00:00.003z", "2024-06-01T12:00:00.003000"],
    ["time(3)", "'09:05:00.000'", "9:05"],
    ["uniqueidentifier", "'6F9619FF-8B86-D011-B42D-00C04FC964FF'", "{6f9619ff-8b86-d011-b42d-00c04fc964ff}"],
    ["binary(3)", "0x0a0000", "0A"],
    ["char(6)", "'a=B   '", "A=b"],
  ];
  const names = columns.map((_, index) => `[k ${index}]`);
  const definitions = columns.map(([type], index) => `${names[index]} ${type}`);
  await database.run(trackedTable("dbo.t", `${definitions}, PRIMARY KEY (${names})`));
  await database.run(`INSERT dbo.t VALUES (${columns.map(([, literal]) => literal)})`);
  await sync();
  const keyWith = (changes = {}) =>
    columns.flatMap(([, , typed], index) => ["--key", `k${" _"[index % 2]}${index}=${changes[index] ?? typed}`]);

  const expected = columns.map(([, literal, , shown], index) => [`k_${index}`, shown ?? literal.replaceAll("'", "")]);
  expect((await show(...keyWith())).rows).toEqual([Object.fromEntries(expected)]);
  expect((await show(...keyWith({ 0: "9223372036854775806" }))).rows).toEqual([]);
  expect((await show(...keyWith({ 6: "1969-12-31 23:59:59.9999998" }))).rows).toEqual([]);
  const impossible = { 0: "9223372036854775808", 1: "0.001", 5: "2023-02-29", 6: "2024-06-01T12:00+01:00", 10: "x" };
  for (const [index, value] of Object.entries(impossible)) {
    const { error } = await show(...keyWith({ [index]: value }));
    expect(error).toMatchObject({ code: "BAD_USAGE", message: expect.stringContaining(`for k ${index} is not`) });
  }
  expect((await show(...keyWith().slice(2))).error.message).toContain("also has k 0.");
});

test("a question that has no answer says what to type, and no value can drive the terminal", async ({
  database,
  sync,
  show,
  tidemark,
}) => {
  await database.run(idAndText);
  await database.run("INSERT dbo.t VALUES (1, NCHAR(27) + N'[2J' + NCHAR(155) + NCHAR(10) + NCHAR(8238)), (2, 'NULL')");
  await sync();
  for (const args of [[], ["--key", "id=1"], ["--json"]]) {
    expect((await tidemark("show", "dbo.t", ...args)).stdout).toMatch(/^[ -~\n]+\\u\{?0*202e[ -~\n]+$/);
  }
  expect((await show()).rows[0].v).toBe("\x1b[2J\x9b\n\u202e");
  expect((await tidemark("show", "dbo.t", "--key", "id=2")).stdout).toBe('dbo.t: 1 row\n\nid  2\nv   "NULL"\n');

  expect((await show("--key", "2")).rows).toEqual([{ id: 2, v: "NULL" }]);

  for (const key of [["v=1"], ["1", "--key", "2"], ["id=1", "--key", "id=2"]]) {
    expect((await show("--key", ...key)).error.remedy).toContain("--key id=VALUE");
  }
  expect((await show("--as-of", "last week")).error.code).toBe("BAD_USAGE");
  expect((await tidemark("show", "dbo.*")).status).toBe(2);
});

describe.for([false, true])("with history: %s", (history) => {
  testOverTime(
    "--as-of gives the rows of that time, across a reload and with a column hidden since",
    async ({ database, configure, step, show, tidemark, sync }) => {
      await database.run(trackedTable("dbo.t", "id int PRIMARY KEY, v varchar(9), secret int"));
      await configure({ "dbo.t": { history, rangeRows: 2 } });
      const first = await step("INSERT dbo.t VALUES (1, 'a', 7), (2, 'b', 7), (3, 'c', 7)");
      const second = await step("UPDATE dbo.t SET v = 'A' WHERE id = 1; DELETE dbo.t WHERE id = 2");
      await tidemark("replay", "dbo.t", "--reload");
      const third = await step("INSERT dbo.t VALUES (2, 'B', 7); DELETE dbo.t WHERE id = 3");
      await step("DELETE dbo.t WHERE id = 1");
      expect(lines(await show("--as-of", first))).toEqual(["1 a 7", "2 b 7", "3 c 7"]);
      await configure({ "dbo.t": { history, exclude: ["secret"] } });
      await sync();

      expect(lines(await show("--as-of", `${first}Z`))).toEqual(["1 a", "2 b", "3 c"]);
      expect(lines(await show("--as-of", second))).toEqual(["1 A", "3 c"]);
      expect(lines(await show("--as-of", third))).toEqual(["1 A", "2 B"]);
      const afterTheLast = await show("--as-of", `${first}-01:00`);
      expect(lines(afterTheLast)).toEqual(["2 B"]);
      expect([third, afterTheLast.readAt, afterTheLast.asOf]).toEqual(
        [third, afterTheLast.asOf, afterTheLast.readAt].sort(),
      );
      expect(lines(await show("--as-of", second, "--key", "id=2"))).toEqual([]);
      const { rows, versions } = await show("--as-of", first, "--key", "id=2");
      expect(rows).toEqual([{ id: 2, v: "b" }]);
      const instant = expect.stringMatching(/\.\d{6}Z$/);
      const expected = [
        { id: 2, v: "b", _valid_from: instant, _valid_to: instant, _is_current: false },
        { id: 2, v: "B", _valid_from: instant, _valid_to: null, _is_current: true },
      ];
      expect(versions).toEqual(history ? expected : undefined);

      const { error } = await show("--as-of", "2001-01-01");
      expect(error.code).toBe("TIME_UNAVAILABLE");
      const earliest = /--as-of (\S+)/.exec(error.remedy)[1];
      expect(lines(await show("--as-of", earliest))).toEqual(["1 a", "2 b", "3 c"]);
      const justBefore = new Date(Date.parse(earliest) - 1).toISOString();
      expect((await show("--as-of", justBefore)).error.message).toContain(earliest);
    },
  );
});

testOverTime(
  "the past has the columns of its time, and ends where generations are no longer kept",
  async ({ database, configure, step, show, tidemark }) => {
    await database.run(idAndText);
    const first = await step("INSERT dbo.t VALUES (1, 'a')");
    await step("ALTER TABLE dbo.t DROP COLUMN v");
    expect([lines(await show("--as-of", first)), lines(await show("--as-of", "9999-01-01"))]).toEqual([["1 a"], ["1"]]);

    await tidemark("replay", "dbo.t", "--reload");
    await configure({ "dbo.t": { keepGenerations: "0s" } });
    await tidemark("maintain");
    const earliest = /--as-of (\S+)/.exec((await show("--as-of", first)).error.remedy)[1];
    expect(lines(await show("--as-of", earliest))).toEqual(["1"]);
  },
);

testOverTime(
  "the recent past comes from the Delta table, and after its vacuum from the change files",
  async ({ database, step, show, tidemark, store, clock }) => {
    await database.run(idAndText);
    await step("INSERT dbo.t VALUES (1, 'a'), (2, 'b')");
    const then = await step("UPDATE dbo.t SET v = 'B' WHERE id = 2");
    await step("DELETE dbo.t");
    store.before("read", /\/changes\//, () => {});
    expect([lines(await show("--as-of", then)), store.waiting()]).toEqual([["1 a", "2 B"], 1]);
    clock.aheadMs += 8 * 86_400_000;
    await tidemark("maintain");
    expect([lines(await show("--as-of", then)), store.waiting()]).toEqual([["1 a", "2 B"], 0]);
  },
);

testOverTime("of a table without a key it prints the last changes", async ({ database, configure, step, show }) => {
  await database.run(`CREATE TABLE dbo.t (v int); EXEC sys.sp_cdc_enable_db;
    EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 't', @role_name = NULL`);
  await configure({ "dbo.t": { mode: "cdc" } });
  const first = await step("INSERT dbo.t VALUES (1)");
  await step("INSERT dbo.t VALUES (2); DELETE dbo.t WHERE v = 1");
  expect(lines(await show())).toEqual(["1 S", "2 I", "1 D"]);
  expect(lines(await show("--as-of", first))).toEqual(["1 S"]);
  expect((await show("--key", "v=1")).error.message).toBe("dbo.t has no key.");
});
