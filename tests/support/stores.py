"""Stores for tests, each a new database. With OBAGENT_TEST_CLICKHOUSE_URL they are on that server.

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

SERVER_URL = os.environ.get("OBAGENT_TEST_CLICKHOUSE_URL")


@functools.cache
def engine_directory():
    """The directory of this process's chDB, which is kept running until exit."""
    directory = tempfile.mkdtemp(prefix="obagent-test-store-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    keeper = Store.embedded(directory, database="default")
    keeper.query("SELECT 1")
    atexit.register(keeper.close)
    return directory


def open_store(database=None, prices=None):
    """A store that is not migrated. The same `database` again is a second collector on it."""
    database = database or f"test_{uuid.uuid4().hex}"
    if SERVER_URL:
        return Store.connect(SERVER_URL, prices=prices, database=database)
    return Store.embedded(engine_directory(), prices=prices, database=database)


def drop(store):
    with store.client() as client:
        client.command(f"DROP DATABASE IF EXISTS {store.database} SYNC")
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
    while store.settle_once():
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
