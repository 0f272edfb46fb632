import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { firstDifference } from "../demo/lake-watcher.ts";

// Windows has no process groups, by which these tests see what is left running.
const posixTest = test.skipIf(process.platform === "win32");

function startDemo(...args: string[]) {
  const folder = mkdtempSync(join(tmpdir(), "demo-test-"));
  const child = spawn(process.execPath, ["--import", "tsx", "test/demo/main.ts", "--customers", "300", ...args], {
    env: { ...process.env, TMPDIR: folder, TSX_DISABLE_CACHE: "1" },
    detached: true,
  });
  const exited = once(child, "close");
  let output = "";
  const signalGroup = (signal) => {
    try {
      return process.kill(-child.pid, signal);
    } catch {
      return false;
    }
  };
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  onTestFinished(() => {
    signalGroup("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  });
  return {
    pressCtrlC: () => signalGroup("SIGINT"),
    async printed(pattern: RegExp) {
      await expect.poll(() => output, { timeout: 100_000 }).toMatch(pattern);
      return pattern.exec(output)[0];
    },
    async ended() {
      const [status] = await exited;
      await expect.poll(() => signalGroup(0), { message: "a process is left", timeout: 10_000 }).toBe(false);
      expect(readdirSync(folder).filter((name) => !name.startsWith("tsx"))).toEqual([]);
      return { status, output };
    },
  };
}

posixTest("the demo goes through its six steps and ends by itself", async () => {
  const { status, output } = await startDemo().ended();
  expect(status, output).toBe(0);
  const [, load, changes, idle, expiry, orders, history] = output.split(/^\d\/6 /m);
  expect(load).toMatch(/300 snapshot rows.*Oilskin hat.*All 304 rows/s);
  expect(changes).toMatch(/80 updated, 20 deleted.*44\.90 +11 +changed.*Storm lantern.*new.*All 284 rows/s);
  expect(idle).toMatch(/no new file.*All 284 rows/s);
  expect(expiry).toMatch(/generation 2 \(reason: expired\).*ID 3 is gone.*All 283 rows/s);
  const ticks = [...orders.matchAll(/│ +\d +[\d,]+ +([\d.]+) +[\d,]+ +\1\n/g)].map(([, sum]) => sum);
  expect(new Set(ticks).size, orders).toBe(3);
  expect(history).toMatch(/│ Tromsø +\S+ +(\S+) *\n.*│ Bergen +\1 +NULL/);
});

posixTest("with --serve it serves a live status page until Ctrl-C", async () => {
  const demo = startDemo("--serve");
  const page = (await demo.printed(/http:\S+\n/)).trim();
  expect(await (await fetch(page)).text()).toContain("<title>Tidemark</title>");
  const sales = async () => (await (await fetch(`${page.replace("/page", "/status")}&table=Payment`)).json()).tables;
  await expect.poll(async () => (await sales())?.[0].rows ?? 0, { timeout: 60_000, interval: 250 }).toBeGreaterThan(0);
  const { tables } = await (await fetch(page.replace("/page", "/status"))).json();
  expect(tables.filter(({ attention, error }) => attention ?? error)).toMatchObject([
    { table: "dbo.Invoice", attention: [{ reason: "differs" }] },
    { table: "dbo.Voucher", state: "failed" },
  ]);

  demo.pressCtrlC();
  const { status, output } = await demo.ended();
  expect(status).toBe(130);
  expect(output).not.toMatch(/failed|Error/);
});

test("the demo's check notices a lost row and a wrong value", () => {
  const source = [{ id: 1, at: new Date(5) }];
  expect(firstDifference(source, [[1, 5]])).toBeUndefined();
  expect(firstDifference(source, [[1, 6]])).toBe("row 1 is [1,6]");
  expect(firstDifference(source, [])).toBe("it has 0 rows, not 1");
});
