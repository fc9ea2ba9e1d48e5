"""Opening, migrating, crashing and sharing a store."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from obagent_collector.store import Store, StoreError, StoreUnavailable, schema
from obagent_collector.store.clickhouse.database import Database
from tests.support.scenarios import declared_run, foreign_run
from tests.support.spans import Trace
from tests.support.stores import (
    deliver,
    drop,
    engine_directory,
    open_store,
    pick,
    rows_of,
    settle,
)
from tests.support.waiting import wait_for


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def failing_at(monkeypatch, method, is_the_one):
    real = getattr(Database, method)

    def call(self, first, *rest, **more):
        if is_the_one(first):
            raise StoreUnavailable("stopped")
        return real(self, first, *rest, **more)

    monkeypatch.setattr(Database, method, call)


def test_a_second_process_on_one_directory_is_told_who_has_it():
    code = "import sys; from obagent_collector.store import Store; Store.embedded(sys.argv[1])"
    message = python(code, engine_directory()).stderr.splitlines()[-1]
    assert f"in use by another process (pid {os.getpid()})" in message
    assert "--data-dir" in message


def test_a_directory_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    code = "import sys; from obagent_collector.store import Store; Store.embedded(sys.argv[1])"
    assert f"Cannot use {tmp_path}/file/data" in python(code, tmp_path / "file" / "data").stderr


KILLED_AFTER_A_WRITE = """
import os, sys
from obagent_collector.store import Store
from tests.support.scenarios import Trace, foreign_run
store = Store.embedded(sys.argv[1])
assert "chdb" not in sys.modules and "genai_prices" not in sys.modules
store.migrate()
with store.client() as client:
    for table in ("spans", "steps"):
        client.command(f"ALTER TABLE {table} MODIFY SETTING cleanup_delay_period = 1, "
            "max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
store.write(foreign_run(Trace()).decoded())
os.kill(os.getpid(), 9)
"""
READ_THEN_DELETE = """
import pathlib, sys
from obagent_collector.store import Store
from tests.support.waiting import wait_for
with Store.embedded(sys.argv[1]) as store:
    store.migrate()
    [run] = store.query("SELECT run_id, input_tokens FROM oa_run")
    parts = store.query("SELECT path FROM system.parts WHERE table IN ('spans', 'steps')")
    assert parts and all(pathlib.Path(part["path"]).exists() for part in parts)
    store.delete_run(run["run_id"])
    wait_for(lambda: not any(pathlib.Path(part["path"]).exists() for part in parts), 120)
print(run["input_tokens"])
"""


@pytest.mark.slow
def test_a_write_survives_a_kill_and_a_deletion_removes_its_files(tmp_path, pytestconfig):
    directory = tmp_path / "数据 dir"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(pytestconfig.rootpath)
        killed = python(KILLED_AFTER_A_WRITE, directory)
        assert killed.returncode == -9, killed.stderr
        reopened = python(READ_THEN_DELETE, directory)
    assert reopened.stdout == "50\n", reopened.stderr


@pytest.mark.parametrize(
    "table", ["spans", "traces", "structures", "steps", "annotations", "instances", "runs"]
)
def test_a_write_that_stops_between_its_inserts_is_mended_by_the_retry(store, monkeypatch, table):
    ours, theirs = declared_run(Trace()), foreign_run(Trace())
    ours.module(f"a.{ours.id}", ours.spans[0], structure={"new": True})
    spans = ours.decoded() + theirs.decoded()
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        failing_at(patch, "insert", lambda name: name == table)
        deliver(store, spans)
    deliver(store, spans)
    assert pick(rows_of(store, "oa_run", ours), "input_tokens", "instances") == [(114, 5)]
    assert pick(rows_of(store, "oa_run", theirs), "input_tokens") == [50]
    assert len(rows_of(store, "oa_annotation", ours, "1")) == 1
    sql = f"SELECT structure FROM oa_module_def WHERE module_key = 'a.{ours.id}'"
    assert store.query(sql) == [{"structure": '{"new":true}'}]


def test_settling_that_stops_half_way_is_done_again(store, monkeypatch):
    trace = foreign_run(Trace())
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        failing_at(patch, "insert", lambda name: name == "instances")
        # As after a long outage, which must not outlast the list of work.
        store.write(trace.decoded(), received_ms=1)
        settle(store)
    assert store.settle_all() == 1
    assert pick(rows_of(store, "oa_module_outcome", trace), "input_tokens") == [50, 50, None]
    assert store.unsettled() == 0


def test_an_interrupted_migration_resumes(monkeypatch):
    store = open_store()
    try:
        for stop in ("instances", "oa_message"):
            with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
                failing_at(patch, "command", lambda sql, stop=stop: f".{stop}" in sql)
                store.migrate()
        store.migrate()
        assert pick(store.query("SELECT number FROM migrations ORDER BY 1"), "number") == [
            number for number in schema.migrations() if number > 2
        ]
        trace = declared_run(Trace())
        store.write(trace.decoded())
        assert len(rows_of(store, "oa_run_index", trace)) == 1
        assert len(rows_of(store, "oa_message", trace, "1")) == 1
    finally:
        drop(store)


def test_a_newer_store_is_refused_untouched(empty_store, monkeypatch):
    with empty_store.client() as client:
        client.command("INSERT INTO migrations (number) SELECT 999")
    for method in ("command", "insert"):
        failing_at(monkeypatch, method, lambda _: True)
    with pytest.raises(StoreError, match=r"schema 999.*Upgrade obagent-otel"):
        empty_store.migrate()


@pytest.mark.slow
def test_threads_write_settle_and_read_at_once_and_parts_stay_few(empty_store):
    def send(_):
        trace = Trace()
        trace.llm(trace.root(), input_tokens=1, output_tokens=1)
        empty_store.write(trace.decoded())
        sql = f"SELECT count() AS n FROM oa_text WHERE trace_id = '{trace.id}'"
        return empty_store.query(sql)[0]["n"]

    with ThreadPoolExecutor(8) as pool:
        settling = pool.submit(lambda: [empty_store.settle_all() for _ in range(50)])
        assert list(pool.map(send, range(24))) == [2] * 24
        settling.result()
    settle(empty_store)
    totals = empty_store.query("SELECT sum(input_tokens) AS n FROM oa_module_outcome")
    assert totals == [{"n": 24}]
    parts = (
        "SELECT count() AS n FROM system.parts "
        "WHERE database = currentDatabase() AND active GROUP BY table"
    )
    wait_for(lambda: max(pick(empty_store.query(parts), "n")) < 15)


def test_a_closed_store_is_unavailable():
    store = open_store()
    store.close()
    store.close()
    with pytest.raises(StoreUnavailable, match="closed"):
        store.ping()


def test_a_name_that_could_break_out_of_sql_is_refused():
    with pytest.raises(StoreError, match="cluster name"):
        Store.connect("http://127.0.0.1:1", cluster="a'; DROP")
