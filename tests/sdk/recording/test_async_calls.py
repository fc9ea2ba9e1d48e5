import asyncio

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel

from obagent_otel import observe
from obagent_otel.events import ModelRequest, ObserverAlert, TextInput, ToolCallEvent
from obagent_otel.observers import Halted, observer
from obagent_otel.testing import ScriptedChatModel, tool_call
from tests.support.graphs import calling
from tests.support.model_server import ModelServer


class Tone(BaseModel):
    polite: bool


def in_a_run(work, **options):
    async def main():
        async with observe.run("a", **options):
            return await work()

    return asyncio.run(main())


def test_acall_makes_the_declared_call_and_its_calls_run_side_by_side(seen):
    @observe.llm(system_prompt="Judge.", model=ScriptedChatModel(lambda _: {"polite": True}))
    async def judge(answer: str) -> Tone:
        return await observe.acall()

    assert in_a_run(lambda: asyncio.gather(judge("a"), judge("b"))) == [Tone(polite=True)] * 2
    assert len({node.fanout_group for node in seen.run.flow} - {""}) == 1
    assert [call.input[1]["parts"][0]["content"] for call in seen.run.nodes("llm")] == [
        "【answer】\na",
        "【answer】\nb",
    ]


@pytest.mark.parametrize("make", [observe.acall, observe.areact])
def test_a_transient_failure_is_retried_and_an_interrupter_heard_once_on_the_loop(seen, make):
    loops = []

    @observer(ModelRequest, interrupt=True)
    async def redact(event):
        loops.append(asyncio.get_running_loop())
        return event.replace(parts=[TextInput("***")])

    async def work():
        loops.append(asyncio.get_running_loop())
        return await make(model=server.openai_model(), user="secret")

    with ModelServer() as server:
        server.fail(503)
        server.openai("fine")
        assert in_a_run(work, observers=[redact]) == "fine"

    assert [request["messages"][0]["content"] for request in server.requests] == ["***"] * 2
    assert (len(loops), len(set(loops))) == (2, 1)


def test_areact_runs_async_tools_and_a_halt_stops_them(seen):
    ran = []

    @tool
    async def delete(path: str) -> str:
        """Deletes a file."""
        ran.append(path)
        return "gone"

    def work(**options):
        model = calling(tool_call("delete", path="/tmp/x"))
        return lambda: observe.areact(model=model, tools=[delete], user="go", **options)

    guard = observer(ToolCallEvent, lambda event: ObserverAlert("guard", "fatal", "no"))
    assert in_a_run(work()) == "3"
    with pytest.raises(Halted):
        in_a_run(work(), observers=[guard])
    assert in_a_run(work(on_halt="reply"), observers=[guard]) == "HALTED: FATAL: no"
    assert ran == ["/tmp/x"]
