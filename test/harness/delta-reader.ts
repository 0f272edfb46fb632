import { crc32 } from "node:zlib";
import { parquetReadObjects } from "hyparquet";

// A Delta Lake reader written from the protocol. It shares no code with lib/, so it can check what lib/ writes.

export type ReadFile = (path: string) => Promise<Uint8Array | undefined>;

export interface DeltaVersion {
  version: number;
  id: string;
  fields: { name: string; type: string }[];
  /** Paths include the table's folder. `deleted` holds row positions. */
  files: { path: string; deleted: Set<number> }[];
}

/** The newest version unless one is given; undefined when there is no table. */
export async function readDelta(read: ReadFile, folder: string, wanted = Infinity): Promise<DeltaVersion | undefined> {
  const logFile = (version: number, ending: string) =>
    read(`${folder}/_delta_log/${String(version).padStart(20, "0")}.${ending}`);
  const actions = [];
  let version = -1;

  const hint = await read(`${folder}/_delta_log/_last_checkpoint`);
  const checkpointed = hint ? JSON.parse(Buffer.from(hint).toString()).version : Infinity;
  if (hint && checkpointed <= wanted) {
    version = checkpointed;
    actions.push(...(await parquetObjects(await logFile(version, "checkpoint.parquet"))));
  }
  while (version < wanted) {
    const commit = await logFile(version + 1, "json");
    if (!commit) break;
    version++;
    actions.push(
      ...Buffer.from(commit)
        .toString()
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    );
  }
  if (version < 0) return undefined;

  const identity = ({ path, deletionVector }) => `${path} ${deletionVector?.pathOrInlineDv} ${deletionVector?.offset}`;
  const live = new Map();
  for (const { add, remove } of actions) {
    if (add) live.set(identity(add), add);
    if (remove) live.delete(identity(remove));
  }
  const { id, schemaString } = actions.findLast((action) => action.metaData).metaData;
  const files = await Promise.all(
    [...live.values()].map(async ({ path, deletionVector }) => ({
      path: `${folder}/${decodeURIComponent(path)}`,
      deleted: deletionVector ? await readDeletionVector(read, folder, deletionVector) : new Set<number>(),
    })),
  );
  return { version, id, fields: JSON.parse(schemaString).fields, files };
}

export function parquetObjects(content: Uint8Array | undefined) {
  if (!content) throw new Error("The Delta table names a file that is missing.");
  return parquetReadObjects({ file: new Uint8Array(content).buffer, utf8: false });
}

async function readDeletionVector(read: ReadFile, folder: string, descriptor): Promise<Set<number>> {
  const { pathOrInlineDv, offset, sizeInBytes, cardinality } = descriptor;
  const uuid = fromZ85(pathOrInlineDv.slice(-20))
    .toString("hex")
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  const path = [folder, pathOrInlineDv.slice(0, -20), `deletion_vector_${uuid}.bin`].filter(Boolean).join("/");
  const file = Buffer.from((await read(path)) ?? []);
  const payload = file.subarray(offset + 4, offset + 4 + sizeInBytes);
  if (file.readUInt32BE(offset + 4 + sizeInBytes) !== crc32(payload)) throw new Error(`${path} fails its checksum.`);
  // After the magic number, the count of 32-bit buckets and the first bucket's key.
  const rows = new Set(roaringValues(payload.subarray(16)));
  if (rows.size !== Number(cardinality)) throw new Error(`${path} does not have the cardinality that the log states.`);
  return rows;
}

function* roaringValues(bytes: Buffer): Generator<number> {
  const hasRuns = bytes.readUInt16LE(0) === 12347;
  const containers = hasRuns ? bytes.readUInt16LE(2) + 1 : bytes.readUInt32LE(4);
  const header = hasRuns ? 4 + Math.ceil(containers / 8) : 8;
  let at = header + containers * (!hasRuns || containers >= 4 ? 8 : 4);
  const next = () => {
    at += 2;
    return bytes.readUInt16LE(at - 2);
  };
  for (let container = 0; container < containers; container++) {
    const base = bytes.readUInt16LE(header + container * 4) * 65536;
    const size = bytes.readUInt16LE(header + container * 4 + 2) + 1;
    if (hasRuns && (bytes[4 + (container >> 3)] >> (container & 7)) & 1) {
      for (let runs = next(); runs > 0; runs--) {
        const [start, more] = [next(), next()];
        for (let value = start; value <= start + more; value++) yield base + value;
      }
    } else if (size <= 4096) {
      for (let index = 0; index < size; index++) yield base + next();
    } else {
      for (let bit = 0; bit < 65536; bit++) if ((bytes[at + (bit >> 3)] >> (bit & 7)) & 1) yield base + bit;
      at += 8192;
    }
  }
}

function fromZ85(text: string): Buffer {
  const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
  const bytes = Buffer.alloc((text.length / 5) * 4);
  for (let word = 0; word < text.length / 5; word++) {
    const digits = [...text.slice(word * 5, word * 5 + 5)];
    bytes.writeUInt32BE(
      digits.reduce((value, digit) => value * 85 + alphabet.indexOf(digit), 0),
      word * 4,
    );
  }
  return bytes;
}
