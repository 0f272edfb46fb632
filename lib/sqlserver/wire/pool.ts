import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type mssql from "mssql";
import type { TidemarkError } from "../../core/errors.ts";
import { type Place, Places } from "../../core/places.ts";
import { minuteMs } from "../../core/runtime.ts";
import type { ConnectionSettings } from "./connection-string.ts";
import { Link } from "./link.ts";
import { LoginWait, type LoginWaitOptions } from "./login-wait.ts";
import { DriverPool } from "./seam.ts";
import { connectionFailure } from "./sql-errors.ts";

export interface DatabaseOptions {
  maxConnections: number;
  /** How long the server may stay silent while Tidemark is waiting for it. */
  stallMs?: number;
  /** The same for `stream` alone; `stallMs` unless set. */
  streamStallMs?: number;
  /** Is asked often about each request and login that is under way. An error ends it. */
  reasonToAbandon?(silentMs: number): TidemarkError | undefined;
  /** Without this, a login that is refused for the moment fails at once. */
  loginWait?: LoginWaitOptions;
  /** Another thread's count of lost connections, to add to. */
  losses?: Int32Array;
  /** Supplies connections in place of the network. */
  connector?: () => Duplex | Promise<Duplex>;
}

export interface Pool {
  /** Waits for a free connection. */
  acquire(): Promise<Link>;
  placeElsewhere(replacesOne: boolean): Promise<Place>;
  /** Also ends whatever is still running. */
  close(): Promise<void>;
}

// Whoever waits behind a waiting read is the application. A SET in the read's own batch would come too late for
// the schema lock that compiling it takes.
const sessionSql = "set lock_timeout 3000\nset deadlock_priority low";

const watchMs = 250;
const loginPollMs = 2;

export async function openPool(
  settings: ConnectionSettings,
  options: DatabaseOptions,
  onLost: () => void,
): Promise<Pool> {
  const { stallMs = 5 * minuteMs, streamStallMs = stallMs, reasonToAbandon } = options;
  const driver = new DriverPool(driverConfig(settings, options), sessionSql, onLost);
  const inUse = new Set<Link>();
  const wait = options.loginWait && new LoginWait(settings.database, options.loginWait);
  // The driver's pool would try a login for everyone in its queue, so the queue is kept here.
  const places = new Places(options.maxConnections);
  let loginsAbandoned: TidemarkError | undefined;
  const borrow = async () => {
    const reason = loginsAbandoned ?? reasonToAbandon?.(0);
    if (reason) throw reason;
    return driver.borrow().catch((error) => {
      throw loginsAbandoned ?? connectionFailure(error, settings);
    });
  };
  await driver.connect();

  // Silence is counted in turns of the timer, so that a busy process does not blame the server.
  function watch(): void {
    for (const { exchange } of inUse) {
      const reason = exchange && reasonToAbandon?.(exchange.countSilence(watchMs));
      if (reason) exchange.abort(reason);
    }
    loginsAbandoned ??= reasonToAbandon?.(driver.countLoginSilence(watchMs));
    if (loginsAbandoned) driver.abortLogins();
  }
  const watcher = reasonToAbandon && setInterval(watch, watchMs).unref();

  return {
    async acquire() {
      const place = await places.take();
      const connection = await (wait?.connect(borrow) ?? borrow()).catch((error) => {
        place.release();
        throw error;
      });
      const link = new Link(connection, settings, { stallMs, streamStallMs }, () => {
        if (inUse.delete(link)) driver.giveBack(connection);
        place.release();
      });
      inUse.add(link);
      return link;
    },
    async placeElsewhere(replacesOne) {
      const place = await places.take();
      // A login goes on although its caller has been given another connection, and holds no place then.
      while (driver.isLoggingIn) await sleep(loginPollMs);
      const idle = driver.idleConnections();
      const surplus = Math.max(idle.length - places.free, replacesOne ? 1 : 0);
      for (const connection of idle.slice(0, surplus)) connection.close();
      return place;
    },
    async close() {
      clearInterval(watcher);
      wait?.close();
      const closed = driver.close();
      driver.abortLogins();
      for (const link of inUse) link.release();
      await closed;
    },
  };
}

const longestTimerMs = 2 ** 31 - 1;

function driverConfig(settings: ConnectionSettings, { maxConnections, connector }: DatabaseOptions): mssql.config {
  const config = {
    server: settings.server,
    port: settings.port,
    database: settings.database,
    authentication: settings.login,
    connectionTimeout: settings.connectTimeoutMs,
    // The driver's timer stops at the first packet, so each exchange keeps its own.
    requestTimeout: 0,
    validateConnection: false,
    pool: {
      max: maxConnections,
      // Waiting behind a long read is no failure.
      acquireTimeoutMillis: longestTimerMs,
      createTimeoutMillis: longestTimerMs,
    },
    options: {
      instanceName: settings.instance,
      encrypt: settings.encrypt,
      trustServerCertificate: settings.trustServerCertificate,
      serverName: tlsNameOf(settings),
      appName: settings.applicationName,
      readOnlyIntent: settings.readOnlyIntent,
      multiSubnetFailover: settings.multiSubnetFailover,
      // The most that SQL Server allows, and the most that it allows inside TLS.
      packetSize: settings.encrypt ? 16_383 : 32_767,
      maxRetriesOnTransientErrors: 0,
      connector: connector && (async () => Object.assign(await connector(), { setKeepAlive() {} })),
    },
  };
  // The published types lack `validateConnection`, and want a real socket from the connector.
  return config as mssql.config;
}

/** Node objects to an address as the TLS server name. Where the certificate is not checked, any name will do. */
function tlsNameOf(settings: ConnectionSettings): string | undefined {
  const isUnchecked = settings.encrypt === true && settings.trustServerCertificate;
  return settings.hostNameInCertificate ?? (isUnchecked && isIP(settings.server) ? "sqlserver" : undefined);
}
