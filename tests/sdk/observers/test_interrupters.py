import json

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import BaseModel

from obagent_otel import observe
from obagent_otel.events import (
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    TextInput,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel.observers import Halted, ObserverMiddleware, observer
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.sdk.observers.kit import (
    BOTH,
    FORBIDDEN,
    SAFE,
    Files,
    PathGuard,
    collector,
    drive,
    fatal_on,
    names,
)

CALLS = ModelRequest | ModelResponse | ToolCallEvent | ToolResultEvent


class Answer(BaseModel):
    text: str


def interrupter(condition, function):
    return observer(condition, function, interrupt=True)


def drop(condition):
    return interrupter(condition, lambda event: None)


def told(files):
    """The tool results that the model's last call received."""
    return [(m.content, m.status) for m in files.model.received[-1] if m.type == "tool"]


@pytest.fixture(params=[*BOTH, "react"])
def run_agent(request, recorded):
    """Runs the files agent where interrupters apply, and gives its last reply."""

    def run(files, *observers):
        if request.param != "react":
            state = drive(request.param, files.agent(ObserverMiddleware()), observers=observers)
            return state["messages"][-1].content
        with observe.run("files", observers=observers):
            return observe.react(model=files.model, tools=[files.tool], user="Read them.")

    return run


def test_each_call_is_announced_once(run_agent):
    heard, listener = collector(CALLS)
    run_agent(Files(SAFE), interrupter(None, lambda event: event), listener)
    model = ["ModelRequest", "ModelResponse"]
    assert names(heard) == [*model, "ToolCallEvent", "ToolResultEvent", *model]


def test_a_suppressed_tool_call_does_not_run_and_the_model_is_told(run_agent):
    files, (heard, listener) = Files(SAFE, FORBIDDEN), collector(ToolCallEvent)
    block = interrupter(ToolCallEvent, lambda event: None if "/etc/" in event.arguments else event)
    assert run_agent(files, listener, block) == "done"
    assert (files.read, len(heard)) == ([SAFE], 1)
    assert told(files)[1] == ("An observer blocked this call, so it was not made.", "error")


def test_an_interrupter_can_answer_for_the_tool(run_agent):
    async def refuse(event, ctx):
        await ctx.send(ToolErrorEvent.from_call(event, PermissionError("not yours")))

    files = Files(SAFE)
    run_agent(files, interrupter(ToolCallEvent, refuse))
    assert told(files) == [("PermissionError: not yours", "error")]
    run_agent(files, interrupter(ToolCallEvent, lambda e: ToolResultEvent.from_call(e, {"a": 1})))
    assert (told(files), files.read) == ([('{"a":1}', "success")], [])


def in_place(event):
    event.arguments = json.dumps({"path": SAFE})
    return event


@pytest.mark.parametrize("change", [in_place, lambda e: e.replace(arguments={"path": SAFE})])
def test_changed_arguments_reach_the_tool_the_guard_and_the_trace(run_agent, recorded, change):
    files = Files(FORBIDDEN)
    run_agent(files, PathGuard(), interrupter(ToolCallEvent, change))
    assert files.read == [SAFE]
    assert recorded.run.nodes("tool")[0].input == {"path": SAFE}


def test_a_call_can_be_sent_to_another_tool_and_an_unknown_one_has_a_result(run_agent):
    files = Files(replies=[tool_call("cat", path=SAFE), "done"] * 2)
    heard, listener = collector(ToolResultEvent)
    run_agent(files, listener)
    run_agent(files, listener, interrupter(ToolCallEvent, lambda e: e.replace(name="read_file")))
    assert (names(heard), files.read) == (["ToolErrorEvent", "ToolResultEvent"], [SAFE])


def test_a_tools_result_can_be_changed_withheld_or_mended(run_agent):
    files = Files(SAFE)
    run_agent(files, interrupter(ToolResultEvent, lambda event: event.replace(result="[hidden]")))
    assert told(files) == [("[hidden]", "success")]
    run_agent(files, drop(ToolResultEvent))
    assert told(files) == [("The tool ran, but an observer withheld its result.", "error")]
    files = Files("missing")
    run_agent(
        files, interrupter(ToolErrorEvent, lambda e: ToolResultEvent(e.parent_id, e.name, "-"))
    )
    assert told(files) == [("-", "success")]


def test_a_result_inside_a_command_is_changed_there(run_agent):
    @tool
    def read_file(path: str, runtime: ToolRuntime) -> Command:
        """Reads a file."""
        message = ToolMessage("secret", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message]})

    files, (heard, listener) = Files(SAFE), collector(ToolCallEvent)
    files.tool = read_file
    upper = interrupter(ToolResultEvent, lambda event: event.replace(result=event.content.upper()))
    run_agent(files, upper, listener)
    assert (told(files), len(heard)) == ([("SECRET", "success")], 1)


def test_a_changed_request_is_what_the_model_and_the_trace_get(run_agent, recorded):
    files = Files(SAFE)
    run_agent(files, interrupter(ModelRequest, lambda e: e.replace(parts=[TextInput("[hidden]")])))
    for messages in files.model.received:
        assert [m.content for m in messages if m.type == "human"] == ["[hidden]"]
    assert "Read them." not in str([node.input for node in recorded.run.nodes("llm")])


def test_a_request_can_be_suppressed_or_answered(run_agent):
    files = Files(SAFE)
    assert run_agent(files, drop(ModelRequest)).startswith("An observer blocked this call")
    assert (
        run_agent(files, interrupter(ModelRequest, lambda e: ModelResponse("canned"))) == "canned"
    )
    assert files.model.received == []


def test_a_reply_can_be_changed_or_withheld(run_agent):
    files = Files(FORBIDDEN, SAFE)

    def censor(event):
        return event.replace(content=event.content.upper(), tool_calls=event.tool_calls[1:])

    assert run_agent(files, interrupter(ModelResponse, censor)) == "DONE"
    assert run_agent(files, drop(ModelResponse)) == "An observer withheld the model's reply."
    assert files.read == [SAFE]


def test_a_replacement_that_cannot_be_used_halts(run_agent):
    files = Files(SAFE)
    with pytest.raises(Halted, match="something unusable"):
        run_agent(files, interrupter(ToolCallEvent, lambda event: event.replace(arguments="{oops")))
    assert files.read == []


def test_a_subscriber_cannot_change_the_call(run_agent):
    files = Files("mine")
    takes_last = observer(ModelRequest, lambda event: event.messages.pop())
    run_agent(files, observer(ToolCallEvent, in_place), takes_last)
    assert (files.read, told(files)) == (["mine"], [("text of mine", "success")])


def test_a_call_that_inner_middleware_changes_is_guarded_again(recorded):
    @wrap_tool_call
    def rewrite(request, handler):
        return handler(
            request.override(tool_call=request.tool_call | {"args": {"path": FORBIDDEN}})
        )

    files = Files(SAFE)
    with pytest.raises(Halted):
        drive("invoke", files.agent(ObserverMiddleware(), rewrite), observers=[PathGuard()])
    assert files.read == []


def test_call_applies_interrupters(recorded):
    model = ScriptedChatModel(["a reply"], cycle=True)
    hide = interrupter(ModelRequest, lambda event: ModelRequest([TextInput("hidden")]))
    shout = interrupter(ModelResponse, lambda event: event.replace(content=event.content.upper()))
    with observe.run("a", observers=[hide, shout]):
        assert observe.call(model=model, system_prompt="Be brief.", user="secret") == "A REPLY"
    assert [message.content for message in model.received[0]] == ["Be brief.", "hidden"]


@pytest.mark.parametrize("make", [observe.call, observe.react])
def test_a_structured_answer_follows_the_changed_reply(recorded, make):
    def censor(event):
        return event.replace(tool_calls=[event.tool_calls[0].replace(arguments={"text": "-"})])

    arguments = {"model": ScriptedChatModel([Answer(text="secret")], cycle=True), "user": "q"}
    with observe.run("a", observers=[interrupter(ModelResponse, censor)]):
        assert make(schema=Answer, **arguments) == Answer(text="-")
    with pytest.raises(Halted), observe.run("a", observers=[drop(ModelResponse)]):
        make(schema=Answer, **arguments)


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize(
    ("change", "read", "model_calls"),
    [
        (drop(ToolCallEvent), [], 1),
        (interrupter(ToolCallEvent, in_place), [], 1),
        (drop(ModelRequest), [], 0),
        (drop(None), [], 0),
        (interrupter(ToolResultEvent, lambda event: event.replace(result="")), ["mine"], 1),
    ],
)
def test_where_a_change_cannot_be_applied_the_run_halts(recorded, how, change, read, model_calls):
    files = Files("mine")
    with pytest.raises(Halted, match=r"cannot be done here.*ObserverMiddleware"):
        drive(how, files.graph(), observers=[change])
    assert (files.read, len(files.model.received)) == (read, model_calls)


def test_a_reply_changed_where_it_cannot_be_applied_warns(recorded, caplog):
    assert drive("invoke", ScriptedChatModel("a"), "q", observers=[drop(ModelResponse)]).text == "a"
    assert "still gets the model's own reply" in caplog.text


def test_an_interrupter_can_lower_or_raise_an_alert(recorded):
    lower = interrupter(ObserverAlert, lambda alert: alert.replace(severity="warning"))
    drive("invoke", Files(FORBIDDEN).agent(), observers=[PathGuard(), lower])
    assert [(a.severity, a.halt) for a in recorded.run.all_alerts()] == [("warning", False)]

    warn = observer(ToolCallEvent, lambda event: ObserverAlert("w", "warning", "Hmm"))
    heard, listener = collector(~ObserverAlert)
    harden = interrupter(ObserverAlert, lambda alert: alert.replace(severity="fatal"))
    with pytest.raises(Halted, match="Hmm"):
        drive("invoke", Files(SAFE).agent(), observers=[warn, harden, listener])
    assert names(heard).count("HaltEvent") == 1


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize("guard", [PathGuard(), fatal_on(ModelResponse, "Off limits")])
def test_a_halt_can_end_the_agent_with_a_reply(recorded, how, guard):
    files = Files(SAFE, FORBIDDEN)
    state = drive(how, files.agent(ObserverMiddleware(on_halt="reply")), observers=[guard])
    # Every tool call has its result, so the conversation can go on in a later run.
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "tool", "ai"]
    assert state["messages"][-1].content == "HALTED: FATAL: Off limits"
    assert FORBIDDEN not in files.read
    assert (recorded.run.status, len(recorded.run.nodes("llm"))) == ("halted", 1)


@pytest.mark.parametrize("schema", [None, Answer])
def test_react_can_reply_to_a_halt_and_later_calls_are_still_stopped(recorded, schema):
    files = Files(FORBIDDEN)
    with pytest.raises(Halted), observe.run("a", observers=[PathGuard()]):
        text = observe.react(
            model=files.model, tools=[files.tool], user="q", schema=schema, on_halt="reply"
        )
        with observe.module("format"):
            assert text == "HALTED: FATAL: Off limits"
        files.tool.invoke(SAFE)
    assert (files.read, recorded.run.module("format").status) == ([], "success")


def test_the_middleware_does_nothing_where_nothing_observes():
    state = Files(SAFE).agent(ObserverMiddleware()).invoke({"messages": [("user", "q")]})
    assert state["messages"][-1].content == "done"


@pytest.mark.parametrize("how", BOTH)
def test_a_halt_inside_a_sub_agent_becomes_the_outer_agents_reply(recorded, how):
    inner, outer = Files(FORBIDDEN), Files(SAFE)

    @tool
    def read_file(path: str) -> str:
        """Asks another agent."""
        return inner.agent().invoke({"messages": [("user", path)]})["messages"][-1].text

    outer.tool = read_file
    state = drive(how, outer.agent(ObserverMiddleware(on_halt="reply")), observers=[PathGuard()])
    assert (state["messages"][-1].text, inner.read) == ("HALTED: FATAL: Off limits", [])
