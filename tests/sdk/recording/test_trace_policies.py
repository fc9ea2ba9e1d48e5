"""LangGraph's and LangChain's own controls over what a trace holds."""

import asyncio

import pytest
from langchain.agents import middleware
from langchain_core.runnables import RunnableLambda
from langgraph import types
from langgraph.graph import START, StateGraph

from obagent_otel import observe
from obagent_otel.events import ModuleCompleted
from obagent_otel.observers import observer
from tests.support.graphs import QUESTION, State, adding_agent, line, says

needs_policies = pytest.mark.skipif(
    not hasattr(middleware, "configure_trace_policy"), reason="this release has no TracePolicy"
)


def with_policy(**processors):
    policy = types.TracePolicy(**processors)
    builder = StateGraph(State).add_node("step", says("said"), trace_policy=policy)
    return builder.add_edge(START, "step").compile()


@needs_policies
@pytest.mark.parametrize("is_async", [False, True])
def test_a_nodes_policy_shapes_its_record_once_and_nothing_else(seen, is_async):
    heard = []
    listener = observer(ModuleCompleted.name == "step", lambda event: heard.append(event.output))
    graph = with_policy(
        process_inputs=lambda state: {"count": len(state["log"])},
        process_outputs=types.omit_payload,
    )
    with observe.run("a", observers=[listener]):
        given = {"log": ["x", "y"]}
        result = asyncio.run(graph.ainvoke(given)) if is_async else graph.invoke(given)

    step = seen.run.module("step")
    assert (step.slots, step.output) == ({"count": 2}, {})
    assert step.span.attributes["obagent.masked"] == ["obagent.output", "obagent.slots"]
    assert (result, heard) == ({"log": ["x", "y", "said"]}, [{"log": ["said"]}])


@needs_policies
def test_a_processor_that_raises_lets_nothing_through(seen):
    with observe.run("a"):
        with_policy(process_inputs=lambda state: 1 / 0).invoke({"log": ["x"]})

    step = seen.run.module("step")
    assert (step.slots, step.output) == ({}, {"log": ["said"]})


@needs_policies
def test_a_middlewares_policy_and_the_default_for_agents_are_honoured(seen):
    class Greets(middleware.AgentMiddleware):
        trace_policy = types.TracePolicy(process_inputs=lambda state: {"own": True})

        def before_agent(self, state, runtime):
            return {"messages": [("user", "hello")]}

    middleware.configure_trace_policy(types.TracePolicy(process_inputs=types.omit_payload))
    try:
        with observe.run("a"):
            adding_agent(middleware=[Greets()]).invoke(QUESTION)
    finally:
        middleware.configure_trace_policy(None)

    assert seen.run.module("Greets.before_agent").slots == {"own": True}
    assert [node.slots for node in seen.run.modules("model")] == [{}, {}]
    assert seen.run.nodes("llm")[0].input


def test_a_node_that_is_tagged_hidden_has_no_box(seen):
    hidden = RunnableLambda(says("x")).with_config(tags=["langsmith:hidden"])
    with observe.run("a"):
        line(hidden=hidden, shown=says("y")).invoke({})

    assert [module.key for module in seen.run.walk()] == ["", "graph", "shown"]
