import { isDeepStrictEqual } from "node:util";
import type { TestDatabase } from "../harness/database.ts";
import { Expectation } from "./check.ts";
import { type Job, tidemarkCommand } from "./contestants.ts";
import { measure } from "./measure.ts";
import type { Races, Stage, Step } from "./race.ts";
import type { Source } from "./source.ts";
import { orderLine } from "./tables.ts";

export const table = `dbo.${orderLine.name}`;

/** The key of the tenth row. */
export const forgotten = { OrderNo: "SO-00000002", Line: 3 };

const [updated, deleted, copied] = [1, 2, 3].map((shop) => `Shop = ${shop}`);
const changedAt = "'2025-06-01 12:00:00'";

/** The order lines in a database of their own, and what a lake should hold of them now. */
export class Orders {
  /** The rows that `change` updates. It deletes as many, and inserts as many. */
  readonly third: number;
  private expectation?: Expectation;

  static async with(races: Races, rows: number, isTracked: boolean, work: (orders: Orders) => Promise<void>) {
    const { source } = races.options;
    const database = await source.databaseWith(orderLine, rows, { isTracked });
    await work(new Orders(source, database, rows));
    await database.close();
  }

  private constructor(
    private readonly source: Source,
    readonly database: TestDatabase,
    private readonly rows: number,
  ) {
    this.third = Math.ceil(rows / 300);
    this.expectation = new Expectation(orderLine, rows);
  }

  /** Changes one row in a hundred, all over the table, ten minutes later by the server's clock. */
  async change(): Promise<void> {
    const kept = "Shop, Product, Quantity, Discount, Shipped, Note";
    await this.database.run(`EXEC standin.advance_clock 10;
      UPDATE ${table} SET Discount = 1.5, Modified = ${changedAt} WHERE ${updated};
      DELETE ${table} WHERE ${deleted};
      INSERT ${table} (OrderNo, Line, ${kept}, Modified)
        SELECT OrderNo, Line + 4, ${kept}, ${changedAt} FROM ${table} WHERE ${copied};`);
    this.expectation = new Expectation(
      orderLine,
      this.rows,
      (filled) => `(WITH filled AS ${filled} FROM filled WHERE NOT (${updated} OR ${deleted})
        UNION ALL SELECT * REPLACE (1.5 AS Discount, TIMESTAMP ${changedAt} AS Modified) FROM filled WHERE ${updated}
        UNION ALL SELECT * REPLACE (Line + 4 AS Line, TIMESTAMP ${changedAt} AS Modified) FROM filled WHERE ${copied})`,
    );
  }

  /** Deletes the row that is to be erased. From then on, only answers are checked. */
  async forget(): Promise<void> {
    await this.database.run(`DELETE ${table} WHERE OrderNo = '${forgotten.OrderNo}' AND Line = ${forgotten.Line}`);
    this.expectation = undefined;
  }

  /** Puts back the first `rows` rows as they were filled, and no others, unseen by capture. */
  async refill(rows: number): Promise<void> {
    await this.source.fill(this.database, orderLine, rows);
    this.expectation = new Expectation(orderLine, rows);
  }

  /** A command whose answer, or whose report on the table, must have these facts. */
  command({ home, out }: Stage, words: string, facts: object): Step {
    const job = { port: this.source.port, database: this.database.name, out } as Job;
    return {
      run: () => measure(tidemarkCommand(job, ...words.split(" ")), home),
      judge: (_, stdout) => this.judge(JSON.parse(stdout), facts, async () => out),
    };
  }

  /** An outcome that says the lake was written to is checked against the lake's rows as well. */
  async judge(answer, facts: object, lakeFolder: () => Promise<string>): Promise<string> {
    const [{ OrderNo, Line } = {}] = Array.isArray(answer.rows) ? answer.rows : [];
    const report = { ...answer, ...answer.result, ...answer.tables?.[0], firstRow: { OrderNo, Line } };
    const wrong = Object.keys(facts).find((name) => !isDeepStrictEqual(report[name], facts[name]));
    if (wrong) return `WRONG: ${wrong} is ${JSON.stringify(report[wrong])}`;
    const hasWritten = /loaded|changed|repaired|rebuilt/.test(report.outcome) || "filesCompacted" in report;
    return hasWritten && this.expectation
      ? this.expectation.judge("lake", await lakeFolder(), this.database.name)
      : "as expected";
  }
}
