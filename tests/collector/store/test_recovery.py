"""What a collector had not settled when it died, and reads that lag behind writes."""

import pytest

from obagent_collector.projection.settling import SettledTrace
from obagent_collector.store import Store
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.settling import journal, scheduler
from tests.support.clickhouse import Node
from tests.support.scenarios import declared_run, foreign_run
from tests.support.spans import Trace, decoded
from tests.support.stores import deliver, everywhere, open_store, pick, rows_of, settle
from tests.support.waiting import wait_for


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def others_count_as_dead(monkeypatch):
    monkeypatch.setattr(journal, "DEAD_AFTER_S", -1)


def dies(store, monkeypatch, work, at=None):
    """A collector that does this work, and from `at` on, or else its end, changes nothing more."""
    dying, real = open_store(store.database), Database.insert
    is_dead = False

    def insert(self, table, *rest, **more):
        nonlocal is_dead
        is_dead |= table == at
        if is_dead:
            raise Killed
        real(self, table, *rest, **more)

    def settle_and_die(self, projected):
        nonlocal is_dead
        is_dead |= at == "poison" and any("poison" in repr(span.steps) for span in projected)
        if is_dead:
            raise Killed
        settle_trace(self, projected)

    settle_trace = SettledTrace.__init__
    with monkeypatch.context() as patch:
        patch.setattr(Database, "insert", insert)
        patch.setattr(SettledTrace, "__init__", settle_and_die)
        try:
            work(dying)
        except Killed:
            return True
        finally:
            patch.setattr(scheduler.Scheduler, "close", lambda _: None)
            dying.close()
    return False


def restart(store):
    store.migrate()
    settle(store)


@pytest.mark.parametrize("at", ["traces", "steps", "instances", "runs"])
def test_the_next_collector_settles_what_a_dead_one_left(empty_store, monkeypatch, at):
    ours, theirs = declared_run(Trace()), foreign_run(Trace())
    assert dies(
        empty_store, monkeypatch, lambda s: deliver(s, ours.decoded() + theirs.decoded()), at
    )
    assert empty_store.query("SELECT 1 FROM oa_run") == []
    restart(empty_store)
    assert pick(rows_of(empty_store, "oa_run", ours), "input_tokens", "status") == [
        (114, "success")
    ]
    assert pick(rows_of(empty_store, "oa_module_outcome", theirs), "input_tokens") == [50, 50, None]
    assert empty_store.query("SELECT 1 FROM writers FINAL WHERE NOT closed AND recoveries") == []


@pytest.mark.slow
def test_a_trace_that_kills_the_server_is_set_aside_and_the_rest_are_settled(
    empty_store, monkeypatch
):
    poisoned, others = foreign_run(Trace()), [foreign_run(Trace()) for _ in range(2)]
    poisoned.span("poison", poisoned.spans[0])
    spans = [span for trace in (others[0], poisoned, others[1]) for span in trace.decoded()]
    assert dies(empty_store, monkeypatch, lambda s: deliver(s, spans), "poison")
    deaths = 0
    while dies(empty_store, monkeypatch, restart, "poison"):
        deaths += 1
        assert deaths < 10
    # Once more among the others, and once alone.
    assert deaths == 2
    assert [len(rows_of(empty_store, "oa_run", trace)) for trace in others] == [1, 1]
    [noted] = rows_of(empty_store, "oa_unsettled_trace", poisoned, "1")
    assert noted["reason"] == "The server died more than once while settling it."
    more = decoded([poisoned.span("more", poisoned.spans[0])])
    assert not dies(empty_store, monkeypatch, lambda s: deliver(s, more), "poison")
    list(empty_store.reproject())
    assert rows_of(empty_store, "oa_unsettled_trace", poisoned, "1") == []
    assert len(rows_of(empty_store, "oa_run", poisoned)) == 1


def test_reproject_finds_spans_of_which_a_power_cut_left_nothing_else(empty_store):
    trace = foreign_run(Trace())
    deliver(empty_store, trace.decoded())
    for table in ("traces", "steps", "runs", "instances", "annotations"):
        everywhere(empty_store, "TRUNCATE TABLE {table}", table)
    list(empty_store.reproject())
    assert pick(rows_of(empty_store, "oa_run", trace), "input_tokens") == [50]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("clickhouse")) as running:
        with Store.connect(running.url) as store:
            store.migrate()
        yield running


def lagging(store, monkeypatch, table, times):
    """So many of this store's reads of the table find it empty."""
    connect, left = store._database._connect, [times]

    def behind():
        client = connect()
        query = client.query

        def stale(sql, parameters=None, settings=None):
            if f"FROM {table} " in sql and left[0]:
                left[0] -= 1
                hidden = {"additional_table_filters": f"{{'{store.database}.{table}': 'false'}}"}
                settings = (settings or {}) | hidden
            return query(sql, parameters, settings)

        client.query = stale
        return client

    monkeypatch.setattr(store._database, "_connect", behind)
    return left


@pytest.mark.slow
@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize("table", ["traces", "spans", "steps"])
def test_a_stale_read_is_retried(node, monkeypatch, table, times):
    traces = [build(Trace()) for build in (declared_run, foreign_run) * 2]
    spans = [span for trace in traces for span in trace.decoded()]
    with Store.connect(node.url) as first, Store.connect(node.url) as second:
        deliver(first, spans[::2])
        left = lagging(second, monkeypatch, table, times)
        deliver(second, spans[1::2])
        second.settle_all()
        assert left == [0]
        tokens = [pick(rows_of(second, "oa_run", trace), "input_tokens") for trace in traces]
    assert tokens == [[114], [50]] * 2


@pytest.mark.slow
def test_two_collectors_that_did_not_see_each_other_look_again(node, monkeypatch):
    monkeypatch.setattr(scheduler, "_RECHECK_AFTER_S", 0)
    trace = foreign_run(Trace())
    halves = trace.decoded()[::2], trace.decoded()[1::2]
    with Store.connect(node.url) as first, Store.connect(node.url) as second:
        first.write(halves[0])
        with monkeypatch.context() as patch:
            # The second has stored its half and is stuck, so only the first can mend the run.
            patch.setattr(second._scheduler, "catch_up", lambda: None)
            second.write(halves[1])
        wait_for(
            lambda: (
                first.settle_due()
                or pick(rows_of(first, "oa_run", trace), "llm_calls", "tool_calls") == [(1, 2)]
            )
        )
