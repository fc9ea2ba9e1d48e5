"""OTLP's binary encoding."""

from collections.abc import Iterator
from itertools import islice
from typing import Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.refusals import MAX_REQUEST_SPANS, MIB, Malformed, TooManySpans
from obagent_semconv.otlp_json import MAX_MESSAGE_DEPTH, Decoded

# The numbers of the fields that hold a request's resources, and a resource's scopes.
_PATH_TO_SPANS: Final = (1, 2)
# A span with a resource and a scope of its own is seven fields.
_MAX_FIELDS: Final = 7 * MAX_REQUEST_SPANS
_LENGTH_DELIMITED: Final = 2
# Up to this size a body is cheap to parse, whatever it holds.
_SMALL_BYTES: Final = 2 * MIB


def loads(body: bytes | bytearray) -> Decoded:
    # An empty span is two bytes here and over a hundred once parsed, so they are counted first.
    if len(body) > _SMALL_BYTES:
        fields = _field_numbers(memoryview(body), _PATH_TO_SPANS)
        if next(islice(fields, _MAX_FIELDS, None), None) is not None:
            raise TooManySpans
    try:
        return Decoded(ExportTraceServiceRequest.FromString(bytes(body)), [])
    except DecodeError:
        raise Malformed(
            "The body is not an OTLP trace request in protobuf. It may be cut short, be compressed "
            "or JSON under other headers, hold text that is not UTF-8, or nest deeper than "
            f"{MAX_MESSAGE_DEPTH} messages."
        ) from None


def _field_numbers(message: memoryview, path: tuple[int, ...]) -> Iterator[int]:
    """Of a message and those along `path`, up to a kind of field that OTLP does not have there."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 != _LENGTH_DELIMITED:
            return
        size, at = _varint(message, at)
        yield tag >> 3
        if path and tag >> 3 == path[0]:
            yield from _field_numbers(message[at : at + size], path[1:])
        at += size


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = size = 0
    for byte in message[at : at + 10]:
        value |= (byte & 0x7F) << 7 * size
        size += 1
        if byte < 0x80:
            break
    return value, at + size
