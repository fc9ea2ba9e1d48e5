"""Ways to ask a model, and to have an agent delete a file, with each library."""

import asyncio
import json

from obagent_otel.events import ObserverAlert, Severity
from obagent_otel.observers import observer

SYSTEM = "Be brief."
ASKED = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "hi"}]
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
MODES = ["sync", "async", "streamed", "async streamed"]


def forbidding(condition):
    refusal = ObserverAlert("guard", Severity.FATAL, "no")
    return observer(condition, lambda _: refusal, fail_closed=True, name="guard")


def alerts_of(run):
    return [alert.message for alert in run.all_alerts() if alert.source == "obagent"]


def text_of(messages):
    return [part["content"] for message in messages for part in message["parts"]]


def call_client(create, mode, **request):
    """`create` gives the method of a sync or an async client."""
    request |= {"stream": True} if "streamed" in mode else {}

    async def ask():
        reply = await create(True)(**request)
        return [chunk async for chunk in reply] if "streamed" in mode else reply

    if "async" in mode:
        return asyncio.run(ask())
    reply = create(False)(**request)
    return list(reply) if "streamed" in mode else reply


def ask_openai(mode="sync", messages=ASKED):
    import openai

    def create(is_async):
        client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(max_retries=0)
        return client.chat.completions.create

    return call_client(create, mode, model="gpt-4o", messages=messages)


def ask_anthropic(mode="sync"):
    import anthropic

    def create(is_async):
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)().messages.create

    request = {"system": SYSTEM, "messages": ASKED[1:], "max_tokens": 50}
    return call_client(create, mode, model="claude-test", **request)


def deletions(*paths):
    return [
        {
            "index": index,
            "id": f"call_{path}",
            "type": "function",
            "function": {"name": "delete", "arguments": json.dumps({"path": path})},
        }
        for index, path in enumerate(paths)
    ]


def with_pydantic_ai(provider, tool, mode, *paths):
    from pydantic_ai import Agent

    provider.openai(None, USAGE, tool_calls=deletions(*paths))
    provider.openai("done", USAGE)
    agent = Agent("openai-chat:gpt-4o", instructions=SYSTEM, tools=[tool])

    async def run():
        if mode == "async":
            return (await agent.run("go")).output
        async with agent.run_stream("go") as stream:
            return await stream.get_output()

    return agent.run_sync("go").output if mode == "sync" else asyncio.run(run())


def with_openai_agents(provider, tool, mode, *paths):
    from agents import Agent, Runner, function_tool

    details = {
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120} | details
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in deletions(*paths)
    ]
    provider.openai_response(None, *calls, usage=usage)
    provider.openai_response("done", usage=usage)
    agent = Agent("files", instructions=SYSTEM, model="gpt-4o", tools=[function_tool(tool)])

    async def run():
        if mode == "async":
            return await Runner.run(agent, "go")
        result = Runner.run_streamed(agent, "go")
        async for _ in result.stream_events():
            pass
        return result

    return (Runner.run_sync(agent, "go") if mode == "sync" else asyncio.run(run())).final_output
