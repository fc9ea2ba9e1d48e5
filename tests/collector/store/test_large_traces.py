"""Traces that are long, heavy or harmful: each costs its own share, and holds up no other."""

import time

import pytest

from obagent_collector import metrics
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.settling import loading, scheduler, worker
from tests.semconv.dialects.recordings import NAMES, spans_of
from tests.support.scenarios import agent_span, declared_run, everything, foreign_run
from tests.support.spans import Trace, decoded, message
from tests.support.stores import all_rows, deliver, new_store, open_store, pick, rows_of, settle


@pytest.fixture
def inserted(monkeypatch):
    """The table and the rows of each insert."""
    calls, real = [], Database.insert

    def insert(self, table, rows, verbatim=False):
        calls.extend([(table, list(rows))] if rows and table != "writers" else [])
        real(self, table, rows, verbatim)

    monkeypatch.setattr(Database, "insert", insert)
    return calls


@pytest.fixture
def ten_is_large(monkeypatch):
    monkeypatch.setattr(scheduler, "_LARGE_SPANS", 10)
    monkeypatch.setattr(scheduler, "_COOLDOWN_S_PER_SPAN", 3600)
    monkeypatch.setattr(scheduler, "_MAX_COOLDOWN_S", 3600)


def long_trace(calls, is_ours):
    trace = Trace()
    top = trace.root() if is_ours else agent_span(trace, "long")
    for _ in range(calls):
        caller = trace.module("a.step", top) if is_ours else top
        trace.llm(caller, placed=is_ours, input_tokens=1, messages=[message("user", "Resume")])
    return trace, top


def set_aside(store, trace):
    return pick(rows_of(store, "oa_unsettled_trace", trace, "1"), "reason")


def failing_for(monkeypatch, trace, error):
    real = SettledTrace.__init__

    def init(self, projected):
        if any(step.row["trace_id"] == trace.id for span in projected for step in span.steps):
            raise error
        real(self, projected)

    monkeypatch.setattr(SettledTrace, "__init__", init)


def test_an_embedded_write_is_one_insert_and_the_next_read_sees_it(empty_store, inserted):
    if empty_store._database.is_shared:
        pytest.skip("on a server, rows are derived before a write returns")
    traces = [declared_run(Trace()), foreign_run(Trace()), declared_run(Trace())]
    for trace in traces:
        empty_store.write(trace.decoded())
    assert pick(inserted, 0) == ["spans"] * 3
    assert [len(rows_of(empty_store, "oa_run", trace)) for trace in traces] == [1, 1, 1]
    assert pick(inserted, 0).count("runs") == 1


@pytest.mark.parametrize("is_ours", [True, False])
def test_one_more_span_reads_and_writes_only_what_it_changes(store, inserted, monkeypatch, is_ours):
    trace, top = long_trace(120, is_ours)
    deliver(store, trace.decoded())
    deliver(store, decoded([trace.llm(top, placed=is_ours, input_tokens=1)]))
    inserted.clear()
    projected, real = [], Projector.project
    monkeypatch.setattr(Projector, "project", lambda *a: projected.append(a) or real(*a))
    deliver(store, decoded([trace.llm(top, placed=is_ours, input_tokens=1)]))
    # The foreign trace's own root moves its end, and stands above its agent.
    written = {"steps": 1, "instances": 1} if is_ours else {"steps": 2, "instances": 2}
    assert {table: len(rows) for table, rows in inserted} == written | {
        "spans": 1,
        "traces": 1,
        "runs": 1,
    }
    assert len(projected) <= 2
    assert pick(rows_of(store, "oa_run", trace), "input_tokens") == [122]
    assert rows_of(store, "oa_module_outcome", trace)[0]["input_tokens"] == 122


def test_a_large_run_cools_down_while_it_grows_and_not_once_it_has_ended(store, ten_is_large):
    trace, root = long_trace(10, is_ours=True)

    def after(*spans):
        store.write(decoded(spans))
        return pick(rows_of(store, "oa_run", trace), "status", "llm_calls")

    assert after(*trace.spans[1:]) == [("running", 10)]
    assert after(trace.llm(root)) == [("running", 10)]
    assert pick(rows_of(store, "oa_flow_node", trace), "type").count("llm") == 11
    store.end_cooldowns()
    assert after() == [("running", 11)]
    assert after(root) == [("success", 11)]
    assert after(trace.llm(root)) == [("success", 12)]


def test_no_read_waits_for_a_large_trace_that_must_be_read_again(store, ten_is_large):
    large, _ = long_trace(20, is_ours=False)
    small = foreign_run(Trace())
    deliver(store, decoded(large.spans[1:5]))
    store.write(large.decoded() + small.decoded())
    assert len(rows_of(store, "oa_run", small)) == 1
    assert pick(rows_of(store, "oa_run", large), "llm_calls") == [4]
    assert store.unsettled() == 1
    assert store.settle_next_large()
    assert pick(rows_of(store, "oa_run", large), "llm_calls") == [20]


@pytest.mark.slow
def test_settling_with_all_content_left_in_the_store_gives_the_same_rows(empty_store, monkeypatch):
    spans = [span for trace in everything() for span in trace.decoded()]
    spans += [span for name in NAMES for span in spans_of(name)]
    with new_store() as whole:
        deliver(whole, spans)
        expected = all_rows(whole)
    monkeypatch.setattr(loading, "TRACE_BYTES", 0)
    monkeypatch.setattr(loading, "_MIN_CHARS", 1)
    deliver(empty_store, spans[::2], spans[1::2])
    assert all_rows(empty_store) == expected


def test_a_trace_that_fails_is_set_aside_and_counted_until_it_settles(empty_store, monkeypatch):
    bad, good = declared_run(Trace()), [foreign_run(Trace()) for _ in range(3)]
    bad.llm(bad.spans[0], placed=False)
    with monkeypatch.context() as patch:
        failing_for(patch, bad, KeyError("private"))
        deliver(empty_store, [span for trace in (bad, *good) for span in trace.decoded()])
    assert [len(rows_of(empty_store, "oa_run", trace)) for trace in good] == [1, 1, 1]
    assert set_aside(empty_store, bad) == [
        "Settling it failed with KeyError. The server's log says more."
    ]
    assert metrics.REGISTRY.get_sample_value("obagent_traces_set_aside") == 1
    # The spans that state their own place still make a run.
    assert pick(rows_of(empty_store, "oa_run", bad), "llm_calls") == [3]
    deliver(empty_store, decoded([bad.llm(bad.spans[0])]))
    assert (set_aside(empty_store, bad), rows_of(empty_store, "oa_run", bad)[0]["llm_calls"]) == (
        [],
        5,
    )
    assert metrics.REGISTRY.get_sample_value("obagent_traces_set_aside") == 0


@pytest.mark.parametrize(
    ("limit", "is_ours"), [("MAX_UNPLACED_TRACE_SPANS", False), ("MAX_SPANS", True)]
)
def test_a_trace_of_too_many_spans_is_set_aside_and_kept(store, monkeypatch, limit, is_ours):
    monkeypatch.setattr(worker, limit, 5)
    trace, _ = long_trace(6, is_ours)
    deliver(store, trace.decoded())
    assert set_aside(store, trace) == ["It has over 5 spans."]
    assert len(store.trace(trace.id)) == len(trace.spans)


@pytest.mark.slow
def test_a_trace_that_is_set_aside_can_be_deleted_by_its_id(store, monkeypatch):
    monkeypatch.setattr(worker, "MAX_UNPLACED_TRACE_SPANS", 1)
    trace, _ = long_trace(1, is_ours=False)
    deliver(store, trace.decoded())
    before = metrics.REGISTRY.get_sample_value("obagent_traces_set_aside")
    assert store.delete_run(trace.id) == 1
    assert metrics.REGISTRY.get_sample_value("obagent_traces_set_aside") == before - 1
    assert (store.trace(trace.id), set_aside(store, trace)) == ([], [])


def test_a_trace_whose_names_alone_fill_memory_is_set_aside(store, monkeypatch):
    monkeypatch.setattr(loading, "TRACE_BYTES", 1000)
    monkeypatch.setattr(loading, "_MAX_HELD_CHARS", 2**20)
    trace, top = long_trace(1, is_ours=False)
    deliver(store, trace.decoded())
    deliver(store, decoded([trace.span("x" * 2**19, top) for _ in range(3)]))
    assert set_aside(store, trace) == ["Settling it would hold over 1 MiB of its text at once."]


def test_a_child_with_no_start_does_not_date_its_run(store):
    trace = Trace()
    top = agent_span(trace, "a", start=0, end=2)
    trace.llm(top, placed=False, start=1).proto.start_time_unix_nano = 0
    timeless = trace.llm(top, placed=False).proto
    timeless.start_time_unix_nano = timeless.end_time_unix_nano = 0
    deliver(store, trace.decoded())
    assert pick(rows_of(store, "oa_run", trace), "duration_ms", "llm_calls") == [(2000, 2)]
    assert "no start" in rows_of(store, "oa_flow_node", trace)[-1]["problems"][0]


def test_a_run_dated_next_year_is_listed_by_its_arrival(store):
    trace = Trace(start_ns=time.time_ns() + 365 * 86_400 * 10**9)
    root = trace.root()
    deliver(store, decoded([trace.llm(root)]), decoded([root]))
    [run] = rows_of(store, "oa_run_index", trace)
    assert run["listed_at"].timestamp() <= time.time() < run["started_at"].timestamp()
    assert (run["day"], run["status"]) == (run["listed_at"].date(), "success")


def test_a_second_collector_goes_on_from_what_the_first_has_settled(store):
    trace, top = long_trace(120, is_ours=False)
    deliver(store, decoded(trace.spans[:60]), decoded(trace.spans[60:70]))
    with open_store(store.database) as other:
        deliver(other, decoded(trace.spans[70:]))
    deliver(store, decoded([trace.llm(top, placed=False, input_tokens=1, start=0)]))
    settle(store)
    assert pick(rows_of(store, "oa_flow_node", trace, "type DESC, seq"), "seq")[:121] == [
        *range(121)
    ]
    assert pick(rows_of(store, "oa_module_outcome", trace), "input_tokens") == [121, 121]
