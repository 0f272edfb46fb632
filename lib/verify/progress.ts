import { dayMs } from "../core/runtime.ts";
import type { Key } from "../core/schema.ts";
import type { BlindSpot, Observation } from "../core/source.ts";
import type { Destination, PinnedFile } from "../destinations/destination.ts";
import { ChangeStream } from "../log/change-stream.ts";
import type { Findings } from "../log/findings.ts";
import { type Manifest, startsOverAt } from "../log/manifest.ts";
import type { TableLake } from "../log/table-lake.ts";
import { upgradeBlindSpot } from "../log/upgrade.ts";
import { WorkRecord } from "../log/work-record.ts";
import type { ChecksumProgress } from "./checksum.ts";
import type { HistoryCheck } from "./history-check.ts";

export type VerificationOutcome =
  /** `sequence` is the manifest whose rows were verified. */
  | { kind: "finished" | "unfinished"; findings: Findings; sequence: number }
  /** The table is loading, or the source's history or schema has changed, so a sync must come first. */
  | { kind: "outdated" };

/** How far a verification has come, so that another invocation can go on with it. */
export interface VerificationRecord {
  savedAtMs: number;
  /** The manifest whose rows the pinned files hold. */
  sequence: number;
  files: PinnedFile[];
  /** The source's rows are matched first; what is then left of the files is extra. */
  phase: "source" | "extras";
  cursor?: Key;
  /** Serialised suspects, which can be judged once capture has passed `readAt`. */
  unjudged?: { suspects: string; readAt: string };
  historyCheck?: HistoryCheck;
  /** Comes first, and if it proves the rows equal none is read. */
  sums?: ChecksumProgress;
  findings: Findings;
  /** A blind spot that was open at the start may have been used while the verification ran. */
  blindSpot?: BlindSpot;
  /** Likewise from the start. */
  alteredAt?: string;
}

export const verificationRecords = {
  report: new WorkRecord<VerificationRecord>("verify"),
  repair: new WorkRecord<VerificationRecord>("repair"),
};

export function countDifferences({ missing, extra, different }: Findings): number {
  return missing + extra + different;
}

/** Whether the current table is not as it should be. */
export function differs(findings: Findings): boolean {
  return countDifferences(findings) + findings.alteredFiles > 0 || findings.differsAsWhole !== undefined;
}

/** Pins the destination as it is now, unless the saved record can go on. Undefined while it does not hold the head's generation. */
export async function resumeOrStart(
  saved: VerificationRecord | undefined,
  { lake, destination }: { lake: TableLake; destination: Destination },
  head: Manifest,
  { blindSpot, alteredAt }: Pick<Observation, "blindSpot" | "alteredAt"> = {},
): Promise<VerificationRecord | undefined> {
  const isRecent = saved && lake.runtime.nowMs() - saved.savedAtMs < dayMs;
  if (isRecent && saved.sequence >= startsOverAt(head.state))
    return { ...saved, blindSpot: upgradeBlindSpot(saved.blindSpot) };
  const pinned = await destination.pin(new ChangeStream(lake, head));
  if (!pinned) return undefined;
  const { publishedThrough: published, files, alteredFiles } = pinned;
  const samples = { missing: [], extra: [], different: [] };
  return {
    savedAtMs: lake.runtime.nowMs(),
    // A quiet table's watermark moves on without a Delta commit, and the published one may have expired.
    sequence: published === head.state.publishThrough ? head.sequence : published,
    files,
    phase: "source",
    findings: { rows: 0, missing: 0, extra: 0, different: 0, pending: 0, alteredFiles, samples },
    blindSpot,
    alteredAt,
  };
}
