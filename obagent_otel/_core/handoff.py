"""Encodes a position in a run as one header, so that another process can continue from it.

It is not `traceparent`, which a host's instrumentation would overwrite, nor `baggage`, which that
would pass on to every third party that the program calls.
"""

import base64
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import dumps
from obagent_otel._guard import warn_once
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel, read_attributes

HEADER = "obagent-handoff"

_MAX_CHARS = 8192
_CARRIED = (oa.RUN_ID, oa.PROJECT, oa.AGENT, oa.TRIAL_ID, otel.SESSION_ID, otel.USER_ID)
# Version, trace id, parent span id, module span id, `seq`, whether sampled, and attributes.
_FORM = re.compile(
    r"1\.([0-9a-f]{32})\.([0-9a-f]{16})\.([0-9a-f]{16})\.(\d{0,9})\.([01])\.([\w-]+)"
)


class Handoff(NamedTuple):
    trace_id: str
    parent_id: str
    caller_id: str
    seq: int | None
    is_sampled: bool
    # Those that every span of the run has.
    attributes: dict[str, str]


def header_for(frame: Frame) -> str:
    """Reserves the next `seq` of the flow, so that the order does not depend on another clock."""
    run, host_span = frame.run, frame.span_handle.host_span if frame.span_handle else None
    is_sampled = host_span is None or host_span.get_span_context().trace_flags.sampled
    carried = {name: run.attributes[name] for name in _CARRIED if name in run.attributes}
    if frame.task_id:
        carried[oa.TASK_ID] = frame.task_id
    encoded = base64.urlsafe_b64encode(dumps(carried)).decode().rstrip("=")
    module, seq = frame.module, ""
    with runtime.lock:
        # A forked child cannot share the counter with its parent.
        if module.generation == runtime.generation:
            seq, module.next_seq = str(module.next_seq), module.next_seq + 1
    return f"1.{run.trace_id}.{frame.span_id}.{module.span_id}.{seq}.{is_sampled:d}.{encoded}"


def read(carrier: Any) -> Handoff | None:
    """None if there is no header, as when a service is called from outside any run."""
    try:
        header = _header_in(carrier)
        return _parse(header) if header else None
    except (ValueError, TypeError, AttributeError):
        warn_once(
            "obagent: handoff= could not be read, so this work has a run of its own. Pass what "
            "observe.handoff() gave, or the headers that it was added to."
        )
        return None


def _header_in(carrier: Any) -> str:
    """From the value itself, a mapping, a WSGI environ, or pairs as ASGI, gRPC and Kafka have."""
    if isinstance(carrier, str | bytes):
        return _text(carrier)
    pairs: Iterable[Any] = carrier.items() if hasattr(carrier, "items") else carrier
    for name, value in pairs:
        if _text(name).lower().replace("_", "-").removeprefix("http-") == HEADER:
            return _text(value)
    return ""


def _text(value: object) -> str:
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip()


def _parse(header: str) -> Handoff:
    if len(header) > _MAX_CHARS or not (parts := _FORM.fullmatch(header)):
        raise ValueError
    given = json_text.loads(base64.urlsafe_b64decode(parts[6] + "==").decode())
    attributes = {name: given[name] for name in (*_CARRIED, oa.TASK_ID) if name in given}
    are_texts = all(isinstance(value, str) for value in attributes.values())
    if not are_texts or oa.RUN_ID not in attributes or read_attributes(attributes)[1]:
        raise ValueError
    seq = int(parts[4]) if parts[4] else None
    return Handoff(parts[1], parts[2], parts[3], seq, parts[5] == "1", attributes)
