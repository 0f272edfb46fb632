import { fail, unsupported } from "../errors.ts";
import { trimSpaces } from "./collation.ts";
import { bytesOfGuid, guidOfBytes, parseGuid } from "./guid.ts";
import { formatHierarchyId, parseHierarchyId } from "./hierarchyid.ts";
import { fitter, formatDecimal, formatFloat, overflow, parseDecimal, rescale, tenTo } from "./numbers.ts";
import { spatialOfText, textOfSpatial } from "./spatial.ts";
import { DAY, formatTime, localTime, parseTime, timeValue, YEAR_1900 } from "./time.ts";
import { familyOf, isDecimal, isLegacyLob, isUnicode, MAX, type SqlType, type Value, type Variant } from "./types.ts";

export type Converter = (value: Value) => Value;
// biome-ignore lint/suspicious/noExplicitAny: the source type decides what the value is
type Step = (value: any) => Value;

export interface Conversion {
  /** Written as CAST or CONVERT, which allows more pairs of types. */
  explicit?: boolean;
  style?: number;
  /** Called when text or bytes do not fit, instead of cutting them silently. */
  onTruncation?: () => never;
}

export function converter(from: SqlType, to: SqlType, how: Conversion = {}): Converter {
  if (!how.explicit && needsExplicit(from, to)) {
    fail(
      257,
      `Implicit conversion from data type ${from.name} to ${to.name} is not allowed. Use the CONVERT function.`,
    );
  }
  const step = stepBetween(from, to, how);
  if (!step) fail(how.explicit ? 529 : 206, `Conversion from data type ${from.name} to ${to.name} is not allowed.`);
  return (value) => (value === null ? null : step(value));
}

export function convert(value: Value, from: SqlType, to: SqlType): Value {
  return value === null ? null : converter(from, to, { explicit: true })(value);
}

function needsExplicit(from: SqlType, to: SqlType): boolean {
  const [source, target] = [familyOf(from), familyOf(to)];
  if (from.name === to.name) return false;
  const isOpaque = source === "variant" || source === "clr" || from.name === "xml";
  return isOpaque || (source === "text" && target === "binary" && to.name !== "image");
}

function stepBetween(from: SqlType, to: SqlType, how: Conversion): Step | undefined {
  if (from.name === "sql_variant") {
    if (to.name === "sql_variant") return (value) => value;
    // Inside a variant, every date and time type prints in the old default style.
    return ({ type, value }: Variant) => converter(type, to, { ...how, style: how.style ?? 0 })(value);
  }
  switch (familyOf(to)) {
    case "integer":
    case "decimal":
      return toExact(from, to);
    case "float":
      return toFloat(from, to);
    case "text":
      return then(printer(from, how.style, to), textFitter(from, to, how));
    case "binary":
      return toBinary(from, to, how);
    case "time":
      return toTime(from, to);
    case "guid":
      return toGuid(from);
    case "document":
      return toDocument(from, to);
    case "clr":
      return toClr(from, to);
    case "variant": {
      const fits = from.length !== MAX && from.name !== "timestamp" && !["clr", "document"].includes(familyOf(from));
      return fits ? (value) => ({ type: { ...from, alias: undefined }, value }) : undefined;
    }
  }
}

function then(first: Step | undefined, second: Step): Step | undefined {
  return first && ((value) => second(first(value)));
}

function toExact(from: SqlType, to: SqlType): Step | undefined {
  const fitted = fitter(to);
  const isInteger = familyOf(to) === "integer";
  switch (familyOf(from)) {
    case "integer":
      return isInteger ? fitted : (value) => fitted(BigInt(value) * tenTo(to.scale));
    case "decimal":
      if (to.name === "bit") return fitted;
      return (value) =>
        fitted(isInteger && isDecimal(from) ? value / tenTo(from.scale) : rescale(value, from.scale, to.scale));
    case "float":
      if (isInteger) return (value) => fitted(to.name === "bit" ? value : Math.trunc(value));
      return (value) =>
        fitted(
          Math.abs(value) < 1e21 ? BigInt(value.toFixed(to.scale).replace(".", "")) : BigInt(value) * tenTo(to.scale),
        );
    case "binary":
      if (!isInteger) return undefined;
      return (value: Buffer) => {
        const unsigned = BigInt(`0x0${value.subarray(-to.length).toString("hex")}`);
        return fitted(to.length === 1 ? unsigned : BigInt.asIntN(to.length * 8, unsigned));
      };
    case "text":
      return (text: string) => {
        if (to.name === "bit" && /^(true|false)$/i.test(text)) return +(text.toLowerCase() === "true");
        const parsed = parseDecimal(text.trim() || (isDecimal(to) ? "" : "0"));
        if (parsed && !(isInteger && text.includes(".")))
          return fitted(rescale(parsed.unscaled, parsed.scale, to.scale));
        if (!isInteger) fail(8114, `Error converting data type ${from.name} to ${to.name}.`);
        return fail(245, `Conversion failed when converting the ${from.name} value '${text}' to data type ${to.name}.`);
      };
  }
}

function toFloat(from: SqlType, to: SqlType): Step | undefined {
  const fitted = (value: number) => {
    const rounded = to.name === "real" ? Math.fround(value) : value;
    if (Number.isNaN(value)) fail(8114, `Error converting data type ${from.name} to ${to.name}.`);
    return Number.isFinite(rounded) ? rounded : overflow(to);
  };
  if (familyOf(from) === "decimal") return (value) => fitted(Number(formatDecimal(value, from.scale)));
  return ["integer", "float", "text"].includes(familyOf(from)) ? (value) => fitted(Number(value)) : undefined;
}

function printer(from: SqlType, style: number | undefined, to: SqlType): Step | undefined {
  switch (familyOf(from)) {
    case "decimal":
      if (isDecimal(from) || style === 2 || style === 126) return (value) => formatDecimal(value, from.scale);
      return style ? unsupported(`money style ${style}`) : (value) => formatDecimal(rescale(value, 4, 2), 2);
    case "float":
      return (value) => formatFloat(value, style ?? 0, from.name === "real");
    case "time":
      return (value) => formatTime(value, from, style);
    case "binary":
      if (from.name === "image") return undefined;
      if (style) return (value) => (style === 1 ? "0x" : "") + value.toString("hex").toUpperCase();
      return (value) => (isUnicode(to) ? value.toString("utf16le") : to.collation.codePage.decode(value));
    case "clr":
      return from.name === "hierarchyid"
        ? formatHierarchyId
        : (value) => textOfSpatial(value, from.name === "geography", true);
    default:
      return String;
  }
}

/** Puts text into the target's code page and length. */
function textFitter(from: SqlType, to: SqlType, { onTruncation }: Conversion): Step {
  const { codePage } = to.collation;
  const isFixed = to.name === "char" || to.name === "nchar";
  const mayBeCut = ["text", "binary", "time", "document"].includes(familyOf(from));
  const isWide = isUnicode(to);
  const isPlain = (text: string) => isWide || !/[\u0080-\uffff]/.test(text);
  const size = (text: string) => (isPlain(text) ? text.length : codePage.encode(text).length);
  return (original: string) => {
    let text = isPlain(original) ? original : codePage.decode(codePage.encode(original));
    if (to.length === MAX) return text;
    if (size(text) > to.length) {
      if (!mayBeCut) overflow(to);
      if (size(trimSpaces(text)) > to.length) onTruncation?.();
      text = text.slice(0, to.length);
      while (size(text) > to.length) text = [...text].slice(0, -1).join("");
    }
    return isFixed ? text + " ".repeat(to.length - size(text)) : text;
  };
}

function toBinary(from: SqlType, to: SqlType, { style, onTruncation }: Conversion): Step | undefined {
  const isFixed = to.name === "binary" || to.name === "timestamp";
  const fitted = (bytes: Buffer) => {
    if (bytes.length > to.length) onTruncation?.();
    return bytes.length > to.length || (isFixed && bytes.length < to.length)
      ? Buffer.concat([bytes], to.length)
      : bytes;
  };
  switch (familyOf(from)) {
    case "binary":
    case "clr":
      return fitted;
    case "guid":
      return then(bytesOfGuid, fitted);
    case "float":
    case "integer":
      return (value) => {
        const bytes = Buffer.alloc(8);
        if (from.name === "float") bytes.writeDoubleBE(value);
        else if (from.name === "real") bytes.writeFloatBE(value, 4);
        else bytes.writeBigInt64BE(BigInt(value));
        const padding = Buffer.alloc(isFixed ? to.length : 0);
        return Buffer.concat([padding, bytes.subarray(-from.length)]).subarray(-to.length);
      };
    case "text":
      if (style) return (text) => fitted(parseHex(text, style));
      return (text) => fitted(isUnicode(from) ? Buffer.from(text, "utf16le") : from.collation.codePage.encode(text));
    default:
      return unsupported(`converting ${from.name} to binary`);
  }
}

function parseHex(text: string, style: number): Buffer {
  const digits = style === 1 ? text.slice(2) : text;
  const bytes = Buffer.from(digits, "hex");
  const isValid = bytes.length * 2 === digits.length && (style === 2 || /^0x/i.test(text));
  return isValid ? bytes : fail(8114, "Error converting data type varchar to varbinary.");
}

function toTime(from: SqlType, to: SqlType): Step | undefined {
  if (familyOf(from) === "text") return (text) => parseTime(text, to);
  if (familyOf(from) === "integer" && (to.name === "datetime" || to.name === "smalldatetime")) {
    return (days) => timeValue(YEAR_1900 + BigInt(days) * DAY, 0, to);
  }
  if (familyOf(from) !== "time" || [from.name, to.name].sort().join() === "date,time") return undefined;
  return (value) => timeValue(...localTime(value, from), to);
}

function toGuid(from: SqlType): Step | undefined {
  if (familyOf(from) === "binary") return (bytes) => guidOfBytes(Buffer.concat([bytes], 16));
  if (familyOf(from) !== "text" && familyOf(from) !== "guid") return undefined;
  return (text) =>
    parseGuid(text) ?? fail(8169, "Conversion failed when converting from a character string to uniqueidentifier.");
}

/** xml and json keep their text as given. A real server would also normalise it. */
function toDocument(from: SqlType, to: SqlType): Step | undefined {
  if (from.name === to.name) return (value) => value;
  if (familyOf(from) !== "text") return undefined;
  if (to.name === "xml") return (text) => text.replace(/^\ufeff?<\?xml .*?\?>/, "");
  return (text) => {
    const parsed = parseJson(text);
    if (to.name === "json") return text;
    if (!Array.isArray(parsed) || parsed.length !== to.length) fail(42204, "The vector dimensions do not match.");
    return `[${parsed.map((element) => formatFloat(Math.fround(element), 1, true))}]`;
  };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return fail(13609, "JSON text is not properly formatted.");
  }
}

function toClr(from: SqlType, to: SqlType): Step | undefined {
  if (isLegacyLob(from)) return undefined;
  if (from.name === to.name || familyOf(from) === "binary") return (bytes) => bytes;
  if (familyOf(from) !== "text") return undefined;
  if (to.name === "hierarchyid") return parseHierarchyId;
  return (text) => spatialOfText(text, to.name === "geography" ? 4326 : 0, to.name === "geography");
}
