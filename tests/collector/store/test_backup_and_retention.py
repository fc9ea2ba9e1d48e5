"""Export, deletion, retention and rebuilding."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from obagent_collector.decoding import decode_request
from obagent_collector.encoding import encode_request
from obagent_collector.prices import Prices
from obagent_collector.store import StoreUnavailable, exporting, rebuilding
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables import spans as span_table
from obagent_collector.store.tables.derived import DERIVED_TABLES
from obagent_semconv import dialects
from obagent_semconv.dialects.readings import Reading
from tests.support.scenarios import MIDNIGHT_NS, declared_run, everything, foreign_run, hosted_runs
from tests.support.spans import Trace, decoded
from tests.support.stores import (
    all_rows,
    deliver,
    everywhere,
    new_store,
    open_store,
    pick,
    rows_of,
    settle,
)

DAY_S = 86400


def spans_of(traces):
    return [span for trace in traces for span in trace.decoded()]


def tables_holding(store, text):
    """Looks at the rows as stored, replaced and masked ones too."""
    tables = store.query(
        "SELECT name FROM system.tables "
        "WHERE database = currentDatabase() AND engine LIKE '%MergeTree'"
    )
    sql = "SELECT 1 FROM {} WHERE position(toString(tuple(*)), {{text:String}}) > 0 LIMIT 1"
    return {
        table
        for table in (name.removesuffix("_local") for name in pick(tables, "name"))
        if store.query(sql.format(table), {"text": text}, {"apply_deleted_mask": 0})
    }


def rows_if_only(spans):
    with new_store() as store:
        deliver(store, spans)
        return all_rows(store)


@pytest.mark.slow
def test_export_then_import_gives_the_same_rows(empty_store, monkeypatch):
    monkeypatch.setattr(exporting, "_TRACES_PER_PAGE", 8)
    monkeypatch.setattr(span_table, "MAX_BATCH_BYTES", 40_000)
    spans = spans_of(everything())
    deliver(empty_store, spans, spans)
    batches = list(empty_store.export())
    assert len(batches) > 2
    assert sum(map(len, batches)) == empty_store.export().count_spans() == len(spans)
    imported = [span for batch in batches for span in decode_request(encode_request(batch)).spans]
    assert rows_if_only(imported) == all_rows(empty_store)


@pytest.mark.slow
def test_export_chooses_whole_traces(empty_store):
    now = datetime.now(UTC)
    old = declared_run(Trace(start_ns=time.time_ns() - 3 * DAY_S * 10**9))
    hosted, foreign = hosted_runs(Trace()), foreign_run(Trace())
    deliver(empty_store, spans_of([old, hosted, foreign]))
    for choice, traces in (
        ({"run_id": hosted.spans[1].attributes["obagent.run_id"].upper()}, [hosted]),
        ({"project": "default"}, [foreign]),
        ({"until": now - timedelta(days=1)}, [old]),
        ({"since": now - timedelta(days=1), "project": "acme"}, [hosted]),
        ({"run_id": "0" * 32}, []),
    ):
        exported = [span.trace_id for batch in empty_store.export(**choice) for span in batch]
        assert exported == [span.trace_id for span in spans_of(traces)]


def test_a_deletion_counts_up_to_a_total_that_it_knows_from_the_start(store):
    deleted, heard = declared_run(Trace()), []
    deliver(store, deleted.decoded())
    store.delete_run(deleted.id, heard.append)
    assert len(heard) > len(DERIVED_TABLES)
    assert heard == [(done, len(heard)) for done in range(1, len(heard) + 1)]


@pytest.mark.slow
def test_deleting_a_run_reaches_every_table_and_keeps_what_others_share(empty_store):
    deleted, kept = declared_run(Trace()), declared_run(Trace())
    deleted.module("a.own", deleted.spans[0], structure={"system_prompt": "only here"})
    deliver(empty_store, deleted.decoded())
    empty_store.write(spans_of([deleted, kept]))
    assert len(tables_holding(empty_store, deleted.id)) == 6
    assert empty_store.delete_run(deleted.id) == 1
    assert tables_holding(empty_store, deleted.id) == {"deletions"}
    assert tables_holding(empty_store, "only here") == set()
    assert all_rows(empty_store) == rows_if_only(kept.decoded())
    assert empty_store.delete_run(deleted.id) == 0


@pytest.mark.slow
def test_deleting_a_user_keeps_the_other_runs_of_a_shared_trace(empty_store):
    shared, unsettled, no_run = hosted_runs(Trace()), Trace(), Trace()
    shared.span("audit", shared.spans[0], {"user.id": "eve"})
    unsettled.llm(unsettled.span("POST", attributes={"enduser.id": "eve"}), placed=False)
    no_run.span("GET /profile", resource={"user.id": "eve"})
    deliver(empty_store, shared.decoded())
    empty_store.write(spans_of([unsettled, no_run]))
    assert empty_store.delete_user("eve") == 3
    assert tables_holding(empty_store, "eve'") == tables_holding(empty_store, 'eve"') == set()
    settle(empty_store)
    left, expected = all_rows(empty_store), rows_if_only(decoded(shared.spans[:7]))
    assert left == expected
    assert len(left["oa_run"]) == len(left["oa_annotation"]) == 1
    with pytest.raises(ValueError, match="empty"):
        empty_store.delete_user("")


@pytest.mark.slow
def test_retention_deletes_whole_traces_that_ended_before_the_cutoff(empty_store):
    now_ns = time.time_ns()
    old, spanning, ahead = (Trace(start_ns=now_ns + d * DAY_S * 10**9) for d in (-40, -31, 900))
    declared_run(old).module("a.own", old.spans[0], structure={"system_prompt": "only here"})
    spanning.module("a.m", spanning.root(end=2 * DAY_S))
    ahead.root()
    recent = foreign_run(Trace())
    empty_store.write(ahead.decoded(), received_ms=now_ns // 10**6 - 35 * DAY_S * 1000)
    deliver(empty_store, spans_of([old, spanning, recent]))
    cutoff = datetime.now(UTC) - timedelta(days=30)
    assert empty_store.delete_before(cutoff) == 2
    assert all_rows(empty_store) == rows_if_only(spans_of([spanning, recent]))
    assert tables_holding(empty_store, "only here") == set()
    assert tables_holding(empty_store, old.id) == set()
    assert empty_store.delete_before(cutoff) == 0


@pytest.mark.slow
def test_retention_brings_back_nothing_that_settling_deleted(empty_store):
    for table in ("steps", "runs"):
        unmerged = "ALTER TABLE {table} MODIFY SETTING max_parts_to_merge_at_once = 1"
        everywhere(empty_store, unmerged, table)
    old, rooted_late = Trace(start_ns=0), Trace(start_ns=MIDNIGHT_NS - 2 * 10**9)
    old.root()
    root = rooted_late.root(start=0, end=1)
    rooted_late.module("a.next_day", root, start=3)
    rooted_late.span("loose", root, module_key="a.loose", start=0.5)
    deliver(empty_store, old.decoded() + decoded(rooted_late.spans[1:]), decoded([root]))
    assert empty_store.delete_before(datetime.fromtimestamp(MIDNIGHT_NS / 10**9 - 60, UTC)) == 1
    assert len(rows_of(empty_store, "oa_module_inst", rooted_late)) == 3
    assert len(rows_of(empty_store, "oa_run_index", rooted_late)) == 1


@pytest.mark.slow
def test_reproject_gives_the_same_rows_also_half_way_and_resumes(empty_store, monkeypatch):
    monkeypatch.setattr(rebuilding, "_TRACES_PER_STEP", 6)
    deliver(empty_store, spans_of(everything()))
    before = all_rows(empty_store)
    first_try = empty_store.reproject()
    assert [next(first_try), next(first_try)] == [(0, 14), (6, 14)]
    assert all_rows(empty_store) == before
    with open_store(empty_store.database) as restarted:
        assert list(restarted.reproject()) == [(6, 14), (12, 14), (14, 14)]
    assert all_rows(empty_store) == before


@pytest.mark.slow
def test_reproject_applies_new_prices_and_a_new_reading(empty_store, tmp_path, monkeypatch):
    priced, reread, open_run = declared_run(Trace()), Trace(), Trace()
    reread.span("was a tool", attributes={"gen_ai.operation.name": "execute_tool"})
    root = open_run.root()
    deliver(empty_store, spans_of([priced, reread]) + decoded([open_run.marker(root)]))
    (tmp_path / "p").write_text(json.dumps({"gpt-*": {"input_mtok": 1e6, "output_mtok": 0}}))
    real = dialects.read
    monkeypatch.setattr(
        dialects, "read", lambda s: Reading() if s.name == "was a tool" else real(s)
    )
    with open_store(empty_store.database, Prices.from_file(tmp_path / "p")) as upgraded:
        list(upgraded.reproject())
    assert pick(rows_of(empty_store, "oa_run", priced), "cost_usd") == [114]
    assert rows_of(empty_store, "oa_module_outcome", priced)[0]["cost_usd"] == 114
    assert (
        rows_of(empty_store, "oa_run", reread) == rows_of(empty_store, "oa_run_index", reread) == []
    )
    # A collector that took no part in the rebuild can still finish a run.
    empty_store.write(decoded([root]))
    assert pick(rows_of(empty_store, "oa_run", open_run), "status") == ["success"]


def test_a_backup_has_every_stored_span_while_nothing_more_can_be_written(empty_store, monkeypatch):
    earlier, latest, real = declared_run(Trace()), declared_run(Trace()), Database.insert

    def insert(self, table, *rest, **more):
        if table == "traces":
            raise StoreUnavailable("The disk is full.")
        real(self, table, *rest, **more)

    deliver(empty_store, earlier.decoded())
    monkeypatch.setattr(Database, "insert", insert)
    with suppress(StoreUnavailable):
        empty_store.write(latest.decoded())
    for _ in range(2):
        assert sum(map(len, empty_store.export())) == len(earlier.spans + latest.spans)


def test_a_user_whose_id_was_sent_as_a_number_is_deleted(store):
    trace = Trace()
    trace.span("GET /profile", attributes={"user.id": 4217})
    store.write(trace.decoded())
    store.delete_user("4217")
    assert store.trace(trace.id) == []
