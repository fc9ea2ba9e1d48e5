"""Small runs to send, and ways to send them."""

import json
import secrets
import socket
import time
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from obagent_semconv import trace_files

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
TRACE_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"


def new_id():
    return secrets.token_hex(16)


def run_document(trace_id, *, steps=1, start_ns=None, output="北京 ☀", **root_attributes):
    """A root module and its steps, in OTLP/JSON. Span ids count from 1."""
    start_ns = start_ns or time.time_ns()

    def span(number, attributes):
        attributes = {"obagent.run_id": trace_id, "obagent.output": output} | attributes
        return {
            "traceId": trace_id,
            "spanId": f"abc{number:013x}",
            "parentSpanId": f"abc{1:013x}" if number > 1 else "",
            "name": f"step {number}",
            "startTimeUnixNano": str(start_ns + number),
            "endTimeUnixNano": str(start_ns + 1_000_000),
            "attributes": [
                {"key": key, "value": {"stringValue": str(value)}}
                for key, value in attributes.items()
            ],
        }

    root = {"obagent.module_key": "test.root", "obagent.run_root": "true"} | root_attributes
    step = {"obagent.module_key": "test.step", "obagent.caller": f"abc{1:013x}"}
    spans = [span(1, root), *(span(n + 2, step | {"obagent.seq": n}) for n in range(steps))]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def spans_in(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


def as_protobuf(document):
    return trace_files.loads(json.dumps(document).encode()).request.SerializeToString()


def run_bytes(trace_id, **details):
    return as_protobuf(run_document(trace_id, **details))


def send_grpc(server, body, *, service=TRACE_SERVICE, key="", **details):
    """Raises grpc.RpcError for a refusal."""
    metadata = [("authorization", f"Bearer {key}")] if key else []
    with grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        reply = channel.unary_unary(f"/{service}/Export")(body, 120, metadata, **details)
    return ExportTraceServiceResponse.FromString(reply)


def begin_upload(server, length):
    """A connection on which the headers of an export have been sent, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)
    connection.sendall(
        b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/x-protobuf\r\nContent-Length: %d\r\n\r\n" % length
    )
    return connection


def stored(server, *trace_ids):
    """How many spans of these traces the server shows."""
    query = f"SELECT count() AS n FROM otel_traces WHERE TraceId IN {list(trace_ids)}"
    return server.sql(query)[0]["n"]
