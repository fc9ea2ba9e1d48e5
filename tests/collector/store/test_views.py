"""What the views hold for spans as our SDK sends them, with no settling unless a test says so."""

import json
import os
import time

import pytest

from obagent_semconv import fingerprint
from tests.support.scenarios import declared_run
from tests.support.spans import Trace, decoded, message
from tests.support.stores import deliver, pick, rows_of, settle

CONTRACT = {
    "oa_run": "run_id trace_id project agent objective session_id environment release status "
    "round_anchor started_at ended_at input_tokens output_tokens cached_input_tokens cost_usd",
    "oa_module_def": "module_key fingerprint kind title structure first_seen",
    "oa_module_ref": "module_key fingerprint ref_module_key",
    "oa_module_inst": "run_id trace_id inst_id module_key fingerprint variant kind title declared "
    "status ok branch_key task_id slots output started_at ended_at",
    "oa_flow_node": "run_id trace_id inst_id node_id seq type fanout_group name callee_inst_id ok "
    "task_id model input output input_tokens output_tokens",
    "oa_message": "run_id trace_id node_id position role message",
    "oa_annotation": "annotation_id run_id trace_id inst_id node_id module_key fingerprint name "
    "score text source author created_at",
    "oa_alert": "run_id trace_id inst_id source severity message created_at",
}


def unique_key():
    return f"acme.support.m{os.urandom(4).hex()}"


def definitions(store, key, view="oa_module_def", order="first_seen"):
    return store.query(f"SELECT * FROM {view} WHERE module_key = '{key}' ORDER BY {order}")


@pytest.mark.parametrize("view", CONTRACT)
def test_a_view_has_its_promised_columns(store, view):
    assert set(CONTRACT[view].split()) <= set(pick(store.query(f"DESCRIBE {view}"), "name"))


def test_a_declared_run_is_whole_as_soon_as_it_is_written(store):
    trace = declared_run(Trace(resource={"service.version": "1.2"}))
    store.write(trace.decoded())
    [run] = rows_of(store, "oa_run", trace)
    assert pick([run], "project", "agent", "objective", "user_id", "release", "status") == [
        ("acme", "support", "北京天气", "ada", "1.2", "success")
    ]
    assert pick([run], "input_tokens", "output_tokens", "cached_input_tokens") == [(114, 12, None)]
    assert run["cost_usd"] == pytest.approx((114 * 0.15 + 12 * 0.6) / 1e6)
    assert pick([run], "duration_ms", "llm_calls", "failures", "alerts") == [(9000, 3, 2, 1)]

    nodes = rows_of(store, "oa_flow_node", trace, "started_at, branch_key")
    assert pick(nodes[:5], "type", "name", "seq", "fanout_group", "branch_key") == [
        ("call", "plan", 0, "", ""),
        ("llm", "chat gpt-4o-mini", 0, "", ""),
        ("tool", "search", 1, "", ""),
        ("call", "judge", 1, "g", "a"),
        ("call", "judge", 1, "g", "b"),
    ]
    assert pick(nodes[3:4], "callee_inst_id", "input") == [(nodes[3]["node_id"], "")]
    assert json.loads(nodes[1]["output"]) == [message("assistant", "晴")]
    assert pick(nodes[2:3], "ok", "error", "input") == [(False, "no route", '{"q":"x"}')]
    assert nodes[2]["traceback"].endswith("ValueError: no route")
    alerts = rows_of(store, "oa_alert", trace, "seq")
    assert pick(alerts, "inst_id", "severity", "message") == [
        (run["root_inst_id"], "warning", "slow")
    ]


def test_a_structure_is_one_version_however_often_and_whenever_it_comes(store):
    key, first, second = unique_key(), Trace(), Trace()
    old, new = {"system_prompt": "A"}, {"system_prompt": "B", "x": [{"module_key": "other"}]}
    first.module(key, first.root(), fingerprint=fingerprint(key, "workflow", old))
    root = second.root()
    second.module(key, root, structure=old, display={"note": "n"}, slots={"a": 1})
    second.module(key, root, structure=new)
    store.write(first.decoded())
    assert pick(definitions(store, key), "structure") == [""]
    store.write(second.decoded())
    versions = definitions(store, key)
    assert [json.loads(version["structure"]) for version in versions] == [old, new]
    assert versions[0]["display"] == '{"note":"n"}'
    assert versions[0]["first_seen"] == rows_of(store, "oa_flow_node", first)[0]["started_at"]
    refs = definitions(store, key, "oa_module_ref", "1")
    assert pick(refs, "fingerprint", "ref_module_key") == [(versions[1]["fingerprint"], "other")]


def test_a_display_with_no_structure_is_kept_and_makes_no_version(store):
    key, trace = unique_key(), Trace()
    root = trace.root()
    for shape in ("old", "new"):
        trace.module(key, root, declared=False, display={"graph": shape})
    store.write(trace.decoded())
    assert pick(definitions(store, key), "fingerprint", "structure", "display") == [
        ("", "", '{"graph":"new"}')
    ]
    assert len(set(pick(rows_of(store, "oa_module_inst", trace), "structure_id")) - {""}) == 2


def test_a_marker_stands_for_its_parent_and_makes_no_version(store):
    key, trace = unique_key(), Trace()
    root = trace.root()
    module = trace.module(key, root, structure={"model": "m"}, title="Last")
    markers = [trace.marker(root), *(trace.marker(module, n, title=f"R{n}") for n in (2, 1))]
    store.write(decoded(markers))
    instances = rows_of(store, "oa_module_inst", trace)
    assert pick(instances, "inst_id", "title", "status", "ended_at") == [
        (root.id, "support", "running", None),
        (module.id, "R2", "running", None),
    ]
    assert definitions(store, key) == []
    assert store.query(f"SELECT 1 FROM otel_traces WHERE TraceId = '{trace.id}'") == []
    store.write(decoded([module]))
    assert pick(rows_of(store, "oa_module_inst", trace), "title", "status")[1] == (
        "Last",
        "success",
    )
    assert len(definitions(store, key)) == 1


def test_a_silent_run_is_lost_until_the_next_arrival(store):
    trace = Trace()
    root = trace.root()
    other_run = trace.root(run_id=os.urandom(16).hex(), start=5)
    done, running = trace.module("a.done", root), trace.module("a.running", root)
    long_ago = time.time_ns() // 10**6 - 61_000
    store.write(decoded([trace.marker(root), done, trace.marker(running)]), received_ms=long_ago)
    deliver(store, decoded([trace.annotation(done, "a", text="x"), trace.marker(other_run)]))

    def statuses():
        views = ("oa_run", "oa_run_index", "oa_module_inst")
        return [pick(rows_of(store, view, trace), "status") for view in views]

    assert statuses() == [["lost", "running"]] * 2 + [["lost", "success", "lost", "running"]]
    store.write(decoded([trace.marker(root, 1)]))
    assert statuses() == [["running"] * 2] * 2 + [["running", "success", "running", "running"]]


def test_a_run_reads_sensibly_before_its_root_arrives(store):
    trace = Trace()
    root = trace.root(objective="Later", start=0, end=5)
    call = trace.llm(trace.module("acme.support.a", root), input_tokens=3, output_tokens=1)
    store.write(decoded(trace.spans[1:]))
    columns = ("run_id", "project", "agent", "status", "ended_at")
    for view in ("oa_run", "oa_run_index"):
        runs = rows_of(store, view, trace)
        assert pick(runs, *columns) == [(trace.id, "acme", "support", "running", None)]
    assert pick(rows_of(store, "oa_run", trace), "root_inst_id", "input_tokens") == [("", 3)]
    store.write(decoded([root, call]))
    for view in ("oa_run", "oa_run_index"):
        assert pick(rows_of(store, view, trace), "status", "duration_ms") == [("success", 5000)]


@pytest.mark.parametrize("status", ["paused", "interrupted", "halted"])
def test_an_ending_that_is_no_failure_is_kept(store, status):
    trace = Trace()
    trace.root(status=status)
    store.write(trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "status", "ok") == [(status, None)]


def test_numbered_messages_are_joined_and_a_missing_or_cut_one_says_so(store):
    trace = Trace()
    root = trace.root()

    def call(scope, numbers, items, **more):
        numbered = {"scope": scope, "input": numbers, "items": json.dumps(items), **more}
        attributes = {f"obagent.payload.{name}": value for name, value in numbered.items()}
        return trace.llm(root, attributes, reply="hello", cut=["obagent.payload.items.1"])

    role_last = {"parts": [{"n": 2**70}], "role": "user"}
    call("one", "0-1", {0: message("system", "S"), 1: role_last, 9: [{"name": "t"}]}, reply="2")
    second = call("one", "0,2-3,1", {0: message("system", "S")}, tools=9)
    call("two", "0", {0: message("user", "of another process")})
    store.write(trace.decoded())
    messages = rows_of(store, "oa_message", trace, "node_id, position")
    assert pick(messages, "position", "role", "missing", "cut")[2:] == [
        (0, "system", False, False),
        (1, "assistant", False, False),
        (2, "", True, False),
        (3, "user", False, True),
        (0, "user", False, False),
    ]
    assert messages[2]["node_id"] == second.id
    assert json.loads(messages[5]["message"]) == role_last
    payloads = rows_of(store, "oa_payload", trace, "payload_scope, number")
    assert pick(payloads, "number") == [0, 1, 2, 9, 0]
    assert pick(rows_of(store, "oa_flow_node", trace), "tools_number") == [None, 9, None]


def test_a_call_with_its_whole_context_reads_like_a_numbered_one(store):
    trace = Trace()
    said = {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "S"}]),
        "gen_ai.tool.definitions": json.dumps([{"name": "t"}]),
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
        "gen_ai.response.time_to_first_chunk": 0.25,
    }
    trace.llm(trace.root(), said, messages=[message("user", "U")], reply="A")
    store.write(trace.decoded())
    messages = pick(rows_of(store, "oa_message", trace, "position"), "message")
    assert list(map(json.loads, messages)) == [message("system", "S"), message("user", "U")]
    [node] = rows_of(store, "oa_flow_node", trace)
    assert pick([node], "model", "parameters", "first_chunk_ms") == [
        ("gpt-4o-mini-2024-07-18", '{"temperature":0.5}', 250)
    ]
    payloads = rows_of(store, "oa_payload", trace, "number")
    assert payloads[node["tools_number"]]["payload"] == '[{"name":"t"}]'


def test_a_total_that_lacks_calls_says_so(store):
    trace = Trace()
    root = trace.root(attributes={"obagent.usage.input_tokens": 1000})
    module = trace.module(unique_key(), root)
    trace.llm(module, input_tokens=100, output_tokens=10)
    trace.llm(module, model="home-made", input_tokens=20, output_tokens=2)
    trace.llm(root)
    trace.llm(root, {"obagent.response.cached": True}, input_tokens=500, output_tokens=50)
    store.write(trace.decoded())
    calls = rows_of(store, "oa_flow_node", trace)[1:]
    assert pick(calls, "input_tokens", "cost_usd", "cached") == [
        (100, 21e-6, False),
        (20, None, False),
        (None, None, False),
        (0, 0, True),
    ]
    totals = ("input_tokens", "cost_usd", "llm_calls", "uncounted_calls", "unpriced_calls")
    assert pick(rows_of(store, "oa_run", trace), *totals) == [(1120, 21e-6, 4, 1, 3)]
    settle(store)
    outcomes = rows_of(store, "oa_module_outcome", trace)
    assert pick(outcomes, *totals) == [(1120, 21e-6, 4, 1, 3), (120, 21e-6, 2, 0, 1)]
    assert outcomes[1]["models"] == ["gpt-4o-mini", "home-made"]


def test_equal_input_has_one_hash_in_any_run(store):
    trace = Trace()
    root = trace.root()

    def history(numbers, digest):
        return {"state": {"messages": {"obagent.messages": numbers, "digest": digest}}}

    for slots in (
        {"a": {"x": 1, "y": 2}, "b": "B", "empty": ""},
        [{"key": "b", "name": "Other", "value": "B"}, {"key": "a", "value": {"y": 2, "x": 1}}],
        history("0-3", "same"),
        history("5-8", "same"),
        history("0-3", "different"),
        {"a": ""},
    ):
        trace.module("a.m", root, slots=slots)
    trace.module("a.m", root, slots={"a": "[email]"}, masked=["obagent.slots"])
    store.write(trace.decoded())
    hashes = pick(rows_of(store, "oa_module_inst", trace), "slots_hash")[1:]
    assert [hashes.index(each) for each in hashes[:5]] == [0, 0, 2, 2, 4]
    assert hashes[5:] == ["", ""]


def test_the_last_revision_of_an_annotation_stands_and_finds_its_module(store):
    trace = declared_run(Trace())
    call = next(span for span in trace.spans if span.proto.name.startswith("chat"))
    trace.annotation(call, "three", text="late", source="person", author="me").proto.MergeFrom(
        type(call.proto)(start_time_unix_nano=trace.start_ns + 10**15)
    )
    deliver(store, trace.decoded())
    plan = rows_of(store, "oa_module_inst", trace)[1]
    annotations = rows_of(store, "oa_annotation", trace, "annotation_id")
    assert pick(annotations, "annotation_id", "score", "source", "node_id") == [
        ("one", 1.0, "code", ""),
        ("three", None, "person", call.id),
    ]
    identity = ("run_id", "inst_id", "module_key", "fingerprint")
    assert pick(annotations, *identity) == pick([plan, plan], *identity)
    assert pick(rows_of(store, "oa_run", trace), "duration_ms") == [9000]


def test_a_trial_is_marked_on_every_kind_of_row(store):
    trace = Trace()
    trace.annotation(trace.module("a.m", trace.root(trial_id="t1")), "a", score=1.0)
    deliver(store, trace.decoded())
    for view in ("oa_run", "oa_run_index", "oa_module_outcome", "oa_flow_node", "oa_annotation"):
        assert set(pick(rows_of(store, view, trace, "1"), "trial_id")) == {"t1"}


def test_otel_traces_has_the_exporters_columns(store):
    trace = Trace()
    span = trace.span("GET", "11" * 8, {"s": "北", "n": 7, "b": True, "l": [1, "x"]}, error="no")
    span.proto.links.add(trace_id=b"\1" * 16, span_id=b"\2" * 8, trace_state="k=v")
    store.write(trace.decoded())
    [row] = store.query(f"SELECT * FROM otel_traces WHERE TraceId = '{trace.id}'")
    assert row.pop("Timestamp").timestamp() == pytest.approx(trace.start_ns / 1e9, abs=0.01)
    assert row.pop("Events.Attributes")[0]["exception.message"] == "no"
    assert len(row.pop("Events.Timestamp")) == 1
    assert row == {
        "TraceId": trace.id,
        "SpanId": span.id,
        "ParentSpanId": "11" * 8,
        "TraceState": "",
        "SpanName": "GET",
        "SpanKind": "Internal",
        "ServiceName": "support",
        "ScopeName": "test",
        "ScopeVersion": "",
        "Duration": 10**9,
        "StatusCode": "Error",
        "StatusMessage": "no",
        "Events.Name": ["exception"],
        "ResourceAttributes": {"service.name": "support"},
        "SpanAttributes": {"s": "北", "n": "7", "b": "true", "l": '[1,"x"]'},
        "Links.TraceId": ["01" * 16],
        "Links.SpanId": ["02" * 8],
        "Links.TraceState": ["k=v"],
        "Links.Attributes": [{}],
    }
    narrowed = f"""SELECT count() AS n FROM otel_traces AS t, otel_traces_trace_id_ts AS ts
        WHERE t.TraceId = '{trace.id}' AND ts.TraceId = t.TraceId
            AND Timestamp BETWEEN ts.Start AND ts.End"""
    assert store.query(narrowed) == [{"n": 1}]


@pytest.mark.slow
def test_a_look_up_by_run_or_module_reads_a_sliver_of_the_table(empty_store):
    with empty_store.client() as client:
        numbered = """
            WITH intDiv(number, 50) AS run, toString(number % 100) AS key
            SELECT hex(sipHash64(run)), toString(run), number, {} FROM numbers(100000)
        """
        for table, columns, values in (
            (
                "steps",
                "span_id, type, display",
                """toString(number), if(number % 4, 'module', 'llm'), '{"input_ranges":"0"}'""",
            ),
            ("instances", "span_id, module_key, stated_key", "toString(number), key, key"),
            ("runs", "status", "'success'"),
        ):
            into = f"INSERT INTO {table} (trace_id, run_id, start_ns, {columns})"
            client.command(into + numbered.format(values))
    for view, column in (
        *((view, "run_id") for view in ("oa_run", "oa_module_inst", "oa_flow_node", "oa_message")),
        *((view, "module_key") for view in ("oa_module_outcome", "oa_module_def")),
    ):
        plan = empty_store.query(f"EXPLAIN ESTIMATE SELECT * FROM {view} WHERE {column} = '77'")
        assert 0 < sum(read["rows"] for read in plan) < 15_000, view


def test_an_embedding_lacks_no_output_and_does_not_title_its_run_in_any_delivery(store):
    for split in (0, 1):
        trace = Trace()
        root = trace.root()
        embedding = {"gen_ai.operation.name": "embeddings"}
        trace.llm(root, embedding, model="text-embedding-3-small", input_tokens=5)
        asked = {"scope": "s", "input": "0", "items": json.dumps({0: message("user", "Why?")})}
        numbered = {f"obagent.payload.{name}": value for name, value in asked.items()}
        trace.llm(root, numbered, input_tokens=1, output_tokens=2)
        deliver(store, trace.decoded()[:split], trace.decoded()[split:])
        [run] = rows_of(store, "current_runs", trace)
        assert json.loads(run["details"])["question"] == "Why?"
        for view in ("oa_run", "oa_module_outcome"):
            totals = pick(rows_of(store, view, trace), "output_tokens", "uncounted_calls")
            assert totals == [(2, 0)]
