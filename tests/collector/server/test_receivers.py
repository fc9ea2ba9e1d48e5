import gzip
import json
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as stock_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as stock_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.bench.processes import peak_resident_mib
from tests.collector.server.traffic import (
    JSON,
    PROTOBUF,
    as_protobuf,
    begin_upload,
    new_id,
    run_bytes,
    run_document,
    send_grpc,
    spans_in,
    stored,
)
from tests.support.waiting import wait_for

MIB = 1024 * 1024


def post(server, body, headers, path="/v1/traces"):
    return server.request("POST", path, body=body, headers=headers)


def test_json_and_protobuf_give_the_same_rows(server):
    as_json, as_binary, start_ns = new_id(), new_id(), time.time_ns()
    document = run_document(as_json, start_ns=start_ns) | {"fromTheFuture": [1]}
    for span in spans_in(document):
        span.update({name: span[name].upper() for name in ("traceId", "spanId", "parentSpanId")})
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    answer = post(server, json.dumps(document), headers)
    assert (answer.status, answer.json()) == (200, {})
    server.send(run_bytes(as_binary, start_ns=start_ns))

    def rows(view, trace_id):
        query = f"SELECT * EXCEPT (run_id, trace_id) FROM {view} WHERE trace_id = '{trace_id}'"
        return server.sql(query + " ORDER BY inst_id")

    assert [row["inst_id"][-4:] for row in rows("oa_module_inst", as_json)] == ["0001", "0002"]
    for view in ("oa_module_inst", "oa_flow_node"):
        assert rows(view, as_json) == rows(view, as_binary)


def two_members(body):
    return gzip.compress(body[:10]) + gzip.compress(body[10:])


@pytest.mark.parametrize(
    ("media_type", "encoding", "compress", "chunked"),
    [
        (PROTOBUF, "gzip", gzip.compress, False),
        (PROTOBUF, "deflate", zlib.compress, True),
        (PROTOBUF, "identity", bytes, True),
        (JSON, "GZIP", two_members, True),
        (JSON, "deflate", zlib.compress, False),
    ],
)
def test_bodies_are_expanded_and_answered_in_kind(server, media_type, encoding, compress, chunked):
    document = run_document(trace_id := new_id(), output="a" * MIB)
    body = compress(json.dumps(document).encode() if media_type is JSON else as_protobuf(document))
    sent = iter([body[:7], body[7:-3], body[-3:]]) if chunked else body
    answer = post(server, sent, media_type | {"Content-Encoding": encoding})
    assert (answer.status, answer.headers["Content-Type"]) == (200, media_type["Content-Type"])
    assert answer.data == (b"{}" if media_type is JSON else b"")
    assert stored(server, trace_id) == 2


@pytest.mark.parametrize(
    "path", ["/api/public/otel/v1/traces", "/otel/v1/traces", "/api/v1/otel/v1/traces"]
)
def test_takes_spans_where_other_products_exporters_post_them(server, path):
    assert post(server, run_bytes(trace_id := new_id()), PROTOBUF, path).status == 200
    assert stored(server, trace_id) == 2


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_stock_exporters_deliver(server, transport):
    if transport == "http":
        exporter = stock_http.OTLPSpanExporter(f"{server.otlp_http_url}/v1/traces", timeout=60)
    else:
        exporter = stock_grpc.OTLPSpanExporter(
            server.grpc_address, insecure=True, timeout=60, compression=grpc.Compression.Gzip
        )
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("plain").start_span("work", attributes={"obagent.module_key": "k"})
    span.end()
    provider.shutdown()
    trace_id = f"{span.get_span_context().trace_id:032x}"
    assert stored(server, trace_id) == 1
    # The span names no run, so only settling can give it one.
    wait_for(lambda: server.sql(f"SELECT 1 FROM oa_run WHERE run_id = '{trace_id}'"))


def test_an_empty_request_succeeds(server):
    assert server.send(b"") == send_grpc(server, b"") == ExportTraceServiceResponse()
    assert server.send({}) == {}


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b"\x0a\xff\xff", PROTOBUF, 400, "not an OTLP trace request"),
        (b"{", JSON, 400, "not JSON"),
        (b"{}", JSON | {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(b"{}")[:-4], JSON | {"Content-Encoding": "gzip"}, 400, "cut short"),
        (b"", PROTOBUF | {"Content-Encoding": "br"}, 415, "gzip, deflate or none"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "application/x-protobuf"),
    ],
    ids=["protobuf", "json", "not-gzip", "cut-gzip", "brotli", "text"],
)
def test_a_malformed_request_gets_a_status_in_its_encoding(server, body, headers, status, message):
    answer = post(server, body, headers)
    is_binary = headers["Content-Type"] == PROTOBUF["Content-Type"]
    text = Status.FromString(answer.data).message if is_binary else answer.json()["message"]
    assert answer.status == status and message in text


def test_malformed_grpc_is_an_invalid_argument(server):
    with pytest.raises(grpc.RpcError) as refusal:
        send_grpc(server, b"\x0a\xff\xff")
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_metrics_are_told_what_we_take(server):
    answer = post(server, b"{}", JSON, f"{server.otlp_http_url}/v1/metrics")
    assert answer.status == 404 and "traces and GenAI logs only" in answer.json()["message"]
    service = "opentelemetry.proto.collector.metrics.v1.MetricsService"
    with pytest.raises(grpc.RpcError, match="traces and GenAI logs only") as refusal:
        send_grpc(server, b"", service=service)
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_good_spans_beside_bad_ones_are_kept(server):
    before = server.metric("obagent_spans_rejected_total")
    document = run_document(trace_id := new_id(), steps=3)
    spans_in(document)[1]["spanId"] = "abcd"
    partial = send_grpc(server, as_protobuf(document)).partial_success
    assert partial.rejected_spans == 1 and "id" in partial.error_message
    spans_in(document)[2]["name"] = ["not", "text"]
    partial = server.send(document)["partialSuccess"]
    assert partial["rejectedSpans"] == "2" and "name must be a string" in partial["errorMessage"]
    assert stored(server, trace_id) == 3
    assert server.metric("obagent_spans_rejected_total") == before + 3


def test_a_bad_value_costs_that_field_only(server):
    answer = server.send(run_document(trace_id := new_id(), steps=0, **{"obagent.ok": "perhaps"}))
    [row] = server.sql(
        f"SELECT ok, output, problems FROM oa_module_inst WHERE run_id = '{trace_id}'"
    )
    assert (answer, row["ok"], json.loads(row["output"])) == ({}, None, "北京 ☀")
    assert "obagent.ok" in row["problems"][0]


def test_grpc_takes_more_than_its_default_of_4_mib(server):
    send_grpc(server, run_bytes(trace_id := new_id(), steps=0, output="a" * 5 * MIB))
    assert stored(server, trace_id) == 1


@pytest.mark.slow
def test_the_size_limit_holds_after_expansion(server):
    at_limit = b" " * (64 * MIB - 2) + b"{}"
    headers = JSON | {"Content-Encoding": "gzip"}
    assert post(server, gzip.compress(at_limit, 1), headers).status == 200
    answer = post(server, gzip.compress(at_limit + b" ", 1), headers)
    assert answer.status == 413 and "64 MiB" in answer.json()["message"]
    with pytest.raises(grpc.RpcError) as refusal:
        send_grpc(server, at_limit + b" ", compression=grpc.Compression.Gzip)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    wait_for(lambda: server.metric("obagent_queue_bytes") == 0)


@pytest.mark.parametrize("spans", [1_000_001, 30_000_000])
def test_too_many_spans_are_refused_however_small(server, spans):
    body = b"\x12\x00" * spans
    for tag in (b"\x12", b"\x0a"):
        size = bytes((len(body) >> shift) & 0x7F | 0x80 for shift in (0, 7, 14))
        body = tag + size + bytes([len(body) >> 21]) + body
    before_mib = peak_resident_mib(server.process)
    answer = post(server, body, {"Content-Type": "application/x-protobuf"})
    assert (answer.status, b"1,000,000 spans" in answer.data) == (413, True)
    assert peak_resident_mib(server.process) - before_mib < 500


def test_a_declared_length_past_the_limit_is_refused_before_the_body(server):
    with begin_upload(server, 64 * MIB + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_full_queue_says_retry_and_empties_when_senders_hang_up(server):
    body = run_bytes(trace_id := new_id(), output="a" * MIB)
    with begin_upload(server, 64 * MIB) as first, begin_upload(server, 64 * MIB) as second:
        for connection in (first, second):
            connection.sendall(bytes(64 * MIB - MIB // 2))
        wait_for(lambda: server.metric("obagent_queue_bytes") >= 127 * MIB)
        answer = post(server, body, PROTOBUF)
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        with pytest.raises(grpc.RpcError) as refusal:
            send_grpc(server, body)
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    trailers = dict(refusal.value.trailing_metadata())
    [detail] = Status.FromString(trailers["grpc-status-details-bin"]).details
    assert detail.type_url.endswith("RetryInfo")
    assert detail.value == trailers["google.rpc.retryinfo-bin"]
    assert server.metric('obagent_requests_refused_total{reason="overloaded"}') == 2
    wait_for(lambda: server.metric("obagent_queue_bytes") == 0)
    server.send(body)
    assert stored(server, trace_id) == 2


@pytest.mark.slow
def test_many_small_senders_share_writes_while_others_read(server):
    trace_ids = [new_id() for _ in range(400)]
    writes_before = server.metric("obagent_write_seconds_count")

    def send(number):
        body = run_bytes(trace_ids[number])
        if number % 4:
            server.send(body)
        else:
            send_grpc(server, body)
        if number % 50 == 0:
            assert server.get_json(f"/api/runs/{trace_ids[number]}/flat")

    with ThreadPoolExecutor(100) as senders:
        list(senders.map(send, range(400)))
    assert stored(server, *trace_ids) == 800
    assert server.metric("obagent_write_seconds_count") - writes_before <= 100


def test_one_batch_may_span_years(server):
    # By default ClickHouse refuses an insert into over 100 partitions.
    trace_ids, week_ns = [new_id() for _ in range(102)], 7 * 86400 * 10**9
    # Joined protobuf messages are one message.
    server.send(
        b"".join(
            run_bytes(trace_id, steps=0, start_ns=time.time_ns() - weeks * week_ns)
            for weeks, trace_id in enumerate(trace_ids)
        )
    )
    assert stored(server, *trace_ids) == len(trace_ids)


def test_the_otlp_port_serves_no_console(server):
    assert server.get_json(f"{server.otlp_http_url}/healthz") == {"status": "ok"}
    answer = server.request("POST", f"{server.otlp_http_url}/api/sql", json={"sql": "SELECT 1"})
    assert answer.status == 404 and "--port" in answer.json()["detail"]
