"""The work that follows a write: settling the traces that need it, and instances' totals."""

import logging
from collections import defaultdict
from collections.abc import Sequence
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

# As `steps_to_instances` copies them.
_INSTANCE_COLUMNS: Final = (
    *("stated_key", "trace_id", "span_id", "run_id", "start_ns", "end_ns", "module_key"),
    *("fingerprint", "structure_id", "variant", "kind", "name", "declared", "status", "ok"),
    *("slots_hash", "task_id", "project", "agent", "environment", "release", "trial_id"),
    "generation",
)


def settle_arrivals(database: Database, prices: Prices) -> int:
    """Arrivals are marked done last, so after a crash they are simply settled again."""
    waiting = database.query(
        "SELECT received_ms, write_id, trace_ids, heard FROM arrivals FINAL WHERE NOT done "
        f"ORDER BY received_ms LIMIT {_MAX_WRITES_A_PASS}"
    )
    trace_ids: set[str] = set()
    done: list[Row] = []
    for arrival in waiting:
        if len(trace_ids) >= _MAX_TRACES_A_PASS:
            break
        trace_ids.update(arrival.pop("trace_ids"))
        done.append(arrival | {"done": True})
    for some_ids in chunks(sorted(trace_ids)):
        traces = database.query(
            "SELECT trace_id, max(needs_settling) AS is_loose, max(has_usage) AS has_usage, "
            "uniqExactArray(days) AS day_count FROM traces "
            "WHERE trace_id IN {trace_ids:Array(String)} GROUP BY trace_id",
            {"trace_ids": some_ids},
        )
        loose = {trace["trace_id"] for trace in traces if trace["is_loose"]}
        loose |= _split_by_midnight(database, [t["trace_id"] for t in traces if t["day_count"] > 1])
        settle_traces(database, prices, sorted(loose))
        write_totals(database, [trace["trace_id"] for trace in traces if trace["has_usage"]])
    database.insert("arrivals", done)
    return len(done)


def settle_traces(
    database: Database, prices: Prices, trace_ids: Sequence[str], with_unchanged: bool = False
) -> None:
    projector = Projector(prices)
    for traces in read_traces(database, trace_ids):
        rows = Rows()
        for trace_id, spans in traces.items():
            try:
                settled = SettledTrace([projector.project(span) for span in spans])
                rows.extend(settled.rows(with_unchanged))
            except Exception:
                # One trace must not hold up the rest for ever. Its spans are safe.
                _log.exception("Could not settle trace %s, so its rows may be missing", trace_id)
        write_rows(database, rows, current_generation(database))


def write_totals(database: Database, trace_ids: Sequence[str]) -> None:
    if not trace_ids:
        return
    columns = ", ".join((*_INSTANCE_COLUMNS, *SUMMED, "type", "caller", "model", "deleted"))
    traces: dict[str, list[Row]] = defaultdict(list)
    for step in database.query(
        f"SELECT {columns}, finished, toString(version) AS version_text FROM steps FINAL "
        f"WHERE {IN_TRACES} AND type IN ('module', 'llm')",
        {"trace_ids": list(trace_ids)},
    ):
        traces[step["trace_id"]].append(step)
    instances = []
    for steps in traces.values():
        # It grows with every arrival that can change a total, so the latest total wins.
        steps_read = sum(1 + step["finished"] for step in steps)
        shown = [step for step in steps if not step["deleted"]]
        totals = instance_totals(shown)
        for step in shown:
            if step["type"] == "module" and step["status"] != "running":
                instance = {column: step[column] for column in _INSTANCE_COLUMNS}
                instance.update(version=step["version_text"], steps_read=steps_read)
                instances.append(instance | totals.get(step["span_id"], {}))
    database.insert("instances", instances)


def _split_by_midnight(database: Database, trace_ids: list[str]) -> set[str]:
    """Traces in which a marker and its span disagree on the day, so neither replaced the other."""
    if not trace_ids:
        return set()
    doubled = database.query(
        f"SELECT trace_id FROM steps FINAL WHERE {IN_TRACES} AND NOT deleted "
        "GROUP BY trace_id, span_id HAVING count() > 1",
        {"trace_ids": trace_ids},
    )
    return {row["trace_id"] for row in doubled}
