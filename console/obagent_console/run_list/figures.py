"""What surrounds the run list: its figures over time, and the values that its filters offer."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import as_rows
from obagent_console.rendering.charts import Buckets
from obagent_console.run_list.run_filter import RunFilter

MAX_CHOICES: Final = 200

_BUCKET: Final = "intDiv(toUnixTimestamp(started_at) - {start_s:Int64}, {step_s:Int64})"


@dataclass(slots=True, kw_only=True)
class Figures:
    """Latency and cost are those of the runs that have ended."""

    runs: int = 0
    failures: int = 0
    median_ms: float | None = None
    p95_ms: float | None = None
    cost_usd: float | None = None
    unpriced_calls: int = 0


class History(NamedTuple):
    buckets: Buckets
    total: Figures
    by_bucket: list[Figures]


def read_history(reader: Reader, wanted: RunFilter) -> History | None:
    """None if no run matches. The text of a search is not applied."""
    where = wanted.conditions()
    [extent] = reader.query(
        "SELECT count() AS runs, min(started_at) AS first, max(started_at) AS last "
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
    buckets = Buckets.covering(since or extent["first"], last)
    found = reader.query(
        f"""
        SELECT
            bucket,
            grouping(bucket) AS is_total,
            count() AS runs,
            countIf(status IN ('failed', 'halted')) AS failures,
            quantileExactLow(0.5)(duration_ms) AS median_ms,
            quantileExact(0.95)(duration_ms) AS p95_ms,
            sum(root.cost_usd) AS cost_usd,
            sum(root.unpriced_calls) AS unpriced_calls
        FROM (
            SELECT {_BUCKET} AS bucket, run_id, status, duration_ms FROM oa_run_index WHERE {where}
        ) AS listed
        GLOBAL LEFT ANY JOIN (
            SELECT run_id, cost_usd, unpriced_calls FROM oa_module_outcome
            WHERE is_root AND {_BUCKET} BETWEEN 0 AND {{size:UInt32}}
        ) AS root USING (run_id)
        GROUP BY ROLLUP(bucket)
        SETTINGS join_use_nulls = 0
        """,
        where.values | buckets._asdict(),
    )
    places = [None if row["is_total"] else row["bucket"] for row in found]
    figures = dict(zip(places, as_rows(Figures, found), strict=True))
    by_bucket = [figures.get(index, Figures()) for index in range(buckets.size)]
    return History(buckets, figures.get(None, Figures()), by_bucket)


def read_choices(reader: Reader, project: str) -> dict[str, Any]:
    """The most frequent values of some filters in a project, and `runs`: how many all have."""
    names = ("agent", "environment", "release")
    lists = ", ".join(
        f"arraySort(topKIf({MAX_CHOICES})(toString(r.{name}), r.{name} != '' AND fits)) AS {name}"
        for name in names
    )
    [choices] = reader.query(
        f"""
        WITH {{project:String}} = '' OR r.project = {{project:String}} AS fits
        SELECT count() AS runs, {lists}, (
            SELECT arraySort(topK({MAX_CHOICES})(toString(module_key))) FROM structures
        ) AS module
        FROM oa_run_index AS r
        """,
        {"project": project},
    )
    return choices
