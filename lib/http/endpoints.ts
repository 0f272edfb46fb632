import * as z from "zod";
import { approve, waitingTables } from "../commands/approve.ts";
import { asFailed, eachMatch } from "../commands/each-match.ts";
import { prepareErasure, recordErasure } from "../commands/erase.ts";
import { planTables } from "../commands/plan.ts";
import { pauseOrResume, request, unpausedTable } from "../commands/requests.ts";
import { listRuns } from "../commands/runs.ts";
import { status } from "../commands/status.ts";
import { isPattern, type TableSelector, theOnly } from "../commands/table-selection.ts";
import { lakeTable, type Table } from "../commands/tables.ts";
import { TidemarkError } from "../core/errors.ts";
import type { Job, JobAction } from "../work/jobs.ts";
import type { Instance } from "../work/tick.ts";
import { withSamples } from "../work/turns.ts";
import { readInput } from "./input.ts";
import type { HttpRequest, HttpResponse } from "./messages.ts";
import { statusPage } from "./page.ts";

export interface Endpoint {
  method: "GET" | "POST";
  /** Below the host's route prefix. */
  path: string;
  /** The parameters of a GET, or the JSON body of a POST. */
  input?: z.ZodType;
  answer(call: Call): Promise<HttpResponse>;
}

interface Call {
  request: HttpRequest;
  params: Record<string, string>;
  instance(): Promise<Instance>;
}

// Never part of a path: a name can hold a slash, which the host does not decode.
const table = z.string().min(1).max(1024);
// A number only while JSON keeps all of its digits.
const version = z.union([z.string().min(1).max(64), z.int().min(0)]).transform(String);
const positive = z.coerce.number().int().min(1);

const runsInput = z.strictObject({ table, limit: positive.max(200).default(50), before: positive.optional() });

const approveInput = z.strictObject({ table, only: z.array(z.string()).optional() });

const verifyInput = z.strictObject({ table, repair: z.boolean().default(false) });

const replayInput = z
  .strictObject({
    table,
    fromVersion: version.optional(),
    reload: z.boolean().optional(),
    rebuild: z.boolean().optional(),
  })
  .refine(({ table: _, ...ways }) => Object.values(ways).filter(Boolean).length === 1, {
    error: "A replay takes exactly one of fromVersion, reload and rebuild",
  });

// A number only while JSON keeps all of its digits.
const keyValue = z.union([z.string(), z.int(), z.boolean()]);

const eraseInput = z.strictObject({ table, keys: z.array(z.record(z.string(), keyValue)).min(1).max(10_000) });

export const endpoints: Endpoint[] = [
  // Opens nothing, so that the page can show what is wrong with the app's settings.
  { method: "GET", path: "/page", answer: statusPage },

  endpoint("GET /status", z.strictObject({ table: table.optional() }), async ({ table }, { app }) => {
    const answer = await status(app, table ? [table] : undefined);
    for (const { verification } of answer.tables) delete verification?.samples;
    return { jsonBody: answer };
  }),

  // It changes nothing, but sample keys are row values, which a key that only reads is not shown.
  forEachTable("POST /differences", z.strictObject({ table }), async ({ table }, { app }) => {
    const found = theOnly((await status(app, [table])).tables);
    return { jsonBody: { table: found.table, verification: found.verification } };
  }),

  // Azure does not tell a function which key came, so a caller learns it from being let in. It opens nothing either.
  { method: "POST", path: "/access", answer: async () => ({ jsonBody: { mayChange: true } }) },

  forEachTable("GET /history", runsInput, async ({ table, ...page }, { app }) => ({
    jsonBody: await listRuns(app, table, page),
  })),

  endpoint("GET /plan", z.strictObject({ table: table.optional() }), async ({ table }, { app }) => ({
    jsonBody: { tables: await planTables(app, table ? [table] : undefined) },
  })),

  endpoint("POST /approve", approveInput, async ({ table, only }, { app }) => {
    const shown = (await waitingTables(app, [table]))
      .map((each) => ({ ...each, waiting: each.waiting.filter(({ message }) => only?.includes(message) ?? true) }))
      .filter(({ waiting }) => waiting.length > 0);
    return { jsonBody: { tables: await approve(app, shown) } };
  }),

  forEachTable("POST /sync", z.strictObject({ table }), async ({ table }, { app, fanOut }) =>
    accepted(fanOut, await unpausedTable(app, table), { action: "sync" }),
  ),

  forEachTable("POST /replay", replayInput, async ({ table, fromVersion, rebuild }, { app, fanOut }) => {
    if (rebuild) return accepted(fanOut, await lakeTable(app, table), { action: "rebuild" });
    const goal = fromVersion ? ({ kind: "replay", version: fromVersion } as const) : ({ kind: "reload" } as const);
    return accepted(fanOut, await request(app, table, goal), { action: "sync" });
  }),

  endpoint(
    "POST /erase",
    eraseInput,
    async ({ table, keys }, { app, fanOut }) => {
      const typed = keys.map((key) => Object.entries(key).map(([column, value]) => `${column}=${value}`));
      const prepared = await prepareErasure(app, table, () => typed);
      const erasure = await recordErasure(prepared);
      return accepted(fanOut, prepared.table, { action: "erase", erasure, isUnsynced: prepared.isUnsynced });
    },
    1024 * 1024,
  ),

  forEachTable("POST /verify", verifyInput, async ({ table, repair }, { app, fanOut }) =>
    accepted(fanOut, await (repair ? unpausedTable : lakeTable)(app, table), { action: "verify", repair }),
  ),

  forEachTable("POST /maintain", z.strictObject({ table }), async ({ table }, { app, fanOut }) =>
    accepted(fanOut, await lakeTable(app, table), { action: "maintain" }),
  ),

  forEachTable("POST /pause", z.strictObject({ table }), async ({ table }, { app }) => ({
    jsonBody: await pauseOrResume(app, table, "pause"),
  })),

  forEachTable("POST /resume", z.strictObject({ table }), async ({ table }, { app }) => ({
    jsonBody: await pauseOrResume(app, table, "resume"),
  })),

  endpoint("GET /jobs/{id}", z.strictObject({ id: z.string() }), async ({ id }, { app, fanOut }) => {
    const job = await fanOut.jobs.read(id);
    if (job) return { jsonBody: viewOf(await withSamples(app, job)) };
    throw new TidemarkError("UNKNOWN_JOB", {
      message: "There is no such job.",
      remedy: "Use the `statusUrl` of the answer that accepted the work.",
    });
  }),
];

function endpoint<Input>(
  route: `${Endpoint["method"]} /${string}`,
  input: z.ZodType<Input>,
  handle: (input: Input, instance: Instance) => Promise<HttpResponse>,
  longestBodyBytes?: number,
): Endpoint {
  const [method, path] = route.split(" ") as [Endpoint["method"], string];
  const answer = async ({ request, params, instance }: Call): Promise<HttpResponse> =>
    handle(await readInput(request, params, input, longestBodyBytes), await instance());
  return { method, path, input, answer };
}

/** With a pattern, the answer lists what each of its tables would have been answered, or its refusal. */
function forEachTable<Input extends { table: string }>(
  route: `${Endpoint["method"]} /${string}`,
  input: z.ZodType<Input>,
  handle: (input: Omit<Input, "table"> & { table: TableSelector }, instance: Instance) => Promise<HttpResponse>,
): Endpoint {
  return endpoint(route, input, async (given, instance) => {
    const act = (table: TableSelector) => handle({ ...given, table }, instance);
    const { results, refused } = await eachMatch(instance.app, given.table, act, {
      orInSource: route === "POST /pause",
    });
    if (!isPattern(given.table)) return results[0];
    if (results.length === 0) throw TidemarkError.from(refused[0].error);
    const tables = [...results.map(({ jsonBody }) => jsonBody), ...refused.map(asFailed)];
    return { jsonBody: { tables } };
  });
}

async function accepted(fanOut: Instance["fanOut"], { name, ref }: Table, work: JobAction): Promise<HttpResponse> {
  const job = viewOf(await fanOut.submit({ ...work, table: name, ref }));
  return { status: 202, headers: { location: job.statusUrl, "retry-after": "5" }, jsonBody: job };
}

function viewOf({ id, request: { action, table }, state, submittedAt, endedAt, result, error }: Job) {
  return { id, statusUrl: `/api/jobs/${id}`, action, table, state, submittedAt, endedAt, result, error };
}
