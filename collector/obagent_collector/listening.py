"""Opens the server's ports, and says which flag to change when one cannot be had."""

import errno
import socket
from typing import Final

from obagent_collector.settings import CannotStart

BACKLOG: Final = 2048


def listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise CannotStart(explain_failure(host, port, flag, error.errno)) from None
    # Connections inherit it. Without it each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def explain_failure(host: str, port: int, flag: str, cause: int | None) -> str:
    other = f"choose another with {flag} PORT" + (f", or {flag} off" if "otlp" in flag else "")
    if cause == errno.EADDRINUSE:
        return f"Port {port} is already in use on {host}. Stop what is using it, or {other}."
    if cause == errno.EACCES:
        return f"This user may not listen on port {port}; {other}."
    return f"Cannot listen on {host!r}, which is no address of this machine. Change --host."


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
