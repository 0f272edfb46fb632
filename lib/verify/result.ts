// Keeps the result of a table's last verification.
import type { Findings, VerificationResult } from "../log/findings.ts";
import { awaitsPurge, startsOverAt, type TableState } from "../log/manifest.ts";
import type { TableLake } from "../log/table-lake.ts";
import { WorkRecord } from "../log/work-record.ts";
import { differs } from "./progress.ts";

export const resultRecord = new WorkRecord<VerificationResult>("verified");

export function outcomeOf(findings: Findings, repairs: boolean): VerificationResult["outcome"] {
  return differs(findings) || findings.history === "differs" ? (repairs ? "repaired" : "differs") : "equal";
}

export function withoutSamples(result: VerificationResult): VerificationResult {
  return { ...result, samples: undefined };
}

/** Of two from the same moment, the first. */
function newerResult(first?: VerificationResult, second?: VerificationResult): VerificationResult | undefined {
  return (second?.at ?? "") > (first?.at ?? "") ? second : first;
}

/** A purge deletes the record. One that has overtaken the verification has already done so, hence the two looks. */
export async function keepResult(lake: TableLake, result: VerificationResult): Promise<void> {
  const mayKeep = async () => mayHoldKeys(result, (await lake.log.head(result.sequence))?.state);
  if (!(await mayKeep())) return;
  await resultRecord.write(lake, result);
  const isKept = await mayKeep().catch(() => false);
  if (!isKept) await resultRecord.delete(lake);
}

/** False from the moment that an erasure or a hidden column is on record. */
function mayHoldKeys({ sequence }: VerificationResult, state?: TableState): boolean {
  return state !== undefined && sequence >= startsOverAt(state) && !awaitsPurge(state);
}

/** No sync overwrites the work folder's record, but a sync's own verifications are in the summary alone. */
export async function lastResult(
  lake: TableLake,
  state: TableState,
  entry: Noted = {},
): Promise<VerificationResult | undefined> {
  const verification = newerResult(await resultRecord.read(lake), entry.verification);
  const result = standingResult({ ...entry, verification });
  return result && !mayHoldKeys(result, state) ? withoutSamples(result) : result;
}

type Noted = { verification?: VerificationResult; loadedFrom?: number };

/** Once a reload has replaced the rows that differed, the result says nothing of the table. */
export function standingResult({ verification, loadedFrom = 0 }: Noted): VerificationResult | undefined {
  return verification?.outcome === "differs" && verification.sequence < loadedFrom ? undefined : verification;
}
