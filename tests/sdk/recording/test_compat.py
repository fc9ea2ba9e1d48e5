"""Each of these fails when a release changes an internal that `obagent_otel/_compat` relies on."""

import asyncio
import inspect
import multiprocessing
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from opentelemetry import context as otel_context

import obagent_otel
from obagent_otel._compat import (
    eager_tasks,
    event_loops,
    instrumentors,
    langchain,
    otel,
    pregel,
    process_pools,
    python_frames,
)
from obagent_otel.testing import ScriptedChatModel
from tests.support.graphs import add, line, says
from tests.support.model_server import ModelServer
from tests.support.waiting import wait_for


def test_no_other_folder_reaches_into_the_interpreter():
    tricks = re.compile(r"\b(sys|asyncio)\._[A-Za-z]|\.f_(back|lasti)\b|__class__ =")
    package = Path(obagent_otel.__file__).parent
    files = [path for path in package.rglob("*.py") if path.parent.name != "_compat"]
    assert [path.name for path in files if tricks.search(path.read_text())] == []


def test_a_generator_owns_its_block_unless_it_lends_it():
    def owner():
        return python_frames.owning_generator(python_frames.calling_frame())

    def generator():
        yield owner()

    running = generator()
    assert next(running) is running.gi_frame
    assert not python_frames.is_running(running.gi_frame)
    with contextmanager(generator)() as lent:
        assert lent is None


def test_an_async_generator_is_running_while_it_awaits_and_not_while_it_yields():
    async def generator():
        await asyncio.sleep(0)
        yield

    running = generator()
    assert not python_frames.has_started(running)
    step = anext(running)
    step.send(None)
    assert python_frames.is_running(running.ag_frame)
    with pytest.raises(StopIteration):
        step.send(None)
    assert not python_frames.is_running(running.ag_frame)
    assert python_frames.has_started(running)


def test_a_thread_that_waits_for_an_event_is_seen_to():
    event = threading.Event()
    thread = threading.Thread(target=event.wait)
    thread.start()
    try:
        wait_for(lambda: python_frames.lock_wait_of(thread.ident))
        assert python_frames.lock_wait_of(threading.get_ident()) is None
    finally:
        event.set()


def test_a_loop_is_found_and_is_finished_once_it_waits_for_its_threads():
    async def main():
        loop = event_loops.running_loop()
        before = event_loops.is_finished(loop)
        await loop.shutdown_default_executor()
        return before, event_loops.is_finished(loop)

    assert (event_loops.running_loop(), asyncio.run(main())) == (None, (False, True))


def test_a_task_starts_at_once_as_the_current_one():
    async def work(steps):
        steps.append(asyncio.current_task())
        await asyncio.sleep(0)
        return "done"

    async def main():
        _, task = eager_tasks.start_now(work(steps := []))
        return steps == [task], await task

    assert asyncio.run(main()) == (True, "done")


def test_only_langchains_async_manager_looks_a_callback_up_from_a_coroutine():
    asked = []

    class Handler(BaseCallbackHandler):
        run_inline = True

        @property
        def on_tool_start(self):
            asked.append(python_frames.is_called_by_coroutine())
            return lambda *args, **details: None

    class Quiet(BaseTool):
        def _run(self):
            return ""

    tool = Quiet(name="quiet", description="")
    tool.invoke({}, {"callbacks": [Handler()]})
    asyncio.run(tool.ainvoke({}, {"callbacks": [Handler()]}))
    assert asked == [False, True]
    assert langchain.function_of_tool(tool) == tool._run
    assert inspect.isfunction(langchain.function_of_tool(add))


def test_langchain_asks_our_hook_before_each_call_and_tells_a_models_parameters():
    asked = []
    langchain.add_handler_to_every_call(lambda: asked.append(True))
    ScriptedChatModel(["ok"]).invoke("hi")
    assert asked
    with ModelServer() as server:
        assert langchain.parameters_of(server.openai_model(seed=7))["seed"] == 7


def test_a_graph_is_found_above_its_start_and_tells_of_its_steps():
    found, alone = [], []

    class Handler(BaseCallbackHandler):
        def on_chain_start(self, *args, **details):
            found.append(above())

    # The search passes over our own frames and LangChain's, and so must take these for ours.
    above = pregel.Execution.above
    Handler.on_chain_start = type(above.__func__)(
        Handler.on_chain_start.__code__,
        {"__name__": "obagent_otel.test"},
        closure=Handler.on_chain_start.__closure__,
    )
    graph = line(
        InMemorySaver(), a=lambda state: alone.append(found[0].is_alone_in_step()), b=says("b")
    )
    config = {"callbacks": [Handler()], "configurable": {"thread_id": "t"}}
    graph.invoke({}, config, interrupt_before=["b"])
    assert (found[0].graph, found[1:], alone) == (graph, [None], [True])
    assert found[0].is_at_breakpoint()


def test_the_switch_that_instrumentation_reads_is_set():
    utils = pytest.importorskip("opentelemetry.instrumentation.utils")
    token = otel_context.attach(otel_context.get_current())
    otel.suppress_instrumentation()
    assert not utils.is_instrumentation_enabled()
    otel_context.detach(token)


def _leave_a_mark(path):
    text = str(process_pools.is_pool_worker())
    process_pools.call_at_worker_exit(_leave_a_mark, lambda: path.write_text(text))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_worker_process_calls_back_as_it_ends(tmp_path):
    fork = multiprocessing.get_context("fork")
    worker = fork.Process(target=_leave_a_mark, args=[tmp_path / "mark"], daemon=True)
    worker.start()
    worker.join(60)
    assert (process_pools.is_pool_worker(), (tmp_path / "mark").read_text()) == (False, "True")


def test_ag2_still_looks_names_up_through_the_function_that_we_replace():
    utils = pytest.importorskip("fast_depends.utils")
    assert "collect_outer_stack_locals" in utils.get_typed_signature.__code__.co_names


def test_an_instrumentor_that_is_on_is_found():
    base = pytest.importorskip("opentelemetry.instrumentation.instrumentor").BaseInstrumentor

    class Instrumentor(base):
        def instrumentation_dependencies(self):
            return []

        def _uninstrument(self):
            pass

    Instrumentor().instrument()
    assert __name__ in instrumentors.active_instrumentors()
    Instrumentor().uninstrument()
    assert __name__ not in instrumentors.active_instrumentors()
