import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startServer } from "../harness/sqlserver/server.ts";

test("`npm run sql` runs a script on the stand-in, and fails with the server's message", async ({ onTestFinished }) => {
  const server = await startServer({});
  onTestFinished(() => server.close());
  function sql(script: string, ...args: string[]) {
    const running = promisify(execFile)("npm", ["run", "-s", "sql", "--", "--port", `${server.port}`, ...args]);
    running.child.stdin.end(script);
    return running;
  }

  await sql("CREATE DATABASE SalesDB\nGO\nUSE SalesDB\nGO\nCREATE TABLE City (Name nvarchar(9))");
  const { stdout } = await sql("INSERT City VALUES (N'Tromsø'); SELECT * FROM City", "--database", "SalesDB");
  expect(stdout).toContain("Tromsø");
  await expect(sql("SELECT * FROM City")).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Invalid object name"),
  });
});
