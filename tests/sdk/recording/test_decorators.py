import asyncio
import contextlib
import contextvars
import inspect
import runpy
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from obagent_otel import configure, observe, runtime
from obagent_otel.observe import InputBlock, OutRef, Slot
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.support.graphs import add, line
from tests.support.model_server import ModelServer


class Verdict(BaseModel):
    good: bool


def key_in_force():
    return observe.current().module_key.removeprefix("default.")


def test_a_decorator_gives_the_same_rows_as_the_with_form(seen):
    @observe.llm(system_prompt="Sort.")
    def sort(question: "Annotated[str, Slot('Question', required=True)]", history=None):
        return observe.rendered()

    with observe.run("a"):
        sort("why")
        with observe.module("sort", kind="llm") as module:
            blocks = [
                InputBlock("Question", "why", key="question", optional=False),
                InputBlock("history", None),
            ]
            module.set_output(module.declare(system_prompt="Sort.", blocks=blocks))
    first, second = ((m.fingerprint, m.slots, m.output) for m in seen.run.modules("sort"))
    assert first == second
    assert [module.ok for module in seen.run.modules("sort")] == [True, None]
    assert list(inspect.signature(sort).parameters) == ["question", "history"]


def test_methods_and_coroutines_are_modules(seen):
    class Desk:
        @observe.code
        async def answer(self, word):
            return self.shout(word)

        @observe.code
        @staticmethod
        def shout(word):
            return word.upper()

    with observe.run("a"):
        assert asyncio.run(Desk().answer("hi")) == "HI"
    shout = seen.run.module("answer").module("shout")
    assert seen.run.module("answer").slots == shout.slots == {"word": "hi"}
    assert shout.structure["source"] == "def shout(word):\n    return word.upper()\n"


def test_a_decorated_node_keeps_its_config_out_of_its_slots(seen):
    @observe.code
    def node(state, config: RunnableConfig):
        return {"log": [config["configurable"]["secret"][:1]]}

    with observe.run("a"):
        line(step=node).invoke({"log": []}, {"configurable": {"secret": "hunter2"}})
    assert seen.run.module("node").slots == {"state": {"log": []}}


def test_track_lineage_unwraps_arguments_and_wraps_the_result(seen):
    @observe.code(track_lineage=True)
    def double(number):
        return number * 2

    with observe.run("a"):
        result = double(double(2))
    first, second = seen.run.modules("double")
    assert isinstance(result, OutRef) and result.value == 8
    assert first.span.span_id in second.span.attributes["obagent.slots"]


def test_a_workflow_names_other_modules_by_their_full_keys(seen):
    @observe.workflow(nodes=[{"key": "x", "module_key": "sort"}], edges=[("__start__", "x")])
    def flow():
        pass

    with observe.run("a"):
        flow()
    assert seen.run.module("flow").structure["graph"] == {
        "nodes": [{"key": "x", "module_key": "default.a.sort"}],
        "edges": [{"from": "__start__", "to": "x"}],
    }


def test_a_misspelt_argument_is_refused_where_it_is_written():
    with pytest.raises(TypeError, match="no argument prompt"):
        observe.llm(prompt="x")
    with pytest.raises(TypeError, match=r"key='sort'"):
        observe.llm("sort")


def words_with():
    with observe.module("words"):
        yield key_in_force()
        yield key_in_force()


@observe.code(key="words")
def words_decorated():
    yield key_in_force()
    yield key_in_force()


@pytest.mark.parametrize("words", [words_with, words_decorated])
def test_a_dropped_generator_ends_once_and_is_never_its_consumer_s_module(seen, words):
    with observe.run("a"):
        stream = words()
        assert next(stream) == "a.words"
        assert key_in_force() == "a"
        del stream
        assert key_in_force() == "a"
    assert seen.run.outline() == "a\n  words (interrupted)"


@pytest.mark.parametrize("words", [words_with, words_decorated])
def test_a_generator_keeps_its_module_when_each_step_has_a_fresh_context(seen, words):
    with observe.run("a"):
        stream = words()
        steps = [contextvars.copy_context().run(next, stream, None) for _ in range(3)]
    assert steps == ["a.words", "a.words", None]
    assert seen.run.outline() == "a\n  words"


def test_a_context_manager_of_the_user_s_lends_its_module(seen):
    @contextlib.contextmanager
    def traced():
        with observe.run("a"), observe.module("m"):
            yield

    with traced():
        assert key_in_force() == "a.m"
    assert observe.current() is None


def test_a_module_in_an_async_generator_covers_its_tasks_but_not_its_consumer_s(seen):
    async def look():
        return key_in_force()

    async def words():
        async with observe.module("words"):
            yield await asyncio.create_task(look())

    async def main():
        async with observe.run("a"):
            return [(word, await asyncio.create_task(look())) async for word in words()]

    assert asyncio.run(main()) == [("a.words", "a")]


def test_a_generator_still_takes_values_and_exceptions(seen):
    @observe.code
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            return "caught"

    with observe.run("a"):
        stream = echo()
        assert (next(stream), stream.send("x")) == ("ready", "x")
        with pytest.raises(StopIteration, match="caught"):
            stream.throw(KeyError())
    assert seen.run.module("echo").output == "caught"


def test_a_cancelled_stream_keeps_its_partial_output(seen):
    @observe.llm
    async def answer():
        yield "Hel"
        yield "lo"
        await asyncio.Event().wait()

    async def main():
        sent = asyncio.Queue()

        async def respond():
            async with observe.run("a"):
                async for piece in answer():
                    await sent.put(piece)

        response = asyncio.create_task(respond())
        assert [await sent.get(), await sent.get()] == ["Hel", "lo"]
        assert len(seen.open_spans()) == 2
        response.cancel()
        await asyncio.wait([response])

    asyncio.run(main())
    module = seen.run.module("answer")
    assert (module.status, module.output) == ("interrupted", "Hello")


def test_an_async_generator_left_open_is_closed_once_with_its_loop(seen, caplog):
    closed = []

    @observe.run("a")
    async def words():
        try:
            yield "one"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main(stream):
        return await anext(stream)

    stream = words()
    assert asyncio.run(main(stream)) == "one"
    assert (closed, seen.run.status, caplog.records) == ([True], "interrupted", [])


def test_call_takes_its_prompt_model_and_schema_from_the_declaration(seen):
    model = ScriptedChatModel([{"good": True}])
    configure(model=model)

    @observe.llm(system_prompt="Judge.", runtime={"temperature": 0.5})
    def judge(answer: str) -> Verdict:
        return observe.call()

    with observe.run("a"):
        assert judge("42") == Verdict(good=True)
    assert [message.content for message in model.received[0]] == ["Judge.", "【answer】\n42"]
    assert seen.run.nodes("llm")[0].parameters["temperature"] == 0.5
    assert seen.run.module("judge").structure["output_schema"]["required"] == ["good"]


def test_react_retries_the_failed_model_call_and_runs_no_tool_twice(seen):
    script = [tool_call("add", a=1, b=2), ConnectionError("reset"), {"good": True}]

    @observe.agent(tools=[add], model=ScriptedChatModel(script))
    def check(claim: str) -> Verdict:
        return observe.react()

    with observe.run("a"):
        assert check("1 + 2 = 3") == Verdict(good=True)
    assert [call.ok for call in seen.run.nodes("llm")] == [True, False, True]
    assert [call.output for call in seen.run.nodes("tool")] == ["3"]


def test_call_by_name_retries_only_what_is_transient():
    with ModelServer() as server:
        model = runtime.build_chat_model(
            "openai:gpt-4o", base_url=server.url, api_key="test-key", max_retries=0
        )
        server.fail(503)
        server.openai("hello")
        server.fail(401)
        assert observe.call(model=model, user="hi") == "hello"
        with pytest.raises(Exception, match="401"):
            observe.call(model=model, user="hi")
    assert len(server.requests) == 3


def test_call_says_what_it_lacks(monkeypatch):
    with pytest.raises(ValueError, match="OBAGENT_MODEL"):
        observe.call(user="hi")
    with pytest.raises(ValueError, match="Pass user="):
        observe.call(model=ScriptedChatModel("x"))
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    configure(default_gateway="openrouter")
    with pytest.raises(ValueError, match="OPENROUTER_API_KEY"):
        runtime.build_chat_model("vendor/model")


def test_a_version_has_the_source_that_was_loaded_and_not_a_later_edit(seen, tmp_path):
    text = "from obagent_otel import observe\n\n@observe.code\ndef price():\n    return {}\n"
    (file := tmp_path / "pricing.py").write_text(text.format(1))
    price = runpy.run_path(str(file))["price"]
    file.write_text(text.format(2000))
    with observe.run(agent="a"):
        price()
    assert seen.run.module("price").structure["source"] == "def price():\n    return 1\n"


def test_an_array_in_an_image_slot_does_not_break_the_call(seen):
    class Pixels:
        def __bool__(self):
            raise ValueError("The truth value of an array is ambiguous.")

    @observe.code
    def describe(photo: Annotated[object, Slot("Photo", image=True)]):
        return "a cat"

    with observe.run(agent="a"):
        assert describe(Pixels()) == "a cat"
    assert list(seen.run.module("describe").slots) == ["photo"]


def test_arguments_are_not_read_when_nothing_is_recorded():
    class Rows(list):
        def __iter__(self):
            raise AssertionError("read")

    @observe.code
    def count(rows):
        return len(rows)

    configure(enabled=False)
    with observe.run(agent="a"):
        assert count(Rows([1, 2])) == 2
