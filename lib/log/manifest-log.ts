import { asTidemarkError, hasCode, invariant, TidemarkError } from "../core/errors.ts";
import type { Store } from "../core/store.ts";
import type { Manifest, ManifestLink, NewManifest } from "./manifest.ts";
import {
  decodeManifest,
  encodeManifest,
  manifestDamaged,
  type StoredManifest,
  schemaHolder,
  withSchemaOf,
} from "./manifest-codec.ts";
import { brokenRule } from "./manifest-rules.ts";
import { headPath, manifestPath, type TablePaths } from "./paths.ts";

export type AppendOutcome = { kind: "committed"; head: Manifest } | { kind: "superseded"; winner: Manifest };

const readsAtOnce = 16;
/** Enough that manifests which are read side by side meet their neighbours, in whatever order they arrive. */
const recentManifests = 4 * readsAtOnce;

/** Each table's last known head, by its folder. It lends its schema, so a warm process does not fetch that again. */
const headsByStore = new WeakMap<Store, Map<string, Manifest>>();

/** One table's manifests: numbered, never deleted, and replaced only to be redacted. */
export class ManifestLog {
  readonly #store: Store;
  readonly #paths: TablePaths;
  readonly #heads: Map<string, Manifest>;
  readonly #recent = new Map<number, Manifest>();
  readonly #holders = new Map<number, Promise<StoredManifest | undefined>>();
  #announced = 0;

  constructor(store: Store, paths: TablePaths) {
    this.#store = store;
    this.#paths = paths;
    this.#heads = headsByStore.get(store) ?? new Map();
    headsByStore.set(store, this.#heads);
  }

  /**
   * The newest manifest. Starting from one already read, or from a guess at its number, saves requests.
   * A guess at the number of the one that holds its schema saves a round trip. Until anything else is known, a trusted guess is taken for the newest.
   */
  async head(hint: Manifest | number = 0, schemaHint?: number, isTrusted = false): Promise<Manifest | undefined> {
    if (typeof hint !== "number") this.#admit(hint);
    const head = await (typeof hint === "number"
      ? this.#newestNear(hint, schemaHint, isTrusted)
      : this.#newestFrom(hint));
    if (head) this.#heads.set(this.#paths.manifests, head);
    return head;
  }

  async #newestNear(guess: number, schemaGuess: number | undefined, isTrusted: boolean): Promise<Manifest | undefined> {
    if (guess === 0) return this.#newestFrom(undefined);
    const needsSchema = schemaGuess && !this.#atHand().some((known) => schemaHolder(known).sequence === schemaGuess);
    // The guess is usually right, and then one round trip shows it. A wrong guess at the schema harms nothing.
    const [guessed, next] = await Promise.all([
      this.find(guess),
      isTrusted && this.#recent.size === 0 ? undefined : this.find(guess + 1),
      needsSchema && this.#fetchHolder(schemaGuess).catch(() => {}),
    ]);
    if (!guessed) return this.#newestFrom(undefined);
    return next ? this.#newestFrom(next) : guessed;
  }

  async #newestFrom(start: Manifest | undefined): Promise<Manifest | undefined> {
    let found = start;
    let absent = Number.POSITIVE_INFINITY;
    // Gallop, then bisect: listing would grow with the table's age.
    for (let stride = 1; (found?.sequence ?? 0) + 1 < absent; stride *= 2) {
      const known = found?.sequence ?? 0;
      const guess = Math.min(known + stride, Math.floor((known + absent) / 2));
      const manifest = await this.find(guess);
      if (manifest) found = manifest;
      else absent = guess;
    }
    return found;
  }

  async read(sequence: number): Promise<Manifest> {
    const manifest = await this.find(sequence);
    if (manifest) return manifest;
    throw new TidemarkError("LAKE_FILE_MISSING", {
      message: `The manifest ${manifestPath(this.#paths, sequence)} is missing.`,
      remedy: "Restore it from a backup or soft delete, or run `tidemark replay TABLE --reload`.",
    });
  }

  /** Like `read`, but with no request for the manifest in hand, or for a recent one that no rewrite can have redacted. */
  async at(sequence: number, inHand: Manifest): Promise<Manifest> {
    this.#admit(inHand);
    if (sequence === inHand.sequence) return inHand;
    return (!inHand.state.rewrite && this.#recent.get(sequence)) || this.read(sequence);
  }

  /** The manifests from `first` to `last`, both included, in order. */
  async *between(first: number, last: number): AsyncGenerator<Manifest> {
    for (let from = first; from <= last; from += readsAtOnce) {
      const length = Math.min(readsAtOnce, last - from + 1);
      yield* await Promise.all(Array.from({ length }, (_, index) => this.read(from + index)));
    }
  }

  /** Comes before the successor of any manifest at which the summary may call the table idle. See heads.ts. */
  async announceAfter({ sequence, state }: Manifest): Promise<void> {
    if (state.load || state.window || this.#announced > sequence) return;
    await this.#store.overwrite(headPath(this.#paths, sequence + 1), new Uint8Array());
    this.#announced = sequence + 1;
  }

  /** `predecessor` is the manifest that this one was made from, and undefined only for a table's first. */
  async append(manifest: NewManifest, predecessor: Manifest | undefined): Promise<AppendOutcome> {
    const path = manifestPath(this.#paths, manifest.sequence);
    const content = encodeManifest(manifest, predecessor);
    // Decoded again, so that the writer checks, and goes on from, exactly what a later reader will find.
    const stored = decodeManifest(content, path);
    const proposed = stored.schemaIn ? withSchemaOf(stored, predecessor as Manifest) : stored;
    const broken = brokenRule(predecessor, proposed);
    invariant(!broken, `${broken}, in ${path}`);
    if (predecessor) this.#remember(predecessor);
    if (predecessor) await this.announceAfter(predecessor);

    if ((await this.#store.createIfAbsent(path, content)) === "created") {
      this.#remember(proposed);
      this.#heads.set(this.#paths.manifests, proposed);
      return { kind: "committed", head: proposed };
    }
    const winner = await this.read(manifest.sequence);
    this.#heads.set(this.#paths.manifests, winner);
    // A lost response is retried, so the conflict may be with our own first try.
    if (winner.attempt === manifest.attempt) return { kind: "committed", head: winner };
    return { kind: "superseded", winner };
  }

  async find(sequence: number): Promise<Manifest | undefined> {
    const stored = await this.#fetch(sequence);
    if (!stored) return undefined;
    const manifest = stored.schemaIn ? withSchemaOf(stored, await this.#sharingSchema(stored.schemaIn)) : stored;
    this.#admit(manifest);
    return manifest;
  }

  async #fetch(sequence: number): Promise<StoredManifest | undefined> {
    const path = manifestPath(this.#paths, sequence);
    const content = await this.#store.read(path);
    if (!content) return undefined;
    try {
      const stored = decodeManifest(content, path);
      if (stored.sequence !== sequence) throw manifestDamaged(path, `has the number ${stored.sequence} inside`);
      return stored;
    } catch (error) {
      // Without any other, the log would have a gap, and a writer could take that for its end.
      const isNewest =
        hasCode(error, "MANIFEST_DAMAGED") && !(await this.#store.read(manifestPath(this.#paths, sequence + 1)));
      if (!isNewest) throw error;
      const remedy = `It is the newest, so delete ${path} and run \`tidemark sync TABLE\`, which goes on from the one before.`;
      throw TidemarkError.from({ ...asTidemarkError(error).toJSON(), remedy });
    }
  }

  /** Checks a manifest against each neighbour that has been at hand lately, which costs no request. */
  #admit(manifest: Manifest): void {
    const { sequence } = manifest;
    const [before, after] = [this.#recent.get(sequence - 1), this.#recent.get(sequence + 1)];
    if (before || sequence === 1) this.#check(before, manifest);
    if (after) this.#check(manifest, after);
    this.#remember(manifest);
  }

  #check(before: Manifest | undefined, manifest: Manifest): void {
    const broken = brokenRule(before, manifest);
    if (!broken) return;
    const path = manifestPath(this.#paths, manifest.sequence);
    throw manifestDamaged(path, `does not follow from the one before it, by the rule that ${broken}`);
  }

  #remember(manifest: Manifest): void {
    this.#recent.delete(manifest.sequence);
    this.#recent.set(manifest.sequence, manifest);
    const [oldest] = this.#recent.keys();
    if (this.#recent.size > recentManifests) this.#recent.delete(oldest);
  }

  /** A whole manifest with the schema that the link leads to. Only if none is at hand is the link followed. */
  async #sharingSchema(link: ManifestLink): Promise<Manifest> {
    const known = this.#atHand().find((manifest) => schemaHolder(manifest).checksum === link.checksum);
    if (known) return known;
    const holder = await this.#fetchHolder(link.sequence);
    if (holder?.checksum === link.checksum && !holder.schemaIn) return holder;
    const path = manifestPath(this.#paths, link.sequence);
    throw manifestDamaged(path, `holds the schema of later ones, and ${holder ? "has been replaced" : "is missing"}`);
  }

  #atHand(): Manifest[] {
    const head = this.#heads.get(this.#paths.manifests);
    return [...(head ? [head] : []), ...this.#recent.values()];
  }

  /** Manifests that are read side by side share one request. */
  #fetchHolder(sequence: number): Promise<StoredManifest | undefined> {
    const fetching = this.#holders.get(sequence) ?? this.#fetch(sequence);
    this.#holders.set(sequence, fetching);
    const forget = () => this.#holders.delete(sequence);
    fetching.then((holder) => holder ?? forget(), forget);
    return fetching;
  }
}
