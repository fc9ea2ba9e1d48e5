"""What holds whoever wrote the spans: stable keys, labels, and saying what was not read."""

import json

import pytest

from obagent_semconv.dialects.readings import Module
from tests.semconv.dialects.recordings import NAMES, spans_of
from tests.semconv.dialects.test_readings import CHAIN, CHAT, read, settled
from tests.support.spans import Trace

UUID = "d45d439c-5f0d-4770-b0af-34cfad1ece7a"
AGENT = {"gen_ai.operation.name": "invoke_agent"}


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        (f"Crew_{UUID}.kickoff", "Crew.kickoff"),
        (f"planner ({UUID})", "planner"),
        (UUID, "agent"),
        ("worker-9f86d081884c7d65", "worker"),
        ("worker_1a2b3c4d", "worker"),
        ("job 01ARZ3NDEKTSV4RRFFQ69G5FAV", "job"),
        ("digest 2026-03-01T10:00:00Z", "digest"),
        ("digest_1798615633", "digest"),
        ("asst_Ab3dEf6hIj9kLm2nOp5qRs8t", "asst"),
        ("Step 12: search", "Step: search"),
        ("critic iteration_3", "critic iteration"),
        ("review round 2/5", "review round"),
        ("researcher #4", "researcher"),
        *((name, name) for name in ("step_1", "gpt-4o-20240513", "tier2_support", "_feedface")),
        *((name, name) for name in ("return 2", "分诊 2", "S3 loader", "base64_decoder")),
    ],
)
def test_ids_and_counters_stay_out_of_a_name_and_the_authors_numbers_stay_in(name, stable):
    assert read(AGENT | {"gen_ai.agent.name": name}).name == stable


def test_a_graphs_numbered_nodes_stay_apart():
    node = read(CHAIN | {"metadata": {"langgraph_node": "round_2"}}, name="round_2")
    assert isinstance(node, Module)
    assert node.name == "round_2"


def test_the_turns_of_a_loop_are_no_modules_and_an_instances_name_is_in_no_key():
    trace = Trace(resource={"service.name": f"shop-{UUID}"})
    agent = trace.span("a", None, AGENT | {"gen_ai.agent.name": "clerk"})
    for turn in (1, 2):
        trace.span("chat", trace.span(f"Turn {turn}", agent, CHAIN), CHAT)
    rows = settled(trace.decoded())
    keys = {row["module_key"] for row in rows if row["type"] == "module"}
    assert keys == {"default.shop", "default.shop.clerk"}
    assert [row["caller"] for row in rows if row["type"] == "llm"] == [agent.id] * 2


LABELS = {"tier": "gold", "langgraph_step": 3, "thread_id": "t"}
TAGS = ["canary", "seq:step:1"]
LABELLED = {
    "OpenInference": CHAIN | {"metadata": json.dumps(LABELS), "tag.tags": TAGS},
    "LangSmith": {"langsmith.span.kind": "chain", "langsmith.span.tags": ", ".join(TAGS)}
    | {f"langsmith.metadata.{key}": value for key, value in LABELS.items()},
    "Langfuse": {"langfuse.observation.type": "span", "langfuse.trace.tags": TAGS}
    | {"langfuse.trace.metadata.tier": '"gold"'},
    "OpenLLMetry": {"traceloop.span.kind": "workflow"}
    | {f"traceloop.association.properties.{k}": v for k, v in (LABELS | {"tags": TAGS}).items()},
    "Vercel AI": {"ai.operationId": "ai.generateText", "ai.telemetry.metadata.tags": TAGS}
    | {"ai.telemetry.metadata.tier": "gold", "ai.telemetry.metadata.sessionId": "s"},
}


@pytest.mark.parametrize("producer", LABELLED)
def test_the_users_metadata_and_tags_reach_the_run(producer):
    trace = Trace()
    trace.span("answer", trace.span("GET /"), LABELLED[producer])
    [root] = [row for row in settled(trace.decoded()) if "is_root" in row]
    assert (root["metadata"], root["tags"]) == ({"tier": "gold"}, ["canary"])


def test_a_frameworks_own_metadata_and_tags_do_not():
    for name in NAMES:
        spans = spans_of(name)
        rows = settled([span for span in spans if span.trace_id == spans[-1].trace_id])
        assert not [row for row in rows if "is_root" in row and row.keys() & {"metadata", "tags"}]


def test_a_half_read_call_keeps_its_attributes_but_no_headers():
    trace = Trace()
    trace.span("chat", None, CHAT | {"acme.prompt": "x" * 500, "llm.headers": "Bearer k"})
    [call] = [row for row in settled(trace.decoded()) if row["type"] == "llm"]
    assert call["missing"] == ["messages", "reply", "tokens"]
    assert json.loads(call["attributes"]) == CHAT | {"acme.prompt": "x" * 200 + "…"}


@pytest.mark.parametrize(
    ("attributes", "missing"),
    [
        ({"acme.usage.promptTokens": 5}, ("dialect",)),
        ({"tool_name": "search"}, ("dialect",)),
        ({"llm.model": "m"}, ("dialect",)),
        ({"device.model.name": "Pixel", "auth.tokens": 2}, ()),
        (CHAT | {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 3}, ()),
        (CHAT | {"error.type": "Timeout"}, ("messages",)),
    ],
)
def test_what_is_missing_depends_on_what_the_span_is(attributes, missing):
    assert read(attributes).missing == missing
