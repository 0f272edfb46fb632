// How a table's entry in the summary follows a run, and what the next one can tell from it.
import { hourMs } from "../core/runtime.ts";
import { tableId } from "../core/schema.ts";
import type { Observation } from "../core/source.ts";
import { intervalMsOf } from "../engine/plan/schedule.ts";
import type { RunResult } from "../engine/run.ts";
import { bookmarkOf } from "../engine/transitions.ts";
import type { VerificationResult } from "../log/findings.ts";
import type { Manifest } from "../log/manifest.ts";
import { checksumOf } from "../log/sealed-json.ts";
import { type Postponed, readSummary, type TableSummary, updateSummary } from "../log/summary.ts";
import { outcomeOf, withoutSamples } from "../verify/result.ts";
import type { Table } from "./tables.ts";

export interface Freshness {
  /** How old what readers see may be. Absent until the table has been current once. */
  lagMs?: number;
  /** How long its schedule lets it go without a sync. */
  intervalMs?: number;
  /** The lag beyond that, by which the table is judged. */
  overdueMs?: number;
  /** It is not due before then. */
  nextSyncAt?: string;
  postponed?: Postponed;
  /** How long until the source may clean up changes that the lake still needs. */
  retentionLeftMs?: number;
  /** How long ago a load last moved on. Absent once readers have its rows. */
  sinceProgressMs?: number;
}

export function freshnessOf(entry: TableSummary, nowMs: number): Freshness {
  const { currentAtMs, retentionMs, watermarkAt, clockOffsetMs = 0, captureLagMs = 0, progressAtMs } = entry;
  const expiresAtMs = retentionMs && watermarkAt ? Date.parse(watermarkAt) + retentionMs - clockOffsetMs : undefined;
  const { intervalMs, nextSync, postponed } = entry;
  const lagMs = currentAtMs === undefined ? undefined : Math.max(nowMs - currentAtMs, 0) + captureLagMs;
  return {
    lagMs,
    intervalMs,
    overdueMs: lagMs && Math.max(lagMs - (intervalMs ?? 0), 0),
    nextSyncAt: nextSync && nextSync.atMs > nowMs ? new Date(nextSync.atMs).toISOString() : undefined,
    postponed,
    retentionLeftMs: expiresAtMs === undefined ? undefined : Math.max(expiresAtMs - nowMs, 0),
    sinceProgressMs: progressAtMs === undefined ? undefined : Math.max(nowMs - progressAtMs, 0),
  };
}

/** The entry as this manifest leaves it. */
export function atHead(entry: TableSummary, { sequence, schemaIn, state, kind, committedAt }: Manifest): TableSummary {
  const { load, generation, watermark } = state;
  // A long load also pulls changes now and then, which brings its end no nearer.
  const readAt = load?.pending.length && kind === "changes" ? (load.readAt ?? generation.from.at) : undefined;
  const progressAtMs = readAt ? Date.parse(readAt) - (entry.clockOffsetMs ?? 0) : Date.parse(committedAt);
  const isLoading = load || (entry.progressAtMs !== undefined && state.publishThrough > (entry.publishedThrough ?? 0));
  return {
    ...entry,
    sequence,
    schemaSequence: schemaIn?.sequence,
    watermark: watermark.position,
    watermarkAt: watermark.at,
    progressAtMs: isLoading && !state.stopped ? Math.max(progressAtMs, entry.progressAtMs ?? 0) : undefined,
    loadedFrom: state.publishThrough >= generation.firstSequence ? generation.firstSequence : entry.loadedFrom,
  };
}

/** What only the end of a sync can tell. */
const unsettled = { idle: undefined, nextSync: undefined, postponed: undefined };

/** What the survey alone tells. The table is neither failed nor idle until this sync finds it so. */
export function afterSurvey({ ref, lake, summary, survey }: Table): TableSummary {
  const checkedAtMs = survey?.atMs ?? 0;
  // A source that could not be listed tells nothing of what waits.
  const waiting = survey?.waiting ?? summary?.waiting;
  const facts = { table: ref.table, folder: lake.folder, checkedAtMs, waiting: waiting?.length ? waiting : undefined };
  const entry = {
    sequence: 0,
    ...(summary ?? { progressAtMs: checkedAtMs }),
    ...facts,
    error: undefined,
    ...unsettled,
  };
  if (!survey?.observation) return entry;
  const { now, retentionMs, notes } = survey.observation;
  const atMs = Date.parse(now.at);
  const captureLagMs = now.capturedUntil ? Math.max(atMs - Date.parse(now.capturedUntil), 0) : undefined;
  const intervalMs = intervalMsOf(survey.observation);
  return { ...entry, clockOffsetMs: atMs - checkedAtMs, retentionMs, notes, captureLagMs, intervalMs };
}

/** The entry of a table that a sync can pass over without reading anything else of it, or else undefined. */
export function ifStillIdle(table: Table, announced = 0): TableSummary | undefined {
  const { idle, postponed, sequence = 0 } = table.summary ?? {};
  const { observation, atMs = 0 } = table.survey ?? {};
  if (!idle || announced > sequence || !observation || observation.hasChanges || observation.broken) return undefined;
  if (table.lake.move) return undefined;
  const isDue = Date.parse(observation.now.at) >= (idle.dueAtMs ?? Number.POSITIVE_INFINITY);
  // The summary is only a cache: an operator may have been at the table's files.
  const isOld = Math.abs(atMs - idle.headReadAtMs) >= hourMs;
  if (isDue || isOld || idle.fingerprint !== fingerprintOf(observation)) return undefined;
  const bookmark = { ...idle.bookmark, unchangedThrough: observation.now.position };
  const freshness = observation.tracksChanges && { currentAtMs: atMs };
  return { ...afterSurvey(table), ...freshness, idle: { ...idle, bookmark }, postponed };
}

export function afterSync(table: Table, run: RunResult): TableSummary {
  const { ending, tally, head, observation } = run;
  const entry = withRun(afterSurvey(table), run);
  const { checkedAtMs } = entry;
  if (tally.hasCheckedFiles || tally.hasLoaded) entry.filesCheckedAtMs = checkedAtMs;
  const verification = resultOf(table, run, true);
  if (verification) entry.verification = withoutSamples(verification);
  if (ending.kind === "failed") return { ...entry, error: ending.error };
  if (ending.kind === "postponed") {
    // A load that waits for its hours has not stalled, unless they have come and gone without it.
    const { postponed: earlier, progressAtMs: since = Number.POSITIVE_INFINITY } = table.summary ?? {};
    const hasMissedHours = earlier && (Date.parse(earlier.until) < checkedAtMs || since < Date.parse(earlier.until));
    const progressAtMs =
      entry.progressAtMs && (hasMissedHours ? entry.progressAtMs : Date.parse(ending.postponed.until));
    return { ...entry, postponed: ending.postponed, progressAtMs };
  }
  if (ending.kind === "done") entry.postponed = ending.postponed;
  if (ending.kind === "paused" || (ending.kind === "unfinished" && !ending.isCurrent)) return entry;

  const hasVerified = tally.verifications.at(-1)?.kind === "finished";
  if (hasVerified) entry.verifiedAtMs = checkedAtMs;
  // Where nothing tracks changes, the lake is only as fresh as its last load or verification.
  if (hasVerified || tally.hasLoaded || observation?.tracksChanges) entry.currentAtMs = checkedAtMs;
  if (ending.kind !== "done" || ending.idleUntilMs === undefined || !head || !observation) return entry;
  const idle = {
    bookmark: bookmarkOf(head.state),
    fingerprint: fingerprintOf(observation),
    dueAtMs: Number.isFinite(ending.idleUntilMs) ? ending.idleUntilMs : undefined,
    headReadAtMs: checkedAtMs,
  };
  return { ...entry, idle };
}

/** For a run that is no sync. It keeps the next tick from passing over the table. */
export async function noteRun({ lake }: Table, run: RunResult, facts: Partial<TableSummary> = {}): Promise<void> {
  const before = (await readSummary(lake.store, lake.source)).get(tableId(lake.table));
  const entry = {
    ...before,
    // The next sync looks for damage that this run has met, and mends it.
    ...(run.tally.damage && { filesCheckedAtMs: undefined }),
    ...facts,
    table: lake.table,
    folder: lake.folder,
    sequence: 0,
    checkedAtMs: lake.runtime.nowMs(),
  };
  await updateSummary(lake.store, lake.source, [withRun({ ...entry, ...unsettled }, run)]);
}

/** Of the run's last verification, if that finished. */
export function resultOf(
  { lake }: Table,
  { tally, head }: RunResult,
  repairs: boolean,
): VerificationResult | undefined {
  const last = tally.verifications.at(-1);
  if (last?.kind !== "finished") return undefined;
  const { findings, sequence } = last;
  const at = new Date(lake.runtime.nowMs()).toISOString();
  return {
    outcome: outcomeOf(findings, repairs),
    at,
    sequence,
    watermark: head?.state.watermark.position,
    ...findings,
  };
}

/** Leaves the rest of the entry as it is, since a verification may have committed nothing. */
export async function noteVerified({ lake }: Table, result: VerificationResult): Promise<void> {
  const before = (await readSummary(lake.store, lake.source)).get(tableId(lake.table));
  if (!before) return;
  const verifiedAtMs = result.outcome === "differs" ? before.verifiedAtMs : Date.parse(result.at);
  await updateSummary(lake.store, lake.source, [{ ...before, verifiedAtMs, verification: withoutSamples(result) }]);
}

function withRun(entry: TableSummary, { head, tally }: RunResult): TableSummary {
  if (!head) return entry;
  if (tally.published?.publication.kind !== "published") return atHead(entry, head);
  const { publishedThrough, version, rows, history = entry.history } = tally.published.publication;
  const published = {
    publishedThrough,
    history,
    deltaVersion: version,
    rows: version === undefined ? undefined : rows,
  };
  return atHead({ ...entry, ...published }, head);
}

function fingerprintOf(observation: Observation): string {
  const { table, columns, excluded, key, identity, retentionMs, estimatedRows, alteredAt } = observation;
  const { settings } = table;
  const { allowsRounds } = observation;
  return checksumOf({
    columns,
    excluded,
    key,
    identity,
    retentionMs,
    estimatedRows,
    alteredAt,
    // This checksum is quick enough to test guesses at a literal with.
    settings: { ...settings, where: undefined },
    filter: observation.filter,
    allowsRounds,
  });
}
