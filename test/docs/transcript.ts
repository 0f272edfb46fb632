// Follows a page from top to bottom as a reader would, and gives the page back with what really came out.
//
//   tsql                  runs on the server, as an administrator
//   yaml                  becomes tidemark.yaml
//   sh                    runs, and a `text` block right after it shows what it printed
//   sql                   runs in DuckDB, and a table right after it shows its rows
//   json PATH MEMBER…     shows that file, or only those members of it, such as state.watermark
//   <!-- at TIME -->      moves both clocks on
import { randomUUID } from "node:crypto";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { expect } from "vitest";
import { runCommand } from "../harness/command.ts";
import { openSession, standInConnectionString, type TestSession } from "../harness/database.ts";
import { duck, LakeReader } from "../harness/lake-reader.ts";
import { startServer } from "../harness/sqlserver/server.ts";
import { shellLines } from "./markdown.ts";

/** Runs a DuckDB script whose paths start at `folder`, and gives the last query's rows. */
export type Query = (sql: string, folder: string) => Promise<unknown[][]>;

const steps =
  /^<!-- at (?<time>\S+) -->$|^(?<block>```(?<language>\w+) ?(?<note>.*)\n(?<code>[\s\S]*?)^```$)(?:\n\n```text\n(?<output>[\s\S]*?)^```$|\n\n(?<head>\|.*\n\|.*)(?:\n\|.*)*)?/gm;

export async function follow(page: string, folder: string, query: Query = inNodeDuckDb): Promise<string> {
  const reader = await Reader.start(folder);
  try {
    let [result, end] = ["", 0];
    for (const { 0: step, groups, index } of page.matchAll(steps)) {
      result += page.slice(end, index) + ((await take(reader, groups, query)) ?? step);
      end = index + step.length;
    }
    return result + page.slice(end);
  } finally {
    await reader.close();
  }
}

async function take(reader: Reader, step: Record<string, string>, query: Query): Promise<string | undefined> {
  const { time, block, language, note, code, output, head } = step;
  if (time) reader.nowMs = Date.parse(time);
  if (note === "not-run") return;
  if (language === "tsql") await reader.administrator.run(code);
  if (language === "yaml") await writeFile(join(reader.folder, "tidemark.yaml"), code);
  if (language === "sh") {
    let printed = "";
    for (const words of shellLines(code)) printed += await reader.type(words, note === "fails" ? 1 : 0);
    if (output !== undefined) return `${block}\n\n\`\`\`text\n${ifChanged(output, printed)}\`\`\``;
  }
  if (language === "sql") {
    const rows = (await query(code, reader.folder)).map(
      (row) => `| ${row.map((cell) => cell ?? "NULL").join(" | ")} |`,
    );
    if (head) return [`${block}\n\n${head}`, ...rows].join("\n");
  }
  if (language === "json") {
    const [path, ...members] = note.split(" ");
    const file = `${folded(only(members, JSON.parse(await readFile(join(reader.folder, path), "utf8"))))}\n`;
    return `\`\`\`json ${note}\n${ifChanged(code, file)}\`\`\``;
  }
}

/** Ids, ports and sizes differ from run to run, and so do the checksums over them. They alone are no reason to edit a page. */
function ifChanged(shown: string, actual: string): string {
  const steady = (text: string) =>
    text
      .replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{16,32}\b|[\d.]+ [kM]?B\b/g, (it) =>
        /^\d{20}$/.test(it) ? it : "?",
      )
      .replace(/"(bytes|crc32|anchor)": "?\d+/g, "$1")
      .replace(/\s+/g, " ");
  return steady(shown) === steady(actual) ? shown : actual;
}

function only(members: string[], whole: object): object {
  if (members.length === 0) return whole;
  const paths = members.map((member) => member.split("."));
  const kept = [...new Set(paths.map(([name]) => name))].map((name) => {
    expect(whole).toHaveProperty([name]);
    const inner = paths.filter((path) => path[0] === name && path.length > 1).map((path) => path.slice(1).join("."));
    return [name, only(inner, whole[name])];
  });
  return Object.fromEntries(kept);
}

/** JSON with each value on one line where it fits. */
function folded(value: unknown, indent = ""): string {
  const flat = JSON.stringify(value, null, 1).replace(/\n */g, " ");
  if (typeof value !== "object" || value === null || indent.length + flat.length <= 110) return flat;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const members = Object.entries(value).map(
    ([name, member]) => `${indent}  ${Array.isArray(value) ? "" : `"${name}": `}${folded(member, `${indent}  `)}`,
  );
  return `${open}\n${members.join(",\n")}\n${indent}${close}`;
}

/** DuckDB for Node would download its Delta extension, so the harness reads the log in its place. */
async function inNodeDuckDb(sql: string, folder: string): Promise<unknown[][]> {
  for (const [scan, source, area, table] of sql.matchAll(/delta_scan\('lake\/(\w+)\/(\w+)\/([\w/]+)'\)/g)) {
    const lake = new LakeReader(join(folder, "lake"), source, area as "tables");
    const relation = await lake.relation(table.replace("/", "."));
    sql = sql.replace(scan, () => relation);
  }
  return (await duck(sql.replaceAll("'lake/", `'${folder}/lake/`))).map(Object.values);
}

/** Someone with an empty server, an empty folder and a shell. Time stands still unless the page moves it. */
class Reader {
  nowMs = Date.parse("2027-03-01T09:00:00Z");
  administrator: TestSession;
  readonly folder: string;
  readonly #env: Record<string, string> = {};
  #server: Awaited<ReturnType<typeof startServer>>;

  constructor(folder: string) {
    this.folder = folder;
  }

  static async start(folder: string): Promise<Reader> {
    const reader = new Reader(folder);
    reader.#server = await startServer({ profile: "2022", seed: 1, clock: () => reader.nowMs });
    reader.administrator = await openSession(standInConnectionString(reader.#server.port));
    return reader;
  }

  /** Does what a shell would with one line, and gives what it printed. */
  async type([program, ...args]: string[], status: number): Promise<string> {
    const address = `127.0.0.1,${this.#server.port}`;
    if (program === "tidemark") {
      const file = args.at(-2) === ">" ? args.splice(-2)[1] : undefined;
      const sleep = async (ms: number) => {
        this.nowMs += ms;
      };
      const runtime = { nowMs: () => this.nowMs, newId: randomUUID, sleep };
      const ran = await runCommand(args, this.#env, {
        cwd: this.folder,
        defaultLake: join(this.folder, "lake"),
        runtime,
      });
      expect(ran.status, `tidemark ${args.join(" ")}\n${ran.stdout}${ran.stderr}`).toBe(status);
      if (file) await writeFile(join(this.folder, file), ran.stdout);
      const printed = (file ? "" : ran.stdout) + ran.stderr;
      return printed.replaceAll(`${this.folder}/`, "./").replace(/127\.0\.0\.1[,:]\d+/g, "localhost");
    }
    if (program === "export") {
      const [, name, value] = /^(\w+)=(.*)/.exec(args[0]);
      expect(value, "a page that is followed reaches the stand-in and nothing else").toMatch(/^Server=localhost;/);
      this.#env[name] = value.replace("localhost", address);
    } else if (program === "sqlcmd") {
      await this.administrator.run(await readFile(join(this.folder, args[args.indexOf("-i") + 1]), "utf8"));
    } else if (program === "find") {
      const entries = await readdir(join(this.folder, args[0]), { recursive: true, withFileTypes: true });
      const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
      return paths
        .map((path) => `${relative(this.folder, path)}\n`)
        .sort()
        .join("");
    } else throw new Error(`The test cannot run ${program}. Write "not-run" after the block's language.`);
    return "";
  }

  async close(): Promise<void> {
    await this.administrator.close();
    await this.#server.close();
  }
}
