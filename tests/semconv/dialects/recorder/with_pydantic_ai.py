"""Usage: with_pydantic_ai.py plain|streamed"""

import asyncio
import base64
import sys

import pydantic_ai
import scenario
from pydantic_ai import Agent, BinaryContent, exceptions

is_old = pydantic_ai.__version__.startswith("0.")
scenario.start_tracing()
Agent.instrument_all()
agent = Agent(
    f"{'openai' if is_old else 'openai-chat'}:{scenario.MODEL}",
    name="demo_agent",
    instructions=scenario.SYSTEM,
    tools=[scenario.get_weather],
    model_settings={"temperature": 0},
)


@agent.tool_plain
def get_stock_price(symbol: str) -> str:
    """Latest price for a stock symbol."""
    failure = exceptions.ModelRetry if is_old else exceptions.ToolFailed
    raise failure(f"quote service unavailable for {symbol}")


async def main():
    image = BinaryContent(base64.b64decode(scenario.PNG), media_type="image/png")
    session = {} if is_old else {"conversation_id": scenario.SESSION}
    if sys.argv[1] == "plain":
        await agent.run([scenario.QUESTION, image], **session)
    else:
        async with agent.run_stream([scenario.QUESTION, image], **session) as stream:
            await stream.get_output()


asyncio.run(main())
