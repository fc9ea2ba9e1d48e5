"""Reads stored spans out again, a page at a time, holding no query open in between."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

from obagent_collector.spans import Span
from obagent_collector.store.database import Database
from obagent_collector.store.span_table import stream_traces

_TRACES_A_PAGE: Final = 500


@dataclass(frozen=True)
class Selection:
    """Chooses whole traces. `since` and `until` bound a trace's start, `until` exclusively."""

    run_id: str | None = None
    project: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def traces(self) -> tuple[str, dict[str, Any]]:
        """A query for the ids of the chosen traces past `{cursor}`, and its parameters."""
        where, having = ["trace_id > {cursor:String}"], ["true"]
        parameters: dict[str, Any] = {"cursor": ""}
        for column, value in (("run_id", self.run_id), ("project", self.project)):
            if value is not None:
                where.append(
                    f"trace_id GLOBAL IN (SELECT trace_id FROM runs FINAL "
                    f"WHERE {column} = {{{column}:String}} AND NOT deleted)"
                )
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
        yield from stream_traces(database, trace_ids)
        parameters["cursor"] = trace_ids[-1]
