// Each thread keeps some buffers for reuse. Fresh memory costs more in page faults and collections than filling it
// does, and a thread that makes few objects seldom collects it.
const smallestKept = 64 * 1024;
const mostKeptBytes = 48 * 1024 * 1024;

const spare: ArrayBuffer[] = [];

/** What is taken holds leftovers. What is never given back is left to the collector. */
export function memoryLoan(): { take(bytes: number): Uint8Array; giveBack(): void } {
  const taken: ArrayBuffer[] = [];
  return {
    take(bytes) {
      if (bytes < smallestKept || bytes > mostKeptBytes / 2) return new Uint8Array(bytes);
      const size = 2 ** Math.ceil(Math.log2(bytes));
      const index = spare.findIndex(({ byteLength }) => byteLength === size);
      const buffer = index < 0 ? new ArrayBuffer(size) : spare.splice(index, 1)[0];
      taken.push(buffer);
      return new Uint8Array(buffer, 0, bytes);
    },
    giveBack() {
      spare.unshift(...taken.splice(0));
      while (spare.reduce((sum, { byteLength }) => sum + byteLength, 0) > mostKeptBytes) spare.pop();
    },
  };
}
