// A statement takes 2,100 parameters, and OPENJSON and STRING_SPLIT need a newer compatibility level than many
// databases have. So a list travels as one parameter, and a loop on the server takes it apart.
import type { Parameters } from "./wire/statement.ts";

const lengthDigits = 7;

/** Runs `body` once for each item, with its fields in these variables. The text is the same for every list. */
export function forEach(variables: string[], items: string[][], parameters: Parameters, body: string): string {
  const packed = items.flat().map((field) => String(field.length).padStart(lengthDigits, "0") + field);
  const list = parameters.add(packed.join(""), "list");
  const [at, end] = [`${variables[0]}At`, `${variables[0]}End`];
  // Some collations count a surrogate pair as one character.
  const text = `${list} COLLATE Latin1_General_BIN2`;
  const take = (variable: string): string =>
    `SET ${variable} = SUBSTRING(${text}, ${at} + ${lengthDigits}, CONVERT(int, SUBSTRING(${text}, ${at}, ${lengthDigits})));
    SET ${at} += ${lengthDigits} + DATALENGTH(${variable}) / 2;`;
  return `SET NOCOUNT ON;
  DECLARE ${at} int = 1, ${end} int = DATALENGTH(${list}) / 2, ${variables.map((it) => `${it} nvarchar(max)`).join(", ")};
  WHILE ${at} <= ${end} BEGIN
    ${variables.map(take).join("\n    ")}
    ${body}
  END;`;
}

/** Declares a table variable whose column `item` holds the distinct values. Binary ones are written as 0x…. */
export function tableOf(variable: string, type: string, values: string[], parameters: Parameters): string {
  const text = `${variable}Text`;
  const style = type.startsWith("binary") ? ", 1" : "";
  const insert = `INSERT ${variable} VALUES (CONVERT(${type}, ${text}${style}));`;
  const items = [...new Set(values)].map((value) => [value]);
  return `DECLARE ${variable} TABLE (item ${type}); ${forEach([text], items, parameters, insert)}`;
}

/** Goes before a loop over tables. It reaches only what is compiled after it, such as dynamic SQL. */
export const waitBriefly = "SET LOCK_TIMEOUT 1000;";

/** Goes in that loop's CATCH block: one deployment can lock hundreds of tables, and their waits would add up. */
export const stopWaiting = "IF ERROR_NUMBER() = 1222 SET LOCK_TIMEOUT 10;";
