// The address says what is being looked at, so that it can be shared. The key is kept in the tab instead.

export interface View {
  table?: string;
  filter: string;
  onlyProblems: boolean;
}

const inFragment = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));

export function currentView(): View {
  const parts = inFragment();
  return {
    table: parts.get("table") ?? undefined,
    filter: parts.get("filter") ?? "",
    onlyProblems: parts.has("attention"),
  };
}

/** Back returns to a view that was left with `isStep`. Typing and the arrow keys would fill the history. */
export function recordView({ table, filter, onlyProblems }: View, isStep = false): void {
  const parts = new URLSearchParams({
    ...(table && { table }),
    ...(filter && { filter }),
    ...(onlyProblems && { attention: "1" }),
  });
  const address = new URL(location.pathname + (parts.size > 0 ? `#${parts}` : ""), location.href).href;
  if (address !== location.href) history[isStep ? "pushState" : "replaceState"](null, "", address);
}

/** Gives the key that the address came with, and takes it out. */
export function takeKeyFromAddress(): string | undefined {
  const key = inFragment().get("code") ?? new URLSearchParams(location.search).get("code");
  if (key !== null) recordView(currentView());
  return key ?? undefined;
}

/** A value that outlasts a reload and ends with the tab. Where the browser allows no storage, it ends with the page. */
export class Remembered<T> {
  readonly #name: string;
  #value: T;

  constructor(name: string, initial: T) {
    this.#name = `tidemark.${name}`;
    try {
      this.#value = JSON.parse(sessionStorage.getItem(this.#name) ?? "null") ?? initial;
    } catch {
      this.#value = initial;
    }
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    this.#value = value;
    try {
      sessionStorage.setItem(this.#name, JSON.stringify(value));
    } catch {}
  }
}
