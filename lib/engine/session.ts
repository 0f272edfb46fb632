import type { Budget } from "../core/budget.ts";
import { hasCode, invariant, TidemarkError } from "../core/errors.ts";
import type { ResolvedTable } from "../core/listing.ts";
import type { Places } from "../core/places.ts";
import type { LakeSettings } from "../core/settings.ts";
import type { Observation, Source, TableReader, TimedPosition } from "../core/source.ts";
import type { Destination } from "../destinations/destination.ts";
import { discardChangeFiles } from "../log/change-file.ts";
import { ChangeStream } from "../log/change-stream.ts";
import type { OnLane } from "../log/lane-work.ts";
import { type ChangeFile, lakeFormat, type Manifest, type Slot, type TableState } from "../log/manifest.ts";
import type { TableLake } from "../log/table-lake.ts";
import type { RunEvent } from "./events.ts";
import type { FileTarget } from "./extract.ts";
import type { SourceFacts } from "./plan/types.ts";
import { bookmarkOf, type Transition, withPublishThrough } from "./transitions.ts";

/** What a run works with. */
export interface TableJob {
  /** As a user would type it. */
  name: string;
  lake: TableLake;
  destination: Destination;
  settings: LakeSettings;
  onLane: OnLane;
  /** Starts the threads that a load of so many rows will have. */
  warmUpLanes(rows: number, lanes: number): void;
  /** Absent for work on the lake alone. */
  origin?: { source: Source; table: ResolvedTable };
  /** The time of the newest sync point of its mode that is known. */
  syncPointAt?: string;
}

export interface Commit extends Pick<Manifest, "kind" | "slot" | "covers"> {
  attempt?: string;
  startedAtMs?: number;
  files?: ChangeFile[];
}

type ObserveOptions = { alsoSeen?: TimedPosition[]; inFull?: boolean };

/** One loop's view of one table: the newest manifest that it knows, and the source as it was after that. */
export class Session {
  readonly job: TableJob;
  readonly budget: Budget;
  readonly emit: (event: RunEvent) => void;
  /** Only an observation newer than the head can be judged against it, so another writer's commit drops this. */
  sourceFacts: SourceFacts | undefined;
  /** Its last step has committed the head, which shows as well as a request would that there is no newer one. */
  hasJustCommitted = false;
  /** Its reads in a row that were set aside only because the check after them left a doubt. */
  repeats = 0;
  /** The lanes of a load, where this session shares them with others. */
  lanes?: Places;
  #head: Manifest | undefined;

  constructor(job: TableJob, budget: Budget, emit: Session["emit"], head?: Manifest, sourceFacts?: SourceFacts) {
    this.job = job;
    this.budget = budget;
    this.emit = emit;
    this.#head = head;
    this.sourceFacts = sourceFacts;
  }

  get newest(): Manifest | undefined {
    return this.#head;
  }

  get head(): Manifest {
    invariant(this.#head, "a table has begun before its state is used");
    return this.#head;
  }

  get state(): TableState {
    return this.head.state;
  }

  get changes(): ChangeStream {
    return new ChangeStream(this.job.lake, this.head);
  }

  get origin(): NonNullable<TableJob["origin"]> {
    invariant(this.job.origin, "only a resolved table is read from the source");
    return this.job.origin;
  }

  /** For work beside this session's, or that must stay at an earlier manifest. */
  fork(head = this.#head): Session {
    return new Session(this.job, this.budget, this.emit, head, head === this.#head ? this.sourceFacts : undefined);
  }

  /** Reads any newer manifests, and says whether there were some. */
  async refresh(): Promise<boolean> {
    const head = await this.job.lake.log.head(this.#head);
    if (head === this.#head) return false;
    this.#head = head;
    this.sourceFacts = undefined;
    return true;
  }

  async observation(): Promise<Observation> {
    return this.sourceFacts?.observation ?? this.observe();
  }

  async reader(schema = this.state.schema): Promise<TableReader> {
    return this.origin.source.open(await this.observation(), schema);
  }

  async fileTarget(slot: Slot): Promise<FileTarget> {
    const { schema, generation, rewrite } = this.state;
    const purpose = { generation: generation.number, slot, rewrite: rewrite?.sequence };
    return { observation: await this.observation(), schema, ...purpose };
  }

  /** Adds the answer to a question of the planner's. */
  learn(answer: Partial<SourceFacts>): void {
    this.sourceFacts &&= { ...this.sourceFacts, ...answer };
  }

  /** The source's history must still hold the positions in the head, and those in `alsoSeen`. */
  async observe({ alsoSeen = [], inFull }: ObserveOptions = {}): Promise<Observation> {
    const { source, table } = this.origin;
    const known = this.#head && bookmarkOf(this.#head.state);
    const bookmark = known && { ...known, seen: [...known.seen, ...alsoSeen], isMidLoad: known.isMidLoad && !inFull };
    this.sourceFacts = undefined;
    const [answer] = await source.observe([{ table, bookmark }]);
    if (answer instanceof TidemarkError) throw answer;
    this.sourceFacts = { observation: answer, isPartial: bookmark?.isMidLoad };
    return answer;
  }

  /** Commits on top of whatever is newest, for as long as the transition still applies. */
  commit(commit: Commit, transition: Transition): Promise<boolean> {
    return this.commitOnAny(commit, (state, sequence) => state && transition(state, sequence));
  }

  /** Like `commit`, also where the table has no manifest yet. */
  async commitOnAny(
    commit: Commit,
    transition: (state: TableState | undefined, sequence: number) => TableState | undefined,
  ): Promise<boolean> {
    const { log, runtime } = this.job.lake;
    const { attempt = runtime.newId(), startedAtMs = runtime.nowMs(), files = [], ...facts } = commit;
    const movedAt = this.#head?.state.movedAt;
    for (;;) {
      const sequence = (this.#head?.sequence ?? 0) + 1;
      const next = transition(this.#head?.state, sequence);
      // A move deletes the files that were not committed before it.
      if (!next || (files.length > 0 && this.#head?.state.movedAt !== movedAt)) {
        await discardChangeFiles(this.job.lake, [{ files }]);
        return false;
      }
      const nowMs = runtime.nowMs();
      const timing = { committedAt: new Date(nowMs).toISOString(), elapsedMs: nowMs - startedAtMs };
      const state = withPublishThrough(next, sequence);
      const manifest = { format: lakeFormat, sequence, ...facts, attempt, ...timing, files, state };
      const outcome = await log.append(manifest, this.#head).catch(async (error) => {
        if (hasCode(error, "TABLE_MOVING")) await discardChangeFiles(this.job.lake, [{ files }]);
        throw error;
      });
      if (outcome.kind === "committed") {
        const { observation, isPartial } = this.sourceFacts ?? {};
        this.sourceFacts = observation && { observation, isPartial, predatesCommit: true };
        this.emit({ kind: "committed", manifest: outcome.head, previous: this.#head });
        this.#head = outcome.head;
        this.hasJustCommitted = true;
        return true;
      }
      this.#head = await log.head(outcome.winner);
      this.sourceFacts = undefined;
    }
  }
}
