"""Derives every row from `spans` again, beside the old rows and under a higher generation."""

from collections.abc import Iterator
from typing import Final

from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.clickhouse.mutations import Mutations
from obagent_collector.store.progress import Progress
from obagent_collector.store.settling.scheduler import Scheduler
from obagent_collector.store.tables.derived import DERIVED_TABLES
from obagent_collector.store.tables.traces import index_traces

_TRACES_PER_STEP: Final = 500


def reproject(database: Database, mutations: Mutations, scheduler: Scheduler) -> Iterator[Progress]:
    """Progress is in traces. The total can grow while spans keep arriving."""
    generation, cursor = _begin_or_resume(database)
    if not cursor:
        # A power cut can lose entries of `traces`, through which all else is found.
        for row in database.query("SELECT DISTINCT day FROM spans"):
            index_traces(database, f"day = '{row['day']}'")
    counts = database.query(
        "SELECT uniqExactIf(trace_id, trace_id <= {cursor:String}) AS done, "
        "uniqExact(trace_id) AS total FROM traces",
        {"cursor": cursor},
    )[0]
    done, total = counts["done"], counts["total"]
    yield Progress(done, total)
    while found := database.query(
        "SELECT DISTINCT trace_id FROM traces WHERE trace_id > {cursor:String} "
        f"ORDER BY trace_id LIMIT {_TRACES_PER_STEP}",
        {"cursor": cursor},
    ):
        trace_ids = [row["trace_id"] for row in found]
        scheduler.rebuild(trace_ids)
        cursor, done = trace_ids[-1], done + len(trace_ids)
        database.insert("rebuilds", [{"generation": generation, "last_trace_id": cursor}])
        yield Progress(done, max(done, total))
    # What is still of an older generation is a row that the current projection no longer makes.
    for table in DERIVED_TABLES:
        mutations.delete(table, f"generation < {generation}")
    database.insert("rebuilds", [{"generation": generation, "done": True}])


def _begin_or_resume(database: Database) -> tuple[int, str]:
    latest = database.query(
        "SELECT generation, max(last_trace_id) AS cursor, max(done) AS is_done FROM rebuilds "
        "GROUP BY generation ORDER BY generation DESC LIMIT 1"
    )
    if latest and not latest[0]["is_done"]:
        return latest[0]["generation"], latest[0]["cursor"]
    generation = latest[0]["generation"] + 1 if latest else 1
    database.insert("rebuilds", [{"generation": generation}])
    return generation, ""
