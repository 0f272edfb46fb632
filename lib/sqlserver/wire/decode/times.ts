import { type Conversion, fixed, ImpossibleValue, variable } from "./conversion.ts";
import { timeLength } from "./wire-type.ts";

// Enums, because the bundler writes their numbers into the loops.
enum Micros {
  perDay = 86_400_000_000,
}

/** In days from 1970. */
enum Day {
  year1 = -719_162,
  year1753 = -79_257,
  year1900 = -25_567,
  last = 2_932_896,
}

export const date = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0; index < count; index++) words[(to >> 2) + index] = dayAt(source, starts[index]);
  return to + 4 * count;
});

export const smalldatetime = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
    const minutes = source.getUint16(starts[index] + 2, true);
    if (minutes >= 24 * 60) throw new ImpossibleValue();
    writeTimestamp(words, word, Day.year1900 + source.getUint16(starts[index], true), minutes * 60_000_000);
  }
  return to + 8 * count;
});

/** Its ticks of 1/300 s become the milliseconds that SQL Server shows, and converts back to the same tick. */
export const datetime = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
    const day = Day.year1900 + source.getInt32(starts[index], true);
    const ticks = source.getUint32(starts[index] + 4, true);
    if (day < Day.year1753 || day > Day.last || ticks >= 86_400 * 300) throw new ImpossibleValue();
    writeTimestamp(words, word, day, (((ticks * 10 + 1) / 3) | 0) * 1000);
  }
  return to + 8 * count;
});

/** Also the instant of a datetimeoffset, which arrives in UTC. */
export function datetime2(scale: number): Conversion {
  const size = timeLength(scale);
  const unit = 10 ** (7 - scale);
  return fixed(({ source, count, starts }, { words }, to) => {
    for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
      const at = starts[index];
      writeTimestamp(words, word, dayAt(source, at + size), Math.floor(hundredNanosAt(source, at, size, unit) / 10));
    }
    return to + 8 * count;
  });
}

/** The time's five bytes are taken as three and two, and 2^24 ends in a six. */
export const seventhDigit = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0; index < count; index++) {
    const at = starts[index];
    words[(to >> 2) + index] = ((source.getInt32(at, true) & 0xffffff) + 6 * source.getUint16(at + 3, true)) % 10;
  }
  return to + 4 * count;
});

export const offsetMinutes = fixed(({ source, count, starts, lengths }, { words }, to) => {
  for (let index = 0; index < count; index++) {
    const minutes = source.getInt16(starts[index] + lengths[index] - 2, true);
    if (Math.abs(minutes) > 14 * 60) throw new ImpossibleValue();
    words[(to >> 2) + index] = minutes;
  }
  return to + 4 * count;
});

/** `hh:mm:ss`, and as many decimals as the scale says. */
export function time(scale: number): Conversion {
  const unit = 10 ** (7 - scale);
  return variable(4, (source, at, length, target, to) => {
    const hundredNanos = hundredNanosAt(source, at, length, unit);
    const seconds = (hundredNanos / 1e7) | 0;
    const minutes = twoDigits(((seconds / 60) | 0) % 60);
    target.setInt32(to, (twoDigits((seconds / 3600) | 0) << 16) | (colon << 8) | (minutes >> 8));
    target.setInt32(to + 4, (minutes << 24) | (colon << 16) | twoDigits(seconds % 60));
    if (scale === 0) return to + 8;
    target.setUint8(to + 8, point);
    let rest = ((hundredNanos - seconds * 1e7) / unit) | 0;
    for (let place = scale; place > 0; place--, rest = (rest / 10) | 0)
      target.setUint8(to + 8 + place, zero + (rest % 10));
    return to + 9 + scale;
  });
}

const [colon, point, zero] = Buffer.from(":.0");

function twoDigits(value: number): number {
  return ((zero + ((value / 10) | 0)) << 8) | (zero + (value % 10));
}

function dayAt(source: DataView, at: number): number {
  const day = Day.year1 + (source.getInt32(at, true) & 0xffffff);
  if (day > Day.last) throw new ImpossibleValue();
  return day;
}

/** Since midnight. There are fewer than 2^40 in a day, so a number holds them exactly. */
function hundredNanosAt(source: DataView, at: number, size: number, unit: number): number {
  const low = source.getInt32(at, true) & (size > 3 ? -1 : 0xffffff);
  const hundredNanos = ((size > 4 ? source.getUint8(at + 4) : 0) * 2 ** 32 + (low >>> 0)) * unit;
  if (hundredNanos >= Micros.perDay * 10) throw new ImpossibleValue();
  return hundredNanos;
}

/**
 * Exact without BigInt. The low half comes from arithmetic modulo 2^32. What remains is a multiple of 2^32,
 * and floating point misses it by less than 2^7, so rounding finds it.
 */
function writeTimestamp(words: Int32Array, word: number, day: number, micros: number): void {
  const low = (Math.imul(day, Micros.perDay) + micros) >>> 0;
  words[word] = low;
  words[word + 1] = Math.floor((day * Micros.perDay + micros - low) / 2 ** 32 + 0.5);
}
