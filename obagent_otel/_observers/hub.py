"""Attaches observers to a run, and sends them the events of its modules and calls."""

import asyncio
import time
import weakref
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from obagent_otel._compat.event_loops import running_loop
from obagent_otel._core import endings
from obagent_otel._core.calls import Request, Result
from obagent_otel._core.endings import Ending
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.roots import RootFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel._observers import calls, gate, misses
from obagent_otel._observers.context import Context, Observer
from obagent_otel._observers.dispatch import in_callback
from obagent_otel._observers.events import (
    BaseEvent,
    ModuleCompleted,
    ModuleStarted,
    TaskCompleted,
)
from obagent_otel._observers.halts import Halted
from obagent_otel._observers.memory_stream import MemoryStream
from obagent_otel._observers.observed_run import ObservedRun
from obagent_otel._observers.observers import checked
from obagent_otel._observers.policies import shows_alerts
from obagent_otel._observers.scopes import ObserverScope, ScopedStream

# How long the end of an async run waits for a parallel call to deliver the `HaltEvent`.
_HALT_DELIVERY_LIMIT_S = 5.0


class Options(NamedTuple):
    """The arguments of `observe.run` that concern observers, checked."""

    observers: tuple[Observer, ...] = ()
    shows_alerts: bool = False
    stream: MemoryStream | None = None
    dependencies: Mapping[Any, Any] = {}
    variables: Mapping[Any, Any] = {}

    @classmethod
    def of(
        cls, observers: Any, assembly: Any, stream: Any, dependencies: Any, variables: Any
    ) -> "Options":
        if not isinstance(stream, MemoryStream | None):
            raise TypeError(
                "stream takes a MemoryStream or a RedisStream from obagent_otel.streams, "
                f"not a {type(stream).__name__}."
            )
        given = dict(dependencies or {}), dict(variables or {})
        return cls(checked(observers), shows_alerts(assembly), stream, *given)


NO_OPTIONS = Options()


class HeldEvents:
    """Queues the events of the modules that start and end inside it."""

    def __init__(self) -> None:
        self.events: list[tuple[ObserverScope, BaseEvent]] = []

    def __enter__(self) -> Self:
        self._token = _held.set(self)
        return self

    def __exit__(self, *raised: object) -> None:
        _held.reset(self._token)

    async def announce(self, mode: CallMode) -> None:
        for scope, event in self.events:
            await gate.announce(scope, event, mode)


_held: ContextVar[HeldEvents | None] = ContextVar("obagent_otel.held", default=None)


class Hub(ObservedRun):
    """Implements the protocol of `_core/hubs.py`."""

    def __init__(self, top: ModuleFrame, options: Options, objective: str) -> None:
        super().__init__(top, options.stream or MemoryStream())
        self.add_options(options)
        if (outer := self.outer) is not None:
            self.add_options(Options(dependencies=outer.dependencies, variables=outer.variables))
        self._objective = objective
        self._completed: weakref.WeakSet[Frame] = weakref.WeakSet()
        # For each open module that has observers, or is declared to be a model call.
        self._model_calls_before: dict[Frame, int] = {}
        self._streams: dict[ModuleFrame, ScopedStream] = {}
        run = top.run
        run.hub = self
        run.run_id = run.run_id or runtime.new_id(32)
        run.captures = run.collects
        runtime.has_observers = True
        self.bridge.capture_loop()
        self.root_scope = ObserverScope(self, top)

    def add_options(self, options: Options) -> None:
        """Adds the options that the run does not have yet."""
        self.shows_alerts |= options.shows_alerts
        for key, value in list(options.dependencies.items()):
            self.dependencies.setdefault(key, value)
        for key, value in list(options.variables.items()):
            self.variables.setdefault(key, value)

    def attach(self, frame: ModuleFrame, observers: Iterable[Observer]) -> None:
        """Registers observers for a module and all beneath it, unless one above has them."""
        scope = ObserverScope(self, frame)
        with runtime.lock:
            scoped = frame.scoped_stream = frame.scoped_stream or ScopedStream(scope)
            self._streams[frame] = scoped
            self._model_calls_before.setdefault(frame, 0 if frame is self.top else self.model_calls)
        fresh = []
        for observer in observers:
            if not any(known is observer for above in scope.streams() for known in above.observers):
                scoped.observers.append(observer)
                fresh.append(observer)
        for observer in fresh:
            scope.register(observer, scoped.stack, Context(scope, scoped, {}))
        if frame.ending is not None:
            self._close(frame)

    def observe_call(self, frame: Frame, request: Request) -> calls.ObservedCall | None:
        scope = gate.scope_of(frame)
        return None if scope is None else calls.ObservedCall(scope, request)

    def report_calls(
        self, frame: Frame, finished: Iterable[tuple[Request, Result]], *, once: bool
    ) -> None:
        if (scope := gate.scope_of(frame)) is not None:
            calls.report(scope, finished, once=once)

    def report_late(
        self,
        frame: Frame,
        request: Request,
        result: Result | None,
        ending: Ending,
        start_ns: int = 0,
    ) -> None:
        if (scope := gate.scope_of(frame)) is not None:
            call = calls.ObservedCall(scope, request)
            with self.suppress_halts():
                run_unsuspended(call.report_late(result, ending, start_ns))

    def report_miss(self, frame: Frame, request: Request) -> None:
        if (scope := gate.scope_of(frame)) and (event := calls.event_of(request)):
            misses.report_unseen(scope, event)

    def hold_events(self) -> HeldEvents:
        return HeldEvents()

    def started(self, frame: Frame) -> None:
        if isinstance(frame, ModuleFrame) and frame.kind == "llm" and frame.declared:
            self._model_calls_before[frame] = self.model_calls
        if isinstance(frame, ModuleFrame) and not frame.is_quiet:
            self._announce(frame, ModuleStarted(frame.name, frame.kind, frame.declared))

    def ending(self, frame: Frame, ending: Ending) -> Ending:
        if isinstance(frame, ModuleFrame) and (event := self._completion(frame, ending)):
            self._announce(frame, event)
        ending = self._with_halt(frame, ending)
        if frame in self._model_calls_before:
            self._report_blind_spots(frame, ending)
        if frame is self.top:
            self._finish(ending)
        if isinstance(frame, ModuleFrame):
            self._close(frame)
        return ending

    async def complete(self, frame: ModuleFrame, ending: Ending) -> None:
        await self.wait_for_callbacks()
        if frame is self.top and self.fatal is not None and not self.halt_delivered.done():
            await asyncio.wait(
                [asyncio.wrap_future(self.halt_delivered)], timeout=_HALT_DELIVERY_LIMIT_S
            )
        if frame.ending is None and (event := self._completion(frame, ending)) is not None:
            await ObserverScope(self, frame).emit(event, CallMode.AWAIT)

    def _report_blind_spots(self, frame: Frame, ending: Ending) -> None:
        saw_model_call = self.model_calls > self._model_calls_before.pop(frame, 0)
        is_opened = frame is not self.top or self._has_boundary
        if is_opened and ending.status != endings.HALTED and (scope := gate.scope_of(frame)):
            # One that failed may never have reached its model.
            saw_model_call |= ending.status != endings.SUCCESS
            saw_tool_call = frame.module.kind != "llm" and self.tool_calls > 0
            with guard:
                misses.report_blind_spots(
                    scope, saw_model_call=saw_model_call, saw_tool_call=saw_tool_call
                )
                matcher = frame.run.matcher if frame is self.top else None
                for call in matcher.never_reported() if matcher else ():
                    misses.report_never_seen(scope, calls.call_event(*call))

    def _with_halt(self, frame: Frame, ending: Ending) -> Ending:
        if (hub := self.halting()) is None:
            return ending
        if frame is self.top:
            return Ending(endings.HALTED, output={"halted": hub.halted().reason})
        is_cut_short = ending.status == endings.INTERRUPTED or isinstance(ending.error, Halted)
        return Ending(endings.HALTED) if is_cut_short else ending

    def _completion(self, frame: ModuleFrame, ending: Ending) -> ModuleCompleted | None:
        with runtime.lock:
            if frame.is_quiet or frame in self._completed or in_callback.get() is not None:
                return None
            self._completed.add(frame)
        status = _status(frame, self._with_halt(frame, ending))
        return ModuleCompleted(
            frame.name,
            frame.kind,
            frame.declared,
            status,
            False if status == endings.FAILED else frame.ok,
            frame.output,
            (time.time_ns() - frame.start_ns) / 1e9,
        )

    def _announce(self, frame: Frame, event: BaseEvent) -> None:
        if in_callback.get() is not None:
            return
        if (held := _held.get()) is not None:
            held.events.append((ObserverScope(self, frame), event))
        else:
            mode = CallMode.BLOCK if running_loop() is None else CallMode.START
            try:
                run_unsuspended(ObserverScope(self, frame).emit(event, mode))
            except BaseException as error:
                # Ctrl-C in a callback: nothing else would end the module and stop its timers.
                if not isinstance(event, TaskCompleted):
                    frame.end(endings.ending_of(error))
                raise

    def _close(self, frame: ModuleFrame) -> None:
        """Stops timers. Listeners stay, so that a task which was left running is still guarded."""
        for closing in list(self._streams) if frame is self.top else [frame]:
            if (scoped := self._streams.pop(closing, None)) is not None:
                scoped.close()

    def _finish(self, ending: Ending) -> None:
        top, run = self.top, self.top.run
        self.stream._closed(self.root_scope)
        for work in reversed(list(run.unfinished)) if self.unwinding else ():
            work.unwind(self.unwinding)
        if not run.recording:
            for work in reversed(list(run.unfinished)):
                work.reap()
        if isinstance(self.outer, Hub) and top.parent is not None:
            status = _status(top, ending)
            task = TaskCompleted(
                run.run_id, run.agent, self._objective, top.output, self.usage, status
            )
            self.outer._announce(top.parent, task)


def hub_for(frame: ModuleFrame, options: Options = NO_OPTIONS, objective: str = "") -> Hub:
    """The hub of the frame's run, made now if nothing has observed it so far."""
    run = frame.run
    with runtime.lock:
        if isinstance(run.hub, Hub):
            return run.hub
        hub = Hub(run.root if run.is_real else frame, options, objective)
    hub.stream._opened(hub.root_scope)
    hub.attach(hub.top, (*run.config.observers, *options.observers))
    return hub


def _status(frame: ModuleFrame, ending: Ending) -> str:
    if ending is not endings.RETURNED:
        return ending.status
    stated_status = frame.stated_status if isinstance(frame, RootFrame) else endings.SUCCESS
    return endings.PAUSED if frame.pauses and stated_status == endings.SUCCESS else stated_status
