"""The worker processes of multiprocessing and Celery end in `os._exit`, which skips `atexit`."""

import sys
from collections.abc import Callable


def is_pool_worker() -> bool:
    """Leaving `with Pool()` kills its workers the moment that their last result is in."""
    module = sys.modules.get("multiprocessing.process")
    return bool(module and module.current_process().daemon)


def has_used_a_pool() -> bool:
    return "multiprocessing.pool" in sys.modules


def call_at_worker_exit(owner: object, callback: Callable[[], None]) -> None:
    """Applies if this process is a pool worker, or becomes one while `owner` lives.

    The callback may be called twice.
    """

    def with_multiprocessing(_: object = None) -> None:
        if sys.modules["multiprocessing.process"].parent_process():
            sys.modules["multiprocessing.util"].Finalize(None, callback, exitpriority=-100)

    if util := sys.modules.get("multiprocessing.util"):
        with_multiprocessing()
        # A starting worker process forgets the finalizers that its imports registered.
        util.register_after_fork(owner, with_multiprocessing)
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(
            lambda **_: callback(), weak=False, dispatch_uid="obagent_otel"
        )
