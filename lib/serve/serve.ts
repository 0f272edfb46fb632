import type { AddressInfo } from "node:net";
import { scheduleOf, tickTimes } from "../config/schedule.ts";
import { listen } from "./http-server.ts";
import { Keys } from "./keys.ts";
import { Monitor } from "./monitor.ts";
import { Service, type ServiceEvent, type ServiceOptions } from "./service.ts";
import { Timer } from "./timer.ts";

export interface ServeOptions extends ServiceOptions {
  host: string;
  port: number;
  onListening(start: Start): void;
}

export interface Start {
  address: AddressInfo;
  schedule: string;
  madeKeys: Keys["made"];
}

/** For requests that are under way at the stop. A client that sends slowly must not keep the process alive. */
const lastRequestsMs = 5_000;

/** Ticks, works and answers requests until it is stopped. It throws only where it cannot start. */
export async function serve(options: ServeOptions): Promise<void> {
  const { env, stop } = options;
  const keys = new Keys(env);
  const schedule = scheduleOf(env);
  const timer = new Timer(await tickTimes(schedule));
  const monitor = new Monitor(() => service.instance());
  const onEvent = (event: ServiceEvent): void => {
    monitor.record(event);
    options.onEvent(event);
  };
  const service: Service = new Service({ ...options, onEvent });

  try {
    await service.instance();
    const server = await listen({ service, keys, monitor, onEvent }, options.host, options.port);
    const closed = new Promise((resolve) => server.on("close", resolve));
    process.on("SIGUSR2", timer.fire);
    const end = (): void => {
      timer.fire();
      server.close();
      setTimeout(() => server.closeAllConnections(), lastRequestsMs).unref();
    };
    if (stop.aborted) end();
    else stop.addEventListener("abort", end);
    options.onListening({ address: server.address() as AddressInfo, schedule, madeKeys: keys.made });

    while (!stop.aborted) {
      monitor.tickBegan();
      await service.tick();
      await timer.wait();
    }
    await closed;
  } finally {
    await service.close();
  }
}
