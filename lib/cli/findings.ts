// A verification's findings, in the same words for `verify`, `status` and the page.
import type { Findings } from "../log/findings.ts";
import { count, printable } from "./text.ts";

const kinds = ["missing", "extra", "different"] as const;

const historyRemarks = {
  equal: "the history table agrees",
  differs: "the history table differed from the current one",
  behind: "the history table was not verified, because it is behind",
};

export function findingsInWords(findings: Partial<Findings>): string {
  const remarks = [
    `${count(findings.rows ?? 0, "row")} verified`,
    ...kinds.map((kind) => findings[kind] && `${count(findings[kind])} ${kind}`),
    findings.differsAsWhole &&
      `the lake had ${count(findings.differsAsWhole.lakeRows, "row")}, and with no key none can be named`,
    findings.pending && `${count(findings.pending)} changed since the last sync`,
    findings.alteredFiles && `${count(findings.alteredFiles, "data file")} altered`,
    findings.history && historyRemarks[findings.history],
  ];
  return remarks.filter(Boolean).join(", ");
}

export function sampleLines({ samples }: Partial<Findings>): string[] {
  const describeKey = (key: Record<string, string>): string =>
    Object.entries(key)
      .map((part) => part.join(" = "))
      .join(", ");
  return kinds.flatMap((kind) => samples?.[kind].map((key) => printable(`  ${kind}: ${describeKey(key)}`)) ?? []);
}
