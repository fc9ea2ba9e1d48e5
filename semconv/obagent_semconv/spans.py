"""A span as the dialects read it, whether the server received it or a host program holds it."""

from typing import Any, Final, NamedTuple, Protocol

STATUS_ERROR: Final = 2
# How the name of the instrumentation scope of our own SDK begins.
SDK_SCOPE_PREFIX: Final = "obagent"

# Values are those of JSON. Bytes are base64, and a non-finite number is its name.
Attributes = dict[str, Any]


class Origin(NamedTuple):
    """The resource and the scope, shared by the spans that arrived under them."""

    resource: Attributes
    scope_name: str
    scope_version: str
    # On the server, the three above as JSON, and under `otlp` their exact protobuf in base64.
    json: str = ""


class Event(NamedTuple):
    name: str
    time_ns: int
    attributes: Attributes


class Span(Protocol):
    """A root's `parent_id` is empty, and a span that is still open has an `end_ns` of 0."""

    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str
    attributes: Attributes
    events: list[Event]
    origin: Origin

    @property
    def dropped_attributes(self) -> int: ...
