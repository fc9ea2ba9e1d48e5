"""Background jobs: settling, retention and finishing deletions."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Final

import sqlalchemy as sa

from obagent_collector import metrics
from obagent_collector.log import logger, warn_rate_limited
from obagent_collector.metadata import Metadata, MetadataError, tables
from obagent_collector.metadata.leases import Leases
from obagent_collector.store import Store, StoreUnavailable

# Looking costs nothing: what waits for settling is known in memory.
_SETTLE_EVERY_S: Final = 1
_RETENTION_EVERY_S: Final = 3600
_SETTINGS_EVERY_S: Final = 5
_DELETIONS_EVERY_S: Final = 60
_RETRY_S: Final = 5

# Does some work, and returns the seconds to wait before the next call.
Step = Callable[[], float]


class Job:
    """Repeats `step` on a thread of its own, starting at once. A failure is logged and retried."""

    def __init__(self, name: str, step: Step) -> None:
        self._name = name
        self._step = step
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"obagent-{name}", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                pause_s = self._step()
            except Exception as error:
                if self._stopping.is_set():
                    return
                metrics.STORE_FAILURES.labels(self._name).inc()
                cause = None if isinstance(error, StoreUnavailable | MetadataError) else error
                warn_rate_limited(
                    self._name, f"{self._name} failed and will be retried: {error}", cause
                )
                pause_s = _RETRY_S
            self._stopping.wait(pause_s)


def settling(store: Store) -> Step:
    def step() -> float:
        store.settle_due()
        return _SETTLE_EVERY_S

    return step


def large_settling(store: Store) -> Step:
    """A job of its own, so that a trace which takes a minute holds up no other."""
    return lambda: 0 if store.settle_next_large() else _SETTLE_EVERY_S / 2


def deletions(store: Store) -> Step:
    def step() -> float:
        store.finish_deletions()
        return _DELETIONS_EVERY_S

    return step


def retention(store: Store, days: int) -> Step:
    def step() -> float:
        if deleted := store.delete_before(_cutoff(days)):
            logger.info("Retention deleted %d traces older than %d days.", deleted, days)
        return _RETENTION_EVERY_S

    return step


def project_retention(store: Store, metadata: Metadata, leases: Leases) -> Step:
    """Acts on a new setting at once, and otherwise every hour."""
    due_s: dict[tuple[str, int], float] = {}

    def step() -> float:
        with metadata.reading() as connection:
            settings = connection.execute(sa.select(tables.retention)).all()
        for project, days in settings:
            if time.monotonic() < due_s.get((project, days), 0):
                continue
            if not leases.hold("project retention", _RETENTION_EVERY_S):
                break
            if deleted := store.delete_before(_cutoff(days), projects=[project]):
                logger.info("Retention deleted %d traces of %r.", deleted, project)
            due_s[project, days] = time.monotonic() + _RETENTION_EVERY_S
        return _SETTINGS_EVERY_S

    return step


def _cutoff(days: int) -> datetime:
    """At midnight, since a whole day is dropped as a partition and part of one is rewritten."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=days)
