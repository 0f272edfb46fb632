import { findingsInWords, sampleLines } from "../cli/findings.ts";
import { count } from "../cli/text.ts";
import type { TableStatus } from "../commands/status.ts";
import type { VerifyReport } from "../commands/verify.ts";
import { post } from "./api.ts";
import { type Child, element } from "./dom.ts";
import { needsAttention } from "./health.ts";
import { box } from "./parts.ts";

type Result = NonNullable<TableStatus["verification"]>;

export function verdict(result: Result | VerifyReport): string {
  const { outcome, pending } = result;
  const equal = pending ? "The other rows were equal" : "The lake equalled the source";
  const opening = outcome === "equal" ? equal : outcome === "repaired" ? "Repaired" : "The lake differs";
  const toCome = outcome === "equal" && pending ? `${count(pending, "changed row")} had yet to reach the lake. ` : "";
  return `${toCome}${opening}: ${findingsInWords(result)}.`;
}

/** For a result that asks for no repair. It is of its own moment, so it is green only while nothing else is wrong. */
export function verificationBox(table: TableStatus, result: Result, keys: Child): HTMLElement {
  const { outcome, pending, watermark, at } = result;
  const when = `Verified on ${at}.`;
  if (outcome === "equal" && pending > 0 && watermark === table.watermark) {
    const cure =
      table.state === "paused" ? "Press “Resume”, and the next sync brings them." : "The next sync brings them.";
    return box("warning", `${count(pending, "change")} still to come`, `${verdict(result)} ${cure}`, when);
  }
  return box(pending > 0 || needsAttention(table) ? "" : "good", "Last verification", verdict(result), keys, when);
}

/** The keys of one result. They are asked for apart from the status, and again with each new one, as an erasure ends them. */
export class SampleKeys {
  #of: TableStatus | undefined;
  #result: (Result & { table: string }) | undefined;
  readonly #onRead: () => void;

  constructor(onRead: () => void) {
    this.#onRead = onRead;
  }

  view(status: TableStatus, mayChange: boolean): Child {
    const { table, verification } = status;
    if (!verification || verification.missing + verification.extra + verification.different === 0) return undefined;
    if (!mayChange) return "The rows' keys are shown only with a key that may make changes.";
    if (this.#of !== status) this.#read(status);
    if (this.#result?.table !== table || this.#result.at !== verification.at) return undefined;
    const lines = sampleLines(this.#result).map((line) => element("li", {}, line.trim()));
    return lines.length > 0
      ? element("ul", { className: "keys", ariaLabel: "Sample keys" }, ...lines)
      : "The lake keeps none of these rows' keys.";
  }

  async #read(status: TableStatus): Promise<void> {
    this.#of = status;
    const { table } = status;
    const answer = await post<{ verification?: Result }>("differences", { table }).catch(() => undefined);
    if (this.#of !== status) return;
    this.#result = answer?.verification && { ...answer.verification, table };
    this.#onRead();
  }
}
