import { fileURLToPath } from "node:url";
import { standInConnectionString } from "../harness/database.ts";
import type { Output } from "./check.ts";
import { type Command, node } from "./measure.ts";
import { python } from "./set-up.ts";

/** What to copy, and where to. */
export interface Job {
  port: number;
  database: string;
  table: string;
  /** The key comes first. */
  columns: [name: string, sqlType: string][];
  /** Conditions that cut the table evenly, one for each core. Peers get them free; Tidemark finds its own. */
  ranges: string[];
  /** The tracking version that a merge starts from. */
  version?: string;
  tls?: boolean;
  out: string;
}

export interface Contestant {
  /** For `--only`. */
  id: string;
  name: string;
  output?: Output;
  /** Peers are large programs, of which some report home. They run only where nothing but loopback exists. */
  isPeer?: boolean;
  command(job: Job): Command;
}

export const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

export function tidemarkCommand({ port, database, tls, out }: Job, ...words: string[]): Command {
  const server = standInConnectionString(port).replace("Encrypt=False", `Encrypt=${Boolean(tls)}`);
  return {
    argv: [...node, pathOf("../../dist/cli.js"), ...words, "--json"],
    env: { TIDEMARK_SQL: `${server};Database=${database}`, TIDEMARK_LAKE: out },
  };
}

export const tidemark: Contestant = {
  id: "tidemark",
  name: "Tidemark",
  output: "lake",
  command: (job) => tidemarkCommand(job, "sync"),
};

export const drain = script("drain", "The server's ceiling");
export const plain = { ...script("plain", "mssql → parquetjs-lite"), output: "parquet" as const };
export const mergeTarget = peer("merge_target", "The table that is merged into", "delta");
export const deltaMerge = peer("delta_merge", "ConnectorX → delta-rs MERGE", "delta");
export const historyTarget = peer("history_target", "The history table that is merged into", "delta");
export const historyMerge = peer("history_merge", "ConnectorX → delta-rs type 2 MERGE", "delta");

export const fastPeers = [
  peer("connectorx_pyarrow", "ConnectorX → pyarrow", "parquet"),
  peer("mssql_python", "mssql-python → pyarrow", "parquet"),
];

export const peers: Contestant[] = [
  ...fastPeers,
  peer("mssql_python_delta", "mssql-python → delta-rs", "delta"),
  peer("connectorx_delta", "ConnectorX → delta-rs", "delta"),
  peer("dlt", "dlt", "parquet"),
  peer("rivet", "rivet", "parquet"),
  peer("sling", "Sling", "parquet"),
];

function script(id: string, name: string): Contestant {
  const loader = ["--import", import.meta.resolve("tsx")];
  return { id, name, command: (job) => ({ argv: [...node, ...loader, pathOf(`${id}.ts`), JSON.stringify(job)] }) };
}

function peer(id: string, name: string, output: Output): Contestant {
  const command = (job: Job) => ({ argv: [python, pathOf("peers.py"), id, JSON.stringify(job)] });
  return { id, name, output, isPeer: true, command };
}
