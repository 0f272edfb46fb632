export interface Place {
  /** Only the first call counts. */
  release(): void;
  /** For a holder that is idle. Once someone waits for a place, `vacate` is called, and must lead to `release`. */
  offer(vacate: () => void): void;
  withdrawOffer(): void;
}

/** A fixed number of something, such as a source's `connections`. They are given out in the order of asking. */
export class Places {
  readonly #waiting: (() => void)[] = [];
  readonly #offers = new Map<Place, () => void>();

  constructor(public free: number) {}

  async take(): Promise<Place> {
    if (this.free > 0) this.free--;
    else {
      await new Promise<void>((resolve) => {
        this.#waiting.push(resolve);
        this.#acceptOffer();
      });
    }
    let isHeld = true;
    const place: Place = {
      release: () => {
        if (!isHeld) return;
        isHeld = false;
        place.withdrawOffer();
        const next = this.#waiting.shift();
        if (next) next();
        else this.free++;
      },
      offer: (vacate) => {
        if (isHeld) this.#offers.set(place, vacate);
        if (this.#waiting.length > 0) this.#acceptOffer();
      },
      withdrawOffer: () => this.#offers.delete(place),
    };
    return place;
  }

  #acceptOffer(): void {
    const [[place, vacate] = []] = this.#offers;
    place?.withdrawOffer();
    vacate?.();
  }
}
