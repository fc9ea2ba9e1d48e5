"""Usage: with_strands.py plain|latest|team"""

import os
import sys

import scenario
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder

if sys.argv[1] == "latest":
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = (
        "gen_ai_latest_experimental,gen_ai_tool_definitions"
    )
scenario.start_tracing()
model = OpenAIModel(model_id=scenario.MODEL)
agent = Agent(
    model,
    name="demo_agent",
    system_prompt=scenario.SYSTEM,
    tools=[tool(scenario.get_weather), tool(scenario.get_stock_price)],
    trace_attributes={"session.id": scenario.SESSION, "user.id": scenario.USER},
    callback_handler=None,
)
if sys.argv[1] == "team":
    builder = GraphBuilder()
    builder.add_node(
        Agent(model, name="triage", system_prompt="Route.", callback_handler=None), "a"
    )
    builder.add_node(agent, "b")
    builder.add_edge("a", "b")
    agent = builder.build()
agent(scenario.QUESTION)
