"""Reads rows of `oa_run` from a few columns of `runs`. A query costs mostly by its columns."""

from typing import Final

import orjson

from obagent_collector.projection.calls import USAGE_COLUMNS
from obagent_collector.projection.rows import Row
from obagent_collector.store.tables.steps import time_of

RUN_COLUMNS: Final = """
    run_id, trace_id, session_id, start_ns, end_ns, listed_ns, details,
    heard_ms > toUnixTimestamp64Milli(now64()) - 60000 AS is_live
"""
_OWN_COLUMNS: Final = frozenset({"run_id", "trace_id", "session_id", "start_ns", "end_ns"})
_EMPTY: Final[Row] = {
    **dict.fromkeys(("root_inst_id", "objective", "parent_run_id", "parent_inst_id"), ""),
    **dict.fromkeys(("error", "round_anchor"), ""),
    **dict.fromkeys(("ok", "cost", *USAGE_COLUMNS)),
}


def details_of(run: Row) -> Row:
    return {column: value for column, value in run.items() if column not in _OWN_COLUMNS}


def unpacked_run(stored: Row) -> Row:
    """Takes `RUN_COLUMNS`. Computes the same fields as the view `current_runs`."""
    run: Row = {**_EMPTY, "metadata": {}, "tags": [], **orjson.loads(stored["details"]), **stored}
    start_ns, end_ns = run["start_ns"], run["end_ns"]
    if run["status"] == "running" and not run["is_live"]:
        run["status"] = "lost"
    run["started_at"], run["listed_at"] = time_of(start_ns), time_of(run["listed_ns"])
    run["ended_at"] = None if end_ns is None else time_of(end_ns)
    run["duration_ms"] = None if end_ns is None else (end_ns - start_ns) / 1e6
    run["cost_usd"] = None if run["cost"] is None else run["cost"] / 1e12
    return run
