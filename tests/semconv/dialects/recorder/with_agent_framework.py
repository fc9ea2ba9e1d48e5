"""Usage: with_agent_framework.py plain|streamed|team"""

import asyncio
import sys

import scenario
from agent_framework import Agent, WorkflowBuilder
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient

scenario.start_tracing()
enable_instrumentation(enable_sensitive_data=True)
client = OpenAIChatCompletionClient(model=scenario.MODEL)
tools = [scenario.get_weather, scenario.get_stock_price]
agent = Agent(client, name="demo_agent", instructions=scenario.SYSTEM, tools=tools)


async def main():
    if sys.argv[1] == "team":
        triage = Agent(client, name="triage", instructions="Route.")
        builder = WorkflowBuilder(start_executor=triage).add_edge(triage, agent)
        await builder.build().run(scenario.QUESTION)
    elif sys.argv[1] == "streamed":
        async for _ in agent.run(scenario.QUESTION, stream=True):
            pass
    else:
        await agent.run(scenario.QUESTION)


asyncio.run(main())
