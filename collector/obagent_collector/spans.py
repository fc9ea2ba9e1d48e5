"""A span as the collector holds it: plain Python values, and nothing lost."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import orjson

STATUS_ERROR: Final = 2

# Values are those of JSON. Bytes are base64, and a non-finite number is its name.
Attributes = dict[str, Any]


class Origin(NamedTuple):
    """The resource and the scope, shared by the spans that arrived under them."""

    resource: Attributes
    scope_name: str
    scope_version: str
    # The three above as JSON, and under `otlp` their exact protobuf in base64.
    json: str


class Event(NamedTuple):
    name: str
    time_ns: int
    attributes: Attributes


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
    def size_bytes(self) -> int:
        """Roughly the memory that it takes."""
        size = 600 + 2 * len(self.attributes_json) + len(self.original)
        size += len(self.name) + len(self.status_message)
        if self.events or self.links:
            size += len(orjson.dumps([self.events, self.links], default=tuple))
        return size
