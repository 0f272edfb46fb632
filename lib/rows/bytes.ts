// Values are mostly short, and for those a few word-sized steps beat any call into the runtime.

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function bytesOf(view: DataView, at = 0, length = view.byteLength - at): Buffer {
  return Buffer.from(view.buffer, view.byteOffset + at, length);
}

/** Returns where the copy ends. */
export function copyBytes(source: DataView, at: number, length: number, target: DataView, to: number): number {
  if (length < 4) {
    for (let done = 0; done < length; done++) target.setUint8(to + done, source.getUint8(at + done));
  } else if (length <= 256) {
    // The last word overlaps the one before it, rather than leave a remainder.
    const last = length - 4;
    for (let done = 0; done < last; done += 4) target.setInt32(to + done, source.getInt32(at + done, true), true);
    target.setInt32(to + last, source.getInt32(at + last, true), true);
  } else {
    bytesOf(target, to, length).set(bytesOf(source, at, length));
  }
  return to + length;
}

export function wordsOf(bytes: Uint8Array): Int32Array {
  return new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >> 2);
}

/** A longer copy. */
export function resized(array: Int32Array, length: number): Int32Array {
  const larger = new Int32Array(length);
  larger.set(array);
  return larger;
}
