"""Copies a span of OpenTelemetry's Python SDK, open or ended, into the form that dialects read."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from obagent_semconv.spans import Attributes, Event, Origin

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


@dataclass(slots=True)
class HostedSpan:
    """A copy of what the span held at one moment."""

    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str
    attributes: Attributes
    events: list[Event]
    origin: Origin
    dropped_attributes: int


def snapshot(span: "ReadableSpan") -> HostedSpan:
    scope = span.instrumentation_scope
    return HostedSpan(
        parent_id=f"{span.parent.span_id:016x}" if span.parent else "",
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        status_code=span.status.status_code.value,
        status_message=span.status.description or "",
        attributes=_attributes(span.attributes),
        events=[Event(e.name, e.timestamp, _attributes(e.attributes)) for e in span.events],
        origin=Origin(
            _attributes(span.resource.attributes),
            scope.name if scope else "",
            (scope and scope.version) or "",
        ),
        dropped_attributes=span.dropped_attributes,
    )


def _attributes(attributes: Mapping[str, Any] | None) -> Attributes:
    return {name: _value(value) for name, value in (attributes or {}).items()}


def _value(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_value(item) for item in value]
    if isinstance(value, Mapping):
        return _attributes(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
