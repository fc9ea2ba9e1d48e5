"""Usage: with_ag2.py streamed|anthropic|delegating

When delegating, each tool is an agent that makes one model call, and only the first is traced.
"""

import asyncio
import sys

import scenario
from ag2 import Agent, Context, config
from ag2.middleware import TelemetryMiddleware
from ag2.tools.subagents.run_task import run_task

provider = scenario.start_tracing()
model = config.OpenAIConfig(scenario.MODEL, streaming=True)
if sys.argv[1] == "anthropic":
    model = config.AnthropicConfig("claude-sonnet-4-5")


def traced(name, **details):
    telemetry = TelemetryMiddleware(
        tracer_provider=provider,
        agent_name=name,
        model_name=model.model,
        span_attributes={"session.id": scenario.SESSION},
    )
    return Agent(name, config=model, middleware=[telemetry], **details)


async def get_weather(city: str, context: Context) -> str:
    return (await run_task(traced("forecaster"), city, parent_context=context)).result


async def get_stock_price(symbol: str, context: Context) -> str:
    return (await run_task(Agent("broker", config=model), symbol, parent_context=context)).result


tools = [scenario.get_weather, scenario.get_stock_price]
if sys.argv[1] == "delegating":
    tools = [get_weather, get_stock_price]
asyncio.run(traced("demo_agent", prompt=scenario.SYSTEM, tools=tools).ask(scenario.QUESTION))
