import type { Deadline } from "../core/runtime.ts";
import type { Source } from "../core/source.ts";
import type { TableLake } from "./table-lake.ts";

/** Work on many rows that takes and gives plain data and commits nothing, so that any thread can do it. */
export interface LaneWork<Input, Output> {
  /** lib/lanes/work.ts finds it by this. */
  name: string;
  /** Whether it needs a connection. It uses only one at a time. */
  readsSource: boolean;
  run(source: Source, lake: TableLake, input: Input, controls: LaneControls): Promise<Output>;
}

export interface LaneControls {
  deadline: Deadline;
  /** Hears of rows as they are read. */
  onRows?(rows: number): void;
  /** Is told when the work has done with its connection, and has only the lake to wait for. */
  onReadEnded?(): void;
}

export interface LaneOptions extends LaneControls {
  /** Of the whole task that this work is part of. A small one is not worth a thread. */
  rows: number;
  /** The run is allowed one connection, so the lane's takes the place of its own. */
  isOnlyLane?: boolean;
  /** It has rows of its own to work on meanwhile, so its thread is no lane. */
  isCallerBusy?: boolean;
}

/** Starting a thread, logging in and warming up take as long as reading about this many rows. */
export const rowsWorthAThread = 250_000;

/** Does the work on a thread of its own where that pays, and otherwise on this one. */
export type OnLane = <Input, Output>(
  work: LaneWork<Input, Output>,
  lake: TableLake,
  input: Input,
  options: LaneOptions,
) => Promise<Output>;
