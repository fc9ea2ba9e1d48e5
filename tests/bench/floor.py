"""The least that storing spans in chDB can cost: parse the protobuf, and insert into one table.

Each line of input names a file of pickled request bodies. The answer is the table's row count.
"""

import pickle
import sys
from pathlib import Path

import clickhouse_connect
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ROWS_AN_INSERT = 5000


def rows_of(body):
    for resource_spans in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                yield (
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    {
                        pair.key: pair.value.string_value or str(pair.value.int_value)
                        for pair in span.attributes
                    },
                )


client = clickhouse_connect.get_client(interface="chdb", path=sys.argv[1])
client.command("CREATE DATABASE floor")
client.command(
    "CREATE TABLE floor.spans (trace_id String, span_id String, parent_id String, name String, "
    "start_ns UInt64, end_ns UInt64, attributes Map(String, String)) "
    "ENGINE = MergeTree ORDER BY (trace_id, span_id)"
)
for line in sys.stdin:
    rows = []
    for body in pickle.loads(Path(line.strip()).read_bytes()):
        rows.extend(rows_of(body))
        if len(rows) >= ROWS_AN_INSERT:
            client.insert("floor.spans", rows)
            rows = []
    if rows:
        client.insert("floor.spans", rows)
    print(client.command("SELECT count() FROM floor.spans"), flush=True)
