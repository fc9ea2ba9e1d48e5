"""One key of Redis as a log of entries. Appending never waits for the server."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from obagent_otel._core.runtime import runtime
from obagent_otel._guard import log
from obagent_otel._observers.streams import MAX_EVENTS

TIMEOUT_S = 2.0
MAX_WAITING_BYTES = 32 << 20
# How long entries wait for a server that is down, once no run is open.
GIVE_UP_S = 30.0
_KEPT_S = 7 * 24 * 3600
_BLOCK_MS = 250
_RETRY_S = 0.5
_BATCH = 200

_logs: "weakref.WeakSet[RedisLog]" = weakref.WeakSet()


class Entry(NamedTuple):
    """It was written between `earliest` and `latest`, on this process's monotonic clock."""

    body: bytes
    is_own: bool
    earliest: float
    latest: float


class RedisLog:
    def __init__(self, url: str, key: str, is_in_use: Callable[[], bool]) -> None:
        self._url = url
        self._key = key
        self._is_in_use = is_in_use
        self._is_down = False
        self._reset()
        # Refuses a missing library or a bad address now. It does not connect.
        self._client().close()
        _logs.add(self)

    def _reset(self) -> None:
        self.origin = runtime.new_id(16).encode()
        self._changed = threading.Condition()
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._waiting_bytes = 0
        self.count = 0
        self._dropped = 0
        self._is_writing = False

    def _client(self) -> Any:
        try:
            from redis import Redis
            from redis.backoff import NoBackoff
            from redis.retry import Retry
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "RedisStream needs the Redis client. Install it with: pip install redis"
            ) from error
        client = Redis.from_url(
            self._url,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
        )
        # Options in the address beat arguments, and it may be shared with a client that wants text.
        client.connection_pool.connection_kwargs["decode_responses"] = False
        return client

    def append(self, body: bytes) -> None:
        """When too much is waiting, the oldest is dropped: a halt comes last, and matters most."""
        with self._changed:
            self.count += 1
            self._waiting.append((self.count, body))
            self._waiting_bytes += len(body)
            while self._waiting_bytes > MAX_WAITING_BYTES or len(self._waiting) > MAX_EVENTS:
                self._waiting_bytes -= len(self._waiting.popleft()[1])
                self._dropped += 1
            self._changed.notify_all()
            if not self._is_writing:
                threading.Thread(target=self._write, name="obagent-redis", daemon=True).start()
                self._is_writing = True

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._waiting, timeout_s)

    def abandon(self) -> None:
        with self._changed:
            self._dropped += len(self._waiting)
            self._waiting.clear()
            self._waiting_bytes = 0
            self._changed.notify_all()
            self._report_drops()

    def _report_drops(self) -> None:
        if self._dropped:
            log.warning(
                "obagent: %d events were dropped before Redis took them, so the history of %s "
                "lacks them.",
                self._dropped,
                self._key,
            )
            self._dropped = 0

    def _write(self) -> None:
        with self._client() as client:
            last_needed = time.monotonic()
            while batch := self._next_batch():
                if self._attempt(lambda: self._send(client, batch)) is not None:
                    self._forget(batch[-1][0])
                    last_needed = time.monotonic()
                elif self._is_in_use():
                    last_needed = time.monotonic()
                elif time.monotonic() - last_needed > GIVE_UP_S:
                    self.abandon()

    def _next_batch(self) -> list[tuple[int, bytes]]:
        with self._changed:
            while not self._waiting and self._is_in_use():
                self._changed.wait(_BLOCK_MS / 1000)
            self._is_writing = bool(self._waiting)
            return list(islice(self._waiting, _BATCH))

    def _send(self, client: Any, batch: list[tuple[int, bytes]]) -> Any:
        commands = client.pipeline(transaction=False)
        for number, body in batch:
            fields = {"event": body, "origin": self.origin, "number": number}
            commands.xadd(self._key, fields, maxlen=MAX_EVENTS, approximate=True)
        return commands.expire(self._key, _KEPT_S).execute()

    def _forget(self, up_to: int) -> None:
        with self._changed:
            while self._waiting and self._waiting[0][0] <= up_to:
                self._waiting_bytes -= len(self._waiting.popleft()[1])
            self._changed.notify_all()
            self._report_drops()

    def _attempt(self, command: Callable[[], Any]) -> Any:
        """None, after a pause, if Redis failed. One outage gives one warning."""
        try:
            result = command()
        except Exception as error:
            if not self._is_down:
                log.warning(
                    "obagent: Redis failed for %s (%s). Runs go on, but until it is back no other "
                    "process can follow or stop them.",
                    self._key,
                    error,
                )
            self._is_down = True
            time.sleep(_RETRY_S)
            return None
        self._is_down = False
        return result

    def read_all(self) -> list[Entry]:
        """Raises the client's error if Redis does not answer."""
        with self._client() as client:
            return list(Cursor(self.origin).fresh(client.xrange(self._key), (0, 0)))

    def tail(
        self, cursor: "Cursor", since: float | None, goes_on: Callable[[], bool]
    ) -> Iterator[Entry]:
        """Entries as they come, from that monotonic time or from the first. It outlasts outages."""
        with self._client() as client:
            offsets_s = None
            while goes_on():
                if offsets_s is None:
                    if (offsets_s := self._attempt(lambda: _clock_offsets_s(client))) is None:
                        continue
                    if since is not None:
                        cursor.skip_to_ms(int((since - offsets_s[1] - TIMEOUT_S) * 1000))
                read = self._attempt(
                    lambda: client.xread({self._key: cursor.text}, _BATCH, _BLOCK_MS) or []
                )
                yield from cursor.fresh(_entries_in(read or []), offsets_s)


def _clock_offsets_s(client: Any) -> tuple[float, float]:
    """The least and the most that our clock is ahead of the server's, which stamps the entries."""
    least, most = [], []
    for _ in range(3):
        asked = time.monotonic()
        seconds, microseconds = client.time()
        least.append(asked - seconds - microseconds / 1e6)
        most.append(time.monotonic() - seconds - microseconds / 1e6)
    return max(least), min(most)


def _entries_in(reply: Any) -> list[Any]:
    """The client's shape depends on its release, on the protocol and on `legacy_responses`."""
    streams = reply.values() if isinstance(reply, dict) else (entries for _, entries in reply)
    # An entry is a tuple. One shape has a further list around them.
    found = [item for stream in streams for item in stream]
    return [entry for item in found for entry in (item if isinstance(item, list) else [item])]


class Cursor:
    """A reader's position. A write that timed out may be stored twice, and is read once."""

    def __init__(self, own_origin: bytes) -> None:
        self._own_origin = own_origin
        self._position = (0, 0)
        self._numbers: dict[bytes, int] = {}

    @property
    def text(self) -> str:
        return "{}-{}".format(*self._position)

    @property
    def own_count(self) -> int:
        """How many of this process's entries it has passed."""
        return self._numbers.get(self._own_origin, 0)

    def skip_to_ms(self, server_ms: int) -> None:
        self._position = max(self._position, (server_ms, 0))

    def fresh(self, entries: list[Any], offsets_s: tuple[float, float]) -> Iterator[Entry]:
        for entry_id, fields in entries:
            server_ms, serial = map(int, entry_id.split(b"-"))
            self._position = (server_ms, serial)
            origin, number = fields.get(b"origin", b""), fields.get(b"number", b"")
            if origin and number.isdigit():
                if int(number) <= self._numbers.get(origin, 0):
                    continue
                self._numbers[origin] = int(number)
            times = server_ms / 1000 + offsets_s[0], (server_ms + 1) / 1000 + offsets_s[1]
            yield Entry(fields.get(b"event", b""), origin == self._own_origin, *times)


@atexit.register
def _flush_all() -> None:
    deadline = time.monotonic() + TIMEOUT_S
    for each in list(_logs):
        if not each.flush(max(0, deadline - time.monotonic())):
            each.abandon()


def _after_fork() -> None:
    # What was waiting is the parent's to send.
    for each in list(_logs):
        each._reset()


runtime.on_fork(_after_fork)
