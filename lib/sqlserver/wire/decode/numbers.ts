import { plainWidth } from "../../../rows/plain-vector.ts";
import { type Conversion, fixed, ImpossibleValue } from "./conversion.ts";

export const bit = fixed(({ source, count, starts }, { view }, to) => {
  for (let index = 0; index < count; index++) view.setUint8(to + index, (source.getUint8(starts[index]) + 0xff) >> 8);
  return to + count;
});

export const tinyint = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0; index < count; index++) words[(to >> 2) + index] = source.getUint8(starts[index]);
  return to + 4 * count;
});

export const smallint = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0; index < count; index++) words[(to >> 2) + index] = source.getInt16(starts[index], true);
  return to + 4 * count;
});

export const fourBytes = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0; index < count; index++) words[(to >> 2) + index] = source.getInt32(starts[index], true);
  return to + 4 * count;
});

export const eightBytes = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
    const at = starts[index];
    words[word] = source.getInt32(at, true);
    words[word + 1] = source.getInt32(at + 4, true);
  }
  return to + 8 * count;
});

/** Unlike every other number, it is big-endian. */
export const rowversion = fixed(({ source, count, starts, lengths }, { words }, to) => {
  for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
    if (lengths[index] !== 8) throw new ImpossibleValue();
    words[word] = source.getInt32(starts[index] + 4);
    words[word + 1] = source.getInt32(starts[index]);
  }
  return to + 8 * count;
});

export const smallmoney = fixed(({ source, count, starts }, { words }, to) => {
  for (let index = 0, word = to >> 2; index < count; index++, word += 2) {
    const units = source.getInt32(starts[index], true);
    words[word] = units;
    words[word + 1] = units >> 31;
  }
  return to + 8 * count;
});

/** Its high half comes first. Its nineteen digits take nine bytes. */
export const money = fixed(({ source, count, starts }, { view }, first) => {
  let to = first;
  for (let index = 0; index < count; index++, to += 9) {
    const high = source.getInt32(starts[index], true);
    const low = source.getInt32(starts[index] + 4, true);
    view.setInt8(to, high >> 31);
    view.setInt32(to + 1, high);
    view.setInt32(to + 5, low);
  }
  return to;
});

/** From a sign byte and a magnitude of one to four words, to two's complement. */
export function decimal(precision: number): Conversion {
  const width = plainWidth(`decimal(${precision},0)`) ?? 0;
  const limit = 10n ** BigInt(precision);
  const surelyWithin = Number(limit) * (1 - 1e-12);
  return fixed(({ source, count, starts, lengths }, { view, words }, start) => {
    let to = start;
    for (let index = 0; index < count; index++, to += width) {
      const at = starts[index];
      const length = lengths[index];
      const sign = source.getUint8(at);
      if (sign > 1 || (length & 3) !== 1) throw new ImpossibleValue();
      let first = source.getInt32(at + 1, true);
      let second = length > 5 ? source.getInt32(at + 5, true) : 0;
      let third = length > 9 ? source.getInt32(at + 9, true) : 0;
      let fourth = length > 13 ? source.getInt32(at + 13, true) : 0;

      // Only the low bytes are kept, so a value with more digits than its precision would silently become another.
      const roughly = (fourth >>> 0) * 2 ** 96 + (third >>> 0) * 2 ** 64 + (second >>> 0) * 2 ** 32 + (first >>> 0);
      if (roughly > surelyWithin && magnitudeAt(source, at + 1, length - 1) >= limit) throw new ImpossibleValue();
      if (sign === 0) {
        fourth = (~fourth + +((first | second | third) === 0)) | 0;
        third = (~third + +((first | second) === 0)) | 0;
        second = (~second + +(first === 0)) | 0;
        first = (~first + 1) | 0;
      }
      if (width <= 8) {
        words[to >> 2] = first;
        if (width === 8) words[(to >> 2) + 1] = second;
        continue;
      }
      // The top word may be a partial one, whose surplus the next overwrites.
      view.setInt32(to, (width > 12 ? fourth : third) << (8 * (-width & 3)));
      if (width > 12) view.setInt32(to + width - 12, third);
      view.setInt32(to + width - 8, second);
      view.setInt32(to + width - 4, first);
    }
    return to;
  });
}

function magnitudeAt(source: DataView, at: number, length: number): bigint {
  let magnitude = 0n;
  for (let word = at + length - 4; word >= at; word -= 4) {
    magnitude = (magnitude << 32n) | BigInt(source.getUint32(word, true));
  }
  return magnitude;
}
