import asyncio
import gc
import json
import os
import random
import subprocess
import sys
import threading

import pytest
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from obagent_otel import configure, observe
from obagent_otel._core.runtime import runtime
from obagent_otel.testing import ScriptedChatModel
from tests.support.graphs import line
from tests.support.otlp_endpoint import HttpEndpoint


def host(sampler=sampling.ALWAYS_ON):
    exporter, provider = InMemorySpanExporter(), TracerProvider(sampler, shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def test_a_sampling_host_is_unchanged_and_all_our_runs_are_kept(seen):
    provider, exported = host(sampling.ParentBasedTraceIdRatio(0.1))
    tracer = provider.get_tracer("host")
    requests = []
    for _ in range(200):
        with tracer.start_as_current_span("request") as request:
            requests.append(request.get_span_context())
            before, inside = {}, {}
            propagate.inject(before)
            with observe.run("a"), observe.module("m"):
                propagate.inject(inside)
                tracer.start_span("query").end()
            assert inside == before
    sampled = [ids.span_id for ids in requests if ids.trace_flags.sampled]
    spans = exported.get_finished_spans()
    assert [span.parent.span_id for span in spans if span.name == "query"] == sampled
    assert len(spans) == 2 * len(sampled) < 200
    assert [(int(run.span.trace_id, 16), int(run.span.parent_id, 16)) for run in seen.runs] == [
        (ids.trace_id, ids.span_id) for ids in requests
    ]


GLOBAL_HOST = """
import json, random, sys
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

exporter, provider = InMemorySpanExporter(), TracerProvider(sampling.ParentBasedTraceIdRatio(0.1))
provider.add_span_processor(SimpleSpanProcessor(exporter))
if sys.argv[1] != "after us":
    trace.set_tracer_provider(provider)
import obagent_otel
from obagent_otel import observe

is_traced = sys.argv[1] != "alone"
if is_traced:
    obagent_otel.configure(endpoint=sys.argv[2])
    with observe.run("first"):
        pass
if sys.argv[1] == "after us":
    trace.set_tracer_provider(provider)
assert trace.get_tracer_provider() is provider
tracer, headers = trace.get_tracer("host"), []

def query():
    propagate.inject(outgoing := {})
    headers.append(outgoing["traceparent"])
    tracer.start_span("query").end()

# The host's ids, and so what it samples, are then the same in every process.
random.seed(1)
for _ in range(200):
    with tracer.start_as_current_span("request"):
        if is_traced:
            with observe.run("a"), observe.module("m"):
                query()
        else:
            query()
assert not is_traced or obagent_otel.flush(60)
spans = exporter.get_finished_spans()
spans = [(span.name, span.context.span_id, span.parent and span.parent.span_id) for span in spans]
print(json.dumps({"spans": spans, "headers": headers}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before us", "after us"])
def test_a_host_s_global_provider_works_as_it_does_without_us(tmp_path, when):
    def host_process(*arguments):
        command = [sys.executable, "-c", GLOBAL_HOST, *arguments]
        return json.loads(subprocess.check_output(command, env={"OBAGENT_HOME": str(tmp_path)}))

    endpoint = HttpEndpoint()
    endpoint.start()
    try:
        beside_us = host_process(when, endpoint.url)
    finally:
        endpoint.stop()
    alone = host_process("alone")
    assert 0 < len(alone["spans"]) < 100
    assert beside_us == alone
    runs = [span for span in endpoint.spans if span.name == "a"]
    assert [(run.trace_id.hex(), run.parent_span_id.hex()) for run in runs] == [
        tuple(header.split("-")[1:3]) for header in alone["headers"]
    ]


def test_through_a_host_s_provider_spans_nest_both_ways(caplog):
    provider, exported = host()
    tracer = provider.get_tracer("host")
    configure(tracer_provider=provider)

    @observe.llm
    def ask(state):
        tracer.start_span("query").end()
        ScriptedChatModel("ok").invoke("hi\ud800")

    with observe.run("a") as run:
        line(step=ask).invoke({})
    assert not trace.get_current_span().get_span_context().is_valid
    spans = exported.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert {span.name: span.parent and names[span.parent.span_id] for span in spans} == {
        "a": None,
        "graph": "a",
        "ask": "graph",
        "query": "ask",
        "chat scripted": "ask",
    }
    assert {span.context.trace_id for span in spans} == {int(run.run_id, 16)}
    assert "hi\ufffd" in spans[1].attributes["gen_ai.input.messages"]
    assert caplog.records == []


def test_recording_leaves_the_program_s_random_numbers_alone(seen):
    random.seed(1)
    state = random.getstate()
    with observe.run("a"), observe.module("m"):
        pass
    assert random.getstate() == state


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_numbers_its_own_messages_and_resends_nothing(seen, tmp_path):
    model = ScriptedChatModel("ok", cycle=True)
    with observe.run("a"):
        model.invoke("hi")
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            model.invoke("hi")
    if not child:
        (tmp_path / "child").write_text(json.dumps([span.attributes for span in seen.spans[1:]]))
        os._exit(0)
    (call,) = json.loads((tmp_path / "child").read_text())
    assert call["obagent.run_id"] == seen.run.run_id
    assert call["obagent.payload.scope"] != seen.spans[0].attributes["obagent.payload.scope"]
    assert '"hi"' in call["obagent.payload.items"]


class CountingSink:
    open = 0

    def opened(self, span):
        self.open += 1

    def ended(self, span):
        self.open -= 1


@pytest.mark.slow
def test_memory_and_threads_stay_flat_over_many_runs_some_cancelled():
    model = ScriptedChatModel(lambda messages: model.received.clear() or "ok")

    async def ask(state):
        if state["extra"]:
            state["extra"].cancel()
        await model.ainvoke("hi")

    graph = line(ask=ask)

    async def one_run(number):
        async with observe.run("a"), observe.module("m") as module:
            module.record_llm(content=str(number))
            if number % 10 == 0:
                await graph.ainvoke({"extra": number % 20 and asyncio.current_task()})

    async def objects_after(runs):
        for number in range(runs):
            await asyncio.wait([asyncio.create_task(one_run(number))])
        await asyncio.sleep(0.05)
        gc.collect()
        return len(gc.get_objects()), threading.active_count()

    async def main():
        return await objects_after(200), await objects_after(2000)

    sink = CountingSink()
    with runtime.use_sink(sink):
        before, after = asyncio.run(main())
    assert after[0] - before[0] < 100 and after[1] <= before[1]
    assert sink.open == 0


def test_importing_the_sdk_loads_no_framework():
    loaded = "[name for name in sys.modules if name.startswith(('lang', 'grpc'))]"
    program = f"import sys, obagent_otel; print({loaded})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
