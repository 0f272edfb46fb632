import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { BlobJobs } from "../../lib/azure/jobs.ts";
import { BlobLeases } from "../../lib/azure/leases.ts";
import { BlobTaskBoard } from "../../lib/azure/task-board.ts";
import { wakeWorkers } from "../../lib/azure/wake-ups.ts";
import { openWorkStorage } from "../../lib/azure/work-storage.ts";
import { startAzurite } from "../harness/azurite.ts";
import { storageProxy } from "./proxies.ts";

let azurite = null;
beforeAll(async () => {
  azurite = await startAzurite();
});
afterAll(() => azurite.close());

/** The app's own account, behind a proxy that never answers what `stalls` picks. Each stall takes half a minute. */
async function stallingStorage(stalls: (request: string) => boolean) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const proxy = await storageProxy(azurite.connectionString, (request) => {
    if (stalls(request)) return new Promise(() => vi.advanceTimersByTime(30_000));
  });
  onTestFinished(() => {
    vi.useRealTimers();
    proxy.close();
  });
  return openWorkStorage({ AzureWebJobsStorage: proxy.connectionString });
}

test("shared work goes on although every request stalls once", async () => {
  let requests = 0;
  const storage = await stallingStorage(() => requests++ % 2 === 0);
  const [board, jobs, leases] = [BlobTaskBoard, BlobJobs, BlobLeases].map((Part) => new Part(storage.container));

  await board.put({ id: "t", lastTurnMs: 0 });
  expect(await board.update({ id: "t", lastTurnMs: 1 })).toBe(true);
  expect(await board.list()).toEqual([{ id: "t", lastTurnMs: 1 }]);
  await board.remove({ id: "t" });
  expect(await board.list()).toEqual([]);

  await jobs.write({ id: "j" });
  expect(await jobs.read("j")).toEqual({ id: "j" });

  const lease = await leases.claimPlace("pool", 1);
  expect(await leases.placesTaken("pool")).toBe(1);
  await lease.release();
  expect(await leases.placesTaken("pool")).toBe(0);

  await wakeWorkers(storage, "SalesDB", 1);
  requests = 1;
  expect((await (await storage.queue()).getProperties()).approximateMessagesCount).toBe(1);
});

test("an account that never answers fails a request within a minute", async () => {
  let stalls = 0;
  const { container } = await stallingStorage(() => ++stalls > 0);
  await expect(new BlobTaskBoard(container).list()).rejects.toMatchObject({
    code: "WORK_STORAGE_FAILED",
    message: expect.stringContaining("ETIMEDOUT"),
  });
  expect(stalls).toBe(2);
});
