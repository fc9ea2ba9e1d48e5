"""One ClickHouse database, embedded or on a server, that any thread can use."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Final

import orjson
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from obagent_collector.projection.rows import Row
from obagent_collector.store.chunking import chunks
from obagent_collector.store.errors import QueryError, StoreError, StoreUnavailable
from obagent_semconv.text import storable

_MAX_IDLE_CLIENTS: Final = 8

# ClickHouse's error codes for the server's own transient trouble: files and disk space, too many
# queries or parts, the network, replicas and Keeper, shutting down.
_TRANSIENT_CODES: Final = frozenset(
    {74, 75, 76, 95, 96, 202, 203, 209, 210, 236, 242, 243, 252, 279, 285, 319, 425, 439, 999, 1001}
)
# A backslash pair is matched too, so that the text `\\u0000` is not taken for an escape.
_NUL_ESCAPE: Final = re.compile(r"(\\\\)|\\u0000")
_JSON_COLUMNS: Final = frozenset(
    {"input", "output", "view", "images", "parameters", "payloads", "structure", "display"}
)


class Database:
    """Lends each caller a client of its own, since one client runs one query at a time."""

    def __init__(
        self, name: str, cluster: str | None, connect: Callable[[], Client], is_shared: bool = True
    ) -> None:
        for what, value in (("database", name), ("cluster", cluster)):
            if value is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", value):
                raise StoreError(f"The {what} name {value!r} must be letters, digits, _ and -.")
        self.name = name
        self.cluster = cluster
        # True on a ClickHouse server, which other processes use too. False when embedded.
        self.is_shared = is_shared
        self._connect = connect
        self._idle: list[Client] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def new_client(self) -> Client:
        """A client that the caller must close. It can connect before the database exists."""
        if self._is_closed:
            raise StoreUnavailable("The store is closed.")
        try:
            client = self._connect()
        except (ClickHouseError, OSError) as error:
            raise StoreUnavailable(f"Cannot connect to ClickHouse: {error}") from error
        client.database = self.name
        return client

    @contextmanager
    def client(self) -> Iterator[Client]:
        with self._lock:
            client = self._idle.pop() if self._idle else None
        client = client or self.new_client()
        try:
            yield client
        except (ClickHouseError, OSError) as error:
            code = getattr(error, "code", None)
            if code in _TRANSIENT_CODES or (code is None and _is_transport(error)):
                raise StoreUnavailable(f"ClickHouse is unavailable: {error}") from error
            raise QueryError(str(error), code) from error
        finally:
            with self._lock:
                is_kept = not self._is_closed and len(self._idle) < _MAX_IDLE_CLIENTS
                if is_kept:
                    self._idle.append(client)
            if not is_kept:
                client.close()

    def query(
        self,
        sql: str,
        parameters: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> list[Row]:
        with self.client() as client:
            result = client.query(sql, dict(parameters or {}), dict(settings or {}))
            return list(result.named_results())

    def query_traces(self, sql: str, trace_ids: Sequence[str], **parameters: Any) -> Iterator[Row]:
        """Runs it for any number of ids, which it takes as `{trace_ids:Array(String)}`."""
        for some_ids in chunks(trace_ids):
            yield from self.query(sql, {"trace_ids": some_ids, **parameters})

    def command(self, sql: str, settings: Mapping[str, Any] | None = None) -> None:
        with self.client() as client:
            client.command(sql, settings=dict(settings or {}))

    def insert(self, table: str, rows: Sequence[Row], verbatim: bool = False) -> None:
        """Unless `verbatim`, a NUL or a lone surrogate in any text becomes U+FFFD."""
        if rows:
            # The format takes one array of rows too, which is much quicker to make than lines.
            block = orjson.dumps(rows) if verbatim else _storable_json(rows)
            # A column that no row has is then filled at once, and not row by row.
            columns = sorted(set[str]().union(*rows))
            with self.client() as client:
                client.raw_insert(table, columns, insert_block=block, fmt="JSONEachRow")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            idle, self._idle = self._idle, []
        for client in idle:
            client.close()


def _is_transport(error: Exception) -> bool:
    # A proxy's error page has no ClickHouse code either.
    return isinstance(error, OperationalError | OSError) or "HTTP" in str(error)


def _storable_json(rows: Sequence[Row]) -> bytes:
    with suppress(TypeError):
        block = orjson.dumps(rows)
        if b"\\u0000" not in block:
            return block
    return orjson.dumps([_storable_row(row) for row in rows])


def _storable_row(row: Row) -> Row:
    # A note's or an alert's `output` is plain text, in which an escape is just characters.
    plain = {"output"} if row.get("type") in ("note", "alert") else set()
    json_columns = _JSON_COLUMNS - plain
    return {
        key: _storable_row(value)
        if key == "display" and isinstance(value, dict)
        else _storable(value, key in json_columns)
        for key, value in row.items()
    }


def _storable(value: Any, is_json: bool) -> Any:
    if isinstance(value, list):
        return [_storable(item, is_json) for item in value]
    if isinstance(value, dict):
        return {storable(key): _storable(item, False) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    return storable(
        _NUL_ESCAPE.sub(lambda match: match[1] or "\ufffd", value) if is_json else value
    )
