"""What the observers of one run share: its stream, its alerts, and whether it is halted."""

import asyncio
import weakref
from collections import deque
from concurrent import futures
from contextlib import AbstractContextManager, suppress
from typing import Any

from obagent_otel._core import endings
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._observers.dispatch import in_callback
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    ToolCallEvent,
    Usage,
)
from obagent_otel._observers.halts import Halted, HaltSignal, reason_of
from obagent_otel._observers.loops import LoopBridge
from obagent_otel._observers.memory_stream import MemoryStream
from obagent_otel._observers.streams import MAX_EVENTS

# A run that never shows its alerts must not collect them without end.
_MAX_WAITING = 100


class PendingAlerts:
    """The alerts of one run that the model has not seen."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, ...], ObserverAlert] = {}
        self._shown: set[tuple[str, ...]] = set()

    def add(self, alert: ObserverAlert) -> None:
        with runtime.lock:
            if (key := _key(alert)) not in self._shown:
                self._waiting[key] = alert
            if len(self._waiting) > _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]

    def take(self) -> list[ObserverAlert]:
        with runtime.lock:
            taken, self._waiting = self._waiting, {}
            self._shown.update(taken)
        return list(taken.values())

    def put_back(self, alerts: list[ObserverAlert]) -> None:
        """For a call that failed, so that the next attempt shows them."""
        with runtime.lock:
            back = {_key(alert): alert for alert in alerts}
            self._shown.difference_update(back)
            self._waiting = back | self._waiting


def _key(alert: ObserverAlert) -> tuple[str, ...]:
    return str(alert.source), str(alert.severity), str(alert.message)


class ObservedRun:
    """`top` is the run's root. `Halted` is raised at its end only if the program opened it."""

    def __init__(self, top: ModuleFrame, stream: MemoryStream) -> None:
        self.top = top
        self.outer = observed_run_of(top.parent)
        self.stream = stream
        self.bridge = LoopBridge()
        self.dependencies: dict[Any, Any] = {}
        self.variables: dict[Any, Any] = {}
        self.shows_alerts = False
        self.pending_alerts = PendingAlerts()
        self.usage = Usage()
        self.fatal: ObserverAlert | None = None
        self.halted_ns = 0
        self.halt_delivered: futures.Future[None] = futures.Future()
        # Whether the halt was turned into a reply, so that the program may go on without calls.
        self.has_replied = False
        self.left_running: set[asyncio.Task[Any]] = set()
        # The frames that a halt has been raised inside.
        self.unwinding: weakref.WeakSet[Frame] = weakref.WeakSet()
        # The latest replies and tool calls, which `record_messages` must not announce again.
        self.announced_ids: deque[str | None] = deque(maxlen=MAX_EVENTS)
        # They grow whenever a call is announced, here or in a nested run.
        self.model_calls = self.tool_calls = 0
        # The warnings about missed calls that have been given.
        self.misses: set[str] = set()
        self._has_boundary = isinstance(top, RootFrame) and top.has_boundary
        self._generation = runtime.generation

    def count(self, event: BaseEvent) -> None:
        run: ObservedRun | None = self
        while run is not None:
            run.model_calls += isinstance(event, ModelRequest | ModelResponse)
            run.tool_calls += isinstance(event, ToolCallEvent)
            run = run.outer

    def halting(self) -> "ObservedRun | None":
        """The outermost run, of this one and those around it, that is halted."""
        above = self.outer.halting() if self.outer else None
        return above or (self if self.fatal is not None else None)

    def check(self, inside: Frame) -> None:
        """Raises if no call may start."""
        if (run := self.halting()) is not None and in_callback.get() is None:
            run.has_replied = False
            _mark_unwinding(inside)
            # A signal that no boundary will catch would take a worker thread or process with it.
            is_caught = run.top.ending is None and run._generation == runtime.generation
            if run._has_boundary and is_caught:
                raise HaltSignal(run.halted().reason)
            raise run.halted()

    def suppress_halts(self) -> AbstractContextManager[None]:
        return suppress(HaltSignal, Halted)

    def halted(self) -> Halted:
        assert self.fatal is not None
        return Halted(reason_of(self.fatal), self.fatal.source, [self.fatal], self.top.run.run_id)

    def refuse_if_halted(self, frame: Frame) -> None:
        """Ends a module that has just started, and raises, if the run is halted."""
        is_boundary = frame is self.top and self._has_boundary
        if not is_boundary and (run := self.halting()) is not None and not run.has_replied:
            try:
                self.check(frame)
            except (HaltSignal, Halted) as error:
                frame.end(endings.ending_of(error))
                raise

    async def wait_for_callbacks(self) -> None:
        """Waits for the callbacks that sync code started on this loop and could not wait for."""
        if self.left_running and in_callback.get() is None:
            loop = asyncio.get_running_loop()
            while tasks := [t for t in list(self.left_running) if t.get_loop() is loop]:
                await asyncio.wait(tasks)
                self.left_running.difference_update(tasks)

    def leave(self, frame: ModuleFrame, error: BaseException | None) -> None:
        """At the end of a run: raises if it was halted, even if the signal was swallowed."""
        if frame is not self.top or not self._has_boundary or not _may_replace(error):
            return
        run = self.halting()
        if run is None or frame.ending is None or frame.ending.status != endings.HALTED:
            return
        if run.has_replied and not _holds_signal(error):
            return
        if run is not self:
            run.check(frame)
        halted = run.halted()
        if isinstance(error, HaltSignal):
            raise halted.with_traceback(error.__traceback__) from None
        raise halted from error


def observed_run_of(frame: Frame | None) -> ObservedRun | None:
    hub = None if frame is None else frame.run.hub
    return hub if isinstance(hub, ObservedRun) else None


def _mark_unwinding(frame: Frame | None) -> None:
    while frame is not None:
        if (run := observed_run_of(frame)) is not None:
            run.unwinding.add(frame)
        frame = frame.parent


def _may_replace(error: BaseException | None) -> bool:
    """Ctrl-C, exit and cancellation are the program's own, and pass through."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_may_replace, error.exceptions))
    return error is None or isinstance(error, (Exception, HaltSignal))


def _holds_signal(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(HaltSignal) is not None
    return isinstance(error, HaltSignal)
