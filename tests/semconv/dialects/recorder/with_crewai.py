"""Usage: with_crewai.py plain|flow"""

import sys

import scenario
from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, start
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

provider = scenario.start_tracing()
CrewAIInstrumentor().instrument(tracer_provider=provider)
OpenAIInstrumentor().instrument(tracer_provider=provider)
agent = Agent(
    role="{topic} analyst",
    goal="Answer.",
    backstory=scenario.SYSTEM,
    llm=LLM(f"openai/{scenario.MODEL}"),
    tools=[tool(scenario.get_weather), tool(scenario.get_stock_price)],
)
task = Task(description="{question}", expected_output="An answer.", agent=agent)
crew = Crew(agents=[agent], tasks=[task])
inputs = {"question": scenario.QUESTION, "topic": "Market"}


class Desk(Flow):
    @start()
    def answer(self):
        return crew.kickoff(inputs).raw


if sys.argv[1] == "flow":
    Desk().kickoff()
else:
    crew.kickoff(inputs)
