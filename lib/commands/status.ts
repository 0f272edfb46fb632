import pLimit from "p-limit";
import { asTidemarkError, type ErrorReport, hasCode } from "../core/errors.ts";
import type { Waiting } from "../core/listing.ts";
import type { CaptureModeName, LakeSettings } from "../core/settings.ts";
import { reloadLoop } from "../engine/plan/reload.ts";
import { absenceOf, isLasting } from "../engine/plan/round.ts";
import { type Delivered, readDelivered } from "../log/delivered.ts";
import type { VerificationResult } from "../log/findings.ts";
import { awaitsPurge, expectedRows, type Manifest, type ReloadReason, type TableState } from "../log/manifest.ts";
import { syncPointsFolder, tableFolder } from "../log/paths.ts";
import { type Absence, latestSyncPoint, type Series, type SyncPoint, syncPointModes } from "../log/sync-points.ts";
import { lastResult } from "../verify/result.ts";
import type { App, AppSource } from "./app.ts";
import { type Attention, attentionFor } from "./attention.ts";
import { type HistoryStatus, historyStatus } from "./history-status.ts";
import { isHeldUp, scheduleNotes } from "./schedule-text.ts";
import { atHead, type Freshness, freshnessOf } from "./summary-entry.ts";
import type { TableSelector } from "./table-selection.ts";
import { headOf, lakeContents, type Table } from "./tables.ts";

export interface Status {
  tables: TableStatus[];
  /** The sources that the last sync could not read at all. */
  errors: { source: string; at: string; error: ErrorReport }[];
  /** The newest of each source and mode that these tables have. */
  syncPoints: (Series & { at: string; sequence: number; tables: number; notify?: NotifyStatus })[];
}

export interface TableStatus extends Freshness {
  table: string;
  state: "current" | "loading" | "catching-up" | "postponed" | "paused" | "failed";
  mode?: CaptureModeName;
  generation?: number;
  watermark?: string;
  /** In the Delta table, when it was last current. */
  rows?: number;
  /** The versions in the history table then, where one is kept. */
  historyRows?: number;
  load?: { rows: number; estimatedRows: number };
  reload?: { reason: ReloadReason; detail?: string; at: string };
  /** When a verification last found it equal to the source, or made it so. */
  comparedAt?: string;
  /** The last one that finished, whatever it found. */
  verification?: VerificationResult;
  attention?: Attention[];
  /** The newest sync point, if the table's rows in the lake are those that it names. */
  syncPoint?: { at: string; sequence: number; version: number };
  /** Otherwise, why not. */
  notInSyncPoint?: { reason: Absence; message: string };
  /** How `notify` stands with the events of its mode's sync points. */
  notify?: NotifyStatus;
  /** What an operator should know, such as why the table is verified on a schedule. */
  notes: string[];
  /** What needed `approve` at the last sync. */
  waiting?: Waiting[];
  error?: ErrorReport;
}

export interface NotifyStatus extends Pick<Delivered, "deliveredAt" | "error" | "missed"> {
  /** The sync points whose events have yet to be delivered. */
  pending: number;
}

const readsAtOnce = 32;

/** Reads the lake alone, so it also answers while the source is down. */
export async function status(app: App, selectors?: TableSelector[]): Promise<Status> {
  const latest = new Map<string, Promise<SeriesStatus>>();
  function latestOf(series: Series): Promise<SeriesStatus> {
    const folder = syncPointsFolder(series);
    const reading = latest.get(folder) ?? seriesStatus(app, series);
    latest.set(folder, reading);
    return reading;
  }
  const { tables: found, errors } = await lakeContents(app, selectors);
  const tables = await pLimit(readsAtOnce).map(found, async (table): Promise<TableStatus> => {
    try {
      const head = await headOf(table);
      const { mode } = head?.state ?? {};
      const { point, notify } =
        mode && syncPointModes.includes(mode) ? await latestOf({ source: table.ref.source, mode }) : {};
      const [history, verification] = await Promise.all([
        historyStatus(table, head?.state),
        head && lastResult(table.lake, head.state, table.summary && atHead(table.summary, head)),
      ]);
      const own = withSchedule(table, { ...statusOf(table, history, head), verification });
      const place = placeIn(point, table, own, head?.state);
      const isUnannounced = isLasting(place.notInSyncPoint?.reason) && configurationOf(app, table.ref.source)?.notify;
      if (isUnannounced) own.notes.push("notify sends no event for its changes, because it cannot be in a sync point.");
      return { ...own, ...place, notify, waiting: table.summary?.waiting, attention: attentionFor(own) };
    } catch (error) {
      if (hasCode(error, "TABLE_MOVING") && table.lake.move) {
        const { error } = table.summary ?? {};
        return { table: table.name, state: error ? "failed" : "catching-up", notes: notesOnFolder(table), error };
      }
      return { table: table.name, state: "failed", notes: [], error: asTidemarkError(error).toJSON() };
    }
  });
  const syncPoints = (await Promise.allSettled(latest.values())).flatMap((read) => {
    const { series, point, notify }: SeriesStatus = read.status === "fulfilled" ? read.value : {};
    return series && point
      ? { ...series, at: point.at, sequence: point.sequence, tables: point.tables.length, notify }
      : [];
  });
  return { tables, errors, syncPoints };
}

interface SeriesStatus {
  series?: Series;
  point?: SyncPoint;
  notify?: NotifyStatus;
}

async function seriesStatus(app: App, series: Series): Promise<SeriesStatus> {
  const point = await latestSyncPoint(app.lake.store, series);
  const configuration = configurationOf(app, series.source);
  // Without the file, only the lake can say whether `notify` is on.
  if (!point?.notify || (configuration?.isFromFile && !configuration.notify)) return { series, point };
  const { through, deliveredAt, error, missed } = await readDelivered(app.lake.store, series, point.notify.since);
  return { series, point, notify: { pending: Math.max(0, point.sequence - through), deliveredAt, error, missed } };
}

function configurationOf(app: App, source: string): AppSource["configuration"] | undefined {
  return app.sources.find(({ name }) => name === source)?.configuration;
}

function statusOf({ name, lake, source, summary }: Table, history: HistoryStatus, head?: Manifest): TableStatus {
  const freshness = summary && freshnessOf(head ? atHead(summary, head) : summary, lake.runtime.nowMs());
  if (!head)
    return {
      table: name,
      state: summary?.error ? "failed" : "loading",
      ...freshness,
      notes: [],
      error: summary?.error,
    };
  const { state } = head;
  const { number, reason, detail, from } = state.generation;
  // The log says whether it is stopped. The summary's word for it lasts until the next sync.
  const isResumed = summary?.error?.code === "RELOAD_LOOP" && state.stopped !== "reload-loop";
  const error = state.stopped === "reload-loop" ? reloadLoop(state) : isResumed ? undefined : summary?.error;
  const progress = isResumed && !state.load ? "catching-up" : progressOf(state, history.publishedThrough);
  return {
    table: name,
    state: state.stopped === "paused" ? "paused" : error ? "failed" : progress,
    mode: state.mode,
    generation: number,
    watermark: state.watermark.position,
    ...freshness,
    rows: summary?.rows,
    historyRows: history.rows,
    load: state.load && { rows: state.load.rows, estimatedRows: expectedRows(state) },
    reload: reason === undefined || reason === "rows-differ" ? undefined : { reason, detail, at: from.at },
    comparedAt: [state.verification?.at, summary?.verifiedAtMs && new Date(summary.verifiedAtMs).toISOString()]
      .filter((at) => typeof at === "string")
      .sort()
      .at(-1),
    notes: [
      ...notesOnFolder({ lake }),
      ...notesOn(state, source.configuration.lakeSettings(lake.table)),
      ...(isResumed ? ["It has been restarted after a reload loop, and the next sync goes on with its reload."] : []),
      ...history.notes,
      ...(summary?.notes ?? []),
    ],
    error,
  };
}

function withSchedule({ summary }: Table, status: TableStatus): TableStatus {
  // A sync that ran beside the pause may have written the summary last.
  if (status.state === "paused") return { ...status, postponed: undefined, nextSyncAt: undefined };
  const own = { ...status, postponed: summary?.postponed };
  return { ...own, state: isHeldUp(own) ? "postponed" : own.state, notes: [...scheduleNotes(own), ...own.notes] };
}

function placeIn(
  point: SyncPoint | undefined,
  { lake }: Table,
  { error, state: progress }: TableStatus,
  state?: TableState,
): Pick<TableStatus, "syncPoint" | "notInSyncPoint"> {
  const isOwn = ({ path }: { path: string }): boolean => path === lake.paths.delta;
  const named = point?.tables.find(isOwn);
  if (point && named && !named.isPurged && named.manifest === state?.publishThrough) {
    return { syncPoint: { at: point.at, sequence: point.sequence, version: named.version } };
  }
  const isOtherMode = state && !syncPointModes.includes(state.mode);
  const { reason: recorded } = point?.leftOut.find(isOwn) ?? {};
  const stillHolds = isLasting(recorded) || recorded === "not-due" || recorded === "not-selected";
  const hindrance = error ? "failed" : progress === "postponed" ? progress : absenceOf(state);
  const found = hindrance ?? (stillHolds ? recorded : undefined);
  const reason = isOtherMode ? "other-mode" : (found ?? "catching-up");
  return { notInSyncPoint: { reason, message: `It is not in the newest sync point, because ${causes[reason]}.` } };
}

const causes: Record<Absence, string> = {
  "other-mode": "only the modes change-tracking and cdc can read several tables at one moment",
  "no-snapshot-isolation":
    "that takes ALLOW_SNAPSHOT_ISOLATION ON in the database, and a table that is not memory-optimized",
  "no-key": "it has no Delta table",
  loading: "it is still loading",
  "catching-up": "it has not been read together with the other tables since it last changed",
  paused: "it is paused",
  failed: "its sync failed",
  "not-selected": "the last sync named other tables",
  "not-due": "it was not due when the other tables were read",
  postponed: "it waits for the hours of heavyWork",
};

function progressOf(state: TableState, publishedThrough = 0): TableStatus["state"] {
  if (state.load) return "loading";
  return state.window || awaitsPurge(state) || state.publishThrough > publishedThrough ? "catching-up" : "current";
}

function notesOnFolder({ lake: { table, folder, move } }: Pick<Table, "lake">): string[] {
  if (move) return [`It is moving from the folder ${folder} to ${move.to}.`];
  return folder === tableFolder(table) ? [] : [`Its folder is ${folder}.`];
}

function notesOn(state: TableState, settings: LakeSettings): string[] {
  const { schema, blindSpot, load } = state;
  if (awaitsPurge(state)) return [`Old values stay in the lake until its ${load ? "reload" : "rewrite"} has finished.`];
  if (state.generation.isReplacedWhole) {
    const growth = settings.keepGenerationsMs === undefined ? " Every copy is kept until keepGenerations is set." : "";
    return [`It has no key, so it is replaced whole when it differs.${growth}`];
  }
  if (schema.key.length === 0) {
    return [
      "It has no key, so it gets change files and no Delta table, history or feed. Mode compare would give it a Delta table.",
    ];
  }
  return blindSpot ? [`It is verified on a schedule, because ${blindSpot.reason}.`] : [];
}
