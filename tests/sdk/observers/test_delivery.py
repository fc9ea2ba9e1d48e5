import asyncio
import gc
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

import obagent_otel
from obagent_otel import observe, testing
from obagent_otel._observers import loops
from obagent_otel.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    ModuleCompleted,
    ModuleStarted,
    ObserverAlert,
    TaskCompleted,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
    Usage,
)
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.observers import BaseObserver, CompositeObserver, Halted, observer
from obagent_otel.testing import ScriptedChatModel
from obagent_otel.watch import CadenceWatch
from tests.sdk.observers.kit import BOTH, QUESTION, SAFE, WAYS, Files, collector, drive, names


def outline(events):
    return [f"{type(event).__name__} {getattr(event, 'name', '')}".strip() for event in events]


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("is_async", [False, True])
def test_events_come_in_causal_order_and_name_their_place(recorded, how, is_async):
    heard, listener = collector()

    async def hear(event):
        heard.append(event)

    drive(how, Files("笔记/一").agent(), observers=[observer(None, hear) if is_async else listener])

    def node(name, *inside):
        return [f"ModuleStarted {name}", *inside, f"ModuleCompleted {name}"]

    model = node("model", "ModelRequest", "ModelResponse")
    tools = node("tools", "ToolCallEvent read_file", "ToolResultEvent read_file")
    assert outline(heard) == node("files", *node("graph", *model, *tools, *model))
    keys = {module.span.span_id: module.module_key for module in recorded.run.walk()}
    assert all(keys[event.inst_id] == event.module_key for event in heard)
    assert {event.run_id for event in heard} == {recorded.run.run_id}
    request, response, call, result = (heard[position] for position in (3, 4, 7, 8))
    assert (request.content, request.model) == ("Read them.", "scripted")
    assert [message.type for message in request.messages] == ["system", "human"]
    assert (response.usage, response.tool_calls.calls) == (Usage(10, 5, 15), [call])
    assert call.arguments == '{"path":"笔记/一"}'
    assert (result.parent_id, result.content) == (call.id, "text of 笔记/一")


def test_events_are_the_same_whether_or_not_the_run_is_recorded():
    heard, listener = collector()
    app = wrap(Files(SAFE).graph(), "files", observers=[listener])
    app.invoke(QUESTION)
    unrecorded = [(type(event), event.module_key) for event in heard]
    heard.clear()
    with testing.capture():
        app.invoke(QUESTION)
    assert unrecorded == [(type(event), event.module_key) for event in heard]


def test_a_failed_tool_gives_an_error_event_that_is_also_a_result(recorded):
    heard, listener = collector(ToolResultEvent)
    drive("invoke", Files("missing").graph(), observers=[listener])
    (event,) = heard
    assert isinstance(event, ToolErrorEvent)
    assert isinstance(event.error, FileNotFoundError)


def test_a_streamed_reply_is_one_event_with_its_usage(recorded):
    heard, listener = collector(ModelResponse)
    with observe.run("a", observers=[listener]):
        list(
            ScriptedChatModel([testing.reply("a b c", input_tokens=3, output_tokens=4)]).stream("q")
        )
    assert [(event.content, event.usage.total_tokens) for event in heard] == [("a b c", 7)]


def test_a_conversation_that_was_heard_is_not_announced_again_when_recorded_by_hand(recorded):
    heard, listener = collector(ModelResponse | ToolCallEvent)
    unheard = Files(SAFE).agent().invoke(QUESTION)
    with observe.run("a", observers=[listener]):
        observe.current().record_messages(Files(SAFE).agent().invoke(QUESTION))
        assert len(heard) == 3
        observe.current().record_messages(unheard)
    assert names(heard) == ["ModelResponse", "ToolCallEvent", "ModelResponse"] * 2


def test_every_observer_hears_a_cause_before_its_effect(recorded):
    class Noted(BaseEvent):
        text: str

    heard, listener = collector(~ModuleStarted & ~ModuleCompleted)
    sender = observer(ToolCallEvent, lambda event, ctx: ctx.send(Noted("seen")))
    with observe.run("a", observers=[sender, listener]):
        Files().tool.invoke(SAFE)
    assert names(heard) == ["ToolCallEvent", "Noted", "ToolResultEvent"]


def test_an_observer_that_answers_everything_does_not_loop(recorded):
    echo = observer(None, lambda event: ObserverAlert("echo", "info", "again"))
    with observe.run("a", observers=[echo]):
        pass
    assert len(recorded.run.alerts) == 4


@pytest.mark.parametrize("how", BOTH)
def test_an_observers_own_model_call_is_recorded_but_not_observed(recorded, how):
    judge, (heard, listener) = ScriptedChatModel(["fine"], cycle=True), collector(ModelRequest)
    asks_judge = observer(ModelResponse, lambda event: judge.invoke(event.content))
    drive(how, ScriptedChatModel("a"), "hi", observers=[asks_judge, listener])
    assert (len(heard), len(recorded.run.nodes("llm"))) == (1, 2)


@pytest.mark.parametrize("how", ["ainvoke", "ainvoke in plain with"])
@pytest.mark.parametrize("build", ["agent", "graph"])
def test_async_callbacks_run_on_the_programs_loop_even_for_calls_in_threads(recorded, how, build):
    # The hand-built graph's node is sync, so LangGraph makes its model call in a thread.
    heard = []

    @observer(~ModuleCompleted, fail_closed=True)
    async def hear(event):
        async with asyncio.timeout(30):
            await asyncio.sleep(0.001)
        heard.append((type(event), threading.current_thread()))

    drive(how, getattr(Files(SAFE), build)(), observers=[hear])
    assert {thread for _, thread in heard} == {threading.main_thread()}
    assert [kind for kind, _ in heard].count(ModelResponse) == 2


def test_a_guard_may_wait_for_another_task_of_the_program(recorded):
    files = Files()

    async def main():
        questions = asyncio.Queue()

        @observer(ToolCallEvent, fail_closed=True)
        async def approve(event):
            await questions.put(answer := asyncio.get_running_loop().create_future())
            return None if await answer else ObserverAlert("approver", "fatal", "Refused")

        async def person():
            for verdict in (True, True, False):
                (await questions.get()).set_result(verdict)

        async with observe.run("a", observers=[approve]), asyncio.TaskGroup() as group:
            group.create_task(person())
            await files.tool.ainvoke("first")
            await asyncio.to_thread(files.tool.invoke, "second")
            await files.tool.ainvoke("third")

    with pytest.raises(Halted, match="Refused"):
        asyncio.run(main())
    assert files.read == ["first", "second"]


def test_a_callback_that_waits_for_a_blocked_loop_fails_instead_of_hanging(recorded, monkeypatch):
    monkeypatch.setattr(loops, "BLOCKED_LIMIT_S", 0.1)
    files = Files()
    stuck = observer(ToolCallEvent, lambda event: asyncio.Event().wait(), fail_closed=True)
    with pytest.raises(Halted, match="Use ainvoke"):
        drive("invoke in a loop", files.tool, SAFE, observers=[stuck])
    assert files.read == []


@pytest.mark.parametrize("sync_to_thread", [True, False])
def test_sync_callbacks_leave_the_loop_free_unless_told_otherwise(recorded, sync_to_thread):
    threads = []
    hear = observer(
        ModelRequest | (ModuleStarted.name == "model"),
        lambda event: threads.append(threading.current_thread()),
        sync_to_thread=sync_to_thread,
    )
    drive("ainvoke", Files().agent(), observers=[hear])
    assert [thread is threading.main_thread() for thread in threads] == [not sync_to_thread] * 2


@pytest.mark.parametrize("sync_only", [False, True])
def test_cancelling_the_program_while_a_guard_decides_stops_the_call(recorded, sync_only):
    files = Files(sync_only=sync_only)

    async def main():
        @observer(ToolCallEvent)
        async def waits(event):
            timeout.reschedule(0)
            await asyncio.Event().wait()

        async with asyncio.timeout(None) as timeout, observe.run("a", observers=[waits]):
            await files.tool.ainvoke(SAFE)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert (recorded.run.status, recorded.run.alerts, files.read) == ("interrupted", [], [])


def test_a_guard_that_is_asked_as_the_loop_shuts_down_does_not_hang_the_exit():
    files, has_ended = Files(), threading.Event()

    def call_late():
        has_ended.wait(60)
        time.sleep(0.2)
        files.tool.invoke(SAFE)

    async def main():
        waits = observer(ToolCallEvent, lambda event: asyncio.Event().wait())
        async with observe.run("a", observers=[waits]):
            asyncio.get_running_loop().run_in_executor(None, copy_context().run, call_late)
        has_ended.set()

    asyncio.run(main())
    assert files.read == []


def test_a_module_has_observers_of_its_own_and_more_can_come_later(recorded):
    files, (inner, of_module), late = Files(), collector(), []
    with observe.run("a") as run:
        files.tool.invoke("before")
        with observe.module("part", observers=[of_module]), observe.module("deep"):
            files.tool.invoke("inside")
        run.observer(ToolCallEvent)(late.append)
        files.tool.invoke("after")
    assert outline(inner) == [
        *("ModuleStarted part", "ModuleStarted deep", "ToolCallEvent read_file"),
        *("ToolResultEvent read_file", "ModuleCompleted deep", "ModuleCompleted part"),
    ]
    assert [event.arguments for event in late] == ['"after"']


@pytest.mark.parametrize("is_recorded", [False, True])
def test_an_observer_attached_in_the_middle_of_a_graph_hears_the_rest(is_recorded):
    files, heard = Files(SAFE), []

    @tool("read_file")
    def attaching(path: str) -> str:
        """Reads a file."""
        observe.current_run().observer(ModelResponse, heard.append)
        return ""

    files.tool = attaching
    obagent_otel.configure(enabled=is_recorded)
    with testing.capture():
        drive("invoke", files.agent())
    assert [event.content for event in heard] == ["done"]


def test_one_observer_attached_twice_hears_each_event_once(recorded):
    heard, listener = collector(ToolCallEvent)
    obagent_otel.configure(observers=[CompositeObserver(listener)])
    with observe.run("a", observers=[listener]), observe.module("m", observers=[listener]):
        Files().tool.invoke(SAFE)
    assert len(heard) == 1


def test_a_nested_run_is_one_event_with_all_its_tokens(recorded):
    heard, listener = collector(TaskCompleted | ModelResponse)
    with (
        observe.run("outer", observers=[listener]),
        observe.run("inner", objective="Help") as inner,
    ):
        Files(SAFE).agent().invoke(QUESTION)
        with observe.run("innermost"):
            Files().agent().invoke(QUESTION)
        inner.finish(final_output="helped")
    assert heard == [TaskCompleted(inner.run_id, "inner", "Help", "helped", Usage(40, 11, 51))]


@pytest.mark.parametrize("on", ["threads", "one loop"])
def test_one_observer_keeps_concurrent_runs_apart(recorded, on):
    batches = []

    class Pairs(BaseObserver):
        def process(self, events, ctx):
            batches.append(({event.run_id for event in events}, ctx.run_id))

    shared = Pairs("pairs", CadenceWatch(2, condition=ModelResponse))
    app = wrap(Files(SAFE).agent(), observers=[shared])
    if on == "threads":
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(app.invoke, [QUESTION] * 6))
    else:
        asyncio.run(app.abatch([QUESTION] * 6))
    assert sorted(run_id for _, run_id in batches) == sorted(run.run_id for run in recorded.runs)
    assert all(heard == {run_id} for heard, run_id in batches)


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize("is_async", [False, True])
def test_an_observer_that_raises_is_logged_and_recorded(recorded, caplog, how, is_async):
    def broken(event):
        raise KeyError("oops")

    async def broken_async(event):
        broken(event)

    files, (heard, listener) = Files(), collector(ToolCallEvent | ObserverAlert)
    function = broken_async if is_async else broken
    drive(how, files.tool, SAFE, observers=[observer(ToolCallEvent, function, name="b"), listener])
    assert (files.read, names(heard)) == ([SAFE], ["ToolCallEvent"])
    assert recorded.run.alerts[0].message == "The observer b raised KeyError: 'oops'"
    assert caplog.records[0].exc_info[0] is KeyError

    closed = observer(None, function, interrupt=True, fail_closed=True)
    with pytest.raises(Halted, match="KeyError"):
        drive(how, files.tool, "second", observers=[closed])
    assert files.read == [SAFE]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"observers": [print]}, "not an observer"),
        ({"observers": [CompositeObserver]}, "pass an instance"),
        ({"assembly": ["alert"]}, "AlertPolicy"),
        ({"stream": "redis://"}, "MemoryStream"),
    ],
)
def test_what_would_be_ignored_is_refused(arguments, complaint):
    with pytest.raises(TypeError, match=complaint):
        observe.run("a", **arguments)


def test_configure_refuses_what_is_no_observer():
    with pytest.raises(ValueError, match="not an observer"):
        obagent_otel.configure(observers=[print])


def test_finished_runs_leave_nothing_behind():
    runs = []
    listener = observer(ModelRequest, lambda event: runs.append(weakref.ref(observe.current_run())))
    for how in BOTH:
        drive(how, Files(SAFE).agent(), observers=[listener])
    gc.collect()
    assert {run() for run in runs} == {None}


@pytest.mark.slow
def test_a_program_with_no_observer_never_loads_them():
    program = """
import sys
from obagent_otel import observe, testing
with testing.capture(), observe.run("a"), observe.module("m"):
    observe.call(model=testing.ScriptedChatModel("a"), user="hi")
assert not [name for name in sys.modules if "_observers" in name]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("cause", [ModuleStarted, ToolCallEvent, ModuleCompleted])
def test_exit_from_an_async_callback_reaches_a_sync_program_and_ends_the_run(recorded, cause):
    async def leave(event):
        sys.exit(3)

    with pytest.raises(SystemExit):
        drive("invoke", Files().tool, SAFE, observers=[observer(cause, leave)])
    assert recorded.run.status == "interrupted"


def test_tokens_that_a_provider_reports_beside_the_message_are_heard_and_recorded(recorded):
    class Reporting(ScriptedChatModel):
        def _generate(self, *args, **kwargs):
            usage = {"token_usage": {"prompt_tokens": 7, "completion_tokens": 2}}
            return ChatResult(
                generations=[ChatGeneration(message=AIMessage("a"))] * 2, llm_output=usage
            )

    heard, listener = collector(ModelResponse)
    drive("invoke", Reporting([]), "q", observers=[listener])
    assert (heard[0].usage, recorded.run.nodes("llm")[0].input_tokens) == (Usage(7, 2, 9), 7)
