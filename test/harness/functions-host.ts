import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Cron } from "croner";
import { serveHttp } from "./functions-host/http-server.ts";
import { listenToQueue } from "./functions-host/queue-listener.ts";
import { type Invocation, type LogLine, startWorker, type Trigger } from "./functions-host/worker-process.ts";

export interface HostOptions {
  /** The app's settings. It inherits nothing else from this process. */
  env: Record<string, string>;
  /** The folder with package.json and host.json; this project unless set. */
  root?: string;
  /** Fires timers on their schedules. Otherwise only `fireTimer` does. */
  schedules?: boolean;
  /** With false, messages wait until `drainQueues` is called. */
  queues?: boolean;
  /** How long the message of a killed host stays hidden. Azure's ten minutes unless set. */
  crashVisibilitySeconds?: number;
  port?: number;
  onLog?(line: LogLine): void;
  onInvocation?(invocation: Invocation): void;
}

export type FunctionsHost = Awaited<ReturnType<typeof startFunctionsHost>>;

/** Runs the built app as Azure would: in a worker process, driven through its real programming model. */
export async function startFunctionsHost(options: HostOptions) {
  const root = options.root ?? fileURLToPath(new URL("../..", import.meta.url));
  const readJson = (name: string) => JSON.parse(readFileSync(join(root, name), "utf8"));
  const extensions = readJson("host.json").extensions ?? {};
  const worker = await startWorker({ ...options, root, main: readJson("package.json").main });
  const triggers = (type: string) => worker.triggers.filter((trigger) => trigger.type === type);

  const keys = { function: randomUUID(), admin: randomUUID(), read: randomUUID() };
  const routePrefix = extensions.http?.routePrefix ?? "api";
  const http = await serveHttp(worker, triggers("httpTrigger"), { keys, routePrefix, port: options.port ?? 0 });

  const listeners = triggers("queueTrigger").map((trigger) =>
    listenToQueue(worker, trigger, {
      ...extensions.queues,
      connectionString: options.env[trigger.connection || "AzureWebJobsStorage"],
      crashVisibilitySeconds: options.crashVisibilitySeconds,
    }),
  );
  if (options.queues !== false) for (const listener of listeners) listener.poll();

  function fire(trigger: Trigger) {
    const timer = { Schedule: { AdjustForDST: true }, ScheduleStatus: null, IsPastDue: false };
    return worker.invoke(trigger, { json: JSON.stringify(timer) });
  }
  const timers = triggers("timerTrigger").map(
    (trigger) =>
      new Cron(trigger.schedule, { timezone: "UTC", protect: true, paused: !options.schedules }, async () => {
        await fire(trigger);
      }),
  );

  async function stop(stopWorker: () => Promise<void>) {
    for (const timer of timers) timer.stop();
    await Promise.all([...listeners.map((listener) => listener.stop()), stopWorker()]);
    await http.close();
  }

  return {
    /** Without a trailing slash or the route prefix. */
    url: http.url,
    functionKey: keys.function,
    adminKey: keys.admin,
    /** A key of the function `read` alone. */
    readKey: keys.read,
    pid: worker.pid,
    triggers: worker.triggers,
    logs: worker.logs,
    invocations: worker.invocations,

    /** Runs the app's timer, or the one named, to its end. A failure is in the result's `error`. */
    fireTimer(name?: string) {
      const trigger = triggers("timerTrigger").find(({ functionName }) => functionName === (name ?? functionName));
      if (!trigger) throw new Error(`The app has no such timer: ${name}`);
      return fire(trigger);
    },
    /** Resolves when this host has nothing in hand and no message is visible. */
    async drainQueues() {
      for (const listener of listeners) await listener.drain();
    },
    /** A request with the function key. */
    fetch(path: string, init: RequestInit = {}) {
      const headers = new Headers(init.headers);
      headers.set("x-functions-key", keys.function);
      return fetch(http.url + path, { ...init, headers });
    },
    /** As a lost machine: nothing is finished, released or flushed. */
    kill: () => stop(worker.kill),
    /** Lets running invocations end first. */
    close: () => stop(worker.close),
  };
}
