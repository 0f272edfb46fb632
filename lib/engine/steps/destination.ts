import { isSweepDue, nothingSwept, sweep } from "../../log/sweep.ts";
import type { Session } from "../session.ts";

export async function publish(
  { job, budget, head, changes, emit }: Session,
  step: { kind: "publish" | "rebuild" },
): Promise<void> {
  const [outcome, mustSweep] = await Promise.all([
    job.destination[step.kind](changes, budget),
    // The sweep meets the same error, where it holds up nothing.
    isSweepDue(job.lake, head).catch(() => true),
  ]);
  const sweeping = { isMaintenanceDue: true, isMaintenanceSmall: false };
  const publication = outcome.kind === "published" && mustSweep ? { ...outcome, ...sweeping } : outcome;
  emit({ kind: "published", through: changes.through, publication });
}

/** Without `force`, the destination and the change files each get only what is due. */
export async function maintain(
  { job, budget, head, changes, emit }: Session,
  { force, onlySmall }: { force: boolean; onlySmall?: boolean },
): Promise<void> {
  const { kind, publishedThrough, ...counts } = await job.destination.maintain(changes, budget, { force, onlySmall });
  const options = { force, publishedThrough, keepGenerationsMs: job.settings.keepGenerationsMs };
  const { kind: sweeping, ...swept } = onlySmall ? nothingSwept : await sweep(job.lake, head, budget, options);
  emit({ kind: "maintained", counts: { done: kind === "done" && sweeping === "done", ...counts, ...swept } });
}
