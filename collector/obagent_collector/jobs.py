"""Work on the store that no request asks for: settling, retention and finishing deletions."""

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


class Job:
    """Runs `step` on a thread of its own: at once, and after the seconds that it returns."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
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


def settling(store: Store) -> Job:
    def step() -> float:
        store.settle_due()
        return _SETTLE_EVERY_S

    return Job("settling", step)


def large_settling(store: Store) -> Job:
    """Apart, so that a trace which takes a minute holds up no other."""
    return Job("large-settling", lambda: 0 if store.settle_next_large() else _SETTLE_EVERY_S / 2)


def retention(store: Store, days: int) -> Job:
    def step() -> float:
        if deleted := store.delete_before(_cutoff(days)):
            logger.info("Retention deleted %d traces older than %d days.", deleted, days)
        return _RETENTION_EVERY_S

    return Job("retention", step)


def project_retention(store: Store, metadata: Metadata, leases: Leases) -> Callable[[], float]:
    """A step that acts on a new setting at once, and otherwise every hour."""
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
    """Whole days, since those are dropped as they are, where part of one is rewritten."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=days)


def deletions(store: Store) -> Job:
    def step() -> float:
        store.finish_deletions()
        return _DELETIONS_EVERY_S

    return Job("deletion", step)
