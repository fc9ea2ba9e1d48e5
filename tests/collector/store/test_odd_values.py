"""Whatever a span holds, it is stored, given back as it came, and costs its neighbours nothing."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from obagent_collector.decoding import MAX_NESTING, MAX_VALUE_BYTES, decode_request
from obagent_collector.encoding import encode_request, key_values
from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_semconv import attributes as oa
from obagent_semconv import dialects, otel
from tests.support.spans import Trace, message
from tests.support.stores import deliver, pick, rows_of

YEAR_S = 365 * 86400

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"k": value}
    return value


def serialized(request):
    return request.SerializeToString(deterministic=True)


@pytest.mark.slow
@settings(max_examples=4)
@given(st.lists(st.dictionaries(st.text(max_size=4), values, max_size=3), min_size=25, max_size=25))
def test_any_attributes_are_exported_as_they_were_received(store, many):
    trace = Trace()
    for attributes in many:
        trace.span("any").proto.attributes.extend(key_values(attributes))
    store.write(trace.decoded())
    assert serialized(encode_request(store.trace(trace.id))) == serialized(trace.request())


def test_every_field_of_a_span_and_its_origin_is_exported_as_received(store):
    trace = Trace(resource={"bytes": b"\xff", "service.name": "\0"})
    exact = {"one": 1.0, "zero": -0.0, "tiny": 5e-324, "big": 2**63 - 1, "text": '"\\u0000\0'}
    usual = trace.span("\0", attributes=exact | {"deep": nested(MAX_NESTING)}, error="e").proto
    usual.trace_state, usual.flags, usual.kind, usual.end_time_unix_nano = "a=b", 769, 99, 2**64 - 1
    usual.links.add(trace_id=b"\1" * 16, span_id=b"\2" * 8, flags=1, attributes=key_values(exact))
    usual.events.add(time_unix_nano=2**64 - 1, attributes=key_values({"d": nested(MAX_NESTING)}))
    trace.span("dropped").proto.dropped_events_count = 3
    trace.span("repeated key", attributes={"k": 1}).proto.attributes.extend(key_values({"k": 2}))
    trace.span("zero parent", "00" * 8)
    trace.span("from a later OTLP").proto.MergeFromString(b"\xf8\x7f\x01")
    request = trace.request()
    request.resource_spans[0].schema_url = "resource-schema"
    scope = request.resource_spans[0].scope_spans[0]
    scope.schema_url, scope.scope.version = "scope-schema", "1"
    scope.scope.attributes.extend(key_values({"nan": math.nan}))
    store.write(decode_request(request).spans)
    stored = store.trace(trace.id)
    assert serialized(encode_request(stored)) == serialized(request)
    assert type(request).FromString(serialized(request))
    assert [bool(span.original) for span in stored] == [False, True, True, True, True]
    assert len(store.query(f"SELECT * FROM otel_traces WHERE TraceId = '{trace.id}'")) == 5


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda span: setattr(span, "trace_id", b"\1" * 24), "trace id has 24 bytes"),
        (lambda span: setattr(span, "trace_id", bytes(16)), "trace id is all zeros"),
        (lambda span: setattr(span, "span_id", b""), "span id has 0 bytes"),
        (lambda span: setattr(span, "parent_span_id", b"\1"), "parent span id has 1 bytes"),
        (
            lambda span: span.attributes.extend(key_values({"deep": nested(MAX_NESTING + 1)})),
            "'deep' nests deeper than 30",
        ),
        (
            lambda span: span.events.add(
                attributes=key_values({"big": "北" * (MAX_VALUE_BYTES // 2)})
            ),
            "'big' is larger than 32 MiB",
        ),
    ],
)
def test_a_bad_span_is_refused_alone_with_its_reason(spoil, reason):
    trace = Trace()
    trace.span("before")
    spoil(trace.span("bad").proto)
    trace.span("after")
    spans, rejections = decode_request(trace.request())
    assert [span.name for span in spans] == ["before", "after"]
    assert len(rejections) == 1
    assert reason in rejections[0]


def test_a_bad_resource_refuses_only_its_own_spans():
    trace = Trace()
    trace.span("bad", resource={"deep": nested(MAX_NESTING + 1)})
    trace.span("good")
    spans, [reason] = decode_request(trace.request())
    assert [span.name for span in spans] == ["good"]
    assert "resource" in reason


def test_a_value_just_under_the_limit_is_stored_whole(store):
    trace = Trace()
    trace.root(output="x" * (MAX_VALUE_BYTES - 16))
    store.write(trace.decoded())
    sql = f"SELECT length(output) AS n FROM oa_module_inst WHERE trace_id = '{trace.id}'"
    assert store.query(sql) == [{"n": MAX_VALUE_BYTES - 14}]


def test_a_bad_value_costs_that_field_and_is_named(store):
    trace = Trace()
    bad = {"kind": "robot", "slots": "{oops", "structure": "[" * 500 + "]" * 500, "titel": "x"}
    trace.module("a.m", trace.root(), ok="true", output="plain", withheld=True, **bad)
    trace.span("orphan marker", pending=True, module_key="a.never")
    deliver(store, trace.decoded())
    _, module = rows_of(store, "oa_module_inst", trace)
    assert pick([module], "kind", "slots", "fingerprint", "ok", "output", "withheld") == [
        ("workflow", "", "", True, '"plain"', True)
    ]
    assert [problem.split()[0] for problem in module["problems"]] == [f"obagent.{k}" for k in bad]


def test_only_a_nul_or_a_lone_surrogate_itself_is_replaced(store):
    trace = Trace()
    text = "a\0b\ud800c \\u0000"
    root = trace.root(objective=text, output={text: 1}, title="x\0y", error="e\0f")
    trace.llm(root, messages=[message("user", text)])
    trace.placed("note", root, note="\\u0000\0")
    store.write(trace.decoded())
    clean = "a\ufffdb\ufffdc \\u0000"
    [module] = rows_of(store, "oa_module_inst", trace)
    assert json.loads(module["output"]) == {clean: 1}
    assert pick([module], "title", "error") == [("x\ufffdy", "e\ufffdf")]
    assert pick(rows_of(store, "oa_run", trace), "objective") == [clean]
    [said] = rows_of(store, "oa_message", trace, "position")
    assert json.loads(said["message"]) == message("user", clean)
    assert rows_of(store, "oa_flow_node", trace)[1]["output"] == "\\u0000\ufffd"


def test_numbers_keep_their_digits_in_strict_json(store):
    trace = Trace()
    numbers = [2**53 + 1, 2**64 - 1, 10**30, math.nan, -math.inf]
    root = trace.root(output=numbers, slots={"deep": nested(100), "n": 10**30})
    trace.module("a.m", root, {"obagent.output": {"structured": math.inf}})
    store.write(trace.decoded())
    first, second = rows_of(store, "oa_module_inst", trace)
    assert first["output"] == f'[{2**53 + 1},{2**64 - 1},{10**30},"NaN","-Infinity"]'
    assert json.loads(first["slots"])[0]["value"] == nested(100)
    assert second["output"] == '{"structured":"Infinity"}'


def test_escaped_chinese_is_stored_as_typed_and_found_by_two_characters(store):
    trace = Trace()
    root = trace.root(objective="北京今天")
    assert "\\u5317" in root.attributes["obagent.slots"]
    trace.llm(root, messages=[message("user", "在北京🌤️")])
    trace.tool("t", root, result="去北京")
    trace.tool("t", root, result="北方的京城")
    store.write(trace.decoded())
    found = ["北京" in text for text in pick(rows_of(store, "oa_text", trace), "text")]
    assert found == [True, True, True, False]


def test_times_spread_over_years_are_stored_and_absurd_ones_share_a_partition(empty_store):
    trace = Trace(start_ns=0)
    root = trace.root(start=0, end=0)
    for step in range(16):
        trace.module("a.m", root, start=step * 5 * YEAR_S)
    trace.module("a.m", root, start=500 * YEAR_S, end=1)
    empty_store.write(trace.decoded())
    days = pick(empty_store.query("SELECT day FROM spans ORDER BY day"), "day")
    # Those from 2020 on have a day of their own.
    assert (days[0].year, days[-1].year, days.count(days[0])) == (1970, 2044, 13)
    deliver(empty_store, trace.decoded())
    durations = pick(rows_of(empty_store, "oa_flow_node", trace), "duration_ms")
    assert durations == [1000] * 16 + [0]
    assert len(rows_of(empty_store, "oa_run_index", trace)) == 1


def test_a_dialect_that_fails_costs_only_its_span(store, monkeypatch, caplog):
    real = dialects.read
    monkeypatch.setattr(dialects, "read", lambda span: 1 / 0 if span.name == "odd" else real(span))
    trace = Trace()
    trace.span("odd", trace.span("m", module_key="a.m"))
    deliver(store, trace.decoded())
    [span] = rows_of(store, "oa_context", trace)
    assert "could not be read" in span["problems"][0]
    assert "ZeroDivisionError" in caplog.text


NAMES = [*oa.FORMATS, *(name for name in vars(otel).values() if str(name).startswith("gen_ai."))]
json_values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "text", "tool_call", "system", "0-2"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["role", "parts", "type", "id", "content", "key", "name", "0"]), inner
        )
    ),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    st.sampled_from([None, "chat", "execute_tool", "invoke_agent"]),
    st.dictionaries(st.sampled_from(NAMES), values | json_values.map(json.dumps), max_size=6),
)
def test_no_value_of_a_known_attribute_makes_a_span_unreadable(operation, attributes):
    trace = Trace()
    trace.span("any", attributes={otel.OPERATION: operation} | attributes)
    projected = [Projector(Prices()).project(span) for span in trace.decoded()]
    for row in SettledTrace(projected).rows(with_unchanged=True).steps:
        assert "could not be read;" not in "".join(row.get("problems", ()))
