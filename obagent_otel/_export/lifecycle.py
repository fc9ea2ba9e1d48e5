"""The process's workers, and what a flush, a fork, a signal or an exit does to them."""

import atexit
import os
import signal
import sys
import threading
import weakref
from types import FrameType
from typing import TYPE_CHECKING

from obagent_otel._export.ledger import DeliveryStats, ledger
from obagent_otel._guard import guard, warn_once
from obagent_otel.config import sdk_config

if TYPE_CHECKING:
    from obagent_otel._export.worker import Worker

_pid = os.getpid()
_workers: "list[weakref.ref[Worker]]" = []
# A parent's workers are kept from collection: closing their connections could disturb the parent.
_inherited: "list[Worker]" = []
_exiting = False
_sigterm_hooked = False


def workers() -> "list[Worker]":
    # Checked here too, since servers that fork from C run none of Python's fork hooks.
    if _pid != os.getpid():
        _forget_parent()
    return [worker for ref in _workers.copy() if (worker := ref()) and not worker.retired]


def enrol(worker: "Worker") -> None:
    workers()
    _workers.append(weakref.ref(worker, _workers.remove))
    if util := sys.modules.get("multiprocessing.util"):
        _exit_with_multiprocessing(worker)
        # A starting worker process forgets the finalizers that its imports registered.
        util.register_after_fork(worker, _exit_with_multiprocessing)


def stats() -> DeliveryStats:
    """What has become of this process's spans so far."""
    return ledger.stats(waiting=sum(worker.waiting for worker in workers()))


def forget_open_span(span_id: str) -> None:
    """For a span that was opened and will never end."""
    for worker in workers():
        worker.open_spans.pop(span_id, None)


def flush_all(timeout_s: float) -> bool:
    """Whether all that ended so far was delivered, and nothing given up since the last flush."""
    known_losses = ledger.losses_at_last_flush
    delivered = _flush(timeout_s)
    ledger.losses_at_last_flush = losses = ledger.losses
    return delivered and losses == known_losses


def leave() -> None:
    """A flush for the way out: it waits only while the endpoint is taking spans."""
    _flush(sdk_config().timeout, leaving=True)


def after_run(worker: "Worker") -> None:
    """Where no later chance to flush may come, the end of a run does not wait for the window."""
    if _exiting and threading.current_thread() is threading.main_thread():
        leave()
    elif _exiting or not worker.running or _is_pool_worker():
        _flush(0)


def hook_sigterm() -> None:
    global _sigterm_hooked
    if _sigterm_hooked:
        return
    if threading.current_thread() is not threading.main_thread():
        warn_once(
            "obagent: flush_on_sigterm has no effect yet, since only the main thread can handle "
            "signals. Call obagent_otel.configure() there."
        )
        return
    earlier = signal.getsignal(signal.SIGTERM)

    def flush_then_chain(number: int, frame: FrameType | None) -> None:
        with guard:
            if sdk_config().flush_on_sigterm:
                leave()
        if callable(earlier):
            earlier(number, frame)
        elif earlier is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, flush_then_chain)
    _sigterm_hooked = True


def _flush(timeout_s: float, *, leaving: bool = False, last: bool = False) -> bool:
    begun = [
        (worker, worker.begin_flush(timeout_s, leaving=leaving, last=last)) for worker in workers()
    ]
    outcomes = [worker.finish_flush(flush) for worker, flush in begun]
    return all(outcomes)


def _is_pool_worker() -> bool:
    """Leaving `with Pool()` kills its workers the moment that their last result is in."""
    module = sys.modules.get("multiprocessing.process")
    return bool(module and module.current_process().daemon)


def _exit_with_multiprocessing(_: object) -> None:
    """Its processes end in `os._exit`, which skips `atexit` but comes after its own finalizers."""
    if sys.modules["multiprocessing.process"].parent_process():
        sys.modules["multiprocessing.util"].Finalize(None, _at_exit, exitpriority=-100)


def _at_exit() -> None:
    global _exiting
    if _exiting:
        return
    _exiting = True
    with guard:
        if "multiprocessing.pool" in sys.modules and not workers():
            _adopt_pool_backlog()
        if workers():
            _flush(sdk_config().timeout, leaving=True, last=True)
        ledger.report(everything=True)


def _adopt_pool_backlog() -> None:
    """A parent that recorded nothing itself still sends what its pool's workers left on disk."""
    from obagent_otel._export.sinks import pipeline
    from obagent_otel._export.target import Target

    config = sdk_config()
    if config.endpoint and any((config.wal_dir / Target.of(config).name).glob("*.wal")):
        pipeline()


def _forget_parent() -> None:
    global _pid, _workers, _exiting
    _inherited.extend(worker for ref in _workers if (worker := ref()))
    _pid, _workers, _exiting = os.getpid(), [], False
    ledger.reset()


# Registered on import, so that it runs after the exit handlers that the program adds later.
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
