"""Usage: with_claude_agent_sdk.py plain|detailed|team"""

import asyncio
import os
import sys

import scenario
from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, create_sdk_mcp_server, query, tool

settings = {
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
}
if sys.argv[1] != "plain":
    settings |= {
        f"OTEL_LOG_{what}": "1" for what in ("USER_PROMPTS", "TOOL_DETAILS", "TOOL_CONTENT")
    }
    settings |= {"ENABLE_BETA_TRACING_DETAILED": "1", "BETA_TRACING_ENDPOINT": scenario.ADDRESS}


def offered(function, argument):
    async def call(given):
        return {"content": [{"type": "text", "text": function(**given)}]}

    return tool(function.__name__, function.__doc__, {argument: str})(call)


async def main():
    tools = [offered(scenario.get_weather, "city"), offered(scenario.get_stock_price, "symbol")]
    options = ClaudeAgentOptions(
        model="claude-sonnet-4-5",
        system_prompt=scenario.SYSTEM,
        tools=[],
        mcp_servers={"demo": create_sdk_mcp_server("demo", tools=tools)},
        allowed_tools=[f"mcp__demo__{each.name}" for each in tools],
        setting_sources=[],
        cwd=os.environ["HOME"],
        env=settings,
    )
    if sys.argv[1] == "team":
        options.tools = ["Agent"]
        names = options.allowed_tools
        options.agents = {"demo_agent": AgentDefinition("Answers.", scenario.SYSTEM, tools=names)}
        options.system_prompt = "Route."
    async for _ in query(prompt=scenario.QUESTION, options=options):
        pass


asyncio.run(main())
