"""`traces`, which tells on which days to look for a trace."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from obagent_collector.projection.rows import MAX_TIME_NS, Row
from obagent_collector.store.clickhouse.database import Database


def trace_row(
    trace_id: str, project: str, days: Iterable[str], first_start: int, **latest: int
) -> Row:
    seconds, nanoseconds = divmod(min(first_start, MAX_TIME_NS), 10**9)
    start = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}.{nanoseconds:09}"
    row = {"trace_id": trace_id, "project": project, "days": list(days), "first_start": start}
    return row | latest


def known_traces(database: Database, trace_ids: Sequence[str]) -> set[str]:
    sql = "SELECT DISTINCT trace_id FROM traces WHERE trace_id IN {trace_ids:Array(String)}"
    return {row["trace_id"] for row in database.query_traces(sql, trace_ids)}


def index_traces(database: Database, where: str) -> None:
    """Indexes the stored spans that meet this condition."""
    database.command(
        f"""
        INSERT INTO traces (trace_id, project, days, first_start, last_end_ns, last_received_ms)
        SELECT
            trace_id, project, groupUniqArrayArray([toDate(started_at), step_day]), min(started_at),
            max(greatest(start_ns, end_ns)), max(received_ms)
        FROM spans WHERE {where} GROUP BY trace_id, project
        """
    )


def last_received(database: Database, where: str) -> dict[str, int]:
    """By trace, among the stored spans that meet this condition."""
    sql = f"SELECT trace_id, max(received_ms) AS at_ms FROM spans WHERE {where} GROUP BY trace_id"
    return {row["trace_id"]: row["at_ms"] for row in database.query(sql)}
