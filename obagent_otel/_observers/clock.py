"""Time for the watches. Its thread lives only while something is waiting."""

import threading
import time
from collections.abc import Callable
from datetime import datetime

from obagent_otel._core.runtime import runtime


class Clock:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[Callable[[], None], float] = {}
        self._is_running = False

    def now(self) -> float:
        return time.monotonic()

    def wall(self) -> datetime:
        """Local time with no offset, so that a cron schedule follows the wall clock."""
        return datetime.now()  # noqa: DTZ005

    def set(self, action: Callable[[], None], due_at: float | None) -> None:
        """Schedules the action, replacing its earlier time. None cancels it."""
        with self._changed:
            if due_at is None:
                self._due.pop(action, None)
            else:
                self._due[action] = due_at
            self._changed.notify()
            if self._due and not self._is_running:
                threading.Thread(target=self._wait, name="obagent-clock", daemon=True).start()
                self._is_running = True

    def _wait(self) -> None:
        with self._changed:
            try:
                while self._due:
                    action = min(self._due, key=self._due.__getitem__)
                    if (left_s := self._due[action] - self.now()) > 0:
                        self._changed.wait(min(left_s, threading.TIMEOUT_MAX))
                        continue
                    del self._due[action]
                    # A thread each, so that one run's slow observer delays no other run's.
                    threading.Thread(target=action, name="obagent-timer", daemon=True).start()
            finally:
                self._is_running = False


_real = Clock()
# Tests put a fake here.
current = _real

# The parent's timers stay the parent's.
runtime.on_fork(_real._reset)
