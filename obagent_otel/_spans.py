"""The interface between recording and export: a span as plain data, and the sink that takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanKind, StatusCode


class SpanEvent(NamedTuple):
    name: str
    time_ns: int
    attributes: dict[str, Any]


@dataclass(slots=True)
class SpanData:
    """One OTel span. Ids are lowercase hex, and a root's `parent_id` is empty."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    resource: Resource
    scope: InstrumentationScope
    kind: SpanKind = SpanKind.INTERNAL
    status: StatusCode = StatusCode.UNSET
    status_message: str = ""
    events: Sequence[SpanEvent] = ()
    links: Sequence[Link] = ()
    trace_state: str = ""
    parent_is_remote: bool = False
    # Attributes, events and links that a host's span limits left out.
    dropped: tuple[int, int, int] = (0, 0, 0)


class OpenSpan(Protocol):
    """A span that has not ended. The export thread reads it to make markers."""

    @property
    def span_id(self) -> str: ...

    @property
    def revision(self) -> int:
        """Grows whenever a snapshot would differ. While it is negative, no marker is made."""

    def snapshot(self) -> SpanData:
        """The span so far. It marks no payload as sent, and its `end_ns` is meaningless.

        Raises ReferenceError if the span has just ended or been garbage collected.
        """


class Sink(Protocol):
    """Takes spans from any thread and never waits for the network."""

    def opened(self, span: OpenSpan) -> None: ...

    def ended(self, span: SpanData) -> None:
        """Takes a finished span, whether or not `opened` was called for it."""

    def flush(self, timeout_s: float) -> bool:
        """Whether every span that ended before this call was delivered within the time."""
