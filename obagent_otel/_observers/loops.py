"""Runs async callbacks for code that cannot await them."""

import asyncio
import os
import threading
import time
from collections.abc import Coroutine, Generator
from concurrent import futures
from typing import Any, TypeVar, cast

from obagent_otel._compat.event_loops import is_finished, running_loop
from obagent_otel._compat.python_frames import lock_wait_of
from obagent_otel._core.runtime import runtime

Result = TypeVar("Result")

_POLL_S = 0.05
# How long the program's loop may take to pick up a callback before it counts as blocked.
_PICKUP_LIMIT_S = 5.0
# While a loop is blocked, a callback that waits for anything on that loop would wait for ever.
BLOCKED_LIMIT_S = 60.0

_background_loop: asyncio.AbstractEventLoop | None = None
_background_lock = threading.Lock()


class Pending:
    """Work that has already started. Awaiting it is optional, and waits for its end."""

    def __init__(self, task: "asyncio.Future[Any] | None" = None) -> None:
        self.task = task

    def __await__(self) -> Generator[Any, None, None]:
        if self.task is not None:
            yield from self.task.__await__()


class LoopBridge:
    """The loop on which a run's async callbacks belong: the program's own, if it has one."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread_id = self._pid = 0
        # True after the loop failed to pick up a callback, until it runs one.
        self._is_blocked = False

    def capture_loop(self) -> None:
        loop = running_loop()
        if loop is not None and loop is not _background_loop and self._usable_loop() is None:
            self._loop, self._thread_id, self._is_blocked = loop, threading.get_ident(), False
            self._pid = os.getpid()

    def _usable_loop(self) -> asyncio.AbstractEventLoop | None:
        loop = self._loop
        return loop if loop is not None and loop.is_running() and self._pid == os.getpid() else None

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Blocks until the work is done, on the program's loop if that is free, or else on ours."""

        async def carried() -> tuple[Any, BaseException | None]:
            try:
                return await work, None
            except (SystemExit, KeyboardInterrupt) as error:
                # These would stop the loop, and leave this thread waiting.
                return None, error

        result, error = self._run(carried())
        if error is not None:
            raise error
        return cast(Result, result)

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        loop = self._usable_loop()
        is_free = loop is not None and loop is not running_loop() and not self._is_blocked
        if loop is not None and is_free and (outcome := self._offer(loop, work)):
            while not futures.wait([outcome], _POLL_S).done:
                if is_finished(loop) and not outcome.done():
                    if loop.is_running():
                        outcome.cancel()
                    raise futures.CancelledError("Its event loop stopped.")
            return outcome.result()
        holds_up_a_loop = loop is not None or running_loop() is not None
        outcome = asyncio.run_coroutine_threadsafe(work, _start_background_loop())
        try:
            return outcome.result(BLOCKED_LIMIT_S if holds_up_a_loop else None)
        except TimeoutError:
            raise TimeoutError(
                f"It did not finish in {BLOCKED_LIMIT_S:g} s, while a sync call blocked the event "
                "loop that it may be waiting for. Use ainvoke there, or make the callback sync."
            ) from None
        finally:
            outcome.cancel()

    def _offer(
        self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Result]
    ) -> "futures.Future[Result] | None":
        """None if the loop did not pick it up, as when its thread is waiting for this one."""
        taken: futures.Future[futures.Future[Result]] = futures.Future()

        def take() -> None:
            self._is_blocked = False
            if taken.set_running_or_notify_cancel():
                taken.set_result(asyncio.run_coroutine_threadsafe(work, loop))

        try:
            loop.call_soon_threadsafe(take)
        except RuntimeError:
            return None
        deadline, seen = time.monotonic() + _PICKUP_LIMIT_S, None
        while not futures.wait([taken], _POLL_S).done:
            before, seen = seen, lock_wait_of(self._thread_id)
            is_late = time.monotonic() > deadline or not loop.is_running()
            if (seen is not None and seen is before) or is_late:
                self._is_blocked = True
                if taken.cancel():
                    return None
                self._is_blocked = False
        return taken.result()


def _start_background_loop() -> asyncio.AbstractEventLoop:
    """One for the process, so that a client which a callback keeps stays usable between runs."""
    global _background_loop
    with _background_lock:
        if _background_loop is None:
            _background_loop = asyncio.new_event_loop()
            threading.Thread(
                target=_background_loop.run_forever, name="obagent-callbacks", daemon=True
            ).start()
        return _background_loop


def _after_fork() -> None:
    global _background_loop, _background_lock
    _background_loop, _background_lock = None, threading.Lock()


runtime.on_fork(_after_fork)
