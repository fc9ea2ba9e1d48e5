"""Reports the connections that Python code opens, through the interpreter's audit events."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("obagent_otel.net", default=None)


@contextmanager
def watch_connections(listener: Callable[[str], None]) -> Iterator[None]:
    """Only in this context, so an exporter's thread is not affected. The listener may raise."""
    _install()
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@cache
def _install() -> None:
    """An audit hook cannot be taken away again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("socket.connect", "socket.getaddrinfo") or not (listener := _listener.get()):
        return
    address = arguments[1] if event == "socket.connect" else arguments
    # On Windows, an event loop wakes itself through a connection.
    is_own = "socketpair" in sys._getframe(1).f_code.co_name
    if isinstance(address, tuple) and address[0] and not is_own:
        host = address[0].decode(errors="replace") if isinstance(address[0], bytes) else address[0]
        listener(f"{host}:{address[1]}")
