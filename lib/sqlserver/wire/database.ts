import type { Batches } from "../../core/batch.ts";
import { invariant, TidemarkError } from "../../core/errors.ts";
import type { Place } from "../../core/places.ts";
import type { WireColumn } from "../types/column-type.ts";
import type { ConnectionSettings } from "./connection-string.ts";
import type { Link } from "./link.ts";
import type { DatabaseOptions, Pool } from "./pool.ts";
import type { Isolation, ResultSets, Session, Statement } from "./statement.ts";

export type { DatabaseOptions, Isolation, Session, WireColumn };

export interface Database extends Session {
  name: string;
  connect(): Promise<void>;
  /** Counts each time that the server or the network ends a connection, even an idle one. Threads can share it. */
  losses: Int32Array;
  /** `work` runs one statement at a time. A stream that it stops early must be its last. */
  transaction<T>(isolation: Isolation, work: (session: Session) => Promise<T>): Promise<T>;
  /** Nothing is sent until the first is read. The connection is free again once `count` have been. */
  streamEach(statement: Statement, options: { count: number; patienceMs?: number }): ResultSets;
  /** Waits for room for a connection that another thread opens. With `replacesOne`, an idle one here closes for it. */
  placeElsewhere(replacesOne?: boolean): Promise<Place>;
  close(): Promise<void>;
}

export const loadDriver = () => import("./pool.ts");

/** Loads the driver and connects on first use. */
export function openDatabase(settings: ConnectionSettings, options: DatabaseOptions): Database {
  let pool: Promise<Pool> | undefined;
  let isClosed = false;
  const { losses = new Int32Array(new SharedArrayBuffer(4)) } = options;

  function opened(): Promise<Pool> {
    invariant(!isClosed, "a closed database is not used again");
    pool ??= loadDriver().then(({ openPool }) => openPool(settings, options, () => Atomics.add(losses, 0, 1)));
    return pool;
  }

  const acquire = async (): Promise<Link> => (await opened()).acquire();

  async function withLink<T>(work: (link: Link) => Promise<T>): Promise<T> {
    const link = await acquire();
    try {
      return await work(link);
    } finally {
      link.release();
    }
  }

  const streamEach: Database["streamEach"] = (statement, { count, patienceMs }) => {
    let link: Link | undefined;
    let read: ResultSets["next"] | undefined;
    let left = count;
    const close = (): void => {
      left = 0;
      link?.release();
    };
    async function* next(columns: WireColumn[]): Batches {
      if (left > 0) link ??= await acquire();
      if (!link || left === 0) {
        close();
        throw new TidemarkError("SQL_TRANSIENT", { message: "A shared read was given up.", remedy: "Run it again." });
      }
      read ??= link.streamEach(statement, patienceMs);
      yield* read(columns);
      if (--left === 0) close();
    }
    return { next, close };
  };

  return {
    streamEach,
    name: settings.database,
    losses,
    placeElsewhere: async (replacesOne = false) => (await opened()).placeElsewhere(replacesOne),
    connect: () => withLink(async () => {}),
    query: (statement) => withLink((link) => link.query(statement)),
    transaction: (isolation, work) => withLink((link) => link.transaction(isolation, work)),
    async *stream(...request) {
      const link = await acquire();
      try {
        yield* link.stream(...request);
      } finally {
        link.release();
      }
    },
    async close() {
      if (isClosed) return;
      isClosed = true;
      await (await pool)?.close();
    },
  };
}
