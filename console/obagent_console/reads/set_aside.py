"""Traces that the store could not settle, whose runs are missing or incomplete."""

from typing import Final, NamedTuple

from obagent_collector.store.reader import Reader

LISTING_SQL: Final = "SELECT * FROM oa_unsettled_trace ORDER BY set_aside_at DESC"


class SetAside(NamedTuple):
    traces: int
    # Of the latest.
    reason: str
    sql: str = LISTING_SQL


def read_set_aside(reader: Reader, trace_id: str = "") -> SetAside | None:
    """Among all traces, or else of this one."""
    [found] = reader.query(
        "SELECT count() AS traces, argMax(reason, set_aside_at) AS reason FROM oa_unsettled_trace "
        "WHERE {trace_id:String} IN ('', trace_id)",
        {"trace_id": trace_id.lower()},
    )
    return SetAside(**found) if found["traces"] else None
