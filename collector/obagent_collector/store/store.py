"""The store as the rest of the server sees it."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from clickhouse_connect.driver.client import Client

from obagent_collector.prices import Prices
from obagent_collector.spans import Span
from obagent_collector.store import exporting, rebuilding, retention, schema
from obagent_collector.store.database import Database
from obagent_collector.store.engines import DataDirectory, database_in, server_connector
from obagent_collector.store.errors import QueryError, StoreUnavailable
from obagent_collector.store.mutations import Mutations
from obagent_collector.store.progress import Progress, Watcher
from obagent_collector.store.removal import Removal
from obagent_collector.store.settler import settle_arrivals
from obagent_collector.store.span_table import read_traces
from obagent_collector.store.tombstones import Tombstones
from obagent_collector.store.writing import write_spans


class Store:
    """Safe to use from any thread. It starts none, and keeps no state outside ClickHouse.

    Any method can raise `StoreUnavailable`, and is safe to call again after it.
    """

    def __init__(
        self, database: Database, prices: Prices | None, on_close: Callable[[], None] | None = None
    ) -> None:
        self._database = database
        self._prices = prices or Prices()
        self._on_close = on_close
        # Settling writes what it read a moment ago, which would undo a deletion in between.
        self._exclusive = threading.RLock()
        self._mutations = Mutations(database)
        self._tombstones = Tombstones(database)
        self._removal = Removal(
            database, self._prices, self._mutations, self._tombstones, self._settled
        )

    @classmethod
    def embedded(
        cls, data_dir: Path | str, *, prices: Prices | None = None, database: str = "obagent"
    ) -> Self:
        """Raises `StoreError` if another process has the directory."""
        directory = DataDirectory.acquire(Path(data_dir))
        return cls(Database(database, None, directory.connect), prices, directory.release)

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

    def migrate(self) -> None:
        """Raises `StoreError`, having changed nothing, if a newer version wrote the store."""
        schema.migrate(self._database)

    def close(self) -> None:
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

        Spans that name their run, caller and place are in the views by then. Others appear after
        `settle_once`. Each call costs a few inserts, so gather small requests first.
        """
        if not spans:
            return
        try:
            write_spans(self._database, self._prices, spans, received_ms)
        except QueryError as error:
            # No span can make our own SQL fail, so the sender should keep them and try again.
            raise StoreUnavailable(f"ClickHouse refused a write: {error}") from error

    def settle_once(self) -> int:
        """Settles and totals the traces of the oldest waiting writes. Returns how many writes."""
        with self._exclusive:
            return settle_arrivals(self._database, self._prices)

    def unsettled(self) -> int:
        """How many writes, of any collector on this store, wait for `settle_once`."""
        return int(self.query("SELECT countIf(NOT done) AS n FROM arrivals FINAL")[0]["n"])

    def query(
        self,
        sql: str,
        parameters: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        """For trusted SQL, with `{name:Type}` parameters. Raises `QueryError` if it is refused."""
        return self._database.query(sql, parameters, settings)

    def client(self) -> AbstractContextManager[Client]:
        """Lends a client, whose settings must be left as they are."""
        return self._database.client()

    def new_client(self) -> Client:
        """A client of the caller's own, to change and to close before the store is closed."""
        return self._database.new_client()

    def ping(self) -> None:
        """Raises unless the store answers a query."""
        self.query("SELECT count() FROM migrations")

    def trace(self, trace_id: str) -> list[Span]:
        """Every stored span of a trace, markers too. Empty if there is none."""
        return [
            span for batch in read_traces(self._database, [trace_id]) for span in batch[trace_id]
        ]

    def export(
        self,
        run_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str | None = None,
    ) -> Iterator[list[Span]]:
        """Batches of whole traces: those that hold the run or project and began in that time."""
        selection = exporting.Selection(run_id, project, since, until)
        return exporting.export_spans(self._database, selection)

    def count_spans(
        self,
        run_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        project: str | None = None,
    ) -> int:
        """How many spans `export` would give."""
        selection = exporting.Selection(run_id, project, since, until)
        return exporting.count_spans(self._database, selection)

    def delete_run(self, run_id: str, watcher: Watcher | None = None) -> int:
        """Deletes a run and those nested in it, and returns how many.

        Its whole trace goes too, unless that holds another run.
        """
        return self._removal.delete_run(run_id, watcher)

    def delete_user(self, user_id: str, watcher: Watcher | None = None) -> int:
        """Deletes a user's runs, and spans outside any run that name them. Returns the runs."""
        return self._removal.delete_user(user_id, watcher)

    def delete_before(self, cutoff: datetime, watcher: Watcher | None = None) -> int:
        """Deletes each trace that had ended, or last been heard of, by then. Returns how many."""
        return retention.delete_before(self._database, self._mutations, cutoff, watcher)

    def finish_deletions(self) -> None:
        """Completes any deletion of runs that was cut short, here or on another server."""
        self._removal.finish()

    def late_spans(self, spans: Sequence[Span]) -> list[Span]:
        """Those that belong to a deleted run. `write` stores them all the same."""
        return self._tombstones.late(spans)

    def forget_deletions(self, trace_ids: Collection[str]) -> None:
        """Spans of these traces are no longer late, and nothing deletes them again."""
        self._tombstones.lift(trace_ids)

    def interrupt(self) -> None:
        """For stopping: from now on, a deletion raises `StoreUnavailable` in place of waiting."""
        self._mutations.interrupt()

    def reproject(self) -> Iterator[Progress]:
        """Rebuilds every derived row as it is iterated. Another call resumes an unfinished one."""
        return rebuilding.reproject(self._database, self._prices, self._mutations, self._exclusive)

    @contextmanager
    def _settled(self) -> Iterator[None]:
        """Runs are found by their rows, which a trace that waits for settling does not have."""
        with self._exclusive:
            waiting = self.unsettled()
            while waiting > 0 and (settled := self.settle_once()):
                waiting -= settled
            yield
