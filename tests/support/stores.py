"""Stores for tests, each a new database. They are embedded, unless a variable says otherwise.

OBAGENT_TEST_CLICKHOUSE_URL   on that server
OBAGENT_TEST_SHARDS=1         on a ClickHouse node that the tests start
OBAGENT_TEST_SHARDS=2         on a cluster of so many nodes

chDB opens one directory a process, so the embedded ones share a temporary directory.
"""

import atexit
import functools
import operator
import os
import shutil
import tempfile
import uuid
from contextlib import contextmanager

from obagent_collector.store import PUBLIC_VIEWS, Store
from tests.support.clickhouse import Cluster

SERVER_URL = os.environ.get("OBAGENT_TEST_CLICKHOUSE_URL")
SHARDS = int(os.environ.get("OBAGENT_TEST_SHARDS", 0))


@functools.cache
def engine_directory():
    """The directory of this process's chDB, which is kept running until exit."""
    directory = tempfile.mkdtemp(prefix="obagent-test-store-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    keeper = Store.embedded(directory, database="default")
    keeper.query("SELECT 1")
    atexit.register(keeper.close)
    return directory


@functools.cache
def own_cluster():
    """The nodes of this process, which are kept running until exit."""
    directory = tempfile.mkdtemp(prefix="obagent-test-nodes-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    cluster = Cluster(directory, SHARDS).__enter__()
    atexit.register(cluster.__exit__)
    return cluster


def open_store(database=None, prices=None):
    """A store that is not migrated. The same `database` again is a second collector on it."""
    database = database or f"test_{uuid.uuid4().hex}"
    if SHARDS > 1:
        return own_cluster().store(database, prices)
    if SERVER_URL or SHARDS:
        url = SERVER_URL or own_cluster().nodes[0].url
        return Store.connect(url, prices=prices, database=database)
    return Store.embedded(engine_directory(), prices=prices, database=database)


def everywhere(store, statement, table):
    """Runs a statement, with `{table}` in it, where that table's files are."""
    if SHARDS > 1:
        for node in own_cluster().nodes:
            node.sql(statement.format(table=f"{store.database}.{table}_local"))
    else:
        with store.client() as client:
            client.command(statement.format(table=f"{store.database}.{table}"))


def drop(store):
    on_cluster = f" ON CLUSTER '{Cluster.NAME}'" if SHARDS > 1 else ""
    with store.client() as client:
        client.command(f"DROP DATABASE IF EXISTS {store.database}{on_cluster} SYNC")
    store.close()


@contextmanager
def new_store(prices=None):
    """An empty, migrated store, dropped afterwards."""
    store = open_store(prices=prices)
    try:
        store.migrate()
        yield store
    finally:
        drop(store)


def settle(store):
    while store.settle_all():
        pass


def deliver(store, *batches):
    """Writes each batch of decoded spans and settles after it, as a running server would."""
    for batch in batches:
        store.write(batch)
        settle(store)


def all_rows(store):
    """Every row of every public view, in a form that compares equal whatever their order."""
    return {view: sorted(map(repr, store.query(f"SELECT * FROM {view}"))) for view in PUBLIC_VIEWS}


def rows_of(store, view, trace, order="started_at"):
    sql = f"SELECT * FROM {view} WHERE trace_id = {{id:String}} ORDER BY {order}"
    return store.query(sql, {"id": trace.id})


def pick(rows, *columns):
    """Rows as tuples of these columns, or as bare values for one column."""
    return [operator.itemgetter(*columns)(row) for row in rows]
