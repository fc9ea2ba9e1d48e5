"""Threads that stay inside the run."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from obagent_otel._core import context
from obagent_otel._core.endings import is_directive
from obagent_otel._core.fanout import FanoutGroup

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def spawn(
    executor: Executor,
    fn: Callable[Parameters, Result],
    /,
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> Future[Result]:
    """`executor.submit` for a pool of threads, with the current run and module carried over."""
    carried = copy_context()
    if (activation := context.current_activation()) is not None:
        # A generator's module stays current for this work even while the generator is suspended.
        carried.run(context.active.set, activation.pinned())
    return executor.submit(carried.run, partial(fn, *args, **kwargs))


def run_parallel(
    fns: Iterable[Callable[[], Result]], *, max_workers: int = 8
) -> list[Result | Exception]:
    """Calls the functions in threads, as one fan-out. Results keep their order.

    For a function that raised, the result is its exception.
    """
    parent = context.current_frame()
    if parent is None:
        return call_in_threads(list(fns), max_workers)
    fanout = FanoutGroup(known=True)

    def run_branch(position: int, fn: Callable[[], Result]) -> Result:
        with context.Activation(parent, (fanout, str(position))):
            return fn()

    return call_in_threads([partial(run_branch, *branch) for branch in enumerate(fns)], max_workers)


def call_in_threads(calls: Sequence[Callable[[], Any]], max_workers: int) -> list[Any]:
    """Only an ordinary exception becomes a result. Any other stops the calls that still wait."""
    if not calls:
        return []
    pool = ThreadPoolExecutor(max(1, min(max_workers, len(calls))), "obagent-branch")
    try:
        results = []
        for future in [spawn(pool, call) for call in calls]:
            error = future.exception()
            is_result = isinstance(error, Exception) and not is_directive(error)
            results.append(error if is_result else future.result())
        return results
    finally:
        pool.shutdown(cancel_futures=True)
