// A client for the stand-in, for someone who has no sqlcmd. It runs standard input, and prints the last result.
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { openSession, standInConnectionString } from "./database.ts";

const { values } = parseArgs({
  options: { port: { type: "string", default: "1433" }, database: { type: "string", default: "master" } },
});

try {
  const script = await text(process.stdin);
  const session = await openSession(`${standInConnectionString(Number(values.port))};Database=${values.database}`);
  const rows = await session.query(script).finally(session.close);
  if (rows.length > 0) console.table(rows);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
