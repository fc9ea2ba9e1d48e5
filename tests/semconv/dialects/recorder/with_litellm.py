"""Usage: with_litellm.py plain|streamed"""

import json
import sys
import time

import litellm
import scenario

provider = scenario.start_tracing()
litellm.telemetry = False
litellm.callbacks = ["otel"]
FUNCTIONS = {"get_weather": "city", "get_stock_price": "symbol"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "properties": {argument: {"type": "string"}}},
        },
    }
    for name, argument in FUNCTIONS.items()
]
messages = [{"role": "system", "content": scenario.SYSTEM}, scenario.ASKED]


def ask():
    request = {"model": f"openai/{scenario.MODEL}", "messages": list(messages), "tools": TOOLS}
    metadata = {"session_id": scenario.SESSION, "tags": ["canary"], "tenant": "acme"}
    request |= {"user": scenario.USER, "metadata": metadata}
    if sys.argv[1] == "plain":
        return litellm.completion(**request)
    chunks = litellm.completion(**request, stream=True, stream_options={"include_usage": True})
    return litellm.stream_chunk_builder(list(chunks))


with provider.get_tracer("app").start_as_current_span("handle_request"):
    while (reply := ask().choices[0].message).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            try:
                result = getattr(scenario, call.function.name)(
                    **json.loads(call.function.arguments)
                )
            except RuntimeError as error:
                result = str(error)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    # It writes its spans afterwards, on another thread.
    time.sleep(2)
