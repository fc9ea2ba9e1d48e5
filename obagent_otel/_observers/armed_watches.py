"""An armed watch: its thread-safe state, and the timer that drives it."""

import threading
from collections.abc import Callable

from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel._observers import clock
from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.progress import Batch, Progress


class WatchState:
    """A watch's progress in one run, or in all the runs that share it."""

    def __init__(self, begin: Callable[[float], Progress]) -> None:
        self.progress = begin(clock.current.now())
        self._lock = threading.RLock()
        self._generation = runtime.generation

    @property
    def lock(self) -> threading.RLock:
        """A forked child gets its own, since the thread that held the parent's is not there."""
        if self._generation != runtime.generation:
            self._lock, self._generation = threading.RLock(), runtime.generation
        return self._lock


class ArmedWatch:
    """Feeds events to a watch's state, and calls `fire` with the batches that a timer causes."""

    def __init__(self, watch_state: WatchState, fire: Callable[[Batch], None]) -> None:
        self._state = watch_state
        self._fire = fire
        self._clock = clock.current
        self._generation = runtime.generation
        self._is_stopped = False
        self._is_firing = False
        self._due_at: float | None = None

    def feed(self, event: BaseEvent) -> list[Batch]:
        with self._state.lock:
            batches = self._state.progress.advance(self._clock.now(), event)
            self.set_timer()
        return batches

    def set_timer(self) -> None:
        with self._state.lock:
            is_idle = self._is_stopped or self._is_firing or self._generation != runtime.generation
            due_at = None if is_idle else self._state.progress.due_at()
            if due_at != self._due_at:
                self._due_at = due_at
                self._clock.set(self._on_timer, due_at)

    def stop(self) -> None:
        self._is_stopped = True
        self.set_timer()

    def _on_timer(self) -> None:
        with self._state.lock:
            if self._is_stopped or self._is_firing:
                return
            self._is_firing, self._due_at = True, None
            batches = self._state.progress.advance(self._clock.now(), None)
        try:
            with guard:
                for batch in batches:
                    self._fire(batch)
        finally:
            with self._state.lock:
                self._is_firing = False
                self._state.progress.resume(self._clock.now())
                self.set_timer()
