"""The context that a callback gets: its run's values, and a way to send events."""

from contextlib import AsyncExitStack, ExitStack
from typing import Any, Protocol

from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.injection import RunValues
from obagent_otel._observers.loops import Pending
from obagent_otel._observers.streams import Stream

Stack = ExitStack | AsyncExitStack


class Observer(Protocol):
    def register(self, stack: Stack, context: "Context") -> None:
        """Subscribes to `context.stream`. The stack closes when the run or module ends."""


class _Scope(Protocol):
    """The `ListenerScope` in which a callback is called."""

    run_id: str
    dependencies: dict[Any, Any]
    variables: dict[Any, Any]

    def send(self, event: BaseEvent) -> Pending: ...

    def register(self, observer: Observer, stack: Stack, context: "Context") -> None: ...

    def report(self, name: str, error: BaseException, *, halts: bool) -> None: ...


class Context(RunValues):
    """`dependencies` and `variables` are the run's. `state` is this observer's own, in this run."""

    def __init__(self, place: _Scope, stream: Stream, state: dict[str, Any]) -> None:
        self._scope = place
        self.stream = stream
        self.state = state
        self.dependencies: dict[Any, Any] = place.dependencies
        self.variables: dict[Any, Any] = place.variables

    @property
    def run_id(self) -> str:
        return self._scope.run_id

    def send(self, event: BaseEvent) -> Pending:
        """Emits an event in this run. An async callback may await it, and a sync one just calls it.

        It is delivered after the current event has reached every observer, and before the call that
        the current event announces can start.
        """
        return self._scope.send(event)
