"""Usage: with_openai_agents.py plain|team"""

import sys

import scenario
from agents import Agent, RunConfig, Runner, function_tool
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

# This replaces the processor that would send traces to OpenAI.
OpenAIAgentsInstrumentor().instrument(
    tracer_provider=scenario.start_tracing(), exclusive_processor=True
)
tools = [function_tool(scenario.get_weather), function_tool(scenario.get_stock_price)]
agent = Agent("demo_agent", instructions=scenario.SYSTEM, model=scenario.MODEL, tools=tools)
if sys.argv[1] == "team":
    agent = Agent("triage", instructions="Route.", model=scenario.MODEL, handoffs=[agent])
config = RunConfig(group_id=scenario.SESSION, trace_metadata={"tenant": "acme"})
Runner.run_sync(agent, scenario.QUESTION, run_config=config)
