"""A stream for subscribers that outlive a run."""

import asyncio
import uuid
from collections import deque
from functools import partial

from obagent_otel._observers.dispatch import ListenerScope
from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.loops import LoopBridge, Pending
from obagent_otel._observers.streams import MAX_EVENTS, History, Listener, Stream


class MemoryStream(Stream):
    """Give it to any number of runs as `stream=`. It keeps the newest `max_events`.

    `storage` and `persist_all` are AG2's. No event here is transient, so all are kept either way.
    """

    def __init__(
        self,
        storage: None = None,
        *,
        id: uuid.UUID | str | None = None,
        persist_all: bool = False,
        max_events: int = MAX_EVENTS,
    ) -> None:
        if storage is not None:
            raise TypeError("MemoryStream takes no storage. Use a RedisStream, or a subscriber.")
        self.id = id or uuid.uuid4()
        self._events: deque[BaseEvent] = deque(maxlen=max_events)
        self.history = History(partial(list, self._events))
        self._listeners: dict[uuid.UUID, Listener] = {}
        # The root of each open run.
        self._runs: dict[ListenerScope, None] = {}
        self._scope: ListenerScope = ListenerScope(self, LoopBridge())

    def _add(self, listener: Listener) -> None:
        self._scope.bridge.capture_loop()
        self._listeners[listener.id] = listener

    def unsubscribe(self, sub_id: uuid.UUID) -> None:
        self._listeners.pop(sub_id, None)

    def send(self, event: BaseEvent, context: object = None) -> Pending:
        """Emits the event in the open run that its `run_id` names, or else in every open run."""
        return self._send_to(list(self._runs), event)

    def _send_to(self, runs: list[ListenerScope], event: BaseEvent) -> Pending:
        named = getattr(event, "run_id", "")
        scopes = [run for run in runs if named in ("", run.run_id)] or [self._scope]
        tasks = [task for scope in scopes if (task := scope.send(event).task)]
        return Pending(asyncio.gather(*tasks) if tasks else None)

    def _opened(self, run: ListenerScope) -> None:
        self._runs[run] = None

    def _closed(self, run: ListenerScope) -> None:
        self._runs.pop(run, None)

    def _keep(self, event: BaseEvent) -> None:
        self._events.append(event)
