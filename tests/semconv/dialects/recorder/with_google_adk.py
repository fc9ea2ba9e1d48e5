"""Usage: with_google_adk.py plain|streamed|team|openinference"""

import asyncio
import sys

import scenario
from google.adk.agents import LlmAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai import types

provider = scenario.start_tracing()
if sys.argv[1] == "openinference":
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument(tracer_provider=provider)
model = LiteLlm(f"openai/{scenario.MODEL}")
agent = LlmAgent(
    name="demo_agent",
    model=model,
    instruction=scenario.SYSTEM,
    tools=[scenario.get_weather, scenario.get_stock_price],
    on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
)
if sys.argv[1] == "team":
    triage = LlmAgent(name="triage", model=model, instruction="Route.", sub_agents=[agent])
    agent = SequentialAgent(name="desk", sub_agents=[triage])


async def main():
    runner = InMemoryRunner(agent, app_name="demo")
    ids = {"user_id": scenario.USER, "session_id": scenario.SESSION}
    await runner.session_service.create_session(app_name="demo", **ids)
    asked = types.Content(role="user", parts=[types.Part(text=scenario.QUESTION)])
    mode = StreamingMode.SSE if sys.argv[1] == "streamed" else StreamingMode.NONE
    config = RunConfig(streaming_mode=mode)
    async for _ in runner.run_async(new_message=asked, run_config=config, **ids):
        pass


asyncio.run(main())
