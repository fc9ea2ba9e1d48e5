"""Forms that no capture has, built by hand from the producers' conventions, and broken input."""

import copy
import json
import random
from dataclasses import fields

import pytest

from obagent_collector.encoding import key_values
from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_semconv import dialects
from obagent_semconv.dialects.messages import messages_of
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading
from obagent_semconv.dialects.state import output_of, slots_of
from obagent_semconv.usage import Usage
from tests.semconv.dialects.recordings import FRAMEWORKS, NAMES, spans_of
from tests.support.spans import SDK_SCOPE, Trace, message

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
OLDEST = {"gen_ai.system": "openai", "gen_ai.request.model": "gpt-4o-mini"}
GENERATION = {"langfuse.observation.type": "generation"}
CHAIN = {"openinference.span.kind": "CHAIN"}


def read(attributes, events=(), name="span", **more):
    trace = Trace()
    as_text = {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in attributes.items()}
    span = trace.span(name, None, as_text, **more)
    for event, details in events:
        span.proto.events.add(name=event, attributes=key_values(details))
    return dialects.read(trace.decoded()[0])


def prefixed(prefix, **values):
    return {prefix + name.replace("__", "."): value for name, value in values.items()}


def settled(spans):
    projector = Projector(Prices())
    rows = SettledTrace([projector.project(span) for span in spans]).rows().steps
    return [row for row in rows if not row.get("deleted")]


ANTHROPIC_USAGE = {
    "input_tokens": 50,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 50,
    "output_tokens": 7,
}
CACHED = {
    "GenAI": CHAT
    | prefixed(
        "gen_ai.usage.",
        input_tokens=1000,
        output_tokens=7,
        cache_read__input_tokens=900,
        cache_creation__input_tokens=50,
    ),
    "GenAI with Anthropic's own counts": CHAT | prefixed("gen_ai.usage.", **ANTHROPIC_USAGE),
    "OpenInference with only the response": {
        "openinference.span.kind": "LLM",
        "output.value": {"role": "assistant", "content": "Hi", "usage": ANTHROPIC_USAGE},
    },
    "Langfuse": GENERATION
    | {
        "langfuse.observation.usage_details": {
            "input": 50,
            "input_cache_read": 900,
            "input_cache_creation": 50,
            "output": 7,
        }
    },
    "Langfuse before it took the cache out": GENERATION
    | {
        "langfuse.observation.usage_details": {
            "input": 1000,
            "input_cache_read": 900,
            "input_cache_creation": 50,
            "output": 7,
            "total": 1007,
        }
    },
    "Vercel AI 4": {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.provider": "anthropic.messages",
        "ai.usage.promptTokens": 50,
        "ai.usage.completionTokens": 7,
        "ai.response.providerMetadata": {
            "anthropic": {"cacheReadInputTokens": 900, "cacheCreationInputTokens": 50}
        },
    },
    "Vercel AI 6": {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.provider": "anthropic.messages",
        **prefixed("ai.usage.", inputTokens=1000, outputTokens=7),
        **prefixed(
            "ai.usage.inputTokenDetails.",
            noCacheTokens=50,
            cacheReadTokens=900,
            cacheWriteTokens=50,
        ),
    },
}
REASONED = {
    "inside": CHAT
    | prefixed("gen_ai.usage.", input_tokens=10, output_tokens=50, reasoning__output_tokens=20),
    "beside, shown by the total": CHAT
    | prefixed(
        "gen_ai.usage.", input_tokens=10, output_tokens=30, reasoning_tokens=20, total_tokens=60
    ),
    "beside, as AG2 has Gemini's": {"ag2.span.type": "llm", "gen_ai.provider.name": "google"}
    | prefixed("gen_ai.usage.", input_tokens=10, output_tokens=30, thinking_tokens=20),
    "beside, in OpenInference": {"openinference.span.kind": "LLM"}
    | prefixed(
        "llm.token_count.", prompt=10, completion=30, completion_details__reasoning=20, total=60
    ),
}


@pytest.mark.parametrize("form", CACHED)
def test_input_includes_what_was_read_from_the_cache_and_written_to_it(form):
    assert read(CACHED[form]).usage == Usage(1000, 7, 900, 50)


@pytest.mark.parametrize("form", REASONED)
def test_output_includes_reasoning_once(form):
    assert read(REASONED[form]).usage == Usage(10, 50, reasoning=20)


@pytest.mark.parametrize(
    "attributes",
    [CHAT, GENERATION, {"openinference.span.kind": "LLM"}, {"langsmith.span.kind": "llm"}],
)
def test_a_call_with_no_usage_or_content_has_none_made_up(attributes):
    call = read(attributes)
    assert (call.usage, call.messages, call.replies) == (Usage(), [], [])


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
OLDER_FORMS = {
    "whole attributes": ({"gen_ai.prompt": [ASKED], "gen_ai.completion": [ANSWERED]}, []),
    "bare text": ({"gen_ai.prompt": "Hi", "gen_ai.completion": "Hello"}, []),
    "numbered": (
        prefixed("gen_ai.prompt.0.", **ASKED) | {"gen_ai.completion.0.content": "Hello"},
        [],
    ),
    "an event for each side": (
        {},
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps([ASKED])}),
            ("gen_ai.content.completion", {"gen_ai.completion": json.dumps([ANSWERED])}),
        ],
    ),
    "an event for each message": (
        {},
        [
            ("gen_ai.user.message", {"content": '[{"text": "Hi"}]'}),
            ("gen_ai.choice", {"message": '[{"text": "Hello"}]'}),
        ],
    ),
    "events with a body": (
        {},
        [
            ("gen_ai.user.message", {"gen_ai.event.content": json.dumps(ASKED)}),
            ("gen_ai.choice", {"gen_ai.event.content": json.dumps({"message": ANSWERED})}),
        ],
    ),
    "one event with structured values": (
        {},
        [
            (
                "gen_ai.client.inference.operation.details",
                {
                    "gen_ai.input.messages": [message("user", "Hi")],
                    "gen_ai.output.messages": [message("assistant", "Hello")],
                },
            )
        ],
    ),
}


@pytest.mark.parametrize("form", OLDER_FORMS)
def test_older_genai_forms_give_the_same_call(form):
    attributes, events = OLDER_FORMS[form]
    usage = prefixed("gen_ai.usage.", prompt_tokens="3", completion_tokens=2)
    call = read(OLDEST | usage | attributes, events)
    assert (call.messages, call.replies) == (
        [message("user", "Hi")],
        [message("assistant", "Hello")],
    )
    assert (call.provider, call.usage) == ("openai", Usage(3, 2))


def test_numbered_messages_are_in_the_order_of_their_numbers():
    numbered = {f"gen_ai.prompt.{n}.content": f"turn {n}" for n in sorted(range(12), key=str)}
    assert read(OLDEST | numbered).messages == [message("user", f"turn {n}") for n in range(12)]


@pytest.mark.parametrize("said", ['{"city": "北京"}', '[{"id": 1}]', "42", '[{"role": "us'])
def test_text_that_looks_like_json_stays_text(said):
    call = read(OLDEST | {"gen_ai.completion.0.content": said})
    assert call.replies == [message("assistant", said)]


@pytest.mark.parametrize("said", [{"city": "北京"}, {"content": "x", "score": 1}, {"output": 3}])
def test_a_reply_that_is_the_users_own_object_is_kept_whole(said):
    [reply] = read(GENERATION | {"langfuse.observation.output": said}).replies
    assert reply["parts"] == [{"type": "other", "content": said}]


@pytest.mark.parametrize(
    ("block", "part"),
    [
        (
            {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            {"type": "uri", "modality": "image", "mime_type": None}
            | {"uri": "https://example.com/a.png"},
        ),
        (
            {"inline_data": {"mime_type": "audio/wav", "data": "UklG"}},
            {"type": "blob", "modality": "audio", "mime_type": "audio/wav", "content": "UklG"},
        ),
        (
            {"toolUse": {"toolUseId": "1", "name": "add", "input": {"a": 1}}},
            {"type": "tool_call", "id": "1", "name": "add", "arguments": {"a": 1}},
        ),
        ({"text": "Hm.", "thought": True}, {"type": "reasoning", "content": "Hm."}),
        ({"type": "web_search_call", "id": "1"}, {"type": "web_search_call", "id": "1"}),
    ],
)
def test_other_vendors_blocks_become_parts(block, part):
    said = {"role": "model", "content": [block]}
    assert messages_of([said], "user") == [{"role": "assistant", "parts": [part]}]


def test_a_users_data_is_not_taken_for_messages_or_commands():
    data = {
        "staff": [{"role": "admin", "content": "x"}, {"role": "user", "content": "x", "age": 3}],
        "part": {"type": "tool", "content": "hammer"},
        "update": "soon",
    }
    assert slots_of(data) == output_of(data) == data


def test_our_own_spans_are_read_as_they_were_written():
    reply = message("assistant", "") | {"langchain": {"id": "1"}}
    assert read(CHAT | {"gen_ai.output.messages": [reply]}, scope=SDK_SCOPE).replies == [reply]


def test_request_headers_are_not_shown_as_parameters():
    asked = {"messages": [ASKED], "seed": 1, "extra_headers": {"Authorization": "secret"}}
    assert read({"langsmith.span.kind": "llm", "gen_ai.prompt": asked}).parameters == {"seed": 1}


def test_langfuses_labels_reach_the_run():
    trace = Trace(resource={"service.name": "app", "langfuse.environment": "staging"})
    trace.span("call", None, GENERATION | {"langfuse.release": "1.2", "langfuse.user.id": "u1"})
    [root] = [row for row in settled(trace.decoded()) if "is_root" in row]
    assert (root["environment"], root["release"], root["user_id"]) == ("staging", "1.2", "u1")


@pytest.mark.parametrize(
    ("raised", "status"),
    [
        ("langgraph.errors.ParentCommand", "success"),
        ("asyncio.exceptions.CancelledError", "interrupted"),
        ("pydantic_ai.exceptions.ApprovalRequired", "paused"),
        ("TimeoutError", "failed"),
    ],
)
def test_an_exception_that_steers_the_program_is_no_failure(raised, status):
    trace = Trace()
    tool = {"gen_ai.operation.name": "execute_tool", "error.type": raised}
    trace.span("execute_tool hand_off", None, tool, error="")
    [row] = [row for row in settled(trace.decoded()) if row["type"] == "tool"]
    assert (row["status"], row.get("ok") is False) == (status, status == "failed")


def test_the_reply_that_ag2_makes_up_for_a_halt_is_no_model_call():
    trace = Trace()
    agent = trace.span("invoke_agent guarded", None, {"gen_ai.operation.name": "invoke_agent"})
    reply = json.dumps([{"role": "assistant", "content": "HALTED: too costly"}])
    trace.span("chat", agent, CHAT | {"ag2.span.type": "llm", "gen_ai.output.messages": reply})
    rows = settled(trace.decoded())
    assert [(row["type"], row["status"]) for row in rows] == [("module", "halted")] * 2


def test_an_unnamed_chain_is_a_module_only_when_no_other_is_around_it():
    trace = Trace()
    outer = trace.span("RunnableSequence", trace.span("GET /ask"), CHAIN)
    inner = trace.span("RunnableParallel<context,question>", outer, CHAIN)
    trace.span("StrOutputParser", outer, CHAIN)
    call = trace.span("ChatOpenAI", inner, {"openinference.span.kind": "LLM"})
    callers = {row["span_id"]: row.get("caller") for row in settled(trace.decoded())}
    assert callers[call.id] == outer.id
    assert len(callers) == 4


def test_a_middleware_hook_is_shown_only_when_it_changed_the_state():
    hook = CHAIN | {"metadata": {"langgraph_node": "trim.before_model"}}
    assert read(hook, name="trim.before_model").hide_if_idle
    assert not read(
        hook | {"output.value": {"messages": []}}, name="trim.before_model"
    ).hide_if_idle


def test_an_embedding_counts_as_a_call_and_its_vectors_are_left_out():
    assert isinstance(read({"ai.operationId": "ai.embed", "ai.usage.tokens": 5}), Plumbing)
    call = read({"ai.operationId": "ai.embed.doEmbed", "ai.usage.tokens": 5, "ai.embeddings": [1]})
    assert (call.usage, call.replies) == (Usage(5), [])


ODD_VALUES = [
    None,
    "",
    "x",
    "{'",
    0,
    -1,
    1.5,
    True,
    2**70,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"type": []},
]


def damaged(value, chance):
    """The value with one thing in it, at any depth, replaced or cut short."""
    if isinstance(value, str) and value[:1] in ("[", "{") and chance.random() < 0.9:
        try:
            return json.dumps(damaged(json.loads(value), chance))
        except ValueError:
            pass
    if value and isinstance(value, dict | list) and chance.random() < 0.85:
        value = copy.copy(value)
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged(value[key], chance)
        return value
    if isinstance(value, str) and chance.random() < 0.3:
        return value[: len(value) // 2]
    return chance.choice(ODD_VALUES)


@pytest.mark.parametrize("name", NAMES + FRAMEWORKS)
def test_damaged_spans_still_give_well_formed_readings(name):
    chance = random.Random(name)
    for span in spans_of(name):
        whole = span.attributes
        for _ in range(12):
            span.attributes = {
                key: damaged(value, chance) if chance.random() < 0.3 else value
                for key, value in whole.items()
            }
            reading = dialects.read(span)
            assert isinstance(reading, Reading)
            for field in fields(reading):
                assert field.type is not str or isinstance(getattr(reading, field.name), str)
            if isinstance(reading, Module):
                assert isinstance(reading.slots, dict)
            if isinstance(reading, ModelCall):
                for said in reading.messages + reading.replies:
                    assert isinstance(said["role"], str)
                    assert all(isinstance(part["type"], str) for part in said["parts"])
