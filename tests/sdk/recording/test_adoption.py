"""Spans of other instrumentation, made in the test. `tests/sdk/frameworks` has real ones."""

import contextvars
import json
import sys
from contextlib import contextmanager

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from obagent_otel import configure, observe
from obagent_otel._integrations.otel import providers
from obagent_otel.events import ModelResponse, ToolCallEvent, ToolResult, ToolResultEvent
from obagent_otel.exporter import ObagentSpanProcessor
from obagent_otel.observers import Halted, LoopDetector, observer
from tests.sdk.frameworks.scripts import alerts_of, forbidding


class Host:
    def __init__(self, **options):
        self.provider, self._exporter = TracerProvider(**options), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))

    @property
    def marks(self):
        spans = self._exporter.get_finished_spans()
        return {span.name: span.attributes.get("obagent.adopted", False) for span in spans}

    def span(self, name, attributes=None, scope="library"):
        return self.provider.get_tracer(scope).start_as_current_span(name, attributes=attributes)

    @contextmanager
    def chat(self, tokens=10, *parts, scope="library"):
        asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
        with self.span("chat", asked, scope) as span:
            yield span
            reply = [{"role": "assistant", "parts": parts or [{"type": "text", "content": "ok"}]}]
            span.set_attribute("gen_ai.output.messages", json.dumps(reply))
            span.set_attribute("gen_ai.usage.input_tokens", tokens)

    def ask(self, *args, **options):
        with self.chat(*args, **options):
            pass

    def use_tool(self, arguments, *, is_known_at_start=True):
        named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "remove"}
        with self.span("tool", named if is_known_at_start else None) as span:
            span.set_attributes(named | {"gen_ai.tool.call.arguments": json.dumps(arguments)})


@pytest.fixture
def make_global(monkeypatch):
    """OpenTelemetry lets a process set its provider only once."""
    monkeypatch.setattr(providers, "_watched", type(providers._watched)())

    def make(**options):
        host = Host(**options)
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: host.provider)
        return host

    return make


@pytest.fixture
def host(make_global):
    return make_global()


def tokens_in(run):
    return [node.input_tokens for node in run.nodes("llm")]


def asking_for(*paths):
    call = {"type": "tool_call", "name": "remove"}
    return [call | {"id": path, "arguments": {"path": path}} for path in paths]


def test_a_provider_that_is_set_after_the_first_run_counts(seen, make_global):
    with observe.run(agent="a"):
        pass
    host = make_global()
    with observe.run(agent="a"), observe.module("m"):
        host.ask()
    assert tokens_in(seen.runs[1].module("m")) == [10]


def test_only_a_frameworks_spans_inside_a_run_are_marked(seen, host):
    agent = {"gen_ai.operation.name": "invoke_agent"}
    with host.span("outer agent", agent), observe.run(agent="a"), host.span("agent", agent):
        host.ask()
        with host.span("query"):
            pass
    assert host.marks == {"chat": True, "agent": True, "query": False, "outer agent": False}


def test_the_mark_outlasts_a_full_span(seen, make_global):
    host = make_global(span_limits=SpanLimits(max_span_attributes=8))
    with observe.run(agent="a"), host.chat() as span:
        span.set_attributes({f"filler.{number}": number for number in range(20)})
    assert host.marks == {"chat": True}


def test_the_setting_turns_it_off(seen, host):
    with observe.run(agent="a"):
        pass
    configure(adopt_spans=False)
    with observe.run(agent="a"):
        host.ask()
    assert (seen.runs[1].flow, host.marks) == ([], {"chat": False})


def test_our_processor_adopts_for_a_provider_that_is_not_global(seen):
    host = Host()
    host.provider.add_span_processor(ObagentSpanProcessor())
    with observe.run(agent="a"):
        host.ask()
    [copy] = [span for span in seen.spans if span.scope.name == "library"]
    seen.spans.remove(copy)
    assert (tokens_in(seen.run), copy.attributes["obagent.adopted"]) == ([10], True)


@pytest.mark.parametrize(("mask", "is_copied"), [(None, False), (lambda name, value: value, True)])
def test_through_the_hosts_provider_a_span_is_copied_only_to_be_masked(host, mask, is_copied):
    heard = []
    configure(tracer_provider=host.provider, mask=mask)
    with observe.run(agent="a", observers=[observer(ModelResponse, lambda e: heard.append(e))]):
        host.ask()
    assert (host.marks["chat"], "chat m" in host.marks, len(heard)) == (is_copied, is_copied, 1)


@pytest.mark.parametrize(("inner", "expected"), [([10], [10]), ([10, 20], [10, 20])])
def test_a_span_around_other_model_spans_adds_no_call(seen, host, inner, expected):
    with observe.run(agent="a"), host.chat(sum(inner), scope="framework"):
        for tokens in inner:
            host.ask(tokens)
    assert tokens_in(seen.run) == expected


def test_a_stream_whose_request_is_sent_outside_its_span_is_one_call(seen, host):
    with observe.run(agent="a"):
        tracer = host.provider.get_tracer("openinference.instrumentation.llama_index")
        stream = tracer.start_span("OpenAI.stream_chat")
        host.ask()
        stream.end()
    assert tokens_in(seen.run) == [10]


def test_a_retry_inside_a_call_is_that_call(seen, host):
    with observe.run(agent="a"), host.chat(scope="framework"):
        with pytest.raises(TimeoutError), host.chat():
            raise TimeoutError
        host.ask()
    assert [(node.input_tokens, node.status) for node in seen.run.flow] == [(10, "success")]


def test_a_tool_that_runs_inside_the_replys_span_follows_the_reply(seen, host):
    with observe.run(agent="a"), host.chat(scope="framework"):
        host.ask(10, *asking_for("a"))
        host.use_tool({"path": "a"})
    assert [(node.type, node.fanout_group) for node in seen.run.flow] == [("llm", ""), ("tool", "")]


def test_a_thread_with_only_opentelemetrys_context_still_finds_the_run(seen, host):
    def work(span):
        with trace.use_span(span):
            host.ask()

    with observe.run(agent="a"), host.span("agent") as span:
        contextvars.Context().run(work, span)
    assert tokens_in(seen.run) == [10]


def test_a_guard_gets_a_tools_arguments_from_the_reply_that_asked_for_it(seen, host):
    guard = forbidding(ToolCallEvent.arguments == '{"path":"a"}')
    with pytest.raises(Halted), observe.run(agent="a", observers=[guard]):
        host.ask(10, *asking_for("a"))
        host.use_tool({"path": "a"})
    assert seen.run.nodes("tool") == []


@pytest.mark.parametrize("asked", [(), ("b", "a")])
def test_a_guard_that_could_not_see_the_arguments_says_so(seen, host, caplog, asked):
    guard = observer(ToolCallEvent.arguments == '{"path":"a"}', lambda _: None, name="guard")
    with observe.run(agent="a", observers=[guard]):
        host.ask(10, *asking_for(*asked))
        for path in "ab":
            host.use_tool({"path": path})
    [alert] = alerts_of(seen.run)
    assert "guard could not see the arguments of the call of remove before it ran" in alert
    assert alert in caplog.text


def test_calls_with_unknown_arguments_are_no_loop(seen, host):
    with observe.run(agent="a", observers=[LoopDetector()]):
        for number in range(4):
            host.use_tool({"path": number})
    assert seen.run.all_alerts() == []


def test_a_call_that_is_known_only_at_its_end_is_recorded_and_owned_up_to(seen, host):
    guard = forbidding(ToolCallEvent.name == "remove")
    with pytest.raises(Halted), observe.run(agent="a", observers=[guard]):
        for path in "ab":
            host.use_tool({"path": path}, is_known_at_start=False)
    assert [node.input["path"] for node in seen.run.flow] == ["a", "b"]
    late, unstopped = alerts_of(seen.run)
    assert "guard could not see the call of remove before it ran" in late
    assert unstopped.startswith("The run was halted, and the call of remove could not be stopped.")


def test_a_guard_says_so_of_a_call_that_is_reported_by_hand(seen):
    guard = observer(ToolCallEvent.name == "remove", lambda _: None, name="guard")
    with observe.run(agent="a", observers=[guard]), observe.module("m") as module:
        module.record_tool("remove", args={}, result="gone")
    assert "could not see the call of remove before it ran" in alerts_of(seen.run)[0]


@pytest.mark.parametrize(
    ("sampler", "may_drop"),
    [
        (sampling.DEFAULT_ON, False),
        (sampling.TraceIdRatioBased(1.0), False),
        (sampling.ParentBasedTraceIdRatio(0.5), True),
        (sampling.ALWAYS_OFF, True),
    ],
)
def test_observers_behind_a_sampler_say_so(seen, make_global, monkeypatch, sampler, may_drop):
    monkeypatch.setitem(sys.modules, "strands", sys)
    host = make_global(sampler=sampler)
    with observe.run(agent="a", observers=[LoopDetector()]):
        host.ask()
    assert any("may drop spans" in alert for alert in alerts_of(seen.run)) == may_drop


def test_observers_under_an_unsampled_request_say_so(seen, host, monkeypatch):
    monkeypatch.setitem(sys.modules, "strands", sys)
    request = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))
    with trace.use_span(request), observe.run("a"), observe.module("m", observers=[LoopDetector()]):
        host.ask()
    assert "follows an unsampled parent" in alerts_of(seen.run)[0]


def test_a_halt_with_no_run_to_end_says_that_the_call_was_made(host, caplog):
    with observe.run(agent="a"):
        pass
    configure(observers=[forbidding(ToolCallEvent)])
    host.use_tool({})
    assert "it was made all the same" in caplog.text


def test_an_interrupter_that_cannot_change_a_result_halts_the_run(seen, host):
    hide = observer(ToolResultEvent, lambda event: event.replace(result="hidden"), interrupt=True)
    with pytest.raises(Halted, match="cannot be done here"), observe.run("a", observers=[hide]):
        host.use_tool({})
    assert host.marks == {"tool": True}


def test_reading_a_result_as_text_leaves_the_programs_object_alone():
    class Text(str):
        def __init__(self, value):
            self.value = value

    text = Text("hi")
    assert str(ToolResult(text)) == text.value == "hi"
    assert type(text.value) is str


@pytest.mark.parametrize("is_instrumented", [False, True])
def test_a_retrievers_embedding_is_counted_or_said_not_to_be(seen, host, is_instrumented):
    class Embedder(Embeddings):
        def embed_documents(self, texts):
            return []

        def embed_query(self, text):
            counted = {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 3}
            with host.span("embeddings", counted if is_instrumented else None):
                return [1.0]

    with observe.run(agent="a"):
        InMemoryVectorStore(Embedder()).as_retriever().invoke("tea")
    retrieval, *inside = seen.run.flow
    assert ("obagent.embedding.uncounted" in retrieval.span.attributes) != is_instrumented
    assert [(node.span.parent_id, node.input_tokens) for node in inside] == (
        [(retrieval.span.span_id, 3)] if is_instrumented else []
    )


@pytest.mark.parametrize("role", ["system", "developer"])
def test_another_prompt_is_another_variant_under_either_role(seen, host, role):
    with observe.run(agent="a"):
        for prompt in ("Be brief.", "Be thorough.", "Be brief."):
            messages = [{"role": role, "parts": [{"type": "text", "content": prompt}]}]
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": "m",
                "gen_ai.input.messages": json.dumps(messages),
            }
            with observe.module("m"), host.span("chat", attributes):
                pass
    first, second, third = (m.span.attributes["obagent.variant"] for m in seen.run.modules("m"))
    assert first == third != second
