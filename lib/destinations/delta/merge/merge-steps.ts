import { isDeepStrictEqual } from "node:util";
import { groupsOf, mapAtOnce, requestsAtOnce } from "../../../core/at-once.ts";
import type { StreamEntry } from "../../../log/change-stream.ts";
import { keysAtOnce } from "../../../rows/key-set.ts";
import { nextMerge } from "../compaction-plan.ts";
import { asStored, smallContent } from "../data-files.ts";
import { emptyFeed, filesIn } from "../feed/feed-draft.ts";
import { type DataFile, liveRows, logicalId, maskedRows, replacing } from "../protocol/table.ts";
import { type Stage, stagedFor } from "../stage.ts";
import { Backlog, type Slice } from "./backlog.ts";
import { ChangeSet } from "./change-set.ts";
import { type Draft, feedOf, type Search } from "./draft.ts";
import { type FeedOptions, FeedSteps } from "./feed-steps.ts";

export interface MergeOptions extends FeedOptions {
  deletionVectors: boolean;
  changeFeed: boolean;
  listener?: MergeListener;
}

/** For work that follows the merge, and can get ready during it. */
export interface MergeListener {
  onSearch(files: DataFile[]): void;
  /** All that is left is requests to the store. */
  onStoring(): void;
}

const rowsSearchedAtOnce = 4_000_000;
const bytesRewrittenAtOnce = 8 * 1024 * 1024;

/** Takes a draft to its target in steps of bounded time and memory. The draft can be saved after any of them. */
export class MergeSteps {
  readonly #stage: Stage;
  readonly #draft: Draft;
  readonly #backlog: Backlog;
  readonly #options: MergeOptions;
  readonly #feed: FeedSteps | undefined;
  #inHand: { slice: Slice; changes: ChangeSet; search: Search } | undefined;

  constructor(stage: Stage, draft: Draft, target: StreamEntry, options: MergeOptions) {
    this.#stage = stage;
    this.#draft = draft;
    this.#backlog = new Backlog(options.changes, target);
    this.#options = options;
    this.#feed = options.changeFeed ? new FeedSteps(stage, draft, options) : undefined;
  }

  /** Undefined once the draft can be committed. */
  nextStep(): (() => Promise<void>) | undefined {
    const { nextRanges, nextChange, search, progress, files } = this.#draft;
    if (nextRanges !== undefined) return () => this.#addRanges(nextRanges);
    if (search || nextChange.row > 0) return () => this.#applyChanges();

    // A long backlog of small changes would otherwise leave a file for each, and search them all again and again.
    const unpublished = files.filter((file) => this.#isUnpublished(file));
    const merge = nextMerge(unpublished.filter(({ level }) => level !== undefined));
    if (merge) return () => this.#rewrite(merge);
    if (nextChange.sequence <= progress.publishedThrough) return () => this.#applyChanges();

    const unready = files.filter((file) => file.isChangeFile || this.#needsRewrite(file));
    // The feed comes first, while the masks still show which rows were replaced.
    return this.#feed?.nextStep(unready) ?? (unready.length > 0 ? () => this.#makeReady(unready) : undefined);
  }

  /** The draft with all that a later invocation needs to go on from it. */
  saved(): Draft {
    if (!this.#inHand) return this.#draft;
    const { search, changes } = this.#inHand;
    return { ...this.#draft, search: { ...search, matched: [...changes.matched.rows()] } };
  }

  /** Every file whose mask a saved draft needs. */
  filesInUse(): DataFile[] {
    return [...this.#draft.files, ...filesIn(feedOf(this.#draft) ?? emptyFeed)];
  }

  async #addRanges(from: number): Promise<void> {
    const { files, next } = await this.#backlog.ranges(from);
    this.#draft.files = [...this.#draft.files, ...files];
    this.#draft.nextRanges = next;
  }

  async #applyChanges(): Promise<void> {
    this.#inHand ??= await this.#takeSlice();
    const { slice, changes, search } = this.#inHand;
    this.#draft.search = search;
    await this.#searchSomeFiles(changes, search, slice);
    if (search.remaining.length > 0) return;

    await this.#addChangeFiles(slice, changes);
    this.#draft.progress = changes.withUnmatched(this.#draft.progress);
    this.#draft.nextChange = slice.end;
    this.#draft.search = undefined;
    this.#inHand = undefined;
  }

  async #takeSlice(): Promise<{ slice: Slice; changes: ChangeSet; search: Search }> {
    const { lake, schema } = this.#stage;
    const { nextChange, search: saved } = this.#draft;
    const slice = await this.#backlog.changes(nextChange, this.#options.keysAtOnce ?? keysAtOnce(schema));
    const changes = await ChangeSet.read(lake, schema, slice.spans);
    if (saved && isDeepStrictEqual(saved.end, slice.end)) {
      for (const key of saved.matched) changes.matched.add(key);
      return { slice, changes, search: saved };
    }
    if (slice.hasRepair) await this.#rewriteAlteredFiles();
    // What a repair mends may lie outside the bounds that the log has for its file.
    const searchesAll = slice.hasRepair && slice.spans.length > 0;
    const files = this.#draft.files.filter((file) => searchesAll || changes.mayTouch(file));
    this.#options.listener?.onSearch(files);
    return { slice, changes, search: { end: slice.end, remaining: files.map(({ path }) => path), matched: [] } };
  }

  async #rewriteAlteredFiles(): Promise<void> {
    const { files } = this.#draft;
    this.#stage.lake.held?.forget(this.#stage.lake.paths.delta);
    const altered = (await asStored(this.#stage.lake, files)).filter((file, index) => file !== files[index]);
    if (altered.length > 0) this.#draft.altered = [...(this.#draft.altered ?? []), ...altered];
    for (const file of altered) await this.#rewrite([file]);
  }

  async #searchSomeFiles(changes: ChangeSet, search: Search, { spans }: Slice): Promise<void> {
    const remaining = new Set(search.remaining);
    const files = this.#draft.files.filter(({ path }) => remaining.has(path));
    const [some = []] = groupsOf(files, ({ rows }) => Math.max(rows / rowsSearchedAtOnce, 0.25 / requestsAtOnce));
    await this.#replaceEach(some, async (file) => {
      const [mask] = await Promise.all([this.#stage.maskOf(file), smallContent(this.#stage.lake, file)]);
      // Of a file that is applied in several slices, only the earlier ones are older.
      await changes.maskReplaced(file, mask, file.path === spans[0].file.path ? spans[0].from : file.rows);
      return withRows(mask.size === maskedRows(file) ? file : await this.#stage.masked(file, mask));
    });
    search.remaining = files.slice(some.length).map(({ path }) => path);
  }

  async #addChangeFiles({ spans }: Slice, changes: ChangeSet): Promise<void> {
    const begun = this.#draft.files.find(({ path }) => path === spans[0]?.file.path);
    const files = spans.map(({ file }, index) => (index === 0 && begun ? begun : file));
    const masks = await mapAtOnce(files, (file) => this.#stage.maskOf(file));
    changes.maskLosers(masks);
    const added: DataFile[] = [];
    for (const [index, file] of files.entries()) {
      if (masks[index].size < file.rows) added.push(await this.#stage.masked(file, masks[index]));
    }
    this.#draft.files = replacing(this.#draft.files, files, added);
  }

  #needsRewrite(file: DataFile): boolean {
    const holdsChanges = file.isChangeFile === true && file.level !== undefined;
    // Where the feed is implied by a new file, delta-rs takes its masked rows for inserts too.
    const impliesFeed = this.#feed !== undefined && !feedOf(this.#draft) && this.#isAdded(file);
    return maskedRows(file) > 0 && (holdsChanges || impliesFeed || !this.#options.deletionVectors);
  }

  /** An erasure's feed is implied although files get new masks, and its commit adds each of those again. */
  #isAdded(file: DataFile): boolean {
    const isInBase = () => this.#options.base.files?.some((other) => logicalId(other) === logicalId(file));
    return this.#isUnpublished(file) || (this.#draft.erasing !== undefined && maskedRows(file) > 0 && !isInBase());
  }

  #isUnpublished(file: DataFile): boolean {
    return file.isChangeFile === true || stagedFor(file.path) === this.#draft.version;
  }

  /** Leaves only files that lie in the table's folder and suit its profile. */
  async #makeReady(files: DataFile[]): Promise<void> {
    if (!files.some((file) => this.#needsRewrite(file))) this.#options.listener?.onStoring();
    const [some] = groupsOf(files, (file) =>
      Math.max(this.#needsRewrite(file) ? file.bytes / bytesRewrittenAtOnce : 0, 1 / requestsAtOnce),
    );
    const bringIn = () =>
      this.#replaceEach(some, async (file) =>
        this.#needsRewrite(file) ? this.#stage.rewrite([file]) : [await this.#stage.copy(file)],
      );
    // No mask changes from here on, so storing them need not wait.
    const masked = this.#draft.files.filter((file) => this.#stage.hasUnsavedMask(file) && !this.#needsRewrite(file));
    await mapAtOnce(masked.length > 0 ? [bringIn, () => this.#stage.saveMasks(masked)] : [bringIn], (work) => work());
  }

  async #rewrite(files: DataFile[]): Promise<void> {
    this.#draft.files = replacing(this.#draft.files, files, await this.#stage.rewrite(files));
  }

  async #replaceEach(files: DataFile[], work: (file: DataFile) => Promise<DataFile[]>): Promise<void> {
    this.#draft.files = replacing(this.#draft.files, files, (await mapAtOnce(files, work)).flat());
  }
}

function withRows(file: DataFile): DataFile[] {
  return liveRows(file) > 0 ? [file] : [];
}
