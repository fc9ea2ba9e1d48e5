"""Reads stored spans out again, a page at a time, holding no query open in between."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

from obagent_collector.projection.steps import project_of
from obagent_collector.spans import Span
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.spans import IN_TRACES, stream_traces

_TRACES_PER_PAGE: Final = 500
# The slow way, for when the table `traces` lacks the latest writes.
_TRACES_FROM_SPANS: Final = "(SELECT trace_id, started_at AS first_start FROM spans)"
_IN_TRACES_ON_ANY_DAY: Final = "trace_id IN {trace_ids:Array(String)}"


@dataclass(frozen=True)
class Export:
    """Iterating gives batches of the spans of whole traces. See `Store.export` for the filters."""

    database: Database
    is_indexed: bool
    run_id: str | None
    since: datetime | None
    until: datetime | None
    project: str | None
    within: Collection[str] | None

    def count_spans(self) -> int:
        traces, parameters = self._traces_query()
        sql = f"SELECT count() AS n FROM spans FINAL WHERE trace_id GLOBAL IN ({traces})"
        return int(self.database.query(sql, parameters)[0]["n"])

    def __iter__(self) -> Iterator[list[Span]]:
        traces, parameters = self._traces_query()
        sql = f"{traces} ORDER BY trace_id LIMIT {_TRACES_PER_PAGE}"
        in_traces = IN_TRACES if self.is_indexed else _IN_TRACES_ON_ANY_DAY
        while found := self.database.query(sql, parameters, {"optimize_aggregation_in_order": 1}):
            trace_ids = [row["trace_id"] for row in found]
            batches = stream_traces(self.database, trace_ids, in_traces)
            if self.within is not None:
                batches = _of_projects(self.database, batches, trace_ids, self.within)
            yield from batches
            parameters["cursor"] = trace_ids[-1]

    def _traces_query(self) -> tuple[str, dict[str, Any]]:
        """A query for the ids of the chosen traces past `{cursor}`, and its parameters."""
        where, having = ["trace_id > {cursor:String}"], ["true"]
        parameters: dict[str, Any] = {"cursor": ""}
        runs = "SELECT trace_id FROM runs FINAL WHERE NOT deleted"
        if self.within is not None:
            runs += " AND project IN {within:Array(String)}"
            where.append(f"trace_id GLOBAL IN ({runs})")
            parameters["within"] = list(self.within)
        for column, value in (("run_id", self.run_id), ("project", self.project)):
            if value is not None:
                where.append(f"trace_id GLOBAL IN ({runs} AND {column} = {{{column}:String}})")
                parameters[column] = value.lower() if column == "run_id" else value
        for name, test, moment in (("since", ">=", self.since), ("until", "<", self.until)):
            if moment is not None:
                having.append(f"toUnixTimestamp64Micro(min(first_start)) {test} {{{name}:Int64}}")
                parameters[name] = round(moment.timestamp() * 10**6)
        source = "traces" if self.is_indexed else _TRACES_FROM_SPANS
        sql = (
            f"SELECT trace_id FROM {source} WHERE {' AND '.join(where)} "
            f"GROUP BY trace_id HAVING {' AND '.join(having)}"
        )
        return sql, parameters


def _of_projects(
    database: Database, batches: Iterator[list[Span]], trace_ids: list[str], own: Collection[str]
) -> Iterator[list[Span]]:
    """A span that names no project is theirs if every run of its trace is."""
    found = database.query(
        "SELECT DISTINCT trace_id FROM runs FINAL WHERE trace_id IN {trace_ids:Array(String)} "
        "AND project NOT IN {own:Array(String)} AND NOT deleted",
        {"trace_ids": trace_ids, "own": list(own)},
    )
    shared = {row["trace_id"] for row in found}

    def is_own(span: Span) -> bool:
        project = project_of(span)
        return span.trace_id not in shared if project == "default" else project in own

    return filter(None, (list(filter(is_own, batch)) for batch in batches))
