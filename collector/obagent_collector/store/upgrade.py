"""Brings a store of format 1 to format 2, by copying it into the new tables a slice at a time.

The old tables are renamed first and dropped last, and every step can be repeated. So an upgrade
that is killed goes on from its last slice at the next start.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

from obagent_collector.log import logger
from obagent_collector.prices import Prices
from obagent_collector.store.chunking import MAX_IDS
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.errors import QueryError, StoreError
from obagent_collector.store.progress import Progress, ProgressCallback
from obagent_collector.store.settling.queue import PendingTrace
from obagent_collector.store.settling.trace_stats import read_trace_stats
from obagent_collector.store.settling.worker import Worker, WorkItem
from obagent_collector.store.tables.derived import current_generation
from obagent_collector.store.tables.steps import FIRST_DAY, LAST_DAY
from obagent_collector.store.tables.traces import index_traces

# Format 2 has no such table, and it is the last to be dropped.
FORMAT_1_TABLE: Final = "arrivals"
PROGRESS_TABLE: Final = "upgrade_progress"
_REPLACED: Final = ("spans", "traces", "steps", "runs", "instances", "structures", "annotations")
_OLD_VIEWS: Final = ("spans_to_traces", "steps_to_runs", "steps_to_instances", "runs_of")
_SPANS_PER_SLICE: Final = 50_000
# The copy, and space to merge it.
_FREE_SPACE_FACTOR: Final = 1.5
_MIN_FREE_BYTES: Final = 16 * 2**20
_COPYING: Final = {
    "max_threads": 2,
    "min_insert_block_size_bytes": 64 * 2**20,
    "output_format_json_quote_64bit_integers": 0,
    "prefer_column_name_to_alias": 1,
    "join_use_nulls": 0,
    # A shard would look for the other tables in its own default database.
    "parallel_distributed_insert_select": 0,
}
_TABLE_EXISTS: Final = 57
_HEARTBEAT_S: Final = 3
_ABANDONED_S: Final = 20

_CREATE_PROGRESS_TABLE: Final = """CREATE TABLE IF NOT EXISTS obagent.upgrade_progress
(stage String, reached String) ENGINE = MergeTree ORDER BY stage"""
_PARTITION: Final = (
    f"if(toDate(started_at) BETWEEN '{FIRST_DAY}' AND '{LAST_DAY}', toDate(started_at), toDate(0))"
)
_PROJECT: Final = """arrayFirst(name -> name != '', [
    JSONExtractString(attributes, 'obagent.project'),
    JSONExtractString(toString(origin), 'resource', 'obagent.project'),
    'default'
])"""
# Columns that format 2 does without, or holds in `version`.
_DROPPED: Final = frozenset({"is_placed", "run_has_root", "spans_read", "revision", "digest"})


class Slice(NamedTuple):
    """From one (day, beginning of a trace id) up to and including another."""

    first: tuple[str, str]
    last: tuple[str, str]
    rows: int

    @property
    def condition(self) -> str:
        (first_day, first_id), (last_day, last_id) = self.first, self.last
        day = "toDate(started_at)"
        return (
            f"({day} > '{first_day}' OR {day} = '{first_day}' AND trace_id >= '{first_id}') AND "
            f"({day} < '{last_day}' OR {day} = '{last_day}' AND trace_id < '{last_id}g')"
        )


class Upgrade:
    """`run` takes a statement on `obagent.TABLE`, and `tables` names those that exist."""

    def __init__(
        self,
        database: Database,
        prices: Prices,
        run: Callable[[str], None],
        tables: Callable[[], set[str]],
        on_progress: ProgressCallback,
    ) -> None:
        self._database = database
        self._prices = prices
        self._run = run
        self._tables = tables
        self._on_progress = on_progress
        self._done = self._total = 0

    def execute(self, begin: Callable[[], None], create: Callable[[], None]) -> None:
        """`begin` locks older releases out, and `create` makes the new tables and views."""
        if PROGRESS_TABLE not in self._tables():
            self._check_free_space()
        with self._locked():
            if FORMAT_1_TABLE not in self._tables():
                return
            begin()
            self._run(_CREATE_PROGRESS_TABLE)
            if not self._position("renamed"):
                self._rename()
            create()
            if not self._position("copied"):
                self._copy()
            for table in (*(f"format_1_{table}" for table in _REPLACED), FORMAT_1_TABLE):
                self._run(f"DROP TABLE IF EXISTS obagent.{table} SYNC")

    def _check_free_space(self) -> None:
        """On a cluster, it is the node at the store's URL that is asked."""
        [disk] = self._database.query(
            "SELECT sum(bytes_on_disk) AS used, "
            "(SELECT max(unreserved_space) FROM system.disks) AS free "
            "FROM system.parts WHERE active AND database = {database:String}",
            {"database": self._database.name},
        )
        needed = int(disk["used"] * _FREE_SPACE_FACTOR) + _MIN_FREE_BYTES
        if disk["free"] < needed:
            raise StoreError(
                f"The store must be upgraded to format 2, which needs {needed / 2**20:,.0f} MiB of "
                f"free disk while it lasts, and there are {disk['free'] / 2**20:,.0f} MiB. Nothing "
                "was changed, and the release that wrote the store still opens it. Make room, and "
                "start again."
            )

    def _rename(self) -> None:
        for view in _OLD_VIEWS:
            self._run(f"DROP VIEW IF EXISTS obagent.{view}")
        tables = self._tables()
        for table in _REPLACED:
            if f"format_1_{table}" not in tables:
                self._run(f"RENAME TABLE IF EXISTS obagent.{table} TO obagent.format_1_{table}")
        self._record("renamed")

    def _copy(self) -> None:
        slices = {table: self._slices(f"format_1_{table}") for table in ("spans", "steps")}
        span_count = sum(each.rows for each in slices["spans"])
        # Progress is counted in rows: those of both tables, and the spans again for the summaries.
        self._total = 2 * span_count + sum(each.rows for each in slices["steps"])
        for table, copy in (("spans", self._copy_spans), ("steps", self._copy_steps)):
            reached = self._position(table)
            for each in slices[table]:
                if "".join(each.last) > reached:
                    copy(each.condition)
                    self._record(table, "".join(each.last))
                self._count(each.rows)
        self._summarise()
        self._copy_rest()
        self._record("copied")
        self._count(self._total)

    def _slices(self, table: str) -> list[Slice]:
        slices: list[Slice] = []
        for cell in self._database.query(
            "SELECT toString(toDate(started_at)) AS day, left(trace_id, 3) AS id, count() AS rows "
            f"FROM {table} GROUP BY day, id ORDER BY day, id"
        ):
            place = cell["day"], cell["id"]
            if slices and slices[-1].rows < _SPANS_PER_SLICE:
                slices[-1] = Slice(slices[-1].first, place, slices[-1].rows + cell["rows"])
            else:
                slices.append(Slice(place, place, cell["rows"]))
        return slices

    def _copy_spans(self, where: str) -> None:
        """Traces that were not yet settled are marked as a dead collector's, to be recovered."""
        waiting = f"SELECT arrayJoin(trace_ids) FROM {FORMAT_1_TABLE} FINAL WHERE NOT done"
        self._insert(
            "spans",
            {"project": _PROJECT, "day": _PARTITION, "write_id": f"trace_id GLOBAL IN ({waiting})"},
            f"format_1_spans WHERE {where}",
        )
        index_traces(self._database, where)

    def _copy_steps(self, where: str) -> None:
        new = self._columns("steps")
        pairs = [
            f"if({_is_set(name, kind)}, concat('\"{name}\":', toJSONString({name})), '')"
            for name, kind in self._columns("format_1_steps").items()
            if name not in new and name not in _DROPPED and name != "ok_stated"
        ]
        # As the projection reads a span that has no `obagent.ok_stated`.
        by_hand = f"""(trace_id, span_id) GLOBAL IN (
            SELECT trace_id, span_id FROM format_1_spans WHERE {where}
                AND NOT startsWith(JSONExtractString(toString(origin), 'scope_name'), 'obagent')
                AND JSONHas(attributes, 'obagent.ok')
        )"""
        pairs.append(
            f"""multiIf(
                type != 'module' OR ok IS NULL OR NOT finished, '',
                NOT ok AND status != 'failed' OR {by_hand}, '"ok_stated":true',
                NOT ok, '"ok_stated":false',
                ''
            )"""
        )
        listed = f"arrayFilter(pair -> pair != '', [{', '.join(pairs)}])"
        display = f"concat('{{', arrayStringConcat({listed}, ','), '}}')"
        self._insert(
            "steps", {"display": display, "day": _PARTITION}, f"format_1_steps WHERE {where}"
        )

    def _summarise(self) -> None:
        database, reached = self._database, self._position("summaries")
        worker, generation = Worker(database, self._prices), current_generation(database)
        [counted] = database.query(
            "SELECT count() AS spans FROM spans WHERE trace_id <= {id:String}", {"id": reached}
        )
        self._count(counted["spans"])
        while found := database.query(
            "SELECT DISTINCT trace_id FROM traces WHERE trace_id > {id:String} "
            f"ORDER BY trace_id LIMIT {MAX_IDS}",
            {"id": reached},
        ):
            trace_ids = [row["trace_id"] for row in found]
            items = [
                WorkItem(PendingTrace(stats.trace_id), stats, is_placing=False)
                for stats in read_trace_stats(database, trace_ids, writer=0).values()
            ]
            worker.settle(items, generation)
            self._record("summaries", reached := trace_ids[-1])
            self._count(sum(work.stats.spans for work in items))

    def _copy_rest(self) -> None:
        self._insert(
            "structures",
            {"project": "carried.project"},
            """format_1_structures AS old GLOBAL JOIN (
                SELECT DISTINCT toString(structure_id) AS id, project FROM steps
                WHERE structure_id != ''
            ) AS carried ON old.structure_id = carried.id""",
        )
        self._insert(
            "annotations",
            {
                "project": "if(run.project = '', 'default', run.project)",
                "of_run": "span_id = '' OR node_id = '' AND inst_id != '' AND inst_id = run.root",
            },
            """format_1_annotations AS old GLOBAL LEFT ANY JOIN (
                SELECT trace_id || run_id AS id, project, root_inst_id AS root FROM runs FINAL
                WHERE trace_id GLOBAL IN (SELECT trace_id FROM format_1_annotations)
            ) AS run ON old.trace_id || old.run_id = run.id""",
        )
        self._database.insert("writers", [{"writer": 0, "first_unsettled": 1}])

    def _insert(self, table: str, made: dict[str, str], source: str) -> None:
        """A column that is not `made` here is copied, if the old table has it."""
        old = self._columns(f"format_1_{table}")
        values = {name: name for name in self._columns(table, written=True) if name in old} | made
        select = f"SELECT {', '.join(values.values())} FROM {source}"
        self._database.command(f"INSERT INTO {table} ({', '.join(values)}) {select}", _COPYING)

    def _columns(self, table: str, written: bool = False) -> dict[str, str]:
        return {
            column["name"]: column["type"]
            for column in self._database.query(f"DESCRIBE {table}")
            if not (written and column["default_type"] == "MATERIALIZED")
        }

    def _position(self, stage: str) -> str:
        sql = "SELECT max(reached) AS reached FROM upgrade_progress WHERE stage = {stage:String}"
        return str(self._database.query(sql, {"stage": stage})[0]["reached"])

    def _record(self, stage: str, reached: str = "yes") -> None:
        self._database.insert("upgrade_progress", [{"stage": stage, "reached": reached}])

    def _count(self, rows: int) -> None:
        self._done = min(self._done + rows, self._total)
        self._on_progress(Progress(self._done, self._total))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Collectors and consoles start together. Whichever creates the lock table goes first."""
        if not self._database.is_shared:
            yield
            return
        lock = f"`{self._database.name}`.upgrade_lock"
        self._acquire(lock)
        stopping = threading.Event()

        def beat() -> None:
            while not stopping.wait(_HEARTBEAT_S):
                with suppress(StoreError):
                    self._database.command(f"INSERT INTO {lock} SELECT now()")

        heartbeat = threading.Thread(target=beat, name="obagent-upgrade", daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            stopping.set()
            heartbeat.join()
            self._database.command(f"DROP TABLE IF EXISTS {lock} SYNC")

    def _acquire(self, lock: str) -> None:
        has_waited = False
        while True:
            try:
                return self._database.command(
                    f"CREATE TABLE {lock} ENGINE = MergeTree ORDER BY () AS SELECT now() AS beat"
                )
            except QueryError as error:
                if error.code != _TABLE_EXISTS:
                    raise
            if not has_waited:
                logger.warning("Another process is upgrading the store. Waiting for it.")
                has_waited = True
            time.sleep(1)
            # It may be gone by now.
            with suppress(QueryError):
                sql = f"SELECT now() - max(beat) AS silent_s FROM {lock}"
                if self._database.query(sql)[0]["silent_s"] > _ABANDONED_S:
                    self._database.command(f"DROP TABLE IF EXISTS {lock} SYNC")


def _is_set(name: str, kind: str) -> str:
    if kind.startswith("Nullable"):
        return f"{name} IS NOT NULL"
    return f"notEmpty({name})" if "String" in kind or "Array" in kind else f"{name} != 0"
