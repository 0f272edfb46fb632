import { isDeepStrictEqual } from "node:util";
import { invariant } from "../core/errors.ts";
import type { Key } from "../core/schema.ts";
import {
  type Bookmark,
  hasCaptured,
  isReplacedWhole,
  type Observation,
  type Position,
  type TimedPosition,
  timeAfter,
} from "../core/source.ts";
import {
  hasDeltaTable,
  type Load,
  type Migration,
  type PendingRange,
  type TableState,
  type Verification,
  type Window,
} from "../log/manifest.ts";
import { lastLeftOut } from "./plan/migration.ts";
import { heldNamesOf, withNames } from "./plan/rewrite.ts";
import { type Evolution, hiddenColumnsOf, schemaOf } from "./plan/schema-change.ts";
import type { Reload } from "./plan/types.ts";

/**
 * Makes the next state from the newest one, which may be newer than the one that the work started from.
 * Undefined means that another commit has made the work void.
 */
export type Transition = (state: TableState, sequence: number) => TableState | undefined;

export function bookmarkOf(state: TableState): Bookmark {
  const { mode, seen, load, identity } = state;
  const after = state.window?.after ?? state.watermark.position;
  return { mode, after, seen, loadedAt: load?.readAt, isMidLoad: load && load.pending.length > 1, identity };
}

export interface Beginning {
  source: string;
  observation: Observation;
  reload?: Reload;
}

export function beginGeneration(beginning: Beginning, previous: TableState | undefined, sequence: number): TableState {
  const { source, observation, reload } = beginning;
  const { reason, detail, streak = 0, purges } = reload ?? {};
  const number = (previous?.generation.number ?? 0) + 1;
  const from = observation.origin ? { position: observation.origin, at: observation.now.at } : observation.now;
  const schema = schemaOf(observation, previous);
  const whole = isReplacedWhole(observation) && ({ isReplacedWhole: true } as const);
  return {
    source,
    table: observation.table.name,
    mode: observation.table.settings.mode,
    generation: { number, firstSequence: sequence, from, reason, detail, streak, ...whole },
    schema,
    filter: observation.filter,
    retiredNames: [],
    hiddenColumns: hiddenColumnsOf(observation, previous),
    hiddenAtMs: observation.table.hiddenAtMs,
    ...withNames(previous ? heldNamesOf(previous, observation) : { clearNames: [] }, schema.columns),
    lastLeftOut: lastLeftOut(observation),
    identity: observation.identity,
    periodStart: observation.periodStart,
    watermark: notBefore(from, previous),
    seen: [observation.now],
    nextBatch: 1,
    load: { pending: [{ slot: 1, estimatedRows: observation.estimatedRows ?? 0 }], nextSlot: 2, rows: 0 },
    publishThrough: previous?.publishThrough ?? 0,
    hasUnpublished: true,
    blindSpot: observation.blindSpot,
    alteredAt: observation.alteredAt,
    rewrite: previous?.rewrite,
    erased: previous?.erased,
    purgeBefore: purges ? number : previous?.purgeBefore,
    stopped: previous?.stopped === "paused" ? "paused" : undefined,
  };
}

/** `isComplete` says that the source had no more boundaries to give. */
export function splitRange(
  start: TableState,
  range: PendingRange,
  cuts: { keys: Key[]; rows: number; isComplete: boolean },
): Transition {
  const { keys, rows, isComplete } = cuts;
  const rest = Math.max(range.estimatedRows - keys.length * rows, 0);
  const pieces = [...keys, range.through].map((through, index) => ({
    after: index === 0 ? range.after : keys[index - 1],
    through,
    estimatedRows: index < keys.length ? rows : isComplete ? Math.min(rest, rows) : rest,
  }));
  return (state) => {
    const load = replaceRange(start, state, range, pieces);
    return load && { ...state, load };
  };
}

/** What was read, and how the source looked afterwards. */
export interface Reading {
  start: TableState;
  rows: number;
  cursor?: Key;
  afterwards: Observation;
}

/** `startedAt` is a time of the source's from before the read. */
export function fillRange(reading: Reading, range: PendingRange, startedAt: string): Transition {
  const { start, rows, cursor } = reading;
  const rest = cursor
    ? [{ after: cursor, through: range.through, estimatedRows: Math.max(range.estimatedRows - rows, 0) }]
    : [];
  return (state) => {
    const load = replaceRange(start, state, range, rest);
    if (!load || !isSameShape(start, state)) return undefined;
    const readAt = [load.readAt ?? "", reading.afterwards.now.at].sort()[1];
    const readFrom = hasDeltaTable(state) ? undefined : startedAt;
    return { ...withObservation(state, reading), load: { ...load, rows: load.rows + rows, readAt, readFrom } };
  };
}

/** The window that the next page belongs to. The observation must be newer than this state. */
export function currentWindow(state: TableState): Window {
  const window = state.window ?? { after: state.watermark.position, endsLoad: false, isReplay: false };
  return window.through ? window : { ...window, endsLoad: state.load?.pending.length === 0 };
}

export function fillPage(reading: Reading, window: Window & { through: TimedPosition }): Transition {
  return takeBatch(reading.start, (state) => {
    invariant(window.isReplay || window.after === state.watermark.position, "windows meet without gap or overlap");
    const next = { ...withObservation(state, reading), hasUnpublished: state.hasUnpublished || reading.rows > 0 };
    if (reading.cursor) return { ...next, window: { ...window, cursor: reading.cursor } };
    return {
      ...next,
      // Ordinary changes after the load show that the generation has lasted.
      generation: state.load ? state.generation : { ...state.generation, streak: 0 },
      watermark: notBefore(window.through, state),
      window: undefined,
      load: window.endsLoad && hasCaptured(window.through, state.load?.readAt) ? undefined : state.load,
    };
  });
}

function notBefore(read: TimedPosition, state?: TableState): TimedPosition {
  return { ...read, at: timeAfter(read.at, [state?.watermark.at], 0) };
}

export function fillRepair(reading: Reading): Transition {
  return takeBatch(reading.start, (state) => ({ ...withObservation(state, reading), hasUnpublished: true }));
}

/** `alteredAt` is from when the verification began. */
export function recordVerification(
  start: TableState,
  verification: Verification,
  { blindSpot, alteredAt }: Pick<Observation, "blindSpot" | "alteredAt">,
): Transition {
  return (state) => {
    if (!isSameShape(start, state)) return undefined;
    const openedSince = isDeepStrictEqual(state.blindSpot, start.blindSpot) ? undefined : state.blindSpot;
    return { ...state, verification, blindSpot: blindSpot ?? openedSince, alteredAt };
  };
}

export function evolveSchema(
  start: TableState,
  evolution: Evolution,
  hiddenAtMs?: number,
  fill?: Migration["fill"],
): Transition {
  const migration = {
    kind: "migrate",
    generation: start.generation.number,
    columns: evolution.migrated,
    fill,
  } as const;
  // A column that was left out may have had values in the rows that have changed since. Only a window brings those.
  const awaitsWindow = evolution.added.some(({ id }) => id <= (start.lastLeftOut ?? 0));
  const opened = awaitsWindow ? { after: start.watermark.position, endsLoad: false, isReplay: false } : undefined;
  return takeBatch(start, (state, sequence) => ({
    ...state,
    rewrite:
      evolution.migrated.length > 0
        ? { ...state.rewrite, sequence, edits: [...(state.rewrite?.edits ?? []), { ...migration, sequence }] }
        : state.rewrite,
    schema: evolution.schema,
    retiredNames: evolution.retiredNames,
    hiddenColumns: evolution.hiddenColumns,
    hiddenAtMs,
    clearNames: evolution.clearNames,
    hashedNames: evolution.hashedNames,
    hasUnpublished: true,
    // The pages so far lack the added columns, so the window starts again.
    window: state.window ? restarted(state.window) : opened,
  }));
}

export function restarted({ after, isReplay }: Window): Window {
  return { after, endsLoad: false, isReplay };
}

export function openReplay(start: TableState, after: Position): Transition {
  return takeBatch(start, (state) => ({ ...state, window: { after, endsLoad: false, isReplay: true } }));
}

export const pause: Transition = (state) => (state.stopped ? undefined : { ...state, stopped: "paused" });

export const resume: Transition = (state) =>
  state.stopped ? { ...state, stopped: undefined, generation: { ...state.generation, streak: 0 } } : undefined;

/** The reason was judged against this very state. After any other commit it is judged again. */
export function halt(start: TableState): Transition {
  return (state) => (state === start ? { ...state, stopped: "reload-loop" } : undefined);
}

/** Moves `publishThrough` when a commit leaves the table whole. */
export function withPublishThrough(state: TableState, sequence: number): TableState {
  if (state.load || state.window || state.rewrite?.edits || !state.hasUnpublished) return state;
  return { ...state, publishThrough: sequence, hasUnpublished: false };
}

/** Whether rows that were read for one state can be committed to the other. */
export function isSameShape(start: TableState, state: TableState): boolean {
  return isSameStart(start, state) && isDeepStrictEqual(state.schema, start.schema);
}

/** A batch number is taken before the source is read, so a later number always holds newer rows. */
function takeBatch(start: TableState, change: (state: TableState, sequence: number) => TableState): Transition {
  return (state, sequence) =>
    isSameRun(start, state) && state.nextBatch === start.nextBatch
      ? { ...change(state, sequence), nextBatch: state.nextBatch + 1 }
      : undefined;
}

function replaceRange(
  start: TableState,
  state: TableState,
  range: PendingRange,
  pieces: Omit<PendingRange, "slot">[],
): Load | undefined {
  const { load } = state;
  if (!isSameRun(start, state) || !load?.pending.some(({ slot }) => slot === range.slot)) return undefined;
  const numbered = pieces.map((piece, index) => ({ slot: load.nextSlot + index, ...piece }));
  const pending = load.pending.flatMap((other) => (other.slot === range.slot ? numbered : other));
  return { ...load, pending, nextSlot: load.nextSlot + pieces.length };
}

function isSameRun(start: TableState, state: TableState): boolean {
  return isSameStart(start, state) && state.stopped === start.stopped;
}

function isSameStart(start: TableState, state: TableState): boolean {
  return state.generation.number === start.generation.number && state.rewrite?.sequence === start.rewrite?.sequence;
}

/** The source has just confirmed the positions that the work started from, so the newer one can stand for them. */
function withObservation(state: TableState, { start, afterwards }: Reading): TableState {
  const { now, identity } = afterwards;
  const isCovered = (seen: TimedPosition): boolean =>
    [now, ...start.seen].some(({ position, anchor }) => position === seen.position && anchor === seen.anchor);
  return {
    ...state,
    table: afterwards.table.name,
    lastLeftOut: lastLeftOut(afterwards, state),
    seen: [...state.seen.filter((seen) => !isCovered(seen)), now],
    identity: {
      ...identity,
      trackingId: identity.trackingId ?? state.identity.trackingId,
      fork: identity.fork ?? state.identity.fork,
    },
    blindSpot: afterwards.blindSpot ?? state.blindSpot,
    alteredAt: state.alteredAt ?? afterwards.alteredAt,
  };
}
