"""Counts this process's spans by outcome, and logs problems at a limited rate."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from obagent_otel._guard import log
from obagent_otel._plural import counted

_QUIET_S = 60


@dataclass(frozen=True)
class DeliveryStats:
    """Counts of spans, markers included, since the process started or forked."""

    delivered: int = 0
    # In memory or in the WAL, still to be sent by this process.
    waiting: int = 0
    # Sent with long values cut short.
    cut: int = 0
    # Refused in a partial success, which does not say which spans, so they are gone.
    rejected: int = 0
    # Permanently refused, and kept on disk with the reason.
    set_aside: int = 0
    # Gone: there was no room to keep them, or their WAL record was damaged.
    dropped: int = 0


class Counters:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._counts: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}
        self._unlogged: dict[str, tuple[int, str]] = {}
        self.losses_at_last_flush = 0

    @property
    def losses(self) -> int:
        return self._counts["rejected"] + self._counts["set_aside"] + self._counts["dropped"]

    def stats(self, waiting: int) -> DeliveryStats:
        with self._lock:
            return DeliveryStats(waiting=waiting, **self._counts)

    def count(self, outcome: str, spans: int, why: str = "") -> None:
        """Adds to a field of `DeliveryStats`. With `why`, it is logged now or in a later total."""
        with self._lock:
            self._counts[outcome] += spans
            if why:
                self._unlogged[outcome] = (self._unlogged.get(outcome, (0, ""))[0] + spans, why)
        if why:
            self.report()

    def report(self, *, everything: bool = False) -> None:
        """Logs the totals that were not logged in the last minute."""
        with self._lock:
            due = [outcome for outcome in self._unlogged if everything or self._may_log(outcome)]
            lines = [(outcome, *self._unlogged.pop(outcome)) for outcome in due]
        for outcome, spans, why in lines:
            log.warning(
                "obagent: %s %s: %s", counted(spans, "span"), outcome.replace("_", " "), why
            )

    def warn(self, topic: str, message: str) -> None:
        """Logs at most one message a minute on a topic."""
        if self._may_log(topic):
            log.warning("obagent: %s", message)

    def _may_log(self, topic: str) -> bool:
        now = time.monotonic()
        if now < self._quiet_until.get(topic, now):
            return False
        self._quiet_until[topic] = now + _QUIET_S
        return True


counters = Counters()
