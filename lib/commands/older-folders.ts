// Version 0.1.0 gave a renamed table a new folder. What the table hides or erases must leave the older ones too.
import type { Observation } from "../core/source.ts";
import { type RunOptions, type RunResult, runTable } from "../engine/run.ts";
import type { TableJob } from "../engine/session.ts";
import { type TableLake, tableLake } from "../log/table-lake.ts";
import { loadDestinations } from "./app.ts";

/** Follows the sync of the table itself, which counts as done only once these are. */
export async function hideInOlderFolders(
  job: TableJob,
  observation: Observation | undefined,
  sync: RunResult,
  options: Pick<RunOptions, "budget" | "claims">,
): Promise<RunResult> {
  let result = sync;
  for (const older of await olderJobs(job)) {
    if (result.ending.kind === "failed" || result.ending.kind === "paused") break;
    const head = await older.lake.log.head();
    const { ending, tally, untaken } = await runTable(older, { kind: "hide", observation }, { ...options, head });
    const exposures = tally.exposures && [...(result.tally.exposures ?? []), ...tally.exposures];
    const isWorse = ending.kind === "failed" || (ending.kind === "unfinished" && result.ending.kind !== "unfinished");
    result = {
      ...result,
      ending: isWorse ? ending : result.ending,
      tally: { ...result.tally, exposures: exposures ?? result.tally.exposures },
      untaken: result.untaken ?? untaken,
    };
  }
  return result;
}

export async function olderJobs(job: TableJob): Promise<TableJob[]> {
  const { destinationOf } = await loadDestinations();
  const hashing = { hash: job.origin?.source.hash, hashKeyId: job.origin?.table.settings.hashKeyId };
  return olderLakes(job.lake).map((lake) => ({ ...job, lake, destination: destinationOf(lake, hashing) }));
}

export function olderLakes({ store, parquet, runtime, source, olderFolders = [] }: TableLake): TableLake[] {
  return olderFolders.map(({ name, folder }) => tableLake({ store, parquet, runtime }, source, name, folder));
}
