import { expect, test } from "vitest";
import { readDelta } from "../harness/delta-reader.ts";
import { History, idAndText } from "../harness/manifest-history.ts";

const plain = { deletionVectors: false };

// A History holds every deletion from the log against the protocol's rules.
test("a checkpoint that is late for an unfinished purge goes only after the commits that it hides", async () => {
  const history = new History();
  await history.load(idAndText, [[1, "secret"]]);
  await history.publish();
  const logFiles = () => history.paths(/_delta_log\/\d/);
  let late: string;

  async function overtake() {
    await history.publish(plain);
    await history.begin(idAndText, { purgeBefore: 2 });
    await history.range([[1, "hashed"]]);
    await history.changes([]);
    await history.publish(plain);
    const die = (path) => (logFiles().includes(path) ? Promise.reject(new Error("Died.")) : history.store.delete(path));
    await expect(history.purge(plain, history.lakeOn({ ...history.store, delete: die }))).rejects.toThrow("Died.");
  }
  async function createIfAbsent(path, content) {
    if (!late && path.endsWith("checkpoint.parquet")) {
      late = path;
      await overtake();
    }
    return history.store.createIfAbsent(path, content);
  }
  await history.publish(plain, history.lakeOn({ ...history.store, createIfAbsent }));

  expect(logFiles().filter((path) => path <= late)).toEqual([]);
  expect((await readDelta(history.store.read, history.lake.paths.delta)).files).toHaveLength(1);
  expect(await history.rows()).toEqual([[1, "hashed"]]);
});
