"""Deletes traces by their age. Whole days go as partitions, with no file rewritten."""

import uuid
from datetime import UTC, datetime
from functools import partial
from typing import Final

from obagent_collector.store.chunking import chunks
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.clickhouse.mutations import IDS_PER_STATEMENT, Mutations, sql_list
from obagent_collector.store.deletion.runs import delete_unused_structures
from obagent_collector.store.progress import ProgressCallback, Task, run_tasks

_COPY_PREFIX: Final = "retention_copy_"


def delete_before(
    database: Database, mutations: Mutations, cutoff: datetime, on_progress: ProgressCallback | None
) -> int:
    """Goes by time, not by a list of ids, since there can be millions.

    `traces` goes last, so another call finishes one that was interrupted.
    """
    cutoff_s = max(int(cutoff.timestamp()), 0)
    cutoff_ns = cutoff_s * 10**9
    moment = f"fromUnixTimestamp64Nano(toInt64({cutoff_ns}), 'UTC')"
    traces = f"""SELECT trace_id,
        min(first_start) < {moment} AS began_before,
        max(last_end_ns) < {cutoff_ns} AS ended_before,
        ended_before OR max(last_received_ms) < {cutoff_s * 1000} AS is_over
    FROM traces GROUP BY trace_id"""
    count = int(database.query(f"SELECT countIf(is_over) AS n FROM ({traces})")[0]["n"])
    if not count:
        return 0
    mutations.check_free_space()
    spanning = database.query(
        f"SELECT trace_id, is_over FROM ({traces}) "
        "WHERE NOT ended_before AND (is_over OR began_before)"
    )
    kept_ids = sql_list(row["trace_id"] for row in spanning if not row["is_over"])
    # A clock that runs ahead does not keep a trace for ever.
    dated_ahead = [row["trace_id"] for row in spanning if row["is_over"]]
    is_old = {
        "started_at": f"started_at < {moment}",
        "first_start": f"first_start < {moment}",
        "created_ns": f"created_ns < {cutoff_ns}",
        "noted_ns": f"noted_ns < {cutoff_ns}",
    }
    tables = sorted(mutations.tables_of_traces(), key=lambda table: table.name == "traces")
    first_kept = datetime.fromtimestamp(cutoff_s, UTC).date().isoformat()
    tasks: list[Task] = []
    for table in tables:
        if table.name.startswith(_COPY_PREFIX):
            tasks.append(partial(_drop_copy, database, table.name))
        elif table.is_by_day:
            tasks.append(partial(_drop_days, database, mutations, table.name, first_kept, kept_ids))
    for table in tables:
        if table.name == "traces":
            tasks.append(partial(delete_unused_structures, mutations))
        if table.name.startswith(_COPY_PREFIX):
            continue
        to_delete = dated_ahead
        conditions = [
            f"{is_old[column]} AND trace_id NOT IN {kept_ids}"
            for column in table.columns & is_old.keys()
        ]
        if not conditions:
            # A small table whose rows have no time of their own.
            over = f"SELECT trace_id FROM ({traces}) WHERE is_over"
            sql = f"SELECT DISTINCT trace_id FROM {table.name} WHERE trace_id GLOBAL IN ({over})"
            to_delete = [row["trace_id"] for row in database.query(sql)]
        by_id = [f"trace_id IN {sql_list(ids)}" for ids in chunks(to_delete, IDS_PER_STATEMENT)]
        tasks += [partial(mutations.delete, table.name, each) for each in by_id + conditions]
    run_tasks(tasks, on_progress)
    return count


def _drop_days(
    database: Database, mutations: Mutations, table: str, first_kept: str, kept_ids: str
) -> None:
    """The day 1970-01-01 stands for every absurd time, future ones too, so it goes row by row."""
    days = mutations.query(
        f"SELECT day, countIf(trace_id IN {kept_ids}) AS kept FROM {table} "
        f"WHERE day > '1970-01-01' AND day < '{first_kept}' "
        "GROUP BY day HAVING kept < count() ORDER BY kept, day"
    )
    for found in days:
        if not found["kept"]:
            mutations.alter(table, f"DROP PARTITION '{found['day']}'")
        elif not database.cluster:
            # Traces that are kept have a few rows here. Those alone are copied, and swapped in.
            copy = f"{_COPY_PREFIX}{uuid.uuid4().hex}"
            try:
                mutations.run(f"CREATE TABLE {copy} AS {table}")
                mutations.run(
                    f"INSERT INTO {copy} SELECT * FROM {table} "
                    f"WHERE day = '{found['day']}' AND trace_id IN {kept_ids}"
                )
                mutations.alter(table, f"REPLACE PARTITION '{found['day']}' FROM {copy}")
            finally:
                _drop_copy(database, copy)


def _drop_copy(database: Database, name: str) -> None:
    """If another collector is using it, that one fails before its swap, and tries again."""
    database.command(f"DROP TABLE IF EXISTS {name} SYNC")
