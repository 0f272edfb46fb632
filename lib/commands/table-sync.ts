import type { Budget, Claims } from "../core/budget.ts";
import { asTidemarkError } from "../core/errors.ts";
import { minuteMs } from "../core/runtime.ts";
import { emptyTally, type Progress, type Tally } from "../engine/events.ts";
import { absenceAfterRound, absenceOf, hasCaughtUp } from "../engine/plan/round.ts";
import { nextSyncAtMs } from "../engine/plan/schedule.ts";
import { type Ending, refuse } from "../engine/plan/types.ts";
import { canMove } from "../engine/plan.ts";
import type { Member } from "../engine/round.ts";
import type { RunResult } from "../engine/run.ts";
import type { Session } from "../engine/session.ts";
import { bookmarkOf } from "../engine/transitions.ts";
import type { Manifest } from "../log/manifest.ts";
import { moveTable } from "../log/move.ts";
import type { TableSummary } from "../log/summary.ts";
import type { Absence } from "../log/sync-points.ts";
import { tableLake } from "../log/table-lake.ts";
import { whyNotDue } from "./schedule.ts";
import { afterSurvey, afterSync } from "./summary-entry.ts";
import { reportOn, type TableReport } from "./sync-report.ts";
import type { TableOrder } from "./table-order.ts";
import { headOf, runOn, sessionOn, type Table } from "./tables.ts";

export interface TableSyncOptions {
  budget: Budget;
  claims?: Claims;
  order: TableOrder;
  /** An operator has asked for the table, whatever its schedule. */
  now?: boolean;
  /** The sync is not of all the tables that could be in a sync point with it. */
  isApart?: boolean;
  onProgress(progress: Progress): void;
}

const left: Ending = { kind: "unfinished", backlog: 1 };

/** What one sync has done to one table so far: any number of rounds, each perhaps followed by a run. */
export class TableSync {
  readonly table: Table;
  /** The manifest that it had to publish when the last round ended, if it took part. */
  joinedAt: number | undefined;
  readonly #options: TableSyncOptions;
  /** Set if the survey found it idle and unchanged, or not due. */
  readonly #idleEntry: TableSummary | undefined;
  #run: RunResult | undefined;
  #tally: Tally = emptyTally();
  #member: Member | undefined;
  #roundEndedAtMs = 0;
  #durationMs = 0;
  #isNotBegun = false;
  #hasMoved = false;

  constructor(table: Table, idleEntry: TableSummary | undefined, options: TableSyncOptions) {
    this.table = table;
    this.#idleEntry = table.survey?.isNotDue ? table.summary : idleEntry;
    this.#options = options;
    const { lake, summary, survey } = table;
    if (!idleEntry && survey?.observation && (survey.observation.hasChanges || !summary?.sequence))
      lake.parquet.warmUp();
  }

  get hasRun(): boolean {
    return this.#run !== undefined;
  }

  get ending(): Ending {
    return this.#run?.ending ?? (this.#idleEntry ? { kind: "done" } : left);
  }

  get head(): Manifest | undefined {
    return this.#member?.session?.newest ?? this.#run?.head;
  }

  get entry(): TableSummary {
    return this.#run ? afterSync(this.table, this.#run) : (this.#idleEntry ?? afterSurvey(this.table));
  }

  /** Why it is not in its mode's sync point, as things stand. */
  get absence(): Absence | undefined {
    if (this.table.survey?.isNotDue) return whyNotDue(this.table);
    const { ending, head, joinedAt } = this;
    const { observation = this.table.survey?.observation, tally } = this.#run ?? {};
    // Without a look at the Delta table, what the summary says of it holds only for a table at rest.
    const isKnown = this.#run ? tally?.published?.publication.kind === "published" : this.#idleEntry;
    const run =
      head || !this.table.summary?.sequence || ending.kind === "failed" ? { ending, state: head?.state } : undefined;
    return absenceAfterRound({
      observation,
      run,
      joinedAt,
      publishedThrough: isKnown ? this.entry.publishedThrough : 0,
    });
  }

  /** Undefined if it cannot take part in a round now. */
  async asMember(): Promise<Member | undefined> {
    const { table, head } = this;
    const observation = this.#run?.observation ?? table.survey?.observation;
    // What has just failed would probably spoil the round, and a first load has no manifest to read.
    const isSettled = table.summary?.sequence && !table.summary.error && !table.lake.move;
    const isReady = this.#run ? hasCaughtUp(this.ending) : isSettled;
    if (!observation?.allowsRounds || observation.key.length === 0 || !isReady) return undefined;

    const options = { ...this.#options, tally: this.#tally };
    const open = () => sessionOn(table, options, head);
    const wake = async ({ observation }: Member): Promise<Session> => {
      const session = await open();
      session.sourceFacts = session.newest?.sequence === table.summary?.sequence ? { observation } : undefined;
      return session;
    };
    const atRest = this.#run ? undefined : this.#idleEntry?.idle?.bookmark;
    const session = atRest ? undefined : await open().catch(() => undefined);
    const bookmark = atRest ?? (session?.newest && bookmarkOf(session.state));
    if (!bookmark) return undefined;
    const hasMoved = observation.hasChanges;
    this.#member = { name: table.name, tally: this.#tally, observation, bookmark, session, wake, hasMoved };
    return session && absenceOf(session.state) ? undefined : this.#member;
  }

  roundEnded(members: Set<Member> | undefined, durationMs: number): void {
    const member = this.#member;
    const { publishThrough = this.#idleEntry?.publishedThrough } = this.head?.state ?? {};
    // If a round comes to nothing, the one before still stands.
    if (members) this.joinedAt = member && members.has(member) ? publishThrough : undefined;
    if (member?.hasMoved) this.#durationMs += durationMs;
    this.#roundEndedAtMs = this.table.lake.runtime.nowMs();
  }

  get needsRun(): boolean {
    const member = this.#member;
    if (!this.#run && !this.#idleEntry) return true;
    const hasCommitted = member?.session !== undefined && member.session.newest?.sequence !== this.entry.sequence;
    return hasCommitted || (member?.hasMoved === true && this.joinedAt === undefined);
  }

  async run(): Promise<void> {
    const { table, head } = this;
    const { order, ...options } = this.#options;
    const { runtime } = table.lake;
    const [tally, startedAtMs] = [this.#tally, runtime.nowMs()];
    const session = this.#member?.session;
    this.#member = undefined;
    this.#isNotBegun = !order.mayBegin(table);
    if (this.#isNotBegun) {
      this.#run = { ending: left, tally, head };
      return;
    }
    // After a long wait for its turn, what the round knew of the table is too old.
    const isRecent = startedAtMs - this.#roundEndedAtMs < minuteMs;
    const sync = (from?: Session) => runOn(table, { kind: "sync", now: options.now }, { ...options, tally }, from);
    this.#run = table.lake.move ? ((await this.#move()) ?? (await sync())) : await sync(isRecent ? session : undefined);
    const { ending } = this.#run;
    // Another worker has begun a move, or this run may have ended what stood in the way of one.
    if (ending.kind === "failed" ? ending.error.code === "TABLE_MOVING" : table.lake.move && ending.kind === "done") {
      this.#run = (await this.#move()) ?? (await sync());
    }
    this.#tally = this.#run.tally;
    this.#durationMs += runtime.nowMs() - startedAtMs;
  }

  /** Carries out an approved move to another folder. Undefined when the table can be synced afterwards. */
  async #move(): Promise<RunResult | undefined> {
    const { table } = this;
    const { lake, summary } = table;
    const { deadline, mayWait } = this.#options.budget;
    try {
      // Copying is for a worker that has the time.
      if (!mayWait) return (await this.#isFreeToMove()) ? { ending: left, tally: this.#tally } : undefined;
      const outcome = await moveTable(lake, deadline, canMove);
      if (outcome.kind !== "moved")
        return outcome.kind === "unfinished" ? { ending: left, tally: this.#tally } : undefined;
      const { folder, formerFolders } = outcome.table;
      table.lake = { ...tableLake(lake, lake.source, lake.table, folder), move: undefined, formerFolders };
      table.summary = summary && { ...summary, folder };
      this.#hasMoved = true;
      return undefined;
    } catch (error) {
      return { ending: refuse(asTidemarkError(error)), tally: this.#tally };
    }
  }

  /** A head that cannot be read is left to the move, which has begun or will report it. */
  #isFreeToMove(): Promise<boolean> {
    return headOf(this.table).then(
      (head) => canMove(head?.state),
      () => true,
    );
  }

  #withNextSync(entry: TableSummary): TableSummary {
    const { resolved, observation, fingerprint } = this.table.survey ?? {};
    // It stays due until a sync has read it together with the others.
    const awaitsRound = this.#options.isApart && observation?.allowsRounds && this.ending.kind === "done";
    if (!fingerprint || this.table.survey?.isNotDue || awaitsRound) return entry;
    const atMs = nextSyncAtMs(this.ending, entry, resolved?.settings.everyMs);
    return atMs === undefined ? entry : { ...entry, nextSync: { atMs: Math.ceil(atMs), fingerprint } };
  }

  /** The report, and the entry for the summary. */
  result(): { report: TableReport; entry: TableSummary } {
    const { table, ending } = this;
    const entry = this.#withNextSync(this.entry);
    const { budget, order } = this.#options;
    const report = {
      ...reportOn(table, this.#run ?? { ending, tally: this.#tally }, entry),
      ...(table.survey?.isNotDue && { outcome: whyNotDue(table) }),
      ...(this.#isNotBegun && this.#tally.rows === 0 && { notBegun: true as const }),
      ...(this.#hasMoved && { movedTo: table.lake.folder }),
      durationMs: this.#durationMs,
    };
    // What is left to a later run may be the very work that fails, so the last error stands.
    const isLeft = this.#isNotBegun || (!budget.mayWait && report.backlog > 0);
    return { report, entry: order.noted(table, isLeft ? { ...entry, error: table.summary?.error } : entry) };
  }
}
