"""A program that has its own provider, and instruments its frameworks but no client."""

import agents
import pytest
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent

from obagent_otel import configure, flush, observe
from obagent_otel.events import ModelRequest, ToolCallEvent
from obagent_otel.observers import Halted, TokenMonitor
from tests.sdk.frameworks import scripts
from tests.sdk.frameworks.scripts import USAGE, alerts_of, ask_openai, forbidding
from tests.support.server import Server

host, exported = TracerProvider(), InMemorySpanExporter()
host.add_span_processor(SimpleSpanProcessor(exported))
trace.set_tracer_provider(host)
# By default it uploads its traces.
agents.set_trace_processors([])
OpenAIAgentsInstrumentor().instrument()
Agent.instrument_all()

AGENTS = pytest.mark.parametrize("work", [scripts.with_pydantic_ai, scripts.with_openai_agents])
deleted = []


def delete(path: str) -> str:
    """Deletes a file."""
    return deleted.append(path) or "gone"


@pytest.fixture(autouse=True)
def _nothing_done_yet():
    deleted.clear(), exported.clear()


@AGENTS
@pytest.mark.parametrize("mode", ["sync", "async", "async streamed"])
def test_the_calls_are_adopted_and_the_hosts_copies_marked(seen, provider, work, mode):
    with observe.run(agent="a"):
        work(provider, delete, mode, "a")
    flow = [(node.type, node.input_tokens) for node in seen.run.flow]
    assert flow == [("llm", 100), ("tool", None), ("llm", 100)]
    spans = exported.get_finished_spans()
    assert all(span.attributes["obagent.adopted"] for span in spans)
    assert sum(span.parent is None for span in spans) == 1


@AGENTS
def test_a_guard_stops_a_tool(seen, provider, work):
    guard = forbidding(ToolCallEvent.arguments == '{"path":"a"}')
    with pytest.raises(Halted), observe.run(agent="a", observers=[guard]):
        work(provider, delete, "sync", "a")
    assert deleted == []


@AGENTS
def test_a_budget_stops_the_next_call(seen, provider, work):
    with pytest.raises(Halted), observe.run(agent="a", observers=[TokenMonitor(halt_threshold=50)]):
        work(provider, delete, "sync", "a")
    assert (deleted, len(provider.requests)) == ([], 1)


@AGENTS
def test_a_guard_that_could_not_read_the_messages_says_so(seen, provider, work, caplog):
    with observe.run(agent="a", observers=[forbidding(ModelRequest.content == "go")]):
        work(provider, delete, "sync", "a")
    [alert] = alerts_of(seen.run)
    assert "guard could not see the messages of a model call before it ran" in alert
    assert alert in caplog.text


def test_what_the_host_exports_to_us_too_counts_once_and_keeps_no_content(provider):
    configure(mask=lambda name, value: None)
    with Server() as server:
        configure(endpoint=server.url)
        with observe.run(agent="a"), observe.module("files"):
            scripts.with_pydantic_ai(provider, delete, "sync", "a")
        assert flush(60)
        OTLPSpanExporter(f"{server.url}/v1/traces").export(exported.get_finished_spans())
        runs = server.sql("SELECT agent, llm_calls, input_tokens, cost_usd > 0 AS paid FROM oa_run")
        stored = server.sql("SELECT ScopeName, SpanAttributes FROM otel_traces")
    assert runs == [{"agent": "a", "llm_calls": 2, "input_tokens": 200, "paid": 1}]
    assert "pydantic-ai" in str(stored)
    assert [row for row in stored if "Be brief" in str(row) or "gone" in str(row)] == []


def test_observers_of_a_client_with_no_instrumentor_say_what_to_install(seen, provider, caplog):
    provider.openai("hello", USAGE)
    with observe.run(agent="a", observers=[TokenMonitor(halt_threshold=50)]):
        ask_openai()
    [alert] = alerts_of(seen.run)
    assert "pip install 'obagent-otel[openai]'" in alert
    assert alert in caplog.text
