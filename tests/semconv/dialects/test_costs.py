"""A call costs the same through every dialect as through our SDK."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from obagent_collector.decoding import decode_request
from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_otel import config, configure, observe, runtime, testing
from obagent_otel._export import encoding
from tests.semconv.dialects.recorder import priced_calls
from tests.semconv.dialects.recordings import spans_of
from tests.support.model_server import ModelServer

COLUMNS = (
    *("input_tokens", "cached_input_tokens", "cache_write_tokens"),
    *("output_tokens", "reasoning_tokens", "cost"),
)
# In the order of `priced_calls.make`. Costs are worked out from the providers' price pages.
HOUR_OF_CACHE = (47_100, 5000, 42_000, 200, None, 0.2523)
FLEX = (10_000, 4000, None, 2000, 500, 0.014)
GATEWAY = (10_000, 4000, None, 2000, 500, 0.0164)
LOCAL_CACHE = (0, None, None, 0, None, 0)
TRUE = [HOUR_OF_CACHE, FLEX, GATEWAY, LOCAL_CACHE]

# The Anthropic client traces itself too, and not always in the other instrumentation's trace.
ANTHROPIC_CLIENT = "com.anthropic.sdk.python"


def calls_in(spans):
    rows = []
    for trace_id in {span.trace_id for span in spans}:
        trace = [span for span in spans if span.trace_id == trace_id]
        rows += SettledTrace(Projector(Prices()).project_together(trace)).rows(True).steps
    calls = [row for row in rows if row["type"] == "llm" and not row.get("deleted")]
    return [
        (*(row.get(column) for column in COLUMNS[:-1]), row["cost"] and row["cost"] / 10**12)
        for row in sorted(calls, key=lambda row: row["start_ns"])
    ]


def through_our_sdk(make_calls):
    with ModelServer() as provider, testing.capture() as seen:
        for _ in range(3):
            provider.answer(priced_calls.answer)
        with observe.run("priced"):
            make_calls(provider.url)
    spans = [encoding.encode_span(span) for span in seen.spans]
    body = encoding.encode_request(Resource({}), InstrumentationScope("obagent_otel"), spans)
    return calls_in(decode_request(ExportTraceServiceRequest.FromString(body)).spans)


def test_our_sdk_gives_the_true_counts_and_costs():
    assert through_our_sdk(priced_calls.make) == TRUE


def calls_of(producer, *, by_anthropics_client=False):
    spans = spans_of(f"priced/{producer}.pb.gz")
    return calls_in(
        [s for s in spans if (s.origin.scope_name == ANTHROPIC_CLIENT) == by_anthropics_client]
    )


# Only LangChain has the local cache. None is a call whose span leaves out what its price depends
# on, as docs/reference/prices.md says.
PRODUCERS = {
    "openinference": TRUE,
    "langsmith": TRUE,
    "langfuse": TRUE,
    "openinference-clients": [HOUR_OF_CACHE, FLEX, GATEWAY],
    "litellm": [HOUR_OF_CACHE, FLEX, GATEWAY],
    "genai-clients": [None, FLEX, GATEWAY],
    "openllmetry-clients": [None, FLEX, GATEWAY],
    "pydantic-ai": [HOUR_OF_CACHE, None, GATEWAY],
    "vercel-ai": [HOUR_OF_CACHE, None, GATEWAY],
    "ag2": [None, None, GATEWAY],
    "genai": [None, None, GATEWAY, None],
    "openllmetry": [None, None, (*GATEWAY[:4], None, GATEWAY[5]), None],
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_dialect_gives_the_same(producer):
    pairs = zip(PRODUCERS[producer], calls_of(producer), strict=True)
    assert [expected and call for expected, call in pairs] == PRODUCERS[producer]


def test_anthropics_client_gives_the_same():
    assert calls_of("langsmith", by_anthropics_client=True) == [HOUR_OF_CACHE]


def test_a_twin_gives_what_the_first_report_left_out():
    assert calls_in(spans_of("priced/genai-clients.pb.gz")) == [HOUR_OF_CACHE, FLEX, GATEWAY]


def test_our_default_gateway_is_priced_by_its_own_list(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "none")
    name = "qwen/qwen3-32b"
    configure(default_gateway="openrouter")
    try:
        (call,) = through_our_sdk(
            lambda url: runtime.build_chat_model(name, base_url=url).invoke("hi")
        )
    finally:
        config._reset()
    assert call[-1] > 0
