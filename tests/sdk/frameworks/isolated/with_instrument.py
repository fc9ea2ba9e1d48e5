"""A program with no OpenTelemetry set-up, which calls `instrument()`."""

import asyncio
import gc
import sys

import agents
import anthropic
import openai
import pytest
from langchain_core.tools import tool as langchain_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.ext.langchain import tool_from_langchain

import obagent_otel
from obagent_otel import configure, observe
from obagent_otel.events import ModelRequest, ModelResponse, ToolCallEvent
from obagent_otel.observers import Halted, LoopDetector, TokenMonitor, observer
from tests.sdk.frameworks import scripts
from tests.sdk.frameworks.scripts import (
    ASKED,
    MODES,
    USAGE,
    alerts_of,
    ask_anthropic,
    ask_openai,
    deletions,
    forbidding,
    text_of,
)

# By default it uploads its traces.
agents.set_trace_processors([])
INSTRUMENTED = obagent_otel.instrument()

CLIENTS = pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
AGENTS = pytest.mark.parametrize("work", [scripts.with_pydantic_ai, scripts.with_openai_agents])
AGENT_MODES = pytest.mark.parametrize("mode", ["sync", "async", "async streamed"])


def answer(provider, ask):
    if ask is ask_openai:
        provider.openai("hello", USAGE)
    else:
        usage = {"input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 20}
        provider.anthropic([{"type": "text", "text": "hello"}], usage)


@pytest.fixture(params=["plain", "declared"])
def deleting(request, monkeypatch):
    """A tool, and the paths that it has deleted."""
    monkeypatch.setattr("obagent_otel._integrations.tools.declared_names", set())
    deleted = []

    def delete(path: str) -> str:
        """Deletes a file."""
        return deleted.append(path) or "gone"

    return observe.tool(delete) if request.param == "declared" else delete, deleted


def test_it_says_what_it_switched_on_and_may_be_called_again(capsys):
    assert INSTRUMENTED == ["anthropic", "openai", "openai-agents", "pydantic-ai"]
    assert obagent_otel.instrument() == INSTRUMENTED
    assert "instrumented anthropic, openai, openai-agents, pydantic-ai." in capsys.readouterr().err


def test_it_names_the_package_that_a_loaded_library_lacks(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "litellm", agents)
    obagent_otel.instrument()
    assert "pip install openinference-instrumentation-litellm" in caplog.text


@CLIENTS
@pytest.mark.parametrize("mode", MODES)
def test_a_clients_call_is_recorded_and_heard_once(seen, provider, ask, mode):
    answer(provider, ask)
    heard = []
    listen = observer(ModelRequest | ModelResponse, lambda event: heard.append(event))
    with observe.run(agent="a", observers=[listen]):
        observe.llm(key="triage")(lambda: ask(mode) and None)()
    [call] = seen.run.module("triage").flow
    assert (text_of(call.input), text_of(call.output)) == (["Be brief.", "hi"], ["hello"])
    assert (call.input_tokens, call.output_tokens, call.status) == (100, 20, "success")
    assert [event.content for event in heard] == ["hi", "hello"]
    assert alerts_of(seen.run) == []


@CLIENTS
@pytest.mark.parametrize("mode", MODES)
def test_a_halted_run_sends_no_further_request(seen, provider, ask, mode):
    answer(provider, ask)
    budget = TokenMonitor(halt_threshold=50)
    with pytest.raises(Halted), observe.run(agent="a", observers=[budget]):
        for _ in range(3):
            ask(mode)
    assert (len(provider.requests), budget.total_tokens, seen.run.status) == (1, 120, "halted")


@pytest.mark.parametrize("wrapper", ["openai_model", "anthropic_model"])
@pytest.mark.parametrize("mode", MODES)
def test_a_call_through_langchain_counts_once(seen, provider, wrapper, mode):
    ask = ask_openai if wrapper == "openai_model" else ask_anthropic
    answer(provider, ask), answer(provider, ask)
    model, budget = getattr(provider, wrapper)(), TokenMonitor()

    async def drain():
        return [chunk async for chunk in model.astream("hi")]

    with observe.run(agent="a", observers=[budget]):
        {
            "sync": lambda: model.invoke("hi"),
            "async": lambda: asyncio.run(model.ainvoke("hi")),
            "streamed": lambda: list(model.stream("hi")),
            "async streamed": lambda: asyncio.run(drain()),
        }[mode]()
        ask()
    assert [call.input_tokens for call in seen.run.flow] == [100, 100]
    assert budget.total_tokens == 240


def test_a_call_that_the_program_also_reports_counts_once(seen, provider):
    provider.openai("hello", USAGE)
    with observe.run(agent="a"), observe.module("m") as module:
        ask_openai()
        module.record_messages([*ASKED, {"role": "assistant", "content": "hello"}])
        module.record_messages([*ASKED, {"role": "assistant", "content": "by another client"}])
    outputs = [text_of(call.output) for call in seen.run.module("m").flow]
    assert outputs == [["hello"], ["by another client"]]


def test_a_langchain_retrievers_embedding_is_counted(seen, provider):
    provider.openai_embedding(tokens=3)
    store = InMemoryVectorStore(OpenAIEmbeddings(check_embedding_ctx_length=False))
    with observe.run(agent="a"):
        asyncio.run(store.as_retriever().ainvoke("tea"))
    retrieval, embedding = seen.run.flow
    assert (embedding.span.parent_id, embedding.input_tokens) == (retrieval.span.span_id, 3)
    assert "obagent.embedding.uncounted" not in retrieval.span.attributes


def test_a_failed_request_is_a_failed_call(seen, provider):
    provider.fail(500)
    with observe.run(agent="a"), pytest.raises(openai.InternalServerError):
        ask_openai()
    [call] = seen.run.flow
    assert (call.status, call.span.attributes["error.type"]) == ("failed", "InternalServerError")


def test_a_stream_that_is_dropped_ends_its_call(seen, provider):
    provider.openai("hello", USAGE)
    with observe.run(agent="a"):
        next(openai.OpenAI().chat.completions.create(model="m", messages=ASKED, stream=True))
        gc.collect()
    assert [call.input_tokens for call in seen.run.flow] == [None]


def test_a_long_conversation_is_whole(seen, provider):
    provider.openai("hello", USAGE)
    messages = [{"role": "user", "content": str(number)} for number in range(200)]
    with observe.run(agent="a"):
        ask_openai(messages=messages)
    assert text_of(seen.run.flow[0].input) == [str(number) for number in range(200)]


@pytest.mark.parametrize(
    "settings", [{"capture_content": False}, {"mask": lambda name, value: None}]
)
def test_content_passes_the_switch_and_the_mask(seen, provider, settings):
    configure(**settings)
    provider.openai("secret reply", USAGE)
    with observe.run(agent="a"):
        ask_openai(messages=[{"role": "user", "content": "secret question"}])
    assert seen.run.flow[0].input_tokens == 100
    assert "secret" not in repr([span.attributes for span in seen.spans])


@AGENTS
@AGENT_MODES
def test_an_agents_calls_are_recorded_and_heard_once(seen, provider, deleting, work, mode):
    heard = []
    listen = observer(ModelResponse | ToolCallEvent, lambda event: heard.append(event))
    with observe.run(agent="a", observers=[listen]), observe.module("files"):
        assert work(provider, deleting[0], mode, "a", "b") == "done"
    first, *tools, last = seen.run.module("files").flow
    assert [(each.type, each.input_tokens) for each in (first, last)] == [("llm", 100)] * 2
    assert (text_of(first.input), first.tools[0]["name"]) == (["Be brief.", "go"], "delete")
    assert sorted((t.input["path"], t.output) for t in tools) == [("a", "gone"), ("b", "gone")]
    assert tools[0].fanout_group == tools[1].fanout_group != ""
    assert (len(heard), alerts_of(seen.run)) == (4, [])


@AGENTS
@AGENT_MODES
def test_a_guard_on_arguments_stops_an_agents_tool(seen, provider, deleting, work, mode):
    tool, deleted = deleting
    guard = forbidding(ToolCallEvent.arguments == '{"path":"a"}')
    with pytest.raises(Halted), observe.run(agent="a", observers=[guard]):
        work(provider, tool, mode, "a")
    assert (deleted, len(provider.requests), seen.run.status) == ([], 1, "halted")


@AGENTS
def test_a_guard_reads_an_agents_messages_before_they_are_sent(seen, provider, deleting, work):
    guard = forbidding(ModelRequest.content == "go")
    with pytest.raises(Halted), observe.run(agent="a", observers=[guard]):
        work(provider, deleting[0], "sync", "a")
    assert provider.requests == []


def test_a_langchain_tool_in_another_framework_counts_once(seen, provider, deleting):
    heard, tool = [], tool_from_langchain(langchain_tool(deleting[0]))
    with observe.run(agent="a", observers=[observer(ToolCallEvent, lambda e: heard.append(e))]):
        scripts.with_pydantic_ai(provider, tool, "sync", "a")
    assert ([node.output for node in seen.run.nodes("tool")], len(heard)) == (["gone"], 1)


@AGENTS
def test_what_a_tool_calls_is_recorded_inside_it(seen, provider, work):
    def delete(path: str) -> str:
        """Deletes a file."""
        return observe.code(key="unlink")(lambda: "gone")()

    with observe.run(agent="a"):
        work(provider, delete, "sync", "a")
    _, tool, inner, _ = seen.run.flow
    assert (inner.span.parent_id, inner.fanout_group) == (tool.span.span_id, "")


def test_a_tool_known_only_from_the_messages_feeds_the_observers_and_is_owned_up_to(seen, provider):
    guard = observer(ToolCallEvent.name == "delete", lambda _: None, fail_closed=True, name="guard")
    messages = list(ASKED)
    with observe.run(agent="a", observers=[guard, LoopDetector()]):
        for turn in range(4):
            asked = [deletions("a")[0] | {"id": f"call_{turn}"}]
            provider.openai(None, USAGE, tool_calls=asked)
            ask_openai(messages=messages)
            messages.append({"role": "assistant", "tool_calls": asked})
            messages.append({"role": "tool", "tool_call_id": f"call_{turn}", "content": "gone"})
    assert "loop-detector" in [alert.source for alert in seen.run.all_alerts()]
    late, last = alerts_of(seen.run)
    assert late.startswith("The observer guard could not see the call of delete before it ran.")
    assert last.startswith("A model asked for delete. If it ran, the observer guard could not")


def test_a_guard_on_a_tool_that_ran_unheard_stops_anthropics_next_request(seen, provider):
    asked = {"type": "tool_use", "id": "t1", "name": "delete", "input": {"path": "a"}}
    provider.anthropic([asked], {"input_tokens": 9, "output_tokens": 2})
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "gone"}
    turn = [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}]
    with pytest.raises(Halted), observe.run(agent="a", observers=[forbidding(ToolCallEvent)]):
        for messages in (ASKED[1:], ASKED[1:] + turn):
            anthropic.Anthropic().messages.create(model="m", max_tokens=5, messages=messages)
    assert len(provider.requests) == 1
    assert "could not see the call of delete" in alerts_of(seen.run)[0]


def test_a_call_outside_any_run_is_warned_of(seen, provider, caplog):
    provider.openai("hello", USAGE)
    ask_openai()
    assert (seen.spans, "outside any run" in caplog.text) == ([], True)


def test_a_provider_that_is_set_last_gets_the_spans_from_then_on(seen, provider):
    host, exported = TracerProvider(), InMemorySpanExporter()
    host.add_span_processor(SimpleSpanProcessor(exported))
    trace.set_tracer_provider(host)
    assert trace.get_tracer_provider() is host
    # With a global provider, Anthropic's client makes a span of its own too.
    answer(provider, ask_anthropic)
    with observe.run(agent="a"):
        ask_anthropic()
    assert [(call.input_tokens, text_of(call.output)) for call in seen.run.flow] == [
        (100, ["hello"])
    ]
    assert [span.attributes["obagent.adopted"] for span in exported.get_finished_spans()] == [
        True
    ] * 2
