"""Reads that take a short cut give what the plain views give."""

import json
import time

import pytest

from obagent_console.reads import rows
from obagent_console.run import queries as run_queries
from obagent_console.run.queries import find_run, read_run
from obagent_console.run_list import queries as run_list
from obagent_console.run_list.run_filter import RunFilter
from tests.support.scenarios import MIDNIGHT_NS, everything
from tests.support.spans import Trace, decoded, message
from tests.support.stores import deliver, new_store

DAY_S = 86_400
VIEWS = {
    "instances": (rows.Instance, "oa_module_inst", "started_at, inst_id"),
    "flow_nodes": (rows.FlowNode, "oa_flow_node", "inst_id, seq, started_at, node_id"),
    "context_spans": (rows.ContextSpan, "oa_context", "started_at, span_id"),
    "alerts": (rows.Alert, "oa_alert", "created_at, alert_id"),
    "payloads": (rows.Payload, "oa_payload", "payload_scope, number"),
}


def redelivered():
    """A payload that comes cut in a marker and masked in a span, and a reply that was cut."""
    trace = Trace()
    root = trace.root()

    def numbered(text):
        items = json.dumps({"0": message("user", text)})
        return {"obagent.payload.scope": "s", "obagent.payload.items": items}

    still_open = trace.llm(root, numbered("So"), cut=["obagent.payload.items.0"])
    trace.marker(still_open)
    trace.spans.remove(still_open)
    whole = numbered("So far ***") | {"obagent.payload.input": "0", "obagent.payload.reply": "1"}
    labels = {"masked": ["obagent.payload.items.0"], "cut": ["gen_ai.output.messages"]}
    trace.llm(root, whole, reply="Go", **labels)
    return trace


def daily(day):
    """The module of every other run is on a day far from its root's."""
    trace = Trace(start_ns=MIDNIGHT_NS + (day + 100) * DAY_S * 10**9)
    root = trace.root("acme.daily")
    if day % 2:
        trace.module("acme.daily.odd", root, start=(day - 3) * 5 * DAY_S)
    return trace


@pytest.fixture(scope="module")
def store():
    traces = [*everything(), redelivered(), *map(daily, range(7))]
    with new_store() as opened:
        # Long ago, so that no run turns lost between two reads.
        long_ago_ms = time.time_ns() // 10**6 - 120_000
        opened.write(decoded([span for trace in traces for span in trace.spans]), long_ago_ms)
        deliver(opened, [])
        yield opened


def test_the_rows_of_a_run_are_those_of_the_views(store):
    runs = store.query("SELECT run_id FROM oa_run WHERE agent != 'daily'")
    read = {run["run_id"]: read_run(store, find_run(store, run["run_id"])) for run in runs}
    for row in store.query("SELECT * FROM oa_run WHERE agent != 'daily'"):
        run = read[row["run_id"]].run
        assert [run] == rows.as_rows(rows.Run, [row | {"question": run.question}])
    for name, (row_type, view, order) in VIEWS.items():
        found = store.query(f"SELECT * FROM {view} ORDER BY {order}")
        assert found
        for run_id, flat in read.items():
            own = [row for row in found if row["run_id"] == run_id]
            assert getattr(flat, name) == rows.as_rows(row_type, own)


def test_the_outcomes_of_one_module_are_its_rows_among_all(store):
    everyone = store.query("SELECT * FROM oa_module_outcome ORDER BY trace_id, inst_id")
    sql = "SELECT * FROM module_outcomes(module_key = {key:String}) ORDER BY trace_id, inst_id"
    assert {row["declared"] for row in everyone} == {True, False}
    for key in {row["module_key"] for row in everyone}:
        own = [row for row in everyone if row["module_key"] == key]
        assert store.query(sql, {"key": key}) == own


@pytest.mark.parametrize(
    ("wanted", "count"), [({"agent": "daily"}, 7), ({"module": "acme.daily.odd"}, 3)]
)
def test_a_list_read_a_few_days_at_a_time_misses_no_run(store, monkeypatch, wanted, count):
    whole = run_list.read_runs(store, RunFilter(**wanted)).runs
    assert len(whole) == count
    monkeypatch.setattr(run_list, "_FIRST_LISTED_RUNS", 1)
    first = run_list.read_runs(store, RunFilter(**wanted), 2)
    rest = run_list.read_runs(store, RunFilter(**wanted, before=first.older))
    assert first.runs + rest.runs == whole
    assert run_list.read_runs(store, RunFilter(**wanted, after=rest.newer)).runs == first.runs


def test_runs_of_absurd_days_are_listed_in_order(store):
    traces = [Trace(start_ns=days * DAY_S * 10**9) for days in (20_000, 9000, 1)]
    deliver(store, decoded([trace.root("acme.ancient") for trace in traces]))
    listed = run_list.read_runs(store, RunFilter(agent="ancient")).runs
    assert [run.run_id for run in listed] == [trace.id for trace in traces]


def test_a_run_reads_the_same_whether_it_came_whole_or_in_parts():
    asked = Trace()
    items = json.dumps({"0": message("user", "Where is it?")})
    numbered = {"obagent.payload.items": items, "obagent.payload.input": "0"}
    asked.llm(asked.root(), numbered)
    traces = [*everything(), redelivered(), asked]
    spans = decoded([span for trace in traces for span in trace.spans])
    with new_store() as whole, new_store() as in_parts:
        deliver(whole, spans)
        deliver(in_parts, spans[::2], spans[1::2])
        listed = [run_list.read_runs(each, RunFilter()).runs for each in (whole, in_parts)]
    assert listed[0] == listed[1]
    assert any(run.question for run in listed[0])


def test_a_run_too_large_to_hold_is_read_without_its_largest_steps(store, monkeypatch):
    trace = Trace()
    root = trace.root(objective="Read")
    trace.tool("small", root, result="short")
    trace.tool("large", root, result="x" * 5000, error="too long")
    trace.llm(root, messages=[message("user", "y" * 5000)], reply="Done")
    deliver(store, trace.decoded())
    monkeypatch.setattr(run_queries, "_MAX_WHOLE_BYTES", 4000)
    small, large, call = read_run(store, find_run(store, trace.id)).flow_nodes
    assert (small.output, small.problems) == ("short", [])
    assert (large.output, large.error, large.seq, call.output) == (None, "too long", 1, None)
    assert "content is left out" in large.problems[0]
    assert call.problems == large.problems
