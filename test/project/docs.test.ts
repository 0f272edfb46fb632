import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { errorCodes } from "../../lib/core/errors.ts";
import { pages as everyPage, proseOf, read } from "../docs/markdown.ts";

const pages = readdirSync("docs").filter((name) => name.endsWith(".md"));
const all = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match.slice(1));

test("the errors page has every code and no other", () => {
  const firstCells = all(read("docs/errors.md"), /^\| (`[A-Z].*?) \|/gm).join();
  expect(
    all(firstCells, /`(\w+)`/g)
      .flat()
      .sort(),
  ).toEqual(Object.keys(errorCodes).sort());
});

test("the guarantees page cites tests that exist", () => {
  const cited = all(read("docs/guarantees.md"), /\[([^\]]+)\]\(\.\.\/(test\/[^)]+\.test\.ts)\)/g);
  expect(cited.length).toBeGreaterThan(20);
  expect(cited.filter(([name, path]) => !read(path).includes(name))).toEqual([]);
});

test("the README lists every page", () => {
  expect(pages.filter((name) => !read("README.md").includes(`docs/${name}`))).toEqual([]);
});

test("every link leads to a file, and to a heading in it", () => {
  const anchorOf = ([heading]: string[]) =>
    heading
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-");
  const broken = everyPage.flatMap((page) =>
    all(proseOf(read(page)), /\]\((?!https?:)([^)#\s]*)#?([^)]*)\)/g).flatMap(([target, anchor]) => {
      const path = target ? join(dirname(page), target) : page;
      const anchors = () => all(proseOf(read(path)), /^#+ (.*)/gm).map(anchorOf);
      return existsSync(path) && (!anchor || anchors().includes(anchor)) ? [] : [`${page}: ${target}#${anchor}`];
    }),
  );
  expect(broken).toEqual([]);
});
