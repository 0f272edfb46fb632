"""Runs one peer: peers.py FUNCTION JOB, where JOB is the JSON of a Job in contestants.ts."""

import json
import os
import queue
import resource
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from types import SimpleNamespace

job = SimpleNamespace(**{"tls": False, **json.loads(sys.argv[2])})
address = f"sa:stand-in@127.0.0.1:{job.port}"
url = f"mssql://{address}/{job.database}" + ("?encrypt=true&trust_server_certificate=true" if job.tls else "")
queries = [f"SELECT * FROM dbo.{job.table} WHERE {condition}" for condition in job.ranges]
batch_rows = 65_536


def in_parallel(work):
    with ThreadPoolExecutor(len(queries)) as threads:
        list(threads.map(work, range(len(queries)), queries))


def write_parquet(part, batches):
    import pyarrow.parquet as pq

    with pq.ParquetWriter(f"{job.out}/{part}.parquet", batches.schema, use_dictionary=False) as writer:
        for batch in batches:
            writer.write_batch(batch)


def connectorx_stream(query):
    import connectorx

    return connectorx.read_sql(url, query, return_type="arrow_stream", batch_size=batch_rows)


def connectorx_pyarrow():
    in_parallel(lambda part, query: write_parquet(part, connectorx_stream(query)))


def write_delta(batches):
    import pyarrow as pa
    from deltalake import write_deltalake

    # Delta has no time of day.
    fields = [field.with_type(pa.string()) if pa.types.is_time(field.type) else field for field in batches.schema]
    write_deltalake(job.out, batches.cast(pa.schema(fields)))


def connectorx_delta():
    write_delta(connectorx_stream(queries))


def mssql_python_stream(query):
    import mssql_python

    settings = f"Server=127.0.0.1,{job.port};Database={job.database};UID=sa;PWD=stand-in;TrustServerCertificate=yes"
    packet_size = {mssql_python.SQL_ATTR_PACKET_SIZE: 16_383 if job.tls else 32_767}
    connection = mssql_python.connect(f"{settings};Encrypt={'yes' if job.tls else 'no'}", attrs_before=packet_size)
    return connection, connection.cursor().execute(query).arrow_reader(8192)


def mssql_python():
    def copy(part, query):
        _connection, batches = mssql_python_stream(query)
        write_parquet(part, batches)

    in_parallel(copy)


def mssql_python_delta():
    """One range on each core, into one commit."""
    import pyarrow as pa

    streams = [mssql_python_stream(query) for query in queries]
    arrived = queue.Queue(8 * len(streams))

    def read(batches):
        try:
            for batch in batches:
                arrived.put(batch)
        finally:
            arrived.put(None)

    def interleaved():
        for _ in streams:
            yield from iter(arrived.get, None)

    with ThreadPoolExecutor(len(streams)) as threads:
        reads = threads.map(read, [batches for _, batches in streams])
        write_delta(pa.RecordBatchReader.from_batches(streams[0][1].schema, interleaved()))
        list(reads)


def merge_target():
    """The table at its best for a merge: in key order, and in files of about a million rows, as Tidemark's is."""
    import pyarrow as pa
    from deltalake import write_deltalake

    _connection, batches = mssql_python_stream(f"SELECT * FROM dbo.{job.table} ORDER BY 1")
    write_deltalake(job.out, pa.RecordBatchReader.from_batches(batches.schema, batches), target_file_size=28_000_000)


def read_changes():
    import connectorx

    key, *others = [name for name, _ in job.columns]
    return connectorx.read_sql(
        url,
        f"""SELECT c.{key}, {", ".join(f"r.{name}" for name in others)}, c.SYS_CHANGE_OPERATION AS op
        FROM CHANGETABLE(CHANGES dbo.{job.table}, {job.version}) AS c
        LEFT JOIN dbo.{job.table} AS r ON r.{key} = c.{key}""",
        return_type="arrow",
    )


def delta_merge():
    from deltalake import DeltaTable

    key, changes = job.columns[0][0], read_changes()
    # Without streaming, delta-rs takes the bounds of the changed keys and skips the files outside them.
    merge = DeltaTable(job.out).merge(changes, f"t.{key} = s.{key}", "s", "t", streamed_exec=False)
    merge.when_matched_delete("s.op = 'D'").when_matched_update_all(except_cols=["op"])
    merge.when_not_matched_insert_all("s.op != 'D'", except_cols=["op"]).execute()


def with_period(rows, now):
    import pyarrow as pa

    moment = pa.timestamp("us", "UTC")
    rows = rows.append_column("_valid_from", pa.repeat(pa.scalar(now, moment), len(rows)))
    return rows.append_column("_valid_to", pa.nulls(len(rows), moment)).append_column("_is_current", pa.repeat(True, len(rows)))


def history_target():
    """As merge_target, with every row as its first version."""
    import pyarrow as pa
    from deltalake import write_deltalake

    now = datetime.now(timezone.utc)
    _connection, batches = mssql_python_stream(f"SELECT * FROM dbo.{job.table} ORDER BY 1")
    schema = with_period(batches.schema.empty_table(), now).schema
    versions = pa.RecordBatchReader.from_batches(schema, (with_period(batch, now) for batch in batches))
    write_deltalake(job.out, versions, target_file_size=28_000_000)


def history_merge():
    """The usual single MERGE: each change comes once under its key, to close a version, and once under none, to add one.

    It takes every update for a real change, which spares it the comparison with the old row."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from deltalake import DeltaTable

    key, changes = job.columns[0][0], with_period(read_changes(), datetime.now(timezone.utc))
    added = changes.filter(pc.field("op") != "D")
    closing = changes.append_column("merge_key", changes[key])
    staged = pa.concat_tables([closing, added.append_column("merge_key", pa.nulls(len(added), changes[key].type))])
    merge = DeltaTable(job.out).merge(staged, f"t.{key} = s.merge_key AND t._is_current", "s", "t", streamed_exec=False)
    merge.when_matched_update({"_valid_to": "s._valid_from", "_is_current": "false"})
    merge.when_not_matched_insert_all("s.merge_key IS NULL", except_cols=["op", "merge_key"]).execute()


def dlt():
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", SCHEMA__NAMING="direct")
    import dlt

    # Arrow batches from ConnectorX are its fastest source: they go to Parquet without being normalised.
    def batches(query):
        yield from connectorx_stream(query)

    parts = [
        dlt.resource(batches(query), name=f"part{part}", table_name=job.table, parallelized=True)
        for part, query in enumerate(queries)
    ]
    destination = dlt.destinations.filesystem(job.out)
    dlt.pipeline("bench", pipelines_dir="dlt", destination=destination).run(parts, loader_file_format="parquet")


def rivet():
    # It refuses money that a double cannot hold, and says to select it as text.
    selected = ", ".join(f"CONVERT(nvarchar(40), {name}, 2) AS {name}" if type == "money" else name for name, type in job.columns)
    source = {
        "type": "mssql",
        "url": f"sqlserver://{address}/{job.database}",
        "tls": {"mode": "require", "accept_invalid_certs": True} if job.tls else {"mode": "disable"},
        "tuning": {"profile": "fast"},
    }
    output = {"format": "parquet", "compression": "snappy", "destination": {"type": "local", "path": job.out}}
    decimals = {name: type for name, type in job.columns if type.startswith("decimal")}
    exports = [
        {"name": f"part{part}", "query": query.replace("*", selected), "mode": "full", "columns": decimals, **output}
        for part, query in enumerate(queries)
    ]
    with open("rivet.yaml", "w") as file:
        json.dump({"source": source, "exports": exports}, file)
    run(os.path.join(os.path.dirname(sys.executable), "rivet"), "run", "-c", "rivet.yaml", "--parallel-exports")


def sling():
    packages = sysconfig.get_path("platlib")
    source = f"sqlserver://{address}?database={job.database}&encrypt=disable&packet+size=32767"
    # Its other Parquet writer downloads DuckDB and an extension when it first runs.
    os.environ.update(SLING_DISABLE_TELEMETRY="true", SLING_DUCKDB_COMPUTE="false")

    def copy(part, query):
        target = ["--tgt-object", f"file://{job.out}/{part}.parquet", "--tgt-options", '{"compression": "snappy"}']
        run(f"{packages}/sling_linux_amd64/bin/sling-linux-amd64", "run", "--src-conn", source, "--src-stream", query, *target)

    in_parallel(copy)


def run(*command):
    if subprocess.run(command).returncode != 0:
        sys.exit(1)


globals()[sys.argv[1]]()
usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
peak = max(usage.ru_maxrss for usage in usages) * 1024
os.write(3, json.dumps({"cpuSeconds": sum(u.ru_utime + u.ru_stime for u in usages), "peakBytes": peak}).encode())
