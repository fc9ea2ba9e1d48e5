"""The interface from a run to its observers, whose code is loaded only if there are any."""

from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Any, Protocol, Self, TypeVar

from obagent_otel._core.calls import Request, Result
from obagent_otel._core.endings import Ending

Value = TypeVar("Value")

# Added by adapters. Each takes an observed module that is ending, and whether a model call was seen
# in it. It returns why calls may have been missed, or "".
blind_spots: list[Callable[[Any, bool], str]] = []


class CallMode(Enum):
    """How an observer's async callback is waited for."""

    AWAIT = auto()
    # The thread waits, while the callback runs on a loop elsewhere.
    BLOCK = auto()
    # For sync code on the loop's thread that needs no verdict: the callback continues as a task.
    START = auto()


def run_unsuspended(work: Coroutine[Any, Any, Value]) -> Value:
    """Runs a coroutine that never suspends, so that one body of code serves sync and async."""
    try:
        work.send(None)
    except StopIteration as stop:
        result: Value = stop.value
        return result
    work.close()
    raise RuntimeError("A coroutine suspended where nothing can resume it.")


class ObservedCall(Protocol):
    async def started(self, mode: CallMode) -> None:
        """Raises if the call must not be made."""

    def update(self, request: Request) -> None:
        """Takes the request again, now that more of it is known."""

    async def ended(self, result: Result | None, ending: Ending, mode: CallMode) -> None: ...


class HeldEvents(Protocol):
    """Inside `with`, module events are queued until `announce`, which can await callbacks."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *raised: object) -> None: ...

    async def announce(self, mode: CallMode) -> None: ...


class Hub(Protocol):
    """Every `frame` is a `Frame`."""

    def started(self, frame: Any) -> None: ...

    def halting(self) -> object:
        """None unless this run, or one around it, is halted."""

    def refuse_if_halted(self, frame: Any) -> None:
        """Ends a module that has just started, and raises, if the run is halted."""

    async def wait_for_callbacks(self) -> None:
        """Waits for the callbacks that sync code started on this loop and could not wait for."""

    async def complete(self, frame: Any, ending: Ending) -> None:
        """The first half of `ending`, for `async with`, which can wait for async callbacks."""

    def ending(self, frame: Any, ending: Ending) -> Ending:
        """Announces a frame that is about to end. Returns its ending, which a halt may change."""

    def leave(self, frame: Any, error: BaseException | None) -> None:
        """At the end of a run: raises if it was halted, even if the signal was swallowed."""

    def observe_call(self, frame: Any, request: Request) -> ObservedCall | None:
        """For a call made inside the frame. None for one that an observer's callback makes."""

    def report_calls(
        self, frame: Any, finished: Iterable[tuple[Request, Result]], *, once: bool
    ) -> None:
        """Announces finished calls, then raises any halt. `once` skips those already announced."""

    def report_late(
        self, frame: Any, request: Request, result: Result | None, ending: Ending, start_ns: int = 0
    ) -> None:
        """Announces a finished call, request included, and raises no halt."""

    def report_miss(self, frame: Any, request: Request) -> None:
        """Warns that a call was announced with the wrong name or arguments."""

    def check(self, inside: Any) -> None:
        """Raises if no call may start."""

    def suppress_halts(self) -> AbstractContextManager[None]:
        """Catches a halt raised inside the `with`. The run stays halted."""

    def hold_events(self) -> HeldEvents: ...
