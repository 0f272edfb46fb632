// Reads keys as Excel, SQL Server Management Studio, sqlcmd, PowerShell and text editors save them.
import { findColumns } from "../config/table-names.ts";
import { TidemarkError } from "../core/errors.ts";

interface KeyColumn {
  name: string;
  lakeName: string;
}

interface Line {
  number: number;
  cells: string[];
}

const separators = [",", ";", "\t"];

/** Each key as a `COLUMN=VALUE` for each column. Its errors repeat no value. */
export function keysInFile(content: Uint8Array, columns: KeyColumn[]): string[][] {
  const text = decoded(content).replace(/^sep=.\r?\n/, "\n");
  const tables = separators.map((separator) => linesOf(text, separator));
  const [headed] = tables.flatMap(([header, ...lines]) => {
    const places = header && placesIn(header.cells, columns);
    return places ? { places, width: header.cells.length, lines } : [];
  });
  if (!headed) refuseLateHeader(tables, columns);
  const { places, width, lines } = headed ?? withoutHeader(tables, columns.length);
  const uneven = lines.find(({ cells }) => cells.length !== width);
  if (uneven) throw badFile(`Line ${uneven.number} has ${uneven.cells.length} values, and not ${width}.`, columns);
  if (lines.length === 0) throw badFile("The file holds no keys.", columns);
  return lines.map(({ cells }) => columns.map(({ name }, index) => `${name}=${cells[places[index]]}`));
}

/** Reading on would erase a title as a key, and ignore the header's order. Skipping to the header could drop keys. */
function refuseLateHeader(tables: Line[][], columns: KeyColumn[]): void {
  const header = tables.flat().find(({ cells }) => placesIn(cells, columns));
  if (!header) return;
  throw new TidemarkError("BAD_USAGE", {
    message: `Line ${header.number} looks like the header, but other lines come before it.`,
    remedy: "Delete the lines above it. If it is a key, put a header on the first line.",
  });
}

/** A key of one column is split at every separator, so that other columns are never taken for a part of it. */
function withoutHeader(tables: Line[][], width: number): { places: number[]; width: number; lines: Line[] } {
  const valuesIn = (lines: Line[]): number => lines.reduce((sum, { cells }) => sum + cells.length, 0);
  const even = width > 1 && tables.find((lines) => lines.every(({ cells }) => cells.length === width));
  const lines = even || tables.toSorted((left, right) => valuesIn(right) - valuesIn(left))[0];
  return { places: Array.from({ length: width }, (_, place) => place), width, lines };
}

function decoded(content: Uint8Array): string {
  const [first, second] = content;
  if (first === 0x50 && second === 0x4b && content[2] === 3) {
    throw new TidemarkError("BAD_USAGE", {
      message: "The file is a workbook or an archive.",
      remedy: "Save it as CSV.",
    });
  }
  if ((first === 0xff && second === 0xfe) || (first > 0 && second === 0))
    return new TextDecoder("utf-16le").decode(content);
  if (first === 0xfe && second === 0xff) return new TextDecoder("utf-16be").decode(content);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(content);
  } catch {
    // Guessing the code page could erase another key, or none.
    throw new TidemarkError("BAD_USAGE", {
      message: "The file is neither UTF-8 nor UTF-16.",
      remedy: 'Save it as UTF-8. In Excel, that is "CSV UTF-8".',
    });
  }
}

/** Without blank lines, and without the rule and the count of rows that sqlcmd prints. */
function linesOf(text: string, separator: string): Line[] {
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)" *|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "y");
  const lines: Line[] = [];
  for (let number = 1, cells: string[] = [], isEnd = false; !isEnd; ) {
    const [, quoted, bare, end] = cell.exec(text) as RegExpExecArray;
    cells.push(quoted?.replaceAll('""', '"') ?? bare.trim());
    if (end === separator) continue;
    const isFiller = cells.every((it) => /^$|^-{2,}$|^\(\d+ rows? affected\)$/.test(it)) && quoted === undefined;
    if (!isFiller) lines.push({ number, cells });
    [number, cells, isEnd] = [number + 1, [], end === ""];
  }
  return lines;
}

/** Where a header has each column, if it has them all. */
function placesIn(header: string[], columns: KeyColumn[]): number[] | undefined {
  const places = columns.map(({ name, lakeName }) =>
    header.findIndex((title) => findColumns(title, [name, lakeName]).length > 0),
  );
  return places.includes(-1) ? undefined : places;
}

function badFile(message: string, columns: KeyColumn[]): TidemarkError {
  const header = columns.map(({ lakeName }) => lakeName).join(",");
  return new TidemarkError("BAD_USAGE", {
    message,
    remedy: `Put one key on each line, under a header that has ${header}. Quote a value that holds a comma, a semicolon or a tab.`,
  });
}
