import { createHash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { expect, test } from "vitest";
import { numbersBetween } from "../../lib/core/at-once.ts";
import { dayMs, minuteMs } from "../../lib/core/runtime.ts";
import { openVersion } from "../../lib/destinations/delta/log/snapshot.ts";
import { History, idAndText, passedDeadline, schemaOf, sorted } from "../harness/manifest-history.ts";

const rowsFrom = (first, last, v = "old") => numbersBetween(first, last).map((id) => [id, v]);
const hex = (number) => createHash("md5").update(String(number)).digest("hex");
const writes = (history) => history.store.requests.filter(({ kind }) => kind !== "read" && kind !== "list");

async function published(...ranges) {
  const history = new History();
  await history.load(idAndText, ...ranges);
  await history.publish();
  return history;
}

function dataFilesRead(history) {
  const reads = history.store.requests.filter(({ kind, path }) => kind === "read" && /tables.*part-/.test(path));
  return new Set(reads.map(({ path }) => path));
}

const deltas = 400 * Number(process.env.TIDEMARK_TEST_RUNS ?? 1);

test(`after ${deltas} small deltas a table has few files, and a run costs what it did at the start`, async () => {
  const history = await published(rowsFrom(1, 5000));
  const costs = [];
  for (let delta = 1; delta <= deltas; delta++) {
    history.nowMs += 5 * minuteMs;
    await history.changes([
      ["U", ((delta * 7919) % 5000) + 1, "new"],
      ["I", 5000 + delta, "new"],
    ]);
    history.store.reset();
    const { files, isMaintenanceDue } = await history.publish();
    costs.push({
      requests: history.store.count().requests,
      log: history.store.count({ path: /_delta_log|\/work\// }).bytesRead,
    });
    expect(files).toBeLessThan(30);
    if (isMaintenanceDue) await history.maintain();
  }
  const growth = (measure) => {
    const total = (runs) => runs.reduce((sum, cost) => sum + cost[measure], 0);
    return total(costs.slice(-100)) / total(costs.slice(20, 120));
  };
  expect(growth("requests")).toBeLessThan(1.25);
  expect(growth("log")).toBeLessThan(1.5);
  const rows = await history.rows();
  expect(rows.map(([id]) => id)).toEqual(numbersBetween(1, 5000 + deltas));
  expect(rows.filter(([, v]) => v === "new")).toHaveLength(deltas + Math.min(deltas, 5000));
});

test("scattered updates write a small share of the table, and read only keys from its files", async () => {
  const range = (first) => numbersBetween(first, first + 29_999).map((id) => [id, hex(id) + hex(-id)]);
  const history = await published(range(0), range(30_000));
  const tableBytes = (await history.snapshot()).files.reduce((sum, { bytes }) => sum + bytes, 0);
  history.store.reset();
  await history.changes(numbersBetween(0, 213).map((step) => ["U", step * 280, hex(step)]));
  await history.sync();
  expect(history.store.count().bytesWritten).toBeLessThan(tableBytes * 0.01);
  expect(history.store.count({ path: /tables.*part-/ }).bytesRead).toBeLessThan(tableBytes * 0.15);
});

test("after many scattered inserts of GUIDs, one update still reads a few files", async () => {
  const guid = (number) => hex(number).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  const fileTarget = { rows: 100, bytes: 1e9 };
  const history = new History();
  await history.load(schemaOf([["id", "string", "guid"]]));
  for (let delta = 0; delta < 64; delta++) {
    await history.changes(numbersBetween(delta * 90, delta * 90 + 89).map((number) => ["I", guid(number)]));
    await history.publish();
    await history.maintain({ fileTarget });
  }
  expect((await history.snapshot()).files.length).toBeGreaterThan(50);
  await history.changes([["U", guid(7)]]);
  history.store.reset();
  await history.publish();
  expect(dataFilesRead(history).size).toBeLessThan(10);
  expect(await history.rows()).toEqual(sorted(numbersBetween(0, 64 * 90 - 1).map((number) => [guid(number)])));
});

test("a big file is rewritten once it is heavily masked, and not before", async () => {
  const history = await published(rowsFrom(1, 8000));
  const deleteRows = (first, last) => history.changes(numbersBetween(first, last).map((id) => ["D", id]));
  await deleteRows(1, 1500);
  expect(await history.publish()).toMatchObject({ isMaintenanceDue: false });
  await deleteRows(1501, 2500);
  await history.sync();
  expect((await history.snapshot()).files).toMatchObject([{ rows: 5500, deletionVector: undefined }]);
});

test("vacuum keeps a removed file for seven days from its removal, and then the table falls quiet", async () => {
  const history = await published(rowsFrom(1, 1));
  history.nowMs += 20 * dayMs;
  await history.changes([["U", 1, "new"]]);
  await history.sync();
  history.nowMs += 6.9 * dayMs;
  await history.maintain({ force: true });
  expect(await history.rows(await openVersion(history.lake, 0))).toEqual(rowsFrom(1, 1));

  history.nowMs += 0.2 * dayMs;
  await history.sync();
  expect(history.paths(/tables.*part-/)).toHaveLength(1);
  expect(await history.rows()).toEqual([[1, "new"]]);

  history.nowMs += 100 * dayMs;
  history.store.reset();
  expect(await history.publish()).toMatchObject({ isMaintenanceDue: false });
  await history.maintain({ force: true });
  expect(writes(history)).toEqual([]);
});

test("a busy table's vacuum keeps a week of versions without reading their commits", async () => {
  const history = await published(rowsFrom(1, 1));
  for (let version = 1; version <= 45; version++) {
    history.nowMs += dayMs / 4;
    await history.changes([["U", 1, `${version}`]]);
    await history.publish();
  }
  history.store.reset();
  // Version 17 was replaced less than seven days ago.
  expect(await history.maintain({ force: true })).toMatchObject({ filesVacuumed: 17 });
  expect(history.store.count({ path: /_delta_log\/0+[23][1-9]\.json/ }).requests).toBe(0);
  expect(await history.rows(await openVersion(history.lake, 17))).toEqual([[1, "17"]]);
});

test("a draft is safe from vacuum and compaction, however old", async () => {
  const history = await published(rowsFrom(1, 2), rowsFrom(3, 4));
  await history.begin(idAndText);
  for (let id = 1; id <= 20; id++) await history.range([[id, "new"]]);
  await history.changes([]);
  while (history.paths(/tables.*part-/).length === 2) await history.publish({ deadline: passedDeadline });

  history.nowMs += 60 * dayMs;
  expect(await history.maintain({ force: true })).toMatchObject({ filesVacuumed: 0, filesCompacted: 0 });
  history.store.reset();
  await history.publish();
  expect(history.store.count({ kind: "copy" }).requests).toBe(4);
  expect(await history.rows()).toEqual(rowsFrom(1, 20, "new"));
});

test("the log keeps thirty days, from a checkpoint on", async () => {
  const history = await published(rowsFrom(1, 1));
  for (let day = 1; day <= 55; day++) {
    history.nowMs += dayMs;
    await history.changes([["U", 1, `day ${day}`]]);
    await history.sync();
  }
  expect(history.paths(/_delta_log\/\d/).sort()[0]).toMatch(/020\.checkpoint\.parquet$/);
  expect(await openVersion(history.lake, 20)).toMatchObject({ version: 20 });
  expect(await openVersion(history.lake, 19)).toBeUndefined();
  expect(await history.rows()).toEqual([[1, "day 55"]]);
});

test("the sweep deletes a file once another attempt has its slot, and never by age", async () => {
  const history = await published(rowsFrom(1, 1));
  const slot = { kind: "batch", number: history.head.state.nextBatch };
  const [slow] = await history.write(slot, [["U", 1, "slow"]]);
  history.nowMs += 400 * dayMs;
  expect(await history.maintain()).toMatchObject({ filesSwept: 0 });

  await history.changes([["U", 1, "fast"]]);
  history.nowMs += dayMs;
  history.store.reset();
  expect(await history.maintain()).toMatchObject({ filesSwept: 1 });
  expect(history.store.count({ path: /manifests.*0[12]\.json/ }).requests).toBe(0);
  expect(history.paths(/changes/)).toHaveLength(2);
  expect(history.paths(/changes/).join()).not.toContain(slow.path);

  await history.write(slot, [["U", 1, "slower"]]);
  expect(await history.maintain({ force: true })).toMatchObject({ filesSwept: 1 });
});

test("retention deletes whole superseded generations, and never the published one", async () => {
  const options = { force: true, keepGenerationsMs: 10 * dayMs };
  const history = await published(rowsFrom(1, 1));
  await history.load(idAndText, rowsFrom(2, 2));
  await history.publish();
  history.nowMs += 9 * dayMs;
  await history.load(idAndText, rowsFrom(3, 3));
  expect(await history.maintain(options)).toMatchObject({ filesRetired: 0 });

  history.nowMs += 100 * dayMs;
  expect(await history.maintain({ force: true })).toMatchObject({ filesRetired: 0 });
  expect(await history.maintain(options)).toMatchObject({ filesRetired: 1 });
  expect(history.paths(/changes/).map((path) => /generation=(\d)/.exec(path)[1])).toEqual(["2", "3"]);
});

test.each([
  ["commit", 1],
  ["save its draft", 20],
])("a purge leaves no old value, also when a stalled writer goes on to %s", async (_, ranges) => {
  const history = await published([[1, "secret"]]);
  for (let id = 2; id <= 12; id++) {
    await history.changes([["I", id, "secret"]]);
    await history.publish();
  }
  await history.load(idAndText, ...numbersBetween(1, ranges).map((id) => [[id, "secret"]]));
  // Two steps in, the draft has only its copies left to make.
  await history.publish({ deadline: passedDeadline });
  await history.publish({ deadline: passedDeadline });
  const signals = new EventEmitter().setMaxListeners(0);
  async function copy(from, to) {
    const content = await history.store.read(from);
    signals.emit("stalled");
    await once(signals, "released");
    await history.store.overwrite(to, content);
  }
  const stalled = history.publish({ deadline: passedDeadline }, history.lakeOn({ ...history.store, copy }));
  await once(signals, "stalled");

  await history.begin(idAndText, { purgeBefore: 3 });
  await history.range([[1, "hashed"]]);
  await history.changes([]);
  await expect(history.purge()).rejects.toThrow("follows the swap");
  await history.publish();
  await history.changes([["I", 2, "hashed"]]);
  await history.publish();
  await history.purge();
  signals.emit("released");
  expect(await stalled).toMatchObject({ kind: "published", rows: 2 });
  expect(history.paths(/./).filter((path) => history.text(path).includes("secret"))).toEqual([]);

  await history.purge();
  await history.changes([["D", 1]]);
  await history.publish();
  expect(await history.rows()).toEqual([[2, "hashed"]]);
});
