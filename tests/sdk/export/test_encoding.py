import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from obagent_otel import flush
from obagent_otel._export.batches import Limits, halve, join, make_batches
from obagent_otel._integrations.otel.host_spans import span_data
from obagent_otel._spans import SpanData
from obagent_otel.exporter import stats
from tests.support.otlp_endpoint import Request, attributes

ROOMY = Limits(512, 1 << 20, 1 << 20)
RESOURCE, SCOPE = Resource({}), InstrumentationScope("test")

words = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=200)
scalars = (
    words | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
) | st.binary()
keys = words.filter(bool)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


def span(name="span", scope=SCOPE, **held):
    return SpanData("ab" * 16, "cd" * 8, "", name, 1, 2, held, RESOURCE, scope)


def decoded(*spans, limits=ROOMY):
    return Request("", {}, join(make_batches(spans, limits)).body).spans


@given(words, st.dictionaries(keys, values, max_size=5), st.sampled_from(trace.SpanKind))
def test_a_span_is_the_message_that_the_stock_encoder_makes(name, held, kind):
    provider = TracerProvider(
        resource=Resource({"a": 1}, "https://resource.test"),
        span_limits=SpanLimits(max_span_attributes=4, max_events=1),
        shutdown_on_exit=False,
    )
    tracer = provider.get_tracer("scope", "1.0", "https://scope.test", {"b": True})
    state = trace.TraceState([("vendor", "x")])
    remote = trace.SpanContext(1, 2, True, trace.TraceFlags(1), state)
    parent = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    made = tracer.start_span(name, parent, kind, held, [trace.Link(remote, held)])
    made.add_event("pushed out")
    made.add_event(name, held)
    made.set_status(trace.StatusCode.ERROR, name)
    made.end()

    (batch,) = make_batches([span_data(made)], ROOMY)
    ours, stock = ExportTraceServiceRequest.FromString(batch.body), encode_spans([made])
    # The stock encoder leaves out the sampled flag, and a link's trace state.
    expected = stock.resource_spans[0].scope_spans[0].spans[0]
    expected.flags |= 1
    expected.links[0].flags |= 1
    expected.links[0].trace_state = "vendor=x"
    assert ours == stock


@pytest.mark.parametrize("bad", ["\ud83d", "\udc00", "\0"])
def test_a_lone_surrogate_or_nul_costs_only_that_character(endpoint, tracer, emit, bad):
    endpoint.start()
    text, kept = f"前{bad}after", "前\ufffdafter"
    with tracer.start_as_current_span(text, attributes={text: text, "list": [text]}) as made:
        made.add_event(text, {text: {text: text}})
        made.set_status(trace.StatusCode.ERROR, text)
    emit("neighbour")
    assert flush()
    got, neighbour = endpoint.spans
    assert (got.name, got.status.message, got.events[0].name) == (kept, kept, kept)
    assert attributes(got) == {kept: kept, "list": [kept]}
    assert attributes(got.events[0]) == {kept: {kept: kept}}
    assert neighbour.name == "neighbour"


def test_odd_values_keep_their_meaning():
    cyclic, deep = [], {}
    cyclic += [cyclic, cyclic]
    for _ in range(100):
        deep = {"in": deep}
    odd = {"huge": 2**64 - 1, "nan": math.nan, "none": None, "one": 1, "yes": True}
    got = attributes(*decoded(span(**odd, cyclic=cyclic, deep=deep), span(one=True))[:1])
    assert (got["huge"], got["none"]) == ("18446744073709551615", None)
    assert math.isnan(got["nan"])
    assert [repr(attributes(each)["x"]) for each in decoded(span(x=1), span(x=True))] == [
        "1",
        "True",
    ]
    assert "[cut" in got["cyclic"][0]
    assert "[cut" in str(got["deep"])


def test_a_span_that_cannot_be_encoded_costs_only_itself(caplog):
    broken = span("broken")
    broken.start_ns = -1
    assert [each.name for each in decoded(span("a"), broken, span("b"))] == ["a", "b"]
    assert stats().dropped == 1
    assert "1 span dropped" in caplog.text


@given(st.lists(st.tuples(st.integers(0, 900), st.booleans()), min_size=2, max_size=40))
def test_batching_and_halving_keep_every_span_in_order(shapes):
    other = InstrumentationScope("other")
    spans = [
        span(str(number), SCOPE if same else other, text="x" * size)
        for number, (size, same) in enumerate(shapes)
    ]
    batches = list(make_batches(spans, Limits(5, 2000, 2000)))
    assert all(batch.spans <= 5 and len(batch.body) < 2100 for batch in batches)
    halves = [Request("", {}, half.body).spans for half in halve(join(batches))]
    assert [each.name for half in halves for each in half] == [each.name for each in spans]
    assert len(halves[0]) == len(spans) // 2


def test_a_cut_is_marked_beside_earlier_marks_and_splits_no_character():
    held = {"obagent.cut": ["earlier"], "obagent.module_key": "key", "big": "图" * 9000}
    (got,) = decoded(span(**held), limits=Limits(5, 4000, 4000))
    assert got.ByteSize() <= 4000
    assert attributes(got)["obagent.cut"] == ["earlier", "big"]
    assert attributes(got)["obagent.module_key"] == "key"
    assert attributes(got)["big"].lstrip("图") == "… [cut]"
