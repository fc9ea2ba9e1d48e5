import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, Send

from obagent_otel import configure, observe
from obagent_otel._compat import pregel
from obagent_otel.integrations.langgraph import graph_spec, wrap
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.support.graphs import QUESTION, State, add, adding_agent, calling, line, outline, says

AGENT_STEPS = "model\n  llm scripted\ntools\n  tool add\nmodel\n  llm scripted".splitlines()


async def drain(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda graph: graph.invoke(QUESTION),
    "stream": lambda graph: list(graph.stream(QUESTION, stream_mode="messages")),
    "batch": lambda graph: graph.batch([QUESTION]),
    "ainvoke": lambda graph: asyncio.run(graph.ainvoke(QUESTION)),
    "abatch": lambda graph: asyncio.run(graph.abatch([QUESTION])),
    "astream": lambda graph: asyncio.run(drain(graph.astream(QUESTION))),
    "astream_events": lambda graph: asyncio.run(drain(graph.astream_events(QUESTION))),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_running_a_graph_gives_the_same_rows(seen, caplog, way):
    with observe.run("a"):
        WAYS[way](adding_agent())
    assert seen.run.outline().splitlines() == ["a", "  graph", *(f"    {s}" for s in AGENT_STEPS)]
    assert seen.run.output["messages"][-1]["parts"][0]["content"] == "3"
    assert all(call.input_tokens for call in seen.run.nodes("llm"))
    assert caplog.records == []


@pytest.mark.parametrize("way", WAYS)
def test_a_wrapped_graph_opens_its_own_run(seen, caplog, way):
    WAYS[way](wrap(adding_agent(), "a", user_id=7))
    assert seen.run.outline().splitlines() == ["a", *(f"  {step}" for step in AGENT_STEPS)]
    assert seen.run.slots == {"messages": seen.run.output["messages"][:1]}
    assert len(seen.run.output["messages"]) == 4
    assert {span.attributes["user.id"] for span in seen.spans} == {"7"}
    assert caplog.records == []


@pytest.mark.parametrize(
    "given",
    ["Hi", ("user", "Hi"), ["Hi"], [("human", "Hi")], [{"role": "user", "content": "Hi"}]],
)
def test_a_graphs_input_shows_as_messages_however_they_were_written(seen, given):
    with observe.run("a"):
        create_agent(ScriptedChatModel(["Hello"])).invoke({"messages": given})
    said = {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
    assert seen.run.module("graph").slots == {"messages": [said]}
    sent = [span.attributes.get("obagent.payload.items", "") for span in seen.spans]
    assert "".join(sent).count('"Hi"') == 1


@pytest.mark.parametrize("given", [[("chef", "Hi")], [{"content": "Hi"}], [7], [("a", "b", "c")]])
def test_what_a_graph_refuses_as_a_message_shows_as_it_was_given(seen, given):
    with pytest.raises((ValueError, NotImplementedError)), observe.run("a"):
        create_agent(ScriptedChatModel(["Hello"])).invoke({"messages": given})
    assert seen.run.module("graph").slots == {"messages": json.loads(json.dumps(given))}


def test_a_node_has_its_state_in_and_its_update_out(seen):
    with observe.run("a", project="p"):
        line(one=says("x"), two=says("y")).invoke({"log": []})
    two = seen.run.module("two")
    assert (two.module_key, two.declared, two.fingerprint) == ("p.a.two", False, "")
    assert (two.slots, two.output, two.ok) == ({"log": ["x"]}, {"log": ["y"]}, True)
    assert two.span.attributes["obagent.graph_node"] == "two"
    assert (
        '{"from":"one","to":"two"}' in seen.run.module("graph").span.attributes["obagent.display"]
    )


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_module_in_a_node_or_tool_is_called_by_that_node(seen, way):
    @tool
    def look() -> str:
        """Looks."""
        with observe.module("in_tool"):
            return "seen"

    def node(state):
        with observe.module("first"):
            ScriptedChatModel("hi").invoke("x")
        look.invoke({})

    async def async_node(state):
        async with observe.module("first"):
            await ScriptedChatModel("hi").ainvoke("x")
        await look.ainvoke({})

    with observe.run("a"):
        WAYS[way](line(work=node if way == "invoke" else async_node))
    assert seen.run.module("work").outline() == outline("""
        work
          first
            llm scripted
          tool look
          in_tool""")


def test_a_declared_body_and_its_node_are_one_box(seen):
    live = []

    def node(state):
        with observe.module("planner", kind="llm") as planner:
            planner.declare(system_prompt="Plan.")
            live.extend(span.attributes["obagent.module_key"] for span in seen.open_spans())
            ScriptedChatModel("hi").invoke("x")
        return {"log": ["planned"]}

    with observe.run("a"):
        line(before=says("x"), plan=node).invoke({"log": []})
    graph = seen.run.module("graph")
    assert [(step.name, step.seq) for step in graph.flow] == [("before", 0), ("planner", 1)]
    planner = graph.module("planner")
    assert planner.declared and planner.fingerprint
    assert (planner.slots, planner.output) == ({"log": ["x"]}, {"log": ["planned"]})
    assert planner.span.attributes["obagent.graph_node"] == "plan"
    assert live == ["default.a", "default.a.graph", "default.a.planner"]


def test_a_node_that_fails_after_its_module_keeps_its_own_box(seen):
    def node(state):
        with observe.module("fine"):
            pass
        raise ValueError("late")

    with pytest.raises(ValueError, match="late"), observe.run("a"):
        line(work=node).invoke({})
    assert seen.run.module("work").outline() == "work (failed)\n  fine"


def test_gathered_subgraphs_are_siblings_under_their_node(seen):
    async def main():
        together = asyncio.Barrier(3)

        async def inner(state):
            await together.wait()

        subgraph = line(inner=inner)

        async def fan(state):
            await asyncio.gather(*(subgraph.ainvoke({}) for _ in range(3)))

        async with observe.run("a"):
            await line(fan=fan).ainvoke({})

    asyncio.run(main())
    flow = seen.run.module("fan").flow
    assert [step.callee.outline() for step in flow] == ["fan.graph\n  fan.inner"] * 3
    assert len({(step.seq, step.fanout_group) for step in flow}) == 1
    assert flow[0].fanout_group


def test_a_subgraph_added_as_a_node_is_that_node(seen):
    builder = StateGraph(MessagesState).add_node("research", adding_agent(name="researcher"))
    with observe.run("a"):
        builder.add_edge(START, "research").compile().invoke(QUESTION)
    research = seen.run.module("research")
    assert [step.name for step in research.flow] == [
        "research.model",
        "research.tools",
        "research.model",
    ]
    assert research.kind == "agent"
    assert research.span.attributes["obagent.variant"]


def test_an_agent_module_is_the_agent_that_it_runs(seen):
    with observe.run("a"), observe.module("triage"):
        adding_agent().invoke(QUESTION)
    assert seen.run.module("triage").flow[0].name == "triage.model"


def test_sends_of_one_step_are_one_fan_out(seen):
    builder = StateGraph(State).add_node("a", says("a")).add_node("b", says("b"))
    builder.add_conditional_edges(START, lambda state: [Send(name, {}) for name in "aab"])
    with observe.run("a"):
        builder.compile().invoke({}, {"max_concurrency": 1})
    flow = seen.run.module("graph").flow
    assert {(step.seq, bool(step.fanout_group)) for step in flow} == {(0, True)}
    assert sorted(step.branch_key for step in flow) == ["a:0", "a:1", "b:2"]


def test_one_message_s_tool_calls_are_one_fan_out(seen):
    model = calling(tool_call("add", a=1, b=1), tool_call("add", a=2, b=2))
    builder = StateGraph(MessagesState).add_node("tools", ToolNode([add]))
    builder.add_node("ask", lambda state: {"messages": model.invoke(state["messages"])})
    with observe.run("a"):
        graph = builder.add_edge(START, "ask").add_edge("ask", "tools").compile()
        graph.invoke(QUESTION, {"max_concurrency": 1})
    assert seen.run.module("tools").outline() == "tools\n  | tool add\n  | tool add"


def test_a_retried_node_follows_its_failure(seen):
    outcomes = iter([ConnectionError("down"), None])

    def flaky(state):
        if error := next(outcomes):
            raise error

    retry = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node(flaky, retry_policy=retry).add_edge(START, "flaky")
    with observe.run("a"):
        builder.compile().invoke({})
    assert seen.run.module("graph").outline() == "graph\n  flaky (failed)\n  flaky"


def test_plumbing_and_idle_middleware_make_no_rows(seen):
    @before_model
    def idle(state, runtime):
        return None

    @before_model
    def busy(state, runtime):
        return {"messages": [("user", "Be brief.")]}

    agent = create_agent(ScriptedChatModel("ok"), [], middleware=[idle, busy])
    with observe.run("a"):
        (RunnableLambda(lambda _: QUESTION) | agent | RunnableLambda(str)).invoke(None)
    flow = seen.run.module("graph").flow
    assert [(step.name, step.seq) for step in flow] == [("busy.before_model", 0), ("model", 1)]


def test_nodes_left_out_keep_what_they_call(seen):
    configure(exclude_nodes=["named"], exclude_tags=["noisy"])

    def ask(state):
        ScriptedChatModel("hi").invoke("x")

    with observe.run("a"):
        line(named=ask, tagged=RunnableLambda(ask).with_config(tags=["noisy"])).invoke({})
    assert seen.run.module("graph").outline() == "graph\n  llm scripted\n  llm scripted"


def test_tasks_of_the_functional_api_are_modules(seen):
    @task
    def double(number):
        return number * 2

    @entrypoint()
    def main(number):
        return double(number).result()

    with observe.run("a"):
        assert main.invoke(2) == 4
    assert seen.run.module("main.double").output == 4


def test_a_retriever_shows_its_query_and_documents(seen):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("退款", id="d1", metadata={"score": 0.5})]

    with observe.run("a"):
        Shelf().invoke("refunds")
    (step,) = seen.run.flow
    assert (step.name, step.input) == ("Shelf", "refunds")
    assert step.output == [
        {"id": "d1", "score": 0.5, "content": "退款", "metadata": {"score": 0.5}}
    ]


def test_nothing_crosses_between_concurrent_runs(seen):
    model = ScriptedChatModel(lambda messages: messages[-1].content, delay_s=0.005)
    graph = line(echo=lambda state: {"log": [model.invoke(state["log"][0]).content]})
    together = threading.Barrier(4)

    def in_thread(word):
        with observe.run("a", objective=word):
            together.wait(60)
            graph.invoke({"log": [word]})

    async def in_task(word):
        async with observe.run("a", objective=word):
            await graph.ainvoke({"log": [word]})

    async def main():
        await asyncio.gather(*map(in_task, "efgh"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(in_thread, "abcd"))
    asyncio.run(main())
    assert len({run.span.trace_id for run in seen.runs}) == 8
    for run in seen.runs:
        (call,) = run.nodes("llm")
        assert call.input[0]["parts"][0]["content"] == run.slots["objective"]


def test_a_stream_left_unfinished_is_interrupted(seen):
    with observe.run("a"):
        stream = line(one=says("x"), two=says("y")).stream({})
        next(stream)
    assert seen.run.outline() == "a\n  graph (interrupted)\n    one"
    stream.close()


def test_a_cancelled_tool_is_interrupted(seen):
    async def main():
        started = asyncio.Event()

        @tool
        async def hang() -> str:
            """Never returns."""
            started.set()
            await asyncio.Event().wait()

        async def work():
            async with observe.run("a"):
                await create_agent(calling(tool_call("hang")), [hang]).ainvoke(QUESTION)

        running = asyncio.create_task(work())
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    assert seen.run.status == seen.run.nodes("tool")[0].status == "interrupted"


def looping(plan):
    builder = StateGraph(State).add_node("plan", plan).add_node("act", says("acted"))
    builder.add_edge(START, "plan").add_edge("plan", "act")
    return builder.add_conditional_edges("act", lambda s: "ok", {"ok": END, "no": "plan"}).compile()


def test_graph_spec_marks_branches_and_loops_and_names_the_modules_that_run(seen):
    def plan(state):
        with observe.module("planner"):
            pass

    graph = looping(plan)
    with observe.run("a"), observe.module("loop", spec=graph_spec(graph, titles={"act": "Act"})):
        graph.invoke({})
    loop = seen.run.module("loop")
    assert loop.structure["graph"]["edges"][2:] == [
        {"from": "act", "to": "plan", "conditional": True, "label": "no", "loop": True},
        {"from": "act", "to": "__end__", "conditional": True, "label": "ok"},
    ]
    named = [node["module_key"] for node in loop.structure["graph"]["nodes"]]
    assert named == [step.callee.module_key for step in loop.flow]
    assert named == ["default.a.planner", "default.a.loop.act"]
    assert loop.module("loop.act").title == "Act"


def test_editing_a_node_of_a_wrapped_graph_is_a_new_version(seen):
    def first(state):
        return {"log": [1]}

    def second(state):
        return {"log": [2]}

    for node in (first, first, second):
        with observe.run("a"):
            wrap(looping(node), "loop").with_config(tags=["t"]).invoke({})
    one, same, edited = (run.module("loop").fingerprint for run in seen.runs)
    assert one == same != edited


def test_wrap_refuses_a_builder():
    with pytest.raises(TypeError, match=r"builder\.compile\(\)"):
        wrap(StateGraph(State))


@pytest.mark.parametrize("way", WAYS)
def test_nodes_are_still_captured_when_the_graph_s_own_frame_cannot_be_found(
    seen, monkeypatch, way
):
    monkeypatch.setattr(pregel, "_MAX_FRAMES_ABOVE", 0)
    with observe.run("a"):
        WAYS[way](adding_agent())
    assert seen.run.outline().splitlines() == ["a", *(f"  {step}" for step in AGENT_STEPS)]
    assert seen.run.module("tools").slots and seen.run.module("tools").output
