"""Counts and sizes of a trace's stored spans, which decide how it is settled."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.tables.spans import IN_TRACES


class TraceStats(NamedTuple):
    trace_id: str
    # One of the projects that its spans state, and how many distinct ones they state.
    project: str
    projects: int
    spans: int
    # A span that was sent again counts again, until ClickHouse has merged the two.
    size_bytes: int
    # Changes with the set of spans. `PendingTrace.add` computes the same.
    checksum: int
    is_plain: bool
    needs_settling: bool
    # A marker and its span disagree on the day, so neither row replaces the other.
    has_step_on_two_days: bool
    days: list[date]
    first_received_ms: int
    last_received_ms: int
    last_own_write: int

    @property
    def needs_whole_trace(self) -> bool:
        """Whether some of its rows cannot be made from their own span alone."""
        return self.needs_settling or self.has_step_on_two_days


def read_trace_stats(
    database: Database, trace_ids: Sequence[str], writer: int
) -> dict[str, TraceStats]:
    """A trace with no spans is left out."""
    # Without FINAL, under which the index of trace ids would save little.
    sql = f"""
        WITH if(is_marker, parent_id, span_id) AS step_id
        SELECT
            trace_id, min(project), uniqExact(project), uniqExact(span_id), sum(size_bytes),
            sumDistinct(CRC32(concat(span_id, toString(start_ns), toString(digest)))),
            min(is_plain), max(needs_settling), uniqExact(step_id) != uniqExact(step_id, step_day),
            arraySort(groupUniqArray(step_day)), min(received_ms), max(received_ms),
            maxIf(write_id, bitShiftRight(write_id, 32) = {{writer:UInt32}})
        FROM spans WHERE {IN_TRACES} GROUP BY trace_id
    """
    rows = database.query_traces(sql, trace_ids, writer=writer)
    return {row["trace_id"]: TraceStats(*row.values()) for row in rows}
