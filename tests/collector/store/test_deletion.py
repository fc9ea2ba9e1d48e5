"""Deletions that are slow, cut short or raced, and the spans that come after them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from obagent_collector.store import StoreUnavailable
from obagent_collector.store.clickhouse.engines import _remove_unwritten_mutations
from obagent_collector.store.deletion import runs, tombstones
from tests.support.scenarios import declared_run
from tests.support.spans import Trace, decoded
from tests.support.stores import (
    SHARDS,
    all_rows,
    deliver,
    everywhere,
    new_store,
    open_store,
    own_cluster,
    pick,
    rows_of,
)
from tests.support.waiting import wait_for

FIRST, SECOND = "aa" * 16, "bb" * 16


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(runs, "CHECK_AFTER_S", 0)
    monkeypatch.setattr(tombstones, "_REFRESH_S", 0)


def one_run():
    trace = Trace()
    trace.llm(trace.root())
    return trace


def two_runs():
    trace = Trace()
    for run_id in (FIRST, SECOND):
        trace.module("a.m", trace.root(run_id=run_id))
    return trace


def pending(store):
    """The most mutations that wait on one node. On a shard without the rows, none does."""
    sql = f"SELECT count() AS n FROM system.mutations WHERE database = '{store.database}' "
    sql += "AND NOT is_done"
    if SHARDS > 1:
        return max(int(node.sql(sql)) for node in own_cluster().nodes)
    return store.query(sql)[0]["n"]


def test_every_collector_knows_a_late_span_until_an_import(store):
    gone, kept = one_run(), one_run()
    deliver(store, gone.decoded() + kept.decoded())
    with open_store(store.database) as other:
        assert other.late_spans(gone.decoded()) == []
        store.delete_run(gone.id)
        assert other.late_spans(gone.decoded() + kept.decoded()) == gone.decoded()
        other.revoke_deletions([gone.id])
        deliver(other, gone.decoded())
    assert store.late_spans(gone.decoded()) == []
    store.finish_deletions()
    assert len(store.trace(gone.id)) == 2


def test_in_a_shared_trace_only_the_deleted_runs_spans_are_late(store):
    trace = two_runs()
    deliver(store, trace.decoded())
    store.delete_run(FIRST)
    for root in (trace.spans[0], trace.spans[2]):
        trace.llm(root)
        trace.llm(root, placed=False)
    late = {span.span_id for span in store.late_spans(trace.decoded())}
    assert late == {span.id for span in trace.spans[:2] + trace.spans[4:6]}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "run_id", "left"), [(one_run, "", 0), (two_runs, FIRST, 2)])
def test_what_another_collector_wrote_meanwhile_is_deleted_too(empty_store, make, run_id, left):
    trace = make()
    deliver(empty_store, trace.decoded())
    empty_store.delete_run(run_id or trace.id)
    deliver(empty_store, trace.decoded() + decoded([trace.llm(trace.spans[0])]))
    empty_store.finish_deletions()
    assert len(empty_store.trace(trace.id)) == left
    assert pick(rows_of(empty_store, "oa_run", trace), "run_id") == [SECOND][:left]
    empty_store.finish_deletions()
    assert empty_store.query("SELECT stage FROM deletions FINAL") == [{"stage": 2}]


@pytest.mark.slow
@pytest.mark.parametrize("tasks_done", [1, 5])
def test_another_server_finishes_a_deletion_that_was_cut_short(empty_store, tasks_done):
    trace = two_runs()
    deliver(empty_store, trace.decoded())

    def stop(progress):
        if progress.done == tasks_done:
            empty_store.interrupt()

    with pytest.raises(StoreUnavailable, match="stopping"):
        empty_store.delete_run(FIRST, stop)
    with open_store(empty_store.database) as other:
        other.finish_deletions()
    assert pick(rows_of(empty_store, "oa_run", trace), "run_id", "instances") == [(SECOND, 2)]
    assert len(empty_store.trace(trace.id)) == 2


@pytest.mark.slow
def test_a_slow_deletion_holds_up_no_settling_and_is_not_queued_twice(empty_store):
    deleted, foreign = one_run(), Trace()
    foreign.llm(foreign.span("POST"), placed=False)
    deliver(empty_store, deleted.decoded())
    everywhere(empty_store, "SYSTEM STOP MERGES {table}", "spans")
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(empty_store.delete_run, deleted.id)
            wait_for(lambda: pending(empty_store))
            again = pool.submit(empty_store.finish_deletions)
            deliver(empty_store, foreign.decoded())
            assert len(rows_of(empty_store, "oa_run", foreign)) == 1
            assert (pending(empty_store), first.done()) == (1, False)
        finally:
            everywhere(empty_store, "SYSTEM START MERGES {table}", "spans")
        assert (first.result(), again.result()) == (1, None)
    assert empty_store.trace(deleted.id) == []


@pytest.mark.slow
def test_retention_drops_days_and_rewrites_none_of_the_large_tables(empty_store):
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)

    def at_noon(days_ago):
        return Trace(start_ns=int((midnight - timedelta(days_ago - 0.5)).timestamp()) * 10**9)

    old = [declared_run(at_noon(days)) for days in (33, 32, 31)]
    kept, spanning = declared_run(at_noon(30)), at_noon(31)
    spanning.llm(spanning.root(end=86_400))
    deliver(empty_store, [span for each in (*old, kept, spanning) for span in each.decoded()])
    assert empty_store.delete_before(midnight - timedelta(30)) == 3
    with new_store() as expected:
        deliver(expected, kept.decoded() + spanning.decoded())
        assert all_rows(empty_store) == all_rows(expected)
    own = "WHERE database = currentDatabase()"
    assert not empty_store.query(
        f"SELECT 1 FROM system.tables {own} AND name LIKE 'retention_copy%'"
    )
    # On a cluster, a day that a living trace reaches into is rewritten.
    rewritten = pick(empty_store.query(f"SELECT table FROM system.mutations {own}"), "table")
    assert SHARDS > 1 or {"spans", "steps", "runs", "instances"}.isdisjoint(rewritten)


def test_retention_leaves_no_note_of_a_trace_and_a_late_span_brings_none_of_it_back(empty_store):
    trace = Trace()
    trace.llm(request := trace.span("POST"), placed=False, reply="private")
    deliver(empty_store, trace.decoded())
    with empty_store.client() as client:
        client.insert("unsettled_traces", [[trace.id, "too large"]], ["trace_id", "reason"])
    assert empty_store.delete_before(datetime.now(UTC) + timedelta(1)) == 1
    assert empty_store.query("SELECT * FROM oa_unsettled_trace") == []
    deliver(empty_store, decoded([trace.llm(request, placed=False)]))
    assert pick(rows_of(empty_store, "oa_run", trace), "llm_calls") == [1]
    assert "private" not in str(empty_store.query("SELECT text FROM oa_text"))


def test_a_later_deletion_wins_over_a_clock_that_ran_ahead():
    ahead = tombstones.Tombstone("t", frozenset("a"), frozenset("x"), asked_us=2**60)
    merged = tombstones.Tombstone("t", frozenset("b"), frozenset("y")).after(ahead)
    assert merged == replace(ahead, run_ids={"a", "b"}, span_ids={"x", "y"}, asked_us=2**60 + 1)


@pytest.mark.parametrize("length", [0, 20, 70, None])
def test_only_a_whole_record_of_a_mutation_is_kept(tmp_path, length):
    text = "format version: 1\ncreate time: 2026-03-01 10:00:00\ncommands: (DELETE WHERE 1)\n"
    record = tmp_path / "store/abc/abcdef/mutation_7.txt"
    record.parent.mkdir(parents=True)
    record.write_text(text[:length])
    _remove_unwritten_mutations(tmp_path)
    assert record.exists() == (length is None)
