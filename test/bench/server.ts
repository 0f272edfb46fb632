// The stand-in in a process of its own. It fills tables and tells its CPU time when the benchmark asks.

import { startServer } from "../harness/sqlserver/server.ts";
import { Packer } from "../harness/sqlserver/storage/packed-rows.ts";
import { converter } from "../harness/sqlserver/values/convert.ts";
import { TEXT } from "../harness/sqlserver/values/types.ts";
import { ByteWriter } from "../harness/sqlserver/wire/bytes.ts";
import { guidFactors, guidStep } from "./tables.ts";

export interface Fill {
  database: string;
  table: string;
  rows: number;
  /** For each column after the first, the texts that its rows take in turn. Binary is in hexadecimal. */
  pools: (string | null)[][];
}

const { port, instance } = await startServer();
process.on("disconnect", () => process.exit());
process.on("message", (request: { fill?: Fill }) => {
  if (request.fill) fill(request.fill);
  const { user, system } = process.cpuUsage();
  process.send({ cpuSeconds: (user + system) / 1e6 });
});
process.send({ port });

/** Writes packed pages, because INSERT would take minutes. */
function fill({ database, table, rows, pools }: Fill): void {
  const { store, columns } = instance.database(database).table(["dbo", table]);
  const writeKey = { int: writeNumber, uniqueidentifier: writeGuid, varchar: writeOrderNo }[columns[0].type.name];
  const encoded = pools.map((pool, index) => encode(pool, columns[index + 1].type, store.codecs[index + 1]));
  const packer = new Packer(store.codecs);
  for (let n = 1; n <= rows; n++) {
    packer.addEncoded((out) => {
      writeKey(out, n);
      for (const { buffer, ends } of encoded) {
        const place = n % (ends.length - 1);
        out.bytes(buffer, ends[place], ends[place + 1]);
      }
    });
  }
  store.load(packer.finish());
}

function encode(pool: (string | null)[], type, codec) {
  const parse = type.name === "varbinary" ? (hex) => Buffer.from(hex, "hex") : converter(TEXT, type);
  const out = new ByteWriter();
  const ends = new Uint32Array(pool.length + 1);
  for (const [place, text] of pool.entries()) {
    codec.write(out, text === null ? null : parse(text));
    ends[place + 1] = out.length;
  }
  return { buffer: out.buffer, ends };
}

function writeNumber(out: ByteWriter, n: number): void {
  out.i32(n);
}

function writeOrderNo(out: ByteWriter, n: number): void {
  const text = Buffer.from(`SO-${String(n >> 2).padStart(8, "0")}`);
  out.u16(text.length).bytes(text, 0, text.length);
}

function writeGuid(out: ByteWriter, n: number): void {
  const [first, second, third] = guidFactors;
  const middle = Math.imul(n, second);
  out.u8(16).i32(Math.imul(n, first));
  out.u16(middle >>> 16).u16(middle);
  const at = out.reserve(8);
  out.buffer.writeUInt16BE(Math.imul(n, third) & 0xffff, at);
  out.buffer.writeUIntBE(n * guidStep, at + 2, 6);
}
