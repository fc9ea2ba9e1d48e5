"""Work on the store that no request asks for: settling, retention and finishing deletions."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Final

from obagent_collector import metrics
from obagent_collector.log import logger, warn_sparingly
from obagent_collector.store import Store, StoreUnavailable

# Lets the writes of a busy moment share one pass.
_REST_S: Final = 0.2
_SETTLE_SOONEST_S: Final = 0.5
# An idle server still looks now and then, for what another one wrote and did not live to settle.
_SETTLE_LATEST_S: Final = 30
_RETENTION_EVERY_S: Final = 3600
_DELETIONS_EVERY_S: Final = 60
_RETRY_S: Final = 5


class Job:
    """Runs `step` on a thread of its own: at once, when woken, and after the seconds it returns."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._name = name
        self._step = step
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"obagent-{name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        self._thread.join()

    def _run(self) -> None:
        while True:
            self._woken.clear()
            if self._stopping.is_set():
                return
            try:
                pause_s = self._step()
            except Exception as error:
                if self._stopping.is_set():
                    return
                metrics.STORE_FAILURES.labels(self._name).inc()
                cause = None if isinstance(error, StoreUnavailable) else error
                warn_sparingly(
                    self._name, f"{self._name} failed and will be retried: {error}", cause
                )
                pause_s = _RETRY_S
            self._stopping.wait(_REST_S)
            self._woken.wait(pause_s)


def settling(store: Store) -> Job:
    pause_s = _SETTLE_SOONEST_S

    def step() -> float:
        nonlocal pause_s
        if settled := store.settle_once():
            metrics.WRITES_SETTLED.inc(settled)
            pause_s = _SETTLE_SOONEST_S / 2
            return 0
        pause_s = min(pause_s * 2, _SETTLE_LATEST_S)
        return pause_s

    return Job("settling", step)


def retention(store: Store, days: int) -> Job:
    def step() -> float:
        # Whole days, since those are dropped as they are, where part of one is rewritten.
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if deleted := store.delete_before(midnight - timedelta(days=days)):
            logger.info("Retention deleted %d traces older than %d days.", deleted, days)
        return _RETENTION_EVERY_S

    return Job("retention", step)


def deletions(store: Store) -> Job:
    def step() -> float:
        store.finish_deletions()
        return _DELETIONS_EVERY_S

    return Job("deletion", step)
