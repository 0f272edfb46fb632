import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { numbersBetween } from "../../lib/core/at-once.ts";
import { dayMs } from "../../lib/core/runtime.ts";
import { openVersion } from "../../lib/destinations/delta/log/snapshot.ts";
import { draftRecord } from "../../lib/destinations/delta/merge/draft.ts";
import { parquetObjects, readDelta } from "../harness/delta-reader.ts";
import { History, idAndText, passedDeadline } from "../harness/manifest-history.ts";

// Besides what these tests expect, a History holds every write to the log against the protocol's rules.

const plain = { deletionVectors: false };
const rowsFrom = (first, last, v) => numbersBetween(first, last).map((id) => [id, v]);
const holding = (history, text) => history.paths(/./).filter((path) => history.text(path).includes(text));
const outsideVersion = async (history) => (await readDelta(history.store.read, history.lake.paths.delta)).version;

function versionsOf(history, ending) {
  const paths = history.paths(new RegExp(`_delta_log/\\d+\\.${ending}`));
  return paths.map((path) => Number(/(\d{20})/.exec(path)[1])).sort((left, right) => left - right);
}

async function newestCheckpoint(history) {
  return parquetObjects(
    await history.store.read(
      history
        .paths(/checkpoint\.parquet/)
        .sort()
        .at(-1),
    ),
  );
}

async function published(...ranges) {
  const history = new History();
  await history.load(idAndText, ...ranges);
  await history.publish();
  return history;
}

async function change(history, changes, options) {
  await history.changes(changes);
  return history.publish(options);
}

async function reloadHidden(history, options) {
  await history.begin(idAndText, { purgeBefore: history.head.state.generation.number + 1 });
  await history.range([[1, "hashed"]]);
  await change(history, [], options);
}

/** Each commit masks a row in every one of many files, so its checkpoints are mostly tombstones. */
async function busyTable(commits) {
  const files = numbersBetween(0, 29);
  const history = await published(...files.map((file) => rowsFrom(file * 100, file * 100 + 49, "secret")));
  for (let row = 1; row <= commits; row++)
    await change(
      history,
      files.map((file) => ["D", file * 100 + row]),
    );
  return history;
}

test("a purge leaves a checkpoint and its commit, with tombstones and without old values", async () => {
  const history = await busyTable(20);
  await reloadHidden(history);
  expect(await history.purge()).toEqual({ kind: "done" });
  expect([versionsOf(history, "json"), versionsOf(history, "checkpoint")]).toEqual([[22], [22]]);
  expect((await newestCheckpoint(history)).filter(({ remove }) => remove)).toHaveLength(21 * 30);
  expect(holding(history, "secret")).toEqual([]);
  expect(await outsideVersion(history)).toBe(22);
});

test("a purge stops at its deadline and goes on, with syncs in between", async () => {
  const history = await published(...rowsFrom(1, 300, "secret").map((row) => [row]));
  await reloadHidden(history);
  let calls = 1;
  for (; (await history.purge({ deadline: passedDeadline })).kind === "unfinished"; calls++) {
    await change(history, [["U", 1, "later"]]);
  }
  expect(calls).toBe(3);
  expect(holding(history, "secret")).toEqual([]);
  expect(await history.rows()).toEqual([[1, "later"]]);
});

test.each([
  ["the first version", 0, /json$/],
  ["a later version", 3, /json$/],
  ["a checkpoint", 10, /checkpoint\.parquet$/],
])("a writer that stalls across a purge takes back %s, which the purge had deleted", async (_, version, stallsAt) => {
  const history = new History();
  await history.load(idAndText, [[0, "secret"]]);
  for (let id = 1; id <= version; id++) {
    await history.publish();
    await history.changes([["I", id, "secret"]]);
  }
  async function createIfAbsent(path, content) {
    if (stallsAt.test(path) && !history.head.state.purgeBefore) {
      await history.publish();
      await reloadHidden(history);
      await history.purge();
      expect(history.paths(/./)).not.toContain(path);
    }
    return history.store.createIfAbsent(path, content);
  }
  await history.publish({}, history.lakeOn({ ...history.store, createIfAbsent }));
  expect(versionsOf(history, "")).toEqual([version + 2, version + 2]);
  expect(holding(history, "secret")).toEqual([]);
  expect(await outsideVersion(history)).toBe(version + 2);
  expect(await history.rows()).toEqual([[1, "hashed"]]);
});

test("maintenance deletes a commit that a stale writer made again and died on", async () => {
  const history = await published([[1, "secret"]]);
  const [path] = history.paths(/_delta_log/);
  const content = await history.store.read(path);
  await reloadHidden(history);
  await history.purge();
  await history.store.createIfAbsent(path, content);
  history.nowMs += dayMs;
  await history.sync();
  expect(holding(history, "secret")).toEqual([]);
});

test("dropping deletion vectors keeps the history, and the protocol is the lowest once that has expired", async () => {
  const protocol = async () => (await history.snapshot()).features;
  const history = await published(rowsFrom(1, 3, "old"));
  await change(history, [["D", 1]]);
  expect(await history.publish(plain)).toMatchObject({ kind: "published", version: 6 });
  expect(await protocol()).toEqual({ reader: [], writer: ["checkpointProtection"] });
  expect(versionsOf(history, "checkpoint")).toEqual([3, 4, 5, 6]);
  expect(await history.rows(await openVersion(history.lake, 0))).toEqual(rowsFrom(1, 3, "old"));

  history.nowMs += 29 * dayMs;
  await history.sync(plain);
  expect(versionsOf(history, "json")).toEqual(numbersBetween(0, 6));
  history.nowMs += 2 * dayMs;
  await history.sync(plain);
  expect(versionsOf(history, "json")).toEqual([6, 7]);
  const { protocol: lowest } = (await newestCheckpoint(history)).find(({ protocol }) => protocol);
  expect(lowest).toMatchObject({ minReaderVersion: 1, minWriterVersion: 2 });
  expect(await history.rows()).toEqual(rowsFrom(2, 3, "old"));
});

test.each(numbersBetween(2, 9))("a drop that dies at its write number %i is finished by the next run", async (last) => {
  const history = await published(rowsFrom(1, 3, "old"));
  let writes = 0;
  const createIfAbsent = (path, content) =>
    ++writes === last ? Promise.reject(new Error("Died.")) : history.store.createIfAbsent(path, content);
  await expect(history.publish(plain, history.lakeOn({ ...history.store, createIfAbsent }))).rejects.toThrow("Died.");
  expect(await history.publish({ deletionVectors: undefined })).toMatchObject({ version: 5 });
  expect(versionsOf(history, "checkpoint")).toEqual([2, 3, 4, 5]);
});

test("a rebuild drops a feature that another tool has added in the same way", async () => {
  const history = await published(rowsFrom(1, 2, "old"));
  const features = ["deletionVectors", "timestampNtz"];
  const protocol = { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: features, writerFeatures: features };
  const path = history.paths(/_delta_log/)[0].replace("0.json", "1.json");
  await history.store.createIfAbsent(path, Buffer.from(JSON.stringify({ protocol })));
  await history.rebuild();
  expect((await history.snapshot()).features.reader).toEqual(["deletionVectors"]);
});

test("a busy table opens without reading its tombstones, and also when the record that spares them is lost", async () => {
  const history = await busyTable(32);
  history.store.reset();
  expect(await history.publish()).toMatchObject({ version: 32, rows: 18 * 30 });
  expect(history.store.count({ path: "checkpoint.parquet" }).requests).toBe(0);
  expect(history.store.count({ path: /_delta_log\/\d/ }).requests).toBe(11);

  await history.store.delete(history.paths(/delta-snapshot/)[0]);
  expect(await history.publish()).toMatchObject({ version: 32, rows: 18 * 30 });
});

test("maintenance finds the damaged checkpoint of a busy table", async () => {
  const history = await busyTable(12);
  await history.memory.overwrite(history.paths(/checkpoint\.parquet/)[0], Buffer.from("damaged"));
  const maintenance = history.maintain({ force: true, fileTarget: { rows: 1, bytes: 1 } });
  await expect(maintenance).rejects.toMatchObject({ code: "DELTA_LOG_DAMAGED" });
});

test("tombstones leave the checkpoints after seven days", async () => {
  const history = await published([[1, "old"]]);
  for (let day = 1; day <= 20; day++) {
    history.nowMs += dayMs;
    await change(history, [["U", 1, `day ${day}`]]);
  }
  expect((await newestCheckpoint(history)).filter(({ remove }) => remove)).toHaveLength(7);
});

test("a table with an overwritten commit and a lowered protocol, as the first release left them, goes on", async () => {
  const history = new History({ isDamaged: true });
  const { log } = history.lake;
  const append = log.append.bind(log);
  log.append = (manifest, ...rest) => append({ ...manifest, attempt: `attempt-${manifest.sequence}` }, ...rest);
  await history.load(idAndText, [[1, "secret"]]);
  await history.begin(idAndText, { purgeBefore: 2 });
  await history.range(rowsFrom(1, 3, "old"));
  await history.changes([]);
  await history.changes([["D", 1]]);
  const files = JSON.parse(readFileSync(new URL("released-table.json", import.meta.url), "utf8"));
  for (const path in files) await history.store.overwrite(path, Buffer.from(files[path], "base64"));
  expect(holding(history, '"PURGED"')).toHaveLength(1);

  expect(await history.publish(plain)).toMatchObject({ version: 3, rows: 2 });
  for (let id = 4; id <= 13; id++) await change(history, [["I", id, "old"]], plain);
  // Those of the release's commits, which its own checkpoints left out.
  expect((await newestCheckpoint(history)).filter(({ remove }) => remove)).toHaveLength(3);
  expect(await history.maintain({ ...plain, force: true })).toMatchObject({ filesCompacted: 11 });
  await history.purge();
  expect(versionsOf(history, "json")).toEqual([15]);
  expect(await history.rows()).toEqual(rowsFrom(2, 13, "old"));
});

test("a draft in the first release's shape is made again, and the rebuild that it was for is finished", async () => {
  const history = await published([[1, "old"]]);
  await history.rebuild({ deadline: passedDeadline });
  const { progress: marks, ...draft } = await draftRecord.read(history.lake);
  await draftRecord.write(history.lake, { ...draft, marks });
  expect(history.paths(/heads\/.*\/delta-rebuild\.json$/)).toHaveLength(1);
  expect(await history.publish()).toMatchObject({ kind: "published", version: 1, rows: 1 });
  expect(history.paths(/draft|rebuild/)).toEqual([]);
});
