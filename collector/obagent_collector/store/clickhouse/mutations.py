"""Deletes rows from ClickHouse's files. A mutation is submitted, and then polled until it ends."""

import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple

from clickhouse_connect.driver.binding import format_query_value

from obagent_collector.projection.rows import Row
from obagent_collector.store.clickhouse.cluster import on_cluster
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.errors import DiskFull, StoreUnavailable

IDS_PER_STATEMENT: Final = 50_000
_MIN_POLL_S: Final = 0.01
_MAX_POLL_S: Final = 2
# ClickHouse rewrites a part only when this many times its size is free.
_FREE_SPACE_FACTOR: Final = 1.1
# For the mutation's own file. A truncated one keeps its table from loading.
_MIN_FREE_BYTES: Final = 2**20
_LONG_LISTS: Final = {"max_query_size": 64 * 2**20}
_SUBMITTING: Final = {
    "mutations_sync": 0,
    "alter_sync": 0,
    "max_partition_size_to_drop": 0,
    # A replica that is down catches up when it is back.
    "distributed_ddl_output_mode": "none_only_active",
}


class Table(NamedTuple):
    name: str
    columns: frozenset[str]
    is_by_day: bool


class Mutations:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._interrupted = threading.Event()

    def interrupt(self) -> None:
        """Makes every wait, now or later, raise `StoreUnavailable`. ClickHouse itself goes on."""
        self._interrupted.set()

    def tables_of_traces(self) -> list[Table]:
        """Asked of ClickHouse, so that a table that is added later cannot be overlooked."""
        found = self._database.query(
            """
            SELECT t.name AS name, groupArray(c.name) AS columns, any(partition_key) AS partitions
            FROM system.tables AS t JOIN system.columns AS c ON c.table = t.name
            WHERE t.database = {database:String} AND c.database = {database:String}
                AND engine LIKE '%MergeTree'
            GROUP BY name HAVING has(columns, 'trace_id') ORDER BY name
            """,
            {"database": self._database.name},
        )
        tables = (
            Table(
                t["name"].removesuffix("_local"), frozenset(t["columns"]), t["partitions"] == "day"
            )
            for t in found
        )
        return [table for table in tables if table.name != "deletions"]

    def has_rows(self, table: str, condition: str) -> bool:
        return bool(self.query(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"))

    def query(self, sql: str) -> list[Row]:
        return self._database.query(sql, settings=_LONG_LISTS)

    def delete(self, table: str, condition: str) -> None:
        """Returns when no live replica has such a row, which may take hours.

        It submits only while the table has no mutation under way, so retries do not pile up.
        """
        while self.has_rows(table, condition):
            if not self._is_busy(table):
                self.check_free_space(table)
                self.alter(table, f"DELETE WHERE {condition}")
            self._wait_for(table)

    def alter(self, table: str, change: str) -> None:
        self.run(f"ALTER TABLE `{self._database.name}`.{table} {change}")

    def run(self, statement: str) -> None:
        if self._interrupted.is_set():
            raise StoreUnavailable("The server is stopping.")
        cluster = self._database.cluster
        for sql in on_cluster(statement, cluster) if cluster else [statement]:
            self._database.command(sql, _SUBMITTING | _LONG_LISTS)

    def check_free_space(self, *rewritten: str) -> None:
        """Raises `DiskFull` unless every disk can take a copy of these tables' largest part."""
        largest = self._of_replicas(
            "SELECT hostName() AS host, disk_name, max(bytes_on_disk * (table IN "
            "{tables:Array(String)})) AS bytes FROM SYSTEM.parts "
            "WHERE database = {database:String} AND active GROUP BY ALL",
            {"tables": [self._local(table) for table in rewritten]},
        )
        disks = self._of_replicas("SELECT hostName() AS host, name, free_space FROM SYSTEM.disks")
        free = {(disk["host"], disk["name"]): disk["free_space"] for disk in disks}
        for part in largest:
            needed = int(part["bytes"] * _FREE_SPACE_FACTOR) + _MIN_FREE_BYTES
            if (has := free.get((part["host"], part["disk_name"]), needed)) < needed:
                raise DiskFull(
                    f"Deleting rewrites files, which needs {needed / 2**20:,.0f} MiB free on the "
                    f"store's disk, and it has {has / 2**20:,.0f}. Make room and try again."
                )

    def _wait_for(self, table: str) -> None:
        pause_s = _MIN_POLL_S
        while not self._interrupted.wait(pause_s):
            if not self._is_busy(table):
                return
            pause_s = min(pause_s * 1.5, _MAX_POLL_S)
            if pause_s == _MAX_POLL_S:
                # Without free space ClickHouse reports no failure: it waits for ever.
                self.check_free_space(table)
        raise StoreUnavailable("The server is stopping.")

    def _is_busy(self, table: str) -> bool:
        """Raises `StoreUnavailable` if a mutation is failing. ClickHouse keeps trying it."""
        waiting = self._of_replicas(
            "SELECT latest_fail_error_code_name AS failure FROM SYSTEM.mutations WHERE "
            "database = {database:String} AND table = {table:String} AND NOT is_done",
            {"table": self._local(table)},
        )
        for mutation in waiting:
            if mutation["failure"]:
                raise StoreUnavailable(
                    f"ClickHouse cannot rewrite the table {table} ({mutation['failure']}), and "
                    "keeps trying. Its table system.mutations says more."
                )
        return bool(waiting)

    def _local(self, table: str) -> str:
        return f"{table}_local" if self._database.cluster else table

    def _of_replicas(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        """Reads `SYSTEM.table` on every replica that is up."""
        cluster = self._database.cluster
        source = rf"clusterAllReplicas('{cluster}', system.\1)" if cluster else r"system.\1"
        return self._database.query(
            re.sub(r"SYSTEM\.(\w+)", source, sql),
            {"database": self._database.name, **(parameters or {})},
            {"skip_unavailable_shards": 1} if cluster else None,
        )


def sql_list(ids: Iterable[str]) -> str:
    """Written into the statement, since a mutation is stored and cannot hold parameters."""
    return str(format_query_value(list(ids)))
