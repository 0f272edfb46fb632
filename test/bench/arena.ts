import { randomUUID } from "node:crypto";
import { cp, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { TestDatabase } from "../harness/database.ts";
import { Expectation } from "./check.ts";
import { type Contestant, type Job, tidemark } from "./contestants.ts";
import type { Command } from "./measure.ts";
import type { Entry, Races } from "./race.ts";
import { type BenchTable, keyBound } from "./tables.ts";

/** One table in a database of its own, and what a copy of it should hold. */
export class Arena {
  expectation: Expectation;

  static async with(races: Races, table: BenchTable, rows: number, work: (arena: Arena) => Promise<void>) {
    const database = await races.options.source.databaseWith(table, rows);
    await work(new Arena(races, database, table, rows));
    await database.close();
  }

  private constructor(
    private readonly races: Races,
    readonly database: TestDatabase,
    private readonly table: BenchTable,
    readonly rows: number,
  ) {
    this.expectation = new Expectation(table, rows);
  }

  job(out: string, cores = availableParallelism()): Job {
    const { table, rows } = this;
    const columns = table.columns.map(({ name, sqlType }): [string, string] => [name, sqlType]);
    const ranges = Array.from({ length: cores }, (_, part) =>
      this.between(Math.floor((rows * part) / cores), Math.floor((rows * (part + 1)) / cores)),
    );
    const { port } = this.races.options.source;
    return { port, database: this.database.name, table: table.name, columns, ranges, out };
  }

  /** `command` may stand in for the contestant's usual one. */
  entry(contestant: Contestant, command = (out: string) => contestant.command(this.job(out)), from?: string): Entry {
    const { name, output } = contestant;
    return {
      name,
      async prepare(out) {
        if (from) await cp(from, out, { recursive: true });
        return command(out);
      },
      judge: output && ((out) => this.expectation.judge(output, out, this.database.name)),
    };
  }

  /** Tidemark with these settings for the table. */
  async configured(name: string, settings: object): Promise<Contestant> {
    const file = join(this.races.options.scratch, `${randomUUID()}.yaml`);
    const tables = { [`dbo.${this.table.name}`]: settings };
    await writeFile(file, JSON.stringify({ sources: { [this.database.name]: { tables } } }));
    function command(job: Job): Command {
      const { argv, env } = tidemark.command(job);
      return { argv, env: { ...env, TIDEMARK_CONFIG: file } };
    }
    return { ...tidemark, name, command };
  }

  race(work: string, entries: Entry[]): Promise<void> {
    return this.races.run(work, this.rows, entries);
  }

  /** The folder that an untimed first load wrote. */
  load(contestant: Contestant): Promise<string> {
    return this.races.setUp((out) => contestant.command(this.job(out)));
  }

  /** Sets City in one transaction, in `count` rows that are `step` apart and lie about the table's middle. */
  async update(count: number, step: number): Promise<void> {
    const after = Math.floor((this.rows - count * step) / 2);
    const through = after + count * step;
    const everyStep = step > 1 ? `AND ${this.table.columns[0].name} % ${step} = 0` : "";
    const updates = [];
    // The stand-in holds a statement's rows twice.
    for (let from = after; from < through; from += 500_000 * step) {
      const range = this.between(from, Math.min(through, from + 500_000 * step));
      updates.push(`UPDATE dbo.${this.table.name} SET City = N'Moved' WHERE ${range} ${everyStep};`);
    }
    await this.database.run(`BEGIN TRANSACTION; ${updates.join("")} COMMIT TRANSACTION;`);

    const isMoved = `n > ${after} AND n <= ${through} AND n % ${step} = 0`;
    const columns = this.table.columns.map((column) =>
      column.name === "City" ? { ...column, value: `if(${isMoved}, 'Moved', ${column.value})` } : column,
    );
    this.expectation = new Expectation({ ...this.table, columns }, this.rows);
  }

  private between(after: number, through: number): string {
    const key = this.table.columns[0].name;
    return `${key} > ${keyBound(this.table, after)} AND ${key} <= ${keyBound(this.table, through)}`;
  }
}
