"""Read access to the store, limited to the projects that the caller may see."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Final

from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.client import Client

from obagent_collector.store.store import Store
from obagent_collector.store.tables.spans import IN_TRACES, of_traces

__all__ = ["IN_TRACES", "Reader", "of_traces"]

# Bookkeeping tables. They hold only ids and times, and no view shows their rows.
_UNSCOPED_TABLES: Final = frozenset({"writers", "migrations", "rebuilds"})
# ClickHouse would try a user's condition before the scope's, and its errors quote the row.
_SCOPE_FIRST: Final = {"optimize_move_to_prewhere": 0, "query_plan_merge_filters": 0}


class Reader:
    """Runs queries for a scope: some `projects`, or with None all of them.

    The scope is a filter that ClickHouse applies to each table, under every view, join and
    subquery, so no query has to mention it. A scope sees no rows of a table without `project`.
    """

    def __init__(self, store: Store, projects: Collection[str] | None = None) -> None:
        self._store = store
        self.projects = None if projects is None else frozenset(projects)

    @property
    def database(self) -> str:
        return self._store.database

    def within(self, project: str) -> "Reader":
        """A reader of only that project, and of nothing if this one may not see it."""
        return Reader(
            self._store, {project} if self.projects is None else self.projects & {project}
        )

    def query(
        self,
        sql: str,
        parameters: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """For trusted SQL, with `{name:Type}` parameters. Raises `QueryError` if it is refused."""
        return self._store.query(sql, parameters, {**(settings or {}), **self._scope_settings})

    def run_checked(self, select: str, settings: Mapping[str, int], output_format: str) -> bytes:
        """The raw answer to a user's query. It must hold no SETTINGS, which can lift the scope."""
        values = {name: format_str(text) for name, text in self._scope_settings.items()}
        if self.projects is not None:
            settings = {**settings, **_SCOPE_FIRST}
        # In the text, since the driver would SET them, and `readonly` cannot be set back.
        clause = ", ".join(f"{name} = {value}" for name, value in {**values, **settings}.items())
        self._store.catch_up()
        with self._store.client() as client:
            return client.raw_query(f"{select} SETTINGS {clause}", fmt=output_format)

    def parser(self) -> AbstractContextManager[Client]:
        """A client that knows no scope, to parse and explain a query with. It must read no rows."""
        return self._store.client()

    def unsettled(self) -> int:
        """How many traces, of any project, this server is about to settle."""
        return self._store.unsettled()

    @cached_property
    def _scope_settings(self) -> dict[str, str]:
        if self.projects is None:
            return {}
        tables = self._store.query(
            """
            SELECT table, max(name = 'project') AS has_project FROM system.columns
            WHERE database = {database:String} AND table IN (
                SELECT name FROM system.tables
                WHERE database = {database:String} AND engine NOT LIKE '%View'
            )
            GROUP BY table
            """,
            {"database": self.database},
        )
        names = ", ".join(map(format_str, sorted(self.projects)))
        filters = {
            f"{self.database}.{row['table']}": (
                f"project IN ({names})" if names and row["has_project"] else "false"
            )
            for row in tables
            if row["table"].removesuffix("_local") not in _UNSCOPED_TABLES
        }
        pairs = (f"{format_str(table)}: {format_str(where)}" for table, where in filters.items())
        return {"additional_table_filters": f"{{{', '.join(pairs)}}}"}
