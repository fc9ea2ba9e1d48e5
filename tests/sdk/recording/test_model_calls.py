import asyncio
import json

import jsonschema
import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from obagent_otel import configure, observe
from obagent_otel.integrations.langchain import rebuild_messages, rebuild_tools
from obagent_otel.testing import ScriptedChatModel, capture, reply, tool_call
from tests.support import needs
from tests.support.graphs import QUESTION, add
from tests.support.model_server import ModelServer

CONVERSATION = [
    SystemMessage([{"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}]),
    HumanMessage(
        [
            "看这个",
            {
                "type": "image_url",
                "image_url": {"url": "data:image/png;base64,AA", "detail": "low"},
            },
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            {"type": "audio", "base64": "AA", "mime_type": "audio/wav"},
            {"type": "file", "file_id": "f1"},
            {"type": "novel", "x": 1},
        ],
        name="li",
    ),
    AIMessage(
        [
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "So."}]},
            {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}},
        ],
        tool_calls=[{"id": "c1", "name": "add", "args": {"a": 1}}],
        id="msg_1",
    ),
    ToolMessage("no b", tool_call_id="c1", status="error", artifact={"rows": [1]}),
    reply("", reasoning="Again."),
    ChatMessage("Wait.", role="critic"),
    HumanMessage("go on"),
    HumanMessage("go on"),
]
OPENAI_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 70,
    "total_tokens": 1070,
    "prompt_tokens_details": {"cached_tokens": 900},
    "completion_tokens_details": {"reasoning_tokens": 50},
}
ANTHROPIC_USAGE = {
    "input_tokens": 50,
    "output_tokens": 7,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 50,
    "cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 20},
}


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


def comparable(messages):
    return [
        message.model_dump(exclude=None if message.type == "ai" else {"id"}) for message in messages
    ]


def usage(call):
    prefix = "gen_ai.usage."
    return {k.removeprefix(prefix): v for k, v in call.span.attributes.items() if prefix in k}


def ask(model, streamed):
    with observe.run("a"):
        list(model.stream("hi")) if streamed else model.invoke("hi")


@pytest.mark.parametrize("self_contained", [False, True])
def test_a_call_can_be_rebuilt_as_the_model_received_it(seen, self_contained):
    configure(self_contained=self_contained)
    model = ScriptedChatModel("ok", temperature=0.2)
    with observe.run("a"):
        model.bind_tools([add], tool_choice="any").invoke(CONVERSATION, api_key="sk-1")
    (call,) = seen.run.flow
    assert comparable(rebuild_messages(call.input)) == comparable(model.received[0])
    assert call.parameters == {"temperature": 0.2, "tool_choice": "any"}
    assert [(tool["name"], tool["description"]) for tool in call.tools] == [
        ("add", add.description)
    ]
    assert ("gen_ai.input.messages" in call.span.attributes) is self_contained


def test_messages_and_tools_follow_the_genai_schemas(seen):
    with observe.run("a"):
        model = ScriptedChatModel([reply("x", tool_call("add", a=1), reasoning="r")])
        model.bind_tools([add]).invoke(CONVERSATION)
    (call,) = seen.run.flow
    shapes = {"input-messages": call.input, "output-messages": call.output}
    for name, value in (shapes | {"tool-definitions": call.tools}).items():
        schema = needs.public_schema(f"genai/gen-ai-{name}.json").read_text()
        jsonschema.validate(value, json.loads(schema))


def loop_spans(turns):
    script = [reply(f"turn {n} " + "x" * 200, tool_call("add", a=n, b=1)) for n in range(turns)]
    agent = create_agent(ScriptedChatModel([*script, "done"]), [add], system_prompt="PROMPT " * 300)
    with capture() as seen, observe.run("a"):
        agent.invoke(QUESTION, {"recursion_limit": 1000})
    assert len(seen.run.nodes("llm")[-1].input) == 2 + 2 * turns
    return json.dumps([span.attributes for span in seen.spans])


def test_each_message_crosses_once_so_bytes_grow_linearly():
    short, long = loop_spans(20), loop_spans(100)
    assert long.count("turn 3 x") == long.count("Adds two numbers") == 1
    assert long.count("PROMPT") == 300
    assert len(long) < len(short) * 5.1


def test_a_message_changed_in_place_is_not_shown_stale(seen):
    message = HumanMessage([{"type": "text", "text": "before"}])
    model = ScriptedChatModel("ok", cycle=True)
    with observe.run("a"):
        model.invoke([message])
        message.content[0]["text"] = "after"
        model.invoke([message])
    assert [call.input[0]["parts"][0]["content"] for call in seen.run.flow] == ["before", "after"]


def test_equal_messages_have_one_digest_across_runs(seen):
    for text, message_id in (("same", "1"), ("same", "2"), ("other", "2")):
        with observe.run("a") as run:
            run.finish(final_output=[AIMessage(text, id=message_id)])
    one, same, other = (json.loads(run.span.attributes["obagent.output"]) for run in seen.runs)
    assert one["digest"] == same["digest"] != other["digest"]
    assert other["last"] == "other"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reported", [{}, {"completion_tokens": 20}], ids=["inside", "beside"])
def test_openai_cached_and_reasoning_tokens_are_subsets(seen, server, streamed, reported):
    server.openai("hello", OPENAI_USAGE | reported)
    ask(server.openai_model(stream_usage=True), streamed)
    (call,) = seen.run.flow
    assert usage(call) == {
        "input_tokens": 1000,
        "output_tokens": 70,
        "cache_read.input_tokens": 900,
        "reasoning.output_tokens": 50,
    }
    attributes = call.span.attributes
    assert attributes["gen_ai.provider.name"] == "openai"
    assert attributes["gen_ai.response.model"] == "gpt-4o-2024-08-06"
    assert ("gen_ai.response.time_to_first_chunk" in attributes) is streamed
    assert "test-key" not in str(attributes)


@pytest.mark.parametrize("streamed", [False, True])
def test_anthropic_input_includes_cache_reads_and_writes(seen, server, streamed):
    server.anthropic([{"type": "text", "text": "hello"}], ANTHROPIC_USAGE)
    ask(server.anthropic_model(), streamed)
    (call,) = seen.run.flow
    assert usage(call) == {
        "input_tokens": 1000,
        "output_tokens": 7,
        "cache_read.input_tokens": 900,
        "cache_write.input_tokens": 50,
    }
    assert call.output[0]["parts"] == [{"type": "text", "content": "hello"}]


def test_a_rebuilt_anthropic_call_makes_the_same_request(seen, server):
    thinking = {"type": "thinking", "thinking": "Add.", "signature": "s"}
    use = {"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 1, "b": 2}}
    for blocks in ([thinking, use], *[[{"type": "text", "text": "3"}]] * 2):
        server.anthropic(blocks, ANTHROPIC_USAGE)
    model = server.anthropic_model()
    with observe.run("a"):
        create_agent(model, [add], system_prompt="Count.").invoke(QUESTION)
    first, second = seen.run.nodes("llm")
    assert [part["type"] for part in first.output[0]["parts"]] == ["reasoning", "tool_call"]
    model.bind_tools(rebuild_tools(second.tools)).invoke(rebuild_messages(second.input))
    for field in ("system", "messages", "tools"):
        assert server.requests[2][field] == server.requests[1][field]


def test_a_stream_without_usage_has_unknown_tokens(seen, server):
    server.openai("hello")
    ask(server.openai_model(), streamed=True)
    assert usage(seen.run.flow[0]) == {}


def test_a_reply_from_the_local_cache_is_marked_and_counts_nothing(seen, server):
    server.openai("hello", OPENAI_USAGE)
    model = server.openai_model(cache=InMemoryCache())
    with observe.run("a"):
        model.invoke("hi")
        model.invoke("hi")
    real, cached = seen.run.flow
    assert real.input_tokens == 1000 and "obagent.response.cached" not in real.span.attributes
    assert usage(cached) == {} and cached.span.attributes["obagent.response.cached"]


def test_a_failed_call_keeps_its_input_and_its_error(seen, server):
    server.fail(400)
    with pytest.raises(Exception, match="scripted failure"):
        ask(server.openai_model(), streamed=False)
    (call,) = seen.run.flow
    assert (call.status, call.ok, len(call.input)) == ("failed", False, 1)
    assert "scripted failure" in call.span.status_message


def test_a_stream_dropped_early_keeps_its_reply_so_far(seen):
    with observe.run("a"):
        stream = ScriptedChatModel("one two three").stream("hi")
        next(stream)
        stream.close()
    (call,) = seen.run.flow
    assert (call.status, call.output[0]["parts"][0]["content"]) == ("interrupted", "one ")


def test_gathered_calls_stand_together_and_the_next_follows(seen):
    model = ScriptedChatModel("ok", cycle=True, delay_s=0.2)

    async def main():
        async with observe.run("a"):
            await asyncio.gather(model.ainvoke("1"), model.ainvoke("2"))
            FakeListLLM(responses=["plain"]).invoke("3")

    asyncio.run(main())
    assert seen.run.outline() == "a\n  | llm scripted\n  | llm scripted\n  llm"
    assert seen.run.flow[2].output[0]["parts"][0]["content"] == "plain"


def test_auto_collect_can_be_switched_off(seen):
    with observe.run("a", auto_collect=False):
        ScriptedChatModel("ok").invoke("hi")
    assert seen.run.flow == []


@pytest.mark.parametrize(
    "block",
    [
        {"base64": "JVBE", "mime_type": "application/pdf", "filename": "receipt.pdf"},
        {"base64": "JVBE", "mime_type": "application/pdf", "extras": {"filename": "receipt.pdf"}},
        {"file": {"file_data": "data:application/pdf;base64,JVBE", "filename": "receipt.pdf"}},
    ],
)
def test_a_file_keeps_its_name(seen, block):
    with observe.run("test"):
        ScriptedChatModel("Read.").invoke([("user", [{"type": "file", **block}])])
    [part] = seen.run.flow[0].input[0]["parts"]
    assert (part["filename"], part["content"]) == ("receipt.pdf", "JVBE")
