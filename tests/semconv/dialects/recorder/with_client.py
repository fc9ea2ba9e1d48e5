"""Usage: with_client.py PRODUCER streamed|responses|anthropic

The scenario as a loop written by hand on a vendor's client, with the producer's own decorators.
"""

import contextlib
import json
import os
import sys

import openai
import scenario

producer, api = sys.argv[1:]
if api == "anthropic":
    import anthropic
wrap_client = None
if producer == "openinference":
    from openinference.instrumentation import OITracer, TraceConfig
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    tracer = OITracer(scenario.start_tracing().get_tracer("app"), TraceConfig())
    (AnthropicInstrumentor if api == "anthropic" else OpenAIInstrumentor)().instrument()
    as_agent, as_tool = tracer.agent, tracer.tool
elif producer == "openllmetry":
    from traceloop.sdk import Traceloop, decorators

    Traceloop.init(os.environ["OTEL_SERVICE_NAME"], scenario.ADDRESS, telemetry_enabled=False)
    # It would upload an image to a service of its own, and record no input when that fails.
    scenario.ASKED["content"].pop()
    as_agent, as_tool = decorators.agent(), decorators.tool()
elif producer == "langfuse":
    import langfuse.openai

    as_agent, as_tool = langfuse.observe(as_type="agent"), langfuse.observe(as_type="tool")
else:
    from langsmith import run_trees, traceable, wrappers

    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_TRACING_MODE="otel")
    scenario.start_tracing()
    as_agent, as_tool = traceable, traceable(run_type="tool")
    wrap_client = wrappers.wrap_anthropic if api == "anthropic" else wrappers.wrap_openai

client = anthropic.Anthropic() if api == "anthropic" else openai.OpenAI()
client = wrap_client(client) if wrap_client else client
TOOLS = {tool.__name__: as_tool(tool) for tool in (scenario.get_weather, scenario.get_stock_price)}
DEFINITIONS = [
    {"name": name, "parameters": {"type": "object", "properties": {key: {"type": "string"}}}}
    for name, key in zip(TOOLS, ("city", "symbol"), strict=True)
]


def call(name, arguments):
    with contextlib.suppress(RuntimeError):
        return TOOLS[name](**arguments)
    return "Error: quote service unavailable for ACME"


def streamed():
    messages = [{"role": "system", "content": scenario.SYSTEM}, scenario.ASKED]
    while True:
        stream = client.chat.completions.create(
            model=scenario.MODEL,
            messages=messages,
            tools=[{"type": "function", "function": tool} for tool in DEFINITIONS],
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
        )
        deltas = [choice.delta for chunk in stream for choice in chunk.choices]
        calls = [asked for delta in deltas for asked in delta.tool_calls or ()]
        if not calls:
            return "".join(delta.content or "" for delta in deltas)
        asked = [c.model_dump(exclude={"index"}, exclude_none=True) for c in calls]
        messages.append({"role": "assistant", "tool_calls": asked})
        for c in calls:
            result = call(c.function.name, json.loads(c.function.arguments))
            messages.append({"role": "tool", "tool_call_id": c.id, "content": result})


def responses():
    image = {"type": "input_image", "image_url": scenario.IMAGE["image_url"]["url"]}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": scenario.QUESTION}, image]}
    ]
    while True:
        reply = client.responses.create(
            model=scenario.MODEL,
            instructions=scenario.SYSTEM,
            input=items,
            tools=[{"type": "function", **tool} for tool in DEFINITIONS],
            temperature=0,
        )
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text
        items = items + [item.model_dump(exclude_none=True) for item in reply.output]
        for c in calls:
            result = call(c.name, json.loads(c.arguments))
            items.append({"type": "function_call_output", "call_id": c.call_id, "output": result})


def with_anthropic():
    source = {"type": "base64", "media_type": "image/png", "data": scenario.PNG}
    question, *images = scenario.ASKED["content"]
    content = [question] + [{"type": "image", "source": source} for _ in images]
    messages = [{"role": "user", "content": content}]
    while True:
        reply = client.messages.create(
            model="claude-sonnet-4-5",
            max_tokens=100,
            system=scenario.SYSTEM,
            messages=messages,
            tools=[{"name": t["name"], "input_schema": t["parameters"]} for t in DEFINITIONS],
        )
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": call(c.name, c.input)}
            for c in reply.content
            if c.type == "tool_use"
        ]
        if not results:
            return reply.content[-1].text
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        said = [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
        messages = messages + said


@as_agent
def demo_agent(question):
    return {"streamed": streamed, "responses": responses, "anthropic": with_anthropic}[api]()


demo_agent(scenario.QUESTION)
if producer == "langsmith":
    run_trees.get_cached_client().flush()
