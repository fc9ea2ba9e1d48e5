"""A user's program: three runs, of which the last has an edited prompt. It prints what it saw."""

import json
import sys

from langchain_core.tools import tool

import obagent_otel
from obagent_otel import observe
from obagent_otel.observe import InputBlock
from obagent_otel.testing import ScriptedChatModel, reply


@tool
def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"{city}：晴，21°C ☀️"


def shorten(text):
    return text[:2]


def judge(branch, rule):
    model = ScriptedChatModel([reply("通过", input_tokens=10, output_tokens=1)])
    prompt = branch.declare(system_prompt="Judge.", blocks=[InputBlock("Rule", rule, key="rule")])
    branch.set_output(model.invoke(prompt).text, ok=True)


def answer(system_prompt, question):
    drafted = reply("北京今天晴。", reasoning="先查天气。", input_tokens=100, output_tokens=7)
    model = ScriptedChatModel([drafted], temperature=0.25)
    with (
        observe.run(agent="support", project=sys.argv[1], objective=question) as run,
        observe.module("triage", title="分诊") as ctx,
    ):
        prompt = ctx.declare(
            system_prompt=system_prompt,
            tools=[weather],
            blocks=[
                InputBlock("问题", question, key="question", optional=False),
                InputBlock("History", "", key="history"),
            ],
        )
        draft = model.invoke([("system", system_prompt), ("user", prompt)]).text
        ctx.record_stage("shorten", fn=shorten, output=shorten(draft), ok=True)
        ctx.map("judge", judge, ["true", "kind", "brief"], keys=["a", "b", "c"])
        ctx.set_output({"answer": weather.invoke({"city": "北京"})}, ok=True)
    return {"run_id": run.run_id, "declared": prompt, "received": model.received[0][-1].content}


runs = [
    answer("Be brief.", "北京今天天气怎么样？🌤️"),
    answer("Be brief.", "Will it rain?"),
    answer("Be very brief.", "Will it rain?"),
]
assert obagent_otel.flush(60)
print(json.dumps(runs))
