import gc
import sys
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from obagent_otel import configure, observe, testing
from obagent_otel._core import context
from obagent_otel._core.frames import Frame
from obagent_otel._core.numbering import join_ranges
from obagent_otel.testing import ScriptedChatModel, tool_call
from obagent_semconv.payloads import format_ranges
from tests.support.graphs import QUESTION, add, adding_agent, line, says

NUMBERS = st.lists(st.integers(0, 11), max_size=6)
EDITS = st.tuples(
    st.sampled_from(["add", "repeat", "rewrite", "rewrite inside", "copy", "drop", "prompt"]),
    st.integers(0, 99),
)


def long_history():
    return [HumanMessage([{"type": "text", "text": str(n)}], id=str(n)) for n in range(30)]


def texts(messages):
    return [message["parts"][0]["content"] for message in messages]


def run_nodes(**nodes):
    builder = StateGraph(MessagesState).add_sequence(list(nodes.items()))
    builder.add_edge(START, next(iter(nodes)))
    with observe.run("a"):
        builder.compile().invoke({"messages": long_history()})


@given(NUMBERS, NUMBERS)
def test_joined_ranges_are_those_of_the_joined_lists(before, after):
    assert join_ranges(format_ranges(before), format_ranges(after)) == format_ranges(before + after)


@given(st.lists(EDITS, max_size=10))
def test_a_model_call_shows_what_it_was_given_however_the_list_was_edited(edits):
    messages, expected = long_history(), []
    model = ScriptedChatModel("ok", cycle=True)
    with testing.capture() as seen, observe.run("a"):
        for step, (edit, number) in enumerate([("add", 0), *edits]):
            at, text = number % len(messages), f"step {step}"
            block = {"type": "text", "text": text}
            if edit == "add":
                messages.append(AIMessage([block]))
            elif edit == "repeat":
                messages.append(messages[at])
            elif edit == "rewrite":
                messages[at].content = [block]
            elif edit == "rewrite inside":
                messages[at].content[0]["text"] = text
            elif edit == "copy":
                messages[at] = messages[at].model_copy(deep=True)
            elif edit == "drop":
                del messages[at]
            else:
                messages.insert(0, SystemMessage([block]))
            expected.append([message.text for message in messages])
            model.invoke(messages)
    assert [texts(call.input) for call in seen.run.flow] == expected


def test_a_list_has_one_digest_whether_it_grew_or_came_whole(seen):
    messages = long_history()
    for lengths in ([10, 11, 30], [30]):
        with observe.run("a") as run:
            for length in lengths:
                run.finish(final_output=messages[:length])
    grown, whole = (run.span.attributes["obagent.output"] for run in seen.runs)
    assert grown == whole


@pytest.mark.parametrize("at, is_returned", [(-1, False), (-8, False), (3, True)])
def test_the_next_node_sees_a_change_that_is_recent_or_was_returned(seen, at, is_returned):
    def change(state):
        state["messages"][at].content[0]["text"] = "changed"
        return {"messages": [state["messages"][at]] * is_returned}

    run_nodes(change=change, after=lambda state: {})
    assert "changed" not in texts(seen.run.module("change").slots["messages"])
    assert texts(seen.run.module("after").slots["messages"])[at] == "changed"


@pytest.mark.parametrize("is_asked", [False, True])
def test_an_old_message_changed_in_silence_is_noticed_by_a_model_call_or_the_result(seen, is_asked):
    def change(state):
        state["messages"][3].content[0]["text"] = "changed"

    def ask(state):
        if is_asked:
            ScriptedChatModel("ok").invoke([SystemMessage("Be brief."), *state["messages"]])

    run_nodes(change=change, ask=ask, after=lambda state: {})
    assert texts(seen.run.module("graph").output["messages"])[3] == "changed"
    if is_asked:
        assert texts(seen.run.nodes("llm")[0].input)[4] == "changed"
        assert texts(seen.run.module("after").slots["messages"])[3] == "changed"


@pytest.mark.parametrize("name", [None, "named"])
def test_a_late_turn_of_a_loop_runs_no_more_of_our_python_than_an_early_one(seen, name):
    lines_by_turn = [0]

    def answer(messages):
        lines_by_turn.append(0)
        return tool_call("add", a=len(messages), b=1) if len(messages) < 80 else "done"

    def count(python_frame, event, arg):
        if "obagent_otel/_core" not in python_frame.f_code.co_filename:
            return None
        lines_by_turn[-1] += 1
        return count

    agent = create_agent(ScriptedChatModel(answer), [add], system_prompt="Add.", name=name)
    earlier = sys.gettrace()
    with observe.run("a"):
        sys.settrace(count)
        try:
            agent.invoke(QUESTION)
        finally:
            sys.settrace(earlier)
    assert 0 < min(lines_by_turn[35:40]) <= min(lines_by_turn[5:10]) * 1.05


def test_a_finished_run_holds_no_message_and_leaves_the_collector_only_its_root(seen):
    def frames():
        return sum(issubclass(type(one), Frame) for one in gc.get_objects())

    agent = adding_agent()
    gc.collect()
    gc.disable()
    try:
        before = frames()
        with observe.run("a"):
            agent.invoke(QUESTION)
            question = HumanMessage("Is it kept?")
            line(step=says("x")).invoke({"extra": [question]})
            held = weakref.ref(question)
            del question
        assert held() is None
        assert frames() - before == 1
    finally:
        gc.enable()


@pytest.mark.parametrize("mask", [None, lambda name, value: value])
def test_a_message_with_blocks_is_recognised_when_it_comes_again(seen, mask):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    message = AIMessage(
        [{"type": "text", "text": "Look."}, image], additional_kwargs={"reasoning_content": "Hm."}
    )
    configure(mask=mask)
    with observe.run("a"):
        histories = context.current_frame().run.histories
        assert histories.of([message]) is histories.of([message])
