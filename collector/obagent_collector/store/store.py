"""The store as the rest of the server sees it."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from clickhouse_connect.driver.client import Client

from obagent_collector import metrics
from obagent_collector.log import warn_rate_limited
from obagent_collector.prices import Prices
from obagent_collector.spans import Span
from obagent_collector.store import rebuilding, schema
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.clickhouse.engines import DataDirectory, database_in, server_connector
from obagent_collector.store.clickhouse.mutations import Mutations
from obagent_collector.store.deletion import project_retention, retention
from obagent_collector.store.deletion.runs import RunDeletion
from obagent_collector.store.deletion.tombstones import Tombstones
from obagent_collector.store.errors import StoreError
from obagent_collector.store.exporting import Export
from obagent_collector.store.progress import Progress, ProgressCallback
from obagent_collector.store.settling.scheduler import Scheduler
from obagent_collector.store.tables import unsettled_traces
from obagent_collector.store.tables.spans import stream_traces


class Store:
    """Safe to use from any thread. It starts no thread, and loses nothing if the process is killed.

    Any method can raise a `StoreError`, and is safe to call again after it.
    """

    def __init__(
        self, database: Database, prices: Prices | None, on_close: Callable[[], None] | None = None
    ) -> None:
        self._database = database
        self.prices = prices or Prices()
        self._on_close = on_close
        self._scheduler = Scheduler(database, self.prices)
        self._mutations = Mutations(database)
        self._tombstones = Tombstones(database)
        self._run_deletion = RunDeletion(
            database, self.prices, self._mutations, self._tombstones, self._scheduler
        )

    @classmethod
    def embedded(
        cls, data_dir: Path | str, *, prices: Prices | None = None, database: str = "obagent"
    ) -> Self:
        """Raises `StoreError` if another process has the directory."""
        directory = DataDirectory.acquire(Path(data_dir))
        own = Database(database, None, directory.connect, is_shared=False)
        return cls(own, prices, directory.release)

    @classmethod
    def connect(
        cls,
        url: str,
        *,
        cluster: str | None = None,
        prices: Prices | None = None,
        database: str | None = None,
    ) -> Self:
        """Connects on first use. The database is the URL's path, or else `obagent`."""
        connector = server_connector(url, bool(cluster))
        return cls(Database(database or database_in(url) or "obagent", cluster, connector), prices)

    @property
    def database(self) -> str:
        return self._database.name

    def migrate(self, on_progress: ProgressCallback = lambda _: None) -> None:
        """Brings the store up to date, and settles what a collector that died had left.

        `on_progress` follows an upgrade from an older format. Raises `StoreError`, having changed
        nothing, if a newer version wrote the store or an upgrade lacks disk space.
        """
        schema.migrate(self._database, self.prices, on_progress)
        # A full disk must not keep the store from opening. `settle_due` tries again.
        with _logging_failure():
            self._scheduler.recover()

    def close(self) -> None:
        with _logging_failure():
            self._scheduler.close()
        self._database.close()
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, spans: Sequence[Span], received_ms: int | None = None) -> None:
        """Returns once the spans are stored. Writing one again changes nothing.

        Any query from then on sees them, unless their trace is large: see `catch_up`. Each call
        costs an insert or more, so gather small requests first.
        """
        if spans:
            now_ms = time.time_ns() // 10**6
            self._scheduler.write(spans, now_ms if received_ms is None else received_ms)

    def catch_up(self) -> None:
        """Settles what was written so far, so that a read sees it. `query` calls this first.

        It skips a large trace that is in its cooldown, and leaves one whose spans must be read
        again to `settle_next_large`. A failure is logged, and the rows stay as they were.
        """
        with _logging_failure():
            self._scheduler.catch_up()

    def settle_all(self) -> int:
        """Settles every trace that waits, large or not. Returns how many there were."""
        return self._scheduler.settle_all()

    def settle_due(self) -> None:
        """Call it about every second, to settle the traces that no read has caught up on."""
        self._scheduler.settle_due()

    def settle_next_large(self) -> bool:
        """Call it likewise from another thread. Returns whether a large trace was waiting."""
        return self._scheduler.settle_next_large()

    def end_cooldowns(self) -> None:
        """Makes large traces that are cooling down due, so that `unsettled` counts them."""
        self._scheduler.end_cooldowns()

    def unsettled(self) -> int:
        """Catches up, and returns how many of the traces written here are still due."""
        self.catch_up()
        return self._scheduler.count_due()

    def query(
        self,
        sql: str,
        parameters: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """For trusted SQL, with `{name:Type}` parameters. Raises `QueryError` if it is refused."""
        self.catch_up()
        return self._database.query(sql, parameters, settings)

    def query_without_catch_up(
        self, sql: str, parameters: Mapping[str, Any]
    ) -> list[dict[str, Any]]:
        """As `query`, but it does not catch up first, so the latest writes may be missing."""
        return self._database.query(sql, parameters)

    def client(self) -> AbstractContextManager[Client]:
        """Lends a client, whose settings must be left as they are."""
        return self._database.client()

    def ping(self) -> None:
        """Raises unless the store answers a query."""
        self._database.query("SELECT count() FROM migrations")

    def trace(self, trace_id: str) -> list[Span]:
        """Every stored span of a trace, markers too. Empty if there is none."""
        self.catch_up()
        return [span for batch in stream_traces(self._database, [trace_id]) for span in batch]

    def export(
        self,
        run_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str | None = None,
        within: Collection[str] | None = None,
    ) -> Export:
        """The traces that hold the run or project, and began from `since` and before `until`.

        With `within`, runs of other projects are not found, and their spans are left out. It works
        on a full disk too.
        """
        is_indexed = self._scheduler.index_all()
        return Export(self._database, is_indexed, run_id, since, until, project, within)

    def delete_run(
        self,
        run_id: str,
        on_progress: ProgressCallback | None = None,
        projects: Collection[str] | None = None,
    ) -> int:
        """Deletes a run and those nested in it, and returns how many.

        Its whole trace goes too, unless that holds another run. With `projects`, here and below,
        nothing of any other project is deleted.
        """
        with self._recounting():
            return self._run_deletion.delete_run(run_id, on_progress, projects)

    def delete_user(
        self,
        user_id: str,
        on_progress: ProgressCallback | None = None,
        projects: Collection[str] | None = None,
    ) -> int:
        """Deletes a user's runs, and spans outside any run that name them. Returns the runs."""
        with self._recounting():
            return self._run_deletion.delete_user(user_id, on_progress, projects)

    def delete_before(
        self,
        cutoff: datetime,
        on_progress: ProgressCallback | None = None,
        projects: Collection[str] | None = None,
    ) -> int:
        """Deletes each trace that had ended or last received a span by then. Returns how many."""
        self.catch_up()
        with self._recounting():
            if projects is None:
                return retention.delete_before(self._database, self._mutations, cutoff, on_progress)
            return project_retention.delete_before(
                self._mutations, self._run_deletion, projects, cutoff, on_progress
            )

    def finish_deletions(self) -> None:
        """Completes any deletion of runs that was interrupted, here or on another server."""
        self._run_deletion.finish()

    def late_spans(self, spans: Sequence[Span]) -> list[Span]:
        """Those that belong to a deleted run. `write` stores them all the same."""
        return self._tombstones.late(spans)

    def revoke_deletions(self, trace_ids: Collection[str]) -> None:
        """For an import: spans of these traces are accepted again, and not deleted again."""
        self._tombstones.revoke(trace_ids)

    def interrupt(self) -> None:
        """For stopping: from now on, a deletion raises `StoreUnavailable` in place of waiting."""
        self._mutations.interrupt()

    def reproject(self) -> Iterator[Progress]:
        """Rebuilds every derived row as it is iterated. Another call resumes an unfinished one."""
        self.catch_up()
        return rebuilding.reproject(self._database, self._mutations, self._scheduler)

    @contextmanager
    def _recounting(self) -> Iterator[None]:
        """For a deletion, which may take traces that were set aside."""
        yield
        unsettled_traces.count(self._database)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """For settling, which stays queued if it fails."""
    try:
        yield
    except StoreError as error:
        metrics.STORE_FAILURES.labels("settling").inc()
        warn_rate_limited("settling", f"The latest spans are stored, and will show later. {error}")
