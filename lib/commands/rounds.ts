import { mapAtOnce, readAhead } from "../core/at-once.ts";
import type { Budget } from "../core/budget.ts";
import type { CaptureModeName } from "../core/settings.ts";
import { isRoundDue } from "../engine/plan/round.ts";
import { takeRound } from "../engine/round.ts";
import { type Announcement, highestOf } from "../log/heads.ts";
import { latestSyncPoint, type SyncPoint, type SyncPointNote } from "../log/sync-points.ts";
import type { App, AppSource } from "./app.ts";
import type { Notifier } from "./notifier.ts";
import { type Candidate, recordSyncPoint, type SyncPointReport } from "./sync-point.ts";
import type { TableSync } from "./table-sync.ts";
import type { Table } from "./tables.ts";

/** For a file that others write too, and that is read ahead. */
export const freshMs = 10_000;

interface Context {
  app: App;
  source: AppSource;
  budget: Budget;
  syncs: TableSync[];
  /** The source's other tables, when some were named. */
  unselected: Table[];
  notifier?: Notifier;
}

/** The rounds that one sync takes with the tables of one mode, and the sync point that they end in. */
export class Rounds {
  readonly mode: CaptureModeName;
  known: SyncPointNote | undefined;
  report: SyncPointReport | undefined;
  /** Of this mode's sync points: those that were listed, and this sync's own. */
  readonly announced: Announcement[];
  readonly #context: Context;
  readonly #tables: TableSync[];
  #taken = 0;
  #latest: (() => Promise<SyncPoint | undefined>) | undefined;
  /** Where the last round ended, and the newest sync point that was known before it. */
  #last: Pick<Candidate, "through" | "known"> | undefined;

  constructor(context: Context, mode: CaptureModeName, known?: SyncPointNote, announced: Announcement[] = []) {
    this.#context = context;
    this.mode = mode;
    this.known = known;
    this.announced = [...announced];
    this.#tables = context.syncs.filter(({ table }) => table.survey?.mode === mode);
  }

  async take(): Promise<void> {
    const { app, source, budget } = this.#context;
    const isFirst = this.#taken++ === 0;
    const startedAtMs = app.lake.runtime.nowMs();
    const found = await mapAtOnce(this.#tables, async (each) =>
      budget.deadline.passed() ? undefined : each.asMember(),
    );
    const members = found.filter((member) => member !== undefined);
    const isObserved = isFirst && members.every(({ session }) => !session || session.sourceFacts);
    const earlier = [
      this.known?.at,
      ...this.#tables.map(({ head, entry }) => head?.state.watermark.at ?? entry.watermarkAt),
    ];
    const round = await takeRound(source.source, members, { budget, isObserved, isFirst, earlier });
    if (round) this.#last = { through: round.through, known: this.known };
    const joined = round && new Set(round.members);
    for (const each of this.#tables) each.roundEnded(joined, app.lake.runtime.nowMs() - startedAtMs);
  }

  /** Follows the first round: waits for the runs, repeats the round while that brings tables in, and records the end. */
  async settle(runs: Map<TableSync, Promise<void>>, runIfNeeded: (table: TableSync) => Promise<void>): Promise<void> {
    const { app, source, budget } = this.#context;
    const joined = this.#tables.filter(({ joinedAt }) => joinedAt !== undefined);
    const readLatest = () => latestSyncPoint(app.lake.store, { source: source.name, mode: this.mode });
    if (joined.some(({ needsRun }) => needsRun)) this.#latest = readAhead(app.lake.runtime, freshMs, readLatest);
    await Promise.all(joined.map((each) => runs.get(each)));
    // A load can take hours, and the others' sync point does not wait for it. A failure is met again below.
    const isEarly = budget.mayWait && joined.some(({ hasRun }) => hasRun) && this.#tables.some((it) => it.needsRun);
    if (isEarly) await this.#record().catch(() => {});
    await Promise.all(this.#tables.map((each) => runs.get(each)));

    while (isRoundDue(this.#tables, this.#taken, budget.deadline.passed())) {
      await this.take();
      await Promise.all(this.#tables.map(runIfNeeded));
    }
    await this.#record();
  }

  async #record(): Promise<void> {
    const { app, source, syncs, unselected } = this.#context;
    const latest = await this.#latest?.();
    const [now] = this.#tables.flatMap(({ table }) => table.survey?.observation?.now ?? []);
    const { through, known } = this.#last ?? { through: now, known: this.known };
    // A sync that has had no time for a round, or no answer, knows nothing that the last sync point does not.
    if (!through || (!this.#last && this.#tables.some(({ absence }) => absence === "catching-up"))) return;
    const tables: Candidate["tables"] = [
      ...syncs.map(({ table: { lake, survey }, absence, entry, head }) => {
        const isOtherMode = (survey?.mode ?? this.mode) !== this.mode;
        const hasHistory = survey?.resolved?.settings.history;
        return { lake, entry, head, hasHistory, absence: isOtherMode ? "other-mode" : absence } as const;
      }),
      ...unselected.map(({ lake, summary }) => ({ lake, entry: summary, absence: "not-selected" }) as const),
    ];
    const series = { source: source.name, mode: this.mode };
    const isQuiet = !this.#tables.some(({ hasRun }) => hasRun) && highestOf(this.announced) <= (known?.sequence ?? 0);
    const { notifier } = this.#context;
    const notifies = notifier !== undefined;
    const candidate = { series, through, tables, known, latest, isQuiet, notifies };
    const recorded = await recordSyncPoint(app.lake, candidate, (it) => this.announced.push(it));
    notifier?.send(this.mode);
    this.known = recorded?.note;
    this.report = recorded?.report;
  }
}
