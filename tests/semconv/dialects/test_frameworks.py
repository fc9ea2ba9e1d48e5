"""Agent frameworks on their own instrumentation, as they exported, through a real store."""

import json
import random
from collections import defaultdict

import pytest

from tests.semconv.dialects.recorder.scenario import ANSWER, QUESTION, SESSION, SYSTEM, USER
from tests.semconv.dialects.recordings import FRAMEWORKS, spans_of
from tests.semconv.dialects.test_captures import STOCK, VIEWS, WEATHER, Run, parts, totals
from tests.semconv.dialects.test_readings import settled
from tests.support.stores import all_rows, deliver, new_store

# The modules as their author would name them. The last is the agent that has the tools.
MODULES = {
    "agent-framework-streamed": ["demo_agent"],
    "agent-framework-team": ["workflow", "triage", "demo_agent"],
    "claude-code-detailed": ["claude_code"],
    "claude-code-team": ["claude_code", "demo_agent"],
    "crewai-flow": ["Flow", "Flow.answer", "Crew", "{topic} analyst"],
    "google-adk": ["demo_agent"],
    "google-adk-old-streamed": ["demo_agent"],
    "google-adk-openinference": ["demo", "demo_agent"],
    "google-adk-team": ["desk", "triage", "demo_agent"],
    "llamaindex-own": ["FunctionAgent"],
    "llamaindex-streamed": ["demo_agent"],
    "openai-agents-team": ["Agent workflow", "triage", "demo_agent"],
    "strands": ["demo_agent"],
    "strands-latest": ["demo_agent"],
    "strands-team": ["graph", "triage", "demo_agent"],
}


def file_of(name):
    return f"frameworks/{name}.pb.gz"


@pytest.fixture(scope="module")
def spans():
    return {name: spans_of(name) for name in FRAMEWORKS}


@pytest.fixture(scope="module")
def store(spans):
    with new_store() as store:
        deliver(store, [span for each in spans.values() for span in each])
        yield store


@pytest.fixture(scope="module")
def runs_of(store, spans):
    by_trace = defaultdict(lambda: defaultdict(list))
    for view in VIEWS:
        for row in store.query(f"SELECT * FROM {view}"):
            by_trace[row["trace_id"]][view].append(row)

    def runs_of(name):
        trace_ids = {span.trace_id for span in spans[file_of(name)]} & by_trace.keys()
        return sorted((Run(by_trace[i]) for i in trace_ids), key=totals)

    return runs_of


@pytest.mark.parametrize("name", MODULES)
def test_the_agent_is_a_module_with_its_input_output_and_calls(name, runs_of):
    [run] = runs_of(name)
    assert run.keys == MODULES[name]
    assert run.row["status"] == "success"
    assert QUESTION in run.row["objective"]
    agent = run.modules[-1]
    assert agent["kind"] == "agent"
    assert QUESTION in agent["slots"]
    # Or a changed prompt would pass for another input.
    assert SYSTEM not in agent["slots"]
    assert ANSWER in agent["output"]
    assert ANSWER in run.modules[0]["output"]
    own = [node for node in run.models if node["inst_id"] == agent["inst_id"]]
    counts = [[node[f"{k}_tokens"] for k in ("input", "cached_input", "output")] for node in own]
    assert counts == [[101, 32, 11], [202, 64, 22]]
    assert all(node["cost_usd"] > 0 for node in own)
    assert SYSTEM in run.context(own[0])[0]["parts"][0]["content"]
    results = parts(run.context(own[1]), "tool_call_response")
    assert [part["id"] for part in results[-2:]] == ["call_weather_1", "call_stock_2"]
    if not name.startswith("claude-code"):
        assert not any(node["missing"] for node in run.rows["oa_flow_node"])


@pytest.mark.parametrize("name", [*MODULES, "llamaindex-own-streamed"])
def test_tools_have_their_ids_arguments_and_outcomes(name, runs_of):
    [run] = runs_of(name)
    tools = {tool.removeprefix("mcp__demo__"): node for tool, node in run.tools.items()}
    weather, stock = tools.pop("get_weather"), tools.pop("get_stock_price")
    assert tools.keys() <= {"transfer_to_agent", "handoff to demo_agent"}
    assert (weather["tool_call_id"], stock["tool_call_id"]) == ("call_weather_1", "call_stock_2")
    assert json.loads(weather["input"]) == WEATHER["arguments"]
    assert json.loads(weather["output"]) == WEATHER["result"]
    assert (json.loads(stock["input"]), stock["status"]) == (STOCK["arguments"], "failed")
    # The Agents SDK leaves the cause out of its traces.
    assert STOCK["error"] in stock["error"] or name == "openai-agents-team"


def last_module(name, old, new):
    """Of a capture in which one text stands for another."""

    def changed(attributes):
        return {k: v.replace(old, new) if type(v) is str else v for k, v in attributes.items()}

    spans = spans_of(file_of(name))
    for span in spans:
        span.attributes = changed(span.attributes)
        span.events = [e._replace(attributes=changed(e.attributes)) for e in span.events]
    trace_id = next(s.trace_id for s in spans if s.name != "workflow.build")
    rows = settled([span for span in spans if span.trace_id == trace_id])
    modules = [row for row in rows if row["type"] == "module" and "is_root" not in row]
    return max(modules, key=lambda row: row["start_ns"])


@pytest.mark.parametrize(
    "name", [*(n for n in MODULES if n != "claude-code-team"), "smolagents", "llamaindex-rag"]
)
def test_another_prompt_is_another_variant_of_the_same_module_on_the_same_input(name):
    before = last_module(name, "", "")
    after = last_module(
        name, *(("expert Q&A", "curt Q&A") if "rag" in name else ("concise", "verbose"))
    )
    assert before["variant"] not in ("", after["variant"])
    assert after["variant"]
    assert (before["module_key"], before["slots_hash"]) == (
        after["module_key"],
        after["slots_hash"],
    )


def test_a_crews_input_changes_neither_the_key_nor_the_variant_of_its_agents():
    one, other = (last_module("crewai-flow", "Market", topic) for topic in ("Market", "AI LLMs"))
    assert (one["module_key"], one["variant"]) == (other["module_key"], other["variant"])


@pytest.mark.parametrize("name", ["claude-code", "google-adk-default"])
def test_calls_with_no_content_are_counted_and_say_what_they_lack(name, runs_of):
    [run] = runs_of(name)
    assert totals(run) == [303, 96, 33]
    assert [node["missing"] for node in run.models] == [["messages", "reply"]] * 2
    assert {node["status"]: node["missing"] for node in run.tools.values()} == {
        "success": ["arguments", "result"],
        "failed": ["arguments"],
    }


def test_claude_code_says_that_its_context_is_partial_and_guesses_no_variant(runs_of):
    [run] = runs_of("claude-code-team")
    assert all("history" in node["missing"] for node in run.models)
    assert [bool(module["variant"]) for module in run.modules] == [True, False]
    assert "billing" not in json.dumps(run.context(run.models[0]))


def test_claude_code_before_it_wrote_genai_usage():
    spans = spans_of(file_of("claude-code-detailed"))
    for span in spans:
        kept = ("gen_ai.system", "gen_ai.request.model")
        span.attributes = {
            key: value.replace(
                "claude-sonnet-4-5", "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
            )
            if key == "gen_ai.request.model"
            else value
            for key, value in span.attributes.items()
            if key in kept or not key.startswith("gen_ai.")
        }
    rows = settled(spans)
    calls = [row for row in rows if row["type"] == "llm"]
    assert [(row["input_tokens"], row["cache_write_tokens"]) for row in calls] == [
        (101, 10),
        (202, 20),
    ]
    assert all(row["cost"] for row in calls)
    assert sum(row["type"] == "tool" for row in rows) == 2


def test_litellm_calls_that_overwrote_each_other_on_the_hosts_span_both_count(runs_of):
    [run] = runs_of("litellm")
    assert (len(run.models), totals(run), run.row["user_id"]) == (2, [303, 96, 33], USER)
    assert len(parts(json.loads(run.models[0]["output"]), "tool_call")) == 2


def test_litellm_streams_keep_their_cached_tokens_and_tool_calls(runs_of):
    asking, answering = runs_of("litellm-streamed")
    assert (totals(asking), totals(answering)) == ([101, 32, 11], [202, 64, 22])
    asked = parts(json.loads(asking.models[0]["output"]), "tool_call")
    assert [part["arguments"] for part in asked] == [WEATHER["arguments"], STOCK["arguments"]]
    results = parts(answering.context(answering.models[0]), "tool_call_response")
    assert (results[0]["id"], results[0]["response"]) == ("call_weather_1", WEATHER["result"])
    assert answering.models[0]["missing"] == []


def test_llamaindex_streams_whose_end_was_dropped_are_uncounted_and_say_so(runs_of):
    [run] = runs_of("llamaindex-own-streamed")
    assert [node["missing"] for node in run.models] == [["reply", "tokens"]] * 2
    assert run.row["uncounted_calls"] == 2


@pytest.mark.parametrize("name", ["llamaindex-rag", "llamaindex-own-rag"])
def test_a_query_engine_is_one_module_with_its_retrieval_embedding_and_call(name, runs_of):
    [run] = runs_of(name)
    assert (run.keys, len(run.models), totals(run)) == (["RetrieverQueryEngine"], 2, [101, 32, 11])
    assert "dry in winter" in run.tools["VectorIndexRetriever.retrieve"]["output"]
    assert json.loads(run.modules[0]["output"]) == ANSWER


def test_smolagents_steps_are_no_modules_and_its_labels_reach_the_run(runs_of):
    [run] = runs_of("smolagents")
    assert (run.keys, list(run.tools)) == (["demo_agent"], ["get_weather", "final_answer"])
    assert json.loads(run.tools["get_weather"]["input"]) == WEATHER["arguments"]
    labels = [run.row[column] for column in ("metadata", "tags", "session_id")]
    assert labels == [{"tenant": "acme"}, ["canary"], SESSION]


def test_a_responses_id_is_no_setting_of_its_call(runs_of):
    [run] = runs_of("openai-agents-team")
    assert not any("resp_" in node["parameters"] for node in run.models)


@pytest.mark.slow
def test_shuffled_over_batches_they_give_the_same_rows(store, spans):
    mixed = [span for each in spans.values() for span in each]
    random.Random(5).shuffle(mixed)
    with new_store() as other:
        deliver(other, mixed[::3], mixed[1::3], mixed[2::3])
        assert all_rows(other) == all_rows(store)
