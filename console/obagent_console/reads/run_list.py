"""Reads a page of runs: first which ones, from the narrow index, and then their totals."""

from typing import Final, NamedTuple

from obagent_collector.store import Store
from obagent_console.reads.rows import Run, as_rows, columns

PAGE_SIZE: Final = 50


class RunPage(NamedTuple):
    runs: list[Run]
    has_more: bool


def read_runs(store: Store, limit: int = PAGE_SIZE, offset: int = 0) -> RunPage:
    """The newest first. Trials are left out."""
    listed = store.query(
        "SELECT run_id, trace_id FROM oa_run_index WHERE trial_id = '' "
        "ORDER BY started_at DESC, run_id LIMIT 1 BY run_id "
        "LIMIT {limit:UInt32} OFFSET {offset:UInt64}",
        {"limit": limit + 1, "offset": offset},
    )
    if not listed:
        return RunPage([], has_more=False)
    found = store.query(
        f"SELECT {columns(Run)} FROM runs_of(trace_ids = {{trace_ids:Array(String)}}) "
        "WHERE run_id IN {run_ids:Array(String)} ORDER BY started_at DESC, run_id",
        {
            "trace_ids": [row["trace_id"] for row in listed[:limit]],
            "run_ids": [row["run_id"] for row in listed[:limit]],
        },
    )
    return RunPage(as_rows(Run, found), has_more=len(listed) > limit)
