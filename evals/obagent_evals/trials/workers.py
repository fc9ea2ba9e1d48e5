"""Runs jobs a few at a time, and lets those under way finish after an interrupt."""

import asyncio
import inspect
import queue
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from obagent_evals.trials.public import Function
from obagent_otel.observe._generators import joined_yields

T = TypeVar("T")
# Calls a sync, async or generator function, and waits for its result.
Caller = Callable[[Function, inspect.BoundArguments], Any]


@contextmanager
def caller() -> Iterator[Caller]:
    """Every coroutine runs on one event loop, since async clients are bound to their first."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            loop.run_forever()

    def call(function: Function, arguments: inspect.BoundArguments) -> Any:
        result = function(*arguments.args, **arguments.kwargs)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            result, error = asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()
            if error is not None:
                raise error
        return joined_yields(list(result)) if inspect.isgenerator(result) else result

    threading.Thread(target=serve, name="obagent-trial-loop", daemon=True).start()
    try:
        yield call
    finally:
        loop.call_soon_threadsafe(loop.stop)


async def _awaited(work: Awaitable[Any] | AsyncIterator[Any]) -> tuple[Any, BaseException | None]:
    """The result or the error. Raised here, SystemExit would end the loop for every call."""
    try:
        if isinstance(work, AsyncIterator):
            return joined_yields([item async for item in work]), None
        return await work, None
    except BaseException as error:
        return None, error


class Workers(Generic[T]):
    """Its threads are daemons, so that a second interrupt need not wait for a call that hangs."""

    def __init__(self, jobs: Sequence[Callable[[], T]], concurrency: int) -> None:
        self._waiting = deque(jobs)
        self._ended: queue.SimpleQueue[BaseException | T] = queue.SimpleQueue()
        self._total = len(jobs)
        self._threads = [
            threading.Thread(target=self._work, name="obagent-trial", daemon=True)
            for _ in range(min(concurrency, len(jobs)))
        ]

    def run(self, on_done: Callable[[T], None]) -> None:
        """Once it has raised, no more jobs start."""
        try:
            for thread in self._threads:
                thread.start()
            for _ in range(self._total):
                if isinstance(outcome := self._ended.get(), BaseException):
                    raise outcome
                on_done(outcome)
        finally:
            self._waiting.clear()

    def join(self) -> None:
        """Waits for the jobs under way."""
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    def _work(self) -> None:
        while True:
            try:
                job = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._ended.put(job())
            except BaseException as error:
                self._ended.put(error)
