import { app } from "@azure/functions";
import { workName } from "../lib/azure/names.ts";
import { poisonMessageEvent } from "../lib/azure/telemetry/events.ts";
import { sourceOfWakeUp } from "../lib/azure/wake-ups.ts";
import { work } from "../lib/work/worker.ts";
import { instance } from "./instance.ts";
import { reporting } from "./reporting.ts";

app.storageQueue("work", {
  queueName: workName,
  connection: "AzureWebJobsStorage",
  handler: (message, context) =>
    reporting(context, async ({ onReport }) => {
      await work({ ...(await instance()), onReport }, sourceOfWakeUp(message));
    }),
});

// A message holds no work, so one that the host has given up on only needs reporting.
app.storageQueue("poison", {
  queueName: `${workName}-poison`,
  connection: "AzureWebJobsStorage",
  handler: (_message, context) =>
    reporting(context, async ({ record }) => {
      record(poisonMessageEvent());
      context.warn("The host gave up on a message of the work queue. The failures of the work function say why.");
    }),
});
