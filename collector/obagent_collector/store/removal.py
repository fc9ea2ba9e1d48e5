"""Deletes runs and users.

A deletion is first written down as tombstones, and carried out from those. So one that is cut short
is finished later by any server, and what slipped in meanwhile is deleted too.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Final

from obagent_collector.prices import Prices
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from obagent_collector.spans import Span
from obagent_collector.store.database import Database
from obagent_collector.store.mutations import Mutations, sql_list
from obagent_collector.store.progress import Task, Watcher, carry_out
from obagent_collector.store.settler import rebuild_traces
from obagent_collector.store.span_table import IN_TRACES, chunks, read_traces
from obagent_collector.store.tombstones import Stage, Tombstone, Tombstones, stated_run
from obagent_semconv import attributes as oa

DERIVED_TABLES: Final = ("annotations", "instances", "runs", "steps")
IDS_A_STATEMENT: Final = 50_000
# By then every collector knows of a tombstone, and has written what it had read before.
CHECK_AFTER_S: Final = 60

# Spans that name the user and are in no run of theirs: a request with no AI in it, for one.
_TRACES_OF_USER: Final = """SELECT DISTINCT trace_id FROM spans WHERE arrayExists(
    name -> JSONExtractString(attributes, name) = {user_id:String}
        OR JSONExtractString(origin, 'resource', name) = {user_id:String},
    ['user.id', 'enduser.id']
)"""


class Removal:
    """`settled` is entered to keep settling out, with every row that is due written.

    It is never held while ClickHouse rewrites files.
    """

    def __init__(
        self,
        database: Database,
        prices: Prices,
        mutations: Mutations,
        tombstones: Tombstones,
        settled: Callable[[], AbstractContextManager[Any]],
    ) -> None:
        self._database = database
        self._prices = prices
        self._mutations = mutations
        self._tombstones = tombstones
        self._settled = settled

    def delete_run(self, run_id: str, watcher: Watcher | None) -> int:
        self._check_room()
        with self._settled():
            runs = self._runs_with("run_id", run_id.lower())
        return self._delete_runs(runs, watcher)

    def delete_user(self, user_id: str, watcher: Watcher | None) -> int:
        if not user_id:
            raise ValueError("The user id is empty, which would match every run without a user.")
        self._check_room()
        self._let_settle()
        naming = self._database.query(_TRACES_OF_USER, {"user_id": user_id})
        traces = {row["trace_id"] for row in naming}
        return self._delete_runs(self._runs_with("user_id", user_id), watcher, traces, user_id)

    def finish(self) -> None:
        """Carries out what was cut short, or what another collector has written again since."""
        for due in chunks(self._tombstones.unchecked(CHECK_AFTER_S), IDS_A_STATEMENT):
            is_cut_short = any(each.stage == Stage.ASKED for each in due)
            if is_cut_short or self._has_remains(due):
                self._carry_out(due, None)
            else:
                self._tombstones.advance(due, Stage.CHECKED)

    def _check_room(self) -> None:
        self._mutations.check_room(*(table.name for table in self._mutations.tables_of_traces()))

    def _let_settle(self) -> None:
        with self._settled():
            pass

    def _runs_with(self, column: str, value: str) -> set[tuple[str, str]]:
        found = self._database.query(
            "SELECT DISTINCT trace_id, run_id FROM steps FINAL "
            f"WHERE {column} = {{value:String}} AND NOT deleted",
            {"value": value},
        )
        return {(row["trace_id"], row["run_id"]) for row in found}

    def _delete_runs(
        self,
        runs: set[tuple[str, str]],
        watcher: Watcher | None,
        more_traces: Collection[str] = (),
        user_id: str = "",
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
        tombstones = [Tombstone(trace_id) for trace_id in doomed.keys() - shared]
        for trace_id in shared:
            if spans := list(
                self._spans_of(trace_id, doomed[trace_id], present[trace_id], user_id)
            ):
                # An id that no span states came from the trace, and may now pass to another run.
                run_ids = frozenset(map(stated_run, spans)) & doomed[trace_id]
                tombstones.append(Tombstone(trace_id, run_ids, frozenset(s.span_id for s in spans)))
        self._carry_out(self._tombstones.add(tombstones), watcher)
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

    def _spans_of(
        self, trace_id: str, doomed: Collection[str], runs: Collection[str], user_id: str
    ) -> Iterator[Span]:
        """Those in the doomed runs, and the user's that are in no run."""
        projector = Projector(self._prices)
        for traces in read_traces(self._database, [trace_id]):
            projected = projector.project_together(traces[trace_id])
            stated_users = [span.steps and span.steps[0].row.get("user_id") for span in projected]
            settled = SettledTrace(projected)
            for span, read, user in zip(traces[trace_id], projected, stated_users, strict=True):
                run_id = settled.run_of(read)
                if run_id in doomed or (user_id and user == user_id and run_id not in runs):
                    yield span

    def _carry_out(self, tombstones: Sequence[Tombstone], watcher: Watcher | None) -> None:
        if not tombstones:
            return
        delete = self._mutations.delete
        tables = [table.name for table in self._mutations.tables_of_traces()]
        tasks: list[Task] = []
        for some in chunks(tombstones, IDS_A_STATEMENT):
            every = f"trace_id IN {sql_list(each.trace_id for each in some)}"
            shared = [each.trace_id for each in some if not each.is_whole]
            tasks += [
                partial(delete, "spans", _covered(some, "spans")),
                # Settling writes what it read a moment ago, which would undo the rest.
                self._let_settle,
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
        carry_out([*tasks, partial(delete_unused_structures, self._mutations)], watcher)
        self._tombstones.advance(tombstones, Stage.CARRIED_OUT)

    def _rebuild(self, trace_ids: list[str]) -> None:
        for some_ids in chunks(trace_ids):
            with self._settled():
                rebuild_traces(self._database, self._prices, some_ids)

    def _has_remains(self, tombstones: Sequence[Tombstone]) -> bool:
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
    for ids in chunks([row["structure_id"] for row in unused], IDS_A_STATEMENT):
        mutations.delete("structures", f"structure_id IN {sql_list(ids)}")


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
