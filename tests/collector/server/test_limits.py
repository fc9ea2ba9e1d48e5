"""Requests that are small on the wire and huge once read."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.decoding import decode_request
from obagent_collector.receivers import splitting
from obagent_semconv import json_text
from tests.collector.server.traffic import JSON, PROTOBUF, new_id, run_document, spans_in, stored
from tests.support import wire
from tests.support.scenarios import everything
from tests.support.spans import request_of

MIB = 2**20


def post(server, body, headers=PROTOBUF, path="/v1/traces"):
    return server.request("POST", path, body=body, headers=headers)


def spans(trace_id, count):
    return b"".join(wire.span(trace_id, number + 1) for number in range(count))


@pytest.mark.parametrize("part_bytes", [2, 3000, 50_000])
def test_the_parts_of_a_request_hold_its_spans_unchanged(monkeypatch, part_bytes):
    monkeypatch.setattr(splitting, "PART_BYTES", part_bytes)
    body = request_of([span for trace in everything() for span in trace.spans]).SerializeToString()
    # A resource after its spans, and fields of each wire type that a later OTLP might add.
    unknown = b"\x78\x80\x01" + b"\x79" + bytes(8) + b"\x7d" + bytes(4)
    body += unknown + wire.request(spans(new_id(), 90) + unknown, wire.pair(b"k", b"v"))
    parts, rejections = splitting.split(body, ExportTraceServiceRequest.DESCRIPTOR)

    def read(*bodies):
        requests = map(ExportTraceServiceRequest.FromString, bodies)
        return [span for request in requests for span in decode_request(request).spans]

    assert len(parts) > 1 and not rejections
    assert read(*parts) == read(body)


@pytest.mark.slow
def test_over_a_hundred_thousand_small_spans_are_stored(server):
    traces = [new_id() for _ in range(101)]
    assert post(server, wire.request(b"".join(spans(each, 1000) for each in traces))).data == b""
    assert stored(server, *traces) == 101_000


def test_a_large_request_with_a_fault_at_its_end_stores_nothing(server):
    large = wire.span(trace_id := new_id(), 1, wire.attribute(b"k", b"x" * 20 * MIB))
    not_text = wire.span(trace_id, 2, wire.attribute(b"k", b"\xff"))
    for body in (wire.request(large + not_text), wire.request(large) + b"\x0a\x7f"):
        assert post(server, body).status == 400
    assert stored(server, trace_id) == 0


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        pytest.param(lambda: b"\x4a\0" * 10**7, "over 500,000 attributes", id="attributes"),
        pytest.param(lambda: b"\x5a\0" * 500_001, "over 500,000 attributes", id="events"),
        pytest.param(
            lambda: wire.field(9, wire.field(2, wire.field(5, b"\x0a\0" * 500_000))),
            "over 500,000 attributes",
            id="items",
        ),
        pytest.param(
            lambda: wire.attribute(b"k", b"\x01" * 11 * MIB), "64 MiB as JSON", id="escapes"
        ),
    ],
)
def test_a_span_past_a_limit_is_rejected_alone(server, rest, reason):
    trace_id = new_id()
    reply = server.send(wire.request(spans(trace_id, 2) + wire.span(trace_id, 3, rest())))
    assert reply.partial_success.rejected_spans == 1
    assert reason in reply.partial_success.error_message
    assert stored(server, trace_id) == 2


@pytest.mark.parametrize("size", [300_000, 3 * MIB])
def test_a_huge_resource_costs_its_own_spans(server, size):
    lost, kept = new_id(), new_id()
    body = wire.request(spans(lost, 2000), wire.pair(b"k", b"x" * size))
    reply = server.send(body + wire.request(spans(kept, 1))).partial_success
    assert (reply.rejected_spans, "256 KiB" in reply.error_message) == (2000, True)
    assert (stored(server, lost), stored(server, kept)) == (0, 1)


def test_a_resource_counts_once_for_each_span(server):
    body = wire.request(spans(trace_id := new_id(), 5000), wire.pair(b"k", b"x" * 250_000))
    answer = post(server, body)
    assert (answer.status, b"counted for each span" in answer.data) == (413, True)
    assert stored(server, trace_id) == 0


@pytest.mark.parametrize("path", ["/v1/traces", "/api/import"])
def test_json_of_too_many_values_is_refused_and_text_with_many_commas_is_not(server, path):
    answer = post(server, b'{"x":[' + b"{}," * 2_000_000 + b"{}]}", JSON, path)
    assert (answer.status, b"2,000,000 JSON values" in answer.data) == (413, True)
    document = run_document(trace_id := new_id(), steps=0)
    wordy = {"key": "k", "value": {"stringValue": '\\",{' * 1_100_000}}
    spans_in(document)[0]["attributes"].append(wordy)
    assert post(server, json.dumps(document), JSON, path).status == 200
    assert stored(server, trace_id) == 1


def test_json_in_an_attribute_is_not_parsed_past_a_million_values():
    with pytest.raises(ValueError, match="1,000,000 values"):
        json_text.loads("[" + "{}," * 1_000_000 + "{}]")


TEXTS = st.text('"\\,[{x', max_size=6)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(TEXTS | st.dictionaries(TEXTS, TEXTS, min_size=1), min_size=1))
def test_values_are_counted_whatever_the_strings_hold(items):
    count = len(items) + sum(len(item) for item in items if isinstance(item, dict))
    document = json.dumps(items).encode()
    assert json_text.holds_more_values(document, count - 1)
    assert not json_text.holds_more_values(document, count)
