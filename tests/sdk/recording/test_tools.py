"""`@observe.tool`."""

import asyncio
import contextlib
import inspect
import typing

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool

from obagent_otel import configure, observe
from obagent_otel.events import ObserverAlert, Severity, ToolCallEvent, ToolResultEvent
from obagent_otel.observers import Halted, observer
from obagent_otel.testing import ScriptedChatModel

forbid = observer(ToolCallEvent.name == "delete", fail_closed=True)(
    lambda _: ObserverAlert("guard", Severity.FATAL, "no")
)


def deleter(form, ran):
    """A tool of that form, and the way to call it to its end."""

    def plain(path: str):
        return ran.append(path) or "gone"

    async def awaited(path: str):
        return plain(path)

    def yielding(path: str):
        yield from plain(path)

    async def yielding_async(path: str):
        yield plain(path)

    async def drain(items):
        return "".join([item async for item in items])

    function, finish = {
        "plain": (plain, str),
        "async": (awaited, asyncio.run),
        "generator": (yielding, "".join),
        "async generator": (yielding_async, lambda items: asyncio.run(drain(items))),
    }[form]
    delete = observe.tool(name="delete")(function)
    return lambda path: finish(delete(path))


FORMS = pytest.mark.parametrize("form", ["plain", "async", "generator", "async generator"])


@FORMS
def test_a_call_is_recorded_and_heard(seen, form):
    heard = []
    delete = deleter(form, [])
    assert delete("outside") == "gone"
    listen = observer(ToolCallEvent | ToolResultEvent)(lambda event: heard.append(event))
    with observe.run(agent="a", observers=[listen]):
        assert delete("notes.txt") == "gone"
    [node] = seen.run.flow
    assert (node.name, node.input, node.output) == ("delete", {"path": "notes.txt"}, "gone")
    assert [heard[0].serialized_arguments, heard[1].content] == [{"path": "notes.txt"}, "gone"]
    assert len(heard) == 2


@FORMS
def test_a_halt_stops_the_body_though_errors_are_caught(seen, form):
    ran, caught = [], []
    with pytest.raises(Halted), observe.run(agent="a", observers=[forbid]):
        try:
            deleter(form, ran)("notes.txt")
        except Exception as error:
            caught.append(error)
    assert (ran, caught, seen.run.status) == ([], [], "halted")


def test_a_configured_guard_holds_outside_a_run():
    ran = []
    configure(observers=[forbid])
    with pytest.raises(Halted):
        deleter("plain", ran)("notes.txt")
    assert ran == []


def test_the_signature_and_docstring_stay():
    async def search(query: "str", limit: int = 3) -> list[str]:
        """Finds things."""

    wrapped = observe.tool(search)
    assert inspect.signature(wrapped) == inspect.signature(search)
    assert typing.get_type_hints(wrapped) == typing.get_type_hints(search)
    assert (wrapped.__name__, wrapped.__doc__) == ("search", "Finds things.")
    assert inspect.iscoroutinefunction(wrapped)


@pytest.mark.parametrize("error", [KeyError("k"), StopIteration(), RuntimeError("r")])
def test_an_exception_passes_through_and_fails_the_call(seen, error):
    @observe.tool
    def broken():
        raise error

    with observe.run(agent="a"), pytest.raises(type(error)) as raised:
        broken()
    assert raised.value is error
    assert seen.run.flow[0].status == "failed"


def test_what_a_framework_injects_is_left_out(seen):
    class Shop:
        @observe.tool
        def find(self, query, config: RunnableConfig, tool_context=None, **filters):
            return 1

    with observe.run(agent="a"):
        Shop().find("tea", {"key": "madeup"}, tool_context="madeup", colour="green")
    assert seen.run.flow[0].input == {"query": "tea", "colour": "green"}


@pytest.mark.parametrize("is_async", [False, True])
def test_under_langchains_decorator_it_is_one_call(seen, is_async):
    heard = []

    @langchain_tool
    @observe.tool
    def count(n: int) -> int:
        """Counts down."""
        return count.func(n - 1) if n else 0

    with observe.run(agent="a", observers=[observer(ToolCallEvent)(lambda e: heard.append(e))]):
        asyncio.run(count.ainvoke({"n": 1})) if is_async else count.invoke({"n": 1})
    assert [node.input for node in seen.run.flow] == [{"n": 1}, {"n": 0}]
    assert len(heard) == 2


def test_what_it_calls_follows_it_in_the_flow(seen):
    @observe.tool
    def summarise():
        return ScriptedChatModel(["short"]).invoke("hi").text

    with observe.run(agent="a"):
        summarise()
    tool, model = seen.run.flow
    assert (model.span.parent_id, model.fanout_group) == (tool.span.span_id, "")


@pytest.mark.parametrize(
    ("kind", "change", "expected_runs", "expected"),
    [
        (ToolCallEvent, lambda e: e.replace(arguments={"path": "tmp"}), ["tmp"], "gone"),
        (ToolCallEvent, lambda e: None, [], "An observer blocked this call, so it was not made."),
        (ToolResultEvent, lambda e: e.replace(result="hidden"), ["notes.txt"], "hidden"),
    ],
)
def test_an_interrupter_changes_the_real_call(seen, kind, change, expected_runs, expected):
    ran = []
    with observe.run(agent="a", observers=[observer(kind, change, interrupt=True)]):
        assert deleter("plain", ran)("notes.txt") == expected
    assert ran == expected_runs


def test_the_wrong_order_of_decorators_is_refused():
    with pytest.raises(TypeError, match="directly above the `def`"):
        observe.tool(langchain_tool("x", description="x")(lambda: 1))


@pytest.mark.parametrize("in_run", [True, False])
def test_a_generator_tool_gets_what_is_sent_and_thrown_and_returns_its_value(seen, in_run):
    @observe.tool
    def ask():
        name = yield "Who? "
        try:
            yield f"Hello, {name}. "
        except KeyError:
            yield "Recovered."
        return 7

    @observe.tool
    async def ask_async():
        yield f"Hello, {(yield 'Who? ')}."

    async def converse():
        stream = ask_async()
        return [await anext(stream), await stream.asend("Ada"), await anext(stream, None)]

    with observe.run(agent="a") if in_run else contextlib.nullcontext():
        stream = ask()
        said = [next(stream), stream.send("Ada"), stream.throw(KeyError())]
        with pytest.raises(StopIteration) as stop:
            next(stream)
        assert asyncio.run(converse()) == ["Who? ", "Hello, Ada.", None]
    assert (said, stop.value.value) == (["Who? ", "Hello, Ada. ", "Recovered."], 7)
    outputs = [node.output for run in seen.runs for node in run.nodes("tool")]
    assert outputs == ["Who? Hello, Ada. Recovered.", "Who? Hello, Ada."] * in_run
