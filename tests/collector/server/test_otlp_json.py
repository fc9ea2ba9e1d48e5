import base64
import json

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from obagent_semconv import otlp_json, trace_files

text = st.text(max_size=8)
ids = st.binary(min_size=8, max_size=16)
times = st.integers(0, 2**64 - 1)
values = st.recursive(
    st.one_of(
        st.just({}),
        st.fixed_dictionaries({"string_value": text}),
        st.fixed_dictionaries({"bool_value": st.booleans()}),
        st.fixed_dictionaries({"int_value": st.integers(-(2**63), 2**63 - 1)}),
        st.fixed_dictionaries({"double_value": st.floats(allow_nan=False)}),
        st.fixed_dictionaries({"bytes_value": st.binary(max_size=8)}),
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2).map(lambda items: {"array_value": {"values": items}}),
        st.lists(st.fixed_dictionaries({"key": text, "value": inner}), max_size=2).map(
            lambda items: {"kvlist_value": {"values": items}}
        ),
    ),
    max_leaves=4,
)


def some(**fields):
    return st.lists(st.fixed_dictionaries({}, optional=fields), min_size=1, max_size=2)


attributes = some(key=text, value=values)
spans = some(
    trace_id=ids,
    span_id=ids,
    parent_span_id=ids,
    name=text,
    kind=st.integers(0, 7),
    flags=st.integers(0, 2**32 - 1),
    start_time_unix_nano=times,
    attributes=attributes,
    events=some(time_unix_nano=times, name=text),
    links=some(trace_id=ids, span_id=ids),
    status=st.fixed_dictionaries({"code": st.integers(0, 2), "message": text}),
)
requests = st.builds(
    lambda spans, resource: ExportTraceServiceRequest(
        resource_spans=[{"resource": {"attributes": resource}, "scope_spans": [{"spans": spans}]}]
    ),
    spans,
    attributes,
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(text, inner, max_size=2),
    max_leaves=4,
)


def by_protobuf(request, **options):
    """protobuf's own JSON, with the one change that OTLP makes to it."""

    def hex_ids(fields):
        return {
            key: base64.b64decode(value).hex() if key.endswith(("Id", "_id")) else value
            for key, value in fields.items()
        }

    return json.loads(json_format.MessageToJson(request, **options), object_hook=hex_ids)


def read(document):
    return trace_files.loads(json.dumps(document).encode())


def with_spans(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def read_span(span):
    request, rejections = read(with_spans(span))
    assert rejections == []
    return request.resource_spans[0].scope_spans[0].spans[0]


@given(requests, st.booleans(), st.booleans())
def test_reads_what_protobuf_writes(request, integer_enums, snake_case):
    document = by_protobuf(
        request, use_integers_for_enums=integer_enums, preserving_proto_field_name=snake_case
    )
    assert read(document) == (request, [])


@given(requests)
def test_writes_what_protobuf_writes_and_reads_it_back(request):
    line = otlp_json.dumps(request)
    assert json.loads(line) == by_protobuf(request, use_integers_for_enums=True)
    assert trace_files.loads(line) == (request, [])


@given(requests, any_json, st.data())
def test_any_value_in_any_place_is_read_rejected_or_refused(request, replacement, data):
    document = by_protobuf(request)
    places = [(document, "resourceSpans")]
    for container, key in places:
        if isinstance(child := container[key], dict | list):
            places += [
                (child, k) for k in (child if isinstance(child, dict) else range(len(child)))
            ]
    container, key = data.draw(st.sampled_from(places))
    container[key] = replacement
    try:
        decoded = read(document)
    except otlp_json.NotOtlp as refusal:
        assert "must be" in str(refusal)
    else:
        wire = decoded.request.SerializeToString()
        assert ExportTraceServiceRequest.FromString(wire).SerializeToString() == wire


@given(requests, st.data())
def test_a_body_cut_anywhere_is_refused(request, data):
    body = otlp_json.dumps(request)
    with pytest.raises(otlp_json.NotOtlp):
        trace_files.loads(body[: data.draw(st.integers(0, len(body) - 1))])


@pytest.mark.parametrize(
    "written", ["1700000000123456789", '"1700000000123456789"', "1.700000000123456789e18"]
)
def test_a_time_keeps_every_digit(written):
    body = json.dumps(with_spans({"startTimeUnixNano": "@"})).replace('"@"', written)
    span = trace_files.loads(body.encode()).request.resource_spans[0].scope_spans[0].spans[0]
    assert span.start_time_unix_nano == 1700000000123456789


def test_half_an_emoji_costs_only_itself():
    assert read_span({"name": "sunny \ud83c", "future": {"x": 1}}).name == "sunny \ufffd"


def test_nan_survives_as_strict_json():
    line = otlp_json.dumps(AnyValue(double_value=float("nan")))
    assert line == b'{"doubleValue":"NaN"}'
    span = read_span({"attributes": [{"key": "k", "value": json.loads(line)}]})
    assert str(span.attributes[0].value.double_value) == "nan"


def nested(depth):
    value = {"stringValue": "core"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return value


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"traceId": "not hex"}, "span.traceId must be hex digits"),
        ({"name": 7}, "span.name must be a string"),
        ({"endTimeUnixNano": "-1"}, "span.endTimeUnixNano must be a whole number from 0"),
        ({"endTimeUnixNano": "1e999999999"}, "must be a whole number from 0"),
        ({"endTimeUnixNano": 1.5}, "must be a whole number"),
        ({"kind": True}, "span.kind must be a whole number"),
        ({"attributes": {"a": 1}}, "span.attributes must be an array"),
        ({"attributes": [{"key": "k", "value": nested(60)}]}, "deeper than 100 levels"),
    ],
)
def test_a_fault_within_a_span_costs_that_span(fault, reason):
    request, rejections = read(with_spans({"name": "before"}, fault, {"name": "after"}))
    kept = request.resource_spans[0].scope_spans[0].spans
    assert [span.name for span in kept] == ["before", "after"]
    assert len(rejections) == 1 and reason in rejections[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"[]", "JSON, but not OTLP"),
        (b'{"resourceSpans": [{"scopeSpans": 3}]}', "resourceSpans.scopeSpans must be an array"),
        (b"\xff\xfe{\x00}\x00", "UTF-8"),
        (b"[" * 100_000, "nests deeper"),
        (b'{"x": ' + b"9" * 100_000 + b"}", "not JSON"),
    ],
    ids=["array", "wrong-type", "utf-16", "deep", "huge-number"],
)
def test_a_fault_outside_the_spans_refuses_the_request(body, message):
    with pytest.raises(otlp_json.NotOtlp, match=message):
        trace_files.loads(body)
