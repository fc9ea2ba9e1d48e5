"""A stream that other processes can follow, and send to."""

import asyncio
import threading
import time
import uuid
from collections.abc import Iterable, Iterator

from obagent_otel._compat.event_loops import running_loop
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard, warn_once
from obagent_otel._observers import redis_log, wire
from obagent_otel._observers.dispatch import ListenerScope
from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.loops import Pending
from obagent_otel._observers.memory_stream import MemoryStream
from obagent_otel._observers.redis_log import Cursor, Entry, RedisLog
from obagent_otel._observers.streams import History, Listener

# On an event that came from Redis: the stream that read it, which must not write it again.
_READ_BY = "_read_by"


class RedisStream(MemoryStream):
    """Streams with one address, prefix and `id` are one stream, in whichever process they are.

    Redis is written and read in the background, so it never blocks a run. While it is down, events
    wait in memory and nothing can be received.
    """

    def __init__(
        self, redis_url: str, *, prefix: str = "obagent:stream", id: uuid.UUID | str | None = None
    ) -> None:
        super().__init__(id=id, max_events=0)
        self._log = RedisLog(redis_url, f"{prefix}:{self.id}", lambda: bool(self._runs))
        self.history = History(self._stored)
        # When each run opened, and how many entries this process had written by then.
        self._opened_at: dict[ListenerScope, tuple[float, int]] = {}
        self._listening_since = 0.0
        self._cursor = Cursor(self._log.origin)
        # The generation of the process in which the reading thread runs, if one does.
        self._reading_in: int | None = None

    def follow(self, *, idle_s: float | None = None) -> Iterator[BaseEvent]:
        """The history, and then each event as it comes, with no gap between the two.

        It blocks, and ends only when nothing has come for `idle_s`.
        """
        last = time.monotonic()

        def goes_on() -> bool:
            return idle_s is None or time.monotonic() - last < idle_s

        for event in _decoded(self._log.tail(Cursor(b""), None, goes_on)):
            yield event
            last = time.monotonic()

    def flush(self, timeout: float = redis_log.TIMEOUT_S) -> bool:
        """Whether Redis has taken every event so far, within that many seconds."""
        return self._log.flush(timeout)

    def close(self) -> Pending:
        """Ends the subscriptions, and sends what is waiting or logs its loss. It may be awaited."""
        self._listeners.clear()

        def drain() -> None:
            if not self.flush():
                self._log.abandon()

        if running_loop() is not None:
            return Pending(asyncio.get_running_loop().run_in_executor(None, drain))
        drain()
        return Pending()

    def _stored(self) -> list[BaseEvent]:
        self.flush()
        return list(_decoded(self._log.read_all()))

    def _keep(self, event: BaseEvent) -> None:
        if getattr(event, _READ_BY, None) != self._log.origin:
            with guard:
                self._log.append(wire.encode(event, runtime.config))
        if self._reading_in not in (None, runtime.generation):
            self._listen()

    def _add(self, listener: Listener) -> None:
        if not self._listeners:
            self._listening_since = time.monotonic()
        super()._add(listener)
        self._listen()

    def _opened(self, run: ListenerScope) -> None:
        self._opened_at[run] = time.monotonic(), self._log.count
        super()._opened(run)
        self._listen()

    def _closed(self, run: ListenerScope) -> None:
        super()._closed(run)
        self._opened_at.pop(run, None)

    def _listen(self) -> None:
        with runtime.lock:
            if self._reading_in == runtime.generation:
                return
            if self._reading_in is not None:
                self._cursor = Cursor(self._log.origin)
            self._reading_in = runtime.generation
        arguments = (time.monotonic(),)
        threading.Thread(None, self._read, "obagent-redis", arguments, daemon=True).start()

    def _is_wanted(self) -> bool:
        with runtime.lock:
            if not (self._runs or self._listeners):
                self._reading_in = None
            return self._reading_in is not None

    def _read(self, since: float) -> None:
        for entry in self._log.tail(self._cursor, since, self._is_wanted):
            for event in () if entry.is_own else _decoded([entry]):
                # An alert for an earlier run, however late it is read, must not halt the next.
                runs = [
                    run
                    for run, (at, count) in list(self._opened_at.items())
                    if event.run_id or at <= entry.earliest or count < self._cursor.own_count
                ]
                if runs or (self._listeners and self._listening_since <= entry.latest):
                    setattr(event, _READ_BY, self._log.origin)
                    with guard:
                        self._send_to(runs, event)


def _decoded(entries: Iterable[Entry]) -> Iterator[BaseEvent]:
    for entry in entries:
        try:
            event = wire.decode(entry.body)
        except ValueError as error:
            warn_once(f"obagent: an entry of a RedisStream was skipped: {str(error)[:200]}.")
        else:
            yield event
