"""Deletes for good: every table's files are rewritten without the rows, not just masked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Final

from clickhouse_connect.driver.binding import format_query_value

from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_collector.store.cluster import on_cluster
from obagent_collector.store.database import Database
from obagent_collector.store.progress import Progress, Watcher
from obagent_collector.store.settler import rebuild_traces
from obagent_collector.store.span_table import IN_TRACES, chunks, read_traces
from obagent_collector.store.writing import announce

# `steps` goes last: runs are looked up there, so a deletion that was cut short can be repeated.
DERIVED_TABLES: Final = ("annotations", "instances", "runs", "steps")
# As many as fit the 256 KiB of one statement.
_IDS_A_STATEMENT: Final = 3000

# Spans that name the user and are in no run of theirs: a request with no AI in it, for one.
_TRACES_OF_USER: Final = """SELECT DISTINCT trace_id FROM spans WHERE arrayExists(
    name -> JSONExtractString(attributes, name) = {user_id:String}
        OR JSONExtractString(origin, 'resource', name) = {user_id:String},
    ['user.id', 'enduser.id']
)"""


_Task = Callable[[], None]


class Removal:
    """`watcher` hears of each task that is done. Most are the rewriting of one table."""

    def __init__(self, database: Database, prices: Prices, watcher: Watcher | None = None) -> None:
        self._database = database
        self._prices = prices
        self._watcher = watcher or (lambda _: None)

    def delete_run(self, run_id: str) -> int:
        return self._delete_runs(self._runs_with("run_id", run_id.lower()))

    def delete_user(self, user_id: str) -> int:
        if not user_id:
            raise ValueError("The user id is empty, which would match every run without a user.")
        naming = self._database.query(_TRACES_OF_USER, {"user_id": user_id})
        traces = {row["trace_id"] for row in naming}
        return self._delete_runs(self._runs_with("user_id", user_id), traces, user_id)

    def delete_before(self, cutoff: datetime) -> int:
        """Goes by time, not by a list of ids, since there can be millions."""
        cutoff_ns = max(int(cutoff.timestamp()), 0) * 10**9
        moment = f"fromUnixTimestamp64Nano(toInt64({cutoff_ns}), 'UTC')"
        traces = f"""SELECT trace_id,
            min(first_start) < {moment} AS began_before,
            max(last_end_ns) < {cutoff_ns} AS ended_before,
            ended_before OR max(last_received_ms) < {cutoff_ns // 10**6} AS is_over
        FROM traces GROUP BY trace_id"""
        count = int(self._database.query(f"SELECT countIf(is_over) AS n FROM ({traces})")[0]["n"])
        if not count:
            return 0
        astride = self._database.query(
            f"SELECT trace_id, is_over FROM ({traces}) "
            "WHERE NOT ended_before AND (is_over OR began_before)"
        )
        spared = _sql_list(row["trace_id"] for row in astride if not row["is_over"])
        old_rows = {
            "spans": f"started_at < {moment}",
            "annotations": f"created_ns < {cutoff_ns}",
            **dict.fromkeys(("instances", "runs", "steps"), f"started_at < {moment}"),
            "traces": f"first_start < {moment}",
        }
        self._carry_out(
            *(
                partial(self.mutate, table, f"DELETE WHERE {is_old} AND trace_id NOT IN {spared}")
                for table, is_old in old_rows.items()
            ),
            # A clock that runs ahead does not keep a trace for ever.
            *self._deleting_traces([row["trace_id"] for row in astride if row["is_over"]]),
            self._delete_unused_structures,
        )
        return count

    def _carry_out(self, *tasks: _Task) -> None:
        for done, task in enumerate(tasks, 1):
            task()
            self._watcher(Progress(done, len(tasks)))

    def _delete_unused_structures(self) -> None:
        """A structure is shared between runs, and goes with the last of them that carried it."""
        unused = self._database.query(
            "SELECT DISTINCT structure_id FROM structures "
            "WHERE structure_id GLOBAL NOT IN (SELECT DISTINCT toString(structure_id) FROM steps)"
        )
        for ids in chunks([row["structure_id"] for row in unused], _IDS_A_STATEMENT):
            self.mutate("structures", f"DELETE WHERE structure_id IN {_sql_list(ids)}")

    def mutate(self, table: str, change: str) -> None:
        """Returns when every replica has rewritten its parts."""
        statement = f"ALTER TABLE `{self._database.name}`.{table} {change}"
        cluster = self._database.cluster
        for sql in on_cluster(statement, cluster) if cluster else [statement]:
            self._database.command(sql, {"mutations_sync": 2, "max_query_size": 64 * 2**20})

    def _runs_with(self, column: str, value: str) -> set[tuple[str, str]]:
        found = self._database.query(
            "SELECT DISTINCT trace_id, run_id FROM steps FINAL "
            f"WHERE {column} = {{value:String}} AND NOT deleted",
            {"value": value},
        )
        return {(row["trace_id"], row["run_id"]) for row in found}

    def _delete_runs(
        self, runs: set[tuple[str, str]], more_traces: Collection[str] = (), user_id: str = ""
    ) -> int:
        doomed: dict[str, set[str]] = defaultdict(
            set, {trace_id: set() for trace_id in more_traces}
        )
        for trace_id, run_id in runs:
            doomed[trace_id].add(run_id)
        present = self._runs_by_trace(list(doomed))
        for trace_id, parents in present.items():
            _add_nested(doomed[trace_id], parents)
        count = sum(len(doomed[trace_id] & present[trace_id].keys()) for trace_id in present)
        shared = {trace_id for trace_id in present if present[trace_id].keys() - doomed[trace_id]}
        self._carry_out(
            *self._deleting_traces(sorted(doomed.keys() - shared)),
            *(
                partial(self._delete_within, each, doomed[each], set(present[each]), user_id)
                for each in shared
            ),
            self._delete_unused_structures,
        )
        return count

    def _runs_by_trace(self, trace_ids: list[str]) -> dict[str, dict[str, str]]:
        """For each trace, its runs and the run that each is nested in."""
        runs: dict[str, dict[str, str]] = defaultdict(dict)
        for some_ids in chunks(trace_ids):
            for row in self._database.query(
                "SELECT trace_id, run_id, max(parent_run_id) AS parent FROM steps FINAL "
                f"WHERE {IN_TRACES} AND NOT deleted GROUP BY trace_id, run_id",
                {"trace_ids": some_ids},
            ):
                runs[row["trace_id"]][row["run_id"]] = row["parent"]
        return dict(runs)

    def _deleting_traces(self, trace_ids: list[str]) -> Iterator[_Task]:
        for some_ids in chunks(trace_ids, _IDS_A_STATEMENT):
            ids = _sql_list(some_ids)
            yield partial(
                self.mutate,
                "arrivals",
                f"UPDATE trace_ids = arrayFilter(id -> NOT has({ids}, id), trace_ids), "
                f"heard = arrayFilter(id -> NOT has({ids}, left(id, 32)), heard) WHERE true",
            )
            for table in ("spans", "traces", *DERIVED_TABLES):
                yield partial(self.mutate, table, f"DELETE WHERE trace_id IN {ids}")

    def _delete_within(self, trace_id: str, doomed: set[str], runs: set[str], user_id: str) -> None:
        """Deletes some runs' spans from a trace, and builds the rows of the other runs anew."""
        projector = Projector(self._prices)
        span_ids = []
        for traces in read_traces(self._database, [trace_id]):
            projected = [projector.project(span) for span in traces[trace_id]]
            stated_users = [span.steps and span.steps[0].row.get("user_id") for span in projected]
            settled = SettledTrace(projected)
            for span, read, user in zip(traces[trace_id], projected, stated_users, strict=True):
                run_id = settled.run_of(read)
                if run_id in doomed or (user_id and user == user_id and run_id not in runs):
                    span_ids.append(span.span_id)
        here = f"trace_id = {format_query_value(trace_id)}"
        for some_ids in chunks(span_ids, _IDS_A_STATEMENT):
            self.mutate("spans", f"DELETE WHERE {here} AND span_id IN {_sql_list(some_ids)}")
        # Rows made from fewer spans have lower versions, so the old ones must go first. Should we
        # stop half way, the next settling brings the other runs back.
        announce(self._database, trace_ids=[trace_id], rebuild=True)
        for table in DERIVED_TABLES:
            self.mutate(table, f"DELETE WHERE {here}")
        rebuild_traces(self._database, self._prices, [trace_id])


def _add_nested(run_ids: set[str], parents: dict[str, str]) -> None:
    nested = defaultdict(list)
    for run_id, parent in parents.items():
        nested[parent].append(run_id)
    pending = list(run_ids)
    for run_id in pending:
        pending += [child for child in nested[run_id] if child not in run_ids]
        run_ids.update(nested[run_id])


def _sql_list(ids: Iterable[str]) -> str:
    """Written into the statement, since a mutation is stored and cannot hold parameters."""
    return str(format_query_value(list(ids)))
