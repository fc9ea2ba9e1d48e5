"""What real libraries exported, through a real store."""

import json
import random
from collections import defaultdict

import pytest

from tests.semconv.dialects.recorder.scenario import PNG, SESSION, USER
from tests.semconv.dialects.recordings import EXPECTED, FOLDER, NAMES, RECORDED, SCENARIO, spans_of
from tests.support.stores import all_rows, deliver, new_store

WEATHER, STOCK = SCENARIO["tools"]
AGENTS = {name: set(about["lacks"]) for name, about in RECORDED.items() if "lacks" in about} | {
    name: {"image", "user", "reasoning_tokens"} for name in EXPECTED if name != "fastapi-httpx.pb"
}
AGENTS["ag2.pb"] |= {"system", "definitions", "session"}
GRAPHS = [name for name in RECORDED if "-graph" in name and not name.startswith("otel-genai")]
VIEWS = ("oa_run", "oa_module_inst", "oa_flow_node", "oa_message", "oa_payload")


@pytest.fixture(scope="module")
def spans():
    return {name: spans_of(name) for name in NAMES}


@pytest.fixture(scope="module")
def store(spans):
    with new_store() as store:
        deliver(store, [span for name in NAMES for span in spans[name]])
        yield store


class Run:
    def __init__(self, rows):
        [self.row] = rows["oa_run"]
        self.rows = rows
        self.modules = [row for row in self._by_start("oa_module_inst") if not row["is_root"]]
        nodes = self._by_start("oa_flow_node")
        self.models = [node for node in nodes if node["type"] == "llm"]
        self.tools = {node["name"]: node for node in nodes if node["type"] == "tool"}
        self.calls = {node["callee_inst_id"]: node for node in nodes if node["type"] == "call"}
        # Without the project and the service.
        self.keys = [module["module_key"].split(".", 2)[2] for module in self.modules]

    def _by_start(self, view):
        return sorted(self.rows[view], key=lambda row: row["started_at"])

    def context(self, node):
        rows = [row for row in self.rows["oa_message"] if row["node_id"] == node["node_id"]]
        return [json.loads(row["message"]) for row in sorted(rows, key=lambda r: r["position"])]

    def definitions(self, node):
        place = node["payload_scope"], node["tools_number"]
        rows = self.rows["oa_payload"]
        [found] = [row for row in rows if (row["payload_scope"], row["number"]) == place]
        return json.loads(found["payload"])


@pytest.fixture(scope="module")
def runs(store, spans):
    """Those of each capture, the one with the agent first."""
    by_trace = defaultdict(lambda: defaultdict(list))
    for view in VIEWS:
        for row in store.query(f"SELECT * FROM {view}"):
            by_trace[row["trace_id"]][view].append(row)
    found = {}
    for name in NAMES:
        trace_ids = {span.trace_id for span in spans[name]} & by_trace.keys()
        found[name] = sorted((Run(by_trace[i]) for i in trace_ids), key=lambda r: -len(r.modules))
    return found


def parts(messages, kind):
    return [part for message in messages for part in message["parts"] if part["type"] == kind]


def totals(run):
    return [run.row[f"{kind}_tokens"] for kind in ("input", "cached_input", "output")]


def test_every_capture_is_described():
    others = {"README.md", "expected.json", "recorded.json", "priced", "logs", "frameworks"}
    assert {path.name for path in FOLDER.iterdir()} == {*NAMES, *others}


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name]["model_calls"]])
def test_capture_gives_its_true_counts(name, runs):
    expected, run = EXPECTED[name], runs[name][0]
    assert run.row["trace_id"] == expected["main_trace_id"]
    assert [node["node_id"] for node in run.models] == expected["model_span_ids"]
    assert totals(run) == [expected[f"{k}_tokens"] for k in ("input", "cached_input", "output")]
    assert {
        (tool, node["status"] == "failed", node["tool_call_id"], node["node_id"])
        for tool, node in run.tools.items()
    } == {(c["name"], c["failed"], c["call_id"], c["span_id"]) for c in expected["tool_calls"]}
    assert run.row["session_id"] == (expected["session_id"] or "")


@pytest.mark.slow
def test_shuffled_over_batches_and_sent_twice_they_give_the_same_rows(store, spans):
    twice = [span for name in NAMES for span in spans[name]] * 2
    random.Random(5).shuffle(twice)
    size = len(twice) // 5 + 1
    with new_store() as other:
        deliver(other, *(twice[start : start + size] for start in range(0, len(twice), size)))
        assert all_rows(other) == all_rows(store)


def test_every_span_is_stored_and_a_trace_with_no_ai_is_no_run(store, runs):
    stored = store.query("SELECT TraceId, count() AS spans FROM otel_traces GROUP BY TraceId")
    counts = {row["TraceId"]: row["spans"] for row in stored}
    for expected in EXPECTED.values():
        assert {i: counts[i] for i in expected["trace_ids"]} == expected["spans_per_trace"]
    assert runs["fastapi-httpx.pb"] == []
    # Its second trace only built the agent.
    assert len(runs["openllmetry-langchain.pb"]) == 1


def test_twins_in_separate_traces_stay_separate(runs):
    agent, *twins = runs["doubled-split-traces.pb"]
    assert totals(agent) == [303, 96, 33]
    assert sorted(map(totals, twins)) == [[101, 32, 11], [202, 64, 22]]


@pytest.mark.parametrize("name", AGENTS)
def test_tokens_count_once_with_their_subsets_inside(name, runs):
    run, lacks = runs[name][0], AGENTS[name]
    assert len(run.models) == 2
    for turn, node in enumerate(run.models, 1):
        assert (node["input_tokens"], node["output_tokens"]) == (101 * turn, 11 * turn)
        assert node["cached_input_tokens"] == (None if "cached_tokens" in lacks else 32 * turn)
        assert node["cache_write_tokens"] == (10 * turn if "anthropic" in name else None)
        assert (node["reasoning_tokens"] or 0) == (0 if "reasoning_tokens" in lacks else 4 * turn)
        assert node["model"].startswith("claude-sonnet" if "anthropic" in name else "gpt-4o-mini")
        assert node["cost_usd"] > 0
        if "streamed" in name and "first_chunk" not in lacks:
            assert 0 < node["first_chunk_ms"] <= node["duration_ms"] + 1


@pytest.mark.parametrize("name", AGENTS)
def test_the_run_is_the_agent_with_its_question_session_and_user(name, runs):
    run, lacks = runs[name][0], AGENTS[name]
    assert (run.row["status"], run.row["objective"]) == ("success", SCENARIO["question"])
    assert run.row["session_id"] == ("" if "session" in lacks else SESSION)
    assert run.row["user_id"] == ("" if "user" in lacks else USER)
    model_node = run.keys[-1]
    assert model_node in ("demo_agent", "demo_agent.model", "demo_agent.agent")
    nodes = [model_node, "demo_agent.tools", "demo_agent.tools", model_node]
    assert run.keys in (["demo_agent"], ["demo_agent", *nodes])
    assert not any(module["declared"] or module["problems"] for module in run.modules)
    agent = run.modules[0]
    assert SCENARIO["question"] in agent["slots"]
    assert SCENARIO["final_answer"] in agent["output"]
    [root] = [row for row in run.rows["oa_module_inst"] if row["is_root"]]
    assert root["output"] == agent["output"]
    if agent["kind"] == "agent":
        assert agent["variant"] == run.modules[-1]["variant"] != ""


@pytest.mark.parametrize("name", AGENTS)
def test_tool_calls_have_their_arguments_and_their_result_or_error(name, runs):
    run = runs[name][0]
    weather, stock = run.tools["get_weather"], run.tools["get_stock_price"]
    assert len(run.tools) == 2
    assert json.loads(weather["input"]) == WEATHER["arguments"]
    assert (json.loads(weather["output"]), weather["ok"]) == (WEATHER["result"], True)
    assert json.loads(stock["input"]) == STOCK["arguments"]
    if "failure" not in AGENTS[name]:
        assert (stock["status"], stock["output"]) == ("failed", "")
        assert stock["error"].splitlines()[0] == STOCK["error"]
    first, second = (run.calls[n["inst_id"]] if run.keys[1:] else n for n in (weather, stock))
    # The programs written by hand call one tool after the other.
    if "with_client" not in RECORDED.get(name, {}).get("program", ""):
        assert first["fanout_group"]
        assert (first["seq"], first["fanout_group"]) == (second["seq"], second["fanout_group"])


@pytest.mark.parametrize("name", AGENTS)
def test_messages_have_one_shape_whoever_wrote_them(name, runs):
    run, lacks = runs[name][0], AGENTS[name]
    asking, answering = run.models
    calls = [
        {"type": "tool_call", "id": call_id, "name": tool["name"], "arguments": tool["arguments"]}
        for call_id, tool in (("call_weather_1", WEATHER), ("call_stock_2", STOCK))
    ]
    [asked], [answer] = json.loads(asking["output"]), json.loads(answering["output"])
    assert (asked["role"], parts([asked], "tool_call")) == ("assistant", calls)
    if ("anthropic" in name or "responses" in name) and "reasoning" not in lacks:
        assert asked["parts"][0] == {"type": "reasoning", "content": "Two look-ups are needed."}
    assert answer["parts"] == [{"type": "text", "content": SCENARIO["final_answer"]}]

    context = run.context(answering)
    if "system" not in lacks:
        system = {"type": "text", "content": SCENARIO["system_prompt"]}
        assert context.pop(0) == {"role": "system", "parts": [system]}
    question, repeated, *results = context
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": PNG}
    said = [{"type": "text", "content": SCENARIO["question"]}, image]
    assert question == {"role": "user", "parts": said[: 1 if "image" in lacks else 2]}
    assert parts([repeated], "tool_call") == calls
    assert {message["role"] for message in results} == {"tool"}
    responses = {part["id"]: part["response"] for part in parts(results, "tool_call_response")}
    assert responses["call_weather_1"] == WEATHER["result"]
    assert STOCK["error"] in responses["call_stock_2"]
    if "definitions" not in lacks:
        offered = {t["name"]: list(t["parameters"]["properties"]) for t in run.definitions(asking)}
        assert offered == {"get_weather": ["city"], "get_stock_price": ["symbol"]}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_shows_its_nodes_and_its_pause_and_none_of_its_plumbing(name, runs):
    [run] = runs[name]
    modules = dict(zip(run.keys, run.modules, strict=True))
    steps = {key: run.calls[module["inst_id"]] for key, module in modules.items()}
    assert {key: (step["seq"], step["status"]) for key, step in steps.items()} == {
        "research": (0, "paused"),
        "research.plan": (0, "success"),
        "research.look_up": (1, "success"),
        "research.writer": (1, "success"),
        "research.writer.draft": (0, "success"),
        "research.approve": (2, "paused"),
    }
    assert steps["research.look_up"]["fanout_group"] == steps["research.writer"]["fanout_group"]
    assert (run.row["status"], run.row["user_id"]) == ("paused", USER)
    assert totals(run) == [101, 32, 11]
    question = json.loads(modules["research.approve"]["output"])
    assert question == {"__interrupt__": [{"value": "Send it?"}]}
    draft = modules["research.writer.draft"]
    assert [node["inst_id"] for node in run.models] == [draft["inst_id"]]
    assert {slot["key"] for slot in json.loads(draft["slots"])} == {"question", "notes"}
    assert json.loads(draft["output"]) == {"notes": [SCENARIO["final_answer"]]}
    assert json.loads(run.tools["Handbook"]["input"]) == {"query": SCENARIO["question"]}
    assert "Beijing is dry in winter." in run.tools["Handbook"]["output"]


def test_a_graph_whose_nodes_are_not_reported_is_one_workflow(runs):
    [run] = runs["otel-genai-graph.pb.gz"]
    assert (run.keys, list(run.tools), totals(run)) == (["research"], ["retrieval"], [101, 32, 11])


def test_a_sub_agents_tokens_count_once_whether_or_not_it_is_traced(runs):
    [run] = runs["ag2-delegating.pb.gz"]
    assert run.keys == ["demo_agent", "forecaster"]
    assert (len(run.models), totals(run)) == (4, [505, 160, 55])
    assert "broker, which is not traced" in run.models[2]["problems"][0]


def test_a_call_that_lost_attributes_says_so_and_its_tokens_are_unknown(runs):
    [run] = runs["openinference-long.pb.gz"]
    assert len(run.models) == 2
    for node in run.models:
        assert node["input_tokens"] is None
        assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in node["problems"][0]
    assert run.row["uncounted_calls"] == 2
    [history] = json.loads(run.modules[0]["slots"])
    assert [said["role"] for said in history["value"]] == ["user", "assistant"] * 50 + ["user"]
