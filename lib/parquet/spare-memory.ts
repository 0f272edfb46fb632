const smallestKept = 64 * 1024;
const mostKeptBytes = 48 * 1024 * 1024;

/** Memory to fetch pages into. Fresh memory costs more in page faults and collections than filling it does. */
export class SpareMemory {
  private readonly free: ArrayBuffer[] = [];

  /** What is taken holds leftovers. */
  loan(): { take(bytes: number): Uint8Array; giveBack(): void } {
    const taken: ArrayBuffer[] = [];
    return {
      take: (bytes) => {
        if (bytes < smallestKept || bytes > mostKeptBytes / 2) return new Uint8Array(bytes);
        const size = 2 ** Math.ceil(Math.log2(bytes));
        const index = this.free.findIndex(({ byteLength }) => byteLength === size);
        const buffer = index < 0 ? new ArrayBuffer(size) : this.free.splice(index, 1)[0];
        taken.push(buffer);
        return new Uint8Array(buffer, 0, bytes);
      },
      giveBack: () => {
        this.free.unshift(...taken.splice(0));
        while (this.free.reduce((sum, { byteLength }) => sum + byteLength, 0) > mostKeptBytes) this.free.pop();
      },
    };
  }
}
