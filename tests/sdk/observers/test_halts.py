import asyncio
import contextlib
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

import obagent_otel
from obagent_otel import observe
from obagent_otel._core.values import MAX_ITEMS
from obagent_otel.events import (
    HaltEvent,
    ModelRequest,
    ModelResponse,
    ModuleCompleted,
    ModuleStarted,
    ObserverAlert,
    ToolCallEvent,
)
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.observers import (
    CompositeObserver,
    Halted,
    ObserverMiddleware,
    TokenMonitor,
    observer,
)
from obagent_otel.testing import ScriptedChatModel
from tests.sdk.observers.kit import (
    BOTH,
    FORBIDDEN,
    QUESTION,
    SAFE,
    WAYS,
    Files,
    PathGuard,
    collector,
    drive,
    fatal_on,
    names,
)

BUILDS = {
    "agent": lambda files: files.agent(),
    "agent with middleware": lambda files: files.agent(ObserverMiddleware()),
    "agent with retries": lambda files: files.agent(
        ToolRetryMiddleware(initial_delay=0),
        ModelRetryMiddleware(initial_delay=0),
        ModelFallbackMiddleware(files.model),
    ),
    "graph": lambda files: files.graph(retry_policy=RetryPolicy(retry_on=lambda error: True)),
}


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("build", BUILDS)
def test_the_forbidden_one_of_two_parallel_tools_never_runs(recorded, build, how):
    files = Files(SAFE, FORBIDDEN, sync_only=how == "astream")
    heard, listener = collector(ObserverAlert | HaltEvent)
    with pytest.raises(Halted, match="Off limits") as raised:
        drive(how, BUILDS[build](files), observers=[PathGuard(), listener])

    assert FORBIDDEN not in files.read
    assert len(files.model.received) == 1
    assert names(heard) == ["ObserverAlert", "HaltEvent"]
    assert (heard[1].reason, heard[1].source) == ("FATAL: Off limits", "path-guard")
    assert (raised.value.source, raised.value.run_id) == ("path-guard", recorded.run.run_id)
    assert recorded.run.status == "halted"
    assert "failed" not in {module.status for module in recorded.run.walk()}
    assert {"path": FORBIDDEN} not in [node.input for node in recorded.run.nodes("tool")]
    (alert,) = recorded.run.all_alerts()
    assert (alert.severity, alert.message, alert.halt) == ("fatal", "Off limits", True)


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize("settings", [{}, {"enabled": False}])
def test_a_guard_needs_no_endpoint_and_no_recording(how, settings):
    masked = []
    obagent_otel.configure(mask=lambda name, value: masked.append(name), **settings)
    files = Files(FORBIDDEN)
    with pytest.raises(Halted):
        drive(how, files.agent(), observers=[PathGuard()])
    assert (files.read, masked) == ([], [])


def test_a_guard_works_where_capture_is_off(recorded):
    files = Files(FORBIDDEN)
    with pytest.raises(Halted):
        drive("invoke", files.agent(), observers=[PathGuard()], auto_collect=False)
    assert (files.read, recorded.run.flow) == ([], [])


def test_each_run_is_guarded_afresh(recorded):
    guard = PathGuard()
    for path in (FORBIDDEN, SAFE, FORBIDDEN):
        with contextlib.suppress(Halted):
            drive("invoke", Files(path).agent(), observers=[guard])
    assert [run.status for run in recorded.runs] == ["halted", "success", "halted"]


@pytest.mark.parametrize("how", BOTH)
def test_retries_and_fallbacks_of_a_model_make_no_call(recorded, how):
    first, second = ScriptedChatModel("a"), ScriptedChatModel("b")
    chain = first.with_retry(wait_exponential_jitter=False).with_fallbacks([second])
    with pytest.raises(Halted):
        drive(how, chain, "hi", observers=[fatal_on(ModelRequest)])
    assert first.received == second.received == recorded.run.nodes("llm") == []


def test_a_streamed_call_is_stopped_before_its_first_token(recorded):
    model = ScriptedChatModel("one two")
    with pytest.raises(Halted), observe.run("a", observers=[fatal_on(ModelRequest)]):
        next(model.stream("hi"))
    assert model.received == []


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_the_program_cannot_catch_its_way_past_a_halt(recorded, caught):
    files = Files()
    with pytest.raises(Halted), observe.run("a", observers=[PathGuard()]):
        for path in (FORBIDDEN, SAFE):
            with contextlib.suppress(caught):
                files.tool.invoke({"path": path})
    assert (files.read, recorded.run.status) == ([], "halted")


@pytest.mark.parametrize("fan_out", ["gather", "task group", "amap", "abatch"])
def test_a_halt_survives_async_fan_outs(recorded, fan_out):
    files = Files()

    async def read(path):
        return await files.tool.ainvoke({"path": path})

    async def main():
        async with observe.run("a", observers=[PathGuard()]):
            if fan_out == "gather":
                await asyncio.gather(read(SAFE), read(FORBIDDEN), return_exceptions=True)
            elif fan_out == "amap":
                await observe.current().amap("read", lambda _, p: read(p), [SAFE, FORBIDDEN])
            elif fan_out == "abatch":
                await files.tool.abatch([{"path": FORBIDDEN}], return_exceptions=True)
            else:
                async with asyncio.TaskGroup() as group:
                    group.create_task(read(FORBIDDEN))
            await read("later")

    with pytest.raises(Halted):
        asyncio.run(main())
    assert set(files.read) <= {SAFE}
    assert recorded.run.status == "halted"


@pytest.mark.parametrize("fan_out", ["map", "run_parallel"])
def test_a_halt_stops_the_branches_that_wait(recorded, fan_out):
    files = Files()
    paths = [SAFE, FORBIDDEN, "later"]
    with pytest.raises(Halted), observe.run("a", observers=[PathGuard()]):
        if fan_out == "map":
            observe.current().map("read", lambda _, p: files.tool.invoke(p), paths, max_workers=1)
        else:
            calls = [lambda path=path: files.tool.invoke(path) for path in paths]
            observe.run_parallel(calls, max_workers=1)
        files.read.append("went on")
    assert files.read == [SAFE]
    if fan_out == "map":
        statuses = [module.status for module in recorded.run.modules("read")]
        assert statuses == ["success", "halted", "halted"]


def test_a_fatal_alert_latches_before_slower_observers_have_heard_its_cause(recorded):
    files, is_slow, may_go_on = Files(), threading.Event(), threading.Event()

    @observer(ToolCallEvent)
    def slow(event):
        is_slow.set()
        assert may_go_on.wait(30)

    def other():
        assert is_slow.wait(30)
        try:
            files.tool.invoke(SAFE)
        finally:
            may_go_on.set()

    with pytest.raises(Halted), observe.run("a", observers=[PathGuard(), slow]):
        observe.run_parallel([lambda: files.tool.invoke(FORBIDDEN), other])
    assert files.read == []


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize("cause", [ModelResponse, ModuleStarted.name == "send"])
def test_a_node_of_plain_code_does_not_start_after_a_halt(recorded, how, cause):
    sent, model = [], ScriptedChatModel("rude")
    builder = StateGraph(MessagesState).add_edge(START, "write").add_edge("write", "send")
    builder.add_node("write", lambda state: {"messages": [model.invoke("hi")]})
    builder.add_node("send", sent.append)
    with pytest.raises(Halted):
        drive(how, builder.compile(), observers=[fatal_on(cause)])
    assert (sent, recorded.run.module("send").status) == ([], "halted")


def test_an_async_guard_keeps_a_module_from_starting(recorded):
    entered = []

    @observer(ModuleStarted.name == "deploy")
    async def guard(event, ctx):
        await asyncio.sleep(0.01)
        await ctx.send(ObserverAlert("guard", "fatal", "Not today"))

    async def main():
        async with observe.run("a", observers=[guard]), observe.module("deploy"):
            entered.append(True)

    with pytest.raises(Halted):
        asyncio.run(main())
    assert (entered, recorded.run.module("deploy").status) == ([], "halted")


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize(
    "cause", [ModelResponse.content == "done", ModuleCompleted.name == "files"]
)
def test_a_halt_with_no_later_call_still_ends_the_run_halted(recorded, how, cause):
    with pytest.raises(Halted):
        drive(how, Files(SAFE).agent(), observers=[fatal_on(cause)])
    assert (recorded.run.status, recorded.run.output) == ("halted", {"halted": "FATAL: Stop"})


def test_the_programs_own_exceptions_are_kept(recorded):
    model = ScriptedChatModel(["a"], cycle=True)
    with pytest.raises(KeyboardInterrupt), observe.run("a", observers=[fatal_on(ModelResponse)]):
        model.invoke("hi")
        raise KeyboardInterrupt
    with pytest.raises(Halted) as raised, observe.run("a", observers=[fatal_on(ModelResponse)]):
        model.invoke("hi")
        raise KeyError("mine")
    assert isinstance(raised.value.__cause__, KeyError)


@pytest.mark.parametrize("how", BOTH)
def test_a_checkpointed_thread_can_be_resumed_after_a_halt(recorded, how):
    files, thread = Files(FORBIDDEN), {"configurable": {"thread_id": "1"}}
    app = files.graph(InMemorySaver())
    with pytest.raises(Halted):
        drive(how, app, config=thread, observers=[PathGuard()])
    assert app.get_state(thread).next == ("tools",)
    with pytest.raises(Halted):
        drive(how, app, None, thread, observers=[PathGuard()])
    assert files.read == []
    assert drive(how, app, None, thread)["messages"][-1].content == "done"


@pytest.mark.parametrize("how", BOTH)
def test_a_guard_can_pause_the_graph_for_a_person(recorded, how):
    files, thread = Files(FORBIDDEN), {"configurable": {"thread_id": "1"}}
    app = files.agent(checkpointer=InMemorySaver())
    ask = observer(ToolCallEvent, lambda event: interrupt(event.arguments))
    assert "__interrupt__" in drive(how, app, config=thread, observers=[ask])
    assert files.read == []
    drive(how, app, Command(resume="yes"), thread, observers=[ask])
    assert files.read == [FORBIDDEN]


def test_a_wrapped_graph_is_a_boundary_and_keeps_its_guard_inside_another_run(recorded):
    files = Files(FORBIDDEN)
    app = wrap(files.graph(), "files", observers=[PathGuard()])
    with pytest.raises(Halted):
        app.invoke(QUESTION)
    with pytest.raises(Halted):
        asyncio.run(app.ainvoke(QUESTION))
    with pytest.raises(Halted), observe.run("outer"):
        app.invoke(QUESTION)
    assert files.read == []
    assert [run.status for run in recorded.runs] == ["halted"] * 3


def test_a_nested_run_that_halts_leaves_the_outer_one_free(recorded):
    files = Files()
    with observe.run("outer", observers=[collector()[1]]):
        with pytest.raises(Halted), observe.run("inner", observers=[PathGuard()]):
            files.tool.invoke(FORBIDDEN)
        files.tool.invoke(SAFE)
    assert [run.status for run in recorded.runs] == ["success", "halted"]


def test_a_halt_of_the_outer_run_stops_a_nested_one(recorded):
    files = Files()
    with pytest.raises(Halted) as raised, observe.run("outer", observers=[fatal_on(ModelResponse)]):
        ScriptedChatModel("a").invoke("hi")
        with contextlib.suppress(Exception), observe.run("inner"):
            files.tool.invoke(SAFE)
        files.read.append("went on")
    assert files.read == []
    assert [run.status for run in recorded.runs] == ["halted", "halted"]
    assert raised.value.run_id == recorded.runs[0].run_id


@pytest.mark.parametrize("how", BOTH)
def test_configured_observers_guard_calls_in_no_run(recorded, how):
    obagent_otel.configure(observers=[PathGuard()])
    files = Files(FORBIDDEN)

    def call(runnable, given):
        return runnable.invoke(given) if how == "invoke" else asyncio.run(runnable.ainvoke(given))

    for runnable, given in [(files.tool, FORBIDDEN), (files.graph(), QUESTION)]:
        with pytest.raises(Halted):
            call(runnable, given)
    with pytest.raises(Halted), observe.module("alone"):
        call(files.tool, FORBIDDEN)
    call(files.tool, SAFE)
    assert (files.read, len(files.model.received), recorded.spans) == ([SAFE], 1, [])


@pytest.mark.parametrize("record_orphans", [False, True])
def test_only_configured_observers_guard_a_thread_that_lost_its_run(recorded, record_orphans):
    obagent_otel.configure(observers=[PathGuard()], record_orphans=record_orphans)
    files, (heard, listener) = Files(), collector(ToolCallEvent)
    with observe.run("a", observers=[listener]), ThreadPoolExecutor() as pool:
        assert isinstance(pool.submit(files.tool.invoke, FORBIDDEN).exception(), Halted)
    assert files.read == heard == []
    assert [run.status for run in recorded.runs] == ["success"] + ["halted"] * record_orphans


def test_a_task_that_outlives_its_run_is_still_guarded(recorded):
    files = Files()

    async def main():
        async with observe.run("a", observers=[PathGuard()]):
            task = asyncio.create_task(files.tool.ainvoke(FORBIDDEN))
        await task

    with pytest.raises(Halted):
        asyncio.run(main())
    assert files.read == []


def test_calls_recorded_by_hand_are_counted_and_a_halt_stops_at_the_report(recorded):
    turns = 0
    with pytest.raises(Halted), observe.run("a", observers=[TokenMonitor(halt_threshold=250)]):
        for _ in range(10):
            turns += 1
            observe.current().record_llm(content="x", input_tokens=90, output_tokens=10)
    assert turns == len(recorded.run.nodes("llm")) == 3


def test_an_observer_may_halt_by_raising_and_the_exception_crosses_processes(recorded):
    @observer(ToolCallEvent)
    def guard(event):
        raise Halted("No tools")

    with pytest.raises(Halted) as raised, observe.run("a", observers=[guard]):
        Files().tool.invoke(SAFE)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.source, copy.alerts[0].message) == (
        "FATAL: No tools",
        "guard",
        "No tools",
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_guarded_and_gets_an_ordinary_exception(recorded):
    files, forking = Files(), multiprocessing.get_context("fork")
    results = forking.SimpleQueue()

    def child():
        try:
            files.tool.invoke(FORBIDDEN)
        except BaseException as error:
            results.put((type(error).__name__, files.read))

    with observe.run("a", observers=[PathGuard()]):
        # This starts the thread that runs async callbacks, which the child will lack.
        files.tool.invoke(SAFE)
        process = forking.Process(target=child)
        process.start()
        process.join(60)
    assert process.exitcode == 0
    assert results.get() == ("Halted", [SAFE])


@pytest.mark.parametrize("cancels", [0, 1, 3])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_halt_is_heard_though_a_parallel_call_meets_it_first(recorded, cancels, is_async):
    files, heard = Files(), []

    async def main():
        is_halted, loop = asyncio.Event(), asyncio.get_running_loop()
        was_overtaken = threading.Event()

        async def dawdle(event):
            is_halted.set()
            await asyncio.to_thread(was_overtaken.wait, 60)

        def hear(event):
            if isinstance(event, ObserverAlert) and not is_async:
                loop.call_soon_threadsafe(is_halted.set)
                was_overtaken.wait(60)
            heard.append(event)

        slow = [observer(ObserverAlert, dawdle)] * is_async
        observers = [PathGuard(), *slow, observer(ObserverAlert | HaltEvent, hear)]
        with pytest.raises(Halted):
            async with observe.run("a", observers=observers):
                guarded = asyncio.create_task(files.tool.ainvoke({"path": FORBIDDEN}))
                await is_halted.wait()
                for _ in range(cancels):
                    guarded.cancel()
                    await asyncio.sleep(0)
                try:
                    await files.tool.ainvoke({"path": SAFE})
                finally:
                    was_overtaken.set()
        assert names(heard) == ["ObserverAlert", "HaltEvent"]
        await asyncio.gather(guarded, return_exceptions=True)
        assert guarded.cancelled() == bool(cancels)

    asyncio.run(main())
    assert files.read == []


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize(
    "callback",
    [
        lambda event: [ObserverAlert("me", "info", "Seen"), ObserverAlert("me", "fatal", "Stop")],
        lambda event: HaltEvent("Stop", "me"),
        lambda event, ctx: ctx.send(HaltEvent(reason="FATAL: Stop", source="me")),
    ],
    ids=["list of alerts", "returned halt", "sent halt"],
)
def test_each_way_to_ask_for_a_halt_stops_the_call(recorded, how, callback):
    files = Files(SAFE)
    heard, listener = collector(HaltEvent)
    with pytest.raises(Halted):
        drive(how, files.agent(), observers=[observer(ToolCallEvent, callback), listener])
    assert files.read == []
    assert [(halt.source, halt.reason) for halt in heard] == [("me", "FATAL: Stop")]


@pytest.mark.parametrize("odd", [2**70, "\ud800"], ids=["huge integer", "lone surrogate"])
def test_a_guard_sees_the_end_of_long_arguments_beside_an_odd_value(odd):
    files = Files()
    with pytest.raises(Halted), observe.run("a", observers=[PathGuard()]):
        files.tool.invoke({"odd": odd, "padding": [0] * (MAX_ITEMS + 1), "path": FORBIDDEN})
    assert files.read == []


def test_a_member_that_cannot_register_does_not_disarm_the_rest_of_its_bundle():
    class Broken:
        def register(self, stack, context):
            raise RuntimeError("No.")

    class Bundle(CompositeObserver):
        pass

    files = Files(FORBIDDEN)
    with pytest.raises(Halted):
        drive("invoke", files.agent(), observers=[Bundle(Broken(), PathGuard())])
    assert files.read == []


def test_an_observer_that_was_never_given_its_watch_is_refused():
    class Forgetful(PathGuard):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match=r"Call super\(\).__init__"):
        observe.run("a", observers=[Forgetful()])
