/**
 * Every error code, with what the caller should do about it.
 *
 * - `usage`: the command or configuration is wrong; nothing was tried (exit status 2).
 * - `transient`: trying again may work, and Tidemark does so.
 * - `stopped`: someone has to act; the remedy says how.
 */
export const errorCodes = {
  BAD_USAGE: "usage",
  BAD_SETTING: "usage",
  BAD_CONFIG: "usage",
  UNKNOWN_TABLE: "usage",
  VERSION_UNAVAILABLE: "usage",
  TIME_UNAVAILABLE: "usage",
  UNKNOWN_ROUTE: "usage",
  UNKNOWN_JOB: "usage",
  BAD_KEY: "usage",
  BAD_METHOD: "usage",
  BODY_TOO_LARGE: "usage",

  SQL_UNREACHABLE: "transient",
  SQL_TRANSIENT: "transient",
  SQL_STALLED: "transient",
  SCHEMA_MOVED: "transient",
  SQL_UNAVAILABLE: "stopped",
  SQL_LOGIN_FAILED: "stopped",
  SERVER_TOO_OLD: "stopped",
  SQL_PERMISSION_DENIED: "stopped",
  SQL_FAILED: "stopped",
  SQL_RESULT_DAMAGED: "stopped",

  DATABASE_NOT_TRACKED: "stopped",
  TABLE_NOT_TRACKED: "stopped",
  TRACKING_NOT_VISIBLE: "stopped",
  TABLE_MISSING: "stopped",
  NO_KEY: "stopped",
  CAPTURE_BEHIND: "stopped",
  OTHER_DATABASE: "stopped",
  APPROVAL_NEEDED: "stopped",
  SOURCE_IS_REPLICA: "stopped",
  ROWS_HIDDEN: "stopped",
  VALUES_MASKED: "stopped",
  UNSUPPORTED_COLUMN: "stopped",
  LIMIT_EXCEEDED: "stopped",
  RELOAD_LOOP: "stopped",
  RUN_STOPPED: "stopped",

  LAKE_UNREACHABLE: "transient",
  LAKE_DENIED: "stopped",
  LAKE_FULL: "stopped",
  LAKE_FILE_MISSING: "stopped",
  LAKE_TOO_NEW: "stopped",
  MANIFEST_DAMAGED: "stopped",
  REGISTRY_DAMAGED: "stopped",
  TABLE_HALF_REMOVED: "stopped",
  TABLE_MOVING: "stopped",
  PARQUET_FAILED: "stopped",
  DELTA_LOG_DAMAGED: "stopped",
  DELTA_FOREIGN_COMMIT: "stopped",
  HISTORY_DAMAGED: "stopped",
  NOT_LOADED: "stopped",
  SYNC_NEEDED: "stopped",

  WORK_STORAGE_FAILED: "transient",
  CANNOT_LISTEN: "stopped",
  BAD_MESSAGE: "stopped",
  JOB_ABANDONED: "stopped",
  TABLE_PAUSED: "stopped",

  NOTIFY_UNAVAILABLE: "transient",
  NOTIFY_REFUSED: "stopped",
  NOTIFY_NO_SYNC_POINT: "stopped",

  INTERNAL: "stopped",
} as const;

export type ErrorCode = keyof typeof errorCodes;

export interface ErrorReport {
  code: ErrorCode;
  message: string;
  remedy: string;
}

/** Holds no row values and no secrets, so it can be printed, stored and sent anywhere. */
export class TidemarkError extends Error {
  readonly code: ErrorCode;
  readonly remedy: string;

  constructor(code: ErrorCode, facts: { message: string; remedy: string; cause?: unknown }) {
    super(facts.message, { cause: facts.cause });
    this.code = code;
    this.remedy = facts.remedy;
  }

  static from(report: ErrorReport): TidemarkError {
    return new TidemarkError(report.code, report);
  }

  toJSON(): ErrorReport {
    return { code: this.code, message: this.message, remedy: this.remedy };
  }
}

export function asTidemarkError(error: unknown): TidemarkError {
  if (error instanceof TidemarkError) return error;
  return new TidemarkError("INTERNAL", {
    message: error instanceof Error ? error.message : String(error),
    remedy: "This is a fault in Tidemark. Run it again, and please report the message.",
    cause: error,
  });
}

export function isTransient(error: unknown): boolean {
  return error instanceof TidemarkError && errorCodes[error.code] === "transient";
}

/** For a name in a remedy's command, which is pasted into a shell. Only double quotes work in all, but they leave `$` live. */
export function shellWord(name: string): string {
  if (/^[\w./\-\xa1-\uffff]+$/.test(name)) return name;
  return /["$`!\\]/.test(name) ? `'${name.replaceAll("'", "'\\''")}'` : `"${name}"`;
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof TidemarkError && codes.includes(error.code);
}

export function invariant(holds: unknown, promise: string): asserts holds {
  if (!holds) throw asTidemarkError(new Error(`An invariant failed: ${promise}.`));
}
