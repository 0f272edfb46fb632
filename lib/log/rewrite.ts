import { groupsOf, mapAtOnce, numbersBetween } from "../core/at-once.ts";
import { totalRows } from "../core/batch.ts";
import type { Budget, Done, Unfinished } from "../core/budget.ts";
import { hasCode } from "../core/errors.ts";
import { noDeadline } from "../core/runtime.ts";
import type { Column } from "../core/schema.ts";
import { copyAhead } from "./change-file.ts";
import { editColumns, editing } from "./edits.ts";
import type { ErasedKeys } from "./erased-keys.ts";
import { describeRows, erasedRowsIn, eraseFromManifest, findingsOf, keysToErase } from "./erased-rows.ts";
import { type FindingsById, sumFindings, writeFindings } from "./erasures.ts";
import { readFill } from "./fills.ts";
import { type OnLane, rowsWorthAThread } from "./lane-work.ts";
import type { ChangeFile, Manifest, Rewrite, TableState } from "./manifest.ts";
import { hasSameSchema } from "./manifest-codec.ts";
import { hasDatedPositions, needsRedaction, redacted, redactManifest } from "./redaction.ts";
import { commitRevision, installRevision, type Revision, revisionsOf, stagedName } from "./revisions.ts";
import { deleteUncommitted } from "./sweep.ts";
import { changeFileRef, type TableLake } from "./table-lake.ts";
import { WorkRecord } from "./work-record.ts";

export interface RewriteJob {
  lake: TableLake;
  head: Manifest;
  rewrite: Rewrite;
  onLane: OnLane;
  /** The key that the source hashes with. */
  hashKeyId?: string;
}

/** How far the rewrite that began with the manifest of this checksum has come. */
const progressRecord = new WorkRecord<{
  rewrite: string;
  revisedThrough: number;
  sweptThrough: number;
  found?: FindingsById;
}>("rewrite");

const manifestsPerPage = 64;
/** Files that add up to no more than this are rewritten side by side. */
const smallBytes = 2 * 1024 * 1024;
const smallAtOnce = 8;

/** Rewrites the files of every manifest before the rewrite, and deletes those that were never committed. */
export async function rewriteChangeFiles(job: RewriteJob, budget: Budget): Promise<Done | Unfinished> {
  const { deadline, rows, lanes } = budget;
  const { lake, head, rewrite } = job;
  const [start, saved] = await Promise.all([lake.log.at(rewrite.sequence, head), progressRecord.read(lake)]);
  const erasedKeysOf = await keysToErase(lake, head, rewrite);
  const progress: NonNullable<typeof saved> =
    saved?.rewrite === start.checksum ? saved : { rewrite: start.checksum, revisedThrough: 0, sweptThrough: 0 };
  const pause = async (): Promise<Unfinished> => {
    await progressRecord.write(lake, progress);
    return { kind: "unfinished" };
  };

  let rowsLeft = rows;
  while (progress.revisedThrough < start.sequence) {
    const last = Math.min(progress.revisedThrough + manifestsPerPage, start.sequence);
    const page = await mapAtOnce(numbersBetween(progress.revisedThrough + 1, last), (it) => lake.log.at(it, start));
    for (const group of groupsOf(page, (manifest) => shareOf(manifest, lanes))) {
      rowsLeft -= totalRows(group.flatMap(({ files }) => files));
      if (rowsLeft < 0) return pause();
      const found = await mapAtOnce(group, async (manifest) => {
        const keys = erasedKeysOf(manifest);
        const isGone = (await revise(job, manifest, keys)) === "gone";
        // An erasure leaves the Delta table its own files. After any other rewrite it starts over.
        if (!keys && manifest.kind === "range" && manifest.state.generation.number === head.state.generation.number)
          copyAhead(lake, head.state, manifest.files, budget);
        const revisions = keys && manifest.files.length > 0 ? await revisionsOf(lake, manifest) : [];
        if (keys) await eraseFromManifest(lake, manifest, { keys, revisions, isGone });
        if (needsRedaction(manifest.state, rewrite.edits ?? [])) await redactManifest(lake, manifest);
        return revisions.map(({ erased }) => keys?.own(erased));
      });
      progress.found = sumFindings([progress.found, ...found.flat()]);
      progress.revisedThrough += group.length;
      if (deadline.passed()) return pause();
    }
    if (last < start.sequence) await progressRecord.write(lake, progress);
  }

  const swept = await deleteUncommitted(lake, start, progress.sweptThrough, deadline);
  progress.sweptThrough = swept.sweptThrough;
  if (!swept.done) return pause();
  await writeFindings(lake, progress.found ?? {});
  await progressRecord.delete(lake);
  return { kind: "done" };
}

function shareOf({ files }: Manifest, lanes: number): number {
  if (totalRows(files) >= rowsWorthAThread) return 1 / lanes;
  return files.reduce((share, { bytes }) => share + Math.max(bytes / smallBytes, 1 / smallAtOnce), 0);
}

/** Brings one manifest's files up to the rewrite, whoever else is at them, unless they are gone or about to go. */
async function revise(job: RewriteJob, manifest: Manifest, keys?: ErasedKeys): Promise<"gone" | undefined> {
  const { lake, head, rewrite } = job;
  const { generation, schema } = manifest.state;
  // A purge is about to delete these, and it is the remedy for one that is damaged.
  if (manifest.files.length === 0 || generation.number < (head.state.purgeBefore ?? 0)) return "gone";
  for (;;) {
    const last = (await revisionsOf(lake, manifest)).at(-1);
    if (last) await installRevision(lake, last);
    if (last && last.rewrite >= rewrite.sequence) return;
    const before = columnsOf(manifest, last);
    const edits = (rewrite.edits ?? []).filter((edit) => edit.kind !== "migrate" || edit.sequence > manifest.sequence);
    const after = editColumns(before, generation.number, edits, job.hashKeyId);
    // Where a later edit undoes a migration, a stalled worker could still apply that, unless its number is taken.
    const isMigrated = edits.some(
      (edit) =>
        edit.kind === "migrate" && differences(before, editColumns(before, generation.number, [edit])).length > 0,
    );
    if (differences(before, after).length === 0 && !keys && !isMigrated) return;

    const number = (last?.number ?? 0) + 1;
    const staging = await stage(job, (last ?? manifest).files, manifest.state, { before, after }, keys).catch(
      async (error) => {
        // The file may have been replaced while it was read.
        if ((await revisionsOf(lake, manifest)).length >= number) return "overtaken" as const;
        if (hasCode(error, "LAKE_FILE_MISSING") && generation.number < head.state.generation.number) return "retired";
        throw error;
      },
    );
    if (staging === "retired") return "gone";
    if (!staging && !isMigrated) return;
    if (staging === "overtaken") continue;
    const facts = { number, manifest: manifest.checksum, rewrite: rewrite.sequence };
    const contents = staging ?? { files: (last ?? manifest).files, staged: [] };
    await commitRevision(lake, manifest, { ...facts, columns: differences(schema.columns, after), ...contents });
  }
}

/** Undefined when the files can stay as they are. */
async function stage(
  { lake, rewrite, onLane }: RewriteJob,
  files: ChangeFile[],
  state: TableState,
  columns: { before: Column[]; after: Column[] },
  keys: ErasedKeys | undefined,
): Promise<Pick<Revision, "files" | "staged" | "erased"> | undefined> {
  const found = await mapAtOnce(files, (file) => erasedRowsIn(lake, changeFileRef(lake, file), columns.before, keys));
  const erased = found.some(({ size }) => size > 0) ? sumFindings(found.map(findingsOf)) : undefined;
  if (!erased && differences(columns.before, columns.after).length === 0) return undefined;
  const staged = files.map(() => stagedName(lake, rewrite.sequence));
  const redacts = needsRedaction(state, rewrite.edits ?? []);
  const added = columns.after.filter(({ id }) => !columns.before.some((column) => column.id === id));
  const fills = await mapAtOnce(added, ({ id }) => readFill(lake, rewrite, id));
  const edit = { ...columns, fills, clearsVersions: redacts && hasDatedPositions(state) };
  const edited = await mapAtOnce(files, async (file) => {
    const to = `${lake.paths.changes}/${staged[files.indexOf(file)]}`;
    const erasedRows = new Set(found[files.indexOf(file)].keys());
    const lane = { rows: file.rows, deadline: noDeadline };
    const written = await onLane(editing, lake, { ...edit, file, to, erasedRows }, lane);
    const left =
      erasedRows.size > 0 && (await describeRows(lake, written, { ...state.schema, columns: columns.after }));
    return { ...file, ...written, ...left, path: file.path };
  });
  return { files: redacts ? redacted(edited, state) : edited, staged, erased };
}

/** The columns that a manifest's files hold. */
function columnsOf({ state }: Manifest, revision: Revision | undefined): Column[] {
  const { columns } = state.schema;
  const kept = columns.flatMap((column) => {
    const edited = revision?.columns.find(({ id }) => id === column.id);
    if (!edited) return column;
    return edited.becomes ?? (edited.hashKeyId ? { ...column, hashKeyId: edited.hashKeyId } : []);
  });
  const added = revision?.columns.filter(({ id }) => !columns.some((column) => column.id === id)) ?? [];
  return [...kept, ...added.flatMap(({ becomes }) => becomes ?? [])];
}

function differences(before: Column[], after: Column[]): Revision["columns"] {
  const [earlier, later] = [before, after].map((columns) => new Map(columns.map((column) => [column.id, column])));
  const shapeOf = (column?: Column): string => JSON.stringify([column?.name, column?.lakeName, column?.sqlType]);
  return [...new Set([...earlier.keys(), ...later.keys()])].flatMap((id) => {
    const [old, column] = [earlier.get(id), later.get(id)];
    if (column && shapeOf(column) !== shapeOf(old)) return { id, becomes: column };
    return column && column.hashKeyId === old?.hashKeyId ? [] : { id, hashKeyId: column?.hashKeyId };
  });
}

/** A state for each schema that the table has had, oldest first. Only a migration brings one back within a generation, so it bisects. */
export async function schemaHistory({ log }: TableLake, head: Manifest, since = 1): Promise<TableState[]> {
  async function changesBetween(first: Manifest, last: Manifest): Promise<TableState[]> {
    const isSame = hasSameSchema(first.state, last.state);
    if (last.sequence <= first.sequence + 1) return isSame ? [] : [last.state];
    if (isSame && first.state.rewrite?.sequence === last.state.rewrite?.sequence) return [];
    const middle = await log.read(Math.floor((first.sequence + last.sequence) / 2));
    return [...(await changesBetween(first, middle)), ...(await changesBetween(middle, last))];
  }
  const first = await log.at(since, head);
  return [first.state, ...(await changesBetween(first, head))];
}
