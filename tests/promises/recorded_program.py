"""One run with every kind of row that the SDK makes."""

from langchain.agents import create_agent

import obagent_otel
from obagent_otel import observe
from obagent_otel.events import ObserverAlert, ToolCallEvent
from obagent_otel.observe import InputBlock
from obagent_otel.observers import BaseObserver
from obagent_otel.testing import ScriptedChatModel, reply, tool_call
from obagent_otel.watch import EventWatch


class Lookout(BaseObserver):
    def process(self, events, ctx):
        return ObserverAlert("lookout", "warning", "A tool was called.")


def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"{city}：晴"


model = ScriptedChatModel(
    [reply("", tool_call("weather", city="北京"), reasoning="先查。"), "晴。"]
)
lookout = Lookout("lookout", EventWatch(ToolCallEvent))
with (
    observe.run("support", objective="天气？", session_id="s", user_id="u", observers=[lookout]),
    observe.module("answer", task_id="t") as answer,
):
    prompt = answer.declare(
        system_prompt="Be brief.",
        blocks=[InputBlock("Question", "北京天气？🌤️", key="question")],
        extra={"nodes": [{"key": "judge", "module_key": "judge"}]},
    )
    agent = create_agent(model, [weather], system_prompt="Be brief.")
    answer.set_output(agent.invoke({"messages": [("user", prompt)]}), ok=True)
    answer.map("judge", lambda branch, n: branch.set_output(2**64 + n, ok=bool(n)), range(2))
    answer.record_note("Done.")
    obagent_otel.annotate(answer, "correct", 1, "对")
