"""The process's export workers, and their handling of a flush, a fork, a signal and exit."""

import os
import signal
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

from obagent_otel._compat.process_pools import call_at_worker_exit, is_pool_worker
from obagent_otel._export.counters import DeliveryStats, counters
from obagent_otel._export.open_files import close_inherited
from obagent_otel._guard import guard, warn_once

if TYPE_CHECKING:
    from obagent_otel._export.worker import Worker


class Workers:
    """One for each endpoint in use. `on_exit` is for a process that ends without `atexit`."""

    def __init__(self, on_exit: Callable[[], None]) -> None:
        self.is_exiting = False
        self._on_exit = on_exit
        self._pid = os.getpid()
        self._own: list[weakref.ref[Worker]] = []
        # Never garbage collected, since closing their connections could disturb the parent.
        self._inherited: list[Worker] = []

    def alive(self) -> "list[Worker]":
        # Checked here too, since servers that fork from C run none of Python's fork hooks.
        if self._pid != os.getpid():
            self.forget_parent()
        return [worker for ref in self._own.copy() if (worker := ref()) and not worker.is_stopped]

    def register(self, worker: "Worker") -> None:
        self.alive()
        self._own.append(weakref.ref(worker, self._own.remove))
        call_at_worker_exit(worker, self._on_exit)

    def stats(self) -> DeliveryStats:
        return counters.stats(waiting=sum(worker.waiting for worker in self.alive()))

    def forget_open_span(self, span_id: str) -> None:
        """For a span that was opened and will never end."""
        for worker in self.alive():
            worker.open_spans.pop(span_id, None)

    def flush(self, timeout_s: float) -> bool:
        """Whether every ended span was delivered, and none was lost since the last flush."""
        known_losses = counters.losses_at_last_flush
        delivered = self._flush(timeout_s)
        counters.losses_at_last_flush = losses = counters.losses
        return delivered and losses == known_losses

    def flush_at_shutdown(self, timeout_s: float) -> None:
        self._flush(timeout_s, at_shutdown=True)

    def finish(self) -> None:
        """The last flush of the process, after which the log says what is left."""
        if workers := self.alive():
            self._flush(max(each.config.timeout for each in workers), at_shutdown=True, last=True)
        counters.report(everything=True)

    def after_run(self, worker: "Worker") -> None:
        """Flushes at the end of a run if the process may get no later chance."""
        if self.is_exiting and threading.current_thread() is threading.main_thread():
            self.flush_at_shutdown(worker.config.timeout)
        elif self.is_exiting or not worker.running or is_pool_worker():
            self._flush(0)

    def forget_parent(self) -> None:
        self._inherited.extend(worker for ref in self._own if (worker := ref()))
        self._pid, self._own, self.is_exiting = os.getpid(), [], False
        counters.reset()
        close_inherited()

    def _flush(self, timeout_s: float, *, at_shutdown: bool = False, last: bool = False) -> bool:
        begun = [
            (worker, worker.begin_flush(timeout_s, at_shutdown=at_shutdown, last=last))
            for worker in self.alive()
        ]
        outcomes = [worker.finish_flush(flush) for worker, flush in begun]
        return all(outcomes)


def call_before_sigterm(callback: Callable[[], None]) -> bool:
    """Chains to the earlier handler. Returns False if no handler can be installed here."""
    if threading.current_thread() is not threading.main_thread():
        warn_once(
            "obagent: flush_on_sigterm has no effect yet, since only the main thread can handle "
            "signals. Call obagent_otel.configure() there."
        )
        return False
    earlier = signal.getsignal(signal.SIGTERM)

    def call_then_chain(number: int, frame: FrameType | None) -> None:
        with guard:
            callback()
        if callable(earlier):
            earlier(number, frame)
        elif earlier is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, call_then_chain)
    return True
