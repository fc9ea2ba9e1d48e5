"""Starts a task at once, inside the code that makes it, and not at the loop's next turn."""

import asyncio
import sys
from collections.abc import Coroutine, Generator
from contextvars import copy_context
from typing import Any

Work = Coroutine[Any, Any, Any]
Started = tuple[Any, asyncio.Task[Any] | None]

# A loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[Any]] = set()


def start_now(work: Work) -> Started:
    """Runs work on this thread's loop up to its first wait: its result, or the task it is in."""
    loop = asyncio.get_running_loop()
    if sys.version_info >= (3, 12):
        task = asyncio.Task(work, loop=loop, eager_start=True)
        return (task.result(), None) if task.done() else _kept(task)
    # Python 3.11 has no `eager_start`, and its private functions will not change any more.
    # The task is current from the first step, since timeouts attach themselves to it.
    context, begun, outer = copy_context(), _Begun(work), asyncio.current_task(loop)
    task = asyncio.Task(begun, loop=loop, context=context)
    if outer is not None:
        asyncio._leave_task(loop, outer)
    asyncio._enter_task(loop, task)
    try:
        context.run(begun.step)
    finally:
        asyncio._leave_task(loop, task)
        if outer is not None:
            asyncio._enter_task(loop, outer)
    if isinstance(begun.end, StopIteration):
        return begun.end.value, None
    if begun.end is not None:
        raise begun.end
    return _kept(task)


def _kept(task: asyncio.Task[Any]) -> Started:
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return None, task


class _Begun(Coroutine[Any, Any, Any]):
    """A coroutine whose first step is taken before its task takes over."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._first: list[Any] = []
        self.end: BaseException | None = None

    def step(self) -> None:
        try:
            self._first.append(self._work.send(None))
        except BaseException as end:
            self.end = end

    def send(self, value: Any) -> Any:
        if self.end is not None:
            raise StopIteration
        return self._first.pop() if self._first else self._work.send(value)

    def throw(self, *error: Any) -> Any:
        self._first.clear()
        if self.end is not None:
            raise StopIteration
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        raise TypeError("Only its task may run it.")
