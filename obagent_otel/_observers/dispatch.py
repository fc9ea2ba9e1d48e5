"""Delivers one event to its listeners, inline, and then the events that they sent.

The code is async, and also serves callers that cannot await: for them it never suspends.
"""

import asyncio
import copy
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent import futures
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple

from obagent_otel._compat.eager_tasks import start_now
from obagent_otel._compat.event_loops import running_loop
from obagent_otel._core.endings import is_directive
from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import log
from obagent_otel._observers.context import Context, Observer, Stack
from obagent_otel._observers.events import (
    BaseEvent,
    HaltEvent,
    ModelRequest,
    ObserverAlert,
    ToolCallEvent,
    alerts_in,
)
from obagent_otel._observers.loops import LoopBridge, Pending
from obagent_otel._observers.streams import Listener, Stream

# An observer gets an event that it sent. It does not get one that it sent in response to its own
# event, which could loop for ever.
_MAX_SELF_TRIGGERS = 2
_NO_ANSWER = object()


class ListenerScope:
    """Where an event is delivered. This class is for a stream with no run: see `ObserverScope`."""

    run_id = ""

    def __init__(self, stream: Stream, bridge: LoopBridge) -> None:
        self.stream = stream
        self.bridge = bridge
        self.dependencies: dict[Any, Any] = {}
        self.variables: dict[Any, Any] = {}

    def listeners(self) -> list[Listener]:
        return list(self.stream._listeners.values())

    @property
    def is_halted(self) -> bool:
        return False

    def register(self, observer: Observer, stack: Stack, context: Context) -> None:
        try:
            observer.register(stack, context)
        except Exception as error:
            name = getattr(observer, "name", type(observer).__name__)
            self.report(name, error, halts=getattr(observer, "fail_closed", False))

    def stamp(self, event: BaseEvent) -> None:
        """Sets the run and the module on the event."""

    def sent(self, event: BaseEvent) -> None:
        """Called when an event is sent, though its delivery may be queued."""

    def passed(self, event: BaseEvent) -> None:
        """Called with an event that the interrupters have let through."""

    def delivered(self, event: BaseEvent) -> None:
        """Called when an event has reached every listener."""

    def follow_up(self, event: BaseEvent) -> BaseEvent | None:
        """The event that must follow this one's delivery, if any."""
        return None

    def failed(self, name: str, error: BaseException, *, halts: bool) -> ObserverAlert | None:
        """Reports a listener's error, and gives the alert that must follow, if any."""
        log.error("obagent: the observer %s raised.", name, exc_info=error)
        return None

    def report(self, name: str, error: BaseException, *, halts: bool) -> None:
        if (alert := self.failed(name, error, halts=halts)) is not None:
            self.send(alert)

    def left_running(self, task: "asyncio.Task[Any]") -> None:
        """Called with the task of a callback that sync code could not wait for."""

    def send(self, event: BaseEvent) -> Pending:
        if not isinstance(event, BaseEvent):
            raise TypeError(
                f"Only an event of obagent_otel.events can be sent, not a {type(event).__name__}."
            )
        # The sender may use its object again, in another run.
        event = copy.copy(event)
        self.stamp(event)
        self.sent(event)
        running = in_callback.get()
        queued = _Queued(self, event, running.causes if running else ())
        if running is not None and running.dispatch.queue(queued):
            return Pending()
        if running_loop() is None:
            run_unsuspended(Dispatch(CallMode.BLOCK).run(queued))
            return Pending()
        task = start_now(Dispatch(CallMode.AWAIT).run(queued))[1]
        if task is not None:
            self.left_running(task)
        return Pending(task)

    async def emit(self, event: BaseEvent, mode: CallMode) -> "Outcome":
        self.stamp(event)
        return await Dispatch(mode).run(_Queued(self, event, ()))

    def fire(self, listener: Listener, batch: list[BaseEvent]) -> None:
        """Calls a listener for its timer.

        No event is being delivered, so what it sends is not queued.
        """
        timed = Dispatch(CallMode.BLOCK, is_open=False)
        run_unsuspended(timed.call_listener(self, listener, batch, ()))


class Outcome(NamedTuple):
    """The event as the interrupters left it, or None, and what was sent in answer to it."""

    event: BaseEvent | None
    sent: list[BaseEvent]


class _Queued(NamedTuple):
    scope: ListenerScope
    event: BaseEvent
    causes: tuple[Listener, ...]


class _RunningCallback(NamedTuple):
    dispatch: "Dispatch"
    causes: tuple[Listener, ...]


# Set while a callback runs. The calls that it makes are its own, and are not observed.
in_callback: ContextVar[_RunningCallback | None] = ContextVar(
    "obagent_otel.in_callback", default=None
)


class Dispatch:
    """Delivers one event and all that it causes. Those are queued, so a cause comes first."""

    def __init__(self, mode: CallMode, *, is_open: bool = True) -> None:
        self._mode = mode
        self._is_open = is_open
        self._waiting: deque[_Queued] = deque()
        self._cancellation: asyncio.CancelledError | None = None

    def queue(self, queued: _Queued) -> bool:
        """False if the dispatch is over, as for a task that a callback left behind."""
        with runtime.lock:
            if self._is_open:
                self._waiting.append(queued)
            return self._is_open

    def _next(self) -> _Queued | None:
        with runtime.lock:
            self._is_open = bool(self._waiting)
            return self._waiting.popleft() if self._waiting else None

    async def run(self, first: _Queued) -> Outcome:
        first.scope.bridge.capture_loop()
        sent = []
        try:
            passed = await self._deliver(first)
            while (queued := self._next()) is not None:
                sent.append(queued.event)
                await self._deliver(queued)
        finally:
            self._is_open = False
        if self._cancellation is not None:
            raise self._cancellation
        return Outcome(passed, sent)

    async def _deliver(self, queued: _Queued) -> BaseEvent | None:
        scope, original, causes = queued
        listeners = [each for each in scope.listeners() if causes.count(each) < _MAX_SELF_TRIGGERS]
        event: BaseEvent | None = original
        for listener in listeners:
            if listener.interrupt and event is not None:
                event = await self._interrupt(scope, listener, event, causes)
        decided = event and _snapshot(event)
        if event is not None:
            scope.passed(event)
            scope.stream._keep(event)
            for listener in listeners:
                if not listener.interrupt:
                    for payload in self._select(scope, listener, event):
                        await self.call_listener(scope, listener, payload, causes)
        scope.delivered(original)
        if (
            follow_up := scope.follow_up(original) or (event and scope.follow_up(event))
        ) is not None:
            self._waiting.append(_Queued(scope, follow_up, ()))
        return decided

    async def _interrupt(
        self,
        scope: ListenerScope,
        listener: Listener,
        event: BaseEvent,
        causes: tuple[Listener, ...],
    ) -> BaseEvent | None:
        if not self._select(scope, listener, event):
            return event
        answer = await self.call_listener(scope, listener, event, causes)
        if answer is _NO_ANSWER:
            return event
        if isinstance(answer, BaseEvent):
            if answer is not event:
                answer = copy.copy(answer)
                scope.stamp(answer)
            return answer
        if answer is not None:
            wrong = TypeError(
                f"An interrupter returned a {type(answer).__name__}. Return the event, a "
                "replacement, or None to suppress it."
            )
            self._fail(scope, listener, wrong)
            return event
        return None

    def _select(self, scope: ListenerScope, listener: Listener, event: BaseEvent) -> list[Any]:
        try:
            if not listener.condition(event):
                return []
            return [event] if listener.feed is None else listener.feed(event)
        except Exception as error:
            self._fail(scope, listener, error)
            return []

    async def call_listener(
        self, scope: ListenerScope, listener: Listener, payload: Any, causes: tuple[Listener, ...]
    ) -> Any:
        """Calls one listener, and gives its answer."""
        context = Context(scope, listener.stream or scope.stream, listener.state)
        callback = listener.callback
        token = in_callback.set(_RunningCallback(self, (*causes, listener)))
        try:
            if self._mode is CallMode.AWAIT and listener.sync_to_thread and not callback.is_async:
                answer = await self._in_thread(scope, partial(callback, payload, context))
            else:
                answer = callback(payload, context)
            if isinstance(answer, Pending) or not inspect.isawaitable(answer):
                return self._answered(scope, listener, payload, answer)
            rest = self._finish(scope, listener, payload, answer)
            if self._mode is CallMode.AWAIT:
                return await rest
            if self._mode is CallMode.BLOCK:
                return _wait_for(scope.bridge, rest, payload)
            answer, task = start_now(rest)
            if task is None:
                return answer
            scope.left_running(task)
        except asyncio.CancelledError as cancellation:
            # The halt cancels this task by failing a parallel call, and its events must still be
            # sent.
            if self._mode is not CallMode.AWAIT or not scope.is_halted:
                raise
            self._cancellation = cancellation
        except Exception as error:
            if _pauses_call(error, payload):
                raise
            self._fail(scope, listener, error)
        finally:
            in_callback.reset(token)
        return _NO_ANSWER

    async def _in_thread(self, scope: ListenerScope, call: Callable[[], Any]) -> Any:
        """In a halted run it waits through a cancellation, so that events stay in order."""
        answer = asyncio.get_running_loop().run_in_executor(None, copy_context().run, call)
        # LangGraph may cancel a node more than once.
        while not answer.done():
            try:
                await asyncio.shield(answer)
            except asyncio.CancelledError as cancellation:
                if not scope.is_halted:
                    raise
                self._cancellation = cancellation
        return answer.result()

    async def _finish(
        self, scope: ListenerScope, listener: Listener, payload: Any, answer: Awaitable[Any]
    ) -> Any:
        try:
            return self._answered(scope, listener, payload, await answer)
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            is_cancelled = not isinstance(error, Exception) and task and task.cancelling()
            if is_cancelled or _pauses_call(error, payload):
                raise
            self._fail(scope, listener, error)
            return _NO_ANSWER

    def _answered(self, scope: ListenerScope, listener: Listener, payload: Any, answer: Any) -> Any:
        is_replacement = listener.interrupt and isinstance(payload, ObserverAlert | HaltEvent)
        if answer is not payload and not is_replacement and (alerts := alerts_in(answer)):
            for alert in alerts:
                scope.send(alert)
            return _NO_ANSWER
        return None if isinstance(answer, Pending) else answer

    def _fail(self, scope: ListenerScope, listener: Listener, error: BaseException) -> None:
        token = in_callback.set(_RunningCallback(self, (listener,)))
        try:
            scope.report(listener.name, error, halts=listener.fail_closed)
        finally:
            in_callback.reset(token)


def _snapshot(event: BaseEvent) -> BaseEvent:
    """What a subscriber does to the event, or to a list in it, must not reach the real call."""
    snapshot = copy.copy(event)
    for name, value in vars(event).items():
        if isinstance(value, list):
            setattr(snapshot, name, copy.copy(value))
    return snapshot


def _wait_for(bridge: LoopBridge, work: Coroutine[Any, Any, Any], payload: Any) -> Any:
    try:
        return bridge.run(work)
    except futures.CancelledError:
        # The program's loop is shutting down. A call that nobody has approved must not start.
        if _announces_call(payload):
            raise asyncio.CancelledError from None
        return _NO_ANSWER


def _pauses_call(error: BaseException, payload: Any) -> bool:
    """LangGraph's `interrupt()`, which asks a person before the call, is not a failure."""
    return _announces_call(payload) and is_directive(error)


def _announces_call(payload: Any) -> bool:
    events = payload if isinstance(payload, list) else [payload]
    return bool(events) and isinstance(events[-1], (ToolCallEvent, ModelRequest))
