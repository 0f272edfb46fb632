import { type Deadline, minuteMs } from "../../../core/runtime.ts";
import type { StreamEntry } from "../../../log/change-stream.ts";
import type { TableFiles } from "../../../log/table-lake.ts";
import type { Layout } from "../layout.ts";
import { commit } from "../log/commit.ts";
import { isOvertaken } from "../log/log-files.ts";
import { noFeatures, withChangeFeed, withDeletionVectors } from "../protocol/features.ts";
import { type Snapshot, schemaStringOf } from "../protocol/table.ts";
import { isFileFault, Stage } from "../stage.ts";
import { canResume, type Draft, discardDraft, draftRecord, feedOf, rebuildRequest } from "./draft.ts";
import { EraseSteps } from "./erase-steps.ts";
import type { MergeOptions } from "./merge-steps.ts";

export interface MergeJob extends MergeOptions {
  layout: Layout;
  /** The manifest to publish: never one before what is published already. */
  target: StreamEntry;
  isRebuild: boolean;
  saved?: Draft;
  deadline: Deadline;
}

/** Undefined when another writer took the version. */
type Outcome = Snapshot | "paused" | undefined;

const saveEveryMs = minuteMs;
const maxUnsavedBytes = 16 * 1024 * 1024;

/** Prepares and commits the next version. Where that finishes a saved draft, it can fall short of the target. */
export async function merge(lake: TableFiles, job: MergeJob): Promise<Outcome> {
  const { layout, base, saved } = job;
  const draft = saved && canResume(saved, base, job.target) ? saved : layout.newDraft(base, job.target);
  const { publishedThrough } = draft.progress;
  const [target] = await job.changes.between(publishedThrough, publishedThrough, [job.target]);
  const stage = new Stage(lake, layout.schemaOf(target.schema), base, "merge");
  const steps = layout.steps(stage, draft, target, job);
  const erasure = new EraseSteps(stage, draft, job);
  const nextStep = () => erasure.nextStep() ?? steps.nextStep();
  let hasRecord = saved !== undefined;

  async function prepareAndCommit(): Promise<Outcome> {
    let savedAtMs = lake.runtime.nowMs();
    for (let step = nextStep(); step; ) {
      await step();
      step = nextStep();
      const mustPause = job.deadline.passed();
      const isSaveDue = lake.runtime.nowMs() - savedAtMs >= saveEveryMs || stage.unsavedBytes > maxUnsavedBytes;
      if (!step || !(mustPause || isSaveDue)) continue;
      await stage.saveMasks(steps.filesInUse());
      await draftRecord.write(lake, steps.saved());
      hasRecord = true;
      savedAtMs = lake.runtime.nowMs();
      // A draft that can no longer be committed must not be left behind: it may hold purged values.
      if (await isOvertaken(lake, base)) return undefined;
      if (mustPause) return "paused";
    }
    return commitDraft(stage, draft, job);
  }

  const outcome = await stage.attempt(prepareAndCommit).catch(async (error) => {
    // Neither a draft nor a rebuild that cannot be finished may stand in the way of later tries.
    if (isFileFault(error)) await Promise.all([draftRecord.delete(lake), rebuildRequest.delete(lake)]);
    throw error;
  });
  if (outcome === "paused") return outcome;
  if (outcome && job.isRebuild) await rebuildRequest.delete(lake);
  if (hasRecord) await discardDraft(lake, draft.version);
  return outcome;
}

async function commitDraft(stage: Stage, draft: Draft, job: MergeJob): Promise<Outcome> {
  const { lake } = stage;
  const { base, deletionVectors, changeFeed } = job;
  job.listener?.onStoring();
  await stage.saveMasks(draft.files);
  const { features = noFeatures, settings = {} } = base;
  // A merge only adds features. Dropping one takes commits of its own.
  const withProfile = deletionVectors ? withDeletionVectors(features) : features;
  const table = {
    id: base.id ?? lake.runtime.newId(),
    createdAtMs: base.createdAtMs ?? lake.runtime.nowMs(),
    schemaString: schemaStringOf(stage.fields),
    deletionVectors,
    features: changeFeed ? withChangeFeed(withProfile) : withProfile,
    settings: { ...settings, changeFeed: changeFeed || undefined },
    progress: draft.progress,
    files: draft.files,
  };
  const feed = changeFeed ? feedOf(draft)?.written : undefined;
  stage.keep(feed ?? []);
  return commit(lake, base, table, draft.replacesAll ? "REPLACE TABLE" : "MERGE", feed);
}
