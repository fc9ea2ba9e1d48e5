"""Traces that cannot be settled. Their spans stay stored, and `oa_unsettled_trace` says why."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from obagent_collector import metrics
from obagent_collector.log import logger
from obagent_collector.store.clickhouse.database import Database


class Record(NamedTuple):
    """A row of `unsettled_traces`. One with no reason and no attempts clears the trace."""

    trace_id: str
    project: str
    reason: str = ""
    attempts: int = 0
    generation: int = 0

    def attempts_in(self, generation: int) -> int:
        """Each `reproject` tries anew, since it usually follows an upgrade."""
        return self.attempts if generation == self.generation else 0


def read_records(database: Database, trace_ids: Sequence[str]) -> dict[str, Record]:
    sql = (
        f"SELECT {', '.join(Record._fields)} FROM unsettled_traces FINAL "
        "WHERE trace_id IN {trace_ids:Array(String)} AND (reason != '' OR attempts > 0)"
    )
    return {row["trace_id"]: Record(**row) for row in database.query_traces(sql, trace_ids)}


def write_records(database: Database, records: Sequence[Record]) -> None:
    if records:
        rows = [record._asdict() | {"noted_ns": time.time_ns()} for record in records]
        database.insert("unsettled_traces", rows)
        for record in records:
            if record.reason:
                logger.warning("Trace %s is set aside. %s", record.trace_id, record.reason)
        count(database)


def count(database: Database) -> None:
    [found] = database.query("SELECT count() AS traces FROM oa_unsettled_trace")
    metrics.TRACES_SET_ASIDE.set(found["traces"])
