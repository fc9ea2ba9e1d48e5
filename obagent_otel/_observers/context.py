"""What a callback knows of its run, and its way to speak in it."""

from typing import TYPE_CHECKING, Any

from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.loops import Pending

if TYPE_CHECKING:
    from obagent_otel._observers.dispatch import ListenerScope
    from obagent_otel._observers.streams import Stream


class Context:
    """`dependencies` and `variables` are the run's. `state` is this observer's own, in this run."""

    def __init__(self, scope: "ListenerScope", stream: "Stream", state: dict[str, Any]) -> None:
        self._scope = scope
        self.stream = stream
        self.state = state
        self.dependencies: dict[Any, Any] = scope.dependencies
        self.variables: dict[Any, Any] = scope.variables

    @property
    def run_id(self) -> str:
        return self._scope.run_id

    def send(self, event: BaseEvent) -> Pending:
        """Emits an event in this run. An async callback may await it, and a sync one just calls it.

        It is delivered once the event in hand has reached every observer, and before the call that
        this event announces can start.
        """
        return self._scope.send(event)
