import { TidemarkError } from "../../core/errors.ts";
import { dayMs } from "../../core/runtime.ts";
import { displayName, type SourceColumn } from "../../core/schema.ts";
import type { BlindSpot, Bookmark, HistoryBreak, Position } from "../../core/source.ts";
import {
  type Capture,
  type CaptureMode,
  type ChangeQuery,
  joinedToTable,
  longColumn,
  type PositionQuery,
  type Target,
  textColumn,
} from "../capture-mode.ts";
import { type CatalogDatabase, type CatalogTable, quotedName, readIsolation } from "../catalog.ts";
import { quotedText } from "../catalog-query.ts";
import type { RowFilter } from "../row-filter.ts";
import { selectedColumns } from "../table-shape.ts";
import type { Session } from "../wire/database.ts";
import { Parameters } from "../wire/statement.ts";
import {
  type Continuity,
  commitsQuery,
  continuityOf,
  positionQuery,
  provesByTime,
  readCommits,
} from "./commit-table.ts";
import { decimal, rewindWithin } from "./numbered-positions.ts";
import { answersIn, anyRowIn, type Question, questionsQuery } from "./probing.ts";
import { remedyFor } from "./setup.ts";
import { changeTrackingSetup, trackDatabase } from "./setup-statements.ts";

/** A position is a Change Tracking version. */
export const changeTracking: CaptureMode<Facts> = {
  // It gives a row as it is now, so only a snapshot shows several tables at one version.
  allowsRounds: (database) => database.allowsSnapshots,
  keepsLog: true,
  setup: changeTrackingSetup,
  probe,
  open: ({ database, target, capture: { facts, now } }) => ({
    positionInSnapshot: positionInSnapshot(database, target.table),
    changes: ({ after }, key, parameters, filter) => changes(target, parameters.add(after, "bigint"), key, filter),
    rewind: rewindWithin(target.table, decimal, BigInt(facts.oldest), BigInt(now.position)),
  }),
};

interface Facts {
  oldest: Position;
}

const columnsAreNotTracked = "Its _changed_columns is always NULL, because TRACK_COLUMNS_UPDATED is off.";

export function nothingIsTracked(database: CatalogDatabase): TidemarkError {
  if (!database.tracking) {
    return databaseIsNotTracked(database, `${trackDatabase(database)} \`tidemark doctor\` prints the whole script.`);
  }
  return new TidemarkError("TABLE_NOT_TRACKED", {
    message: `${database.name} has no table with Change Tracking on that the login can see and the configuration allows.`,
    remedy: "Run `tidemark doctor` for the SQL that turns it on and grants access.",
  });
}

async function probe(
  session: Session,
  database: CatalogDatabase,
  targets: Target[],
): Promise<(Capture<Facts> | TidemarkError)[]> {
  const histories = targets.map((target) => historyOf(target, database));
  const questions = targets.map(({ table, bookmark }, index) =>
    bookmark &&
    unchangedThrough(bookmark, database) !== database.tracking?.version &&
    !(histories[index] instanceof TidemarkError)
      ? question(table, bookmark.after)
      : undefined,
  );
  const seen = targets.flatMap(({ bookmark }) => bookmark?.seen ?? []);
  const parameters = new Parameters();
  const text = `${readIsolation(database)} ${commitsQuery(database, seen, parameters)}
    ${questionsQuery("changes", questions, parameters)}`;
  const rows = (await session.query({ text, parameters })).flat();
  const commits = readCommits(rows);
  const answers = answersIn<Answer>(rows);

  return targets.map((target, index) => {
    const { table, settings, bookmark } = target;
    const history = histories[index];
    if (history instanceof TidemarkError) return history;
    // Clean-up may have moved on since the catalog was read, and taken commits with it.
    const kept = {
      begin: BigInt(history.beginVersion),
      oldest: BigInt(answers[index]?.oldest ?? history.oldestVersion),
    };
    const continuity = continuityOf(database, commits, kept, bookmark);
    return {
      now: continuity.now,
      positionBefore: database.versionBefore,
      beginVersion: history.beginVersion,
      trackingId: history.sideTable,
      broken: bookmark && breakSince(bookmark, history, continuity),
      provesSameHistory: bookmark && continuity.isIdentical,
      hasChanges:
        !bookmark ||
        (unchangedThrough(bookmark, database) !== commits.now.position && !isUnchanged(bookmark, answers[index])),
      retentionMs: database.tracking?.retentionMs,
      blindSpot: blindSpot(database, history, continuity),
      tellsUpdatesFromInserts: true,
      notes: settings.changedColumns && !table.tracking?.tracksColumns ? [columnsAreNotTracked] : undefined,
      captured: [longColumn("_version"), ...(settings.changedColumns ? [textColumn("_changed_columns")] : [])],
      facts: { oldest: String(history.oldestVersion) },
    };
  });
}

/** While the database stays at this version, the table need not be asked. Only a fork shows that it is the same history. */
function unchangedThrough({ after, unchangedThrough, identity }: Bookmark, { fork }: CatalogDatabase): Position {
  return (fork !== undefined && fork === identity.fork && unchangedThrough) || after;
}

interface History {
  beginVersion: string;
  oldestVersion: bigint;
  sideTable?: string;
}

/** None of these errors says anything about the watermark, so none may lead to a reload. */
function historyOf(target: Target, database: CatalogDatabase): History | TidemarkError {
  const { tracking } = target.table;
  const name = displayName(target.table.name);
  const mending = (): string => remedyFor(changeTrackingSetup(target, database));
  if (!database.tracking) return databaseIsNotTracked(database, mending());
  if (!tracking) {
    return new TidemarkError("TABLE_NOT_TRACKED", {
      message: `Change Tracking is off for ${name}.`,
      remedy: mending(),
    });
  }
  if (tracking.oldestVersion === undefined) {
    const remedy = database.user === "dbo" ? "Run `tidemark doctor`." : mending();
    return new TidemarkError("TRACKING_NOT_VISIBLE", {
      message: `The login cannot read the changes of ${name}.`,
      remedy,
    });
  }
  const oldestVersion = BigInt(tracking.oldestVersion);
  if (database.isReadOnly || BigInt(database.tracking.version) < oldestVersion) {
    return new TidemarkError("SOURCE_IS_REPLICA", {
      message: `${database.name} is read-only or answers like a replica, where Change Tracking cannot be trusted.`,
      remedy: "Connect to the primary, without ApplicationIntent=ReadOnly.",
    });
  }
  return { ...tracking, oldestVersion };
}

interface Answer {
  found: number;
  oldest: string | null;
}

/** The oldest version comes second, because clean-up may have taken the changes since the catalog was read. */
function question(table: CatalogTable, after: Position): Question {
  return (values) => `DECLARE @after bigint = ${values.add(after.padStart(19, "0"))};
    DECLARE @found int = ${anyRowIn(changeTable(table, "@after"))};
    SELECT @target AS target, @found AS found, CHANGE_TRACKING_MIN_VALID_VERSION(${table.objectId}) AS oldest;`;
}

/** A table that is locked, or fails in any other way, counts as changed and then fails alone. */
function isUnchanged({ after }: Bookmark, answer?: Answer): boolean {
  return answer?.found === 0 && answer.oldest !== null && BigInt(answer.oldest) <= BigInt(after);
}

function breakSince(bookmark: Bookmark, history: History, { isRestored }: Continuity): HistoryBreak | undefined {
  if (isRestored) return "database-restored";
  // The server answers a stale version with some of the changes and no error.
  return BigInt(bookmark.after) < history.oldestVersion ? "expired" : undefined;
}

function blindSpot(
  database: CatalogDatabase,
  history: History,
  { now, isUnproven }: Continuity,
): BlindSpot | undefined {
  // A restore that loses a transaction always starts a new recovery fork.
  if (database.fork === undefined && isUnproven) {
    const reason = provesByTime(database)
      ? "the commits that the login could see did not rule out a restore"
      : "the login has no probe that would show a restore";
    return { reason, verifyEveryMs: dayMs };
  }
  if (now.position !== history.beginVersion) return undefined;
  const reason = "nothing tracked had committed since tracking began, so a truncate would not show";
  return { reason, verifyEveryMs: dayMs };
}

function positionInSnapshot(database: CatalogDatabase, table: CatalogTable): PositionQuery {
  const query = positionQuery(database);
  // A snapshot is fixed by the first read of a table, which the version functions may not count as.
  const touch = `DECLARE @touched int; SELECT TOP (1) @touched = 1 FROM ${quotedName(table.name)};`;
  return { ...query, text: `${touch} ${query.text}` };
}

/**
 * Nothing is filtered at the window's end: that would starve a row that never stops changing.
 * The row's presence decides between upsert and delete, because some builds record a live row as D.
 */
function changes(target: Target, after: string, key: SourceColumn[], filter?: RowFilter): ChangeQuery {
  const operation = "CASE WHEN c.SYS_CHANGE_OPERATION = 'I' THEN 'I' ELSE 'U' END";
  const { isAbsent, ...query } = joinedToTable(changeTable(target.table, after), target.table, key, operation, filter);
  return {
    ...query,
    captured: ["c.SYS_CHANGE_VERSION", ...(target.settings.changedColumns ? [changedColumns(target)] : [])],
    rowIsHidden: `${isAbsent} AND c.SYS_CHANGE_OPERATION <> 'D'`,
  };
}

/** A JSON array of names. With no mask, any column may have changed. */
function changedColumns(target: Target): string {
  const items = selectedColumns(target).map(({ id, name }) => {
    const item = quotedText(`,${JSON.stringify(name)}`);
    return `CASE WHEN CHANGE_TRACKING_IS_COLUMN_IN_MASK(${id}, c.SYS_CHANGE_COLUMNS) = 1 THEN ${item} ELSE N'' END`;
  });
  const list = ["CONVERT(nvarchar(max), N'')", ...items].join(" + ");
  return `CASE WHEN c.SYS_CHANGE_COLUMNS IS NOT NULL THEN N'[' + SUBSTRING(${list}, 2, 1000000) + N']' END`;
}

/** `after` is a bigint variable: the function takes no expression. */
function changeTable(table: CatalogTable, after: string): string {
  return `CHANGETABLE(CHANGES ${quotedName(table.name)}, ${after}) AS c`;
}

function databaseIsNotTracked(database: CatalogDatabase, remedy: string): TidemarkError {
  return new TidemarkError("DATABASE_NOT_TRACKED", {
    message: `Change Tracking is off in the database ${database.name}.`,
    remedy,
  });
}
