"""What settling works out for spans that do not say where they belong."""

import json

import pytest

from obagent_semconv import dialects, fingerprint, variant
from obagent_semconv.dialects.readings import Module, Plumbing
from tests.support.scenarios import (
    MIDNIGHT_NS,
    agent_span,
    foreign_run,
    hosted_runs,
    moved_start,
    plain,
    tangled,
)
from tests.support.spans import Trace, decoded, message
from tests.support.stores import deliver, pick, rows_of


def call(trace, parent, scope="test", tokens=100, response_id=None, **more):
    said = {"gen_ai.response.id": response_id}
    usage = {"input_tokens": tokens, "output_tokens": tokens and 10}
    return trace.llm(parent, said, placed=False, scope=scope, **usage, **more)


def test_one_attribute_makes_a_module_under_an_undeclared_root(store):
    trace = Trace(resource={"service.name": "shop", "obagent.project": "acme"})
    outer = trace.span("checkout", trace.span("POST /"), module_key="checkout")
    between = trace.span("GET", outer, {"http.method": "GET", "other": 1})
    late = trace.span("late", between, module_key="b", start=3, structure={"model": "m"})
    early = trace.span("early", outer, module_key="a", start=2, error="no")
    deliver(store, trace.decoded())
    root, *modules = rows_of(store, "oa_module_inst", trace)
    assert pick([root], "module_key", "declared", "is_root") == [("acme.shop", False, True)]
    assert pick(modules, "title", "declared", "status", "ok", "fingerprint") == [
        ("checkout", True, "success", None, ""),
        ("early", True, "failed", False, ""),
        ("late", True, "success", None, fingerprint("b", "workflow", {"model": "m"})),
    ]
    assert pick(rows_of(store, "oa_flow_node", trace), "run_id", "inst_id", "seq", "node_id") == [
        (trace.id, root["inst_id"], 0, outer.id),
        (trace.id, outer.id, 0, early.id),
        (trace.id, outer.id, 1, late.id),
    ]
    assert pick(rows_of(store, "oa_context", trace), "inst_id", "name", "details") == [
        (root["inst_id"], "POST /", ""),
        (outer.id, "GET", '{"http.method":"GET"}'),
    ]


def test_an_agent_with_no_attribute_of_ours_is_one_run_across_services(store):
    trace = foreign_run(Trace())
    deliver(store, trace.decoded())
    runs = rows_of(store, "oa_run", trace)
    assert pick(runs, "agent", "objective", "session_id", "input_tokens", "duration_ms") == [
        ("support", "Hi", "s1", 50, 9000)
    ]
    modules = rows_of(store, "oa_module_inst", trace)
    assert pick(modules, "module_key", "declared", "task_id", "session_id", "agent") == [
        ("default.support", False, "", "s1", "support"),
        ("default.support.helper", False, "", "s1", "support"),
        ("index.rank", True, "t", "s1", "support"),
    ]
    assert "Done" in modules[1]["output"]
    flow = [
        n for n in rows_of(store, "oa_flow_node", trace) if n["inst_id"] == modules[1]["inst_id"]
    ]
    asker = flow[0]["node_id"]
    assert pick(flow, "type", "seq", "fanout_group") == [
        ("llm", 0, ""),
        ("tool", 1, asker),
        ("tool", 1, asker),
        ("call", 2, ""),
    ]


def test_a_trace_with_no_ai_in_it_is_stored_and_is_no_run(store):
    trace = plain(Trace())
    deliver(store, trace.decoded())
    assert len(store.trace(trace.id)) == 2
    for view in ("oa_run", "oa_run_index", "oa_context"):
        assert rows_of(store, view, trace) == []


def test_a_hosts_spans_show_inside_our_runs_and_not_around_them(store):
    trace = hosted_runs(Trace())
    deliver(store, trace.decoded())
    runs = rows_of(store, "oa_run", trace, "run_id")
    assert pick(runs, "user_id", "input_tokens") == [("bob", 9), ("eve", 9), ("eve", None)]
    context = rows_of(store, "oa_context", trace, "run_id")
    assert pick(context, "run_id", "name") == [(run["run_id"], "SELECT") for run in runs[:2]]


def test_stated_places_stand_and_the_others_follow_them(store):
    trace = Trace()
    top = trace.span("top", module_key="top")
    trace.span("unsaid", top, module_key="m")
    trace.span("said", top, module_key="m", seq=4, fanout_group="g")
    trace.span("joins", top, module_key="m", fanout_group="g")
    trace.span("adopted", module_key="m", caller=top.id)
    trace.span("caller unknown", top, module_key="m", caller="ee" * 8)
    deliver(store, trace.decoded())
    nodes = rows_of(store, "oa_flow_node", trace)[1:]
    assert pick(nodes, "seq") == [5, 4, 4, 6, 7]
    assert set(pick(nodes, "inst_id")) == {top.id}


def test_the_undeclared_root_gives_way_when_the_real_one_arrives(store):
    trace = Trace()
    root = trace.span("root", module_key="r", run_root=True, run_id="cd" * 16, agent="real")
    child = trace.span("child", root, module_key="c")
    deliver(store, decoded([child]))
    assert pick(rows_of(store, "oa_run", trace), "run_id", "agent") == [(trace.id, "support")]
    deliver(store, decoded([root]))
    for view in ("oa_run", "oa_run_index"):
        assert pick(rows_of(store, view, trace), "run_id", "agent") == [("cd" * 16, "real")]
    for view in ("oa_module_inst", "oa_module_outcome"):
        assert pick(rows_of(store, view, trace), "inst_id") == [root.id, child.id]


@pytest.mark.parametrize(("errors", "status"), [(["x", None], "success"), ([None, "x"], "failed")])
def test_the_last_outermost_step_decides_how_an_undeclared_run_ended(store, errors, status):
    trace = Trace()
    for start, error in enumerate(errors):
        call(trace, "ee" * 8, start=start, error=error)
    deliver(store, trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "status", "error") == [(status, errors[-1] or "")]


def test_a_variant_is_the_prompt_tools_and_model_of_the_first_call(store):
    trace = Trace()
    agent = agent_span(trace, "a")
    tools = [{"name": "t", "description": "d"}]
    for prompt in ("First", "Second"):
        messages = [message("system", prompt), message("user", "Hi")]
        said = {"gen_ai.tool.definitions": json.dumps(tools)}
        trace.llm(agent, said, placed=False, messages=messages)
    deliver(store, trace.decoded())
    variants = pick(rows_of(store, "oa_module_inst", trace, "is_root"), "variant")
    assert variants == [variant("First", tools, "gpt-4o-mini"), ""]


def test_a_key_on_a_model_span_keeps_the_call_inside_the_module(store):
    trace = Trace()
    span = call(trace, None, module_key="summarise")
    deliver(store, trace.decoded())
    nodes = rows_of(store, "oa_flow_node", trace, "type")
    assert pick(nodes, "type", "input_tokens") == [("call", None), ("llm", 100)]
    assert nodes[1]["inst_id"] == span.id


def test_graph_nodes_are_keyed_by_their_graph_and_plumbing_makes_no_rows(store, monkeypatch):
    def read(span):
        if span.name == "plumbing":
            return Plumbing()
        is_hook = span.name.startswith("hook")
        fanout = span.attributes.get("step", "")
        is_node = span.name != "agent"
        return Module(name=span.name, is_graph_node=is_node, hide_if_idle=is_hook, fanout=fanout)

    monkeypatch.setattr(dialects, "read", read)
    trace = Trace()
    inside = trace.span("plumbing", trace.span("agent"))
    trace.span("hook idle", trace.span("hook idle", inside))
    trace.span("hook failing", inside, {"step": "1"}, error="x")
    trace.span("model", trace.span("left", inside, {"step": "2"}))
    trace.span("right", inside, {"step": "2"})
    deliver(store, trace.decoded())
    keys = pick(rows_of(store, "oa_module_inst", trace, "is_root, started_at"), "module_key")
    assert [key.removeprefix("default.support.agent") for key in keys[:-1]] == [
        *("", ".hook failing", ".left", ".left.model", ".right")
    ]
    nodes = rows_of(store, "oa_flow_node", trace)[1:]
    assert pick(nodes, "seq", "fanout_group") == [(0, ""), (1, "2"), (0, ""), (1, "2")]
    assert rows_of(store, "oa_context", trace) == []


def parent_repeats_usage(trace, agent):
    inner = agent_span(trace, "inner", agent, {"gen_ai.usage.input_tokens": 200})
    return [call(trace, inner), call(trace, inner)]


def wrapped_call(trace, agent):
    outer = call(trace, agent, tokens=None)
    call(trace, trace.span("POST", outer), "client")
    return [outer]


def wrapper_of_two_calls(trace, agent):
    outer = call(trace, agent, tokens=200)
    return [call(trace, outer), call(trace, outer)]


def duplicates_beside_the_agent(trace, agent):
    for start in (1, 1.001):
        call(trace, None, "client", start=start + 0.1, end=start + 0.9)
    return [call(trace, agent, start=start) for start in (1, 1.001)]


def three_reports_of_one_response(trace, agent):
    call(trace, None, "client", None, "r", start=1.2, end=1.8)
    call(trace, None, "gateway", 100, "r", start=1.3, end=1.7)
    return [call(trace, agent, tokens=None, response_id="r", start=1)]


def equal_calls_side_by_side(trace, agent):
    return [call(trace, agent, response_id="r", start=1 + n / 10, end=3 - n / 10) for n in (0, 1)]


def equal_counts_of_different_responses(trace, agent):
    first = call(trace, agent, response_id="a", start=1, end=3)
    return [first, call(trace, agent, "client", response_id="b", start=1.5, end=2)]


def equal_calls_one_after_the_other(trace, agent):
    return [call(trace, agent, scope, start=start) for start, scope in ((1, "a"), (3, "b"))]


def duplicates_of_which_one_has_only_the_reply(trace, agent):
    call(trace, None, "client", start=1.2, end=1.8, reply="Sunny.")
    return [call(trace, agent, tokens=None, start=1, end=2, reply="Sunny.")]


def a_call_made_by_a_tool_of_a_call(trace, agent):
    outer = call(trace, agent)
    return [outer, call(trace, trace.tool("t", outer, placed=False))]


@pytest.mark.parametrize(
    "build",
    [
        parent_repeats_usage,
        wrapped_call,
        wrapper_of_two_calls,
        duplicates_beside_the_agent,
        three_reports_of_one_response,
        equal_calls_side_by_side,
        equal_counts_of_different_responses,
        equal_calls_one_after_the_other,
        duplicates_of_which_one_has_only_the_reply,
        a_call_made_by_a_tool_of_a_call,
    ],
)
def test_each_real_model_call_counts_once(store, build):
    trace = Trace()
    real = build(trace, agent_span(trace, "agent", start=0, end=9))
    deliver(store, trace.decoded())
    calls = [node for node in rows_of(store, "oa_flow_node", trace) if node["type"] == "llm"]
    assert pick(calls, "node_id", "input_tokens", "cost_usd") == [(s.id, 100, 21e-6) for s in real]


@pytest.mark.parametrize(
    ("inner", "calls"),
    [({}, 1), ({"reply": "Rain."}, 2), ({"model": "claude-haiku-4-5"}, 2), ({"end": 2.5}, 2)],
)
def test_calls_with_no_usage_or_id_are_duplicates_if_they_nest_and_give_one_reply(
    store, inner, calls
):
    trace = Trace()
    agent = agent_span(trace, "agent", start=0, end=9)
    call(trace, agent, tokens=None, start=1, end=2, reply="Sunny.")
    call(trace, agent, "client", None, **{"start": 1.2, "end": 1.8, "reply": "Sunny."} | inner)
    deliver(store, trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "llm_calls") == [calls]


@pytest.mark.parametrize("outer_input", [1000, 100])
def test_duplicates_are_priced_from_their_merged_counts(store, outer_input):
    trace = Trace()
    model = {"model": "claude-sonnet-4-5", "placed": False, "output_tokens": 10}
    outer = trace.llm(agent_span(trace, "agent"), input_tokens=outer_input, **model)
    cached = {"gen_ai.usage.cache_read.input_tokens": 900}
    trace.llm(outer, cached, input_tokens=1000, scope="client", **model)
    deliver(store, trace.decoded())
    columns = ("llm_calls", "input_tokens", "cached_input_tokens", "cost_usd")
    cost = pytest.approx((100 * 3 + 900 * 0.3 + 10 * 15) / 1e6)
    assert pick(rows_of(store, "oa_run", trace), *columns) == [(1, 1000, 900, cost)]


def test_a_tool_that_two_instrumentations_report_counts_once(store):
    trace = Trace()
    agent = agent_span(trace, "agent")
    outer = trace.tool("search", agent, {"q": 1}, placed=False)
    trace.tool("search", outer, result="found", placed=False, scope="other")
    trace.tool("walk", trace.tool("walk", agent, placed=False), placed=False)
    deliver(store, trace.decoded())
    tools = rows_of(store, "oa_flow_node", trace)[1:]
    assert pick(tools, "name", "output") == [("search", '"found"'), ("walk", ""), ("walk", "")]


@pytest.mark.parametrize("build", [foreign_run, moved_start])
def test_a_run_that_arrives_backwards_across_a_months_end_is_one_run(store, build):
    trace = build(Trace(start_ns=MIDNIGHT_NS - 2_200_000_000))
    spans = trace.decoded()
    deliver(store, spans[-2:], spans[:-2])
    for view in ("oa_run", "oa_run_index"):
        [run] = rows_of(store, view, trace)
        assert (run["status"], run["started_at"].day, run["ended_at"].day) == ("success", 31, 1)
    modules = rows_of(store, "oa_module_inst", trace)
    assert len(set(pick(modules, "inst_id"))) == len(modules)
    assert set(pick(modules, "status")) == {"success"}


def test_a_cycle_is_cut_at_its_earliest_span_and_an_orphan_joins_the_root(store):
    trace = tangled(Trace())
    deliver(store, trace.decoded())
    whole, nested = rows_of(store, "oa_run", trace)
    assert (whole["instances"], nested["parent_run_id"]) == (4, trace.id)
    nodes = rows_of(store, "oa_flow_node", trace, "started_at, type")
    root = whole["root_inst_id"]
    assert pick(nodes, "inst_id") == [root, nodes[0]["node_id"], root, nodes[2]["node_id"]]


@pytest.mark.slow
def test_a_run_a_thousand_deep_and_ten_thousand_wide_settles(empty_store):
    trace = Trace()
    module = None
    for _ in range(1500):
        module = trace.span("deep", module, module_key="deep")
    for index in range(10_000):
        scope = "ab"[index % 2]
        trace.tool("wide", module, call_id=str(index // 2), placed=False, scope=scope, end=99)
    call(trace, module)
    deliver(empty_store, trace.decoded())
    figures = "count() AS nodes, max(seq) AS last, uniqExact(inst_id) AS callers"
    assert empty_store.query(f"SELECT {figures} FROM oa_flow_node") == [
        {"nodes": 6501, "last": 5000, "callers": 1501}
    ]
    spent = "SELECT count() AS n FROM oa_module_outcome WHERE input_tokens = 100"
    assert empty_store.query(spent) == [{"n": 1501}]
