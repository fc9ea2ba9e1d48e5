"""A span as the collector holds it: plain Python values, and nothing lost."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson
from opentelemetry.proto.trace.v1 import trace_pb2

from obagent_semconv.spans import Attributes, Event, Origin

__all__ = ["Attributes", "Event", "Link", "Origin", "Span"]


class Link(NamedTuple):
    trace_id: str
    span_id: str
    trace_state: str
    flags: int
    attributes: Attributes


@dataclass(slots=True)
class Span:
    """Ids are lowercase hex, and a root's `parent_id` is empty."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    kind: int
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str
    trace_state: str
    flags: int
    attributes: Attributes
    attributes_json: bytes
    events: list[Event]
    links: list[Link]
    origin: Origin
    # The span's protobuf, kept only when the fields above cannot give it back.
    original: bytes = b""

    @property
    def dropped_attributes(self) -> int:
        """How many attributes its producer left out, for being over a limit."""
        if not self.original:
            return 0
        return trace_pb2.Span.FromString(self.original).dropped_attributes_count

    @property
    def size_bytes(self) -> int:
        """Roughly the memory that it takes."""
        size = 600 + 2 * len(self.attributes_json) + len(self.original)
        size += len(self.name) + len(self.status_message)
        if self.events or self.links:
            size += len(orjson.dumps([self.events, self.links], default=tuple))
        return size
