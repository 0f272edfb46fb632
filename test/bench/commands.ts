import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { forgotten, Orders, table } from "./orders.ts";
import type { Races } from "./race.ts";

/** Every command, each in a new process, in the order of a table's life. */
export function commands(races: Races, rows: number): Promise<void> {
  return races.tell("Commands", rows, (stage) =>
    Orders.with(races, rows, true, async (orders) => {
      const { database, third } = orders;
      const time = (words: string, facts: object, remark = "") =>
        stage.time(words.replace(` ${table}`, "").replace(/ \d+$/, "") + remark, orders.command(stage, words, facts));

      await time("init", { table, settings: { mode: "change-tracking" } });
      await time("doctor", { healthy: true, table });
      await time("sync", { outcome: "loaded", rows }, ", first load");
      await time("sync", { outcome: "idle" }, ", idle");
      await time("status", { state: "current", rows });
      await time(`pause ${table}`, { outcome: "paused" });
      await time(`resume ${table}`, { outcome: "resumed" });

      const [{ version }] = await database.query("SELECT CHANGE_TRACKING_CURRENT_VERSION() AS version");
      await orders.change();
      await time("sync", { outcome: "changed", rows: 3 * third }, ", 1% changed");
      await time(`replay ${table} --from-version ${version}`, { outcome: "changed", rows: 3 * third });
      await time(`replay ${table} --rebuild`, { outcome: "rebuilt", rows });
      await time(`replay ${table} --reload`, { outcome: "reloaded", rows });
      await time("verify", { outcome: "equal", rows });

      await orders.refill(rows);
      const differences = { missing: third, extra: third, different: third };
      await time("verify --repair", { outcome: "repaired", ...differences }, ", 1% differs");
      const half = Math.floor(rows / 2);
      await orders.refill(rows - half);
      await time("verify --repair", { outcome: "repaired", extra: half }, ", half is gone");
      await time("maintain", { done: true });
    }),
  );
}

/** The same table with a history table and a change feed, and the commands that read or rewrite those. */
export function destinations(races: Races, rows: number): Promise<void> {
  return races.tell("With history and a change feed", rows, (stage) =>
    Orders.with(races, rows, true, async (orders) => {
      const time = (name: string, words: string, facts: object) =>
        stage.time(name, orders.command(stage, words, facts));
      const configure = (settings: object | false) => {
        const sources = { [orders.database.name]: { tables: { [table]: settings } } };
        return writeFile(join(stage.home, "tidemark.yaml"), JSON.stringify({ sources }));
      };
      const key = `--key OrderNo=${forgotten.OrderNo} --key Line=${forgotten.Line}`;
      const kept = { history: true, changeFeed: true };

      await configure(kept);
      await time("plan", "plan", { action: "load" });
      await time("sync, first load", "sync", { outcome: "loaded", rows });
      const [{ loadedAt }] = await orders.database.query("SELECT SYSUTCDATETIME() AS loadedAt");
      await orders.change();
      await time("sync, 1% changed", "sync", { outcome: "changed", rows: 3 * orders.third });
      await time("show, one key", `show ${table} ${key}`, { firstRow: forgotten });
      await time("show, as of a time", `show ${table} ${key} --as-of ${loadedAt.toISOString()}`, {
        firstRow: forgotten,
      });
      await time("verify", "verify", { outcome: "equal", rows });
      await orders.forget();
      await time("erase, one key", `erase ${table} ${key} --yes`, { outcome: "erased" });
      await configure({ ...kept, exclude: ["Note"] });
      await time("sync, a hidden column", "sync", { removed: ["the values of Note", "earlier Delta versions"] });
      await configure(false);
      await time("remove", `remove ${table} --yes`, { table });
    }),
  );
}
