// What a lane's thread and the main thread say to each other.
import type { TableName } from "../core/schema.ts";
import type { ConnectionSettings } from "../sqlserver/wire/connection-string.ts";
import type { DatabaseOptions } from "../sqlserver/wire/database.ts";
import type { LakeSettings } from "../store/lake-location.ts";

export interface LaneSetup {
  lake: LakeSettings;
  hashKey?: string;
}

/** The first two throw the reason to abandon a request, if there is one. */
export type ProcessCalls = {
  checkSource(silentMs: number): void;
  checkLake(silentMs: number): void;
  isPastLoginDeadline(): boolean;
  warn(line: string): void;
};

export type WorkCalls = {
  onRows(rows: number): void;
  onReadEnded(): void;
  reserveMemory(bytes: number): void;
};

export interface LaneConnection extends Pick<DatabaseOptions, "stallMs" | "streamStallMs" | "losses"> {
  /** Work with the same number finds the connection still open. */
  lane: number;
  settings: ConnectionSettings;
}

export interface WorkOrder {
  work: string;
  input: unknown;
  table: { source: string; name: TableName; folder: string };
  connection?: LaneConnection;
  /** Shared memory, which the main thread keeps up to date. */
  isPastDeadline: Int32Array;
}
