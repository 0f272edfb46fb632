import { app, type InvocationContext } from "@azure/functions";
import { tickEvent } from "../lib/azure/telemetry/events.ts";
import { scheduleOf } from "../lib/config/schedule.ts";
import { asTidemarkError, TidemarkError } from "../lib/core/errors.ts";
import { type TickResult, tick } from "../lib/work/tick.ts";
import { instance } from "./instance.ts";
import { describe, reporting } from "./reporting.ts";

app.timer("tick", {
  // Read here because the host refuses a %SETTING% that is not set.
  schedule: scheduleOf(process.env),
  handler: (_timer, context) => onTimer(context),
});

function onTimer(context: InvocationContext): Promise<void> {
  return reporting(context, async ({ record, onReport }) => {
    const startedMs = performance.now();
    const result = await instance()
      .then((opened) => tick({ ...opened, onReport }))
      .catch((error): TickResult => ({ tables: [], errors: [asTidemarkError(error).toJSON()] }));
    record(tickEvent(result, Math.round(performance.now() - startedMs)));

    const [failure, ...others] = result.errors;
    for (const error of [...others, ...(result.notifyErrors ?? [])]) context.error(describe(error));
    if (failure) throw TidemarkError.from(failure);
  });
}
