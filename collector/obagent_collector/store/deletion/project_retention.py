"""Deletes some projects' traces by their age. Days are shared, so it goes by lists of ids."""

from collections.abc import Collection
from datetime import datetime
from functools import partial

from obagent_collector.store.clickhouse.mutations import IDS_PER_STATEMENT, Mutations, sql_list
from obagent_collector.store.deletion.runs import RunDeletion, delete_unused_structures
from obagent_collector.store.progress import ProgressCallback, run_tasks


def delete_before(
    mutations: Mutations,
    run_deletion: RunDeletion,
    projects: Collection[str],
    cutoff: datetime,
    on_progress: ProgressCallback | None,
) -> int:
    """Of a trace that has other projects' runs too, only these projects' runs go."""
    cutoff_s, names = max(int(cutoff.timestamp()), 0), sql_list(projects)
    old = f"""
        SELECT trace_id FROM traces GROUP BY trace_id
        HAVING (max(last_end_ns) < {cutoff_s * 10**9} OR max(last_received_ms) < {cutoff_s * 1000})
    """
    runs = "SELECT trace_id FROM runs FINAL WHERE NOT deleted AND project"
    theirs, others = f"{runs} IN {names}", f"{runs} NOT IN {names}"
    # `traces` also lists the spans that name no project, so runs decide where there are any.
    alone = f"""{old} AND trace_id GLOBAL NOT IN ({others})
        AND (min(project IN {names}) OR trace_id GLOBAL IN ({theirs})) LIMIT {IDS_PER_STATEMENT}"""
    shared = mutations.query(
        f"SELECT trace_id, run_id FROM runs FINAL WHERE NOT deleted AND project IN {names} "
        f"AND trace_id GLOBAL IN ({old} AND trace_id GLOBAL IN ({others}))"
    )
    count = len({row["trace_id"] for row in shared})
    if shared:
        run_deletion.delete_runs(
            {(row["trace_id"], row["run_id"]) for row in shared}, None, projects
        )
    # The tables that list them go last, so another call finishes one that was interrupted.
    tables = sorted(
        (table.name for table in mutations.tables_of_traces()),
        key=lambda name: (name == "traces", name == "runs"),
    )
    while found := mutations.query(alone):
        count += len(found)
        condition = f"trace_id IN {sql_list(row['trace_id'] for row in found)}"
        tasks = [partial(mutations.delete, table, condition) for table in tables]
        run_tasks([*tasks, partial(delete_unused_structures, mutations)], on_progress)
    return count
