"""Writes spans as OTLP protobuf.

The bytes are joined here because building protobuf objects costs many times more, and this runs
for every span. Field numbers are those of opentelemetry/proto/trace/v1/trace.proto, which are
frozen. Whatever a span holds, the result is a message that any receiver can parse.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanKind, StatusCode

from obagent_otel._spans import SpanData, SpanEvent
from obagent_semconv.text import storable

# Protobuf parsers stop at 100 nested messages, and one level of a mapping takes three.
_MAX_DEPTH = 24
_TOO_DEEP = "[cut: nested too deeply, or holds itself]"

_SAMPLED, _REMOTENESS_KNOWN, _REMOTE = 0x1, 0x100, 0x200
_KINDS = {kind: bytes([6 << 3, kind.value + 1]) for kind in SpanKind}
_pack_times = struct.Struct("<BQBQ").pack
_pack_time = struct.Struct("<BQ").pack
_pack_double = struct.Struct("<Bd").pack


def encode_span(span: SpanData) -> bytes:
    """One entry of `ScopeSpans.spans`. Raises for an id or a time that OTLP cannot hold."""
    parts = [
        _field(1, bytes.fromhex(span.trace_id)),
        _field(2, bytes.fromhex(span.span_id)),
        _field(4, bytes.fromhex(span.parent_id)) if span.parent_id else b"",
        _field(5, _utf8(span.name)),
        _KINDS[span.kind],
        _pack_times(7 << 3 | 1, span.start_ns, 8 << 3 | 1, span.end_ns),
        _span_flags(span.parent_is_remote),
    ]
    _add_attributes(parts, 9, span.attributes)
    if span.trace_state:
        parts.append(_field(3, _utf8(span.trace_state)))
    if span.events:
        parts += map(_event, span.events)
    if span.links:
        parts += map(_link, span.links)
    if span.dropped != (0, 0, 0):
        parts += map(_number, (10, 12, 14), span.dropped)
    if span.status is not StatusCode.UNSET:
        status = _field(2, _utf8(span.status_message)) + _number(3, span.status.value)
        parts.append(_field(15, status))
    return _field(2, b"".join(parts))


def encode_request(resource: Resource, scope: InstrumentationScope, spans: list[bytes]) -> bytes:
    """An `ExportTraceServiceRequest`. Two of them, joined, are one with the spans of both."""
    about_scope = [_field(1, _utf8(scope.name)), _field(2, _utf8(scope.version or ""))]
    _add_attributes(about_scope, 3, scope.attributes)
    about_resource: list[bytes] = []
    _add_attributes(about_resource, 1, resource.attributes)
    scope_spans = [_field(1, b"".join(about_scope)), *spans, _schema_url(scope.schema_url)]
    resource_spans = [
        _field(1, b"".join(about_resource)),
        _field(2, b"".join(scope_spans)),
        _schema_url(resource.schema_url),
    ]
    return _field(1, b"".join(resource_spans))


def _add_attributes(parts: list[bytes], number: int, attributes: Mapping[str, Any] | None) -> None:
    add = parts.append
    for key, value in (attributes or {}).items():
        kind = type(value)
        if kind is str:
            try:
                data = value.encode() if "\0" not in value else _utf8(value)
            except UnicodeEncodeError:
                data = _utf8(value)
            add(_string_attribute_head(number, key, len(data)))
            add(data)
        elif kind is int or kind is bool:
            add(_scalar_attribute(number, key, value))
        else:
            add(_field(number, _key_value(key, value, ())))


@lru_cache(maxsize=4096)
def _string_attribute_head(number: int, key: str, size: int) -> bytes:
    value = _head(1, size)
    pair = _field(1, _utf8(key)) + _head(2, len(value) + size) + value
    return _head(number, len(pair) + size) + pair


@lru_cache(maxsize=1024, typed=True)
def _scalar_attribute(number: int, key: str, value: int) -> bytes:
    return _field(number, _key_value(key, value, ()))


def _key_value(key: Any, value: Any, within: tuple[int, ...]) -> bytes:
    return _field(1, _utf8(key)) + _field(2, _any_value(value, within))


def _any_value(value: Any, within: tuple[int, ...]) -> bytes:
    if value is None:
        return b""
    if isinstance(value, bool):
        return _number(2, value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return _number(3, value % 2**64)
    if isinstance(value, float):
        return _pack_double(4 << 3 | 1, value)
    if isinstance(value, bytes | bytearray):
        return _field(7, bytes(value))
    if isinstance(value, str) or not isinstance(value, Mapping | Sequence):
        return _field(1, _utf8(value))
    if len(within) >= _MAX_DEPTH or id(value) in within:
        return _field(1, _utf8(_TOO_DEEP))
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return _field(6, b"".join(_field(1, _key_value(*pair, within)) for pair in value.items()))
    return _field(5, b"".join(_field(1, _any_value(item, within)) for item in value))


def _event(event: SpanEvent) -> bytes:
    parts = [_pack_time(1 << 3 | 1, event.time_ns), _field(2, _utf8(event.name))]
    _add_attributes(parts, 3, event.attributes)
    return _field(11, b"".join(parts))


def _link(link: Link) -> bytes:
    context = link.context
    parts = [
        _field(1, context.trace_id.to_bytes(16)),
        _field(2, context.span_id.to_bytes(8)),
        _field(3, _utf8(context.trace_state.to_header())),
        _flags(6, context.trace_flags, context.is_remote),
    ]
    _add_attributes(parts, 4, link.attributes)
    return _field(13, b"".join(parts))


@lru_cache
def _span_flags(parent_is_remote: bool) -> bytes:
    return _flags(16, _SAMPLED, parent_is_remote)


def _flags(number: int, trace_flags: int, remote: bool) -> bytes:
    flags = trace_flags | _REMOTENESS_KNOWN | (_REMOTE if remote else 0)
    return _varint(number << 3 | 5) + flags.to_bytes(4, "little")


def _schema_url(url: str | None) -> bytes:
    return _field(3, _utf8(url)) if url else b""


def _utf8(value: Any) -> bytes:
    return storable(value if isinstance(value, str) else str(value)).encode()


def _field(number: int, content: bytes) -> bytes:
    return _head(number, len(content)) + content


@lru_cache(maxsize=4096)
def _head(number: int, size: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(size)


def _number(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value)


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)
