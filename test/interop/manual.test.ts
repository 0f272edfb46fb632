import { expect } from "vitest";
import { read, transcripts } from "../docs/markdown.ts";
import { follow } from "../docs/transcript.ts";
import { test } from "./outside.ts";

test.for(transcripts)("DuckDB's own delta_scan gives the rows that %s shows", async (page, { folder, outside }) => {
  const query = (sql: string) => outside.duckdb(sql.replaceAll("'lake/", `'${folder}/lake/`));
  expect(await follow(read(page), folder, query)).toBe(read(page));
});
