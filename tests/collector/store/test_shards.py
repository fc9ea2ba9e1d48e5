"""The store on two shards. Keeper's part, `ON CLUSTER` and replication, is not run."""

import uuid

import pytest

from tests.support.clickhouse import Cluster
from tests.support.scenarios import everything
from tests.support.spans import Trace
from tests.support.stores import all_rows, deliver, rows_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), shards=2) as running:
        yield running


@pytest.fixture(scope="module")
def sharded(cluster):
    """Only the first test leaves rows in it."""
    with cluster.store(f"test_{uuid.uuid4().hex}") as store:
        store.migrate()
        yield store


def test_two_shards_give_the_rows_that_the_embedded_store_gives(cluster, sharded, empty_store):
    traces = everything() + [Trace() for _ in range(30)]
    for trace in traces[-30:]:
        trace.root()
    for each in (sharded, empty_store):
        deliver(each, [span for trace in traces for span in trace.decoded()])
        assert each.delete_run(traces[1].id) == 1
    assert all_rows(sharded) == all_rows(empty_store)

    sql = f"SELECT DISTINCT trace_id FROM {sharded.database}.spans_local"
    first, second = (set(node.sql(sql).split()) for node in cluster.nodes)
    assert first and second and not first & second


def test_a_deleted_run_can_be_imported_again_where_blocks_are_deduplicated(sharded):
    trace = Trace()
    trace.llm(trace.root())
    for _ in range(2):
        sharded.write(trace.decoded(), received_ms=1)
        deliver(sharded, [])
        assert len(rows_of(sharded, "oa_run", trace)) == 1
        assert len(sharded.trace(trace.id)) == 2
        assert sharded.delete_run(trace.id) == 1
