import asyncio
import json
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.callbacks.manager import CallbackManager, handle_event
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from opentelemetry.trace import StatusCode

from obagent_otel import observe
from obagent_otel.testing import tool_call
from tests.support.graphs import QUESTION, adding_agent, calling, line, says

THREAD = {"configurable": {"thread_id": "t1"}}


@tool
def ask() -> str:
    """Asks a person."""
    return interrupt("May I?")


def asking_node(state):
    return {"log": [interrupt("May I?")]}


PAUSING = {
    "node": lambda saver: line(saver, ask=asking_node),
    "subgraph": lambda saver: line(saver, outer=line(ask=asking_node)),
    "tool": lambda saver: create_agent(calling(tool_call("ask")), [ask], checkpointer=saver),
    "middleware": lambda saver: adding_agent(
        middleware=[HumanInTheLoopMiddleware({"add": True})], checkpointer=saver
    ),
}
ANSWER = {"decisions": [{"type": "approve"}]}


@pytest.mark.parametrize("place", PAUSING)
@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupt_is_a_pause_and_its_resume_joins_the_session(seen, caplog, place, is_async):
    saver = InMemorySaver()
    results = []
    for given in (QUESTION, Command(resume=ANSWER)):
        # Built anew, so that only the checkpoint carries over.
        graph = PAUSING[place](saver)
        with observe.run("a"):
            run = graph.ainvoke if is_async else graph.invoke
            results.append(asyncio.run(run(given, THREAD)) if is_async else run(given, THREAD))
    paused, resumed = seen.runs
    asked = results[0]["__interrupt__"][0].value
    waiting = [module for module in paused.walk() if module.status == "paused"]
    assert len(waiting) >= 3 and waiting[0] is paused
    assert all(module.output["__interrupt__"][0]["value"] == asked for module in waiting)
    assert all(span.status is StatusCode.UNSET for span in seen.spans)
    assert {module.status for module in resumed.walk()} == {"success"}
    assert resumed.slots == resumed.module("graph").slots == {"resume": ANSWER}
    assert {span.attributes["session.id"] for span in seen.spans} == {"t1"}
    assert caplog.records == []


ONE_LEG = """
import json, pathlib, pickle, sys
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from obagent_otel import observe, testing

file, saver, given = pathlib.Path(sys.argv[1]), InMemorySaver(), {"messages": ["Refund it."]}
if file.exists():
    checkpoints, writes, blobs = pickle.loads(file.read_bytes())
    saver.storage["t1"].update(checkpoints)
    saver.writes.update(writes)
    saver.blobs.update(blobs)
    given = Command(resume="yes")
builder = StateGraph(MessagesState).add_edge(START, "ask")
builder.add_node("ask", lambda state: {"messages": [interrupt("May I?")]})
with testing.capture() as seen, observe.run("a"):
    builder.compile(checkpointer=saver).invoke(given, {"configurable": {"thread_id": "t1"}})
file.write_bytes(pickle.dumps((dict(saver.storage["t1"]), dict(saver.writes), dict(saver.blobs))))
node = seen.run.module("ask")
print(json.dumps({
    "run_id": seen.run.run_id,
    "status": seen.run.status,
    "slots": seen.run.slots,
    "sessions": sorted({span.attributes["session.id"] for span in seen.spans}),
    "state": [message["parts"][0]["content"] for message in node.slots["messages"]],
}))
"""


@pytest.mark.slow
def test_a_resume_in_a_new_process_joins_the_session_with_its_answer_as_input(tmp_path):
    command = [sys.executable, "-c", ONE_LEG, tmp_path / "checkpoints"]
    paused, resumed = (json.loads(subprocess.check_output(command)) for _ in range(2))
    assert (paused["status"], resumed["status"]) == ("paused", "success")
    assert paused["run_id"] != resumed["run_id"]
    assert paused["sessions"] == resumed["sessions"] == ["t1"]
    assert resumed["slots"] == {"resume": "yes"}
    assert resumed["state"] == ["Refund it."]


def test_a_run_that_resumes_its_own_pause_succeeds_and_keeps_its_session(seen):
    graph = PAUSING["node"](InMemorySaver())
    with observe.run("a", session_id="mine"):
        graph.invoke({}, THREAD)
        graph.invoke(Command(resume="yes"), THREAD)
    assert [seen.run.status, *(step.status for step in seen.run.flow)] == [
        "success",
        "paused",
        "success",
    ]
    assert seen.run.span.attributes["session.id"] == "mine"


def test_a_breakpoint_is_a_pause(seen):
    with observe.run("a"):
        graph = line(InMemorySaver(), one=says("x"), two=says("y"))
        graph.invoke({}, THREAD, interrupt_before=["two"])
    assert seen.run.outline() == "a (paused)\n  graph (paused)\n    one"


def test_an_interrupt_in_a_branch_still_reaches_the_graph(seen):
    @observe.workflow
    def review(state):
        observe.current().map("ask", lambda branch, item: interrupt(item), ["May I?"])

    with observe.run("a"):
        result = line(InMemorySaver(), review=review).invoke({}, THREAD)
    assert result["__interrupt__"][0].value == "May I?"
    assert seen.run.module("review").outline() == "review (paused)\n  | ask (paused)"


def test_a_handoff_to_the_parent_graph_succeeds_and_names_its_target(seen):
    @tool
    def transfer() -> Command:
        """Hands over to billing."""
        return Command(goto="billing", graph=Command.PARENT)

    builder = StateGraph(MessagesState).add_node("billing", lambda state: None)
    builder.add_node("triage", create_agent(calling(tool_call("transfer")), [transfer]))
    with observe.run("a"):
        builder.add_edge(START, "triage").compile().invoke(QUESTION)
    assert {module.status for module in seen.run.walk()} == {"success"}
    assert seen.run.nodes("tool")[0].output["goto"] == "billing"
    assert seen.run.module("triage").output["goto"] == "billing"
    assert seen.run.module("graph").flow[-1].name == "billing"


@pytest.mark.parametrize("callback", ["on_interrupt", "on_resume"])
def test_a_graphs_own_callbacks_cause_no_warning_if_they_reach_our_handler(seen, caplog, callback):
    # The releases that we test on send these only to LangGraph's own kind of handler.
    with observe.run("a"):
        (handler,) = CallbackManager.configure().handlers
        handle_event([handler], callback, None, object())
    assert caplog.records == []
