import { duck, LakeReader } from "../harness/lake-reader.ts";
import { Arena } from "./arena.ts";
import { withBlobLake } from "./blob-lake.ts";
import { Expectation } from "./check.ts";
import { commands, destinations } from "./commands.ts";
import * as who from "./contestants.ts";
import { history } from "./history.ts";
import { manyTables } from "./many-tables.ts";
import { type Command, measure } from "./measure.ts";
import { modes } from "./modes.ts";
import type { Entry, Races } from "./race.ts";
import { type BenchTable, customer, guid, sparse, text, wide } from "./tables.ts";
import { serve, triggers } from "./triggers.ts";

export type Work = (races: Races, rows: number) => Promise<void>;

const { tidemark, tidemarkCommand } = who;

export const works: Record<string, Work> = {
  customer: firstLoad(customer, [...who.peers, who.plain]),
  wide: firstLoad(wide, who.peers),
  text: firstLoad(text, who.peers),
  guid: firstLoad(guid, who.peers),
  sparse: firstLoad(sparse, who.peers),
  adjacent: updates("35,718 adjacent updates", 35_718, () => 1),
  scattered: updates("35,718 scattered updates", 35_718, (rows) => Math.floor(rows / 35_718)),
  few,
  history,
  verify,
  compaction,
  rewrite,
  tls,
  "one-core": oneCore,
  azurite,
  "many-tables": manyTables,
  "large-delta": largeDelta,
  commands,
  destinations,
  triggers,
  serve,
  modes,
};

function firstLoad(table: BenchTable, rivals: who.Contestant[]): Work {
  return (races, rows) =>
    Arena.with(races, table, rows, (arena) => {
      const entries = [tidemark, ...rivals].filter(races.options.admits).map((each) => arena.entry(each));
      const ceiling: Entry = {
        ...arena.entry(who.drain),
        judge: async (_, stdout) => `${(rows / JSON.parse(stdout).seconds / 1e6).toFixed(1)} million rows a second`,
      };
      return arena.race(`First load: ${table.name}`, [...entries, ceiling]);
    });
}

function updates(title: string, count: number, stepFor: (rows: number) => number): Work {
  return (races, rows) =>
    Arena.with(races, customer, rows, async (arena) => {
      const entries = [arena.entry(tidemark, undefined, await arena.load(tidemark))];
      if (races.options.admits(who.deltaMerge)) {
        const [{ version }] = await arena.database.query("SELECT CHANGE_TRACKING_CURRENT_VERSION() AS version");
        const merge = (out: string) => who.deltaMerge.command({ ...arena.job(out), version });
        entries.push(arena.entry(who.deltaMerge, merge, await arena.load(who.mergeTarget)));
      }
      await arena.update(count, stepFor(rows));
      await arena.race(title, entries);
    });
}

async function few(races: Races, rows: number): Promise<void> {
  for (const table of [customer, guid]) {
    await Arena.with(races, table, rows, async (arena) => {
      const loaded = await arena.load(tidemark);
      await arena.update(350, 1);
      await arena.race(`350 adjacent updates: ${table.name}`, [arena.entry(tidemark, undefined, loaded)]);
    });
  }
}

function verify(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, async (arena) => {
    const loaded = await arena.load(tidemark);
    await arena.race("verify", [
      { ...arena.entry(tidemark), name: "Tidemark, first load" },
      {
        name: "Tidemark, verify",
        prepare: () => tidemarkCommand(arena.job(loaded), "verify"),
        async judge(_, stdout) {
          const [report] = JSON.parse(stdout).tables;
          return report.rows === rows ? report.outcome : `WRONG: ${report.rows} rows compared`;
        },
      },
    ]);
  });
}

/** Small ranges leave small files. From eight of them on, the same `sync` merges them. */
function compaction(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, async (arena) => {
    const inSmallRanges = await arena.configured(tidemark.name, { rangeRows: 100_000 });
    await arena.race("A load in small ranges, and its compaction", [arena.entry(inSmallRanges)]);
  });
}

/** The same lake, and a configuration that now hides or renames a column. */
function rewrite(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, async (arena) => {
    const loaded = await arena.load(tidemark);
    const rewriting = async (name: string, settings: object, column: string): Promise<Entry> => {
      const configured = await arena.configured(name, settings);
      async function judge(out: string): Promise<string> {
        const relation = await new LakeReader(out, arena.database.name).relation(`dbo.${customer.name}`);
        const columns = (await duck(`DESCRIBE FROM ${relation}`)).map(({ column_name }) => column_name);
        if (columns.includes(column)) return `WRONG: ${column} is still there`;
        const kept = customer.columns.flatMap((it) => (it.name !== column ? it : { ...it, name: "Town" }));
        const expected = { ...customer, columns: kept.filter(({ name }) => columns.includes(name)) };
        const isWhole = expected.columns.length === customer.columns.length - Number("exclude" in settings);
        return isWhole ? new Expectation(expected, rows).judgeRows(relation) : `WRONG: it has ${columns}`;
      }
      const { prepare } = arena.entry(configured, undefined, loaded);
      async function approved(out: string): Promise<Command> {
        const sync = await prepare(out);
        await measure({ ...sync, argv: tidemarkCommand(arena.job(out), "approve", "--yes").argv }, out);
        return sync;
      }
      return { name, prepare: approved, judge };
    };
    await arena.race("A rewrite", [
      { ...arena.entry(tidemark), name: "Tidemark, first load" },
      await rewriting("Tidemark, a hidden column", { exclude: ["Email"] }, "Email"),
      await rewriting("Tidemark, a renamed column", { rename: { City: "Town" } }, "City"),
    ]);
  });
}

function tls(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, (arena) => {
    const encrypted = (each) => arena.entry(each, (out) => each.command({ ...arena.job(out), tls: true }));
    return arena.race("First load with TLS", [tidemark, ...who.fastPeers].filter(races.options.admits).map(encrypted));
  });
}

function oneCore(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, (arena) => {
    const pinned = (each) =>
      arena.entry(each, (out) => {
        const { argv, env } = each.command(arena.job(out, 1));
        return { argv: ["taskset", "--cpu-list", "0", ...argv], env };
      });
    return arena.race("First load on one core", [tidemark, ...who.fastPeers].filter(races.options.admits).map(pinned));
  });
}

function azurite(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, (arena) =>
    withBlobLake(0, async (lake) => {
      await arena.race("First load into Azurite", [lake.hosting(arena.entry(tidemark))]);
      const changing: Entry = {
        ...arena.entry(tidemark),
        async prepare(out) {
          await arena.update(35_718, Math.floor(rows / 35_718));
          return tidemark.command(arena.job(out));
        },
      };
      await arena.race("35,718 scattered updates into Azurite", [lake.hosting(changing, { continues: true })]);
    }),
  );
}

/** Every row changes in one transaction, and `sync` is run with a deadline until nothing is left. */
function largeDelta(races: Races, rows: number): Promise<void> {
  return Arena.with(races, customer, rows, async (arena) => {
    const loaded = await arena.load(tidemark);
    await arena.update(rows, 1);
    const untilDone = (out: string) => ({
      ...tidemarkCommand(arena.job(out), "sync", "--max-seconds", "5"),
      isUnfinished: (stdout: string) => JSON.parse(stdout).tables[0].backlog > 0,
    });
    await arena.race("Every row updated, in runs of 5 seconds", [arena.entry(tidemark, untilDone, loaded)]);
  });
}
