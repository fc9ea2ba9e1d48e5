"""Deletes runs and users.

A deletion is first stored as tombstones, and executed from those. So any server can finish one that
was interrupted, and spans that were written meanwhile are deleted too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Final

from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.store.chunking import chunks
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.clickhouse.mutations import IDS_PER_STATEMENT, Mutations, sql_list
from obagent_collector.store.deletion.tombstones import Stage, Tombstone, Tombstones
from obagent_collector.store.progress import ProgressCallback, Task, run_tasks
from obagent_collector.store.settling.loading import Loader
from obagent_collector.store.settling.scheduler import Scheduler
from obagent_collector.store.tables.derived import DERIVED_TABLES
from obagent_collector.store.tables.spans import IN_TRACES
from obagent_collector.store.tables.unsettled_traces import read_records
from obagent_semconv import attributes as oa

# By then every collector knows of a tombstone, and has written what it had read before.
CHECK_AFTER_S: Final = 60

# Spans that name the user and are in no run of theirs: a request with no AI in it, for one.
_TRACES_OF_USER: Final = """SELECT DISTINCT trace_id FROM spans WHERE arrayExists(
    name -> JSONExtractString(attributes, name) = {user_id:String}
        OR JSONExtractString(origin, 'resource', name) = {user_id:String},
    ['user.id', 'enduser.id']
)"""

# None for all of them.
Projects = Collection[str] | None


class RunDeletion:
    """It pauses settling briefly, but never while ClickHouse rewrites files."""

    def __init__(
        self,
        database: Database,
        prices: Prices,
        mutations: Mutations,
        tombstones: Tombstones,
        scheduler: Scheduler,
    ) -> None:
        self._database = database
        self._prices = prices
        self._mutations = mutations
        self._tombstones = tombstones
        self._scheduler = scheduler

    def delete_run(
        self, run_id: str, on_progress: ProgressCallback | None, projects: Projects
    ) -> int:
        self._check_free_space()
        with self._scheduler.settled():
            runs = self._runs_with("run_id", run_id.lower(), projects)
        # A trace that is set aside may have no run, and is then deleted by its trace id. Its
        # project is not known for sure, so that needs access to all projects.
        is_found = runs or projects is not None
        set_aside = [] if is_found else list(read_records(self._database, [run_id.lower()]))
        return self.delete_runs(runs, on_progress, projects, set_aside) + len(set_aside)

    def delete_user(
        self, user_id: str, on_progress: ProgressCallback | None, projects: Projects
    ) -> int:
        if not user_id:
            raise ValueError("The user id is empty, which would match every run without a user.")
        self._check_free_space()
        self._wait_for_settling()
        found = self._database.query(f"{_TRACES_OF_USER} AND {_in(projects)}", {"user_id": user_id})
        traces = {row["trace_id"] for row in found}
        runs = self._runs_with("user_id", user_id, projects)
        return self.delete_runs(runs, on_progress, projects, traces, user_id)

    def finish(self) -> None:
        """Finishes interrupted deletions, and deletes what other collectors have written since."""
        for due in chunks(self._tombstones.unchecked(CHECK_AFTER_S), IDS_PER_STATEMENT):
            is_unfinished = any(each.stage == Stage.REQUESTED for each in due)
            if is_unfinished or self._has_rows_left(due):
                self._execute(due, None)
            else:
                self._tombstones.advance(due, Stage.CHECKED)

    def _check_free_space(self) -> None:
        self._mutations.check_free_space(
            *(table.name for table in self._mutations.tables_of_traces())
        )

    def _wait_for_settling(self) -> None:
        with self._scheduler.settled():
            pass

    def _runs_with(self, column: str, value: str, projects: Projects) -> set[tuple[str, str]]:
        found = self._database.query(
            "SELECT DISTINCT trace_id, run_id FROM steps FINAL "
            f"WHERE {column} = {{value:String}} AND NOT deleted AND {_in(projects)}",
            {"value": value},
        )
        return {(row["trace_id"], row["run_id"]) for row in found}

    def delete_runs(
        self,
        runs: set[tuple[str, str]],
        on_progress: ProgressCallback | None,
        projects: Projects,
        more_traces: Collection[str] = (),
        user_id: str = "",
    ) -> int:
        to_delete: dict[str, set[str]] = defaultdict(
            set, {trace_id: set() for trace_id in more_traces}
        )
        for trace_id, run_id in runs:
            to_delete[trace_id].add(run_id)
        present = self._runs_by_trace(list(to_delete))
        allowed = present if projects is None else self._runs_by_trace(list(to_delete), projects)
        for trace_id, parents in allowed.items():
            _add_nested(to_delete[trace_id], parents)
        count = sum(len(to_delete[trace_id] & present[trace_id].keys()) for trace_id in present)
        shared = {
            trace_id for trace_id in present if present[trace_id].keys() - to_delete[trace_id]
        }
        tombstones = [Tombstone(trace_id) for trace_id in to_delete.keys() - shared]
        for trace_id in shared:
            if spans := dict(
                self._spans_of(trace_id, to_delete[trace_id], present[trace_id], user_id)
            ):
                # A run id that no span states is the trace's, which another run may now take.
                run_ids = frozenset(spans.values()) & to_delete[trace_id]
                tombstones.append(Tombstone(trace_id, run_ids, frozenset(spans)))
        self._execute(self._tombstones.add(tombstones), on_progress)
        return count

    def _runs_by_trace(
        self, trace_ids: list[str], projects: Projects = None
    ) -> dict[str, dict[str, str]]:
        """For each trace, its runs and the run that each is nested in."""
        runs: dict[str, dict[str, str]] = defaultdict(dict)
        sql = (
            "SELECT trace_id, run_id, max(parent_run_id) AS parent FROM current_steps "
            f"WHERE {IN_TRACES} AND {_in(projects)} GROUP BY trace_id, run_id"
        )
        for row in self._database.query_traces(sql, trace_ids):
            runs[row["trace_id"]][row["run_id"]] = row["parent"]
        return dict(runs)

    def _spans_of(
        self, trace_id: str, to_delete: Collection[str], runs: Collection[str], user_id: str
    ) -> Iterator[tuple[str, str]]:
        """The id and stated run of those in the runs to delete, and of the user's in no run."""
        trace = Loader(self._database, self._prices).load([trace_id])[trace_id]
        projected = trace.copies()
        stated = [dict(span.steps[0].row) if span.steps else {} for span in projected]
        settled = SettledTrace(projected)
        for span_id, read, row in zip(trace.span_ids, projected, stated, strict=True):
            run_id = settled.run_of(read)
            if run_id in to_delete or (row.get("user_id") == user_id and run_id not in runs):
                yield span_id, row.get("run_id", "")

    def _execute(
        self, tombstones: Sequence[Tombstone], on_progress: ProgressCallback | None
    ) -> None:
        if not tombstones:
            return
        delete = self._mutations.delete
        tables = [table.name for table in self._mutations.tables_of_traces()]
        tasks: list[Task] = []
        for some in chunks(tombstones, IDS_PER_STATEMENT):
            every = f"trace_id IN {sql_list(each.trace_id for each in some)}"
            shared = [each.trace_id for each in some if not each.is_whole]
            tasks += [
                partial(delete, "spans", _covered(some, "spans")),
                # Settling writes what it read a moment ago, which would undo the rest.
                self._wait_for_settling,
                # Rows made from fewer spans have lower versions, so a shared trace's all go.
                *(
                    partial(
                        delete, table, every if table in DERIVED_TABLES else _covered(some, table)
                    )
                    for table in tables
                    if table != "spans"
                ),
                partial(self._rebuild, shared),
            ]
        run_tasks([*tasks, partial(delete_unused_structures, self._mutations)], on_progress)
        self._tombstones.advance(tombstones, Stage.EXECUTED)

    def _rebuild(self, trace_ids: list[str]) -> None:
        for some_ids in chunks(trace_ids):
            with self._scheduler.settled():
                self._scheduler.rebuild(some_ids)

    def _has_rows_left(self, tombstones: Sequence[Tombstone]) -> bool:
        return any(
            self._mutations.has_rows(table.name, _covered(tombstones, table.name))
            for table in self._mutations.tables_of_traces()
        )


def delete_unused_structures(mutations: Mutations) -> None:
    """A structure is shared between runs, and goes with the last of them that carried it."""
    unused = mutations.query(
        "SELECT DISTINCT structure_id FROM structures "
        "WHERE structure_id GLOBAL NOT IN (SELECT DISTINCT toString(structure_id) FROM steps)"
    )
    for ids in chunks([row["structure_id"] for row in unused], IDS_PER_STATEMENT):
        mutations.delete("structures", f"structure_id IN {sql_list(ids)}")


def _in(projects: Projects) -> str:
    if projects is None:
        return "true"
    # In hex, since braces in a name would pass for a parameter.
    return f"lower(hex(project)) IN {sql_list(name.encode().hex() for name in projects)}"


def _covered(tombstones: Sequence[Tombstone], table: str) -> str:
    """A condition for the rows that must go. In a shared trace they are known by their span."""
    whole = f"trace_id IN {sql_list(each.trace_id for each in tombstones if each.is_whole)}"
    shared = [each for each in tombstones if not each.is_whole]
    if not shared or table not in ("spans", "steps"):
        return whole
    spans = sql_list(each.trace_id + one for each in shared for one in each.span_ids)
    parts = f"concat(trace_id, span_id) IN {spans}"
    if table == "spans":
        runs = sql_list(each.trace_id + one for each in shared for one in each.run_ids)
        stated = f"lower(JSONExtractString(attributes, '{oa.RUN_ID}'))"
        parts += f" OR concat(trace_id, {stated}) IN {runs}"
    return f"{whole} OR trace_id IN {sql_list(each.trace_id for each in shared)} AND ({parts})"


def _add_nested(run_ids: set[str], parents: dict[str, str]) -> None:
    nested = defaultdict(list)
    for run_id, parent in parents.items():
        nested[parent].append(run_id)
    pending = list(run_ids)
    for run_id in pending:
        pending += [child for child in nested[run_id] if child not in run_ids]
        run_ids.update(nested[run_id])
