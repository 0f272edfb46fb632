import { duck, LakeReader } from "../harness/lake-reader.ts";
import { Arena } from "./arena.ts";
import { Expectation } from "./check.ts";
import { type Contestant, historyMerge, historyTarget, tidemark } from "./contestants.ts";
import type { Entry, Races } from "./race.ts";
import { customer } from "./tables.ts";

/** Each of Tidemark's runs also writes the change file and the current table. The peer writes the history alone. */
export async function history(races: Races, rows: number): Promise<void> {
  await Arena.with(races, customer, rows, async (arena) => {
    const keeping = await keepingHistory(arena);
    const entries = [judged(arena, keeping, 35_718, arena.entry(keeping, undefined, await arena.load(keeping)))];
    if (races.options.admits(historyMerge)) {
      const [{ version }] = await arena.database.query("SELECT CHANGE_TRACKING_CURRENT_VERSION() AS version");
      const merge = (out: string) => historyMerge.command({ ...arena.job(out), version });
      entries.push(
        judged(arena, historyMerge, 35_718, arena.entry(historyMerge, merge, await arena.load(historyTarget))),
      );
    }
    await arena.update(35_718, Math.floor(rows / 35_718));
    await arena.race("35,718 scattered updates into a history table", entries);
  });
  await Arena.with(races, customer, rows, async (arena) => {
    const keeping = await keepingHistory(arena);
    const loads = [tidemark, keeping].map((each) => arena.entry(each));
    await arena.race("A first load, with and without history", loads);
    const without = arena.entry(tidemark, undefined, await arena.load(tidemark));
    const kept = judged(arena, keeping, 350, arena.entry(keeping, undefined, await arena.load(keeping)));
    await arena.update(350, 1);
    await arena.race("350 adjacent updates, with and without history", [without, kept]);
  });
}

function keepingHistory(arena: Arena): Promise<Contestant> {
  return arena.configured("Tidemark with history", { history: true });
}

/** The current versions must be the updated table, and the first ones the table as it was filled. */
function judged(arena: Arena, { output }: Contestant, updates: number, entry: Entry): Entry {
  async function judge(out: string): Promise<string> {
    const reader = new LakeReader(out, arena.database.name).history;
    if (output === "delta") reader.path = () => out;
    const versions = await reader.relation(`dbo.${customer.name}`);
    const [{ closed }] = await duck(`SELECT count(_valid_to) AS closed FROM ${versions}`);
    if (Number(closed) !== updates) return `WRONG: ${closed} closed versions`;
    const first = `(FROM ${versions} WHERE _valid_from = (SELECT min(_valid_from) FROM ${versions}))`;
    const before = await new Expectation(customer, arena.rows).judgeRows(first);
    return before === "exact" ? arena.expectation.judgeRows(`(FROM ${versions} WHERE _is_current)`) : before;
  }
  return { ...entry, judge };
}
