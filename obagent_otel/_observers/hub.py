"""What observers add to one run: its stream, its latch, and the events of its modules."""

import asyncio
import time
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent import futures
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID

from obagent_otel._core import endings, process
from obagent_otel._core.endings import Ending
from obagent_otel._core.frames import Frame
from obagent_otel._core.modules import ModuleFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._observers import loops
from obagent_otel._observers.context import Context
from obagent_otel._observers.dispatch import CallMode, in_callback
from obagent_otel._observers.events import (
    BaseEvent,
    ModuleCompleted,
    ModuleStarted,
    ObserverAlert,
    TaskCompleted,
    Usage,
)
from obagent_otel._observers.halts import Halted, HaltSignal, reason_of
from obagent_otel._observers.observers import Observer, checked
from obagent_otel._observers.policies import Unshown, shows_alerts
from obagent_otel._observers.scopes import ObserverScope, ScopedStream
from obagent_otel._observers.streams import MAX_EVENTS, MemoryStream

# How long the end of an async run waits for a parallel call to finish telling of the halt.
_TELLING_LIMIT_S = 5.0

# While there is none, LangChain's callbacks go straight to recording.
living: "weakref.WeakSet[Hub]" = weakref.WeakSet()
# Set by a caller that can wait properly, to take over the events of the frames that it moves.
held_events: ContextVar[list[tuple[ObserverScope, BaseEvent]] | None] = ContextVar(
    "obagent_otel.held", default=None
)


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


class Hub:
    """`top` is the run's root. Only a run that the program opened has a boundary to halt at."""

    def __init__(self, top: ModuleFrame, options: Options, objective: str) -> None:
        run = top.run
        self.top = top
        outer = top.parent.run.hub if top.parent else None
        self.outer: Hub | None = outer
        self.stream = options.stream or MemoryStream()
        self.bridge = loops.LoopBridge()
        self.dependencies: dict[Any, Any] = {}
        self.variables: dict[Any, Any] = {}
        self.shows_alerts = False
        self.adopt(options)
        if outer is not None:
            self.adopt(Options(dependencies=outer.dependencies, variables=outer.variables))
        self.unshown = Unshown()
        self.usage = Usage()
        self.fatal: ObserverAlert | None = None
        self.halt_heard: futures.Future[None] = futures.Future()
        # Whether the halt has become a reply, so that the program may go on without its calls.
        self.has_replied = False
        self.left_running: set[asyncio.Task[Any]] = set()
        # Calls that have started, by LangChain's run id.
        self.calls: dict[UUID, object] = {}
        # The frames that a halt has been raised inside.
        self.unwinding: weakref.WeakSet[Frame] = weakref.WeakSet()
        # The latest replies and tool calls, which `record_messages` must not announce again.
        self.heard_ids: deque[str | None] = deque(maxlen=MAX_EVENTS)
        self._objective = objective
        self._has_boundary = isinstance(top, RootFrame) and top.has_boundary
        self._generation = process.generation
        self._completed: weakref.WeakSet[Frame] = weakref.WeakSet()
        self._streams: dict[ModuleFrame, ScopedStream] = {}
        run.hub = self
        run.run_id = run.run_id or process.new_id(32)
        run.captures = run.collects
        living.add(self)
        self.bridge.notice()
        self.root_scope = ObserverScope(self, top)

    def adopt(self, options: Options) -> None:
        """Takes what the run does not have yet."""
        self.shows_alerts |= options.shows_alerts
        for key, value in list(options.dependencies.items()):
            self.dependencies.setdefault(key, value)
        for key, value in list(options.variables.items()):
            self.variables.setdefault(key, value)

    def attach(self, frame: ModuleFrame, observers: Iterable[Observer]) -> None:
        """Registers observers for a module and all beneath it, unless one above has them."""
        scope = ObserverScope(self, frame)
        with process.lock:
            scoped = frame.scoped_stream = frame.scoped_stream or ScopedStream(scope)
            self._streams[frame] = scoped
        fresh = []
        for observer in observers:
            if not any(known is observer for above in scope.streams() for known in above.observers):
                scoped.observers.append(observer)
                fresh.append(observer)
        for observer in fresh:
            scope.register(observer, scoped.stack, Context(scope, scoped, {}))
        if frame.ending is not None:
            self._close(frame)

    def halting(self) -> "Hub | None":
        """The outermost run, of this one and those around it, that is halted."""
        above = self.outer.halting() if self.outer else None
        return above or (self if self.fatal is not None else None)

    def check(self, inside: Frame) -> None:
        """Raises if no call may start."""
        if (hub := self.halting()) is not None and in_callback.get() is None:
            hub.has_replied = False
            _mark_unwinding(inside)
            # A signal that no boundary will catch would take a worker thread or process with it.
            is_caught = hub.top.ending is None and hub._generation == process.generation
            if hub._has_boundary and is_caught:
                raise HaltSignal(hub.halted().reason)
            raise hub.halted()

    def halted(self) -> Halted:
        assert self.fatal is not None
        return Halted(reason_of(self.fatal), self.fatal.source, [self.fatal], self.top.run.run_id)

    def admit(self, frame: Frame) -> None:
        """Ends a module that has just started, and raises, if the run is halted."""
        is_boundary = frame is self.top and self._has_boundary
        if not is_boundary and (hub := self.halting()) is not None and not hub.has_replied:
            try:
                self.check(frame)
            except (HaltSignal, Halted) as error:
                frame.end(endings.ending_of(error))
                raise

    async def settle(self) -> None:
        """Waits for the callbacks that sync code started on this loop and could not wait for."""
        if self.left_running and in_callback.get() is None:
            loop = asyncio.get_running_loop()
            while tasks := [t for t in list(self.left_running) if t.get_loop() is loop]:
                await asyncio.wait(tasks)
                self.left_running.difference_update(tasks)

    def started(self, frame: Frame) -> None:
        if isinstance(frame, ModuleFrame) and not frame.is_quiet:
            self._announce(frame, ModuleStarted(frame.name, frame.kind, frame.declared))

    def ending(self, frame: Frame, ending: Ending) -> Ending:
        """Announces a frame that is about to end, and gives the ending that it really has."""
        if isinstance(frame, ModuleFrame) and (event := self._completion(frame, ending)):
            self._announce(frame, event)
        ending = self._with_halt(frame, ending)
        if frame is self.top:
            self._finish(ending)
        if isinstance(frame, ModuleFrame):
            self._close(frame)
        return ending

    async def complete(self, frame: ModuleFrame, ending: Ending) -> None:
        """The first half of `ending`, for `async with`, which can wait for async callbacks."""
        await self.settle()
        if frame is self.top and self.fatal is not None and not self.halt_heard.done():
            await asyncio.wait([asyncio.wrap_future(self.halt_heard)], timeout=_TELLING_LIMIT_S)
        if frame.ending is None and (event := self._completion(frame, ending)) is not None:
            await ObserverScope(self, frame).emit(event, CallMode.AWAIT)

    def leave(self, frame: ModuleFrame, error: BaseException | None) -> None:
        """The boundary: raises if the run was halted, whatever became of the signal on its way."""
        if frame is not self.top or not self._has_boundary or not _may_replace(error):
            return
        hub = self.halting()
        if hub is None or frame.ending is None or frame.ending.status != endings.HALTED:
            return
        if hub.has_replied and not _holds_signal(error):
            return
        if hub is not self:
            hub.check(frame)
        halted = hub.halted()
        if isinstance(error, HaltSignal):
            raise halted.with_traceback(error.__traceback__) from None
        raise halted from error

    def _with_halt(self, frame: Frame, ending: Ending) -> Ending:
        if (hub := self.halting()) is None:
            return ending
        if frame is self.top:
            return Ending(endings.HALTED, output={"halted": hub.halted().reason})
        is_cut_short = ending.status == endings.INTERRUPTED or isinstance(ending.error, Halted)
        return Ending(endings.HALTED) if is_cut_short else ending

    def _completion(self, frame: ModuleFrame, ending: Ending) -> ModuleCompleted | None:
        with process.lock:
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
        if (held := held_events.get()) is not None:
            held.append((ObserverScope(self, frame), event))
        else:
            mode = CallMode.BLOCK if loops.running_loop() is None else CallMode.START
            try:
                loops.run_unsuspended(ObserverScope(self, frame).emit(event, mode))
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
        if self.unwinding:
            self._end_unwound_calls()
        if not run.recording:
            for awaited in reversed(list(run.awaited)):
                awaited.reap()
        if self.outer is not None and top.parent is not None:
            status = _status(top, ending)
            task = TaskCompleted(
                run.run_id, run.agent, self._objective, top.output, self.usage, status
            )
            self.outer._announce(top.parent, task)

    def _end_unwound_calls(self) -> None:
        """Older releases of LangChain report no end for a tool that a halt passed through."""
        # Imported late: it brings in LangChain.
        from obagent_otel._integrations.langchain import links

        for link in map(links.find, reversed(list(self.calls))):
            if link is not None and link.frame in self.unwinding:
                link.close(Ending(endings.HALTED))


def hub_for(frame: ModuleFrame, options: Options = NO_OPTIONS, objective: str = "") -> Hub:
    """The hub of the frame's run, made now if nothing has observed it so far."""
    run = frame.run
    with process.lock:
        if run.hub is not None:
            return run.hub
        hub = Hub(run.root if run.is_real else frame, options, objective)
    # Imported late: it brings in LangChain.
    from obagent_otel._observers.handler import install

    install()
    hub.stream._opened(hub.root_scope)
    hub.attach(hub.top, (*run.config.observers, *options.observers))
    return hub


def _mark_unwinding(frame: Frame | None) -> None:
    while frame is not None:
        if frame.run.hub is not None:
            frame.run.hub.unwinding.add(frame)
        frame = frame.parent


def _status(frame: ModuleFrame, ending: Ending) -> str:
    if ending is not endings.RETURNED:
        return ending.status
    stated_status = frame.stated_status if isinstance(frame, RootFrame) else endings.SUCCESS
    return endings.PAUSED if frame.pauses and stated_status == endings.SUCCESS else stated_status


def _may_replace(error: BaseException | None) -> bool:
    """Ctrl-C, exit and cancellation are the program's own, and pass through."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_may_replace, error.exceptions))
    return error is None or isinstance(error, (Exception, HaltSignal))


def _holds_signal(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(HaltSignal) is not None
    return isinstance(error, HaltSignal)
