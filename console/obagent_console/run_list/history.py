"""The numbers behind the charts of the run list."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import as_rows
from obagent_console.rendering.charts import Buckets
from obagent_console.run_list.run_filter import RunFilter


@dataclass(slots=True, kw_only=True)
class RunStats:
    """Latency is that of the runs that have ended, and cost what all have spent so far."""

    runs: int = 0
    failures: int = 0
    median_ms: float | None = None
    p95_ms: float | None = None
    cost_usd: float | None = None
    unpriced_calls: int = 0


class History(NamedTuple):
    buckets: Buckets
    total: RunStats
    by_bucket: list[RunStats]


def read_history(reader: Reader, wanted: RunFilter, zone: str = "UTC") -> History | None:
    """None if no run matches. The text of a search is not applied."""
    where = wanted.conditions()
    [extent] = reader.query(
        "SELECT count() AS runs, min(listed_at) AS first, max(listed_at) AS last "
        f"FROM oa_run_index WHERE {where}",
        where.values,
    )
    if not extent["runs"]:
        return None
    since, until, last = wanted.bound("since"), wanted.bound("until"), extent["last"]
    if until:
        last = until - datetime.resolution
    elif since:
        last = max(datetime.now(UTC), last)
    buckets = Buckets.covering(since or extent["first"], last, zone=zone)
    edges = [int(buckets.edge(index).timestamp()) for index in range(buckets.size)]
    found = reader.query(
        f"""
        SELECT
            roundDown(toInt64(toUnixTimestamp(listed_at)), {{edges:Array(Int64)}}) AS bucket,
            grouping(bucket) AS is_total,
            count() AS runs,
            countIf(status IN ('failed', 'halted')) AS failures,
            quantileExactLow(0.5)(duration_ms) AS median_ms,
            quantileExact(0.95)(duration_ms) AS p95_ms,
            sum(r.cost_usd) AS cost_usd,
            sum(r.unpriced_calls) AS unpriced_calls
        FROM (SELECT *, listed_day AS day FROM current_runs) AS r
        WHERE {where}
        GROUP BY ROLLUP(bucket)
        """,
        where.values | {"edges": edges},
    )
    places = [None if row["is_total"] else row["bucket"] for row in found]
    stats = dict(zip(places, as_rows(RunStats, found), strict=True))
    by_bucket = [stats.get(edge, RunStats()) for edge in edges]
    return History(buckets, stats.get(None, RunStats()), by_bucket)
