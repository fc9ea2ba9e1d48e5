"""The scope of an event in a run: which listeners get it, and what an alert there does."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from concurrent import futures
from contextlib import ExitStack, suppress
from typing import Any

from obagent_otel._core.context import Activation
from obagent_otel._core.endings import describe
from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import log
from obagent_otel._observers.alert_spans import record_alert
from obagent_otel._observers.context import Observer
from obagent_otel._observers.dispatch import ListenerScope
from obagent_otel._observers.events import (
    BaseEvent,
    HaltEvent,
    ModelResponse,
    ObserverAlert,
    Severity,
    TaskCompleted,
    is_fatal,
)
from obagent_otel._observers.halts import Halted, alert_of, reason_of
from obagent_otel._observers.loops import Pending
from obagent_otel._observers.observed_run import ObservedRun
from obagent_otel._observers.streams import Listener, Stream


class ObserverScope(ListenerScope):
    def __init__(self, run: ObservedRun, frame: Frame) -> None:
        self.run = run
        self.frame = frame
        self.run_id = frame.run.run_id
        self.stream = run.stream
        self.bridge = run.bridge
        self.dependencies = run.dependencies
        self.variables = run.variables

    def streams(self) -> Iterator["ScopedStream"]:
        """Innermost first."""
        module = self.frame.module
        while True:
            if module.scoped_stream is not None:
                yield module.scoped_stream
            if module.caller is None:
                return
            module = module.caller

    def listeners(self) -> list[Listener]:
        found = super().listeners()
        for scoped in reversed(list(self.streams())):
            found += list(scoped._listeners.values())
        return found

    @property
    def is_halted(self) -> bool:
        return self.run.fatal is not None

    def send(self, event: BaseEvent) -> Pending:
        if isinstance(event, HaltEvent):
            # In AG2 that is how to halt. Here the run sends the only one, after a FATAL alert.
            event = alert_of(event)
        return super().send(event)

    def stamp(self, event: BaseEvent) -> None:
        module = self.frame.module
        event.run_id, event.module_key = self.run_id, module.module_key
        event.inst_id = module.span_id

    def sent(self, event: BaseEvent) -> None:
        # Halts at once, so that no parallel call starts while slow observers handle earlier events.
        if isinstance(event, ObserverAlert) and is_fatal(event) and not self._may_change(event):
            self.halt_run(event)

    def _may_change(self, alert: ObserverAlert) -> bool:
        with suppress(Exception):
            return any(each.interrupt and each.condition(alert) for each in self.listeners())
        return True

    def passed(self, event: BaseEvent) -> None:
        if isinstance(event, ModelResponse | TaskCompleted):
            with runtime.lock:
                self.run.usage += event.usage
        elif isinstance(event, ObserverAlert) and event is not self.run.fatal:
            if not is_fatal(event):
                self.run.pending_alerts.add(event)
            elif self.halt_run(event):
                return
            record_alert(self.frame, event)

    def halt_run(self, alert: ObserverAlert) -> bool:
        with runtime.lock:
            if self.run.fatal is not None:
                return False
            self.run.fatal, self.run.halted_ns = alert, time.time_ns()
        # A halt after the run's end stops only the tasks that were left running.
        record_alert(self.frame, alert, halt=self.run.top.ending is None)
        return True

    def delivered(self, event: BaseEvent) -> None:
        if isinstance(event, HaltEvent):
            with suppress(futures.InvalidStateError):
                self.run.halt_delivered.set_result(None)

    def follow_up(self, event: BaseEvent) -> BaseEvent | None:
        if not isinstance(event, ObserverAlert) or event is not self.run.fatal:
            return None
        halt = HaltEvent(reason_of(event), event.source, [event])
        self.stamp(halt)
        return halt

    def failed(self, name: str, error: BaseException, *, halts: bool) -> ObserverAlert | None:
        if isinstance(error, Halted) and not error.run_id:
            # A callback may raise `Halted` to halt the run.
            alert = ObserverAlert(error.source or name, Severity.FATAL, error.reason)
            return alert if self.run.fatal is None else None
        outcome = "It is fail_closed, so the run is halted" if halts else "The run goes on"
        log.error("obagent: the observer %s raised. %s.", name, outcome, exc_info=error)
        alert = ObserverAlert(
            name,
            Severity.FATAL if halts else Severity.WARNING,
            f"The observer {name} raised {describe(error)}",
            {"error": type(error).__qualname__},
        )
        if halts and self.run.fatal is None:
            return alert
        # Recorded, not sent: it is not advice for the model, and sending it could fail again.
        record_alert(self.frame, alert)
        return None

    def left_running(self, task: "asyncio.Task[Any]") -> None:
        self.run.left_running.add(task)
        task.add_done_callback(self.run.left_running.discard)

    def fire(self, listener: Listener, batch: list[BaseEvent]) -> None:
        # A timer's thread has no context, and what its callback does belongs in this module.
        with Activation(self.frame):
            super().fire(listener, batch)


class ScopedStream(Stream):
    """`ctx.stream`: the events of one run, or of one module and all beneath it."""

    def __init__(self, scope: ObserverScope) -> None:
        self._scope: ObserverScope = scope
        self.id = scope.stream.id
        self.history = scope.stream.history
        self._listeners: dict[uuid.UUID, Listener] = {}
        self.observers: list[Observer] = []
        self.stack = ExitStack()

    def _add(self, listener: Listener) -> None:
        listener.stream = self
        listener.id = uuid.uuid4()
        self._listeners[listener.id] = listener

    def unsubscribe(self, sub_id: uuid.UUID) -> None:
        self._listeners.pop(sub_id, None)

    def send(self, event: BaseEvent, context: object = None) -> Pending:
        return self._scope.send(event)

    def close(self) -> None:
        try:
            self.stack.close()
        except Exception as error:
            self._scope.failed("clean-up", error, halts=False)
