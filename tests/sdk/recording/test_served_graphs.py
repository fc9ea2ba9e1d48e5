"""Graphs as people serve them: streamed on, left early, with routers and callbacks of their own."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from obagent_otel import observe
from obagent_otel.integrations.langgraph import wrap
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.support.graphs import QUESTION, State, add, calling, line, outline, says

THREAD = {"configurable": {"thread_id": "t"}}


def ask(state):
    return {"log": [ScriptedChatModel("an answer").invoke("a question").text]}


@pytest.mark.parametrize("how", ["stream", "astream"])
@pytest.mark.parametrize("around", ["wrap", "generator"])
def test_what_is_open_at_a_chunk_keeps_its_later_children(seen, how, around):
    resumed = threading.Event()

    def after_a_chunk(state):
        assert resumed.wait(60)
        with observe.module("inner", kind="code"):
            pass
        return ask(state)

    app = line(sub=line(first=ask, second=after_a_chunk))
    options = {"subgraphs": True, "stream_mode": ["messages", "updates"]}

    @observe.workflow(key="serve")
    def stream(state, **options):
        yield from app.stream(state, **options)

    @observe.workflow(key="serve")
    async def astream(state, **options):
        async for chunk in app.astream(state, **options):
            yield chunk

    serve = getattr(wrap(app, "serve"), how) if around == "wrap" else locals()[how]

    async def consume():
        async for _ in serve({}, **options):
            resumed.set()

    with observe.run("test"):
        if how == "astream":
            asyncio.run(consume())
        else:
            for _ in serve({}, **options):
                resumed.set()

    assert [node.name for node in seen.run.module("serve.sub").flow] == [
        "serve.sub.first",
        "serve.sub.second",
    ]
    assert [node.name for node in seen.run.module("serve.sub.second").flow] == ["inner", "scripted"]


def test_a_declared_router_is_not_taken_for_its_nodes_body(seen):
    @observe.code
    def route(state):
        return "b"

    builder = StateGraph(State).add_node("a", says("hello")).add_node("b", says("bye"))
    app = builder.add_edge(START, "a").add_conditional_edges("a", route, ["b"]).compile()
    with observe.run("test"):
        app.invoke({})

    node = seen.run.module("a")
    assert node.output == {"log": ["hello"]}
    assert [call.name for call in node.flow] == ["route"]


@pytest.mark.parametrize("callbacks", [[], [BaseCallbackHandler()]])
def test_a_call_with_callbacks_of_its_own_stays_in_its_node(seen, callbacks):
    def node(state):
        ScriptedChatModel("one").invoke("?", {"callbacks": callbacks})
        ScriptedChatModel("two").with_config(callbacks=callbacks).invoke("?")
        line(inner=ask).invoke({}, {"callbacks": callbacks})

    with observe.run("test"):
        line(node=node).invoke({})

    assert seen.run.outline() == outline("""
        test
          graph
            node
              llm scripted
              llm scripted
              node.graph
                node.inner
                  llm scripted
    """)


@pytest.mark.parametrize("how", ["stream", "astream"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_leaving_a_stream_at_its_question_is_a_pause(seen, how, wrapped):
    app = line(InMemorySaver(), approve=lambda state: {"log": [interrupt("May I?")]})
    served = wrap(app, "test") if wrapped else app

    def consume():
        for update in served.stream({}, THREAD):
            if "__interrupt__" in update:
                break

    async def aconsume():
        async for update in served.astream({}, THREAD):
            if "__interrupt__" in update:
                break

    work = consume if how == "stream" else lambda: asyncio.run(aconsume())
    work() if wrapped else observe.run("test")(work)()

    assert {module.status for module in seen.run.walk()} == {"paused"}
    assert seen.run.output["__interrupt__"][0]["value"] == "May I?"


def test_a_call_of_a_tool_that_does_not_exist_is_a_failed_tool_call(seen):
    model = calling(tool_call("add", a=1, b=2), tool_call("subtract", a=1, b=2))
    with observe.run("test"):
        create_agent(model, [add]).invoke(QUESTION)

    calls = {node.name: node for node in seen.run.nodes("tool")}
    assert {name: node.ok for name, node in calls.items()} == {"add": True, "subtract": False}
    assert "not a valid tool" in calls["subtract"].output


def chain(text="Be brief.", model="one"):
    prompt = ChatPromptTemplate([("user", text)])
    return prompt | ScriptedChatModel("ok", model_name=model, cycle=True) | (lambda reply: {})


def this(state):
    return {}


def that(state):
    return {"log": []}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (chain(), chain(text="Be kind.")),
        (chain(), chain(model="two")),
        (RunnableLambda(this).with_retry(), RunnableLambda(that).with_retry()),
        (RunnableLambda(this) | this, RunnableLambda(that) | this),
        (RunnableParallel(log=lambda state: []), RunnableParallel(log=lambda state: ["a"])),
    ],
    ids=["prompt", "model", "retry", "sequence", "parallel"],
)
def test_an_edit_inside_a_composed_node_is_a_new_version(seen, before, after):
    for node in (before, before, after):
        wrap(line(node=node), "test").invoke({})
    first, again, edited = (run.fingerprint for run in seen.runs)
    assert first == again != edited


def test_a_call_with_wrong_arguments_fails_under_the_same_version(seen):
    @observe.code
    def double(n):
        return 2 * n

    with observe.run("test"):
        double(1)
        with pytest.raises(TypeError):
            double()
    worked, failed = seen.run.modules("double")
    assert (failed.status, failed.fingerprint) == ("failed", worked.fingerprint)


def test_an_optional_return_annotation_is_the_schema(seen):
    class Answer(BaseModel):
        n: int

    @observe.llm(model=ScriptedChatModel([{"n": 1}]))
    def answer(question: str) -> Answer | None:
        return observe.call()

    with observe.run("test"):
        assert answer("?") == Answer(n=1)


def test_a_later_finish_keeps_the_status_that_it_does_not_name(seen):
    with observe.run("test") as run:
        run.finish(status="failed", error="no budget")
        run.finish(final_output="sorry")
    assert (seen.run.status, seen.run.ok, seen.run.output) == ("failed", False, "sorry")


def test_a_node_that_computes_with_a_declared_helper_keeps_its_own_box(seen):
    @observe.code
    def shout(word):
        return word.upper()

    with observe.run("test"):
        line(
            hands_on=lambda state: {"log": [shout("a")]},
            computes=lambda state: {"log": [shout("b") + "!"]},
            shout=lambda state: {"log": [shout("c") + "!"]},
        ).invoke({})

    nodes = [call.callee for call in seen.run.module("graph").flow]
    assert [(node.key, node.output) for node in nodes] == [
        ("shout", "A"),
        ("computes", {"log": ["B!"]}),
        ("shout.node", {"log": ["C!"]}),
    ]


class Yes(BaseModel):
    yes: bool


class No(BaseModel):
    no: bool


@pytest.mark.parametrize(
    "dressed",
    [
        lambda model, schema: model.with_structured_output(schema),
        lambda model, schema: model.with_structured_output(schema, include_raw=True),
        lambda model, schema: model.bind_tools([schema]).with_retry(),
        lambda model, schema: model.bind_tools([schema]).with_fallbacks([model]),
    ],
)
def test_a_model_inside_wrappers_is_versioned_with_what_is_bound_to_it(seen, dressed):
    with observe.run("test"):
        for name, schema in (("a", Yes), ("a", Yes), ("b", Yes), ("a", No)):
            with observe.module("judge") as judge:
                judge.declare(model=dressed(ScriptedChatModel([], model_name=name), schema))

    judges = seen.run.modules("judge")
    assert [judge.structure["model"] for judge in judges] == ["a", "a", "b", "a"]
    assert judges[0].fingerprint == judges[1].fingerprint
    assert len({judge.fingerprint for judge in judges}) == 3
