import { readdirSync, readFileSync } from "node:fs";

/** Every page that a reader may copy from. A new page under docs/ is found by itself. */
export const pages = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

/** The pages that a test follows from top to bottom, and whose output is real. */
export const transcripts = ["docs/walkthrough.md", "docs/example.md"];

export const read = (page: string) => readFileSync(page, "utf8");

export interface Block {
  language: string;
  /** What follows the language on the fence's line, which a reader does not see. */
  note: string;
  code: string;
}

const fenced = /^( *)```(\w*) ?(.*)\n([\s\S]*?)^\1```$/gm;

export function blocksOf(text: string): Block[] {
  return [...text.matchAll(fenced)].map(([, indent, language, note, code]) => ({
    language,
    note,
    code: code.replace(new RegExp(`^${indent}`, "gm"), ""),
  }));
}

export const proseOf = (text: string) => text.replace(fenced, "");

/** The words of each line of a shell script, without quotation marks and comments. */
export function shellLines(code: string): string[][] {
  const words = (line: string) => line.match(/#.*|(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? [];
  return code
    .replaceAll("\\\n", " ")
    .split("\n")
    .map((line) => words(line).filter((word) => !word.startsWith("#")))
    .filter((line) => line.length > 0)
    .map((line) => line.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2")));
}

/** The arguments of each call of the command in a block, whether a shell, cron or systemd makes it. */
export function commandsIn({ code }: Block): string[][] {
  return shellLines(code).flatMap((words) => {
    const at = words.findIndex(
      (word, index) =>
        /(\/bin\/tidemark|dist\/cli\.js)$/.test(word) ||
        (word === "tidemark" && (index === 0 || /^(&&|\||;|npx|\w+=.*)$/.test(words[index - 1]))),
    );
    const args = words.slice(at + 1);
    const end = args.findIndex((word) => /^(\d?>|[|&;])/.test(word));
    return at < 0 || args.length === 0 ? [] : [end < 0 ? args : args.slice(0, end)];
  });
}

/** A whole configuration file, from a block that may show only a source's keys or a table's entry. */
export function configurationIn({ code }: Block): string {
  const under = (parents: string, indent: number) => parents + code.replace(/^(?=.)/gm, " ".repeat(indent));
  if (/^sources:/m.test(code)) return code;
  if (/^[\w-]+:/.test(code)) return under("sources:\n  SalesDB:\n", 4);
  return under("sources:\n  SalesDB:\n    tables:\n", 6);
}
