"""Tells a busy endpoint from a dead one, while a request to it is still unanswered."""

import contextlib
import threading
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace

from obagent_otel._compat.otel import suppress_instrumentation
from obagent_otel._export.responses import ResponseKind
from obagent_otel._export.retry_policy import PROBE
from obagent_otel._export.target import Target
from obagent_otel._export.transports import open_transport
from obagent_otel._guard import guard

# Shorter than the time that an exit waits for a response.
_TIMEOUT_S = 1.1


def probe(target: Target, on_alive: Callable[[], None]) -> None:
    """Sends an empty request on a connection of its own."""

    def ask() -> None:
        suppress_instrumentation()
        quick = replace(target, timeout_s=_TIMEOUT_S)
        with guard, contextlib.closing(open_transport(quick)) as transport:
            response = transport.send(PROBE)
            # A proxy whose server is down says "busy" too, but sends no Retry-After.
            if response.kind is ResponseKind.ACCEPTED or response.retry_after_s:
                on_alive()

    try:
        # No timeout bounds the lookup of a name.
        threading.Thread(target=ask, name="obagent-probe", daemon=True).start()
    except RuntimeError:
        # Python 3.12 starts no thread in an exit handler.
        copy_context().run(ask)
