"""Usage: with_priced_calls.py pydantic-ai|ag2|litellm

The first three calls of priced_calls.py, through the producers that do not go through LangChain.
"""

import asyncio
import os
import sys
import time

import scenario

url = f"{scenario.ADDRESS}/model/priced"
os.environ.update(OPENAI_BASE_URL=url, ANTHROPIC_BASE_URL=url)
# LiteLLM would otherwise fetch these from the internet.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
provider = scenario.start_tracing()
CLAUDE, GPT, GATEWAY = "claude-sonnet-4-5", "gpt-5", "anthropic/claude-haiku-4.5"

if sys.argv[1] == "pydantic-ai":
    from pydantic_ai import Agent

    Agent.instrument_all()
    Agent(f"anthropic:{CLAUDE}").run_sync("hi", model_settings={"max_tokens": 500})
    Agent(f"openai-chat:{GPT}").run_sync("hi", model_settings={"openai_service_tier": "flex"})
    Agent(f"openai-chat:{GATEWAY}").run_sync("hi")
elif sys.argv[1] == "ag2":
    import ag2
    from ag2.middleware import TelemetryMiddleware

    for model in (
        ag2.config.AnthropicConfig(CLAUDE),
        ag2.config.OpenAIConfig(GPT, service_tier="flex"),
        ag2.config.OpenAIConfig(GATEWAY),
    ):
        traced = TelemetryMiddleware(tracer_provider=provider, model_name=model.model)
        asyncio.run(ag2.Agent("priced", config=model, middleware=[traced]).ask("hi"))
else:
    import litellm

    litellm.telemetry, litellm.callbacks = False, ["otel"]
    asked = {"messages": [{"role": "user", "content": "hi"}], "api_base": url}
    litellm.completion(f"anthropic/{CLAUDE}", **asked)
    litellm.completion(f"openai/{GPT}", service_tier="flex", **asked)
    litellm.completion(f"openai/{GATEWAY}", **asked)
    # Its callbacks run on a thread of their own.
    time.sleep(3)
