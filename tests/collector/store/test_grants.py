"""A user who has only the grants of the manual, and what a server keeps of our queries."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from obagent_collector.store import Store, StoreError
from obagent_collector.store.clickhouse import engines
from obagent_collector.store.reader import Reader
from obagent_console.user_sql import UserSql
from obagent_console.user_sql.views import read_views
from tests.support.clickhouse import Cluster, Node, documented_grants, user_xml
from tests.support.scenarios import declared_run, foreign_run, hosted_runs
from tests.support.spans import Trace
from tests.support.stores import all_rows, deliver

pytestmark = pytest.mark.slow

LOGIN = ("obagent", "secret")
DAY_NS = 86_400 * 10**9
QUERY_LOG = "<clickhouse><query_log><table>query_log</table></query_log></clickhouse>"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    users = [user_xml(*LOGIN, documented_grants())]
    with Node(tmp_path_factory.mktemp("clickhouse"), users, [QUERY_LOG]) as running:
        yield running


def use_every_operation(store):
    store.migrate()
    store.migrate()
    old, spanning = (Trace(start_ns=time.time_ns() - 40 * DAY_NS) for _ in range(2))
    spanning.root(end=20 * 86_400)
    traces = [declared_run(old), spanning, hosted_runs(Trace()), foreign_run(Trace())]
    deliver(store, [span for trace in traces for span in trace.decoded()])
    assert all_rows(store)["oa_run"]
    assert store.delete_run(traces[3].id) == 1
    assert store.delete_user("eve") == 2
    assert store.delete_before(datetime.now(UTC) - timedelta(days=30)) == 1
    store.finish_deletions()
    list(store.reproject())
    assert len({span.trace_id for batch in store.export() for span in batch}) == 2
    reader = Reader(store, ["acme"])
    assert all(read_views(reader).values())
    assert UserSql(60).run(reader, "SELECT count() AS runs FROM oa_run").rows == [{"runs": 2}]


def test_the_documented_grants_suffice_and_the_query_log_keeps_no_user(node):
    assert node.request("CREATE DATABASE other", *LOGIN).status != 200
    with Store.connect(node.url_as(*LOGIN)) as store:
        use_every_operation(store)
    node.sql("SELECT 'adam'")
    node.sql("SYSTEM FLUSH LOGS")
    logged = node.sql("SELECT query FROM system.query_log FORMAT TSVRaw")
    assert "'adam'" in logged and "'eve'" not in logged


def test_they_suffice_on_two_shards_that_each_have_a_replica_down(tmp_path):
    users = [user_xml(*LOGIN, documented_grants(is_cluster=True))]
    with (
        Cluster(tmp_path, users=users, with_dead_replicas=True) as cluster,
        cluster.store("obagent", login=LOGIN) as store,
    ):
        use_every_operation(store)


def test_an_old_server_is_refused_by_its_version_and_left_untouched(node, monkeypatch):
    monkeypatch.setattr(engines, "OLDEST_CLICKHOUSE", "99.1")
    refused = pytest.raises(StoreError, match=r"This is ClickHouse 2\d\..* needs 99\.1 or later")
    with Store.connect(f"{node.url}/too_old") as store, refused:
        store.migrate()
    assert "too_old" not in node.sql("SHOW DATABASES")
