"""The work that follows a write: settling the traces that need it, and instances' totals."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.projection.rows import Row, Rows
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_collector.projection.totals import SUMMED, instance_totals
from obagent_collector.store.database import Database
from obagent_collector.store.span_table import IN_TRACES, chunks, read_traces
from obagent_collector.store.writing import current_generation, write_rows

_log = logging.getLogger(__name__)

_MAX_WRITES_A_PASS: Final = 200
_MAX_TRACES_A_PASS: Final = 5000
_TRACES_A_TOTAL: Final = 500

# As `steps_to_instances` copies them.
_INSTANCE_COLUMNS: Final = (
    *("stated_key", "trace_id", "span_id", "run_id", "start_ns", "end_ns", "module_key"),
    *("fingerprint", "structure_id", "variant", "kind", "name", "declared", "status", "ok"),
    *("slots_hash", "task_id", "project", "agent", "environment", "release", "trial_id"),
    *("is_root", "generation", "session_id", "ok_stated"),
)


def settle_arrivals(database: Database, prices: Prices) -> int:
    """Arrivals are marked done last, so after a crash they are simply settled again."""
    arrivals = _waiting(database)
    rebuilt = {each for arrival in arrivals if arrival["rebuild"] for each in arrival["trace_ids"]}
    for some_ids in chunks(sorted(rebuilt)):
        rebuild_traces(database, prices, some_ids)
    for some_ids in chunks(sorted({each for arrival in arrivals for each in arrival["trace_ids"]})):
        traces = database.query(
            "SELECT trace_id, max(needs_settling) AS is_loose, max(has_usage) AS has_usage, "
            "uniqExactArray(days) AS day_count FROM traces "
            "WHERE trace_id IN {trace_ids:Array(String)} "
            "GROUP BY trace_id HAVING NOT min(is_plain)",
            {"trace_ids": some_ids},
        )
        past_midnight = [trace["trace_id"] for trace in traces if trace["day_count"] > 1]
        loose = {trace["trace_id"] for trace in traces if trace["is_loose"]}
        loose |= _with_doubled_steps(database, past_midnight)
        _settle(database, prices, sorted(loose))
        _drop_spare_run_entries(database, past_midnight)
        spending = loose | {trace["trace_id"] for trace in traces if trace["has_usage"]}
        _write_totals(database, sorted(spending))
    done = [arrival | {"trace_ids": [], "done": True} for arrival in arrivals]
    database.insert("arrivals", done)
    return len(done)


def rebuild_traces(database: Database, prices: Prices, trace_ids: list[str]) -> None:
    """Writes every derived row of these traces, whatever is stored."""
    _settle(database, prices, trace_ids, with_unchanged=True)
    _drop_spare_run_entries(database, trace_ids)
    _write_totals(database, trace_ids)


def _waiting(database: Database) -> list[Row]:
    """Asks in two steps, so that an idle pass reads none of the long lists."""
    keys = database.query(
        "SELECT received_ms, write_id FROM arrivals FINAL WHERE NOT done "
        f"ORDER BY received_ms LIMIT {_MAX_WRITES_A_PASS}"
    )
    if not keys:
        return []
    found = database.query(
        "SELECT received_ms, write_id, trace_ids, heard, rebuild FROM arrivals "
        "WHERE received_ms IN {times:Array(Int64)} AND write_id IN {ids:Array(String)} "
        "AND NOT done ORDER BY received_ms",
        {"times": [key["received_ms"] for key in keys], "ids": [key["write_id"] for key in keys]},
    )
    before = accumulate((len(arrival["trace_ids"]) for arrival in found), initial=0)
    return [arrival for arrival, n in zip(found, before, strict=False) if n < _MAX_TRACES_A_PASS]


def _settle(
    database: Database, prices: Prices, trace_ids: Sequence[str], with_unchanged: bool = False
) -> None:
    projector = Projector(prices)
    for traces in read_traces(database, trace_ids):
        rows = Rows()
        for trace_id, spans in traces.items():
            try:
                settled = SettledTrace(projector.project_together(spans))
                rows.extend(settled.rows(with_unchanged))
            except Exception:
                # One trace must not hold up the rest for ever. Its spans are safe.
                _log.exception("Could not settle trace %s, so its rows may be missing", trace_id)
        write_rows(database, rows, current_generation(database))


def _write_totals(database: Database, trace_ids: list[str]) -> None:
    columns = ", ".join((*_INSTANCE_COLUMNS, *SUMMED, "type", "caller", "model", "deleted"))
    for some_ids in chunks(trace_ids, _TRACES_A_TOTAL):
        traces: dict[str, list[Row]] = defaultdict(list)
        for step in database.query(
            f"SELECT {columns}, finished, toString(version) AS version_text FROM steps FINAL "
            f"WHERE {IN_TRACES} AND type IN ('module', 'llm')",
            {"trace_ids": some_ids},
        ):
            traces[step["trace_id"]].append(step)
        database.insert("instances", [row for steps in traces.values() for row in _totalled(steps)])


def _totalled(steps: list[Row]) -> Iterator[Row]:
    # It grows with every arrival that can change a total, so the latest total wins.
    steps_read = sum(1 + step["finished"] for step in steps)
    shown = [step for step in steps if not step["deleted"]]
    totals = instance_totals(shown)
    for step in shown:
        if step["span_id"] in totals and step["status"] != "running":
            instance = {column: step[column] for column in _INSTANCE_COLUMNS}
            instance.update(version=step["version_text"], steps_read=steps_read)
            yield instance | totals[step["span_id"]]


def _with_doubled_steps(database: Database, trace_ids: list[str]) -> set[str]:
    """Traces in which a marker and its span disagree on the day, so neither replaced the other."""
    if not trace_ids:
        return set()
    doubled = database.query(
        f"SELECT trace_id FROM steps FINAL WHERE {IN_TRACES} AND NOT deleted "
        "GROUP BY trace_id, span_id HAVING count() > 1",
        {"trace_ids": trace_ids},
    )
    return {row["trace_id"] for row in doubled}


def _drop_spare_run_entries(database: Database, trace_ids: list[str]) -> None:
    """A run gets a stand-in in `runs` on each day that it has spans. Only its best entry stays."""
    if not trace_ids:
        return
    spare = database.query(
        """SELECT toString(day) AS day, trace_id, entry, generation, true AS deleted,
            toString(started_at) AS started_at,
            -- Above every stand-in of this generation, and below every root.
            toString(bitShiftLeft(toUInt256(2 * generation + 1), 128) - 1) AS rank
        FROM (
            SELECT day, trace_id, entry, generation, is_root, started_at, row_number() OVER (
                PARTITION BY trace_id, run_id ORDER BY generation DESC, is_root DESC, started_at
            ) AS place
            FROM runs FINAL WHERE trace_id IN {trace_ids:Array(String)} AND NOT deleted
        )
        WHERE place > 1 AND NOT is_root""",
        {"trace_ids": trace_ids},
    )
    database.insert("runs", spare)
