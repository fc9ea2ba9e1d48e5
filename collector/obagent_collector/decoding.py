"""An OTLP request into spans. A span that cannot be kept is refused alone, with its reason."""

import math
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple

import orjson
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from obagent_collector.spans import Attributes, Event, Link, Origin, Span

MAX_VALUE_BYTES: Final = 32 * 2**20
# Protobuf parsers stop at 100 messages deep, and one level of a map is three of them. Anything
# deeper could be stored but never exported and read back.
MAX_NESTING: Final = 30
# Attributes, events, links and the items of arrays and maps, at any depth.
MAX_SPAN_VALUES: Final = 500_000
# JSON takes six bytes for a control character, and the store holds JSON.
MAX_SPAN_JSON_BYTES: Final = 64 * 2**20
MAX_ORIGIN_BYTES: Final = 256 * 2**10

TOO_MANY_VALUES: Final = f"it has over {MAX_SPAN_VALUES:,} attributes, events, links and items"
ORIGIN_TOO_LARGE: Final = f"its resource and scope are larger than {MAX_ORIGIN_BYTES // 2**10} KiB"
_SPAN_TOO_LARGE: Final = f"it is larger than {MAX_SPAN_JSON_BYTES // 2**20} MiB as JSON"
# What even an empty span and an empty value take in memory.
_SPAN_OVERHEAD_BYTES: Final = 640
_VALUE_OVERHEAD_BYTES: Final = 32


class DecodedSpans(NamedTuple):
    spans: list[Span]
    # One reason for each refused span. A reason never quotes a value, which may be private.
    rejections: list[str]


class _RefusedError(Exception):
    pass


class _TooManyValuesError(Exception):
    pass


def decode_request(request: ExportTraceServiceRequest) -> DecodedSpans:
    rejections: list[str] = []
    return DecodedSpans([span for span, _ in decode_spans(request, rejections)], rejections)


def decode_spans(
    request: ExportTraceServiceRequest, rejections: list[str]
) -> Iterator[tuple[Span, int]]:
    """Each span with about the bytes that it adds to a write. It also extends `rejections`."""
    for resource_spans in request.resource_spans:
        resource = None
        for scope_spans, size_bytes in scopes_of(resource_spans):
            if size_bytes > MAX_ORIGIN_BYTES:
                rejections.extend([ORIGIN_TOO_LARGE] * len(scope_spans.spans))
                continue
            try:
                if resource is None:
                    resource = _Values().attributes(resource_spans.resource.attributes)
                origin = _origin(resource, resource_spans, scope_spans)
            except _RefusedError as reason:
                rejections.extend([f"in its resource or scope, {reason}"] * len(scope_spans.spans))
                continue
            for message in scope_spans.spans:
                try:
                    yield _span_with_size(message, origin)
                except _RefusedError as reason:
                    rejections.append(str(reason))
                except _TooManyValuesError:
                    rejections.append(TOO_MANY_VALUES)


def scopes_of(
    resource_spans: trace_pb2.ResourceSpans,
) -> Iterator[tuple[trace_pb2.ScopeSpans, int]]:
    """Those that have spans, each with the bytes that its spans share."""
    shared = resource_spans.resource.ByteSize() + len(resource_spans.schema_url)
    for scope_spans in resource_spans.scope_spans:
        if scope_spans.spans:
            yield scope_spans, shared + scope_spans.scope.ByteSize() + len(scope_spans.schema_url)


def _origin(
    resource: Attributes, resource_spans: trace_pb2.ResourceSpans, scope_spans: trace_pb2.ScopeSpans
) -> Origin:
    scope = scope_spans.scope
    _Values().attributes(scope.attributes)
    header = trace_pb2.ResourceSpans(
        resource=resource_spans.resource,
        schema_url=resource_spans.schema_url,
        scope_spans=[trace_pb2.ScopeSpans(scope=scope, schema_url=scope_spans.schema_url)],
    )
    described = {
        "resource": resource,
        "scope_name": scope.name,
        "scope_version": scope.version,
        "otlp": b64encode(header.SerializeToString(deterministic=True)).decode(),
    }
    return Origin(resource, scope.name, scope.version, orjson.dumps(described).decode())


def _span_with_size(message: trace_pb2.Span, origin: Origin) -> tuple[Span, int]:
    values = _Values()
    span = _span(message, origin, values)
    size_bytes = len(span.attributes_json) + len(span.name) + len(span.status_message)
    size_bytes += len(span.trace_state)
    if span.events or span.links:
        size_bytes += len(orjson.dumps([span.events, span.links], default=tuple))
    if size_bytes > MAX_SPAN_JSON_BYTES:
        raise _RefusedError(_SPAN_TOO_LARGE)
    size_bytes += len(span.original) + len(origin.json)
    return span, size_bytes + _SPAN_OVERHEAD_BYTES + values.count * _VALUE_OVERHEAD_BYTES


def _span(message: trace_pb2.Span, origin: Origin, values: "_Values") -> Span:
    events, links = message.events, message.links
    values.add(len(events) + len(links))
    parent_id = message.parent_span_id
    if parent_id and not any(parent_id):
        # Some producers write zeros for "no parent".
        parent_id, values.is_exact = b"", False
    if (
        message.dropped_attributes_count
        or message.dropped_events_count
        or message.dropped_links_count
        or len(UnknownFieldSet(message))
    ):
        values.is_exact = False
    attributes = values.attributes(message.attributes)
    status = message.status
    return Span(
        _id("trace id", message.trace_id, 16),
        _id("span id", message.span_id, 8),
        _id("parent span id", parent_id, 8) if parent_id else "",
        message.name,
        message.kind,
        message.start_time_unix_nano,
        message.end_time_unix_nano,
        status.code,
        status.message,
        message.trace_state,
        message.flags,
        attributes,
        orjson.dumps(attributes),
        [values.event(event) for event in events],
        [values.link(link) for link in links],
        origin,
        b"" if values.is_exact else message.SerializeToString(deterministic=True),
    )


def _id(what: str, value: bytes, size: int) -> str:
    if len(value) != size:
        raise _RefusedError(f"a {what} has {len(value)} bytes; it must have {size}")
    if not any(value):
        raise _RefusedError(f"a {what} is all zeros")
    return value.hex()


class _Values:
    """Reads the values of one span, and notes whether JSON can give all of them back."""

    __slots__ = ("count", "is_exact")

    def __init__(self) -> None:
        self.count = 0
        self.is_exact = True

    def add(self, count: int) -> None:
        self.count += count
        if self.count > MAX_SPAN_VALUES:
            raise _TooManyValuesError

    def attributes(self, pairs: Sequence[KeyValue]) -> Attributes:
        self.add(len(pairs))
        attributes: Attributes = {}
        for pair in pairs:
            value = pair.value
            # Most values are short strings, and this loop is much of the cost of ingest.
            text = value.string_value
            if text and len(text) <= MAX_VALUE_BYTES // 4:
                attributes[pair.key] = text
                continue
            try:
                attributes[pair.key] = read = self._value(value, 0)
                if not isinstance(read, int) and value.ByteSize() > MAX_VALUE_BYTES:
                    raise _RefusedError(f"is larger than {MAX_VALUE_BYTES // 2**20} MiB")
            except _RefusedError as reason:
                raise _RefusedError(f"the attribute {pair.key[:100]!r} {reason}") from None
        if len(attributes) != len(pairs):
            self.is_exact = False
        return attributes

    def event(self, event: trace_pb2.Span.Event) -> Event:
        if event.dropped_attributes_count:
            self.is_exact = False
        return Event(event.name, event.time_unix_nano, self.attributes(event.attributes))

    def link(self, link: trace_pb2.Span.Link) -> Link:
        if link.dropped_attributes_count:
            self.is_exact = False
        ids = link.trace_id.hex(), link.span_id.hex()
        return Link(*ids, link.trace_state, link.flags, self.attributes(link.attributes))

    def _value(self, value: AnyValue, depth: int) -> Any:
        match value.WhichOneof("value"):
            case "int_value":
                return value.int_value
            case "bool_value":
                return value.bool_value
            case "string_value":
                return value.string_value
            case "double_value" if math.isfinite(value.double_value):
                return value.double_value
            case "array_value":
                self.add(len(value.array_value.values))
                return self._nested(value.array_value.values, depth)
            case "kvlist_value":
                pairs = value.kvlist_value.values
                self.add(len(pairs))
                items = self._nested((pair.value for pair in pairs), depth)
                mapping = dict(zip((pair.key for pair in pairs), items, strict=True))
                self.is_exact &= len(mapping) == len(pairs)
                return mapping
            case None:
                return None
            case other:
                self.is_exact = False
                return _as_json_text(other, value)

    def _nested(self, values: Iterable[AnyValue], depth: int) -> list[Any]:
        if depth == MAX_NESTING:
            raise _RefusedError(f"nests deeper than {MAX_NESTING} levels; send it as JSON text")
        return [self._value(value, depth + 1) for value in values]


def _as_json_text(field: str, value: AnyValue) -> str | None:
    if field == "bytes_value":
        return b64encode(value.bytes_value).decode()
    if field == "double_value":
        number = value.double_value
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    return None
