"""Reads stored spans out again, a page at a time, holding no query open in between."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

from obagent_collector.projection.steps import project_of
from obagent_collector.spans import Span
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.spans import stream_traces

_TRACES_A_PAGE: Final = 500


@dataclass(frozen=True)
class Selection:
    """Chooses whole traces. `since` and `until` bound a trace's start, `until` exclusively.

    With `within`, other projects' runs are not found, and their spans are left out.
    """

    run_id: str | None = None
    project: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    within: Collection[str] | None = None

    def traces(self) -> tuple[str, dict[str, Any]]:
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
        sql = (
            f"SELECT trace_id FROM traces WHERE {' AND '.join(where)} "
            f"GROUP BY trace_id HAVING {' AND '.join(having)}"
        )
        return sql, parameters


def count_spans(database: Database, selection: Selection) -> int:
    traces, parameters = selection.traces()
    sql = f"SELECT count() AS n FROM spans FINAL WHERE trace_id GLOBAL IN ({traces})"
    return int(database.query(sql, parameters)[0]["n"])


def export_spans(database: Database, selection: Selection) -> Iterator[list[Span]]:
    traces, parameters = selection.traces()
    sql = f"{traces} ORDER BY trace_id LIMIT {_TRACES_A_PAGE}"
    while found := database.query(sql, parameters, {"optimize_aggregation_in_order": 1}):
        trace_ids = [row["trace_id"] for row in found]
        batches = stream_traces(database, trace_ids)
        if selection.within is not None:
            batches = _only(database, batches, trace_ids, selection.within)
        yield from batches
        parameters["cursor"] = trace_ids[-1]


def _only(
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
