import { expect, test } from "vitest";
import { readSummary, updateSummary } from "../../lib/log/summary.ts";
import { memoryStore } from "../harness/memory-store.ts";

const entry = (name: string) => ({
  table: { schema: "dbo", name },
  folder: `dbo/${name}`,
  sequence: 1,
  checkedAtMs: 1,
});

test("a tick and the workers of its process keep each other's entries in the summary", async () => {
  const store = memoryStore();
  const current = await readSummary(store, "Sales");
  await Promise.all(["a", "b"].map((name) => updateSummary(store, "Sales", [entry(name)])));
  await updateSummary(store, "Sales", [entry("c")], { current });
  expect([...(await readSummary(store, "Sales")).values()]).toEqual(["a", "b", "c"].map(entry));
});
