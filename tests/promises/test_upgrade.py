"""A store of format 1 becomes one of format 2, whole, wherever the upgrade is cut short."""

import json
import lzma
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from obagent_collector.store import StoreError, StoreUnavailable, schema, upgrade
from obagent_collector.store.clickhouse.database import Database
from tests.promises.record import RELEASES
from tests.promises.record_tables import insert_rows, rows
from tests.support.clickhouse import Cluster
from tests.support.scenarios import declared_run
from tests.support.spans import Trace
from tests.support.stores import deliver, drop, open_store, pick, rows_of, settle

RECORDED = json.loads(lzma.decompress((RELEASES / "0.1.0" / "tables.json.xz").read_bytes()))


def put_format_1(store, statements=None):
    """The tables as the release left them. Its materialized views come last, so none runs."""
    database = store._database
    known = schema.migrations()
    schema._tables(database)
    ordered = sorted(known[1], key=lambda statement: "MATERIALIZED VIEW" in statement) + known[2]
    tables = sum(statement.startswith("CREATE TABLE") for statement in ordered)

    def run(some):
        for statement in some:
            for sql in schema.adapted(statement, database.name, database.cluster):
                database.command(sql)

    if statements is not None:
        return run([schema._CREATE_MIGRATIONS_TABLE, *known[1][:statements]])
    run([schema._CREATE_MIGRATIONS_TABLE, *ordered[:tables]])
    insert_rows(store, RECORDED["tables"])
    return run(ordered[tables:])


def without_waiting(found):
    """What the release had not settled is read in today's way, so only its ids must be the same."""
    arrivals = RECORDED["tables"]["arrivals"]
    done = {write["write_id"] for write in arrivals if write["done"]}
    waiting = {i for write in arrivals if write["write_id"] not in done for i in write["trace_ids"]}
    assert len(waiting) == 2
    return [
        {key: row[key] for key in row if key.endswith("_id")}
        if row.get("trace_id") in waiting
        else row
        for row in found
    ]


def assert_whole(store):
    settle(store)
    for view, before in RECORDED["views"].items():
        now = [{column: row[column] for column in before[0]} for row in rows(store, view)]
        if view != "oa_run":
            now, before = without_waiting(now), without_waiting(before)
        assert sorted(now, key=str) == sorted(before, key=str), view
    left = [name for name in schema._tables(store._database) if "format_1" in name or "upg" in name]
    assert left == []


@pytest.fixture
def old_store(monkeypatch):
    monkeypatch.setattr(upgrade, "_SPANS_PER_SLICE", 60)
    store = open_store()
    try:
        put_format_1(store)
        yield store
    finally:
        drop(store)


def test_every_view_gives_the_rows_that_it_gave_and_the_new_columns_are_filled(old_store):
    heard = []
    old_store.migrate(heard.append)
    assert_whole(old_store)
    assert len(heard) > 4
    assert heard == sorted(heard)
    assert heard[-1].done == heard[-1].total

    def distinct(columns, source):
        return {tuple(row.values()) for row in old_store.query(f"SELECT {columns} FROM {source}")}

    assert distinct("ok, ok_stated", "oa_module_outcome WHERE title = 'judge'") == {
        (True, None),
        (False, True),
    }
    assert distinct("ok_stated", "oa_module_outcome WHERE title = 'by hand'") == {(True,)}
    assert distinct("project, of_run", "oa_annotation") == {
        ("acme", False),
        ("default", False),
        ("odd", True),
    }
    for table in ("spans", "traces", "current_steps", "runs", "oa_module_outcome", "structures"):
        assert ("acme",) in distinct("project", table) <= {("acme",), ("default",), ("odd",)}
    trace = declared_run(Trace())
    deliver(old_store, trace.decoded())
    assert pick(rows_of(old_store, "oa_run", trace), "input_tokens") == [114]


@pytest.mark.slow
def test_an_upgrade_that_is_stopped_again_and_again_ends_whole(old_store, monkeypatch):
    """Each start gets one change further than the last, so it stops at every one of them."""
    done = set()

    def stop_after_a_new_change(real):
        def call(self, first, *rest, **more):
            real(self, first, *rest, **more)
            is_repeatable = "CREATE OR REPLACE VIEW" in first or "upgrade_lock" in first
            change = first, str(rest) if first == upgrade.PROGRESS_TABLE else ""
            if change not in done and not is_repeatable and first not in ("writers", "runs"):
                done.add(change)
                raise StoreUnavailable("stopped")

        return call

    with monkeypatch.context() as patch:
        for method in ("command", "insert"):
            patch.setattr(Database, method, stop_after_a_new_change(getattr(Database, method)))
        while True:
            try:
                schema.migrate(old_store._database, old_store.prices, lambda _: None)
                break
            except StoreUnavailable:
                continue
    assert len(done) > 40
    old_store.migrate()
    assert_whole(old_store)


def test_without_room_it_is_refused_untouched(old_store, monkeypatch):
    monkeypatch.setattr(upgrade, "_FREE_SPACE_FACTOR", 10**12)
    before = schema._tables(old_store._database), rows(old_store, "migrations")
    with pytest.raises(StoreError, match=r"needs [\d,]+ MiB of free disk.*Nothing was changed"):
        old_store.migrate()
    assert (schema._tables(old_store._database), rows(old_store, "migrations")) == before


def test_a_store_that_the_release_had_only_begun_to_create_opens():
    store = open_store()
    try:
        put_format_1(store, statements=3)
        store.migrate()
        trace = declared_run(Trace())
        deliver(store, trace.decoded())
        assert len(rows_of(store, "oa_run", trace)) == 1
    finally:
        drop(store)


@pytest.mark.slow
@pytest.mark.parametrize("shards", [1, 2])
def test_on_a_server_two_that_start_together_upgrade_it_once(tmp_path, shards):
    with Cluster(tmp_path, shards) as cluster, ExitStack() as stack:
        stores = [stack.enter_context(cluster.store("old")) for _ in range(2)]
        if shards == 1:
            for store in stores:
                store._database.cluster = None
        put_format_1(stores[0])
        heard = [[], []]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda store, own: store.migrate(own.append), stores, heard))
        assert sorted(map(bool, heard)) == [False, True]
        settle(stores[1])
        assert_whole(stores[0])
