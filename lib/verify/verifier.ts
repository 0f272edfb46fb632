import { deserialize, serialize } from "node:v8";
import { mapAtOnce } from "../core/at-once.ts";
import { type Batches, totalRows } from "../core/batch.ts";
import type { Deadline, Runtime } from "../core/runtime.ts";
import { hasTextKey, type Key, type TableSchema } from "../core/schema.ts";
import type { Position, TableReader } from "../core/source.ts";
import type { Destination } from "../destinations/destination.ts";
import { newSeed } from "../rows/fingerprints.ts";
import { keysAtOnce } from "../rows/key-set.ts";
import { PinnedTable } from "./pinned-table.ts";
import type { VerificationRecord } from "./progress.ts";
import { isWorthScanning, type Wanted } from "./repair.ts";
import { RowShape } from "./row-prints.ts";
import { type PageRequest, type PrintedPage, SourcePage } from "./source-page.ts";
import { type Suspects, withoutChanged } from "./suspects.ts";

interface VerifierOptions {
  destination: Destination;
  runtime: Runtime;
  schema: TableSchema;
  rangeRows: number;
  deadline: Deadline;
}

type ReadPage = (request: PageRequest) => Promise<PrintedPage>;

const manyExtras = 1000;
const samplesOfEachKind = 10;

/** Holds one version of a destination against the source, row by row, and keeps its findings in the record. */
export class Verifier {
  readonly shape: RowShape;
  readonly #options: VerifierOptions;
  readonly #record: VerificationRecord;
  readonly #table: PinnedTable;
  #suspects: Suspects[] = [];
  /** The source's rows that have been read since the suspects were last judged. */
  #stretch: Wanted["stretch"];
  #upcoming: PrintedPage | undefined;

  constructor(record: VerificationRecord, options: VerifierOptions) {
    this.shape = new RowShape(options.schema, newSeed(options.runtime));
    this.#options = options;
    this.#record = record;
    this.#stretch = { after: record.cursor, rows: 0 };
    this.#table = new PinnedTable(options.destination, this.shape, record.files);
    if (!record.unjudged) return;
    const saved = deserialize(Buffer.from(record.unjudged.suspects, "base64"));
    this.#stretch = saved.stretch;
    // Its arrays come back at any offset, and a copy starts at an aligned one.
    this.#suspects = saved.suspects.map(({ kind, keys }: Suspects) => ({
      kind,
      keys: this.shape.keyBatchOf(this.shape.rowsOf(keys)),
    }));
  }

  get hasRowsLeft(): boolean {
    return this.#record.phase === "source" || this.#table.hasUnmatchedRows;
  }

  get suspectCount(): number {
    return keyCount(this.#suspects);
  }

  /** Matches a page of the source, or after the last one, takes what is left of a file. */
  async advance(read: ReadPage): Promise<void> {
    const suspects = this.#record.phase === "source" ? await this.#matchPage(read) : this.#table.nextExtras();
    for await (const some of suspects ?? []) this.#suspects.push(some);
  }

  /** `readAt` is needed while there are suspects. */
  async saved(readAt?: string): Promise<VerificationRecord> {
    const suspects = serialize({ suspects: this.#suspects, stretch: this.#stretch }).toString("base64");
    const unjudged = readAt ? { suspects, readAt } : undefined;
    return { ...this.#record, savedAtMs: this.#options.runtime.nowMs(), files: await this.#table.saved(), unjudged };
  }

  /** Counts the suspects that have neither changed nor been repaired since the watermark as findings, and gives their keys. */
  async judge(reader: TableReader, watermark: Position, repaired?: Batches): Promise<Wanted> {
    const { findings, cursor } = this.#record;
    const [suspects, stretch] = [this.#suspects, this.#stretch];
    this.#suspects = [];
    this.#stretch = { after: cursor, rows: 0 };
    // An extra row can lie anywhere in the source's order.
    const since = { after: watermark, keys: suspects.some(({ kind }) => kind === "extra") ? undefined : stretch };
    const differences = suspects.length > 0 ? await withoutChanged(suspects, this.shape, reader, since, repaired) : [];
    findings.pending += keyCount(suspects) - keyCount(differences);
    for (const difference of differences) this.#count(difference);

    const extras = keyCount(differences.filter(({ kind }) => kind === "extra"));
    // A row that was excused may be an extra one in a new spelling, and only a look-up would keep it in the table.
    const mayBeRespelled = findings.pending > 0 && hasTextKey(this.#options.schema);
    const scans = !mayBeRespelled && extras >= manyExtras && isWorthScanning(extras, findings.rows);
    return {
      keys: differences.map(({ keys }) => keys),
      stretch,
      scansKeysUntil: scans ? this.#options.deadline : undefined,
    };
  }

  /** Reads the next page from the source while the lake's files are matched to this one. */
  async #matchPage(read: ReadPage): Promise<Iterable<Suspects>> {
    const { schema, rangeRows, deadline } = this.#options;
    const rows = Math.min(rangeRows, keysAtOnce(schema));
    const readPage = (after?: Key) => read({ schema, seed: this.shape.seed, after, rows });
    const printed = this.#upcoming ?? (await readPage(this.#record.cursor));
    const upcoming = printed.cursor && !deadline.passed() ? readPage(printed.cursor) : undefined;
    // Its failure is met below.
    upcoming?.catch(() => {});
    const readAhead = async (): Promise<void> => {
      this.#upcoming = await upcoming;
    };
    const page = new SourcePage(this.shape, printed);
    await mapAtOnce([readAhead, () => this.#table.match(page)], (work) => work());

    this.#stretch = { after: this.#stretch.after, through: page.cursor, rows: this.#stretch.rows + page.rows };
    this.#record.cursor = page.cursor;
    this.#record.phase = page.cursor ? "source" : "extras";
    this.#record.findings.rows += page.rows;
    return page.suspects();
  }

  #count({ kind, keys }: Suspects): void {
    const { findings } = this.#record;
    findings[kind] += keys.rows;
    for (const key of this.shape.keyTexts(keys, samplesOfEachKind - findings.samples[kind].length)) {
      findings.samples[kind].push(
        Object.fromEntries(this.shape.keyFields.map(({ name }, index) => [name, key[index]])),
      );
    }
  }
}

function keyCount(suspects: Suspects[]): number {
  return totalRows(suspects.map(({ keys }) => keys));
}
