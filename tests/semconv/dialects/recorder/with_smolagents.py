"""Usage: with_smolagents.py"""

import scenario
from openinference.instrumentation import using_attributes
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import OpenAIModel, ToolCallingAgent, tool

SmolagentsInstrumentor().instrument(tracer_provider=scenario.start_tracing())


@tool
def get_weather(city: str) -> str:
    """Current weather for a city.

    Args:
        city: Its name.
    """
    return scenario.get_weather(city)


agent = ToolCallingAgent(
    [get_weather],
    OpenAIModel(scenario.MODEL),
    name="demo_agent",
    instructions=scenario.SYSTEM,
    verbosity_level=0,
)
with using_attributes(session_id=scenario.SESSION, metadata={"tenant": "acme"}, tags=["canary"]):
    agent.run(scenario.QUESTION)
