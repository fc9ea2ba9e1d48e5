"""The least that spans can cost in chDB: one table, protobuf parsed and inserted, and one query.

It runs in a process of its own, so that its CPU can be counted, and takes orders on its input.
"""

import pickle
import subprocess
import sys

import clickhouse_connect
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.needs import ROOT

ROWS_AN_INSERT = 5000


class Floor:
    def __init__(self, folder):
        command = [sys.executable, "-m", __spec__.name, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, cwd=ROOT, **pipes)
        self.store([])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def store(self, bodies):
        """In as few inserts as there can be. Gives the number of spans."""
        return self._ask("store", bodies)

    def read(self, trace_id):
        """Gives the number of its rows."""
        return self._ask("read", trace_id)

    def _ask(self, *order):
        pickle.dump(order, self.process.stdin)
        self.process.stdin.flush()
        return int(self.process.stdout.readline())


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


def store(client, bodies):
    rows, count = [], 0
    for place, body in enumerate(bodies, 1):
        rows.extend(rows_of(body))
        if len(rows) >= ROWS_AN_INSERT or place == len(bodies):
            client.insert("floor.spans", rows)
            rows, count = [], count + len(rows)
    return count


def read(client, trace_id):
    sql = "SELECT * FROM floor.spans WHERE trace_id = {id:String}"
    return len(client.query(sql, {"id": trace_id}).result_rows)


def serve(folder):
    client = clickhouse_connect.get_client(interface="chdb", path=folder)
    client.command("CREATE DATABASE IF NOT EXISTS floor")
    client.command(
        "CREATE TABLE IF NOT EXISTS floor.spans (trace_id String, span_id String, "
        "parent_id String, name String, start_ns UInt64, end_ns UInt64, "
        "attributes Map(String, String)) ENGINE = MergeTree ORDER BY (trace_id, span_id)"
    )
    while True:
        order, argument = pickle.load(sys.stdin.buffer)
        print({"store": store, "read": read}[order](client, argument), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
