// A round brings the change files of several tables to one position of their source.
import { mapAtOnce } from "../core/at-once.ts";
import type { Budget } from "../core/budget.ts";
import { hasCode, invariant, TidemarkError } from "../core/errors.ts";
import { type Bookmark, type Observation, type Source, type TimedPosition, timeAfter } from "../core/source.ts";
import type { WrittenPage } from "./extract.ts";
import { planInvalidation } from "./plan/reload.ts";
import { isStillAtRest, type PlannedRead, planRoundRead } from "./plan/round.ts";
import type { Facts } from "./plan/types.ts";
import type { Session } from "./session.ts";
import { commitWindow, readWindow } from "./steps/read.ts";
import { bookmarkOf } from "./transitions.ts";

/** A table that may take part. The round keeps its observation and its session up to date. */
export interface Member extends Pick<Facts, "name" | "tally"> {
  observation: Observation;
  /** Of the manifest that the table was at when the round began. */
  bookmark: Bookmark;
  /** Absent for a table at rest, whose manifest is read only if it changes. */
  session?: Session;
  /** Gives it one, which has no `sourceFacts` if another run has moved the table on from its bookmark. */
  wake(member: Member): Promise<Session>;
  /** The source shows a change since the bookmark, or an error. */
  hasMoved: boolean;
}

export interface RoundOptions {
  budget: Budget;
  /** Whether every member's observation is recent, and was judged against its bookmark. */
  isObserved: boolean;
  /** Only the first round can meet a table with too much. The others follow the run that has drained it. */
  isFirst: boolean;
  /** The times of the reads that came before. */
  earlier: (string | undefined)[];
}

export interface RoundResult {
  through: TimedPosition;
  /** Those whose change files give the source's rows at that position. */
  members: Member[];
}

type Read = PlannedRead & { member: Member; session: Session };

// Their rows arrive one table after the other, and this many may be storing their files meanwhile.
const filesAtOnce = 16;

/**
 * Only the tables that have changed are read. The check after the read shows whether the others stayed as they were.
 * If not, the read is repeated with those too, and then with all, so that no table can spoil it again.
 *
 * It never throws. A table that drops out is left to its own run, which meets the same trouble and reports it.
 */
export async function takeRound(
  source: Source,
  all: Member[],
  options: RoundOptions,
): Promise<RoundResult | undefined> {
  let members = options.isObserved ? all : await observe(source, all);
  let earlier = options.earlier;

  for (let tries = 1; ; tries++) {
    const isWanted = (member: Member): boolean => member.hasMoved || tries === 3;
    const planned = await planReads(members, isWanted, options);
    if (planned.reads.length === 0) return withoutRead(planned.members, earlier);

    // The destinations' reads overlap the source's, and the commits.
    const prefetching = Promise.all(
      planned.reads.slice(0, filesAtOnce).map(({ session }) => session.job.destination.prefetch(session.changes)),
    );
    const { windows, through: read } = await readAll(source, planned.reads, options);
    if (!read) return prefetching.then(() => undefined);
    const isRead = new Set(planned.reads.map(({ member }) => member));
    // If nothing has committed since before a table was seen unchanged, the round stands for that moment.
    const isAtRead = ({ observation }: Member): boolean => observation.positionBefore === read.position;
    const quiet = new Set(planned.members.filter((member) => !isRead.has(member) && isAtRead(member)));
    const [at] = [read.at, ...[...quiet].map(({ observation }) => observation.now.at)].sort();
    const through = { ...read, at: timeAfter(at, earlier, 1) };
    const others = planned.members.filter((member) => !quiet.has(member));
    const checking = observe(source, others, { ...read, at }).then((answered) => [...answered, ...quiet]);
    const committing = mapAtOnce(windows, (window) => commit(window, through, checking));
    const [isIn] = await Promise.all([committing, prefetching, ...windows.slice(0, filesAtOnce).map(prefetchRows)]);
    const unread = (await checking).filter((member) => !isRead.has(member));
    const joined = windows.flatMap(({ member }, index) => (isIn[index] ? [member] : []));

    const unmoved = unread.filter(({ hasMoved }) => !hasMoved);
    if (unmoved.length === unread.length || options.budget.deadline.passed()) {
      return ended(through, [...joined, ...unmoved]);
    }
    for (const member of joined) member.hasMoved = true;
    members = [...joined, ...unread];
    earlier = [...earlier, through.at];
  }
}

/** Tables that have not changed since their last reads agree with each other already. */
function withoutRead(members: Member[], earlier: RoundOptions["earlier"]): RoundResult | undefined {
  const now = members[0]?.observation.now;
  const alike = members.filter(({ observation }) => observation.now.position === now.position);
  return now && ended({ ...now, at: timeAfter(now.at, earlier, 0) }, alike);
}

function ended(through: TimedPosition, members: Member[]): RoundResult | undefined {
  // Their runs must not pull again, whatever has changed since.
  for (const { session } of members) session?.emit({ kind: "opened-window" });
  return members.length > 0 ? { through, members } : undefined;
}

/** Gives the members that the source still answers for. Its history must hold the position that was `read`. */
async function observe(source: Source, members: Member[], read?: TimedPosition): Promise<Member[]> {
  const requests = members.map(({ observation: { table }, session, bookmark: atRest }) => {
    const bookmark = session ? bookmarkOf(session.state) : atRest;
    const alsoSeen = read ? [{ ...read, capturedUntil: undefined }] : [];
    return { table, bookmark: { ...bookmark, seen: [...bookmark.seen, ...alsoSeen] } };
  });
  const answers = await source.observe(requests).catch(() => []);
  return members.filter((member, index) => {
    const answer = answers.at(index);
    const observation = answer instanceof TidemarkError ? undefined : answer;
    if (member.session) member.session.sourceFacts = observation && { observation };
    if (answer) member.hasMoved = !observation || !isStillAtRest(member.observation, observation);
    member.observation = observation ?? member.observation;
    return observation;
  });
}

async function planReads(
  all: Member[],
  isWanted: (member: Member) => boolean,
  { budget, isFirst }: RoundOptions,
): Promise<{ members: Member[]; reads: Read[] }> {
  const { deadline, bytes: _, ...limits } = budget;
  await mapAtOnce(all.filter(isWanted), async (member) => {
    if (!member.session && !deadline.passed()) member.session = await member.wake(member).catch(() => undefined);
  });
  const isShort = isFirst && all.filter(isWanted).length > 1;
  const reads: Read[] = [];
  const members = all.filter((member) => {
    const { session, name, tally } = member;
    if (!session) return !isWanted(member);
    const facts = { name, tally, source: session.sourceFacts };
    const step = planRoundRead(session.newest?.state, facts, { ...limits, isOutOfTime: false }, isShort);
    if (step && (step.isDue || isWanted(member))) reads.push({ ...step, member, session });
    return step;
  });
  return { members, reads };
}

type Written = Read & { written: WrittenPage[] };

/** Gives the tables whose rows are in files. `through` is absent if there are none. */
async function readAll(
  source: Source,
  reads: Read[],
  { budget }: RoundOptions,
): Promise<{ windows: Written[]; through?: TimedPosition }> {
  const requests = reads.map(({ member: { observation }, session: { state }, rows, pages }) => {
    return { observation, schema: state.schema, after: state.watermark.position, rows: rows * pages };
  });
  const round = source.openRound(requests, reads[0].patienceMs);

  async function readOne([index, read]: [number, Read]): Promise<Written[]> {
    const { session } = read;
    if (index > 0 && budget.deadline.passed()) return [];
    try {
      return [{ ...read, written: await budget.bytes.shared(() => readWindow(session, read, round.changes(index))) }];
    } catch (error) {
      round.close();
      // The server holds back earlier tables' rows too, so among several only their own runs can find the slow one.
      const isSlow = hasCode(error, "SQL_STALLED") && reads.length === 1;
      if (isSlow && !budget.mayWait) session.emit({ kind: "gave-up", step: "read" });
      return [];
    }
  }
  const windows = (await mapAtOnce([...reads.entries()], readOne, filesAtOnce)).flat();
  round.close();
  return { windows, through: windows[0]?.written[0].through };
}

function prefetchRows({ session, written }: Written): Promise<void> {
  return session.job.destination.prefetchRows(written.flatMap(({ files }) => files.map((file) => file.keyBounds)));
}

/** Whether the table's change files now give its rows at that position. */
async function commit(window: Written, through: TimedPosition, checking: Promise<unknown>): Promise<boolean> {
  const { session, written, isDue } = window;
  const afterwards = async (): Promise<Observation> => {
    await checking;
    invariant(session.sourceFacts, "only a table that the source has answered for is committed");
    return session.sourceFacts.observation;
  };
  const isAtPosition = written[0].through.position === through.position;
  try {
    if (!isDue && written.every(({ files }) => files.length === 0)) {
      return !planInvalidation(session.state, await afterwards()) && isAtPosition;
    }
    const pages = written.map((page) => ({ ...page, through: { ...page.through, at: through.at } }));
    await commitWindow(session, pages, afterwards);
    // Neither a page that is left, nor another writer's window.
    return isAtPosition && session.head.attempt === pages.at(-1)?.attempt && !session.state.window;
  } catch {
    session.sourceFacts = undefined;
    return false;
  }
}
