"""The store by URL, on a ClickHouse node, and its statements for a cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from obagent_collector.store import QueryError, Store, StoreError, StoreUnavailable, schema
from tests.support.clickhouse import PASSWORD, Node
from tests.support.scenarios import everything
from tests.support.spans import Trace, decoded
from tests.support.stores import all_rows, deliver, pick, rows_of, settle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture(scope="module")
def remote(node):
    with Store.connect(node.url) as store:
        store.migrate()
        yield store


def test_a_server_gives_the_rows_that_the_embedded_store_gives(node, empty_store):
    traces = everything()
    spans = [span for trace in traces for span in trace.decoded()]
    with Store.connect(f"{node.url}/compared") as store:
        store.migrate()
        assert store.database == "compared"
        for each in (store, empty_store):
            deliver(each, spans)
            assert each.delete_run(traces[1].id) == 1
        list(store.reproject())
        assert all_rows(store) == all_rows(empty_store)


def test_two_collectors_share_a_trace_and_either_settles_it(node, remote):
    trace = Trace()
    outer = trace.span("outer", module_key="shared.outer")
    inner = trace.span("inner", outer, module_key="shared.inner")
    with Store.connect(node.url) as second:
        second.migrate()
        second.write(decoded([inner]))
        settle(remote)
        remote.write(decoded([outer]))
        with ThreadPoolExecutor() as pool:
            list(pool.map(settle, [remote, second]))
    nodes = rows_of(remote, "oa_flow_node", trace)
    assert pick(nodes, "node_id") == [outer.id, inner.id]
    assert nodes[1]["inst_id"] == outer.id
    assert remote.unsettled() == 0


def test_concurrent_queries_do_not_clash(remote):
    def ask(n):
        return remote.query("SELECT {n:UInt8} + sleep(0.05) AS n", {"n": n})[0]["n"]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(ask, range(24))) == list(range(24))


def test_more_traces_than_fit_one_http_field_are_settled(remote):
    traces = [Trace() for _ in range(4000)]
    deliver(remote, decoded([trace.span("m", module_key="many.traces") for trace in traces]))
    sql = "SELECT count() AS n FROM oa_module_inst WHERE module_key = 'many.traces'"
    assert remote.query(sql) == [{"n": 4000}]


def test_an_outage_is_unavailable_and_passes(node, remote):
    before, during = Trace(), Trace()
    before.root()
    during.root()
    remote.write(before.decoded())
    node.stop()
    try:
        for call in (remote.ping, remote.settle_all, lambda: remote.write(during.decoded())):
            with pytest.raises(StoreUnavailable):
                call()
    finally:
        node.start()
    remote.write(during.decoded())
    assert [len(rows_of(remote, "oa_run", trace)) for trace in (before, during)] == [1, 1]


def test_bad_sql_is_not_an_outage(remote):
    with pytest.raises(QueryError, match="nowhere") as raised:
        remote.query("SELECT * FROM nowhere")
    assert raised.value.code == 60


def test_a_refused_password_is_named_and_not_repeated(node):
    with pytest.raises(StoreError, match="Authentication failed") as raised:
        Store.connect(node.url.replace("word@", "wrong@")).migrate()
    assert "wrong" not in str(raised.value)
    assert PASSWORD[:4] not in str(raised.value)


def test_a_store_made_without_a_cluster_is_not_opened_with_one(node, remote):
    refused = pytest.raises(StoreError, match="created without --cluster")
    with Store.connect(node.url, cluster="main") as store, refused:
        store.migrate()


def cluster_statements():
    statements = [statement for each in schema.migrations().values() for statement in each]
    statements += [
        "CREATE DATABASE IF NOT EXISTS obagent",
        "ALTER TABLE obagent.spans DELETE WHERE 1",
    ]
    return [sql for each in statements for sql in schema.adapted(each, "obagent", "main")]


def test_every_statement_for_a_cluster_parses_and_names_it(store):
    for sql in cluster_statements():
        [parsed] = store.query("SELECT formatQuery({sql:String}) AS text", {"sql": sql})
        assert "ON CLUSTER main" in parsed["text"]


def test_a_cluster_replicates_each_table_and_keeps_a_trace_on_one_shard():
    statements = cluster_statements()
    tables = [sql for sql in statements if sql.startswith("CREATE TABLE")]
    for local, distributed in zip(tables[::2], tables[1::2], strict=True):
        assert "ENGINE = Replicated" in local
        assert "ENGINE = Distributed('main', 'obagent', " in distributed
        if "\n    trace_id String" in local:
            assert distributed.endswith("cityHash64(trace_id))")
    for view in (sql for sql in statements if sql.startswith("CREATE MATERIALIZED VIEW")):
        assert view.count("_local") == 2
